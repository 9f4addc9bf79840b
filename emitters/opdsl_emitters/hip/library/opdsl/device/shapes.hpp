// What each variant of a stage's kernel holds in registers.
#pragma once

#include "inputs.hpp"
#include "outputs.hpp"
#include "scans.hpp"

namespace opdsl {

// An instance derives one struct from this for each stage, and overrides what that has.
struct StageDefaults {
    static constexpr AxisSet inner = 0, across = 0, parts_axis = 0, selected = 0, short_axes = 0;
    static constexpr int inner_rank = 0, across_rank = 0, row_work = 0, repeated_work = 0, longest_extent = 0;
    static constexpr int anchor = 0, anchor_bytes = 1, broadcast = -1, group_count = 0;
    static constexpr bool is_vector_across_rows = false;  // Whether the declared fastest axis is an outer one.
    static constexpr bool is_reversed = false;            // Whether its scans start from the end.
    static constexpr bool stores_early = false;           // Whether it stores elements during the last pass.
    static constexpr bool is_minor = false;               // Whether it is a small part of its launch's work.
    static constexpr bool has_long_window = false;        // Whether one of its windows has many taps.
    static constexpr bool may_sort = false;               // Whether its selection may want more than a few.
    static constexpr bool counts_few = false;             // Whether its `cutoff` is likely to be near the top.
    static constexpr Collective collective = Collective::none;
    static constexpr Formulas formulas = nullptr;
    struct Row {};
    using RowInputs = List<>;
    using RowOutputs = List<>;
    using Inputs = List<>;
    using Outputs = List<>;
    using Sums = List<>;        // Partial sums across rows.
    using Ranked = List<>;      // What a selection stores for each rank,
    using RankInputs = List<>;  // and what that takes beside the position.
    template <class Word> using Passes = List<>;
    using Running = Scans<>;
    template <class Word> using FinalPass = void;  // The reducers that take the values of its scans.
    using Selected = void;  // The type of the values that a selection orders, or the widest that a `cutoff` does.
};

template <int Number> struct Pass {};

// The registers that the load of one chunk fills while it is under way.
template <class O, class C>
constexpr int registers_of() {
    constexpr int bytes = sizeof(typename O::Element);
    constexpr int count = O::members * (way<O, C> == Way::single && !O::positions_vary ? 1 : C::width);
    constexpr int packed = (count * bytes + 3) / 4, unpacked = bytes > 4 ? packed : count;
    constexpr bool gathers_apart = Addressing<O>::computed > 0 && (!C::is_aligned || O::positions_vary);
    // Unless a chunk is aligned, each of its elements may need a counter and a draw of its own.
    if (O::role == Role::state && !C::is_aligned) return 2 * C::width;
    if (O::role != Role::load || way<O, C> == Way::tap) return 0;
    if constexpr (way<O, C> == Way::window)
        return packed * (O::tap_step + Loaded<O, C>::chunks) + Loaded<O, C>::singles;
    if (straddles<O, C>) return 2 * unpacked;
    if (gathers_apart || way<O, C> == Way::each || way<O, C> == Way::single || way<O, C> == Way::staged)
        return unpacked;
    if (way<O, C> == Way::vector) return packed;
    return may_be_apart<O, C> || bytes != 2 ? unpacked : packed + 1;
}

template <class C, class... Operands>
constexpr int registers(List<Operands...>, [[maybe_unused]] int which = Which::all) {
    return (0 + ... +
            (which & (Operands::is_shared ? Which::shared : Which::kept) ? registers_of<Operands, C>() : 0));
}

template <class... Operands>
constexpr int count_draws(List<Operands...>) { return (0 + ... + (Operands::role == Role::state)); }

template <class... Operands>
constexpr int count_f16(List<Operands...>) { return (0 + ... + same<typename Operands::Element, f16>); }

template <class C, class... Operands>
constexpr bool any_runs_down(List<Operands...>) { return (false || ... || (way<Operands, C> == Way::down)); }

template <class T> constexpr int size_or_zero = sizeof(T);
template <> inline constexpr int size_or_zero<void> = 0;

template <class... Passes>
constexpr int largest_state(List<Passes...>) {
    int most = 0;
    ((most = size_or_zero<Passes> > most ? size_or_zero<Passes> : most), ...);
    return most;
}

template <class... Passes>
constexpr bool are_plain(List<Passes...>) { return (true && ... && Passes::is_plain); }

template <class... Passes>
constexpr bool take_positions(List<Passes...>) { return (false || ... || Passes::takes_positions); }

// Among the first so many.
template <class... Passes>
constexpr int count_cutoffs(List<Passes...>, [[maybe_unused]] int passes = sizeof...(Passes)) {
    int count = 0;
    ((count += passes-- > 0 && Passes::repeats), ...);
    return count;
}

template <class... A, class... B, class... C, class... D>
List<A..., B..., C..., D...> joined(List<A...>, List<B...>, List<C...>, List<D...>);

// The operands that a tile may hold.
template <class S>
using Tiled = decltype(joined(typename S::RowInputs{}, typename S::Inputs{}, typename S::Outputs{},
                              typename S::RowOutputs{}));

template <class... Operands>
constexpr int count_staged(List<Operands...>) { return (0 + ... + Addressing<Operands>::is_staged); }

template <class... Operands>
constexpr int count_patches(List<Operands...>) { return (0 + ... + Addressing<Operands>::needs_patch); }

constexpr int clamped(int number, int low, int high) {
    return number < low ? low : number > high ? high : number;
}

template <class S> constexpr int patch_room = clamped(count_patches(Tiled<S>{}), 1, max_patches);

// The room for one of a row's states, whichever variant leaves it.
template <class S>
constexpr int state_bytes = [] {
    const int of_scans = largest_state(List<typename S::Running, typename S::template FinalPass<u64>>{});
    const int most = clamped(largest_state(typename S::template Passes<u64>{}), of_scans, 1 << 20);
    return most <= 4 ? 4 : (most + 15) & ~15;
}();

constexpr Lie lie_of(Variant variant) {
    if (variant <= Variant::resident) return Lie::declared;
    if (variant == Variant::flat) return Lie::flat;
    if (variant == Variant::ragged) return Lie::whole;
    if (variant == Variant::staged) return Lie::staged;
    return variant == Variant::strided || variant == Variant::lone ? Lie::apart : Lie::any;
}

template <class S, Variant V>
struct Shape {
    using Word = Choose<V == Variant::wide, u64, u32>;
    static constexpr int views = Chunk<Word, 1, lie_of(V)>::template views<S>;
    using Plain = opdsl::Arguments<Word, S::argument_count, views, S::inner_rank, S::outer_rank, S::across_rank>;
    using Arguments = Choose<V == Variant::staged, TiledArguments<Plain, views, patch_room<S>>, Plain>;
    using Passes = typename S::template Passes<Word>;
    using FinalPass = typename S::template FinalPass<Word>;

    static constexpr bool has_rows = S::inner != 0, has_sums = S::Sums::size > 0;
    static constexpr bool scans = S::Running::size > 0, reduces_scans = !same<FinalPass, void>;
    static constexpr int pass_count = Passes::size + scans + reduces_scans;
    static constexpr bool selects = S::collective == Collective::selects;
    static constexpr bool repeats = S::collective == Collective::repeats;
    static constexpr bool pools = V == Variant::pooled;
    static constexpr bool is_aligned = V <= Variant::resident;
    // A work-item has all its chunks of a row at once. Partial sums stay in registers beside them.
    static constexpr bool is_resident = V == Variant::resident || (has_sums && V != Variant::staged);
    static constexpr bool stores_by_columns = has_sums && V == Variant::staged;
    static constexpr bool carries = V == Variant::resident && S::repeated_work > 0;
    static constexpr bool may_split = V != Variant::resident;
    static constexpr bool is_across_rows =
        !has_rows || V == Variant::flexible_columns || (is_aligned && S::is_vector_across_rows);
    static constexpr bool has_columns = has_rows && is_across_rows;
    using Team = opdsl::Team</*MayLieAbreast=*/(has_columns || V >= Variant::flexible)>;
    static constexpr bool stores_last = S::Outputs::size + S::Sums::size > 0 && !S::stores_early;
    static constexpr int sweeps = Passes::size + (stores_last || scans) + selects;
    static constexpr int draws = count_draws(typename S::Inputs{});

    // Each of a chunk's rows has its own state, and all but plain ones cost much to share.
    static constexpr bool is_plain = !scans && are_plain(Passes{});
    static constexpr int width = [] {
        if (V == Variant::wide || S::is_minor) return 1;
        if (V == Variant::strided) return 8;
        // Each tap then has a chunk of its own, with code for every way to move it.
        if (S::has_long_window && lie_of(V) == Lie::any) return 2;
        if (V == Variant::staged) return tile_chunk;
        if (V == Variant::lone) return 4;
        if (has_columns && draws) return 2;  // Each row has its keys.
        if (has_columns) return clamped(S::width, 1, is_plain && sizeof(typename S::Row) <= 32 ? 8 : 4);
        return is_aligned ? clamped(S::width, 1, 16) : clamped(S::width, 2, 8);
    }();
    static constexpr int rows = has_columns ? width : 1;
    using C = Chunk<Word, width, lie_of(V)>;
    static constexpr bool transposes = any_runs_down<C>(typename S::Outputs{});

    // One by one, a whole batch's weights would take too many registers, and so each chunk loads its own.
    static constexpr bool loads_weights_late = (V == Variant::flexible || pools) && has_rows && !scans && !selects;
    static constexpr int weights = registers<C>(typename S::Inputs{}, Which::shared);
    // A carried value takes the place of what it is computed from.
    static constexpr int own = clamped(registers<C>(typename S::Inputs{}, Which::kept), carries * width, 1000);
    static constexpr int loaded = clamped(own + !loads_weights_late * weights, 2, 1000);
    // Beside partial sums, there are too few registers for a second row of these.
    static constexpr bool is_heavy = is_aligned && own > 8;

    // A scan has few workgroups with many turns, and would wait for memory in each. Along a row, a large state is
    // better off with those registers for a longer batch, since lanes exchange it once in a turn.
    static constexpr bool loads_next_turn =
        scans && is_aligned && Passes::size == 0 && (has_columns || sizeof(typename S::Running) <= 8);
    // Of a chunk. A scan takes each term twice, and the compiler keeps those that cost more than a shift.
    static constexpr int held_terms = width * (S::work >= 10 ? 2 : S::work >= 5 || count_f16(typename S::Inputs{}) > 1);

    // Whether an element of a tile takes few instructions.
    static constexpr bool is_light = S::work + 2 * count_staged(Tiled<S>{}) <= 12;

    static constexpr int batch = [] {
        if (V == Variant::wide || V == Variant::staged || (S::is_minor && has_rows)) return 1;
        // A map that tallies has few workgroups, and each needs more loads under way.
        if (!has_rows && has_tallies<S> && is_aligned && loaded <= 4 && width <= 8) return 4;
        if (!has_rows) return loaded <= 16 && width < 16 ? 2 : 1;
        if (has_sums && is_aligned && loaded <= 4 && S::Sums::size == 1) return 4;
        if (has_sums) return loaded <= (is_aligned ? 24 : 16) ? 2 : 1;
        if (transposes) return loaded <= 5 ? 8 : loaded <= 10 ? 4 : 2;
        // Past 12 elements, comparing all pairs takes longer than drawing in rounds.
        if (V == Variant::lone) return clamped(32 / loaded, 1, 3);
        if (selects && (is_resident || V == Variant::flexible))
            return short_row_chunks(S::collective, width, clamped(36 / loaded, 1, 4));
        // Draws take long enough to hide the loads of two chunks, and so does a long body.
        const bool is_slow = draws || (S::collective == Collective::reduces && S::work >= 32 && loaded <= 18);
        // With several draws for each element, clang would not unroll a longer batch.
        if (is_aligned && !has_columns && (sweeps == 1 ? is_slow : draws > 1)) return 2;
        if (V == Variant::flexible && scans && sweeps == 1 && loaded <= 8) return 4;
        // Each chunk has code for every way to move it, in every sweep.
        if (pools || (V == Variant::flexible && (scans || (sweeps > 1 && !repeats && !selects))))
            return loaded <= 18 ? 2 : 1;
        if (loads_next_turn && has_columns) return clamped(80 / (loaded + own + held_terms) & -2, 1, 8);
        if (loads_next_turn) return loaded <= 4 ? 4 : loaded <= 16 ? 2 : 1;
        if (has_columns && !is_plain) return clamped(32 / loaded, 1, take_positions(Passes{}) && width > 2 ? 4 : 8);
        return clamped((V == Variant::ragged ? 40 : 36) / loaded, 1, 4);
    }();

    static constexpr int registers_in_all = [] {
        const int loads = batch * loaded + loads_weights_late * weights;
        const int next_row = has_sums && is_resident ? !is_heavy * batch * own + (S::Outputs::size ? 24 : 12) : 0;
        const int next_turn = loads_next_turn * batch * own;
        const int of_chunks = V == Variant::ragged ? 8 : 3 * batch;
        const int of_tile = has_rows ? 16 + 3 * views : 14 + views;
        const int of_columns = has_columns && !is_plain && !scans ? 2 * batch : 0;
        const int places = is_aligned || S::is_minor ? of_columns : V == Variant::staged ? of_tile : 8 + of_chunks;
        const int of_scans = (3 - has_columns) * scans * int(sizeof(typename S::Running)) + size_or_zero<FinalPass>;
        const int state_bytes = largest_state(Passes{}) + of_scans;
        const int row_bytes = has_columns ? sizeof(typename S::Row) : 0;  // It takes the place of the states.
        const int states = rows * (repeats || selects ? 16 : clamped(row_bytes, state_bytes, 1 << 20) / 4);
        const int of_row = has_columns ? 0 : clamped(int(sizeof(typename S::Row)) / 4 - 4, 0, 64);
        const int sums = batch * width * S::Sums::size, transposed = transposes * batch * width / 4;
        const int terms = loads_next_turn ? batch * held_terms + 8 : scans * batch * width;
        const int of_draws = 12 * (is_aligned && draws);
        const int of_body = !has_rows ? 0 : of_draws + 40 * (S::work >= 96);
        const int of_sieve = 8 * (selects && !is_resident);
        const int all_else = 24;
        return loads + next_row + next_turn + places + states + of_row + of_sieve + sums + transposed + terms +
               of_body + all_else;
    }();

    // For AMD, clang holds far more of a long body's values than that, and would spill them to scratch memory.
#if defined(__HIP__)
    static constexpr bool orders_vectors = (repeats && is_aligned) || (selects && V == Variant::aligned);
    static constexpr int threads_without_scratch = S::work >= 96 ? 256 : S::work >= 18 || orders_vectors ? 512 : 1024;
#else
    static constexpr int threads_without_scratch = 1024;
#endif

    // The compiler keeps to the registers that so many work-items can have.
    static constexpr int max_threads = clamped([] {
        if (V == Variant::wide) return 256;
        if (has_sums && is_resident) return 512;
        if (registers_in_all <= 64) return has_rows || !is_aligned ? 1024 : 512;
        if (registers_in_all <= 84) return 768;
        return registers_in_all <= 140 || !(is_across_rows || S::has_long_window) ? 512 : 256;
    }(), 1, threads_without_scratch);
};

}  // namespace opdsl
