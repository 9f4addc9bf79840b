// What a selection stores for each rank. `S::rank` takes a position and the inputs, and sets each output.
#pragma once

#include "shapes.hpp"

namespace opdsl {

// One output's values for some ranks that follow on. Its one computed subscript is the rank.
template <class O, int Count>
struct RankRun {
    using T = typename O::Element;
    Compute<T> values[Count];

    template <class A, class C, int Views>
    OPDSL_DEVICE void store(const A& arguments, const Place<C, Views>& row, i64 first, int count) const {
        const Strip<C> strip = Addressing<O>::template strip<C>(arguments, row);
        if (strip.mask.is_empty()) return;
        const auto ranks = Addressing<O>::template subscripts<C>(arguments);
        char* at = ranks.address(Addressing<O>::address(arguments, strip), {first});
        if (Count > 1 && ranks.strides[0] == sizeof(T) && store_vector<Count>(at, count)) return;
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i, at = advanced(at, ranks.strides[0])) {
            if (i < count) write_element(at, narrow<T>(values[i]));
        }
    }

private:
    // False unless the values make up an aligned vector, of this length or a shorter one.
    template <int Length>
    OPDSL_DEVICE bool store_vector([[maybe_unused]] char* at, [[maybe_unused]] int count) const {
        if constexpr (Length > 1) {
            using Vector = Pack<T, Length>;
            if (count != Length) return store_vector<Length / 2>(at, count);
            if (low_bits(at) % Vector::bytes) return false;
            Vector::of([&](int i) { return values[i]; }).store(at);
        }
        return Length > 1;
    }
};

template <class S, int Count, class Operands = typename S::Ranked> struct Ranks;
template <class S, int Count, class... Operands>
struct Ranks<S, Count, List<Operands...>> : RankRun<Operands, Count>... {
    template <class O> using Of = RankRun<O, Count>;

    // Stores `count` ranks of a row, from `first` on. All their gathers are under way before the first store.
    template <class A, class C, int Views>
    OPDSL_DEVICE static void store(const A& arguments, const Place<C, Views>& row, i64 first,
                                   const i64 (&positions)[Count], int count = Count) {
        Inputs<typename S::RankInputs, C> inputs;
        inputs.start(arguments, &row), inputs.complete(arguments);
        Ranks runs;
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            inputs.pass(0, [&](auto... in) {
                S::rank(positions[i], in..., static_cast<Of<Operands>&>(runs).values[i]...);
            });
        }
        (static_cast<Of<Operands>&>(runs).store(arguments, row, first, count), ...);
    }
};

}  // namespace opdsl
