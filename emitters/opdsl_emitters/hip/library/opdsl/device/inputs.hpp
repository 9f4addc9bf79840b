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
    template <int Batch, class In, class A, class P>
    OPDSL_DEVICE static void complete(In* inputs, const A& arguments, const P*) {
        OPDSL_UNROLL
        for (int k = 0; k < Batch; ++k) {
            if (O::may_broadcast && arguments.steps[O::view] == 0) static_cast<Loaded&>(inputs[k]).pack.repeat_first();
        }
    }
    OPDSL_DEVICE Compute<T> value(int i, int member) const { return pack.value(place_in_vector<O, C>(i, member)); }
};

// The elements of a chunk, each in a register of its own.
template <class O, int Count>
struct Elements {
    using T = typename O::Element;
    using Bits = Unsigned<sizeof(T)>;
    Choose<sizeof(T) == 8, u64, u32> bits[Count * O::members];

    template <class A, class C>
    OPDSL_DEVICE void load(const A& arguments, const Strip<C>& strip) {
        *this = {};
        if (strip.mask.is_empty()) return;
        Addressing<O>::template for_each_element<Count>(arguments, strip, [&](int i, int member, const char* at) {
            if (strip.mask.bits >> i & 1) bits[i * O::members + member] = bit_cast<Bits>(read<sizeof(T)>(at));
        });
    }
};

// One element at a time, or one for the whole chunk.
template <class O, class C, Way W>
struct Loaded {
    using T = typename O::Element;
    static constexpr int count = W == Way::single ? 1 : C::width;
    Elements<O, count> elements;

    template <class A>
    OPDSL_DEVICE void start(const A& arguments, const Strip<C>& strip, char*) { elements.load(arguments, strip); }
    template <int, class... Any> OPDSL_DEVICE static void complete(const Any&...) {}
    OPDSL_DEVICE Compute<T> value(int i, int member) const {
        return widen(bit_cast<T>(Unsigned<sizeof(T)>(elements.bits[i % count * O::members + member])));
    }
};

// In the widest way that the call allows. `start` asks for whole vectors only. The rest take more registers
// while they are under way, and so `complete` loads them, one operand after another.
template <class O, class C>
struct Loaded<O, C, Way::any> {
    using T = typename O::Element;
    using Where = Addressing<O>;
    static constexpr int count = C::width * O::members;
    using Vector = Pack<T, count>;
    Vector pack;

    template <class A>
    OPDSL_DEVICE void start(const A& arguments, const Strip<C>& strip, char* at) {
        pack = {};
        if (is_one_vector<O>(arguments, strip)) pack.template load<false>(at);
    }

    template <int Batch, class In, class A, class P>
    OPDSL_DEVICE static void complete(In* inputs, const A& arguments, const P* places) {
        const auto pack = [&](int k) -> Vector& { return static_cast<Loaded&>(inputs[k]).pack; };
        Strip<C> missing[Batch];
        u32 any_missing = 0;
        OPDSL_UNROLL
        for (int k = 0; k < Batch; ++k) {
            missing[k] = Where::template strip<C>(arguments, places[k]);
            if (is_one_vector<O>(arguments, missing[k])) missing[k].mask.bits = 0;
            any_missing |= missing[k].mask.bits;
        }
        if (!any_missing) return;
        if (O::members == 1 && Where::affine == 0 && access_of<O>(arguments) == Access::single)
            return load_single(pack, arguments, missing);
        if constexpr (sizeof(T) < 4 && sizeof(Vector) >= 8) {
            if (!moves_unaligned_vectors() && access_of<O>(arguments) == Access::unaligned)
                load_shifted(pack, arguments, missing);
        }
        load_elements(pack, arguments, missing);
    }

    OPDSL_DEVICE Compute<T> value(int i, int member) const { return pack.value(i * O::members + member); }

private:
    template <class F, class A, int Batch>
    OPDSL_DEVICE static void load_single(F pack, const A& arguments, const Strip<C> (&missing)[Batch]) {
        OPDSL_UNROLL
        for (int k = 0; k < Batch; ++k) {
            if (!missing[k].mask.is_empty()) pack(k).load_first(Where::address(arguments, missing[k]));
        }
        OPDSL_UNROLL
        for (int k = 0; k < Batch; ++k) pack(k).repeat_first();
    }

    // Narrow elements that start off a boundary are taken from the words around them.
    template <class F, class A, int Batch>
    OPDSL_DEVICE static void load_shifted(F pack, const A& arguments, Strip<C> (&missing)[Batch]) {
        u32 last_words[Batch] = {}, excess[Batch];
        OPDSL_UNROLL
        for (int k = 0; k < Batch; ++k) {
            char* const at = Where::address(arguments, missing[k]);
            excess[k] = low_bits(at) % 4;
            const char* const words = advanced(at, -i64(excess[k]));
            if (!missing[k].mask.is_whole() || missing[k].margin < 4) continue;
            OPDSL_UNROLL
            for (int i = 0; i <= Vector::word_count; ++i)
                (i < Vector::word_count ? pack(k).word(i) : last_words[k]) = read<4>(words + 4 * i).words[0];
            missing[k].mask.bits = 0;
        }
        OPDSL_UNROLL
        for (int i = 0; i < Batch * Vector::word_count; ++i) {
            const int k = i / Vector::word_count, word = i % Vector::word_count;
            const u64 next = word + 1 < Vector::word_count ? pack(k).word(word + 1) : last_words[k];
            pack(k).word(word) = u32((next << 32 | pack(k).word(word)) >> 8 * excess[k]);
        }
    }

    template <class F, class A, int Batch>
    OPDSL_DEVICE static void load_elements(F pack, const A& arguments, const Strip<C> (&missing)[Batch]) {
        // Each chunk is packed only once the next are under way.
        constexpr int ahead = count > 8 ? 0 : 8 / count;
        Elements<O, C::width> elements[Batch];
        OPDSL_UNROLL
        for (int k = -ahead; k < Batch; ++k) {
            if (k + ahead < Batch) elements[k + ahead].load(arguments, missing[k + ahead]);
            if (k >= 0 && !missing[k].mask.is_empty())
                pack(k) = Vector::of_bits([&](int i) { return elements[k].bits[i]; });
        }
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
    template <int, class... Any> OPDSL_DEVICE static void complete(const Any&...) {}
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
    template <class O> static constexpr int stash_bytes = Of<O>::is_kept * sizeof(Of<O>);
    static constexpr int kept_bytes = (0 + ... + stash_bytes<Operands>);
    static constexpr bool aims = (false || ... || Of<Operands>::aims);

    template <Which W = Which::all, class A, class P>
    OPDSL_DEVICE void start([[maybe_unused]] const A& arguments, [[maybe_unused]] const P& place) {
        ((is_in<Operands, W> ? Of<Operands>::start(arguments, place) : void()), ...);
    }

    // For this and the `Batch - 1` that follow it.
    template <Which W, int Batch = 1, class A, class P>
    OPDSL_DEVICE void complete([[maybe_unused]] const A& arguments, [[maybe_unused]] const P* places) {
        ((is_in<Operands, W> ? Of<Operands>::template complete<Batch>(this, arguments, places) : void()), ...);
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

template <Which W = Which::all, class In, class A, class P, int Batch>
OPDSL_DEVICE void complete_loads(In (&inputs)[Batch], const A& arguments, const P (&places)[Batch]) {
    inputs[0].template complete<W, Batch>(arguments, places);
}

}  // namespace opdsl
