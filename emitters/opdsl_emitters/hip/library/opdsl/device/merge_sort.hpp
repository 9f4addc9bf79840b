// Sorts rows that fit in shared memory. Each work-item sorts a few entries, and runs then merge in pairs.
#pragma once

#include "sort_lists.hpp"

namespace opdsl {

template <class Lists>
class MergeSort {
    using Entry = typename Lists::Entry;
    using Word = typename Lists::Word;
    static constexpr int held = Lists::held;

    const Lists& lists;
    const SortStep& step;
    const int start = thread_index() * held;
    Entry own[held];

public:
    OPDSL_DEVICE explicit MergeSort(const Lists& given) : lists(given), step(given.step) {}

    // A task is as many rows as fill the workgroup, each padded to a segment.
    OPDSL_DEVICE void run(Word task) {
        const int shift = 31 - leading_zeros(step.segment), within = step.segment - 1;
        const Word first_row = task * (step.threads * held >> shift), own_row = first_row + (start >> shift);
        lists.get(own, 0, own_row, start & within, 1, own_row < Word(step.rows) ? Word(step.count) : 0);
        sort_own();
        OPDSL_ROLLED
        for (int run = held;; run *= 2) {
            barrier();
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k) (&slot(start))[k] = own[k];
            barrier();
            if (run >= step.segment) break;
            merge(run);
        }
        OPDSL_ROLLED
        for (int i = thread_index(); i < step.threads * held; i += step.threads) {
            const Word row = first_row + (i >> shift);
            if (row < Word(step.rows) && (i & within) < int(step.covered))
                lists.put(1, true, row, [&](auto put) { put(i & within, slot(i)); });
        }
    }

private:
    // A gap after each work-item's entries keeps the banks apart.
    OPDSL_DEVICE static Entry& slot(unsigned i) {
        return reinterpret_cast<Entry*>(shared_memory())[i + i / held];
    }
    OPDSL_DEVICE static Entry slot_before(int i, int end) { return i < end ? slot(i) : Entry(); }

    OPDSL_DEVICE void sort_own() {
        OPDSL_UNROLL
        for (int round = 0; round < held; ++round) {
            OPDSL_UNROLL
            for (int k = round % 2; k + 1 < held; k += 2) {
                const Entry a = own[k], b = own[k + 1];
                own[k] = Entry::either(b > a, b, a), own[k + 1] = Entry::either(b > a, a, b);
            }
        }
    }

    // Finds how many of the entries before its own come from each of two runs, and merges from there.
    OPDSL_DEVICE void merge(int run) {
        const int first = start & -(2 * run), middle = first + run, end = middle + run;
        const int before = start - first;
        int low = before > run ? before - run : 0, high = before < run ? before : run;
        while (low < high) {
            const int tried = (low + high) / 2;
            if (slot(middle + before - 1 - tried) > slot(first + tried)) high = tried;
            else low = tried + 1;
        }
        int left = first + low, right = middle + before - low;
        Entry a = slot_before(left, middle), b = slot_before(right, end);
        OPDSL_UNROLL
        for (int k = 0; k < held; ++k) {
            const bool takes_right = b > a;
            own[k] = Entry::either(takes_right, b, a);
            left += !takes_right, right += takes_right;
            const Entry next = slot_before(takes_right ? right : left, takes_right ? end : middle);
            a = Entry::either(takes_right, a, next), b = Entry::either(takes_right, next, b);
        }
    }
};

}  // namespace opdsl
