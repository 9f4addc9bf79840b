// The lists that a sort moves its entries between. Every sort puts the greatest entry first.
#pragma once

#include "selection.hpp"
#include "tallies.hpp"

namespace opdsl {

// In a workgroup of `sort_threads`. `totals` is shared memory, with room for each wave.
template <class T>
OPDSL_DEVICE T sum_of_earlier_threads(T total, T* totals) {
    const unsigned lane = thread_index() & (wave_size() - 1), wave = unsigned(thread_index()) / wave_size();
    const int waves = sort_threads / wave_size();
    T before = {}, in_earlier_waves = {};
    OPDSL_ROLLED
    for (int mask = 1; mask < wave_size(); mask *= 2) {
        const T other = exchange(total, mask);
        if (lane & mask) before += other;
        total += other;
    }
    if (lane == 0) totals[wave] = total;
    barrier();
    if (lane % waves < wave) in_earlier_waves += totals[lane % waves];
    OPDSL_ROLLED
    for (int mask = 1; mask < waves; mask *= 2) in_earlier_waves += exchange(in_earlier_waves, mask);
    return before += in_earlier_waves;
}

// The first entries come from `step.keys`, if there are any. A selection has listed those, and `give` stores its
// result. A scatter's get 1 more, so that a skipped write has 0, and its entries stay in a list.
template <class Given, class Position, bool IsSelection, class Give>
struct SortLists {
    using Entry = Candidate<Choose<IsSelection, Given, Position>, Position>;
    using Word = Position;
    static constexpr bool is_selection = IsSelection;
    static constexpr int held = sort_bytes_per_thread / sizeof(Entry);  // By one work-item.

    const SortStep& step;
    Give give;

    // Takes entries that lie `apart`, as they are after some moves. From `end` on, there are none.
    OPDSL_DEVICE void get(Entry (&entries)[held], int moves, Word row, Word first, int apart,
                          Word end) const {
        OPDSL_UNROLL
        for (Entry& entry : entries) entry = {};
        const Signed<Word> left = Signed<Word>(end - first);
        if (moves == 0 && step.keys) {
            const char* const from = step.keys + (u64(row) * step.count + first) * sizeof(Given);
            typename Entry::Part keys[held] = {};
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k) {
                if (k * apart < left) keys[k] = read_state<Given>(from + k * apart * sizeof(Given));
            }
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k)
                entries[k] = Entry::either(k * apart < left, Entry::at(keys[k] + !IsSelection, first + k * apart), {});
        } else {
            const char* const from = address(moves, row, first);
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k) {
                if (k * apart < left) entries[k] = read_state<Entry>(from + k * apart * sizeof(Entry));
            }
        }
    }

    // Gives `visit` a function that stores an entry at its rank, where it is after some moves.
    template <class F>
    OPDSL_DEVICE void put(int moves, bool is_last, Word row, F visit) const {
        char* const to = address(moves, row, 0);
        if (IsSelection && is_last)
            visit([&](auto rank, const Entry& entry) { give(row, i64(rank), entry); });
        else
            visit([&](auto rank, const Entry& entry) { write_state(to + u64(rank) * sizeof(Entry), entry); });
    }

private:
    OPDSL_DEVICE char* address(int moves, Word row, Word at) const {
        return (moves % 2 ? step.lists[1] : step.lists[0]) + (u64(row) * step.pitch + at) * sizeof(Entry);
    }
};

}  // namespace opdsl
