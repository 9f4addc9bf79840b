// What a work-item holds of each input, for one chunk.
#pragma once

#include "loads.hpp"

namespace opdsl {

// The inputs of a stage with rows, by how long they last.
struct Which {
    static constexpr int kept = 1;    // A row's own loads, which it keeps between its sweeps.
    static constexpr int shared = 2;  // Loads that rows have in common, as a weight is: the cache keeps them.
    static constexpr int ready = 4;   // Those that wait for no memory.
    static constexpr int others = shared | ready, all = kept | others;
};

// A tensor with `Count` axes left to index.
template <class T, int Count, class Word = u64>
struct Table {
    char* start;
    bool exists;
    Subscripted<Count, Word> subscripts;

    template <class... Positions>
    OPDSL_DEVICE bool has(Positions... positions) const {
        return exists & subscripts.template has<decltype((positions + ... + 0))>({positions...});
    }
    OPDSL_DEVICE char* address(const i64 (&positions)[Count]) const { return subscripts.address(start, positions); }

    // As a row keeps it, whatever the kernel.
    OPDSL_DEVICE Table<T, Count> widened() const {
        Table<T, Count> wide = {start, exists, {}};
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i)
            wide.subscripts.extents[i] = subscripts.extents[i], wide.subscripts.strides[i] = subscripts.strides[i];
        return wide;
    }

    template <class... Positions>
    OPDSL_DEVICE Compute<T> operator()(Positions... positions) const {
        const auto find = [&] { return address({positions...}); };
        return widen(bit_cast<T>(read_or_zero<sizeof(T)>(has(positions...), find)));
    }
};

struct Ready {
    static constexpr int which = Which::ready;
    static constexpr bool aims = false;
    template <class A> OPDSL_DEVICE void complete(const A&) {}
};

template <class O, class C, Role = O::role, bool Gathers = (Addressing<O>::computed > 0),
          bool GathersVectors =
              (C::is_aligned && C::width > 1 && !O::positions_vary && O::motion != Motion::strided)>
struct Input;

template <class O, class C, bool Ignored>
struct Input<O, C, Role::load, false, Ignored> : Loaded<O, C> {
    static constexpr int which = way<O, C> == Way::tap ? Which::ready : O::is_shared ? Which::shared : Which::kept;
    static constexpr bool aims = false;

    template <class A, class P>
    OPDSL_DEVICE void start(const A& arguments, const P& place) {
        const Strip<C> strip = Addressing<O>::template strip<C>(arguments, place);
        if constexpr (way<O, C> == Way::window) Loaded<O, C>::start(arguments, strip, place.at[O::tap_view]);
        else Loaded<O, C>::start(arguments, strip);
    }

    OPDSL_DEVICE auto at(int element, bool) const {
        Members<Compute<typename O::Element>, O::members> found;
        OPDSL_UNROLL
        for (int member = 0; member < O::members; ++member) found.at[member] = this->value(element, member);
        if constexpr (O::members > 1) return found;
        else return found.at[0];
    }
};

// A gather whose positions may differ from element to element.
template <class O, class C>
struct Input<O, C, Role::load, true, false> : Ready {
    using Where = Addressing<O>;
    Table<typename O::Element, Where::computed, typename C::Word> table;
    Strip<C> strip;

    template <class A, class P>
    OPDSL_DEVICE void start(const A& arguments, const P& place) {
        strip = Where::template strip<C>(arguments, place);
        table = {Where::address(arguments, strip), false,
                 Where::template subscripts<C>(arguments)};
    }

    OPDSL_DEVICE auto at(int element, bool) const {
        char* const start = strip.element(table.start, C::is_aligned && O::motion == Motion::none ? 0 : element);
        const bool exists = Where::affine ? strip.mask.bits >> element & 1 : strip.mask.has(element);
        return decltype(table){start, exists, table.subscripts};
    }
};

// A gather whose positions only shift the whole chunk. The walker first evaluates one element of each chunk, for
// nothing but to aim these, so that their loads are under way together.
template <class O, class C>
struct Input<O, C, Role::load, true, true> : Ready {
    using Where = Addressing<O>;
    static constexpr bool aims = true;
    Table<typename O::Element, Where::computed, typename C::Word> table;
    Pack<typename O::Element, O::motion == Motion::none ? 1 : C::width> pack;

    template <class A, class P>
    OPDSL_DEVICE void start(const A& arguments, const P& place) {
        const Strip<C> strip = Where::template strip<C>(arguments, place);
        table = {Where::address(arguments, strip), !strip.mask.is_empty(),
                 Where::template subscripts<C>(arguments)};
    }

    OPDSL_DEVICE auto at(int element, bool is_aiming) {
        return [this, element, is_aiming](auto... positions) {
            if (is_aiming) {
                pack = {};
                if (table.has(positions...)) pack.load(start_of_vector<O, C>(table.address({positions...})));
            }
            return pack.value(O::motion == Motion::none ? 0 : place_in_vector<O, C>(element, 0));
        };
    }
};

// A position: the offset in a view whose strides count elements.
template <class O, class C, bool Ignored>
struct Input<O, C, Role::index, false, Ignored> : Ready {
    typename C::Word first, step;

    template <class A, class P>
    OPDSL_DEVICE void start(const A& arguments, const P& place) {
        const Strip<C> strip = place.strip(arguments, O::view);
        first = strip.start, step = strip.step;
    }

    OPDSL_DEVICE i64 at(int element, bool) const {
        if constexpr (way<O, C> == Way::single) return first;
        // Spelled so, the compiler sees what the elements of a chunk have in common.
        else if constexpr (way<O, C> == Way::vector) return (first & -u32(C::width)) | element;
        else return first + element * step;
    }
};

// Random numbers. Their motion is that of a vector if a chunk's counters follow on.
template <class O, class C, bool Ignored>
struct Input<O, C, Role::state, false, Ignored> : Ready {
    static constexpr bool is_run = way<O, C> == Way::vector && C::width % 4 == 0;
    Choose<is_run, UniformRun<(C::width + 3) / 4 * 4>, Uniforms> state;

    template <class A, class P> OPDSL_DEVICE void start(const A&, const P&) { state = {}; }
    OPDSL_DEVICE auto at([[maybe_unused]] int element, bool) {
        return [=, &draw = state](i64 seed, i64 counter) {
            if constexpr (is_run) return draw(seed, counter, element);
            else return draw(seed, counter);
        };
    }
};

template <class T, int Width>
struct CarriedValues {
    T values[Width];

    OPDSL_DEVICE void start() { blank<false>(*this); }
    OPDSL_DEVICE T at(int element) const { return values[element]; }
    OPDSL_DEVICE void keep(int element, T value) { values[element] = value; }
};

template <int Width>
struct CarriedValues<b8, Width> {
    u32 bits;

    OPDSL_DEVICE void start() { bits = 0; }
    OPDSL_DEVICE bool at(int element) const { return bits >> element & 1; }
    OPDSL_DEVICE void keep(int element, bool value) { bits = (bits & ~(1u << element)) | u32(value) << element; }
};

// It gives back what it is given, until a resident row has had its first sweep. The compiler then drops the
// steps that compute that.
template <class O, class C, bool Ignored>
struct Input<O, C, Role::carried, false, Ignored> : Ready {
    CarriedValues<typename O::Element, C::width> earlier;
    bool is_known;

    template <class A, class P>
    OPDSL_DEVICE void start(const A&, const P&) { earlier.start(), is_known = false; }
    OPDSL_DEVICE auto at(int element, bool) {
        return [this, element](Compute<typename O::Element> given) {
            if (!is_known) earlier.keep(element, given);
            return is_known ? earlier.at(element) : given;
        };
    }
};

template <class O, class C, bool Ignored>
struct Input<O, C, Role::position_type, false, Ignored> : Ready {
    template <class A, class P> OPDSL_DEVICE void start(const A&, const P&) {}
    OPDSL_DEVICE Signed<typename C::Word> at(int, bool) const { return 0; }
};

// An attribute, a size or a presence.
template <class O, class C, Role, bool, bool>
struct Input : Ready {
    using T = typename O::Element;
    i64 bits;

    template <class A, class P>
    OPDSL_DEVICE void start(const A& arguments, const P&) { bits = arguments.of[O::argument].number; }

    OPDSL_DEVICE Compute<T> at(int, bool) const {
        if constexpr (same<T, f32>) return bit_cast<f32>(u32(bits));
        else if constexpr (is_float<Compute<T>>) return cast<T>(bit_cast<f64>(bits));
        else return Compute<T>(bits);
    }
};

// The values that a flat chunk has of its rows.
template <class O>
struct Straddling : Ready {
    using One = Chunk<u32, 1>;
    Input<O, One> first, last;
    int in_first_row;

    template <class A, class P>
    OPDSL_DEVICE void start(const A& arguments, const P& place) {
        const auto own = place.template as<One>(), next = place.last.template as<One>();
        first.start(arguments, own), last.start(arguments, next), in_first_row = place.in_first_row;
    }

    OPDSL_DEVICE auto at(int element, bool) const {
        return where(element == 0 || element < in_first_row, first.at(0, false), last.at(0, false));
    }
};

template <class O, class C> using InputOf = Choose<straddles<O, C>, Straddling<O>, Input<O, C>>;

template <class Operands, class C> struct Inputs;
template <class... Operands, class C>
struct Inputs<List<Operands...>, C> : InputOf<Operands, C>... {
    template <class O> using Of = InputOf<O, C>;
    static constexpr bool aims = (false || ... || Of<Operands>::aims);

    template <class O>
    static constexpr int kept_bytes_of = [] {
        if constexpr (Of<O>::which == Which::kept) return int(sizeof(Of<O>::held));
        else return 0;
    }();
    static constexpr int kept_bytes = (0 + ... + kept_bytes_of<Operands>);

    // Each of these is for this chunk and the `Batch - 1` that follow it.
    template <int W = Which::all, int Batch = 1, class A, class P>
    OPDSL_DEVICE void start([[maybe_unused]] const A& arguments, [[maybe_unused]] const P* places) {
        if constexpr (W != Which::ready && C::is_aligned) (settle_offsets<Operands, Batch>(places), ...);
        ((W & Of<Operands>::which ? start_one<Operands, Batch>(arguments, places) : void()), ...);
    }

    template <int W = Which::all, int Batch = 1, class A>
    OPDSL_DEVICE void complete([[maybe_unused]] const A& arguments) {
        ((W & Of<Operands>::which ? complete_one<Operands, Batch>(arguments) : void()), ...);
    }

    template <class A, class P>
    OPDSL_DEVICE static void prefetch_kept([[maybe_unused]] const A& arguments,
                                           [[maybe_unused]] const P& place) {
        ((kept_bytes_of<Operands> ? prefetch_one<Operands>(arguments, place) : void()), ...);
    }

    template <class F>
    OPDSL_DEVICE void pass([[maybe_unused]] int element, F function, [[maybe_unused]] bool is_aiming = false) {
        function(value_of<Operands>(element, is_aiming)...);
    }

    template <int Pass> OPDSL_DEVICE void carry_on() { (carry_on<Operands, Pass>(), ...); }

    OPDSL_DEVICE void take_kept([[maybe_unused]] const Inputs& other) { (take_kept<Operands>(other), ...); }
    OPDSL_DEVICE void drop_kept() { (drop_kept<Operands>(), ...); }

    // Moves the kept loads to or from shared memory, where each operand has a slot for each of `threads`.
    template <bool Stores>
    OPDSL_DEVICE void stash([[maybe_unused]] char* memory, [[maybe_unused]] int threads) {
        ((move<Operands, Stores>(memory), memory += threads * kept_bytes_of<Operands>), ...);
    }

private:
    template <class O>
    OPDSL_DEVICE auto value_of(int element, [[maybe_unused]] bool is_aiming) {
        if constexpr (way<O, C> == Way::tap) return tap<O, Operands...>(element);
        else return Of<O>::at(element, is_aiming);
    }

    template <class O, class First, class... Rest>
    OPDSL_DEVICE auto tap(int element) const {
        if constexpr (First::tap_axis && First::argument == O::leader)
            return Of<First>::value(element, 0, O::shift);
        else return tap<O, Rest...>(element);
    }

    template <class O, int Pass>
    OPDSL_DEVICE void carry_on() {
        if constexpr (O::role == Role::carried) Of<O>::is_known = Pass >= O::first_pass;
    }

    template <class O> static constexpr bool is_by_batch = Of<O>::which != Which::ready && way<O, C> == Way::any;

    template <class O, int Batch, class P>
    OPDSL_DEVICE static void settle_offsets([[maybe_unused]] const P* places) {
        if constexpr (Of<O>::which != Which::ready) {
            OPDSL_UNROLL
            for (int k = 0; k < Batch; ++k) settle(places[k].at[O::view]);
        }
    }

    template <class O, int Batch, class A, class P>
    OPDSL_DEVICE void start_one(const A& arguments, const P* places) {
        if constexpr (is_by_batch<O>) {
            Of<O>::template start_batch<Batch>(this, arguments, places);
        } else {
            OPDSL_UNROLL
            for (int k = 0; k < Batch; ++k) static_cast<Of<O>&>(this[k]).start(arguments, places[k]);
        }
    }

    template <class O, int Batch, class A>
    OPDSL_DEVICE void complete_one([[maybe_unused]] const A& arguments) {
        if constexpr (is_by_batch<O>) {
            Of<O>::template complete_batch<Batch>(this);
        } else {
            OPDSL_UNROLL
            for (int k = 0; k < Batch; ++k) static_cast<Of<O>&>(this[k]).complete(arguments);
        }
    }

    template <class O, class A, class P>
    OPDSL_DEVICE static void prefetch_one([[maybe_unused]] const A& arguments, [[maybe_unused]] const P& place) {
        if constexpr (kept_bytes_of<O> > 0) {
            const Strip<C> strip = Addressing<O>::template strip<C>(arguments, place);
            if (strip.mask.bits & 1) prefetch(Addressing<O>::address(arguments, strip));
        }
    }

    template <class O>
    OPDSL_DEVICE void take_kept([[maybe_unused]] const Of<O>& other) {
        if constexpr (kept_bytes_of<O> > 0) {
            // If a base that ends in padding is assigned, nvcc 13.0 may drop the load of the base after it.
            struct Longer : Of<O> { char last; };
            static_assert(sizeof(Longer) > sizeof(Of<O>));
            static_cast<Of<O>&>(*this) = other;
        }
    }

    template <class O>
    OPDSL_DEVICE void drop_kept() {
        if constexpr (kept_bytes_of<O> > 0) blank<false>(static_cast<Of<O>&>(*this).held);
    }

    template <class O, bool Stores>
    OPDSL_DEVICE void move([[maybe_unused]] char* memory) {
        if constexpr (kept_bytes_of<O> > 0) {
            auto& held = static_cast<Of<O>&>(*this).held;
            auto& slot = reinterpret_cast<decltype(&held)>(memory)[thread_index()];
            if constexpr (Stores) copy_state(slot, held);
            else copy_state(held, slot);
        }
    }
};

template <int W = Which::all, class In, class A, class P, int Batch>
OPDSL_DEVICE void start_loads(In (&inputs)[Batch], const A& arguments, const P (&places)[Batch]) {
    inputs[0].template start<W, Batch>(arguments, places);
}

template <int W = Which::all, class In, class A, int Batch>
OPDSL_DEVICE void complete_loads(In (&inputs)[Batch], const A& arguments) {
    inputs[0].template complete<W, Batch>(arguments);
}

}  // namespace opdsl
