// The sweep over a tile that stores, in a stage that also sums across rows.
//
// Its teams have posted what they know of each row. A work-item then goes down a column, so that its sums stay in
// registers, and adds them to cells of its own. A column may be dealt out in several *ways*, each with a line of
// cells. The lines are added in order, and a workgroup leaves one of the partial sums for each column.
#pragma once

#include "batch.hpp"

namespace opdsl {

template <class S, class K, class Sums = typename S::Sums> class ColumnSums;
template <class S, class K, class... Sums>
class ColumnSums<S, K, List<Sums...>> {
    using Row = typename S::Row;
    using One = Chunk<u32, 1, Lie::down>;
    using Spot = Place<One, K::views>;
    using Totals = Outputs<List<Sums...>, One>;

public:
    OPDSL_DEVICE explicit ColumnSums(const typename K::Arguments& given) : arguments(given), tiling(given.tiling) {}

    OPDSL_DEVICE void clear() const {
        const u32 bytes = tiling.sum_cells * u32((0 + ... + sizeof(typename Sums::Element)));
        OPDSL_ROLLED
        for (u32 at = 16 * thread_index(); at < bytes; at += 16 * arguments.geometry.threads)
            shared_piece<16>(tiling.sums_start + at) = {};
    }

    // Rows count from the tile's first.
    OPDSL_DEVICE void post(int number, const Row& row) const { copy_state(posted(number), row); }

    template <class T>
    OPDSL_DEVICE void add(const T& tile) const {
        const auto &down = afresh(tiling.column_digits)[0], &along = afresh(tiling.column_digits)[1];
        OPDSL_ROLLED
        for (u32 number = thread_index(); number < down.extent * along.extent; number += arguments.geometry.threads) {
            u32 slower = number;
            const u32 faster = split_off(slower, tiling.column_digits[tiling.has_columns_abreast]);
            const u32 way = where(tiling.has_columns_abreast, slower, faster),
                      column = where(tiling.has_columns_abreast, faster, slower);
            if (column >= u32(tile.columns())) continue;
            Spot spot = tile.start().template as<One>();
            spot.move(along.strides, column), spot.move(down.strides, way);
            Totals totals = {};
            int row = way;
            go_down<K::is_light ? 2 * tile_chunk : tile_chunk>(spot, row, tile.rows(), totals);
            go_down<1>(spot, row, tile.rows(), totals);
            for_each_sum([&](auto sum, auto* cells) {
                auto& cell = cells[way * along.extent + column];
                cell = opdsl::add(cell, static_cast<const Output<decltype(sum), One>&>(totals).values[0]);
            });
        }
    }

    // Leaves the cells cleared. With `adds`, this workgroup has stored these columns before.
    template <class P>
    OPDSL_DEVICE void store(const P& corner, int columns, bool adds) const {
        const int ways = tiling.column_digits[0].extent, pitch = tiling.column_digits[1].extent;
        for_each_sum([&](auto sum, auto* cells) {
            using O = decltype(sum);
            using T = typename O::Element;
            if (!arguments.of[O::argument].pointer) return;
            OPDSL_ROLLED
            for (int column = thread_index(); column < columns; column += arguments.geometry.threads) {
                char* const at = arguments.of[O::argument].pointer + corner.at[O::view] + column * sizeof(T);
                T total = adds ? read_element<T>(at) : T(0);
                for (int way = 0; way < ways; ++way) {
                    T& cell = cells[way * pitch + column];
                    total = opdsl::add(total, cell), cell = 0;
                }
                write_element(at, total);
            }
        });
    }

private:
    OPDSL_DEVICE Row& posted(int number) const {
        return reinterpret_cast<Row*>(shared_memory() + tiling.rows_start)[number];
    }

    // Takes its rows from `row` on, for as long as they fill a chunk.
    template <int Width>
    OPDSL_DEVICE void go_down(Spot& spot, int& row, int rows, Totals& totals) const {
        using C = Chunk<u32, Width, Lie::down>;
        const int ways = tiling.column_digits[0].extent;
        OPDSL_ROLLED
        for (; row + (Width - 1) * ways < rows; row += Width * ways) {
            auto place = spot.template as<C>();
            place.mask.bits = Mask<C>::all, spot.move(tiling.distances[1][1], Width);
            Inputs<typename S::Inputs, C> inputs;
            Outputs<typename S::Outputs, C> outputs;
            inputs.start(arguments, &place);
            OPDSL_UNROLL
            for (int i = 0; i < Width; ++i) {
                Row known;
                Totals terms;
                copy_state(known, posted(row + i * ways));
                inputs.pass(i, [&](auto... in) {
                    outputs.pass(i, [&](auto&... out) {
                        terms.pass(0, [&](auto&... term) { S::compute(known, in..., out..., term...); });
                    });
                });
                totals.accumulate(terms);
            }
            outputs.store(arguments, place);
        }
    }

    template <class F>
    OPDSL_DEVICE void for_each_sum(F visit) const {
        char* cells = shared_memory() + tiling.sums_start;
        ((visit(Sums{}, reinterpret_cast<typename Sums::Element*>(cells)),
          cells += tiling.sum_cells * sizeof(typename Sums::Element)),
         ...);
    }

    const typename K::Arguments& arguments;
    const decltype(K::Arguments::tiling)& tiling;
};

}  // namespace opdsl
