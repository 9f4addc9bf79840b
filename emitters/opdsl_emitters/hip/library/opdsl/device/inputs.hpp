// What a work-item holds of each input, for one chunk. A load takes two steps, `start` and `complete`, so that
// all are under way before anything waits.
#pragma once

#include "operands.hpp"

namespace opdsl {

template <class O, class C, Way = way<O, C>> struct Loaded;

template <class O, class C>
struct Loaded<O, C, Way::vector> {
    using T = typename O::Element;
    Pack<T, C::width * O::members> pack;

    template <class A>
    OPDSL_DEVICE void start(const A&, const Strip<C>& strip, char* at) {
        pack = {};
        if (O::may_broadcast && strip.step == 0) {
            if (!strip.mask.is_empty()) pack.load_first(at);
        } else if (!strip.mask.is_empty()) {
            pack.load(start_of_vector<O, C>(at));
        }
    }
    template <class A>
    OPDSL_DEVICE void complete(const A& arguments) {
        if (O::may_broadcast && arguments.steps[O::view] == 0) pack.repeat_first();
    }
    OPDSL_DEVICE Compute<T> value(int i, int member) const { return pack.value(place_in_vector<O, C>(i, member)); }
};

// One element at a time, or one for the whole chunk.
template <class O, class C, Way W>
struct Loaded {
    using T = typename O::Element;
    static constexpr int count = W == Way::single ? 1 : C::width;
    Piece<sizeof(T)> elements[count][O::members];

    template <class A>
    OPDSL_DEVICE void start(const A& arguments, const Strip<C>& strip, char* at) {
        OPDSL_UNROLL
        for (int i = 0; i < count * O::members; ++i) {
            const int element = i / O::members, member = i % O::members;
            const i64 apart = O::members > 1 ? member * arguments.of[O::argument + 1].number : 0;
            elements[element][member] = {};
            if (strip.mask.bits >> element & 1)
                elements[element][member] = read<sizeof(T)>(at + strip.distance(element) + apart);
        }
    }
    template <class A> OPDSL_DEVICE void complete(const A&) {}
    OPDSL_DEVICE Compute<T> value(int i, int member) const { return widen(bit_cast<T>(elements[i % count][member])); }
};

// In the widest way that each chunk's address allows.
template <class O, class C>
struct Loaded<O, C, Way::any> {
    using T = typename O::Element;
    using Vector = Pack<T, C::width>;
    using Register = Choose<sizeof(T) == 8, u64, u32>;
    // Narrow elements that start off a boundary are taken from the words around them.
    static constexpr bool may_shift = sizeof(T) < 4 && sizeof(Vector) >= 8;
    static constexpr int one_by_one = -1, repeated = -2;

    Register registers[C::width];
    int shift;  // In bits; or else one of the two above.
    Compute<T> values[C::width];

    template <class A>
    OPDSL_DEVICE void start(const A&, const Strip<C>& strip, char* at) {
        OPDSL_UNROLL
        for (int i = 0; i < C::width; ++i) registers[i] = 0;
        const bool is_run = strip.step == sizeof(T) && strip.mask.is_whole();
        shift = 0;
        if (is_run && low_bits(at) % Vector::bytes == 0) {
            Vector vector;
            vector.load(at);
            OPDSL_UNROLL
            for (int i = 0; i < (sizeof(T) < 4 ? Vector::word_count : C::width); ++i) {
                if constexpr (sizeof(T) < 4) registers[i] = vector.word(i);
                else registers[i] = bit_cast<Register>(vector.element(i));
            }
        } else if (may_shift && is_run && strip.has_neighbours) {
            const u32 excess = low_bits(at) % 4;
            shift = 8 * excess;
            OPDSL_UNROLL
            for (int i = 0; i < (may_shift ? Vector::word_count + 1 : 0); ++i)
                registers[i] = read<4>(at - excess + 4 * i).words[0];
        } else if (strip.step == 0 && Addressing<O>::affine == 0) {
            shift = repeated;
            if (!strip.mask.is_empty()) registers[0] = bits_at(at);
        } else {
            shift = one_by_one;
            OPDSL_UNROLL
            for (int i = 0; i < C::width; ++i) {
                if (strip.mask.has(i)) registers[i] = bits_at(at + strip.distance(i));
            }
        }
    }

    template <class A>
    OPDSL_DEVICE void complete(const A&) {
        if (shift == repeated) {
            OPDSL_UNROLL
            for (int i = 0; i < C::width; ++i) values[i] = widen(bit_cast<T>(Unsigned<sizeof(T)>(registers[0])));
        } else if (sizeof(T) >= 4 || shift == one_by_one) {
            OPDSL_UNROLL
            for (int i = 0; i < C::width; ++i) values[i] = widen(bit_cast<T>(Unsigned<sizeof(T)>(registers[i])));
        } else if constexpr (sizeof(T) < 4) {
            Vector vector;
            OPDSL_UNROLL
            for (int i = 0; i < Vector::word_count; ++i) {
                const u64 both = u64(registers[i + may_shift]) << 32 | registers[i];
                vector.word(i) = typename Vector::Word(may_shift ? both >> (shift & 31) : registers[i]);
            }
            OPDSL_UNROLL
            for (int i = 0; i < C::width; ++i) values[i] = vector.value(i);
        }
    }
    OPDSL_DEVICE Compute<T> value(int i, int) const { return values[i]; }

private:
    OPDSL_DEVICE static Register bits_at(const char* at) {
        return bit_cast<Unsigned<sizeof(T)>>(read<sizeof(T)>(at));
    }
};

// A tensor with `Count` axes left to index.
template <class T, int Count>
struct Table {
    char* start;
    bool exists;
    Subscripted<Count> subscripts;

    template <class... Positions>
    OPDSL_DEVICE Compute<T> operator()(Positions... positions) const {
        char* at = start;
        Piece<sizeof(T)> found = {};
        if (exists && subscripts.follow({positions...}, at)) found = read<sizeof(T)>(at);
        return widen(bit_cast<T>(found));
    }
};

// An input that waits for no memory.
struct Ready {
    static constexpr bool is_load = false, is_kept = false, aims = false;
    template <class A> OPDSL_DEVICE void complete(const A&) {}
};

template <class O, class C, Role = O::role, bool Gathers = (Addressing<O>::computed > 0),
          bool GathersVectors = (C::is_aligned && C::width > 1 && !O::positions_vary && O::motion != Motion::strided)>
struct Input;

template <class O, class C, bool Ignored>
struct Input<O, C, Role::load, false, Ignored> : Loaded<O, C> {
    static constexpr bool is_load = true, is_kept = !O::is_shared, aims = false;

    template <class A, class P>
    OPDSL_DEVICE void start(const A& arguments, const P& place) {
        const Strip<C> strip = Addressing<O>::template strip<C>(arguments, place);
        Loaded<O, C>::start(arguments, strip, Addressing<O>::address(arguments, strip));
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
    Table<typename O::Element, Where::computed> table;
    Strip<C> strip;

    template <class A, class P>
    OPDSL_DEVICE void start(const A& arguments, const P& place) {
        strip = Where::template strip<C>(arguments, place);
        table = {Where::address(arguments, strip), false, Subscripted<Where::computed>::of(arguments, Where::first_computed)};
    }

    OPDSL_DEVICE auto at(int element, bool) const {
        const i64 distance = C::is_aligned && O::motion == Motion::none ? 0 : strip.distance(element);
        return decltype(table){table.start + distance, bool(strip.mask.bits >> element & 1), table.subscripts};
    }
};

// A gather whose positions only shift the whole chunk. The walker first evaluates one element of each chunk, for
// nothing but to aim these, so that their loads are under way together.
template <class O, class C>
struct Input<O, C, Role::load, true, true> : Ready {
    using Where = Addressing<O>;
    static constexpr bool aims = true;
    Table<typename O::Element, Where::computed> table;
    Pack<typename O::Element, O::motion == Motion::none ? 1 : C::width> pack;

    template <class A, class P>
    OPDSL_DEVICE void start(const A& arguments, const P& place) {
        const Strip<C> strip = Where::template strip<C>(arguments, place);
        table = {Where::address(arguments, strip), !strip.mask.is_empty(),
                 Subscripted<Where::computed>::of(arguments, Where::first_computed)};
    }

    OPDSL_DEVICE auto at(int element, bool is_aiming) {
        return [this, element, is_aiming](auto... positions) {
            if (is_aiming) {
                char* first = table.start;
                pack = {};
                if (table.exists && table.subscripts.follow({positions...}, first))
                    pack.load(start_of_vector<O, C>(first));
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
        const Strip<C> strip = place.strip(arguments, O::view, O::view);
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

// Some of the inputs: a row keeps its own loads between sweeps, and fetches the others again.
enum class Which { all, kept, others };

template <class Operands, class C> struct Inputs;
template <class... Operands, class C>
struct Inputs<List<Operands...>, C> : Input<Operands, C>... {
    template <class O> using Of = Input<O, C>;
    template <class O, Which W> static constexpr bool is_in = W == Which::all || Of<O>::is_kept == (W == Which::kept);
    template <class O> static constexpr int stash_bytes = Of<O>::is_kept * ((sizeof(Of<O>) + 15) & ~15);
    static constexpr int kept_bytes = (0 + ... + stash_bytes<Operands>);
    static constexpr bool aims = (false || ... || Of<Operands>::aims);

    template <Which W = Which::all, class A, class P>
    OPDSL_DEVICE void start([[maybe_unused]] const A& arguments, [[maybe_unused]] const P& place) {
        ((is_in<Operands, W> ? Of<Operands>::start(arguments, place) : void()), ...);
    }

    template <Which W = Which::all, class A>
    OPDSL_DEVICE void complete([[maybe_unused]] const A& arguments) {
        ((is_in<Operands, W> ? Of<Operands>::complete(arguments) : void()), ...);
    }

    template <class F>
    OPDSL_DEVICE void pass([[maybe_unused]] int element, F function, [[maybe_unused]] bool is_aiming = false) {
        function(Of<Operands>::at(element, is_aiming)...);
    }

    // Moves the kept loads to or from shared memory, where each operand has a slot for each of `threads`.
    template <bool Stores>
    OPDSL_DEVICE void stash([[maybe_unused]] char* memory, [[maybe_unused]] int threads) {
        ((move<Operands, Stores>(memory + thread_index() * stash_bytes<Operands>), memory += threads * stash_bytes<Operands>), ...);
    }

private:
    template <class O, bool Stores>
    OPDSL_DEVICE void move([[maybe_unused]] char* slot) {
        if constexpr (Of<O>::is_kept && Stores) *reinterpret_cast<Loaded<O, C>*>(slot) = static_cast<Of<O>&>(*this);
        else if constexpr (Of<O>::is_kept) static_cast<Loaded<O, C>&>(static_cast<Of<O>&>(*this)) = *reinterpret_cast<Loaded<O, C>*>(slot);
    }
};

template <Which W = Which::all, class In, class A, class P, int Batch>
OPDSL_DEVICE void start_loads(In (&inputs)[Batch], const A& arguments, const P (&places)[Batch]) {
    OPDSL_UNROLL
    for (int k = 0; k < Batch; ++k) inputs[k].template start<W>(arguments, places[k]);
}

template <Which W = Which::all, class In, class A, int Batch>
OPDSL_DEVICE void complete_loads(In (&inputs)[Batch], const A& arguments) {
    OPDSL_UNROLL
    for (int k = 0; k < Batch; ++k) inputs[k].template complete<W>(arguments);
}

}  // namespace opdsl
