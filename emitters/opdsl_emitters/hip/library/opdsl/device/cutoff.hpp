// `cutoff`, by histograms of the weights. Each narrows a range of keys that holds the answer.
#pragma once

#include "selection.hpp"

namespace opdsl {

template <class T, class W> struct Weighted { T value; W weight, total; };

// Turns weights into integers, whose sums are the same in any order. A float total becomes so many units that
// dropping the fractions loses far less than a float sum would.
template <class W, bool = is_float<W>>
struct Units {
    OPDSL_DEVICE static Units for_total(W) { return {}; }
    OPDSL_DEVICE u64 of(W weight) const { return weight > 0 ? weight : 0; }
    OPDSL_DEVICE u64 of_total(W total) const { return of(total); }
};

template <class W>
struct Units<W, true> {
    using Bits = Unsigned<sizeof(W)>;
    static constexpr bool is_double = sizeof(W) == 8;
    static constexpr int fraction_bits = is_double ? 52 : 23, bias = is_double ? 1023 : 127;
    static constexpr int total_bits = is_double ? 61 : 40;
    W first, second;  // Powers of two, whose product may be out of range.

    OPDSL_DEVICE static Units for_total(W total) {
        const int power = total_bits + bias - int(bit_cast<Bits>(abs(total)) >> fraction_bits);
        const auto two_to = [](int exponent) { return bit_cast<W>(Bits(exponent + bias) << fraction_bits); };
        return {two_to(power >> 1), two_to(power - (power >> 1))};
    }
    OPDSL_DEVICE u64 of(W weight) const {
        return u64(libm::fmin(libm::fmax(weight * first * second, W(0)), W(0x1p63)));
    }
    // An infinite one is reached where a float sum would overflow.
    OPDSL_DEVICE u64 of_total(W total) const {
        return isnan(total) ? ~u64(0) : total == infinity<W>() ? u64(1) << total_bits : of(total);
    }
};

// A sum of units that stops at a bound, which no total but NaN exceeds.
struct Mass {
    static constexpr u64 bound = ~u64(0) >> 1;
    u64 units = 0;

    OPDSL_DEVICE static Mass of(u64 units) { return {units < bound ? units : bound}; }
    OPDSL_DEVICE Mass then(Mass later) const { return of(units + later.units); }
};

// A team's bins in shared memory. Each has two words, of which most additions touch only the lower.
class Histogram {
public:
    template <class G>
    OPDSL_DEVICE void open(G& team, char* memory) {
        bins = bins_per_lane * team.size;
        words = reinterpret_cast<u32*>(memory) + 2 * bins * team.row;
        OPDSL_UNROLL
        for (int i = 0; i < bins_per_lane; ++i) clear(bins_per_lane * team.lane + i);
        team.sync();
    }

    OPDSL_DEVICE int index_bits() const { return 31 - leading_zeros(bins); }

    OPDSL_DEVICE void add(u32 bin, u64 units) const {
        if (units == 0) return;
        const u32 high = u32((add_shared(words + bin, u32(units)) + units) >> 32);
        // Whoever overflows the bin fills it again, so it ends full in any order.
        if (high && add_shared(words + bins + bin, high) > ~high) saturate_shared(words + bins + bin);
    }

    // Empties the bins. The work-item that has the one where their running sum reaches `goal` gives `found` its
    // number, and the sum before it.
    template <class G, class F>
    OPDSL_DEVICE void search(G& team, u64 goal, F found) const {
        team.sync();
        Mass own[bins_per_lane], total, carry;
        OPDSL_UNROLL
        for (int i = 0; i < bins_per_lane; ++i) {
            const int bin = bins_per_lane * team.lane + i;
            own[i] = Mass::of(u64(words[bins + bin]) << 32 | words[bin]), total = total.then(own[i]);
            clear(bin);
        }
        Mass before = team.scan_wave(total);
        before = team.scan_waves(total, carry).then(before);
        OPDSL_UNROLL
        for (int i = 0; i < bins_per_lane; ++i) {
            const Mass after = before.then(own[i]);
            if (before.units < goal && after.units >= goal) found(bins_per_lane * team.lane + i, before.units);
            before = after;
        }
        team.sync();
    }

private:
    OPDSL_DEVICE void clear(int bin) const { words[bin] = words[bins + bin] = 0; }

    u32* words;
    int bins;
};

// The first sweep weighs the whole row, and later ones what is left in the range. Once each work-item has so
// few of those that it can hold them, the rest needs no sweep.
template <class T, class W>
struct Cutoff {
    using Term = Weighted<T, W>;
    using K = Key<T>;
    template <bool> static constexpr int rounds = 0;
    T value;

    template <class G>
    OPDSL_DEVICE void open(G& team, char* memory) {
        histogram.open(team, memory);
        fit_bins();
    }

    template <int Round, bool, int Count, class M>
    OPDSL_DEVICE void add(const Term (&terms)[Count], M mask) {
        if constexpr (Round == 0) {
            weigh_all(terms, mask);
        } else {
            const T least = value_of<T>(low), most = value_of<T>(high);
            const auto is_inside = [&](const Term& term) { return (term.value >= least) & (term.value <= most); };
            for_each_passing(terms, mask, is_inside, [&](const Term& term, int) {
                OPDSL_UNROLL
                for (int i = most_held - 1; i > 0; --i) held[i] = held[i - 1];
                held[0] = {key_of(term.value), term.weight};
                if (held_count == most_held) seen.flags |= has_too_many;
                else ++held_count;
                weigh(held[0]);
            });
        }
    }

    template <int Round, bool, class G>
    OPDSL_DEVICE void share(G& team) {
        if constexpr (Round == 0) {
            total = team.template reduce<Choosing<W, true>>(total);
            goal = Units<W>::for_total(total).of_total(total);
            conclude(narrow(team));
        } else {
            OPDSL_ROLLED
            while (!team.any_in_step(narrow(team).flags & has_too_many) && team.any_in_step(asks_again())) {
                OPDSL_UNROLL
                for (int i = 0; i < most_held; ++i) {
                    if (i < held_count && held[i].first >= low && held[i].first <= high) weigh(held[i]);
                }
            }
            held_count = 0;
        }
    }

    OPDSL_DEVICE bool asks_again() const { return low < high; }

    OPDSL_DEVICE void close(bool is_empty) {
        value = is_empty ? Choosing<T, false>::identity() : value_of<T>(low);
        if constexpr (is_float<T>) value = value == 0 && is_zero_negative ? -value : value;
    }

private:
    static constexpr int most_held = 4;
    enum : u32 { has_nan = 1, has_plus_zero = 2, has_minus_zero = 4, has_too_many = 8 };

    // What a round has found.
    struct Findings {
        u64 above = 0;
        K lowest = ~K(0), highest = 0;
        u32 bin = ~0u, flags = 0;

        OPDSL_DEVICE static Findings identity() { return {}; }
        OPDSL_DEVICE static Findings combine(const Findings& a, const Findings& b) {
            return {a.above | b.above, min(a.lowest, b.lowest), max(a.highest, b.highest), a.bin & b.bin,
                    a.flags | b.flags};
        }
    };

    OPDSL_DEVICE void fit_bins() {
        const u32 upper = u32(u64(high - low) >> 32), lower = u32(high - low);
        shift = max(0, (upper ? 64 - leading_zeros(upper) : 32 - leading_zeros(lower)) - histogram.index_bits());
    }

    // The highest keys come first.
    OPDSL_DEVICE u32 note(K key) {
        seen.lowest = min(seen.lowest, key), seen.highest = max(seen.highest, key);
        return u32((high - key) >> shift);
    }

    OPDSL_DEVICE void weigh(const Both<K, W>& element) {
        histogram.add(note(element.first), Units<W>::for_total(total).of(element.second));
    }

    template <int Count, class M>
    OPDSL_DEVICE void weigh_all(const Term (&terms)[Count], M mask) {
        total = terms[0].total;
        const auto units = Units<W>::for_total(total);
        bool is_plain = true, is_constant = true;
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            is_plain &= mask.has(i) && (!is_float<T> || abs(terms[i].value) > T(0));
            is_constant &= terms[i].value == terms[0].value;
        }
        if (is_plain && !is_constant) {
            OPDSL_UNROLL
            for (const Term& term : terms) histogram.add(note(key_of(term.value)), units.of(term.weight));
            return;
        }
        // Additions to one bin wait for each other, so a masked stretch of a row makes few.
        Mass run;
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            const T term = terms[i].value;
            if (!mask.has(i)) continue;
            if constexpr (is_float<T>) {
                const K bits = bit_cast<K>(term);
                seen.flags |= isnan(term) * has_nan | (bits == 0) * has_plus_zero |
                              (bits == top_bit<T>) * has_minus_zero;
            }
            if (isnan(term)) continue;
            run = run.then(Mass::of(units.of(terms[i].weight)));
            if (i + 1 < Count && mask.has(i + 1) && terms[(i + 1) % Count].value == term) continue;
            histogram.add(note(key_of(term)), run.units), run = {};
        }
    }

    template <class G>
    OPDSL_DEVICE Findings narrow(G& team) {
        histogram.search(team, goal, [&](u32 bin, u64 above) { seen.bin = bin, seen.above = above; });
        const Findings all = team.template reduce<Findings>(seen);
        seen = {};
        if (all.bin != ~0u && asks_again()) {
            const K top = high - (K(all.bin) << shift), bottom = top - min(K(top - low), K((K(1) << shift) - 1));
            low = max(bottom, all.lowest), high = min(top, all.highest), goal -= all.above;
            fit_bins();
        } else {
            high = low;
        }
        return all;
    }

    // After the first sweep. Without a bin, either any number is enough, or all of them are not.
    OPDSL_DEVICE void conclude(const Findings& row) {
        const bool has_number = row.lowest <= row.highest, is_reached = row.bin != ~0u || goal == 0;
        is_zero_negative = is_reached ? !(row.flags & has_plus_zero) : row.flags & has_minus_zero;
        if (row.bin != ~0u) return;
        low = high = is_reached && has_number ? row.highest : row.flags & has_nan ? ~K(0) : row.lowest;
    }

    Histogram histogram;
    K low = 0, high = ~K(0);
    int shift;  // From a key to its bin.
    W total = Choosing<W, true>::identity();
    u64 goal;  // What is still wanted, after all keys above the range.
    Findings seen;
    Both<K, W> held[most_held] = {};
    int held_count = 0;
    bool is_zero_negative;
};

}  // namespace opdsl
