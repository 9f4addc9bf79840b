// Running totals, and how the work-items of one row come to share them. The order of every step is fixed.
#pragma once

#include "stage.hpp"

namespace opdsl {

// The work-items that share a row: those whose numbers differ only in the bits from `low` to below `high`.
struct Team {
    int lane, size;
    int low, high;
};

template <class T>
OPDSL_DEVICE T exchange(T value, int mask) {
    if constexpr (sizeof(T) == 8) {
        const u64 bits = bit_cast<u64>(value);
        return bit_cast<T>(u64(shuffle_xor(u32(bits >> 32), mask)) << 32 | shuffle_xor(u32(bits), mask));
    } else if constexpr (sizeof(T) == 4) {
        return bit_cast<T>(shuffle_xor(bit_cast<u32>(value), mask));
    } else {
        return shuffle_xor(value, mask);
    }
}

template <class Op, class T>
OPDSL_DEVICE T across_wave(T value, int low, int high) {
    if (low == 1 && high == wave_size()) {
        OPDSL_UNROLL
        for (int mask = 1; mask < 32; mask *= 2) value = Op::combine(value, exchange(value, mask));
        return high == 32 ? value : Op::combine(value, exchange(value, 32));
    }
    OPDSL_ROLLED
    for (int mask = low; mask < high; mask *= 2) value = Op::combine(value, exchange(value, mask));
    return value;
}

// Gives every member the team's total. The whole workgroup must call it.
template <class Op, class T>
OPDSL_DEVICE T across_team(T value, const Team& team) {
    const int wave = wave_size();
    const unsigned thread = thread_index();
    value = across_wave<Op>(value, team.low, team.high < wave ? team.high : wave);
    if (team.high <= wave || team.size == 1) return value;

    T* board = reinterpret_cast<T*>(shared_memory());
    if (team.low == 1) {
        const int waves = unsigned(team.high) / wave;
        if (thread % wave == 0) board[thread / wave] = value;
        barrier();
        value = across_wave<Op>(board[(thread / wave & -waves) + (thread & (waves - 1))], 1, waves);
    } else {
        const int stride = team.low > wave ? team.low : wave, first = thread & (stride - 1);
        board[thread] = value;
        barrier();
        value = board[first];
        OPDSL_ROLLED
        for (int at = first + stride; at < team.high; at += stride) value = Op::combine(value, board[at]);
    }
    barrier();
    return value;
}

template <class Op, class T>
struct Fold {
    using Term = T;
    T value = Op::identity();

    template <int Count>
    OPDSL_DEVICE void add(const T (&terms)[Count]) {
        T total = terms[0];
        OPDSL_UNROLL
        for (int i = 1; i < Count; ++i) total = Op::combine(total, terms[i]);
        value = Op::combine(value, total);
    }
    OPDSL_DEVICE void merge(const Fold& other) { value = Op::combine(value, other.value); }
    OPDSL_DEVICE void share(const Team& team) { value = across_team<Op>(value, team); }
    OPDSL_DEVICE void close(bool /*is_empty*/) {}
};

template <class T> struct Adding {
    OPDSL_DEVICE static T identity() { return 0; }
    OPDSL_DEVICE static T combine(T a, T b) { return add(a, b); }
};

template <class T> struct Multiplying {
    OPDSL_DEVICE static T identity() { return 1; }
    OPDSL_DEVICE static T combine(T a, T b) { return multiply(a, b); }
};

template <class T, bool Greatest> struct Choosing {
    OPDSL_DEVICE static T identity() {
        if constexpr (is_float<T>) return Greatest ? -infinity<T>() : infinity<T>();
        else if constexpr (same<T, bool>) return !Greatest;
        else return Greatest ? lowest_integer<T> : highest_integer<T>;
    }
    OPDSL_DEVICE static T combine(T a, T b) { return Greatest ? max(a, b) : min(a, b); }
};

template <class T> using Sum = Fold<Adding<T>, T>;
template <class T> using Product = Fold<Multiplying<T>, T>;
template <class T> using Greatest = Fold<Choosing<T, true>, T>;
template <class T> using Least = Fold<Choosing<T, false>, T>;

// `amax(v)` as `value`, and `sum(exp(v - amax(v)))`, in one pass that rescales the sum as the peak rises.
template <class T>
struct PeakAndExponentials {
    using Term = T;
    T value = -infinity<T>();
    T sum = 0;

    template <int Count>
    OPDSL_DEVICE void add(const T (&terms)[Count]) {
        Greatest<T> peak = {value};
        peak.add(terms);
        raise(peak.value);
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) sum += exp(terms[i] - base());
    }

    OPDSL_DEVICE void merge(PeakAndExponentials other) {
        raise(max(value, other.value));
        other.raise(value);
        sum += other.sum;
    }

    OPDSL_DEVICE void share(const Team& team) {
        raise(across_team<Choosing<T, true>>(value, team));
        sum = across_team<Adding<T>>(sum, team);
    }

    // Written out, a row of nothing but -inf sums exp(-inf + inf).
    OPDSL_DEVICE void close(bool is_empty) {
        if (!is_empty && value == -infinity<T>()) sum = quiet_nan<T>();
    }

private:
    // Finite, so that a stretch of -inf adds 0 to a row whose peak is elsewhere.
    OPDSL_DEVICE T base() const { return value == -infinity<T>() ? T(0) : value; }

    OPDSL_DEVICE void raise(T peak) {
        const T before = value;
        value = peak;
        sum = multiply(sum, exp(before - base()));
    }
};

// The reducers of one pass.
template <class... Reducers>
struct Totals {
    template <int Count>
    struct Terms {
        template <class F, class... Earlier>
        OPDSL_DEVICE void pass(int, F function, Earlier&... earlier) { function(earlier...); }
    };

    template <int Count> OPDSL_DEVICE void add(const Terms<Count>&) {}
    OPDSL_DEVICE void merge(const Totals&) {}
    OPDSL_DEVICE void share(const Team&) {}

    template <class F, class... Earlier>
    OPDSL_DEVICE void close(bool, F function, const Earlier&... earlier) { function(earlier...); }
};

template <class First, class... Rest>
struct Totals<First, Rest...> {
    First first;
    Totals<Rest...> rest;

    // What `Count` elements contribute to each reducer.
    template <int Count>
    struct Terms {
        typename First::Term first[Count];
        typename Totals<Rest...>::template Terms<Count> rest;

        template <class F, class... Earlier>
        OPDSL_DEVICE void pass(int element, F function, Earlier&... earlier) {
            rest.pass(element, function, earlier..., first[element]);
        }
    };

    template <int Count>
    OPDSL_DEVICE void add(const Terms<Count>& terms) {
        first.add(terms.first);
        rest.add(terms.rest);
    }
    OPDSL_DEVICE void merge(const Totals& other) {
        first.merge(other.first);
        rest.merge(other.rest);
    }
    OPDSL_DEVICE void share(const Team& team) {
        first.share(team);
        rest.share(team);
    }

    // Ends the pass, and gives `function` the reducers.
    template <class F, class... Earlier>
    OPDSL_DEVICE void close(bool is_empty, F function, const Earlier&... earlier) {
        first.close(is_empty);
        rest.close(is_empty, function, earlier..., first);
    }
};

}  // namespace opdsl
