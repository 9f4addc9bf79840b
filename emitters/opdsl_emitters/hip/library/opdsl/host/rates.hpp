// What the parts of a schedule cost.
//
// They were fitted so that the search picks well among the measured times of about 55,000 schedules of 1,400
// calls on an H200, and so are no facts about hardware. Only the order of estimates matters, and one set serves
// every GPU.
#pragma once

namespace opdsl {

struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.29;  // Of one wave.
    double line = 0.45;         // That one access of a wave touches.
    double cached_sector = 0.21, stored_sector = 0.17, memory_sector = 1.3;
    double fetched_line = 0.44, stored_line = 2.7;
    double workgroup = 120;   // To start one.
    double left_state = 9.4;  // For a later launch to merge.

    // Instructions of one wave, to find its chunks.
    double start = 10, row = 40, turn = 6.6, aim = 28;
    double flexible_aim = 37, digit = 20, end = 5.2;

    // To move one.
    double vector = 2.1, flexible_vector = 14, single = 12, shifted = 16;
    double each = 2.7, edge = 4.8, stashed = 1.1;

    // To compute, and to share totals. A state of several words counts `heavy` times.
    double element = 0.19, operation = 0.27, row_operation = 0.37;
    double state = 3.8, step = 1, crossing = 7.4, entry = 20, heavy = 3.3;
    double scan_step = 5.5, scan_entry = 5.1;

    // To find a tile, and to move its patches.
    double tile = 26, patch = 24, patch_line = 6.6, patch_vector = 38, patch_end = 140, padded_line = 19;

    // To go over its rows and elements.
    double tile_row = 200, segment = 33, staged_chunk = 3.2, staged_single = 4.1;
    double staged_element = 1.2, staged_operation = 0.3, staged_access = 0.45, direct = 13;
    double short_row = 2, short_element = 8.2, summed = 20, summed_cell = 8.4;

    // The lines and the cycles of its accesses.
    double bank = 1.5, end_lines = 2.4, stored_end = 2.9, direct_loaded = 0.95, direct_stored = 3;
    double staged_sector = 1.4, summed_sector = 15;
    double loaded_gap = 26, stored_gap = 49;  // The bytes that the start of a run costs a patch.

    // Cycles that one workgroup waits.
    double memory_latency = 48, cache_latency = 290, prefetched_latency = 51, end_latency = 61;
    double tile_latency = 1100, merge_latency = 170, barrier = 6.3, own_instruction = 2.5, launch = 1200;

    // The orders of the norms that add up times. The higher they are, the more those times overlap.
    double overlap = 2.5, hiding = 0.8, more_hiding = 0.044;

    double tail = 0.15;          // The share of a round of workgroups that is lost as the last ones end.
    double wasted = 0.39;        // Of the sectors that a workgroup leaves unused, those that no other uses,
    double scattered = 0.25;     // and the same where positions are computed.
    double lone_unit = 0.4;      // The time that a unit takes when it has all memory to itself.
    double turns = 0.087;        // How much slower memory is for each doubling of the turns,
    double second_turns = 0.1;   // and if there is a second sweep.
    double run_gap = 1;          // The bytes that the start of a run costs a workgroup,
    double wave_gap = 6.2;       // and a wave.
    double cache_bytes = 22000;  // For each compute unit.
};

constexpr Rates rates;

// The cycles of a launch, and of a stage that is too small to estimate, where the planner weighs sharing one.
constexpr double launch_cycles = 1900, small_stage_cycles = 1500;

// A unit of CDNA, which has the wide waves, has about half the lanes and half the bandwidth of an H200's.
constexpr double slowness(int wave_size) { return wave_size / 32.0; }

// What one wave does, in instructions, lines and cycles.
struct Work {
    double instructions = 0, lines = 0;
    double cache = 0, memory = 0, latency = 0;
};

}  // namespace opdsl
