// Takes rows of a few elements through a stage, from a tile in shared memory. A work-item has a chunk of whole
// rows, as it would have a chunk of a map's elements. It shares nothing, and so a row costs little to start.
#pragma once

#include "column_sums.hpp"
#include "passes.hpp"
#include "tiles.hpp"

namespace opdsl {

template <class K, int Rows, Lie L = Lie::staged>
struct WithShortRows : K {
    static constexpr int rows = Rows;
    static constexpr bool is_across_rows = true, may_split = false;
    using C = Chunk<u32, rows, L>;
    using Team = Alone;
};

template <class S, class K>
class ShortRowWalk : public Hold<S, K> {
    using Base = Hold<S, K>;
    using Base::origin, Base::rows;
    using typename Base::C, typename Base::Running, typename Base::Spot;

public:
    using Base::arguments, Base::last_pass, Base::row;

    OPDSL_DEVICE explicit ShortRowWalk(const typename K::Arguments& given) : Base(given), tiling(given.tiling) {}

    // Takes as many chunks as there are among the rows that are `left` of a segment.
    template <class P>
    OPDSL_DEVICE void run(P& segment, int& left) {
        take_chunks<S, C, false>(segment, left, arguments, [&](const Spot& chunk) { origin = chunk, take_rows(); });
    }

    // A row has two loops here.
    template <int Earlier, class F>
    OPDSL_DEVICE void sweep(Pass<Earlier>, bool /*stores*/, F visit) {
        const auto &slower = tiling.row_digits[0], &faster = tiling.row_digits[1];
        Spot line = origin;
        if constexpr (S::is_reversed) line.move(faster.strides, faster.extent - 1);
        u32 lines = slower.extent;
        OPDSL_ROLLED
        do {
            Batch<S, C, 1> batch;
            batch.places[0] = line;
            u32 left = faster.extent;
            OPDSL_ROLLED
            do {
                batch.template start<Which::all>(arguments);
                visit(batch);
                batch.places[0].move(faster.strides, S::is_reversed ? -1u : 1);
            } while (--left);
            line.move(slower.strides, 1);
        } while (S::inner_rank > 1 && --lines);
    }

private:
    OPDSL_DEVICE void take_rows() {
        Inputs<typename S::RowInputs, C> inputs;
        inputs.start(arguments, &origin);
        OPDSL_UNROLL
        for (int r = 0; r < rows; ++r) inputs.pass(r, [&](auto... in) { S::begin(row[r], in...); });
        reduce<0>(typename K::Passes{});
        this->summarise();
        if constexpr (K::scans) scan();
        else if constexpr (K::has_sums) post();
        else if constexpr (K::stores_last)
            sweep(Pass<last_pass>{}, true, [&](auto& batch) { this->store(batch); });
    }

    OPDSL_DEVICE void post() const {
        const int first = origin.at[Tile<S, K>::first_side];
        OPDSL_UNROLL
        for (int r = 0; r < rows; ++r) ColumnSums<S, K>(arguments).post(first + (r << tiling.step_bits), row[r]);
    }

    template <int> OPDSL_DEVICE void reduce(List<>) {}
    template <int Number, class T, class... Later>
    OPDSL_DEVICE void reduce(List<T, Later...>) {
        Reduction<S, K, ShortRowWalk, Number, T>(*this).run();
        reduce<Number + 1>(List<Later...>{});
    }

    OPDSL_DEVICE void scan() {
        Running states[rows];
        sweep(Pass<last_pass>{}, true, [&](auto& batch) {
            this->store_scanned(batch, [&](int r) -> Running& { return states[r]; });
        });
    }

    const decltype(K::Arguments::tiling)& tiling;
};

template <class S, class K>
OPDSL_DEVICE void walk_short_rows(const typename K::Arguments& arguments, const Tile<S, K>& tile) {
    OPDSL_ROLLED
    for (int number = thread_index(); number < arguments.tiling.segments; number += arguments.geometry.threads) {
        auto segment = tile.segment(tile.start(), number);
        int left = tile.length_of(segment);
        if constexpr (may_slide<S>) {
            using Sliding = WithShortRows<K, K::is_plain ? sliding_chunk : K::width, Lie::sliding>;
            if (arguments.tiling.slides) ShortRowWalk<S, Sliding>(arguments).run(segment, left);
        }
        ShortRowWalk<S, WithShortRows<K, K::width>>(arguments).run(segment, left);
        ShortRowWalk<S, WithShortRows<K, 1>>(arguments).run(segment, left);
    }
}

}  // namespace opdsl
