// Scans a team's totals of several columns.
//
// Each member has one total of each column. Through shared memory, it trades those for as many that follow on in
// one column. Lanes then exchange one state in place of several, and all that share a column are in one wave.
#pragma once

#include "reducers.hpp"

namespace opdsl {

// The first member gets the totals of them all, and each other one those of the members before it. A team has one
// member, or from 1 to 32 for each column.
template <class G, class State, int Columns>
OPDSL_DEVICE Abreast<State, Columns> scan_columns(const G& team, Abreast<State, Columns> totals, char* memory) {
    if (team.size == 1) return totals;
    struct alignas(16) Slot { Abreast<State, Columns> states; };
    const int thread = thread_index(), abreast = team.side_by_side(), runs = team.size / Columns;
    const int abreast_bits = 31 - leading_zeros(abreast), run_bits = 31 - leading_zeros(runs);
    // A gap after the slots of each run keeps neighbouring lanes to different banks.
    const auto slot_of = [&](int owner) {
        return reinterpret_cast<Slot*>(memory + (owner >> abreast_bits) / Columns * column_gap_bytes) + owner;
    };
    Slot own = {totals};
    copy_state(*slot_of(thread), own);
    team.sync();

    const int within = thread & (team.size * abreast - 1), run = within & (runs - 1), column = within >> run_bits;
    Slot* const first = slot_of(thread - within + run * Columns * abreast + column / Columns);
    const auto cell = [&](int i) -> State& { return first[i * abreast].states.of[column % Columns]; };
    State so_far[Columns];
    OPDSL_UNROLL
    for (int i = 0; i < Columns; ++i) {
        copy_state(so_far[i], cell(i));
        if (i > 0) so_far[i] = so_far[i - 1].then(so_far[i]);
    }
    State total = so_far[Columns - 1], before = scan_lanes(total, 1, runs - 1);
    copy_state(cell(0), before);
    if (run == 0) before = {};
    OPDSL_UNROLL
    for (int i = 1; i < Columns; ++i) copy_state(cell(i), before.then(so_far[i - 1]));
    team.sync();

    copy_state(own, *slot_of(thread));
    return own.states;
}

}  // namespace opdsl
