// Walks a stage with rows over tiles in shared memory, through the functions that `rows.hpp` lists.
//
// If a tile has whole rows, its teams take them in turn. Otherwise each team has one row, and each sweep goes
// through the tiles along that. It pauses between them, so that all sweeps share the code that moves a tile.
#pragma once

#include "scanning.hpp"
#include "short_rows.hpp"

namespace opdsl {

// The order in which a workgroup visits the tiles along its rows. A sweep begins on the tile where the one before
// it ended, and so goes the other way, unless the stage `IsOneWay`.
template <bool IsOneWay>
struct Course {
    u32 held, start, goal;  // The tile at hand, and the first and the last of this sweep.
    int sweep, last_sweep;
    bool is_new;  // Whether no tile has come before.

    OPDSL_DEVICE bool has_ended(int number) const { return !is_new && number < sweep; }
    OPDSL_DEVICE bool must_wait(int number) const { return IsOneWay && number > sweep && start != goal; }
    OPDSL_DEVICE bool resumes(int number) const { return number == sweep && held != start; }
    OPDSL_DEVICE bool ends(int number) const { return held == goal && (number == sweep || start == goal); }

    OPDSL_DEVICE void advance() {
        is_new = false;
        if (held == goal) {
            ++sweep;
            if constexpr (IsOneWay) return void(held = start);
            else goal = start, start = held;
        }
        held += start < goal ? 1 : -1u;
    }
};

template <class S, class K>
class TiledRowWalk : public Hold<S, K> {
    using Base = Hold<S, K>;
    using Base::origin;
    using typename Base::Running, typename Base::Spot;
    static constexpr int last_sweep = Base::last_pass - !(K::scans || K::stores_last);

public:
    using Base::arguments, Base::exists, Base::geometry, Base::is_split, Base::last_pass, Base::part, Base::team;

    OPDSL_DEVICE explicit TiledRowWalk(const typename K::Arguments& given)
        : Base(given), tiling(given.tiling), tile(given) {}

    OPDSL_DEVICE void run(u32 first, u32 end) {
        // A scan's segments are in the order of their lanes.
        own =
            tile.segment({{}, {Mask<typename K::C>::all}}, S::is_reversed ? team.size - 1 - team.lane : team.lane);
        if constexpr (K::has_sums) column_sums().clear();
        OPDSL_ROLLED
        for (; first < end; ++first) {
            // The one outer loop of a stage with sums is that of their parts.
            home = located(Spot::start(afresh(arguments), true), K::has_sums ? block_index() : first,
                           afresh(arguments.outer), geometry.outer_rank);
            if constexpr (K::has_sums) home = located(home, first, afresh(arguments.across), geometry.across_rank);
            set_course(), aim();
            await_earlier_kernels();
            take_tiles(/*are_last=*/first + 1 == end);
        }
    }

    // Lets `visit` take the tile at hand into the state of a sweep. False if that pauses for another tile.
    template <class T, class F>
    OPDSL_DEVICE bool take_turn(int number, T& state, F visit) {
        static_assert(sizeof state <= sizeof paused);
        if (course.must_wait(number)) return false;
        if (course.resumes(number)) __builtin_memcpy(&state, paused, sizeof state);
        visit();
        __builtin_memcpy(paused, &state, sizeof state);
        return course.ends(number);
    }

    template <int Earlier, class F>
    OPDSL_DEVICE void sweep(Pass<Earlier>, bool stores, F visit) {
        // Most of a stage's work is in the sweep that stores.
        constexpr bool only_reduces = Earlier < last_pass && !S::stores_early;
        constexpr bool has_columns_too = K::has_sums && S::stores_early && Earlier + 1 == last_pass;
        if constexpr (has_columns_too) {
            if (!takes_columns_last() && !course.resumes(Earlier)) post(), barrier();
        }
        is_dirty |= stores;
        Spot first = own;
        first.move(origin.at, 1);
        constexpr bool is_light = K::is_light || (only_reduces && K::stores_last);
        if (exists()) tile.template walk<is_light>(origin, first, team.lane, team.size, visit);
        if constexpr (has_columns_too) {
            if (!takes_columns_last()) column_sums().add(tile);
        }
    }

private:
    OPDSL_DEVICE bool has_whole_rows() const { return geometry.length == 1; }
    OPDSL_DEVICE bool summarises() const { return !is_split() || geometry.pass == last_pass + K::scans; }
    // Or else it takes those of each tile during the last pass.
    OPDSL_DEVICE bool takes_columns_last() const { return K::stores_last || has_whole_rows(); }
    OPDSL_DEVICE auto column_sums() const { return ColumnSums<S, K>(arguments); }

    OPDSL_DEVICE void post() const {
        if (exists() && team.lane == 0) column_sums().post(origin.at[tile.first_side + 1], this->row[0]);
    }

    // A split row has a launch for each sweep. That begins with what the one before it read last, which the cache
    // still has.
    OPDSL_DEVICE void set_course() {
        const u32 first = part() * geometry.part_length, last = min(geometry.length, first + geometry.part_length) - 1;
        const bool is_backwards = !K::scans && is_split() && geometry.pass % 2;
        course.held = course.start = is_backwards ? last : first, course.goal = is_backwards ? first : last;
        course.sweep = is_split() ? min(geometry.pass, last_sweep) : 0;
        course.last_sweep = is_split() ? course.sweep : last_sweep, course.is_new = true;
    }

    OPDSL_DEVICE void aim() {
        const u32 turn = S::is_reversed ? geometry.length - 1 - course.held : course.held;
        tile.place(located(home, turn, afresh(arguments.inner), geometry.inner_rank));
    }

    OPDSL_DEVICE void take_tiles([[maybe_unused]] bool are_last) {
        forget_row();
        OPDSL_ROLLED
        while (true) {
            tile.load(course.is_new ? row_loads : element_loads);
            is_dirty = false;
            take_rows();
            barrier();
            const bool is_done = course.ends(course.last_sweep);
            tile.store(is_dirty ? element_stores : row_stores,
                       is_done && summarises() && part() == 0 ? patch_kinds : row_stores);
            if constexpr (K::has_sums) {
                if (is_dirty && (!has_whole_rows() || are_last))
                    column_sums().store(tile.start_in_memory(), tile.columns(), has_stored_sums);
            }
            // Without the vote, NVIDIA's compiler fears that lanes part here, and gives each a copy of all state.
            if (any_in_wave(is_done)) break;
            origin.move(tile.start().at, -1u), course.advance(), aim(), origin.move(tile.start().at, 1);
        }
        has_stored_sums = !has_whole_rows();
    }

    OPDSL_DEVICE void take_rows() {
        if (tiling.has_short_rows) walk_short_rows(arguments, tile), forget_row(), is_dirty = true;
        const bool are_posted = K::has_sums && course.resumes(last_pass);
        bool are_reduced = true;
        OPDSL_ROLLED
        for (int rows_done = 0; rows_done < tiling.rows && !are_posted; rows_done += geometry.teams) {
            if (course.is_new) begin(rows_done + team.row);
            are_reduced = reduce<0>(typename K::Passes{});
        }
        if constexpr (K::has_sums) {
            if (!are_reduced || !takes_columns_last()) return;
            if (!are_posted) barrier();
            column_sums().add(tile), is_dirty = true;
        }
    }

    // Or the compiler would keep all this in registers while it is of no use.
    OPDSL_DEVICE void forget_row() {
        origin = {}, this->unit = 0, this->row[0] = {};
        __builtin_memset(paused, 0, sizeof paused);
    }

    OPDSL_DEVICE void begin(int number) {
        origin = located(tile.start(), u32(number), afresh(tiling.row_digits), tiling.row_rank);
        if (number >= tiling.rows || !tile.has(origin)) origin.mask.bits = 0;
        this->unit = origin.at[tile.row_number];
        if (!exists()) return;
        const auto place = this->row_place();
        Inputs<typename S::RowInputs, typename Base::RowChunk> inputs;
        inputs.start(arguments, &place);
        inputs.pass(0, [&](auto... in) { S::begin(this->row[0], in...); });
    }

    // False if a sweep pauses, or if this launch ends before the row is summarised.
    template <int Number, class T, class... Later>
    OPDSL_DEVICE bool reduce(List<T, Later...>) {
        if (!course.has_ended(Number) && !Reduction<S, K, TiledRowWalk, Number, T>(*this).run()) return false;
        return reduce<Number + 1>(List<Later...>{});
    }

    template <int>
    OPDSL_DEVICE bool reduce(List<>) {
        if constexpr (K::scans) {
            if (!scan(/*stores=*/summarises())) return false;
        } else if constexpr (K::has_sums) {
            if (takes_columns_last()) post();
        } else if constexpr (K::stores_last) {
            sweep(Pass<last_pass>{}, true, [&](auto& batch) { this->store(batch); });
            if (!course.ends(last_pass)) return false;
        }
        return this->summarise(), true;
    }

    // Without `stores`, it only leaves the total of this part of the row. True once it has stored all.
    OPDSL_DEVICE bool scan(bool stores) {
        Abreast<Running, 1> carry;
        // Alone on its row, a work-item needs no totals before it stores.
        const bool is_alone = team.size == 1 && stores;
        const bool has_ended = take_turn(last_pass, carry, [&] {
            if (stores && is_split() && course.is_new) take_earlier_parts(*this, carry);
            Abreast<Running, 1> state = carry;
            if (!is_alone) {
                Abreast<Running, 1> total;
                sweep(Pass<last_pass>{}, false, [&](auto& batch) {
                    OPDSL_UNROLL
                    for (int i = 0; i < batch.width; ++i)
                        this->append(total.of[0], batch, Base::in_order(i, batch.width));
                });
                const auto before = team.scan_wave(total);
                state = team.scan_waves(total, carry).then(before);
            }
            if (!stores) return;
            const auto of_row = [&](int) -> Running& { return state.of[0]; };
            sweep(Pass<last_pass>{}, true, [&](auto& batch) { this->store_scanned(batch, of_row); });
            if (is_alone) carry.of[0] = state.of[0].settled();
        });
        if (has_ended && !stores) leave_total_of_part(*this, carry);
        return has_ended && stores;
    }

    const decltype(K::Arguments::tiling)& tiling;
    Tile<S, K> tile;
    Course</*IsOneWay=*/K::scans> course;
    u32 paused[state_bytes<S> / 4];
    bool is_dirty;  // Whether the tile at hand has elements to store.
    bool has_stored_sums = false;
    Spot home, own;  // The first tile of its rows, and this work-item's first segment of a row.
};

}  // namespace opdsl
