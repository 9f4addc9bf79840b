// What the parts of a schedule cost.
//
// They were fitted so that the search picks well among the measured times of about 57,000 schedules of 2,400 calls
// on an H200, and so are no facts about hardware. Only the order of estimates matters, and one set serves every GPU.
#pragma once

namespace opdsl {

struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.31;    // Of one wave.
    double line = 0.34;           // That one access of a wave touches,
    double stored_access = 0.32;  // and the share of that if it stores.
    double stray_sector = 0.26;   // More for each beyond four times those that a workgroup would fill.
    double cached_sector = 0.24, stored_sector = 0.046, memory_sector = 0.95;
    double fetched_line = 0.45, stored_line = 2.4, partial_sector = 0.75;
    double workgroup = 92;   // To start one.
    double left_state = 13;  // For a later launch to merge.

    // Instructions of one wave, to find its chunks.
    double start = 5.8, row = 8.4, turn = 54, aim = 8.6;
    double flexible_aim = 16, digit = 9.3, end = 2.6;

    // To move one.
    double vector = 1.2, flexible_vector = 5.5, single = 16, shifted = 16;
    double each = 3.6, edge = 5.4, tested = 35, stashed = 0.92;

    // To compute, and to share totals. A state of several words counts `heavy` times.
    double element = 0.24, operation = 0.18, row_operation = 0.5, missing_element = 1.4;
    double state = 1.5, step = 2.5, crossing = 5.1, entry = 14, heavy = 3.4;
    double scan_step = 5.2, scan_entry = 5;

    // To find a tile, and to move its patches.
    double tile = 35, patch = 33, regular_vector = 27, patch_vector = 47, patch_end = 73, padded_vector = 32;

    // To go over its rows and elements.
    double tile_row = 120, segment = 41, staged_chunk = 1.8, staged_single = 6.4;
    double staged_element = 0.52, staged_operation = 0.067, staged_access = 0.081, direct = 6.7;
    double short_row = 2.9, single_row = 0.56, short_element = 4.6;
    double column = 94, column_access = 0.31, summed_cell = 4.1;

    // The lines and the cycles of its accesses.
    double bank = 2, end_lines = 2.4, stored_end = 8.3, direct_loaded = 1, direct_stored = 1.1;
    double staged_sector = 1.1, partial_run = 0.41, summed_sector = 27;
    double loaded_gap = 22, stored_gap = 4.5;  // The bytes that the start of a run costs a patch.

    // Cycles that one workgroup waits.
    double memory_latency = 150, cache_latency = 310, prefetched_latency = 100, end_latency = 67;
    double tile_latency = 310, merge_latency = 110, barrier = 11, own_instruction = 1.9, launch = 1300;

    // The orders of the norms that add up times. The higher they are, the more those times overlap.
    double overlap = 2.4, hiding = 0.61, more_hiding = 0.042;

    double ramp = 0.27;          // The share of its first round in which a tile's phases do not overlap.
    double tail = 0.28;          // The share of a round of workgroups that is lost as the last ones end.
    double wasted = 0.48;        // Of the sectors that a workgroup leaves unused, those that no other uses,
    double scattered = 0.23;     // and the same where positions are computed.
    double lone_unit = 0.2;      // The time that a unit takes when it has all memory to itself.
    double turns = 0.12;         // How much slower memory is for each doubling of the turns,
    double second_turns = 0.23;  // and if there is a second sweep.
    double run_gap = 0.41;       // The bytes that the start of a run costs a workgroup,
    double wave_gap = 8.4;       // and a wave.
    double cache_bytes = 24000;  // For each compute unit.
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
