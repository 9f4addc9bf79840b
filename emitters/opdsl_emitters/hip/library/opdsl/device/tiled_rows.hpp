// Walks a stage with rows over tiles in shared memory, through the functions that `rows.hpp` lists.
//
// If a tile has whole rows, its teams take them in turn. Otherwise each team has one row, and each sweep goes
// through the tiles along that.
#pragma once

#include "scanning.hpp"
#include "short_rows.hpp"

namespace opdsl {

template <class S, class K>
class TiledRowWalk : public Hold<S, K> {
    using Base = Hold<S, K>;
    using Base::origin;
    using typename Base::Running, typename Base::Spot;

public:
    using Base::arguments, Base::exists, Base::geometry, Base::is_split, Base::last_pass, Base::part, Base::team;

    OPDSL_DEVICE explicit TiledRowWalk(const typename K::Arguments& given)
        : Base(given), tiling(given.tiling), tile(given), first_turn(part() * geometry.part_length),
          last_turn(min(geometry.length, first_turn + geometry.part_length) - 1) {}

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
            // A later launch begins with what the one before it read last, which the cache still has.
            aim(!K::scans && is_split() && geometry.pass % 2 ? last_turn : first_turn);
            await_earlier_kernels();
            tile.load(row_loads);
            bool has_summary = false;
            if (tiling.has_short_rows) walk_short_rows(arguments, tile), has_summary = is_dirty = true;
            OPDSL_ROLLED
            for (int rows_done = 0; rows_done < tiling.rows; rows_done += geometry.teams) {
                begin(rows_done + team.row);
                has_summary = reduce<0>(typename K::Passes{});
            }
            if constexpr (K::has_sums) {
                if (has_summary && takes_columns_last()) barrier(), store_by_columns();
            }
            barrier();
            tile.store(is_dirty ? element_stores : row_stores,
                       has_summary && part() == 0 ? patch_kinds : row_stores);
            if constexpr (K::has_sums) {
                if (is_dirty && (!has_whole_rows() || first + 1 == end)) store_sums();
                has_stored_sums = !has_whole_rows();
            }
            is_dirty = false;
        }
    }

    template <int Earlier, class F>
    OPDSL_DEVICE void sweep(Pass<Earlier>, bool stores, F visit) {
        // Most of a stage's work is in the sweep that stores.
        constexpr bool only_reduces = Earlier < last_pass && !S::stores_early;
        constexpr bool has_columns_too = K::has_sums && S::stores_early && Earlier + 1 == last_pass;
        if constexpr (has_columns_too) {
            if (!takes_columns_last()) post(), barrier();
        }
        for_each_turn(stores, [&] {
            walk<K::is_light || (only_reduces && K::stores_last)>(visit);
            if constexpr (has_columns_too) {
                if (!takes_columns_last()) column_sums().add(tile);
            }
        });
    }

private:
    OPDSL_DEVICE bool has_whole_rows() const { return geometry.length == 1; }
    // Or else it takes those of each tile during the last pass.
    OPDSL_DEVICE bool takes_columns_last() const { return K::stores_last || has_whole_rows(); }
    OPDSL_DEVICE auto column_sums() const { return ColumnSums<S, K>(arguments); }

    OPDSL_DEVICE void post() const {
        if (exists() && team.lane == 0) column_sums().post(origin.at[tile.first_side + 1], this->row[0]);
    }

    OPDSL_DEVICE void store_by_columns() {
        if constexpr (K::stores_last) for_each_turn(true, [&] { column_sums().add(tile); });
        else column_sums().add(tile);
    }

    OPDSL_DEVICE void store_sums() const {
        column_sums().store(tile.start_in_memory(), tile.columns(), has_stored_sums);
    }

    OPDSL_DEVICE void aim(u32 turn) {
        held = turn;
        tile.place(located(home, S::is_reversed ? geometry.length - 1 - turn : turn, afresh(arguments.inner),
                           geometry.inner_rank));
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

    template <class F>
    OPDSL_DEVICE void for_each_turn(bool stores, F visit) {
        const bool is_backwards = !K::scans && held == last_turn;
        u32 turn = is_backwards ? last_turn : first_turn;
        OPDSL_ROLLED
        while (true) {
            if (turn != held) move_to(turn, /*may_be_dirty=*/stores || S::stores_early);
            is_dirty |= stores;
            visit();
            if (turn == (is_backwards ? first_turn : last_turn)) return;
            turn += is_backwards ? -1u : 1;
        }
    }

    OPDSL_DEVICE void move_to(u32 turn, bool may_be_dirty) {
        barrier();
        if (may_be_dirty && is_dirty) {
            if constexpr (S::Outputs::size > 0) tile.store(element_stores, row_stores);
            if constexpr (K::has_sums) store_sums();
        }
        origin.move(tile.start().at, -1u), aim(turn), origin.move(tile.start().at, 1);
        tile.load(element_loads);
        is_dirty = false;
    }

    template <bool IsLight = K::is_light, class F>
    OPDSL_DEVICE void walk(F visit) const {
        Spot first = own;
        first.move(origin.at, 1);
        if (exists()) tile.template walk<IsLight>(origin, first, team.lane, team.size, visit);
    }

    // False if this launch ends before the row is summarised.
    template <int Number, class T, class... Later>
    OPDSL_DEVICE bool reduce(List<T, Later...>) {
        return Reduction<S, K, TiledRowWalk, Number, T>(*this).run() && reduce<Number + 1>(List<Later...>{});
    }

    template <int>
    OPDSL_DEVICE bool reduce(List<>) {
        const bool is_first_half = K::scans && is_split() && geometry.pass == last_pass;
        if constexpr (K::scans) {
            scan(!is_first_half);
        } else if constexpr (K::has_sums) {
            if (takes_columns_last()) post();
        } else if constexpr (K::stores_last) {
            sweep(Pass<last_pass>{}, true, [&](auto& batch) { this->store(batch); });
        }
        if (!is_first_half) this->summarise();
        return !is_first_half;
    }

    // Without `stores`, it only leaves the total of this part of the row.
    OPDSL_DEVICE void scan(bool stores) {
        Abreast<Running, 1> carry;
        if (stores && is_split()) take_earlier_parts(*this, carry);
        // Alone on its row, a work-item needs no totals before it stores.
        const bool is_alone = team.size == 1 && stores;
        for_each_turn(stores, [&] {
            Abreast<Running, 1> state = carry;
            if (!is_alone) {
                Abreast<Running, 1> total;
                walk([&](auto& batch) {
                    OPDSL_UNROLL
                    for (int i = 0; i < batch.width; ++i)
                        this->append(total.of[0], batch, Base::in_order(i, batch.width));
                });
                const auto before = team.scan_wave(total);
                state = team.scan_waves(total, carry).then(before);
            }
            if (!stores) return;
            walk([&](auto& batch) {
                this->store(batch, [&](int, int element) {
                    const Running before = state.of[0];
                    return Both<Running, Running>{before, this->append(state.of[0], batch, element)};
                });
            });
            if (is_alone) carry = state;
        });
        if (!stores) this->leave(last_pass, part(), carry.of);
    }

    const decltype(K::Arguments::tiling)& tiling;
    Tile<S, K> tile;
    const u32 first_turn, last_turn;  // Its tiles along the row.
    u32 held;
    bool is_dirty = false;  // Whether that tile has elements to store.
    bool has_stored_sums = false;
    Spot home, own;  // The first tile of its rows, and this work-item's first segment of a row.
};

}  // namespace opdsl
