// What the parts of a schedule cost.
//
// They were fitted so that the search picks well among the measured times of about 15,000 schedules on an H200,
// and so are no facts about hardware. Only the order of estimates matters, and one set serves every GPU.
#pragma once

namespace opdsl {

struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.27;    // Of one wave.
    double line = 0.37;           // That one access of a wave touches.
    double cached_sector = 0.41;
    double stored_sector = 0.18;
    double memory_sector = 0.94;
    double fetched_line = 0.31;
    double stored_line = 2;
    double workgroup = 170;        // To start one.
    double left_state = 5;      // For a later launch to merge.

    // Instructions of one wave, to find its chunks.
    double start = 13, row = 40, turn = 12, aim = 10;
    double flexible_aim = 19, digit = 16, end = 8.6;

    // To move one.
    double vector = 7.2, flexible_vector = 10, single = 9.9, shifted = 18;
    double each = 2.6, edge = 3.7, stashed = 3.1;

    // To compute, and to share totals. A state of several words counts `heavy` times.
    double element = 1.2, state = 3, step = 1.4, crossing = 9.8;
    double operation = 0.5, row_operation = 0.5, staged_operation = 0.5, heavy_element = 1.5;
    double entry = 29, heavy = 2.3, scan_step = 5.5, scan_entry = 5.9;

    // The same for a tile in shared memory: to find it, to move its patches, and to go over its elements.
    double tile = 25, patch = 35, patch_line = 21, patch_vector = 24, patch_end = 58, padded_line = 10;
    double tile_row = 160, segment = 23, staged_chunk = 3.2, staged_single = 5.4, staged_element = 1.1, staged_access = 0.65;
    double short_row = 2.9, short_pass = 2.4, short_heavy = 1.8, short_element = 4.7;
    double summed = 2, summed_cell = 4, summed_sector = 3;
    // And what its accesses cost.
    double bank = 2.1, end_lines = 1.9, direct_lines = 40, stored_end = 1.1, staged_sector = 1.4;
    double loaded_gap = 13, stored_gap = 29, tile_latency = 230;

    // Cycles that one workgroup waits.
    double memory_latency = 230, cache_latency = 420, prefetched_latency = 130, end_latency = 82;
    double barrier = 18, own_instruction = 3.8, launch = 2900;

    // The orders of the norms that add up times. The higher they are, the more those times overlap.
    double overlap = 3.7, hiding = 0.78, more_hiding = 0.011;

    double wasted = 0.19;         // Of the sectors that a workgroup leaves unused, those that no other uses.
    double lone_unit = 0.33;      // The time that a unit takes when it has all memory to itself.
    double turns = 0.069;         // How much slower memory is for each doubling of the turns,
    double second_turns = 0.12;   // and if there is a second sweep.
    double run_gap = 2.5;         // The bytes that the start of a run costs a workgroup,
    double wave_gap = 12;        // and a wave.
    double cache_bytes = 24000;   // For each compute unit.
};

constexpr Rates rates;

// What one wave does, in instructions, lines and cycles.
struct Work {
    double instructions = 0, lines = 0;
    double cache = 0, memory = 0, latency = 0;
};

}  // namespace opdsl
