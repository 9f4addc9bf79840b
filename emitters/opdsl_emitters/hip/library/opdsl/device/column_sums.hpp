// Sums across the rows of tiles. Each team adds its rows into a line of its own in shared memory, and the lines
// are then added in order. A workgroup leaves one of the partial sums for each column.
#pragma once

#include "outputs.hpp"

namespace opdsl {

template <class Operands> struct ColumnSums;
template <class... Operands>
struct ColumnSums<List<Operands...>> {
    template <class A>
    OPDSL_DEVICE static void clear(const A& arguments) {
        const u32 bytes = arguments.tiling.sum_cells * u32((0 + ... + sizeof(typename Operands::Element)));
        OPDSL_ROLLED
        for (u32 at = 16 * thread_index(); at < bytes; at += 16 * arguments.geometry.threads)
            shared_piece<16>(arguments.tiling.sums_start + at) = {};
    }

    // Within a tile, the view of a sum counts columns.
    template <bool IsAcrossRows, class A, class P, class C>
    OPDSL_DEVICE static void add(const A& arguments, int line, const P& place,
                                 const Outputs<List<Operands...>, C>& terms) {
        for_each_sum(arguments, [&](auto operand, auto* cells) {
            using O = decltype(operand);
            const auto& values = static_cast<const Output<O, C>&>(terms).values;
            cells += line * arguments.tiling.sum_pitch + place.at[O::view];
            if constexpr (IsAcrossRows) {
                auto total = values[0];
                OPDSL_UNROLL
                for (int r = 1; r < C::width; ++r) total = opdsl::add(total, values[r]);
                *cells = opdsl::add(*cells, total);
            } else {
                Output<O, C> before;
                OPDSL_UNROLL
                for (int i = 0; i < C::width; ++i) before.values[i] = cells[i << arguments.tiling.step_bits];
                OPDSL_UNROLL
                for (int i = 0; i < C::width; ++i)
                    cells[i << arguments.tiling.step_bits] = opdsl::add(before.values[i], values[i]);
            }
        });
    }

    // Leaves the lines cleared. With `adds`, this workgroup has stored these columns before.
    template <class A, class P>
    OPDSL_DEVICE static void store(const A& arguments, const P& corner, int columns, bool adds) {
        for_each_sum(arguments, [&](auto operand, auto* cells) {
            using O = decltype(operand);
            using T = typename O::Element;
            if (!arguments.of[O::argument].pointer) return;
            OPDSL_ROLLED
            for (int column = thread_index(); column < columns; column += arguments.geometry.threads) {
                char* const at = arguments.of[O::argument].pointer + corner.at[O::view] + column * sizeof(T);
                T total = adds ? read_element<T>(at) : T(0);
                for (int line = 0; line < arguments.tiling.sum_lines; ++line) {
                    T& cell = cells[line * arguments.tiling.sum_pitch + column];
                    total = opdsl::add(total, cell), cell = 0;
                }
                write_element(at, total);
            }
        });
    }

private:
    template <class A, class F>
    OPDSL_DEVICE static void for_each_sum(const A& arguments, F visit) {
        char* cells = shared_memory() + arguments.tiling.sums_start;
        ((visit(Operands{}, reinterpret_cast<typename Operands::Element*>(cells)),
          cells += arguments.tiling.sum_cells * sizeof(typename Operands::Element)),
         ...);
    }
};

}  // namespace opdsl
