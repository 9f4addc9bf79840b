// What the parts of a schedule cost.
//
// They were fitted so that the search picks well among the measured times of about 15,000 schedules on an H200,
// and so are no facts about hardware. Only the order of estimates matters, and one set serves every GPU.
#pragma once

namespace opdsl {

struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.49;    // Of one wave.
    double line = 0.47;           // That one access of a wave touches.
    double cached_sector = 0.69;
    double stored_sector = 0.19;
    double memory_sector = 1.6;
    double fetched_line = 0.83;
    double stored_line = 2.6;
    double workgroup = 60;        // To start one.
    double left_state = 5.9;      // For a later launch to merge.

    // Instructions of one wave, to find its chunks.
    double start = 22, row = 22, turn = 8.2, aim = 17;
    double flexible_aim = 31, digit = 5.8, end = 16;

    // To move one.
    double vector = 4.3, flexible_vector = 5.7, single = 10, shifted = 16;
    double each = 3.2, edge = 3.4, stashed = 6.3;

    // To compute, and to share totals. A state of several words counts `heavy` times.
    double element = 2.1, state = 3.6, step = 3.2, crossing = 11;
    double entry = 12, heavy = 2, scan_step = 3.2, scan_entry = 5.6;

    // The same for a tile in shared memory: to find it, to move its patches, and to go over its elements.
    double tile = 40, patch = 50, patch_line = 14, patch_vector = 7, patch_end = 50, padded_line = 20;
    double tile_row = 100, segment = 15, staged_chunk = 5, staged_single = 6, staged_element = 2, staged_access = 2;
    double short_row = 5, short_pass = 5, short_heavy = 4, short_element = 4;
    // And what its accesses cost.
    double bank = 2, end_lines = 2, direct_lines = 8, stored_end = 1, staged_sector = 1.6;
    double loaded_gap = 10, stored_gap = 16, tile_latency = 500;

    // Cycles that one workgroup waits.
    double memory_latency = 370, cache_latency = 450, prefetched_latency = 160, end_latency = 170;
    double barrier = 40, own_instruction = 5, launch = 1900;

    // The orders of the norms that add up times. The higher they are, the more those times overlap.
    double overlap = 3.7, hiding = 1.4, more_hiding = 0.13;

    double wasted = 0.13;         // Of the sectors that a workgroup leaves unused, those that no other uses.
    double lone_unit = 0.33;      // The time that a unit takes when it has all memory to itself.
    double turns = 0.021;         // How much slower memory is for each doubling of the turns,
    double second_turns = 0.12;   // and if there is a second sweep.
    double run_gap = 3.5;         // The bytes that the start of a run costs a workgroup,
    double wave_gap = 8.9;        // and a wave.
    double cache_bytes = 41000;   // For each compute unit.
};

constexpr Rates rates;

// What one wave does, in instructions, lines and cycles.
struct Work {
    double instructions = 0, lines = 0;
    double cache = 0, memory = 0, latency = 0;
};

}  // namespace opdsl
