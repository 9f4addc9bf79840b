// What each variant of a stage's kernel holds in registers.
#pragma once

#include "cutoff.hpp"
#include "inputs.hpp"
#include "outputs.hpp"
#include "scans.hpp"

namespace opdsl {

// An instance derives one struct from this for each stage, and overrides what that has.
struct StageDefaults {
    static constexpr AxisSet inner = 0, across = 0, parts_axis = 0, selected = 0;
    static constexpr int inner_rank = 1, across_rank = 1;
    static constexpr int anchor = 0, anchor_bytes = 1, broadcast = -1;
    static constexpr bool is_vector_across_rows = false;  // Whether the declared fastest axis is an outer one.
    static constexpr bool is_reversed = false;            // Whether its scans start from the end.
    static constexpr bool stores_early = false;           // Whether its elements are stored during the last pass.
    static constexpr Collective collective = Collective::none;
    static constexpr Formulas formulas = nullptr;
    using RowInputs = List<>;
    using RowOutputs = List<>;
    using Inputs = List<>;
    using Outputs = List<>;
    using Sums = List<>;  // Partial sums across rows.
    template <class Word> using Passes = List<>;
    using Running = Scans<>;
    using Selected = void;  // The type of the values that a selection orders.
};

template <int Number> struct Pass {};

// Roughly, the registers that the loads of one chunk fill.
template <class C, class... Operands>
constexpr int registers(List<Operands...>, bool counts_shared = true) {
    const auto of = [&](Role role, Way how, int members, int bytes, bool is_shared) {
        if (role != Role::load || (is_shared && !counts_shared)) return 0;
        const int each = bytes > 4 ? 2 : 1;
        return members * (how == Way::single ? each : how == Way::vector ? (C::width * bytes + 3) / 4 : C::width * each);
    };
    (void)of;
    return (0 + ... + of(Operands::role, way<Operands, C>, Operands::members, sizeof(typename Operands::Element), Operands::is_shared));
}

constexpr int clamped(int number, int low, int high) { return number < low ? low : number > high ? high : number; }

template <class S, Variant V>
struct Shape {
    using Word = Choose<V == Variant::wide, u64, u32>;
    using Arguments = opdsl::Arguments<Word, S::argument_count, S::view_count, S::inner_rank, S::outer_rank, S::across_rank>;
    using Passes = typename S::template Passes<Word>;

    static constexpr bool has_rows = S::inner != 0, scans = S::Running::size > 0, has_sums = S::Sums::size > 0;
    static constexpr bool is_resident = V == Variant::resident || V == Variant::resident_single;
    static constexpr bool is_aligned = V == Variant::aligned || is_resident;
    static constexpr bool is_across_rows = !has_rows || V == Variant::flexible_columns || (is_aligned && S::is_vector_across_rows);
    static constexpr bool stores_elements = S::Outputs::size + S::Sums::size > 0;
    static constexpr bool stores_last = stores_elements && !S::stores_early;
    static constexpr int sweeps = Passes::size + stores_last + (S::collective == Collective::selects);

    // Each of a chunk's rows has its own state. A scan gains more from long runs than from wide vectors.
    static constexpr int widest = has_rows && is_across_rows ? (scans ? 4 : 8) : is_aligned ? 16 : 8;
    static constexpr int width = V == Variant::wide ? 1 : S::width < widest ? S::width : widest;
    using C = Chunk<Word, width, is_aligned>;

    static constexpr int loaded = clamped(registers<C>(typename S::Inputs{}), 2, 1000);
    static constexpr int batch = V == Variant::resident_single || V == Variant::wide ? 1
                                 : V == Variant::staged ? tile_side<width> * tile_side<width> / width / tile_threads
                                 : !has_rows            ? (loaded <= 16 && width < 16 ? 2 : 1)
                                 : is_resident          ? (has_sums ? 1 + (loaded <= 16) : clamped(36 / loaded, 1, 4))
                                 : is_aligned           ? clamped(32 / loaded, 1, scans && is_across_rows ? 8 : 4)
                                                        : clamped(32 / loaded, 1, width < 8 ? 4 : 2);
    static constexpr int max_threads = !has_rows && has_tallies<S> && V != Variant::staged && V != Variant::wide ? 512
                                       : !has_rows || is_across_rows ? 256
                                       : V == Variant::wide        ? 256
                                       : has_sums || loaded * batch > 36 || S::collective == Collective::repeats ? 512
                                                                                                                 : 1024;
};

}  // namespace opdsl
