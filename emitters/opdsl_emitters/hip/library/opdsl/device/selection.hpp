// Reducers over ordered keys: the best element, the best few, and `cutoff`.
#pragma once

#include "reducers.hpp"

namespace opdsl {

template <class T> using Key = Choose<sizeof(T) == 8, u64, u32>;
template <class T> constexpr Key<T> top_bit = Key<T>(1) << (8 * sizeof(Key<T>) - 1);

// Keys order as their values do. The two zeros are one key, and NaN is above all numbers.
template <class T>
OPDSL_DEVICE Key<T> key_of(T value) {
    if constexpr (is_float<T>) {
        const Key<T> bits = bit_cast<Key<T>>(value);
        return isnan(value) ? ~Key<T>(0) : bits >= top_bit<T> ? -bits : bits | top_bit<T>;
    } else {
        return Key<T>(value) ^ top_bit<T>;
    }
}

template <class T>
OPDSL_DEVICE T value_of(Key<T> key) {
    if constexpr (is_float<T>) return bit_cast<T>(key >= top_bit<T> ? key ^ top_bit<T> : -key);
    else return T(key ^ top_bit<T>);
}

// Of equal keys, the lower position is the greater candidate. All zeros is none, and is below all others.
template <class K, class Word>
struct Candidate {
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
    OPDSL_DEVICE bool is(const Candidate& other) const { return place == other.place; }

    OPDSL_DEVICE static Candidate identity() { return {}; }
    OPDSL_DEVICE static Candidate combine(const Candidate& a, const Candidate& b) { return b > a ? b : a; }
};

template <class T, bool IsGreatest, class Word>
struct BestPosition : OneRound {
    using Term = Both<T, i64>;
    using Entry = Candidate<Key<T>, Word>;
    Entry best;
    i64 value = -1;

    template <int, bool, int Count, class M>
    OPDSL_DEVICE void add(const Term (&terms)[Count], M mask) {
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            const Key<T> key = key_of(terms[i].first);
            const Entry entry = Entry::at(IsGreatest || isnan(terms[i].first) ? key : Key<T>(~key), terms[i].second);
            if (mask.has(i)) best = Entry::combine(best, entry);
        }
    }
    template <int, bool, class G> OPDSL_DEVICE void share(G& team) { best = team.template reduce<Entry>(best); }
    OPDSL_DEVICE void merge(const BestPosition& other) { best = Entry::combine(best, other.best); }
    OPDSL_DEVICE void close(bool) { value = best.position(); }
};

template <class T, class Word> using ArgMax = BestPosition<T, true, Word>;
template <class T, class Word> using ArgMin = BestPosition<T, false, Word>;

// Each work-item keeps its best few, and the team draws from those in order. When one runs out, and may have
// had more, the row is swept again for those below the last that was drawn.
template <class Entry>
class BestFew {
public:
    OPDSL_DEVICE void offer(Entry entry) {
        if (!(entry > kept[depth - 1]) || !(limit > entry)) return;
        OPDSL_UNROLL
        for (int i = depth - 1; i > 0; --i) kept[i] = entry > kept[i - 1] ? kept[i - 1] : Entry::combine(kept[i], entry);
        kept[0] = Entry::combine(kept[0], entry);
    }

    // Gives `take` each that is drawn, with its rank, up to `wanted` in all. True if it needs another sweep.
    template <class G, class F>
    OPDSL_DEVICE bool draw(G& team, i64 wanted, F take) {
        Entry next = kept[depth - 1].exists() ? Entry::highest() : Entry();
        for (bool is_dry = false; team.any_in_step(rank < wanted && !is_dry);) {
            const Entry best = team.template reduce<Entry>(kept[0]);
            is_dry = best.is(Entry::highest());
            if (is_dry || rank >= wanted) continue;
            take(rank++, limit = best);
            if (best.is(kept[0])) {
                OPDSL_UNROLL
                for (int i = 0; i < depth; ++i) kept[i] = i + 1 < depth ? kept[i + 1] : next;
                next = {};
            }
        }
        OPDSL_UNROLL
        for (Entry& entry : kept) entry = {};
        return team.any_in_step(rank < wanted);
    }

private:
    static constexpr int depth = 4;
    Entry kept[depth];
    Entry limit = Entry::highest();
    i64 rank = 0;
};

template <class T, class W> struct Weighted { T value; W weight, total; };

// Narrows a range of keys that holds the answer to a sixteenth in each sweep. Every sum adds its weights in the
// same order, so the sums fall as their thresholds rise.
template <class T, class W>
struct Cutoff {
    using Term = Weighted<T, W>;
    using K = Key<T>;
    template <bool> static constexpr int rounds = 0;
    T value;

    template <int Round, bool, int Count, class M>
    OPDSL_DEVICE void add(const Term (&terms)[Count], M mask) {
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            const T v = terms[i].value;
            const K key = key_of(v);
            if (!mask.has(i)) continue;
            if constexpr (Round == 0) {
                least.merge({{}, v}), total.merge({{}, terms[i].total});
                if (v == T(0)) zero.merge({{}, v});
            }
            if (isnan(v) || key < low) continue;
            if (key <= high) lowest.merge({{}, key}), highest.merge({{}, key});
            OPDSL_UNROLL
            for (int cut = 0; cut < (Round == 0 ? 1 : cuts); ++cut) {
                if (Round == 0 || key - low >= (cut + 1) * step) sums[cut] = opdsl::add(sums[cut], terms[i].weight);
            }
        }
    }

    template <int Round, bool, class G>
    OPDSL_DEVICE void share(G& team) {
        if constexpr (Round == 0) {
            least.template share<0, false>(team), total.template share<0, false>(team), zero.template share<0, false>(team);
        }
        lowest.template share<0, false>(team), highest.template share<0, false>(team);
        int reached = 0;
        OPDSL_ROLLED
        for (int cut = 0; cut < (Round == 0 ? 1 : cuts); ++cut) {
            const bool is_enough = greater_equal(team.template reduce<Adding<W>>(sums[0]), total.value);
            reached += is_enough && (Round == 0 || (cut + 1) * step <= high - low);
            // Registers cannot be indexed, so the sums move down.
            OPDSL_UNROLL
            for (int i = 0; i < cuts; ++i) sums[i] = i + 1 < cuts ? sums[i + 1] : W(0);
        }
        if constexpr (Round == 0) {
            is_found = reached && lowest.value <= highest.value;
        } else {
            low += reached * step;
            if (high - low >= step && reached < cuts) high = low + (step - 1);
        }
        low = max(low, lowest.value), high = min(high, highest.value);
        step = (high - low) / (cuts + 1) + 1;
        lowest = {}, highest = {};
    }

    OPDSL_DEVICE bool asks_again() const { return is_found && low < high; }
    OPDSL_DEVICE void close(bool) { value = !is_found ? least.value : low == key_of(T(0)) ? zero.value : value_of<T>(low); }

private:
    static constexpr int cuts = 15;
    K low = 0, high = ~K(0), step = 0;
    W sums[cuts] = {};
    Least<K> lowest;
    Greatest<K> highest;
    Least<T> least;
    Greatest<T> zero;
    Greatest<W> total;
    bool is_found = false;
};

}  // namespace opdsl
