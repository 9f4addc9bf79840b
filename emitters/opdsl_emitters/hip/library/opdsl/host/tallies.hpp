// Plans the tables in shared memory that collect atomic additions. `device/tallies.hpp` uses them.
#pragma once

#include "schedule.hpp"

namespace opdsl {

struct Tally {
    i64 mirrored = 0;  // The lowest address of the tensor.
    int start = 0, slots = 0;
    int copies = 0;  // 0 unless it mirrors the tensor.
};

inline bool is_tallied(const Loops& loops, int o) {
    return loops.operand(o).update == Update::add_atomically && loops.is_accessed(o);
}

inline double additions(const Loops& loops, int o) {
    const bool is_once = loops.stage->inner && !loops.operand(o).is_per_element;
    return is_once ? double(loops.rows()) : loops.elements();
}

// The table of an operand, within the room that the schedule gives to each.
inline Tally tally_of(const Loops& loops, const Schedule& schedule, int o) {
    const Operand& operand = loops.operand(o);
    const Memory& memory = loops.binding->memory[operand.source];
    Tally tally;
    tally.start = schedule.tally_start;
    for (int earlier = 0; earlier < o; ++earlier)
        tally.start += is_tallied(loops, earlier) * schedule.tally_room;

    double below = 0, span = 1;
    for (int slot = 0; slot < loops.binding->slot_count; ++slot) {
        const double reach =
            double(memory.strides[slot]) * double(std::max<i64>(0, loops.binding->sizes[slot] - 1));
        below += std::max(0.0, -reach), span += std::abs(reach);
    }
    const double own_additions = additions(loops, o) / double(schedule.blocks);
    const int room = schedule.tally_room / operand.bytes - int(spare_tally_slots);
    if (span <= room) {
        tally.mirrored = memory.address - i64(below) * operand.bytes, tally.slots = int(span);
        // Each copy must be cleared and read, and 32 give every lane a bank of its own.
        const double most = std::min({32.0, room / span, own_additions / 4 / span});
        for (tally.copies = 1; 2 * tally.copies <= most;) tally.copies *= 2;
    } else if (schedule.tally_room) {
        tally.slots = 1 << (31 - __builtin_clz(schedule.tally_room / 16));  // Each has an address and a sum.
    }
    return tally;
}

inline std::string describe_tally(const Loops& loops, const Schedule& schedule, int o) {
    if (!is_tallied(loops, o)) return "";
    const Tally tally = tally_of(loops, schedule, o);
    if (tally.copies)
        return join(", added up in ", tally.copies, tally.copies > 1 ? " copies" : " copy",
                    " in shared memory");
    return join(", added atomically",
                tally.slots ? join(", with ", tally.slots, " elements cached in shared memory") : "");
}

// Gives the atomic stores of a finished schedule their tables, and its workgroups work that pays for them.
inline void plan_tallies(const Loops& loops, Schedule& schedule, bool may_resize) {
    constexpr int bytes_per_thread = 64, least_additions = 4096, elements_per_addition = 1024;
    const Stage& stage = *loops.stage;
    const Device& device = loops.binding->device;
    int count = 0, last = 0;
    double most = 0;
    for (int o = 0; o < stage.operand_count; ++o) {
        if (is_tallied(loops, o)) ++count, last = o, most = std::max(most, additions(loops, o));
    }
    if (most < least_additions / 8 || most * elements_per_addition < loops.elements()) return;

    if (may_resize && !stage.inner && !schedule.is_staged())
        schedule.threads = std::min(512, schedule.kernel->max_threads);
    schedule.tally_start = int(round_up(schedule.shared_bytes, 16));
    const int wanted_room = schedule.threads * bytes_per_thread + spare_tally_slots * 8;
    const int room = std::min(wanted_room, device.shared_bytes / 2 - schedule.tally_start);
    schedule.tally_room = std::max(0, room) / count / 16 * 16;

    if (schedule.parts == 1 && !stage.across) {
        // A mirror serves any number of additions, so one round of workgroups takes them all.
        const Tally tally = tally_of(loops, schedule, last);
        const i64 resident =
            device.compute_units * std::max(1, (stage.inner ? 2048 : 1024) / schedule.threads);
        double blocks = double(tally.copies ? resident : device.max_blocks);
        if (!stage.inner)
            blocks = std::min(blocks, std::ceil(most / std::max(least_additions, 2 * tally.slots)));
        const i64 at_once = stage.inner || schedule.is_staged() ? schedule.units_at_once(stage) : schedule.threads;
        const i64 wanted = divide_up(schedule.units, i64(blocks));
        schedule.units_per_block = std::max(schedule.units_per_block, round_up(wanted, at_once));
        schedule.blocks = divide_up(schedule.units, schedule.units_per_block);
    }
    schedule.shared_bytes = schedule.tally_start + count * schedule.tally_room;
}

}  // namespace opdsl
