// What the parts of a schedule cost.
//
// They were fitted so that the search picks well among the measured times of about 54,000 schedules of 1,900
// calls on an H200, and so are no facts about hardware. Only the order of estimates matters, and one set serves
// every GPU.
#pragma once

namespace opdsl {

struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.28;  // Of one wave.
    double line = 0.32;         // That one access of a wave touches.
    double cached_sector = 0.33, stored_sector = 0.062, memory_sector = 1;
    double fetched_line = 0.63, stored_line = 2.1, partial_sector = 0.61;
    double workgroup = 110;  // To start one.
    double left_state = 49;  // For a later launch to merge.

    // Instructions of one wave, to find its chunks.
    double start = 7, row = 26, turn = 65, aim = 7.8;
    double flexible_aim = 15, digit = 21, end = 3.2;

    // To move one.
    double vector = 0.92, flexible_vector = 9.2, single = 18, shifted = 12;
    double each = 3.2, edge = 6.1, tested = 14, stashed = 0.68;

    // To compute, and to share totals. A state of several words counts `heavy` times.
    double element = 0.12, operation = 0.22, row_operation = 0.27, missing_element = 1.9;
    double state = 1.5, step = 4.4, crossing = 3.7, entry = 14, heavy = 2.4;
    double scan_step = 6.7, scan_entry = 6.1;

    // To find a tile, and to move its patches.
    double tile = 25, patch = 26, regular_vector = 24, patch_vector = 36, patch_end = 99, padded_vector = 9.9;

    // To go over its rows and elements.
    double tile_row = 260, segment = 30, staged_chunk = 2.6, staged_single = 4.6;
    double staged_element = 0.84, staged_operation = 0.047, staged_access = 0.2, direct = 6.1;
    double short_row = 1.7, single_row = 0.76, short_element = 6.9, column = 50, column_access = 0.8, summed_cell = 4.4;

    // The lines and the cycles of its accesses.
    double bank = 1.7, end_lines = 2.4, stored_end = 5.4, direct_loaded = 0.84, direct_stored = 1.6;
    double staged_sector = 1.4, partial_run = 0.3, summed_sector = 26;
    double loaded_gap = 30, stored_gap = 4.3;  // The bytes that the start of a run costs a patch.

    // Cycles that one workgroup waits.
    double memory_latency = 21, cache_latency = 140, prefetched_latency = 42, end_latency = 95;
    double tile_latency = 1400, merge_latency = 22, barrier = 4.2, own_instruction = 2.5, launch = 260;

    // The orders of the norms that add up times. The higher they are, the more those times overlap.
    double overlap = 2.1, hiding = 0.69, more_hiding = 0.057;

    double tail = 0.25;          // The share of a round of workgroups that is lost as the last ones end.
    double wasted = 0.22;        // Of the sectors that a workgroup leaves unused, those that no other uses,
    double scattered = 0.3;      // and the same where positions are computed.
    double lone_unit = 0.21;     // The time that a unit takes when it has all memory to itself.
    double turns = 0.15;         // How much slower memory is for each doubling of the turns,
    double second_turns = 0.2;   // and if there is a second sweep.
    double run_gap = 0.57;       // The bytes that the start of a run costs a workgroup,
    double wave_gap = 9.1;       // and a wave.
    double cache_bytes = 35000;  // For each compute unit.
};

constexpr Rates rates;

// The cycles of a launch, and of a stage that is too small to estimate, where the planner weighs sharing one.
constexpr double launch_cycles = 1900, small_stage_cycles = 1500;

// Beside this, an early start saves little.
constexpr double long_launch_cycles = 30000;

// A unit of CDNA, which has the wide waves, has about half the lanes and half the bandwidth of an H200's.
constexpr double slowness(int wave_size) { return wave_size / 32.0; }

// What one wave does, in instructions, lines and cycles.
struct Work {
    double instructions = 0, lines = 0;
    double cache = 0, memory = 0, latency = 0;
};

}  // namespace opdsl
