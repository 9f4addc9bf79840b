// Sorts the candidates that a selection has listed for each row, and stores the positions of the first.
#pragma once

#include "shapes.hpp"

namespace opdsl {

template <class A>
struct SortArguments {
    A stage;
    SortStep step;
};

template <class S, class K>
class Sorter {
    using Word = typename K::Word;
    using Entry = Candidate<Key<typename S::Selected>, Word>;
    using Single = Chunk<Word, 1, true>;

    const typename K::Arguments& arguments;
    const SortStep& step;
    const i64 count, wanted;

public:
    OPDSL_DEVICE explicit Sorter(const SortArguments<typename K::Arguments>& given)
        : arguments(given.stage), step(given.step), count(arguments.geometry.candidates), wanted(arguments.geometry.wanted) {}

    OPDSL_DEVICE void run(Word task) const {
        const Word group = task / Word(step.blocks_per_row), block = task - group * Word(step.blocks_per_row);
        if (step.run == 1) sort_tile_of(group, i64(block) * sort_tile);
        else merge(group, i64(block) * sort_threads + thread_index());
    }

private:
    OPDSL_DEVICE Entry entry(Word row, i64 at) const { return read_state<Entry>(step.from + (row * count + at) * sizeof(Entry)); }

    OPDSL_DEVICE void put(Word row, i64 rank, const Entry& entry) const {
        if (!step.is_last) {
            if (rank < count) write_state(step.to + (row * count + rank) * sizeof(Entry), entry);
            return;
        }
        Outputs<typename S::RowOutputs, Single> output;
        output.pass(0, [&](auto& out) { out = {entry.position(), {rank}}; });
        const auto start = Place<Single, S::view_count>::start(arguments, true);
        output.store(arguments, located(start, row, arguments.outer, arguments.geometry.outer_rank));
    }

    // A bitonic network, on a part of one row, or on several short rows.
    OPDSL_DEVICE void sort_tile_of(Word group, i64 first) const {
        Entry* const tile = reinterpret_cast<Entry*>(shared_memory());
        const auto row_of = [&](unsigned i) { return group * (sort_tile / step.segment) + i / step.segment; };
        const auto rank_of = [&](int i) { return first + (i & (step.segment - 1)); };
        barrier();
        for (int i = thread_index(); i < sort_tile; i += sort_threads)
            tile[i] = row_of(i) < arguments.geometry.units && rank_of(i) < count ? entry(row_of(i), rank_of(i)) : Entry();
        for (int size = 2; size <= step.segment; size *= 2) {
            for (int gap = size / 2; gap > 0; gap /= 2) {
                barrier();
                OPDSL_UNROLL
                for (int turn = 0; turn < sort_tile / 2 / sort_threads; ++turn) {
                    const int pair = turn * sort_threads + thread_index();
                    const int low = 2 * pair - (pair & (gap - 1)), high = low ^ (2 * gap == size ? size - 1 : gap);
                    const Entry a = tile[low], b = tile[high];
                    if (b > a) tile[low] = b, tile[high] = a;
                }
            }
        }
        barrier();
        for (int i = thread_index(); i < sort_tile; i += sort_threads) {
            if (row_of(i) < arguments.geometry.units) put(row_of(i), rank_of(i), tile[i]);
        }
    }

    // Each candidate finds its rank by searching the runs that its own is merged with.
    OPDSL_DEVICE void merge(Word row, i64 at) const {
        if (at >= count) return put(row, at, {});
        const int shift = 31 - leading_zeros(u32(step.run / sort_tile));
        const i64 first = at & -(step.run * sort_ways), own = (at - first) / sort_tile >> shift;
        const Entry candidate = entry(row, at);
        i64 ahead[sort_ways] = {};
        OPDSL_ROLLED
        for (i64 jump = step.run; jump > 0; jump /= 2) {
            OPDSL_UNROLL
            for (int way = 0; way < sort_ways; ++way) {
                const i64 reach = ahead[way] + jump, there = first + way * step.run + reach - 1;
                if (way == own || reach > step.run || there >= count) continue;
                const Entry other = entry(row, there);
                if (way < own ? !(candidate > other) : other > candidate) ahead[way] = reach;
            }
        }
        i64 rank = at - own * step.run;
        OPDSL_UNROLL
        for (const i64 each : ahead) rank += each;
        put(row, rank, candidate);
    }
};

template <class S, class K>
OPDSL_KERNEL(sort_threads) sort_kernel(OPDSL_BY_VALUE(SortArguments<typename K::Arguments>) arguments) {
    await_earlier_kernels();
    const Sorter<S, K> sorter(arguments);
    const i64 first = block_index() * arguments.step.tasks_per_block;
    for (i64 task = first; task < first + arguments.step.tasks_per_block && task < arguments.step.tasks; ++task)
        sorter.run(typename K::Word(task));
}

}  // namespace opdsl
