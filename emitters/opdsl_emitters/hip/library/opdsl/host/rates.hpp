// What the parts of a schedule cost.
//
// They were fitted so that the search picks well among the measured times of about 58,000 schedules of 1,500
// calls on an H200, and so are no facts about hardware. Only the order of estimates matters, and one set serves
// every GPU.
#pragma once

namespace opdsl {

struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.26;  // Of one wave.
    double line = 0.35;        // That one access of a wave touches.
    double random_line = 0.6;  // The share of that where its positions are computed.
    double cached_sector = 0.48, stored_sector = 0.072, memory_sector = 1.1;
    double fetched_line = 0.53, stored_line = 2.4, partial_sector = 0.59;
    double workgroup = 100;  // To start one.
    double left_state = 38;  // For a later launch to merge.

    // Instructions of one wave, to find its chunks.
    double start = 10, row = 12, turn = 57, aim = 10;
    double flexible_aim = 21, digit = 22, end = 3.5;

    // To move one.
    double vector = 1.3, flexible_vector = 12, single = 17, shifted = 13;
    double each = 3.2, edge = 5.9, stashed = 0.78;

    // To compute, and to share totals. A state of several words counts `heavy` times.
    double element = 0.15, operation = 0.26, row_operation = 0.25, missing_element = 2.2;
    double state = 1.4, step = 5.9, crossing = 4.3, entry = 12, heavy = 2.1;
    double scan_step = 8.7, scan_entry = 8.6;

    // To find a tile, and to move its patches.
    double tile = 25, patch = 26, regular_vector = 30, patch_vector = 39, patch_end = 100, padded_vector = 11;

    // To go over its rows and elements.
    double tile_row = 280, segment = 50, staged_chunk = 2.4, staged_single = 3.5;
    double staged_element = 0.75, staged_operation = 0.062, staged_access = 0.32, direct = 12;
    double short_row = 1.7, single_row = 0.89, short_element = 6.6, summed = 55, summed_cell = 5;

    // The lines and the cycles of its accesses.
    double bank = 1.7, end_lines = 2.3, stored_end = 3.6, direct_loaded = 1.4, direct_stored = 2.3;
    double staged_sector = 1.6, summed_sector = 37;
    double loaded_gap = 15, stored_gap = 8.7;  // The bytes that the start of a run costs a patch.

    // Cycles that one workgroup waits.
    double memory_latency = 27, cache_latency = 130, prefetched_latency = 41, end_latency = 110;
    double tile_latency = 1300, merge_latency = 32, barrier = 4.4, own_instruction = 2.9, launch = 270;

    // The orders of the norms that add up times. The higher they are, the more those times overlap.
    double overlap = 2.2, hiding = 0.77, more_hiding = 0.053;

    double tail = 0.27;          // The share of a round of workgroups that is lost as the last ones end.
    double wasted = 0.063;       // Of the sectors that a workgroup leaves unused, those that no other uses,
    double scattered = 0.25;     // and the same where positions are computed.
    double lone_unit = 0.3;     // The time that a unit takes when it has all memory to itself.
    double turns = 0.16;         // How much slower memory is for each doubling of the turns,
    double second_turns = 0.15;  // and if there is a second sweep.
    double run_gap = 0.6;       // The bytes that the start of a run costs a workgroup,
    double wave_gap = 6.2;       // and a wave.
    double cache_bytes = 41000;  // For each compute unit.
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
