// `cutoff`, by histograms of the weights. Each narrows a range of keys that holds the answer.
#pragma once

#include "selection.hpp"

namespace opdsl {

template <class T, class W> struct Weighted { T value; W weight, total; };

// Turns weights into integers, whose sums are the same in any order.
template <class W, bool = is_float<W>>
struct Units {
    OPDSL_DEVICE Units(W /*total*/, int /*team_size*/) {}
    OPDSL_DEVICE u64 of(W weight) const { return weight > 0 ? weight : 0; }
    OPDSL_DEVICE u64 of_total(W total) const { return of(total); }
    OPDSL_DEVICE bool is_small(W weight) const { return u64(weight) >> 32 == 0; }
    OPDSL_DEVICE u32 of_small(W weight) const { return u32(weight); }
};

// A float total becomes so many units that dropping the fractions loses less than a float sum would. Longer rows
// have larger teams, and get finer units; so nearly all weights of any row fit in one word.
template <class W>
struct Units<W, true> {
    using Bits = Unsigned<sizeof(W)>;
    static constexpr bool is_double = sizeof(W) == 8;
    static constexpr Bits twice = Bits(1) << (is_double ? 52 : 23);  // A step of the exponent.
    W to_one, to_units;  // Powers of two, whose product may be out of range.

    OPDSL_DEVICE Units(W total, int team_size)
        : to_units(is_double ? W(0x1p60) : W(0x1p30) * W(1 << (31 - leading_zeros(team_size)))) {
        const Bits top = bit_cast<Bits>(infinity<W>()), exponent = bit_cast<Bits>(total) & top;
        to_one = bit_cast<W>(Bits(top - twice - min(exponent, Bits(top - 2 * twice))));
    }
    OPDSL_DEVICE u64 of(W weight) const { return u64(libm::fmin(libm::fmax(scaled(weight), W(0)), W(0x1p63))); }
    // An infinite one is reached where a float sum would overflow.
    OPDSL_DEVICE u64 of_total(W total) const {
        return isnan(total) ? ~u64(0) : total == infinity<W>() ? u64(4 * to_units) : of(total);
    }
    OPDSL_DEVICE bool is_small(W weight) const { return bit_cast<Bits>(scaled(weight)) < bit_cast<Bits>(W(0x1p32)); }
    OPDSL_DEVICE u32 of_small(W weight) const { return u32(scaled(weight)); }

private:
    OPDSL_DEVICE W scaled(W weight) const { return weight * to_one * to_units; }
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
        lane = team.lane, bins = bins_per_lane * team.size;
        words = reinterpret_cast<u32*>(memory);
        OPDSL_UNROLL
        for (int i = 0; i < bins_per_lane; ++i) clear(bins_per_lane * lane + i);
    }

    OPDSL_DEVICE char* end() const { return reinterpret_cast<char*>(words + 2 * bins); }
    OPDSL_DEVICE int index_bits() const { return 31 - leading_zeros(bins); }
    OPDSL_DEVICE int team_size() const { return bins / bins_per_lane; }

    OPDSL_DEVICE void add(u32 bin, u64 units) const {
        if (units) carry(bin, u32((add_shared(words + bin, u32(units)) + units) >> 32));
    }

    // The same for several, with one test for all their carries.
    template <int Count>
    OPDSL_DEVICE void add(const u32 (&chosen)[Count], const u32 (&units)[Count]) const {
        u32 sums[Count];
        bool has_carry = false;
        // Each member adds its zeros to a different bin, where they hold up no other.
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) sums[i] = add_shared(words + (units[i] ? chosen[i] : lane), units[i]);
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) has_carry |= (sums[i] += units[i]) < units[i];
        if (!has_carry) return;
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) carry(chosen[i], sums[i] < units[i]);
    }

    // Empties the bins. The work-item that has the one where their running sum reaches `goal` gives `found` its
    // number, and the sum before it.
    template <class G, class F>
    OPDSL_DEVICE void search(G& team, u64 goal, F found) const {
        team.sync();
        Mass own[bins_per_lane], total, carry;
        OPDSL_UNROLL
        for (int i = 0; i < bins_per_lane; ++i) {
            const int bin = bins_per_lane * lane + i;
            own[i] = Mass::of(u64(words[bins + bin]) << 32 | words[bin]), total = total.then(own[i]);
            clear(bin);
        }
        Mass before = team.scan_wave(total);
        before = team.scan_waves(total, carry).then(before);
        OPDSL_UNROLL
        for (int i = 0; i < bins_per_lane; ++i) {
            const Mass after = before.then(own[i]);
            if (before.units < goal && after.units >= goal) found(bins_per_lane * lane + i, before.units);
            before = after;
        }
        team.sync();
    }

private:
    // Whoever overflows a bin fills it again, so it ends full in any order.
    OPDSL_DEVICE void carry(u32 bin, u32 amount) const {
        if (amount && add_shared(words + bins + bin, amount) > ~amount) saturate_shared(words + bins + bin);
    }
    OPDSL_DEVICE void clear(int bin) const { words[bin] = words[bins + bin] = 0; }

    u32* words;
    u32 lane, bins;
};

// The first sweep weighs the whole row, and later ones what is left in the range. Once there is a member of
// the team for each of those, the rest needs no sweep.
template <class T, class W>
struct Cutoff {
    using Term = Weighted<T, W>;
    using K = Key<T>;
    template <bool> static constexpr int rounds = 0;
    T value;

    template <class G>
    OPDSL_DEVICE void open(G& team, char* memory) {
        histogram.open(team, memory + team.row * team.size * cutoff_bytes);
        fit_bins();
        empty_list(team);
    }

    template <int Round, bool, int Count, class M>
    OPDSL_DEVICE void add(const Term (&terms)[Count], M mask) {
        if constexpr (Round == 0) {
            weigh_all(terms, mask);
        } else {
            const T least = value_of<T>(low), most = value_of<T>(high);
            const auto is_inside = [&](const Term& term) { return (term.value >= least) & (term.value <= most); };
            for_each_passing(terms, mask, is_inside, [&](const Term& term, int) {
                const K key = key_of_number(term.value);
                const u32 slot = seen.flags & has_too_many ? ~0u : add_shared(&listed(), 1);
                if (slot < u32(histogram.team_size())) list()[slot] = {key, term.weight};
                else seen.flags |= has_too_many;
                weigh(key, term.weight);
            });
        }
    }

    template <int Round, bool, class G>
    OPDSL_DEVICE void share(G& team) {
        if constexpr (Round == 0) {
            total = team.template reduce<Choosing<W, true>>(total);
            goal = units().of_total(total);
            seen.flags |= (least_bits == 0) * has_plus_zero | (least_signed == lowest_bits) * has_minus_zero;
            conclude(narrow(team));
        } else {
            team.sync();
            const bool has_own = u32(team.lane) < listed();
            const Element own = list()[team.lane];
            OPDSL_ROLLED
            while (!team.any_in_step(narrow(team).flags & has_too_many) && team.any_in_step(asks_again())) {
                if (has_own && own.first >= low && own.first <= high) weigh(own.first, own.second);
            }
            empty_list(team);
        }
    }

    OPDSL_DEVICE bool asks_again() const { return low < high; }

    OPDSL_DEVICE void close(bool is_empty) {
        value = is_empty ? Choosing<T, false>::identity() : value_of<T>(low);
        if constexpr (is_float<T>) value = value == 0 && is_zero_negative ? -value : value;
    }

private:
    using Element = Both<K, W>;
    static constexpr Signed<K> lowest_bits = lowest_integer<Signed<K>>;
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

    // The elements in the range, as far as there is room.
    OPDSL_DEVICE u32& listed() const { return *reinterpret_cast<u32*>(histogram.end()); }
    OPDSL_DEVICE Element* list() const { return reinterpret_cast<Element*>(histogram.end() + 8); }

    template <class G>
    OPDSL_DEVICE void empty_list(G& team) const {
        if (team.lane == 0) listed() = 0;
        team.sync();
    }

    OPDSL_DEVICE void fit_bins() {
        const u32 upper = u32(u64(high - low) >> 32), lower = u32(high - low);
        shift = max(0, (upper ? 64 - leading_zeros(upper) : 32 - leading_zeros(lower)) - histogram.index_bits());
    }

    // The highest keys come first.
    OPDSL_DEVICE u32 note(K key) {
        seen.lowest = min(seen.lowest, key), seen.highest = max(seen.highest, key);
        return u32((high - key) >> shift);
    }

    OPDSL_DEVICE Units<W> units() const { return {total, histogram.team_size()}; }
    OPDSL_DEVICE void weigh(K key, W weight) { histogram.add(note(key), units().of(weight)); }

    template <int Count, class M>
    OPDSL_DEVICE void weigh_all(const Term (&terms)[Count], M mask) {
        total = terms[0].total;
        bool is_plain = true, is_constant = true;
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            const bool is_number = !isnan(terms[i].value), is_small = units().is_small(terms[i].weight);
            is_plain &= mask.has(i) & is_number & is_small;
            is_constant &= terms[i].value == terms[0].value;
            if constexpr (is_float<T>) {
                const K bits = mask.has(i) ? bit_cast<K>(terms[i].value) : 1;
                least_bits = min(least_bits, bits), least_signed = min(least_signed, Signed<K>(bits));
            }
        }
        if (!is_plain) {
            return for_each_passing(terms, mask, [](const Term&) { return true; }, [&](const Term& term, int) {
                if (isnan(term.value)) seen.flags |= has_nan;
                else weigh(key_of_number(term.value), term.weight);
            });
        }
        u32 bins[Count], amounts[Count];
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i)
            bins[i] = note(key_of_number(terms[i].value)), amounts[i] = units().of_small(terms[i].weight);
        if (!is_constant) return histogram.add(bins, amounts);
        // Additions to one bin wait for each other, so a masked stretch of a row makes few.
        u64 sum = 0;
        OPDSL_UNROLL
        for (const u32 amount : amounts) sum += amount;
        histogram.add(bins[0], sum);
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
    // Of the elements' bits. They show which zeros the row has.
    K least_bits = ~K(0);
    Signed<K> least_signed = 0;
    bool is_zero_negative;
};

}  // namespace opdsl
