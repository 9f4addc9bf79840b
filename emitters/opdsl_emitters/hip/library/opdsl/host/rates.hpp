// What the parts of a schedule cost.
//
// They were fitted so that the search picks well among the measured times of about 55,000 schedules of 1,400
// calls on an H200, and so are no facts about hardware. Only the order of estimates matters, and one set serves
// every GPU.
#pragma once

namespace opdsl {

struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.26;  // Of one wave.
    double line = 0.42;         // That one access of a wave touches.
    double cached_sector = 0.18, stored_sector = 0.15, memory_sector = 1.1;
    double fetched_line = 0.38, stored_line = 2.6;
    double workgroup = 130;  // To start one.
    double left_state = 10;  // For a later launch to merge.

    // Instructions of one wave, to find its chunks.
    double start = 8.2, row = 30, turn = 9.2, aim = 31;
    double flexible_aim = 39, digit = 23, end = 5.6;

    // To move one.
    double vector = 2.2, flexible_vector = 14, single = 12, shifted = 16;
    double each = 2.7, edge = 5, stashed = 1.2;

    // To compute, and to share totals. A state of several words counts `heavy` times.
    double element = 0.23, operation = 0.3, row_operation = 0.36;
    double state = 3.8, step = 1.1, crossing = 7.8, entry = 19, heavy = 3.1;
    double scan_step = 5.8, scan_entry = 5.3;

    // To find a tile, and to move its patches.
    double tile = 26, patch = 22, patch_line = 5.5, patch_vector = 38, patch_end = 120, padded_line = 19;

    // To go over its rows and elements.
    double tile_row = 240, segment = 39, staged_chunk = 2.7, staged_single = 4.3;
    double staged_element = 0.95, staged_operation = 0.25, staged_access = 0.5, direct = 11;
    double short_row = 1.9, short_element = 7.1, summed = 16, summed_cell = 9.4;

    // The lines and the cycles of its accesses.
    double bank = 1.6, end_lines = 2.4, stored_end = 2.6, direct_loaded = 0.95, direct_stored = 2.9;
    double staged_sector = 1.3, summed_sector = 14;
    double loaded_gap = 23, stored_gap = 66;  // The bytes that the start of a run costs a patch.

    // Cycles that one workgroup waits.
    double memory_latency = 47, cache_latency = 300, prefetched_latency = 58, end_latency = 64;
    double tile_latency = 950, merge_latency = 170, barrier = 8.8, own_instruction = 2, launch = 1200;

    // The orders of the norms that add up times. The higher they are, the more those times overlap.
    double overlap = 2.7, hiding = 0.69, more_hiding = 0.031;

    double tail = 0.17;          // The share of a round of workgroups that is lost as the last ones end.
    double wasted = 0.38;        // Of the sectors that a workgroup leaves unused, those that no other uses,
    double scattered = 0.27;     // and the same where positions are computed.
    double lone_unit = 0.42;     // The time that a unit takes when it has all memory to itself.
    double turns = 0.09;         // How much slower memory is for each doubling of the turns,
    double second_turns = 0.12;  // and if there is a second sweep.
    double run_gap = 1.2;        // The bytes that the start of a run costs a workgroup,
    double wave_gap = 7;         // and a wave.
    double cache_bytes = 22000;  // For each compute unit.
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
