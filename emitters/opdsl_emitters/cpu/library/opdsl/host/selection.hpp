// The selections, on keys that are in the order of the values. A row may arrive in several pieces.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "../instance.hpp"
#include "../vectors.hpp"

namespace opdsl {

struct Candidate {
    i64 key;
    union {
        i64 position;
        i64 integer;
        f64 real;
    };  // Or, for a cutoff, its weight.

    bool beats(const Candidate& other) const {
        return key > other.key || (key == other.key && position < other.position);
    }
};

// What one row has gathered so far.
struct Selection {
    std::vector<Candidate> kept;
    i64 bound;  // No lower key can be selected.

    void clear() { kept.clear(), bound = lowest_integer<i64>; }
};

template <class Key>
Key highest_of(const Key* keys, i64 count) {
    Key highest = lowest_integer<Key>;
    for (i64 at = 0; at < count; ++at) highest = std::max(highest, keys[at]);
    return highest;
}

// Keeps the best `wanted` among the candidates: in order if they are few, and else among at most twice as
// many.
class TopK {
public:
    TopK(Selection& row, i64 count) : kept(row.kept), bound(row.bound), wanted(size_t(count)) {}

    template <class Key>
    void take(const Key* keys, const i64* positions, i64 count) {
        if (wanted == 0) return;
        if (wanted > few && kept.size() + size_t(count) <= wanted) return take_all(keys, positions, count);
        if (kept.empty()) bound = first_bound(keys, count);
        if (kept.empty() && wanted <= few && count <= short_row && take_by_ranks(keys, positions, count))
            return;
        for (i64 first = 0; first < count; first += group) {
            const i64 last = std::min(count, first + group);
            if (last - first == group && highest_of(keys + first, group) < bound) continue;
            for (i64 at = first; at < last; ++at) {
                if (keys[at] >= bound) add({keys[at], {positions[at]}});
            }
        }
    }

    // Writes the positions, and -1 for those that the row lacks.
    void finish(i64* positions, i64 stride) {
        if (wanted > few) sort();
        for (size_t at = 0; at < wanted; ++at)
            positions[i64(at) * stride] = at < kept.size() ? kept[at].position : -1;
    }

private:
    template <class Key>
    void take_all(const Key* keys, const i64* positions, i64 count) {
        kept.resize(kept.size() + size_t(count));
        Candidate* const added = kept.data() + kept.size() - count;
        for (i64 at = 0; at < count; ++at) added[at] = {keys[at], {positions[at]}};
    }

    void sort() {
        if (kept.size() > wanted) prune();
        const auto by_position = [](const Candidate& a, const Candidate& b) {
            return a.position < b.position;
        };
        if (kept.size() > 256 && std::is_sorted(kept.begin(), kept.end(), by_position)) return radix_sort();
        std::sort(kept.begin(), kept.end(), beats);
    }

    static constexpr i64 group = 32, short_row = 512;
    static constexpr size_t few = 32;
    static constexpr auto beats = [](const Candidate& a, const Candidate& b) { return a.beats(b); };

    // The highest keys of some lanes are as many distinct elements, so nothing below them all can be kept.
    template <class Key>
    Key first_bound(const Key* keys, i64 count) const {
        if (wanted == 1) return highest_of(keys, count);
        if (wanted > few || count < group) return lowest_integer<Key>;
        constexpr i64 lanes = vector_bytes / sizeof(Key), pieces = group / lanes;
        using V = Vector<Key, lanes>;
        const auto load = [&](i64 at) { return V(reinterpret_cast<const Unaligned<V>*>(keys + at)->piece); };
        V highest[pieces], exceeded[pieces] = {}, found = V{} + lowest_integer<Key>;
        for (i64 p = 0; p < pieces; ++p) highest[p] = load(p * lanes);
        for (i64 first = group; first + group <= count; first += group) {
            for (i64 p = 0; p < pieces; ++p) {
                const V next = load(first + p * lanes);
                highest[p] = next > highest[p] ? next : highest[p];
            }
        }
        Key each[group];
        std::memcpy(each, highest, sizeof each);
        for (const Key other : each) {
            for (i64 p = 0; p < pieces; ++p) exceeded[p] -= V(highest[p] > other);
        }
        for (i64 p = 0; p < pieces; ++p) {
            const auto is_reached_enough = exceeded[p] <= Key(group - i64(wanted));
            found = (is_reached_enough & (highest[p] > found)) ? highest[p] : found;
        }
        std::memcpy(each, &found, sizeof found);
        return highest_of(each, lanes);
    }

    // Counts what beats each key that reaches the bound, unless many do. No branch depends on the keys.
    template <class Key>
    bool take_by_ranks(const Key* keys, const i64* positions, i64 count) {
        constexpr size_t most = 2 * few, lanes = 4;
        u16 places[short_row];
        size_t found = 0;
        for (i64 at = 0; at < count; ++at) places[found] = u16(at), found += keys[at] >= bound;
        if (found > most) return false;
        i64 own_keys[most + lanes], own_positions[most + lanes];
        for (size_t i = 0; i < found; ++i)
            own_keys[i] = keys[places[i]], own_positions[i] = positions[places[i]];
        std::fill_n(own_keys + found, lanes, lowest_integer<i64>);
        std::fill_n(own_positions + found, lanes, highest_integer<i64>);
        Candidate ranked[most];
        for (size_t i = 0; i < found; ++i) {
            const i64 key = own_keys[i], position = own_positions[i];
            size_t rank = 0;
            for (size_t j = 0; j < (found + lanes - 1) / lanes * lanes; ++j)
                rank += (own_keys[j] > key) | ((own_keys[j] == key) & (own_positions[j] < position));
            ranked[rank] = {key, {position}};
        }
        kept.assign(ranked, ranked + std::min(found, wanted));
        if (kept.size() == wanted) bound = kept.back().key;
        return true;
    }

    void add(Candidate next) {
        if (wanted > few) {
            kept.push_back(next);
            if (kept.size() == 2 * wanted) prune();
            return;
        }
        if (kept.size() < wanted) kept.push_back(next);
        else if (!next.beats(kept.back())) return;
        size_t place = kept.size() - 1;
        for (; place > 0 && next.beats(kept[place - 1]); --place) kept[place] = kept[place - 1];
        kept[place] = next;
        if (kept.size() == wanted) bound = std::max(bound, kept.back().key);
    }

    void prune() {
        std::nth_element(kept.begin(), kept.begin() + i64(wanted) - 1, kept.end(), beats);
        kept.resize(wanted);
        bound = kept.back().key;
    }

    // Stable, by the distance below the highest key, which for small integers has one digit.
    void radix_sort() {
        constexpr int bits = 11;
        i64 lowest = kept[0].key, highest = lowest;
        for (const Candidate& each : kept)
            lowest = std::min(lowest, each.key), highest = std::max(highest, each.key);
        std::vector<Candidate> sorted(kept.size());
        for (int shift = 0; shift < 64 && (u64(highest) - u64(lowest)) >> shift; shift += bits) {
            const auto digit = [&](const Candidate& each) {
                return (u64(highest) - u64(each.key)) >> shift & ((1 << bits) - 1);
            };
            size_t starts[(1 << bits) + 1] = {};
            for (const Candidate& each : kept) ++starts[digit(each) + 1];
            std::partial_sum(std::begin(starts), std::end(starts), starts);
            for (const Candidate& each : kept) sorted[starts[digit(each)]++] = each;
            kept.swap(sorted);
        }
    }

    std::vector<Candidate>& kept;
    i64& bound;
    const size_t wanted;
};

// Weights of 8 bytes keep their bits.
template <class Key>
void weigh(Selection& row, const Key* keys, const char* weights, int bytes, i64 count) {
    row.kept.resize(row.kept.size() + size_t(count));
    Candidate* const added = &*(row.kept.end() - count);
    for (i64 at = 0; at < count; ++at) {
        added[at].key = keys[at];
        if (bytes == sizeof(f32)) added[at].real = reinterpret_cast<const f32*>(weights)[at];
        else std::memcpy(&added[at].integer, weights + at * 8, 8);
    }
}

// The highest key at which the weights from the top reach `total`, by one digit of it after another.
// Among floats, -0 has the key -1, and counts together with +0.
template <class Weight>
bool find_cutoff(std::vector<Candidate>& numbers, Weight total, bool has_two_zeros, i64& found) {
    using Wide = Choose<is_float<Weight>, f64, u64>;
    constexpr int bits = 11;
    const auto rank = [&](const Candidate& each) { return each.key + (has_two_zeros && each.key == -1); };
    Wide above = 0, through = 0;
    for (bool is_first = true; !numbers.empty(); is_first = false) {
        i64 lowest = rank(numbers[0]), highest = lowest;
        for (const Candidate& each : numbers)
            lowest = std::min(lowest, rank(each)), highest = std::max(highest, rank(each));
        if (lowest == highest && !is_first) return found = highest, Weight(through) >= total;
        const int wanted_bits = numbers.size() < 512 ? 5 : bits;
        const int shift = std::max(0, 64 - __builtin_clzll((u64(highest) - u64(lowest)) | 1) - wanted_bits);
        const auto digit = [&](i64 key) { return (u64(highest) - u64(key)) >> shift; };
        const u64 last = digit(lowest);
        Wide sums[1 << bits];
        std::fill_n(sums, last + 1, 0);
        for (const Candidate& each : numbers)
            sums[digit(rank(each))] += is_float<Weight> ? Wide(each.real) : Wide(each.integer);
        u64 chosen = 0;
        while (chosen < last && Weight(above + sums[chosen]) < total) above += sums[chosen++];
        // Sums of the same weights may round differently, so the first verdict stands unless a NaN hid it.
        if (is_first || through != through) through = above + sums[chosen];
        const auto is_other = [&](const Candidate& each) { return digit(rank(each)) != chosen; };
        numbers.erase(std::remove_if(numbers.begin(), numbers.end(), is_other), numbers.end());
    }
    return false;
}

// The key of a row's cutoff. `top` is that of the highest value, and among floats any higher one is a NaN's.
template <class Weight>
i64 cutoff_of(std::vector<Candidate>& row, Weight total, i64 top, bool has_floats) {
    i64 least = top, highest = lowest_integer<i64>, found = 0;
    bool has_zero = false;
    for (const Candidate& each : row)
        least = std::min(least, each.key), highest = std::max(highest, each.key), has_zero |= each.key == 0;
    if (highest > top) {
        row.erase(
            std::remove_if(row.begin(), row.end(), [&](const Candidate& each) { return each.key > top; }),
            row.end());
        least = highest;
    }
    if (!find_cutoff(row, total, has_floats, found)) return least;
    return found - (found == 0 && !has_zero);
}

inline i64 cutoff_of(Selection& row, const Cutoff& facts, const char* total, int bytes) {
    const auto with = [&](auto weight) {
        std::memcpy(&weight, total, sizeof weight);
        return cutoff_of(row.kept, weight, facts.top, facts.has_float_values);
    };
    return !facts.has_float_weights ? with(i64()) : bytes == sizeof(f32) ? with(f32()) : with(f64());
}

}  // namespace opdsl
