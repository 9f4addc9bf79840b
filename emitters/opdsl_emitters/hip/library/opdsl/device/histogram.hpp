// Sums of weights by bin, which are the same in whatever order work-items add them.
#pragma once

#include "memory.hpp"
#include "team.hpp"

namespace opdsl {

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
    OPDSL_DEVICE bool is_small(W weight) const {
        return bit_cast<Bits>(scaled(weight)) < bit_cast<Bits>(W(0x1p32));
    }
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

    OPDSL_DEVICE static Mass identity() { return {}; }
    OPDSL_DEVICE static Mass combine(Mass a, Mass b) { return a.then(b); }
};

// Where the parts of a split row add up their bins for one round, and leave what else they have found. After
// that comes what the earlier rounds have.
class Pool {
public:
    // The sums of the lower and of the upper words, which no number of parts can overflow.
    struct Bin { u64 lower, upper; };
    static_assert(sizeof(Bin) == pooled_bin_bytes);

    OPDSL_DEVICE Pool(char* all, u64 number, int team_size, int own_part, int all_parts, bool has_row)
        : part(own_part), parts(all_parts), exists(has_row), bins(bins_per_lane * team_size),
          start(all + number * bytes_of_pool(bins, parts)) {}

    OPDSL_DEVICE char* bin(int number) const { return start + number * sizeof(Bin); }
    OPDSL_DEVICE char* findings(int of_part) const { return bin(bins) + of_part * findings_bytes; }
    OPDSL_DEVICE char* progress() const { return findings(parts); }

    OPDSL_DEVICE void clear(int lane) const {
        OPDSL_ROLLED
        for (int number = lane; number < bins && exists; number += bins / bins_per_lane)
            write_state(bin(number), Bin{});
    }

    const int part, parts;
    const bool exists;  // A team that has no row only keeps in step with the others.

private:
    const int bins;
    char* const start;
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

    OPDSL_DEVICE void add_to(const Pool& pool) const {
        OPDSL_ROLLED
        for (u32 word = lane; word < 2 * bins && pool.exists; word += team_size()) {
            const bool is_upper = word >= bins;
            if (words[word])
                add_atomically(pool.bin(word - is_upper * bins) + is_upper * sizeof(u64), u64(words[word]));
        }
    }

    OPDSL_DEVICE void take(const Pool& pool) const {
        OPDSL_UNROLL
        for (int i = 0; i < bins_per_lane; ++i) {
            const int bin = lane + i * team_size();
            const auto sums = read_state<Pool::Bin>(pool.bin(bin));
            words[bin] = u32(sums.lower), words[bins + bin] = u32(min<u64>(sums.upper + (sums.lower >> 32), ~0u));
        }
    }

    // Empties the bins. The work-item that has the one where their running sum reaches `goal` gives `found` its
    // number, and the sum before it.
    template <class G, class F>
    OPDSL_DEVICE void search(G& team, u64 goal, F found) const {
        team.sync();
        Mass own[bins_per_lane], total;
        OPDSL_UNROLL
        for (int i = 0; i < bins_per_lane; ++i) {
            const int bin = bins_per_lane * lane + i;
            own[i] = Mass::of(u64(words[bins + bin]) << 32 | words[bin]), total = total.then(own[i]);
            clear(bin);
        }
        Mass before = team.scan_wave(total);
        before = team.template reduce_earlier_waves<Mass>(total).then(before);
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

}  // namespace opdsl
