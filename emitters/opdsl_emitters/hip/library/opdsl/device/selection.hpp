// The order that selections go by, and the reducers that find the best element of a row.
#pragma once

#include "reducers.hpp"

namespace opdsl {

template <class T> constexpr Key<T> top_bit = Key<T>(1) << (8 * sizeof(Key<T>) - 1);

// Keys order as their values do. The two zeros are one key, and NaN is above all numbers.
template <class T>
OPDSL_DEVICE Key<T> key_of_number(T value) {
    if constexpr (is_float<T>) {
        const Key<T> bits = bit_cast<Key<T>>(value);
        return bits >= top_bit<T> ? -bits : bits | top_bit<T>;
    } else {
        return Key<T>(value) ^ top_bit<T>;
    }
}

template <class T>
OPDSL_DEVICE Key<T> key_of(T value) { return isnan(value) ? ~Key<T>(0) : key_of_number(value); }

template <class T>
OPDSL_DEVICE T value_of(Key<T> key) {
    if constexpr (is_float<T>) return bit_cast<T>(key >= top_bit<T> ? key ^ top_bit<T> : -key);
    else return T(key ^ top_bit<T>);
}

// Of equal keys, the lower position is the greater candidate. All zeros is none, and is below all others.
template <class K, class Word>
struct alignas(8) Candidate {
    using Part = Choose<sizeof(K) == 4 && sizeof(Word) == 4, u32, u64>;
    Part place = 0, key = 0;

    OPDSL_DEVICE static Candidate at(K key, i64 position) { return {Part(~Part(position) - 1), key}; }
    OPDSL_DEVICE static Candidate highest() { return {~Part(0), ~Part(0)}; }
    OPDSL_DEVICE bool exists() const { return place != 0; }
    OPDSL_DEVICE i64 position() const { return exists() ? i64(Part(~place - 1)) : -1; }

    OPDSL_DEVICE bool operator>(const Candidate& other) const {
        if constexpr (sizeof(Part) == 4) return bit_cast<u64>(*this) > bit_cast<u64>(other);
        else return key > other.key || (key == other.key && place > other.place);
    }

    // Part by part, since a choice between two whole structs may become one between their addresses.
    OPDSL_DEVICE static Candidate either(bool is_first, Candidate a, Candidate b) {
        return {is_first ? a.place : b.place, is_first ? a.key : b.key};
    }

    OPDSL_DEVICE static Candidate identity() { return {}; }
    OPDSL_DEVICE static Candidate combine(Candidate a, Candidate b) { return either(b > a, b, a); }
};

// The positions of a chunk's elements are evenly spaced, and never fall.
template <class Word, class T, int Count>
OPDSL_DEVICE Word position_in(const Both<T, i64> (&terms)[Count], int element) {
    const Word first = Word(terms[0].second);
    return first + element * (Word(terms[Count > 1].second) - first);
}

// Gives `visit` each term that passes `test`, with its place in the chunk. It is cheap where few pass.
template <class Term, int Count, class M, class Test, class F>
OPDSL_DEVICE void for_each_passing(const Term (&terms)[Count], M mask, Test test, F visit) {
    bool has_any = false;
    OPDSL_UNROLL
    for (const Term& term : terms) has_any |= test(term);
    if (!has_any) return;
    u32 passed = 0;
    OPDSL_UNROLL
    for (int i = 0; i < Count; ++i) passed |= u32(mask.has(i) && test(terms[i])) << i;
    OPDSL_ROLLED
    while (passed) {
        const int element = 31 - leading_zeros(passed);
        passed ^= 1u << element;
        // Registers cannot be indexed.
        Term halves[Count];
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) halves[i] = terms[i];
        OPDSL_UNROLL
        for (int half = Count / 2; half > 0; half /= 2) {
            OPDSL_UNROLL
            for (int i = 0; i < half; ++i) halves[i] = where(element & half, halves[i + half], halves[i]);
        }
        visit(halves[0], element);
    }
}

// The best element so far. A NaN beats all numbers, and of equal ones the lower position wins.
template <class T, bool IsGreatest, class Word>
struct Leader {
    using Order = Choosing<T, IsGreatest>;
    using Position = Choose<sizeof(T) == 8, u64, Word>;
    T value = Order::identity();
    Position position = ~Position(0);

    // Of a chunk that has some elements.
    template <class M>
    OPDSL_DEVICE static Leader of(const Both<T, i64> (&terms)[1], M) {
        return {terms[0].first, Word(terms[0].second)};
    }
    template <int Count, class M>
    OPDSL_DEVICE static Leader of(const Both<T, i64> (&terms)[Count], M mask) {
        T values[Count];
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) values[i] = terms[i].first;
        fill_gaps(values, mask, Order::identity());
        T peak = values[0];
        bool has_nan = isnan(peak);
        OPDSL_UNROLL
        for (int i = 1; i < Count; ++i) {
            if constexpr (chooses_at_once<T>) peak = Order::combine(peak, values[i]);
            else peak = better_number(peak, values[i], has_nan);
        }
        if constexpr (chooses_at_once<T>) has_nan = isnan(peak);
        const auto first_that = [&](auto test) {
            int element = Count - 1;
            OPDSL_UNROLL
            for (int i = Count - 2; i >= 0; --i) element = test(values[i]) ? i : element;
            return position_in<Word>(terms, max(element, mask.first()));  // A gap may tie with all that exist.
        };
        if constexpr (is_float<T>) {
            if (has_nan) return {quiet_nan<T>(), first_that([](T term) { return isnan(term); })};
        }
        return {peak, first_that([&](T term) { return term == peak; })};
    }

    OPDSL_DEVICE bool exists() const { return position != ~Position(0); }

    OPDSL_DEVICE static Leader identity() { return {}; }
    OPDSL_DEVICE static Leader combine(Leader a, Leader b) {
        const bool is_earlier = b.position < a.position;
        const bool is_better = IsGreatest ? b.value > a.value : b.value < a.value;
        const bool is_nan = isnan(b.value), meets_number = !isnan(a.value);
        const bool wins =
            is_better | ((b.value == a.value) & is_earlier) | (is_nan & (is_earlier | meets_number));
        return {wins ? b.value : a.value, wins ? b.position : a.position};
    }

private:
    OPDSL_DEVICE static T better_number(T a, T b, bool& has_nan) {
        has_nan |= isnan(b);
        return IsGreatest ? libm::fmax(a, b) : libm::fmin(a, b);
    }
};

template <class T, bool IsGreatest, class Word>
struct BestPosition : OneRound {
    using Term = Both<T, i64>;
    using Best = Leader<T, IsGreatest, Word>;
    Best best;
    i64 value = -1;

    template <int, bool, int Count, class M>
    OPDSL_DEVICE void add(const Term (&terms)[Count], M mask) {
        best = Best::combine(best, Best::of(terms, mask));
    }
    template <int, bool, int Rows, class G, class F>
    OPDSL_DEVICE static void share(G& team, F row) {
        reduce_rows<Best, Rows>(
            team, [&](int r) { return row(r).best; }, [&](int r, Best all) { row(r).best = all; });
    }
    OPDSL_DEVICE void merge(const BestPosition& other) { best = Best::combine(best, other.best); }
    OPDSL_DEVICE void close(bool) { value = best.exists() ? i64(best.position) : -1; }
};

template <class T, class Word> using ArgMax = BestPosition<T, true, Word>;
template <class T, class Word> using ArgMin = BestPosition<T, false, Word>;

}  // namespace opdsl
