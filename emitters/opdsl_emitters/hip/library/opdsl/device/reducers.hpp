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

template <class T> struct ChoosingSize : Choosing<T, true> {
    OPDSL_DEVICE static T combine(T a, T b) { return max_of_sizes(a, b); }
};

template <class A, class B> struct Both { A first; B second; };

template <class Term> constexpr bool has_position = false;
template <class T> constexpr bool has_position<Both<T, i64>> = true;

template <class T> struct AddingBoth {
    OPDSL_DEVICE static Both<T, T> identity() { return {0, 0}; }
    OPDSL_DEVICE static Both<T, T> combine(Both<T, T> a, Both<T, T> b) {
        return {a.first + b.first, a.second + b.second};
    }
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

template <class R> constexpr bool is_fold = false;
template <class Op, class T> constexpr bool is_fold<Fold<Op, T>> = true;

template <class T> using Sum = Fold<Adding<T>, T>;
template <class T> using Product = Fold<Multiplying<T>, T>;
template <class T> using Greatest = Fold<Choosing<T, true>, T>;
template <class T> using GreatestSize = Fold<ChoosingSize<T>, T>;
template <class T> using Least = Fold<Choosing<T, false>, T>;

template <class T, bool IsCounted> struct Ties {};
template <class T> struct Ties<T, true> { T ties = 0; };

// `amax(v)` and `sum(exp(v - amax(v)))`. In one round, the sum is rescaled as the peak rises. A row that is at
// hand takes two, and its stores can then use the very exponentials that were summed. With `CountsTies`, the
// terms that equal the peak are counted, and not summed.
template <class T, bool CountsTies = false>
struct Softmax : Ties<T, CountsTies> {
    using Term = T;
    template <bool IsResident> static constexpr int rounds = IsResident ? 2 : 1;
    T peak = -infinity<T>();
    T sum = 0;

    template <int Round, bool IsResident, int Count, class M>
    OPDSL_DEVICE void add(T (&terms)[Count], M mask) {
        fill_gaps(terms, mask, -infinity<T>());
        if constexpr (Round == 0) {
            Greatest<T> greatest = {{}, peak};
            greatest.template add<0, false>(terms, Whole{});
            if constexpr (IsResident) peak = greatest.value;
            else raise(greatest.value);
        }
        if constexpr (Round == 1 || !IsResident) {
            OPDSL_UNROLL
            for (const T term : terms) add_exponential(term - (IsResident ? peak : base()));
        }
    }

    template <int Round, bool IsResident, int Rows, class G, class F>
    OPDSL_DEVICE static void share(G& team, F row) {
        if constexpr (Round == 0) {
            reduce_rows<Choosing<T, true>, Rows>(
                team, [&](int r) { return row(r).peak; },
                [&](int r, T all) { IsResident ? void(row(r).peak = all) : row(r).raise(all); });
        }
        if constexpr (Round == 0 && IsResident) {
            return;
        } else if constexpr (CountsTies) {
            reduce_rows<AddingBoth<T>, Rows>(
                team, [&](int r) { return Both<T, T>{row(r).sum, row(r).ties}; },
                [&](int r, Both<T, T> all) { row(r).sum = all.first, row(r).ties = all.second; });
        } else {
            reduce_rows<Adding<T>, Rows>(
                team, [&](int r) { return row(r).sum; }, [&](int r, T all) { row(r).sum = all; });
        }
    }

    OPDSL_DEVICE void merge(Softmax other) {
        raise(max(peak, other.peak));
        other.raise(peak);
        sum += other.sum;
        if constexpr (CountsTies) this->ties += other.ties;
    }

    // Written out, a row of nothing but -inf sums exp(-inf + inf).
    OPDSL_DEVICE void close(bool is_empty) {
        if (!is_empty && peak == -infinity<T>()) sum = quiet_nan<T>();
    }

private:
    // Finite, so that a stretch of -inf adds 0 to a row whose peak is elsewhere.
    OPDSL_DEVICE T base() const { return peak == -infinity<T>() ? T(0) : peak; }

    OPDSL_DEVICE void add_exponential(T below) {
        const bool is_tie = CountsTies && below == 0;
        sum += is_tie ? T(0) : exp(below);
        if constexpr (CountsTies) this->ties += is_tie ? T(1) : T(0);
    }

    OPDSL_DEVICE void raise(T higher) {
        const T before = peak;
        peak = higher;
        if constexpr (CountsTies) {
            if (higher != before) sum += this->ties, this->ties = 0;
        }
        sum = multiply(sum, exp(before - base()));
    }
};

// A mean that is exact on a constant row, and the sum of the squares about it. Each work-item sums the distances
// from its own first term, so an outlier costs digits only there.
template <class T, bool WithSquares>
struct Moments : OneRound {
    using Term = T;
    T mean = 0;  // Until it is shared, that first term.
    T count = 0, distances = 0, squares = 0;

    template <int, bool, int Count, class M>
    OPDSL_DEVICE void add(T (&terms)[Count], M mask) {
        if (count == 0) {
            OPDSL_UNROLL
            for (int i = Count - 1; i >= 0; --i) mean = mask.has(i) ? terms[i] : mean;
            mean = finite_or_zero(mean);
        }
        fill_gaps(terms, mask, mean);
        T total = 0;
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            const T distance = terms[i] - mean;
            total = i ? total + distance : distance;
            if constexpr (WithSquares) squares = fma(distance, distance, squares);
        }
        distances += total, count += T(mask.template count<Count>());
    }

    template <int, bool, int Rows, class G, class F>
    OPDSL_DEVICE static void share(G& team, F row) {
        // The first term that is nearest to 0 loses the fewest digits.
        Moments all[Rows];
        reduce_rows<Choosing<Bits, false>, Rows>(
            team, [&](int r) { return row(r).rank(); }, [&](int r, Bits least) { all[r].mean = of_rank(least); });
        reduce_rows<AddingBoth<T>, Rows>(
            team, [&](int r) { return Both<T, T>{row(r).count, row(r).about(all[r].mean).distances}; },
            [&](int r, Both<T, T> sums) { all[r].centre(sums.first, sums.second); });
        if constexpr (WithSquares) {
            reduce_rows<Adding<T>, Rows>(
                team, [&](int r) { return row(r).about(all[r].mean).squares; },
                [&](int r, T squares) { all[r].squares = squares; });
        }
        OPDSL_UNROLL
        for (int r = 0; r < Rows; ++r) row(r) = all[r];
    }

    OPDSL_DEVICE void merge(const Moments& other) {
        if (count == 0) mean = other.mean;
        const Moments moved = other.about(mean);
        count += moved.count, distances += moved.distances, squares += moved.squares;
    }

    OPDSL_DEVICE void close(bool is_empty) {
        // Squares that overflow may have met as inf - inf.
        squares = isnan(squares) ? infinity<T>() : squares <= 0 ? T(0) : squares;
        if (!is_finite(distances)) mean = distances, squares = quiet_nan<T>();
        if (is_empty) mean = quiet_nan<T>();
    }

private:
    using Bits = Unsigned<sizeof(T)>;
    static constexpr int top = 8 * sizeof(T) - 1;

    // Orders first terms by their size, with none last.
    OPDSL_DEVICE Bits rank() const {
        const Bits bits = bit_cast<Bits>(mean);
        return count == 0 ? ~Bits(0) : Bits(bits << 1 | bits >> top);
    }
    OPDSL_DEVICE static T of_rank(Bits rank) {
        return rank == ~Bits(0) ? T(0) : bit_cast<T>(Bits(rank >> 1 | rank << top));
    }

    // Takes so many terms with these distances from `mean`, and moves that to their middle.
    OPDSL_DEVICE void centre(T terms, T from_first) {
        const T first = mean;
        mean = finite_or_zero(first + divide(from_first, terms));
        count = terms, distances = fma(first - mean, terms, from_first);
    }

    OPDSL_DEVICE static bool is_finite(T x) { return x - x == 0; }
    OPDSL_DEVICE static T finite_or_zero(T x) { return is_finite(x) ? x : T(0); }

    OPDSL_DEVICE Moments about(T other) const {
        const T by = count == 0 ? T(0) : mean - other, further = fma(by, count, distances);
        return {{}, other, count, further, fma(by, distances + further, squares)};
    }
};

// The reducers of one pass.
template <class... Reducers>
struct Totals {
    template <bool> static constexpr int rounds = 1;
    static constexpr bool repeats = false, is_plain = true, takes_positions = false;

    template <int Count>
    struct Terms {
        template <class F, class... Earlier>
        OPDSL_DEVICE void pass(int, F function, Earlier&... earlier) { function(earlier...); }
    };

    template <int, bool, int Count, class M> OPDSL_DEVICE void add(Terms<Count>&, M) {}
    template <int, bool, int, class G, class F> OPDSL_DEVICE static void share(G&, F) {}
    OPDSL_DEVICE void merge(const Totals&) {}

    template <class F, class... Earlier>
    OPDSL_DEVICE void close(bool, F function, const Earlier&... earlier) { function(earlier...); }
};

template <class First, class... Rest>
struct Totals<First, Rest...> : Totals<Rest...> {
    using Others = Totals<Rest...>;
    template <bool IsResident> static constexpr int own = First::template rounds<IsResident>;
    template <bool IsResident>
    static constexpr int rounds = own<IsResident> > 1 ? own<IsResident> : Others::template rounds<IsResident>;
    static constexpr bool repeats = own<false> == 0 || Others::repeats;
    static constexpr bool is_plain = is_fold<First> && Others::is_plain;
    static constexpr bool takes_positions = has_position<typename First::Term> || Others::takes_positions;
    static constexpr int size = 1 + sizeof...(Rest);
    First first;

    // What `Count` elements contribute to each reducer.
    template <int Count>
    struct Terms {
        typename First::Term first[Count];
        typename Others::template Terms<Count> rest;

        template <class F, class... Earlier>
        OPDSL_DEVICE void pass(int element, F function, Earlier&... earlier) {
            rest.pass(element, function, earlier..., first[element]);
        }
    };

    template <int Round, bool IsResident, int Count, class M>
    OPDSL_DEVICE void add(Terms<Count>& terms, M mask) {
        if constexpr (takes<Round, IsResident>) first.template add<own_round<Round>, IsResident>(terms.first, mask);
        Others::template add<Round, IsResident>(terms.rest, mask);
    }
    template <int Round, bool IsResident, int Rows, class G, class F>
    OPDSL_DEVICE static void share(G& team, F row) {
        const auto first_of = [&](int r) -> First& { return static_cast<Totals&>(row(r)).first; };
        if constexpr (takes<Round, IsResident>)
            First::template share<own_round<Round>, IsResident, Rows>(team, first_of);
        Others::template share<Round, IsResident, Rows>(team, row);
    }
    OPDSL_DEVICE void merge(const Totals& other) {
        first.merge(other.first);
        Others::merge(other);
    }
    // At most one reducer of a pass repeats.
    OPDSL_DEVICE auto& repeating() {
        if constexpr (own<false> == 0) return first;
        else return Others::repeating();
    }

    // Ends the pass, and gives `function` the reducers.
    template <class F, class... Earlier>
    OPDSL_DEVICE void close(bool is_empty, F function, const Earlier&... earlier) {
        first.close(is_empty);
        Others::close(is_empty, function, earlier..., first);
    }

private:
    template <int Round> static constexpr int own_round = Round == aside ? 0 : Round;
    template <int Round, bool IsResident>
    static constexpr bool takes = own<IsResident> == 0 ? Round != aside : own_round<Round> < own<IsResident>;
};

}  // namespace opdsl
