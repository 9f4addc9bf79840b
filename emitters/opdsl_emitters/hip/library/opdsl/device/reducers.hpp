// Running totals. Each has:
//   Term               what one element gives it;
//   rounds             its sweeps over a row, if that is at hand or else; 0 for as many as it asks;
//   add<Round>         takes the terms of a chunk, and may overwrite those that are missing;
//   share<Round>       ends a sweep of each `row(r)`, after which all members of a team agree;
//   merge              takes in a shared total of another part of the row.
#pragma once

#include "places.hpp"
#include "team.hpp"

namespace opdsl {

// A pass with a reducer that repeats has further rounds.
constexpr int sampling = 2;   // It sees only the first batch, before all other rounds.
constexpr int aside = 3;      // On a short row or a split one, the other reducers have their round 0 without it.
constexpr int pooling = 4;    // On a split row, it then has this one in each launch.
constexpr int bisecting = 5;  // On a short row, it then has this one, and the next as often as it asks.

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
        else if constexpr (T(-1) > 0) return Greatest ? 0 : ~T(0);
        else return Greatest ? lowest_integer<T> : highest_integer<T>;
    }
    OPDSL_DEVICE static T combine(T a, T b) { return Greatest ? max(a, b) : min(a, b); }
};

template <class T> struct ChoosingMagnitude : Choosing<T, true> {
    OPDSL_DEVICE static T combine(T a, T b) { return max_of_magnitudes(a, b); }
};

// What orders the values of a selection.
template <class T> using Key = Choose<sizeof(T) == 8, u64, u32>;

template <class A, class B> struct Both { A first; B second; };

template <class Term> constexpr bool has_position = false;
template <class T> constexpr bool has_position<Both<T, i64>> = true;

template <class T> struct AddingBoth {
    OPDSL_DEVICE static Both<T, T> identity() { return {0, 0}; }
    OPDSL_DEVICE static Both<T, T> combine(Both<T, T> a, Both<T, T> b) {
        return {a.first + b.first, a.second + b.second};
    }
};

// Plain reducers, which a team can share all at once.
template <class T>
struct Merging {
    OPDSL_DEVICE static T identity() { return {}; }
    OPDSL_DEVICE static T combine(T a, const T& b) { return a.merge(b), a; }
};

// One state for each of several rows, which a team shares in one go.
template <class State, int Rows>
struct alignas(4) alignas(State) Abreast {
    State of[Rows];

    template <class F>
    OPDSL_DEVICE Abreast with(const Abreast& other, F combine) const {
        Abreast both;
        OPDSL_UNROLL
        for (int r = 0; r < Rows; ++r) both.of[r] = combine(of[r], other.of[r]);
        return both;
    }
    OPDSL_DEVICE Abreast then(const Abreast& later) const {
        return with(later, [](const State& a, const State& b) { return a.then(b); });
    }
};

template <class Op, class T, int Rows>
struct RowByRow {
    OPDSL_DEVICE static Abreast<T, Rows> identity() {
        Abreast<T, Rows> none;
        OPDSL_UNROLL
        for (T& each : none.of) each = Op::identity();
        return none;
    }
    OPDSL_DEVICE static Abreast<T, Rows> combine(const Abreast<T, Rows>& a, const Abreast<T, Rows>& b) {
        return a.with(b, [](const T& x, const T& y) { return Op::combine(x, y); });
    }
};

// Gives `take` each row's number and the team's total of `own` for it. Rows that fit on the board together share
// their steps and their barrier.
template <class Op, int Rows, class G, class Own, class Take>
OPDSL_DEVICE void reduce_rows(G& team, Own own, Take take) {
    using T = decltype(Op::identity());
    Abreast<T, Rows> all;
    OPDSL_UNROLL
    for (int r = 0; r < Rows; ++r) all.of[r] = own(r);
    if constexpr (Rows > 1 && sizeof all <= least_board_bytes) {
        all = team.template reduce<RowByRow<Op, T, Rows>>(all);
    } else {
        OPDSL_UNROLL
        for (T& each : all.of) each = team.template reduce<Op>(each);
    }
    OPDSL_UNROLL
    for (int r = 0; r < Rows; ++r) take(r, all.of[r]);
}

// For the terms of a chunk that is known to have some.
struct Whole {
    OPDSL_DEVICE bool has(int) const { return true; }
    template <int Count> OPDSL_DEVICE int count() const { return Count; }
    OPDSL_DEVICE bool has_gaps() const { return false; }
    OPDSL_DEVICE int first() const { return 0; }
};

// Puts what changes no total in the place of a chunk's missing terms. A whole chunk then costs one test.
template <class T, int Count, class M>
OPDSL_DEVICE void fill_gaps(T (&terms)[Count], M mask, T neutral) {
    if (!mask.has_gaps()) return;
    OPDSL_UNROLL
    for (int i = 0; i < Count; ++i) terms[i] = mask.has(i) ? terms[i] : neutral;
}

struct OneRound {
    template <bool IsResident> static constexpr int rounds = 1;
    OPDSL_DEVICE void close(bool /*is_empty*/) {}
};

template <class Op, class T>
struct Fold : OneRound {
    using Term = T;
    // clang passes a struct of just a bool to AMD's functions as one bit, and by way of scratch memory.
    alignas(same<T, bool> ? 2 : alignof(T)) T value = Op::identity();

    template <int, bool, int Count, class M>
    OPDSL_DEVICE void add(T (&terms)[Count], M mask) {
        fill_gaps(terms, mask, Op::identity());
        T total = terms[0];
        OPDSL_UNROLL
        for (int i = 1; i < Count; ++i) total = Op::combine(total, terms[i]);
        value = Op::combine(value, total);
    }
    template <int, bool, int Rows, class G, class F>
    OPDSL_DEVICE static void share(G& team, F row) {
        reduce_rows<Op, Rows>(
            team, [&](int r) { return row(r).value; }, [&](int r, T all) { row(r).value = all; });
    }
    OPDSL_DEVICE void merge(const Fold& other) { value = Op::combine(value, other.value); }
};

// Whether `merge` is all that a team needs to share it.
template <class R> constexpr bool is_plain_reducer = false;
template <class Op, class T> constexpr bool is_plain_reducer<Fold<Op, T>> = true;

template <class T> using Sum = Fold<Adding<T>, T>;
template <class T> using Product = Fold<Multiplying<T>, T>;
template <class T> using Greatest = Fold<Choosing<T, true>, T>;
template <class T> using GreatestMagnitude = Fold<ChoosingMagnitude<T>, T>;
template <class T> using Least = Fold<Choosing<T, false>, T>;

}  // namespace opdsl
