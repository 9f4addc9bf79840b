// Drops all but the best candidates of a row, so that a selection of many sorts little more than it wants.
//
// A workgroup has one part of a row. It counts the entries by their highest digit, passes on those above the digit
// at which it has enough, and goes on to the next digit with those that are at it.
#pragma once

#include "sort_lists.hpp"

namespace opdsl {

template <class Lists>
class Narrowing {
    using Entry = typename Lists::Entry;
    using Word = typename Lists::Word;
    static constexpr int held = Lists::held, tile = held * sort_threads;
    static constexpr int digit_bits = 11, bins = 1 << digit_bits, own_bins = bins / sort_threads;

    struct Board {
        Word counts[bins], totals[sort_threads / 32];
        Word passed, kept;
        Word bin, above;  // Where there come to be enough entries, and how many lie above that.
    };
    static_assert(sizeof(Board) <= radix_shared_bytes);

    const Lists& lists;
    const SortStep& step;
    const int thread = thread_index();
    Board& board = *reinterpret_cast<Board*>(shared_memory());
    Word row, first, end;
    bool has_moved = false;  // Whether what is left is in the first list.
    // The digits of the key come first, and then those of the position.
    bool is_in_key = true;
    int shift = step.bits - digit_bits;

public:
    OPDSL_DEVICE explicit Narrowing(const Lists& given) : lists(given), step(given.step) {}

    // Leaves `step.narrowed` entries in the second list, in any order. Those that it lacks are empty.
    OPDSL_DEVICE void run(Word task) {
        row = task / step.parts, first = (task - row * step.parts) * Word(step.part_length);
        end = first + min(Word(step.count) - first, Word(step.part_length));
        char* const best = step.lists[1] + u64(task) * step.narrowed * sizeof(Entry);
        const auto pass = [&](Word slot, const Entry& entry) { write_state(best + slot * sizeof(Entry), entry); };
        Word passed = 0;
        OPDSL_ROLLED
        for (bool is_last = false; !is_last; next_digit()) {
            count(), find(Word(step.covered) - passed, passed);
            const Word bin = board.bin, level = bin < bins ? board.counts[bin] : 0;
            passed += board.above, is_last = passed + level <= Word(step.narrowed);
            if (is_last || level < end - first) divide(bin, is_last, pass), has_moved = true;
            if (is_last) passed += level;
            else end = first + level;
            barrier();
        }
        OPDSL_ROLLED
        for (Word slot = passed + thread; slot < Word(step.narrowed); slot += sort_threads) pass(slot, Entry());
    }

private:
    // The greatest entries are in the first bin.
    OPDSL_DEVICE Word bin_of(const Entry& entry) const {
        return Word(~where(is_in_key, entry.key, entry.place) >> shift) & (bins - 1);
    }

    OPDSL_DEVICE void next_digit() {
        if (shift == 0) is_in_key = false, shift = step.place_bits;
        shift = max(shift - digit_bits, 0);
    }

    // Gives `visit` each entry that is left, once all of its tile have been loaded.
    template <bool Waits, class F>
    OPDSL_DEVICE void for_each_entry(F visit) const {
        OPDSL_ROLLED
        for (Word at = first; at < end; at += tile) {
            Entry entries[held];
            // It moves them within the first list, which is where they would be after two moves of a sort.
            lists.get(entries, has_moved ? 2 : 0, row, at + thread, sort_threads, end);
            if (Waits) barrier();
            OPDSL_UNROLL
            for (const Entry& entry : entries) {
                if (entry.exists()) visit(entry);
            }
        }
    }

    OPDSL_DEVICE void count() const {
        OPDSL_UNROLL
        for (int i = 0; i < own_bins; ++i) board.counts[thread + i * sort_threads] = 0;
        barrier();
        for_each_entry<false>([&](const Entry& entry) { add_in_workgroup(board.counts + bin_of(entry), Word(1)); });
        barrier();
    }

    // With too few entries, the bin is that after the last.
    OPDSL_DEVICE void find(Word wanted, Word passed) const {
        const Word* const own = board.counts + thread * own_bins;
        Word above = 0;
        OPDSL_UNROLL
        for (int i = 0; i < own_bins; ++i) above += own[i];
        above = sum_of_earlier_threads(above, board.totals);
        OPDSL_UNROLL
        for (int i = 0; i < own_bins; above += own[i++]) {
            if (above < wanted && above + own[i] >= wanted) board.bin = thread * own_bins + i, board.above = above;
        }
        if (thread == sort_threads - 1) {
            board.passed = passed, board.kept = 0;
            if (above < wanted) board.bin = bins, board.above = above;
        }
        barrier();
    }

    // Passes on the entries before a bin. Those in it go along, or else move to the front of the part.
    template <class F>
    OPDSL_DEVICE void divide(Word bin, bool is_last, F pass) const {
        lists.put(0, false, row, [&](auto keep) {
            for_each_entry<true>([&](const Entry& entry) {
                const Word own = bin_of(entry);
                if (own < bin + is_last) pass(add_in_workgroup(&board.passed, Word(1)), entry);
                else if (own == bin) keep(first + add_in_workgroup(&board.kept, Word(1)), entry);
            });
        });
    }
};

}  // namespace opdsl
