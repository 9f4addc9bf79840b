// What the parts of a schedule cost.
//
// They were fitted so that the search picks well among the measured times of about 15,000 schedules on an H200,
// and so are no facts about hardware. Only the order of estimates matters, and one set serves every GPU.
#pragma once

namespace opdsl {

struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.23;    // Of one wave.
    double line = 0.4;           // That one access of a wave touches.
    double cached_sector = 0.14;
    double stored_sector = 0.19;
    double memory_sector = 1;
    double fetched_line = 0.36;
    double stored_line = 2.6;
    double workgroup = 210;        // To start one.
    double left_state = 8;      // For a later launch to merge.

    // Instructions of one wave, to find its chunks.
    double start = 6, row = 12, turn = 18, aim = 25;
    double flexible_aim = 34, digit = 26, end = 6;

    // To move one.
    double vector = 2.3, flexible_vector = 15, single = 11, shifted = 15;
    double each = 3, edge = 5.3, stashed = 1.3;

    // To compute, and to share totals. A state of several words counts `heavy` times.
    double element = 0.29, state = 3.1, step = 1.6, crossing = 10;
    double operation = 0.31, row_operation = 0.34, staged_operation = 0.26;
    double entry = 38, heavy = 3, scan_step = 6.2, scan_entry = 5.9;

    // The same for a tile in shared memory: to find it, to move its patches, and to go over its elements.
    double tile = 30, patch = 32, patch_line = 6.5, patch_vector = 38, patch_end = 82, padded_line = 19;
    double tile_row = 210, segment = 41, staged_chunk = 2.2, staged_single = 4.2, staged_element = 0.72, staged_access = 0.61;
    double short_row = 1.9, short_element = 5.9;
    double summed = 14, summed_cell = 9.1, summed_sector = 12;
    // And what its accesses cost.
    double bank = 1.9, end_lines = 2.2, direct = 13, direct_loaded = 0.88, direct_stored = 2.9, stored_end = 1.8, staged_sector = 1.3;
    double loaded_gap = 20, stored_gap = 65, tile_latency = 1000;

    // Cycles that one workgroup waits.
    double memory_latency = 43, cache_latency = 330, prefetched_latency = 64, end_latency = 66;
    double merge_latency = 190;
    double barrier = 19, own_instruction = 2.8, launch = 1400;

    // The orders of the norms that add up times. The higher they are, the more those times overlap.
    double overlap = 2.5, hiding = 0.8, more_hiding = 0.023;

    double tail = 0.18;  // Of a round of workgroups.
    double scattered = 0.27;  // As `wasted`, where positions are computed.
    double wasted = 0.31;         // Of the sectors that a workgroup leaves unused, those that no other uses.
    double lone_unit = 0.32;      // The time that a unit takes when it has all memory to itself.
    double turns = 0.1;         // How much slower memory is for each doubling of the turns,
    double second_turns = 0.13;   // and if there is a second sweep.
    double run_gap = 1.3;         // The bytes that the start of a run costs a workgroup,
    double wave_gap = 10;        // and a wave.
    double cache_bytes = 21000;   // For each compute unit.
};

constexpr Rates rates;

// The cycles of a launch, and of a stage that is too small to estimate, where the planner weighs sharing one.
constexpr double launch_cycles = 1900, small_stage_cycles = 1500;

// What one wave does, in instructions, lines and cycles.
struct Work {
    double instructions = 0, lines = 0;
    double cache = 0, memory = 0, latency = 0;
};

}  // namespace opdsl
