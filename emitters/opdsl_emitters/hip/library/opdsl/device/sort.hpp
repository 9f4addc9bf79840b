// The kernels that sort: the candidates of a selection, or the keys of a scatter.
#pragma once

#include "merge_sort.hpp"
#include "narrowing.hpp"
#include "radix_sort.hpp"
#include "ranks.hpp"

namespace opdsl {

template <class Lists>
OPDSL_DEVICE void sort(const Lists& lists) {
    using Word = typename Lists::Word;
    const SortStep& step = lists.step;
    const Word task = part_index() * Word(step.blocks) + block_index();
    if (task >= Word(step.tasks)) return;
    if constexpr (Lists::is_selection) {
        if (step.narrowed) return Narrowing<Lists>(lists).run(task);
    }
    if (step.segment) MergeSort<Lists>(lists).run(task);
    else RadixSort<Lists>(lists).run(task);
}

// A kernel that is built for twice its size leaves registers for a second workgroup.
constexpr int sort_bound = 2 * sort_threads;

template <class A, class Step>
struct WithStep {
    A stage;
    Step step;
};

// Stores the positions of each row's candidates, the greatest first.
template <class S, class K>
OPDSL_KERNEL(sort_bound) sort_kernel(OPDSL_BY_VALUE(WithStep<typename K::Arguments, SortStep>) given) {
    using Word = typename K::Word;
    using Entry = Candidate<Key<typename S::Selected>, Word>;
    using Single = Chunk<Word, 1>;
    await_earlier_kernels();
    const auto& arguments = given.stage;
    const auto give = [&](Word row, i64 rank, const Entry& entry) {
        if (rank >= arguments.geometry.wanted) return;
        const auto start = Place<Single, S::view_count>::start(arguments, true);
        const auto place = located(start, row, arguments.outer, arguments.geometry.outer_rank);
        Ranks<S, 1>::store(arguments, place, rank, {entry.position()});
    };
    sort(SortLists<Key<typename S::Selected>, Word, true, decltype(give)>{given.step, give});
}

template <class S>
Stage with_sort_kernels(Stage stage) {
    stage.sort[0] = reinterpret_cast<const void*>(&sort_kernel<S, Shape<S, Variant::flexible>>);
    stage.sort[1] = reinterpret_cast<const void*>(&sort_kernel<S, Shape<S, Variant::wide>>);
    return stage;
}

// `S` only keeps the kernels of different files apart.
template <class S, class Word>
OPDSL_KERNEL(sort_bound) sort_keys_kernel(OPDSL_BY_VALUE(SortStep) step) {
    await_earlier_kernels();
    const auto nothing = [](Word, i64, const auto&) {};
    sort(SortLists<i64, Word, false, decltype(nothing)>{step, nothing});
}

}  // namespace opdsl
