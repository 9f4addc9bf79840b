// The reducers that find several things about a row in one pass: for a softmax, a mean and a variance.
#pragma once

#include "reducers.hpp"

namespace opdsl {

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

// A mean that is exact on a constant row. Its terms then have no bit that some have and others lack.
template <class T>
struct Mean : OneRound {
    using Term = T;
    using Bits = Unsigned<sizeof(T)>;
    T mean = 0, count = 0;  // Until it is closed, the sum.
    Bits of_all = ~Bits(0), of_some = 0;

    template <int, bool, int Count, class M>
    OPDSL_DEVICE void add(T (&terms)[Count], M mask) {
        fill_gaps(terms, mask, bit_cast<T>(~Bits(0)));
        OPDSL_UNROLL
        for (const T term : terms) of_all &= bit_cast<Bits>(term);
        fill_gaps(terms, mask, T(0));
        T total = 0;
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            of_some |= bit_cast<Bits>(terms[i]);
            total = i ? opdsl::add(total, terms[i]) : terms[i];
        }
        mean += total, count += T(mask.template count<Count>());
    }

    template <int, bool, int Rows, class G, class F>
    OPDSL_DEVICE static void share(G& team, F row) {
        reduce_rows<Merging<Mean>, Rows>(team, row, [&](int r, const Mean& all) { row(r) = all; });
    }

    OPDSL_DEVICE void merge(const Mean& other) {
        mean += other.mean, count += other.count, of_all &= other.of_all, of_some |= other.of_some;
    }

    OPDSL_DEVICE void close(bool /*is_empty*/) { mean = of_all == of_some ? bit_cast<T>(of_all) : divide(mean, count); }
};

template <class T> constexpr bool is_plain_reducer<Mean<T>> = true;

// The same mean, and the sum of the squares about it. Each work-item sums the distances from its own first term, so
// an outlier costs digits only there.
template <class T>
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
            squares = fma(distance, distance, squares);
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
        reduce_rows<Adding<T>, Rows>(
            team, [&](int r) { return row(r).about(all[r].mean).squares; },
            [&](int r, T squares) { all[r].squares = squares; });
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

}  // namespace opdsl
