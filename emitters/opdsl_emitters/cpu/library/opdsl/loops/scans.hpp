// Scans of dense blocks. A row that is longer than a tile carries its state from one block to the next.
#pragma once

#include "folds.hpp"

namespace opdsl::cpu {

template <class T>
struct Recurrence {
    using Element = Wrapping<T>;
    static constexpr Element identity = 0;
};

template <class Reducer, bool IsReversed, bool IsExclusive>
struct Scanner {
    using T = typename Reducer::Element;
    static constexpr bool is_recurrence = same<Reducer, Recurrence<f32>> || same<Reducer, Recurrence<f64>> ||
                                          same<Reducer, Recurrence<i32>> || same<Reducer, Recurrence<i64>>;
    static constexpr bool is_float_sum = same<Reducer, Sum<f32>> || same<Reducer, Sum<f64>>;
    static constexpr T start = is_float_sum ? -T(0) : Reducer::identity;
    static constexpr int step = IsReversed ? -1 : 1;

    OPDSL_DEVICE static T advance(T state, const T* a, const T* b, T* results, i64 at) {
        T next;
        if constexpr (is_recurrence) next = a[at] == 0 ? b[at] : a[at] * state + b[at];
        else next = Reducer::combine(state, a[at]);
        results[at] = IsExclusive ? state : next;
        return next;
    }

    OPDSL_DEVICE static T row(T state, const T* a, const T* b, T* results, i64 length) {
        i64 at = IsReversed ? length - 1 : 0;
        if constexpr (is_float_sum) {
            // The sums within a group do not wait for the state, which so takes one addition in four.
            for (; length >= 4; length -= 4, at += 4 * step) {
                T partial = start;
                for (int i = 0; i < 4; ++i) {
                    const T before = partial;
                    partial += a[at + i * step];
                    results[at + i * step] = state + (IsExclusive ? before : partial);
                }
                state += partial;
            }
        }
        for (; length > 0; --length, at += step) state = advance(state, a, b, results, at);
        return state;
    }

    static void scan(const char* const* terms, Block block, char* to, char* carried, bool is_first) {
        const T *a = reinterpret_cast<const T*>(terms[0]),
                *b = reinterpret_cast<const T*>(terms[is_recurrence]);
        T *results = reinterpret_cast<T*>(to), *states = reinterpret_cast<T*>(carried);
        for (i64 at = 0; is_first && at < block.outer * block.inner; ++at) states[at] = start;
        for (i64 o = 0; o < block.outer; ++o, states += block.inner) {
            const i64 first = o * block.length * block.inner;
            if (block.inner == 1) *states = row(*states, a + first, b + first, results + first, block.length);
            for (i64 done = 0; block.inner > 1 && done < block.length; ++done) {
                const i64 line = first + (IsReversed ? block.length - 1 - done : done) * block.inner;
                OPDSL_EACH for (i64 at = 0; at < block.inner; ++at) states[at] =
                    advance(states[at], a, b, results, line + at);
            }
        }
    }
};

template <class Reducer, bool IsReversed, bool IsExclusive>
constexpr Scan scan = Scanner<Reducer, IsReversed, IsExclusive>::scan;

}  // namespace opdsl::cpu
