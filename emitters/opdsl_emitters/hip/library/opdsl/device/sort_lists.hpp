// The lists that a sort moves its entries between. Every sort puts the greatest entry first.
#pragma once

#include "selection.hpp"
#include "tallies.hpp"

namespace opdsl {

// A selection has listed its candidates, and `give` stores the result. For a scatter, the entries come from
// its keys, plus 1 so that a skipped write has 0, and they stay in a list.
template <class Listed, class Position, bool IsSelection, class Give>
struct SortLists {
    using Entry = Listed;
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
        if (!IsSelection && moves == 0) {
            const char* const from = step.keys + (u64(row) * step.count + first) * sizeof(i64);
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k) {
                if (k * apart < left)
                    entries[k].key = Word(read_element<i64>(from + k * apart * sizeof(i64)));
            }
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k) {
                if (k * apart < left) entries[k] = Entry::at(entries[k].key + 1, first + k * apart);
            }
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
