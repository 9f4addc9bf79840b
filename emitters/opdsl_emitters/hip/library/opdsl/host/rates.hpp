// What the parts of a schedule cost.
//
// They were fitted so that the search picks well among the measured times of about 58,000 schedules of 1,500
// calls on an H200, and so are no facts about hardware. Only the order of estimates matters, and one set serves
// every GPU.
#pragma once

namespace opdsl {

struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.3;  // Of one wave.
    double line = 0.34;        // That one access of a wave touches.
    double cached_sector = 0.51, stored_sector = 0.072, memory_sector = 1.1;
    double fetched_line = 0.6, stored_line = 3.2, partial_sector = 0.6;
    double workgroup = 130;  // To start one.
    double left_state = 26;  // For a later launch to merge.

    // Instructions of one wave, to find its chunks.
    double start = 6.6, row = 9.9, turn = 40, aim = 17;
    double flexible_aim = 28, digit = 21, end = 3.6;

    // To move one.
    double vector = 1.3, flexible_vector = 18, single = 23, shifted = 23;
    double each = 3.3, edge = 5.9, stashed = 0.87;

    // To compute, and to share totals. A state of several words counts `heavy` times.
    double element = 0.18, operation = 0.21, row_operation = 0.25, missing_element = 1.6;
    double state = 1.3, step = 4.8, crossing = 5.5, entry = 14, heavy = 2.7;
    double scan_step = 7.9, scan_entry = 8.2;

    // To find a tile, and to move its patches.
    double tile = 25, patch = 35, regular_vector = 30, patch_vector = 45, patch_end = 110, padded_vector = 30;

    // To go over its rows and elements.
    double tile_row = 200, segment = 50, staged_chunk = 2.3, staged_single = 3.3;
    double staged_element = 0.71, staged_operation = 0.097, staged_access = 0.31, direct = 20;
    double short_row = 1.9, single_row = 1, short_element = 4.5, summed = 47, summed_cell = 5.3;

    // The lines and the cycles of its accesses.
    double bank = 3.1, end_lines = 2.3, stored_end = 3, direct_loaded = 1.4, direct_stored = 2.7;
    double staged_sector = 1.8, summed_sector = 34;
    double loaded_gap = 13, stored_gap = 20;  // The bytes that the start of a run costs a patch.

    // Cycles that one workgroup waits.
    double memory_latency = 32, cache_latency = 130, prefetched_latency = 41, end_latency = 110;
    double tile_latency = 1200, merge_latency = 41, barrier = 4.6, own_instruction = 4.1, launch = 260;

    // The orders of the norms that add up times. The higher they are, the more those times overlap.
    double overlap = 2.6, hiding = 1.3, more_hiding = 0.021;

    double tail = 0.24;          // The share of a round of workgroups that is lost as the last ones end.
    double wasted = 0.044;       // Of the sectors that a workgroup leaves unused, those that no other uses,
    double scattered = 0.25;     // and the same where positions are computed.
    double lone_unit = 0.38;     // The time that a unit takes when it has all memory to itself.
    double turns = 0.19;         // How much slower memory is for each doubling of the turns,
    double second_turns = 0.11;  // and if there is a second sweep.
    double run_gap = 0.59;       // The bytes that the start of a run costs a workgroup,
    double wave_gap = 5.6;       // and a wave.
    double cache_bytes = 63000;  // For each compute unit.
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
