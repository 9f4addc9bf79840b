// Draws the best few of a row that is in registers, one in each round.
//
// An element is one word: the leading bits of its key, and below them its position. A round then takes a
// subtraction and a maximum for each. Where the bits that were dropped could have decided, those ranks are
// drawn again with whole keys.
#pragma once

#include "selection.hpp"

namespace opdsl {

template <class T, int Count>
class ShortRow {
public:
    OPDSL_DEVICE explicit ShortRow(int elements)
        : length(elements), position_bits(32 - leading_zeros(elements)), positions((1u << position_bits) - 1) {}

    OPDSL_DEVICE void hold(int slot, T value, u32 position, bool exists) {
        values[slot] = value;
        words[slot] = exists ? (leading_key(value) | positions) ^ position : 0;
    }

    // Gives `take` each rank below `wanted` with its position, on one member of a team that lies within a wave.
    template <class G, class F>
    OPDSL_DEVICE void draw(G& team, int wanted, F take) const {
        u32 last = 0, first_tie = 0, last_tie = 0;
        const auto next_word = [&] {
            // Counted from the last one, the words below it wrap round to the top.
            u32 greatest[2] = {};
            OPDSL_UNROLL
            for (int i = 0; i < Count; ++i) greatest[i % 2] = max(greatest[i % 2], words[i] - last);
            const u32 word = last + greatest_of(team, max(greatest[0], greatest[1]));
            if ((word ^ last) <= positions) first_tie = max(first_tie, last_tie = word);
            return ~(last = word) & positions;
        };
        deal(team, wanted, next_word, take);
        if (wanted < length) next_word();
        bool has_nan = false, has_dropped = false;
        OPDSL_UNROLL
        for (const T value : values) has_nan |= isnan(value);
        if (first_tie) {
            OPDSL_UNROLL
            for (const T value : values) has_dropped |= drops_bits(value);
        }
        if (!any_in_wave(has_nan | has_dropped)) return;
        if (any_in_wave(has_nan)) first_tie = ~0u, last_tie = 0;
        draw_exactly(team, wanted, last_tie & ~positions, first_tie | positions, take);
    }

private:
    template <class G>
    OPDSL_DEVICE static u32 greatest_of(const G& team, u32 word) {
#if OPDSL_PTX >= 800
        if (team.size == wave_size()) return __reduce_max_sync(~0u, word);
#endif
        return team.template reduce_in_wave<Choosing<u32, true>>(word);
    }

    OPDSL_DEVICE u32 leading_key(T value) const {
        if constexpr (is_float<T>) {
            // The sum turns -0 into +0.
            const u32 bits = u32(bit_cast<Key<T>>(add(value, T(0))) >> (8 * sizeof(T) - 32));
            return bits ^ (u32(i32(bits) >> 31) | top_bit<u32>);
        } else {
            return u32(nearest_small(value)) << position_bits ^ top_bit<u32>;
        }
    }

    // Most integers are small, so it is their upper bits that go.
    OPDSL_DEVICE i32 nearest_small(T value) const {
        using Wide = Choose<sizeof(T) == 8, i64, i32>;
        const Wide most = highest_integer<i32> >> position_bits;
        return i32(max(min(Wide(value), most), ~most));
    }

    OPDSL_DEVICE bool drops_bits(T value) const {
        if constexpr (!is_float<T>) return nearest_small(value) != value;
        else return bit_cast<Key<T>>(value) & ((Key<T>(positions + 1) << (8 * sizeof(T) - 32)) - 1);
    }

    // The ranks of the words from `low` to `high`.
    template <class G, class F>
    OPDSL_DEVICE void draw_exactly(G& team, int wanted, u32 low, u32 high, F take) const {
        using Entry = Candidate<Key<T>, u32>;
        Entry entries[Count], last = Entry::highest();
        Both<int, int> counts = {};  // Of the words above them, and of those down to their end.
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            const bool is_above = words[i] > high, is_reached = words[i] >= max(low, 1u);
            counts.first += is_above, counts.second += is_reached;
            if (is_reached && !is_above) entries[i] = {words[i] & positions, key_of(values[i])};
        }
        counts = team.template reduce_in_wave<AddingBoth<int>>(counts);
        const int end = min(counts.second, wanted);
        sync_wave();  // These stores replace those of other members.
        OPDSL_ROLLED
        for (int rank = counts.first; any_in_wave(rank < end); ++rank) {
            Entry best;
            OPDSL_UNROLL
            for (const Entry& entry : entries) best = last > entry ? Entry::combine(best, entry) : best;
            last = team.template reduce_in_wave<Entry>(best);
            if (team.lane == 0 && rank < end) take(rank, int(~u32(last.place) & positions));
        }
    }

    // Each member takes one of the positions that `next` gives, so that they are stored together.
    template <class G, class Next, class F>
    OPDSL_DEVICE void deal(G& team, int wanted, Next next, F take) const {
        OPDSL_ROLLED
        for (int first = 0; first < wanted; first += team.size) {
            const int rounds = min(team.size, min(wanted, length) - first);
            int own = -1;
            OPDSL_ROLLED
            for (int round = 0; round < rounds; ++round) own = where(round == team.lane, int(next()), own);
            if (first + team.lane < wanted) take(first + team.lane, own);
        }
    }

    const int length, position_bits;
    const u32 positions;  // The mask of those bits. They are 0 only where there is no element.
    T values[Count] = {};
    u32 words[Count] = {};
};

}  // namespace opdsl
