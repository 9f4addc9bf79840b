// How a stage finds the best few of each row, and the shared memory that selections take.
#pragma once

#include "schedule.hpp"

namespace opdsl {

inline int candidate_bytes(const Stage& stage, const Schedule& schedule) {
    return stage.key_bytes == 4 && schedule.variant != Variant::wide ? 8 : 16;
}

// The least and the most work-items that should share a row.
struct TeamRange {
    i64 least, most;
};

// Chooses between rounds over a row in registers, a sieve, and a sort.
inline TeamRange choose_selection(const Loops& loops, Schedule& schedule) {
    constexpr i64 most_rounds = 64, most_sifted = 256, widest_short_team = 32;
    const i64 count = loops.count(Level::inner), wanted = loops.binding->count(loops.stage->selected);
    const i64 holders = divide_up(schedule.length, short_row_chunks(schedule.kernel->width, schedule.kernel->batch));
    if (schedule.variant != Variant::wide && count > 0 && holders <= widest_short_team && wanted <= most_rounds) {
        schedule.short_row = int(count);
        return {holders, widest_short_team};
    }
    schedule.lists_all = wanted > most_sifted || (wanted > most_rounds && wanted > count / 8);
    if (schedule.lists_all) return {1, INT32_MAX};
    // A sieve's first bar comes from one element of each member. It is cheap only if many batches follow.
    const i64 least = std::min(schedule.length, std::max<i64>(16, 2 * wanted));
    return {least, std::max(least, loops.binding->device.compute_units * 2048 / schedule.units)};
}

// Whether a team, as it was formed in the end, suits that choice.
inline bool suits_selection(const Loops& loops, const Schedule& schedule) {
    if (loops.stage->collective != Collective::selects || schedule.lists_all) return true;
    const Kernel& kernel = *schedule.kernel;
    if (schedule.short_row) return schedule.length <= schedule.team * short_row_chunks(kernel.width, kernel.batch);
    return schedule.team >= std::min(schedule.length, loops.binding->count(loops.stage->selected));
}

inline int selection_shared_bytes(const Loops& loops, const Schedule& schedule) {
    const Stage& stage = *loops.stage;
    if (stage.collective == Collective::repeats) return schedule.threads * bins_per_lane * int(sizeof(u64));
    if (stage.collective != Collective::selects || schedule.short_row || schedule.lists_all) return 0;
    const int entries = sieve_entries(int(loops.binding->count(stage.selected)), schedule.team);
    return schedule.threads / schedule.team * entries * candidate_bytes(stage, schedule);
}

}  // namespace opdsl
