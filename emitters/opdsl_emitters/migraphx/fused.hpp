// Joins opdsl's scalar semantics to MIGraphX's kernel library.
#pragma once

#include <migraphx/kernels/index.hpp>
#include <migraphx/kernels/pointwise.hpp>
#include <migraphx/kernels/reduce.hpp>
#include <migraphx/kernels/vectorize.hpp>

#if defined(__AMDGCN__) && defined(__GFX9__) != (MIGRAPHX_WAVEFRONTSIZE == 64)
#error "This kernel was planned for another wave size: emit it again with the option wave_size"
#endif

// MIGraphX compiles with -Weverything -Werror. We mean our exact comparisons, declare the device library's
// functions ourselves, and take names from the source.
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wfloat-equal"
#pragma clang diagnostic ignored "-Wreserved-identifier"
#pragma clang diagnostic ignored "-Wshadow"
#endif

#include "functions.hpp"

namespace opdsl::fused {

// Elements lie in memory as MIGraphX's types, but only opdsl's conversions touch them.
template <class T, class Memory>
OPDSL_DEVICE Compute<T> load(Memory element) {
    return widen(bit_cast<T>(element));
}

template <class T, class Memory>
OPDSL_DEVICE Memory store(Compute<T> value) {
    return bit_cast<Memory>(narrow<T>(value));
}

template <class Reference> constexpr bool is_vector = false;
template <class T> constexpr bool is_vector<const T&> = decltype(migraphx::vec_size<T>())::value != 0;

// Applies a scalar function to each lane of vectors. `bound` are its first arguments.
template <class F, class... Bound>
OPDSL_DEVICE auto lanewise(F f, Bound... bound) {
    return [=](const auto&... xs) {
        if constexpr ((is_vector<decltype(xs)> || ...))
            return migraphx::vec_transform(xs...)([&](auto... lanes) { return f(bound..., lanes...); });
        else
            return f(bound..., xs...);
    };
}

// The same for a function that returns a tuple: it gives a tuple of vectors.
template <class F>
OPDSL_DEVICE auto lanewise_tuple(F f) {
    return [=](const auto&... xs) {
        const auto member = [&](auto at) {
            return lanewise([&](const auto&... lanes) { return f(lanes...)[at]; })(xs...);
        };
        using Count = decltype(f(migraphx::vec_at(xs, 0)...).size());
        return migraphx::sequence(Count{}, [&](auto... at) { return migraphx::make_tuple(member(at)...); });
    };
}

// MIGraphX passes elements and no indices. So an axis is a view of bytes that are never read,
// and the address of one tells its position.
constexpr u64 first_position = 4096;
OPDSL_DEVICE void* positions() { return reinterpret_cast<void*>(first_position); }
OPDSL_DEVICE i64 position(const u8& byte) { return i64(reinterpret_cast<u64>(&byte) - first_position); }

struct subscript {
    i64 index, extent, stride;
};

// `first` is the element at index 0 of each subscripted axis. Out of range, the result is 0.
template <class Memory, class... Subscripts>
OPDSL_DEVICE Memory gather(const Memory& first, Subscripts... at) {
    const bool is_inside = ((at.index >= 0 && at.index < at.extent) && ...);
    return is_inside ? (&first)[((at.index * at.stride) + ...)] : Memory{};
}

// MIGraphX's own `max` and `min` drop NaN, and its integer sums may overflow.
#define OPDSL_REDUCTION(name, function)                                      \
    template <class T>                                                       \
    struct name {                                                            \
        using Total = T;                                                     \
        static OPDSL_DEVICE T combine(T a, T b) { return function(a, b); }   \
    }
OPDSL_REDUCTION(sum, opdsl::add);
OPDSL_REDUCTION(prod, opdsl::multiply);
OPDSL_REDUCTION(amax, opdsl::max);
OPDSL_REDUCTION(amin, opdsl::min);
OPDSL_REDUCTION(any, opdsl::bitwise_or);
OPDSL_REDUCTION(all, opdsl::bitwise_and);
#undef OPDSL_REDUCTION

// Any reductions in one pass over the row. Their totals are no `migraphx::tuple`, since that has a
// constructor, and MIGraphX 6.4 and 7.0 declare them `__shared__`.
template <class First, class... Rest>
struct together {
    using Others = together<Rest...>;
    struct Totals {
        typename First::Total first;
        typename Others::Totals others;
    };

    template <class... Ts>
    static OPDSL_DEVICE Totals of(typename First::Total first, Ts... others) {
        return {first, Others::of(others...)};
    }
    template <int At>
    static OPDSL_DEVICE auto get(Totals totals) {
        if constexpr (At == 0) return totals.first;
        else return Others::template get<At - 1>(totals.others);
    }
    OPDSL_DEVICE Totals operator()(Totals a, Totals b) const {
        return {First::combine(a.first, b.first), Others{}(a.others, b.others)};
    }
};

template <class Last>
struct together<Last> {
    using Totals = typename Last::Total;

    static OPDSL_DEVICE Totals of(Totals total) { return total; }
    template <int> static OPDSL_DEVICE Totals get(Totals total) { return total; }
    OPDSL_DEVICE Totals operator()(Totals a, Totals b) const { return Last::combine(a, b); }
};

// The totals of one step along the row. A broadcast term comes as a scalar, and counts once for each lane.
template <int Lanes, class Pass>
OPDSL_DEVICE auto read(Pass combine) {
#if defined(__AMDGCN__) && MIGRAPHX_WAVEFRONTSIZE == 32
    // No macro tells the wave size, but only a wave of 32 has this built-in.
    static_cast<void>(__builtin_amdgcn_ballot_w32(true));  // Compile without -mwavefrontsize64.
#endif
    return [=](auto... terms) {
        auto totals = Pass::of(migraphx::vec_at(terms, 0)...);
        for (int at = 1; at < Lanes; ++at) totals = combine(totals, Pass::of(migraphx::vec_at(terms, at)...));
        return totals;
    };
}

}  // namespace opdsl::fused
