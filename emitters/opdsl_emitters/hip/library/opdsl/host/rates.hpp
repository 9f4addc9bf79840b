// What the parts of a schedule cost.
//
// They were chosen, most of them by fitting, so that the search picks well among schedules that were timed on an
// H200, and so are no facts about hardware. Only the order of estimates matters, and one set serves every GPU.
#pragma once

namespace opdsl {

struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.3;     // Of one wave.
    double line = 0.33;           // That one access of a wave touches,
    double stored_access = 0.55;  // and the share of that if it stores.
    double stray_sector = 0.17;   // More for each beyond four times those that a workgroup would fill.
    double cached_sector = 0.27, stored_sector = 0.051, memory_sector = 0.97;
    double fetched_line = 0.51, stored_line = 2.3, partial_sector = 0.7;
    double workgroup = 98;   // To start one.
    double left_state = 40;  // For a later launch to merge.

    // Instructions of one wave, to find its chunks.
    double start = 6.2, row = 14, turn = 58, aim = 8.3;
    double flexible_aim = 16, digit = 13, end = 2.8;

    // To move one.
    double vector = 1.1, flexible_vector = 6.7, single = 17, shifted = 15;
    double each = 3.5, edge = 5.6, tested = 28, strided_test = 6, stashed = 0.84;

    // To compute, and to share totals. A state of several words counts `heavy` times.
    double element = 0.2, operation = 0.19, row_operation = 0.42, missing_element = 1.6;
    double state = 1.5, step = 3.1, crossing = 4.6, entry = 14, heavy = 3.1;
    double scan_step = 5.7, scan_entry = 5.4, column_step = 11;

    // To find a tile, and to move its patches.
    double tile = 32, patch = 31, regular_vector = 26, patch_vector = 43, patch_end = 82, padded_vector = 25;

    // To go over its rows and elements.
    double tile_row = 130, segment = 37, staged_chunk = 2.1, staged_single = 5.8;
    double staged_element = 0.63, staged_operation = 0.06, staged_access = 0.12, direct = 6.5;
    double short_row = 2.5, single_row = 0.63, short_element = 5.4;
    double column = 380, column_access = 0.31, summed_cell = 4.2;

    // The lines and the cycles of its accesses.
    double bank = 1.9, patch_line = 2.5, end_lines = 2.4, stored_end = 7.3, direct_loaded = 0.95, direct_stored = 1.3;
    double staged_sector = 1.2, partial_run = 0.27, summed_sector = 27;
    double loaded_gap = 25, stored_gap = 4.4;  // The bytes that the start of a run costs a patch.

    // Cycles that one workgroup waits.
    double memory_latency = 110, cache_latency = 250, prefetched_latency = 200, end_latency = 76, scan_latency = 900;
    double tile_latency = 400, merge_latency = 81, barrier = 8.7, own_instruction = 2.1, launch = 950;

    // The orders of the norms that add up times. The higher they are, the more those times overlap.
    double overlap = 2.3, hiding = 0.64, more_hiding = 0.047;

    double ramp = 0.18;          // The share of its first round in which a tile's phases do not overlap.
    double narrow_map = 1.04;    // How much longer a map takes on tiles if a workgroup has only 64 work-items.
    double tail = 0.22;          // The share of a round of workgroups that is lost as the last ones end.
    double wasted = 0.39;        // Of the sectors that a workgroup leaves unused, those that no other uses,
    double scattered = 0.4;      // and the same where positions are computed.
    double lone_unit = 0.2;      // The time that a unit takes when it has all memory to itself.
    double turns = 0.13;         // How much slower memory is for each doubling of the turns,
    double second_turns = 0.22;  // and if there is a second sweep.
    double run_gap = 0.46;       // The bytes that the start of a run costs a workgroup,
    double wave_gap = 8.6;       // and a wave.
    double cache_bytes = 28000;  // For each compute unit.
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
