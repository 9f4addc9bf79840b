// The launches and the workspace of a sort.
#pragma once

#include "schedule.hpp"

namespace opdsl {

struct SortJob {
    i64 rows, count;
    i64 pitch;    // Entries from one row of a list to the next.
    i64 covered;  // The ranks that get a result. From `count` on, that is the empty entry.
    int entry_bytes, word_bytes;
    int key_bits;     // 0 if the kernels are to find the range of the keys,
    u64 highest = 0;  // and otherwise its end.

    i64 list_bytes() const { return aligned_size(product(product(rows, pitch), entry_bytes)); }
};

// A query has no workspace, and so no object for a pointer to move within.
inline char* moved(char* from, i64 bytes) {
    return reinterpret_cast<char*>(reinterpret_cast<uintptr_t>(from) + bytes);
}

inline Kernel sorting_kernel(const Stage& stage, const Schedule& schedule) {
    Kernel kernel = *schedule.kernel;
    kernel.function = stage.sort[schedule.variant == Variant::wide], kernel.max_threads = sort_threads;
    return kernel;
}

// Gives `start` a step, with a workgroup for each task.
template <class F>
void start_tasks(SortStep& step, i64 tasks, int shared_bytes, const Device& device, F& start) {
    step.tasks = tasks, step.blocks = std::min(tasks, device.max_blocks);
    start(step, Grid{unsigned(step.blocks), unsigned(divide_up(tasks, step.blocks)), unsigned(step.threads),
                     unsigned(shared_bytes)});
}

// Rows must be listed in the order of their positions.
class Sort {
public:
    Sort(const SortJob& given, const Device& gpu)
        : job(given), device(gpu), tile(sort_tile_bytes / job.entry_bytes) {
        step.rows = job.rows, step.count = job.count, step.pitch = job.pitch, step.covered = job.covered;
        step.highest = job.highest;
        if (job.covered <= tile) plan_merges();
        else plan_passes();
    }

    // The first list comes first.
    i64 workspace_bytes() const {
        return job.list_bytes() * (is_in_shared_memory() ? 1 : 2) + count_bytes() + range_bytes();
    }
    // Where in that the entries of a scatter end up.
    i64 result_offset() const { return step.passes % 2 * job.list_bytes(); }

    bool is_in_shared_memory() const { return step.segment; }

    std::string describe() const {
        if (is_in_shared_memory()) return "in shared memory";
        const std::string parts = step.parts > 1 ? join(", by ", step.parts, " workgroups") : "";
        const std::string groups = step.groups ? join(" in ", step.groups, " groups") : "";
        return join("in ", job.key_bits ? "" : "up to ", step.passes,
                    step.passes > 1 ? " passes of " : " pass of ", step.bits, " bits", parts, groups);
    }

    // Gives `start` the step and the grid of each launch.
    template <class F>
    void run(char* workspace, const char* keys, F start) {
        step.keys = keys, step.lists[0] = workspace;
        if (is_in_shared_memory()) {
            const int entries = step.threads * held();
            step.lists[1] = workspace;
            return start_tasks(step, divide_up(job.rows, entries / step.segment),
                               (entries + step.threads) * job.entry_bytes, device, start);
        }
        step.lists[1] = moved(workspace, job.list_bytes());
        step.digit_counts = moved(step.lists[1], job.list_bytes());
        step.ranges = moved(step.digit_counts, count_bytes());
        if (step.parts == 1) return phase(0, step.passes, true, true, start);
        for (int pass = 0; pass < step.passes; ++pass) {
            if (pass == 0 || !step.counts_ahead) phase(pass, pass + 1, true, false, start);
            if (step.groups) phase(pass, pass + 1, false, false, start);
            phase(pass, pass + 1, false, true, start);
        }
    }

private:
    int held() const { return sort_bytes_per_thread / job.entry_bytes; }
    i64 count_bytes() const {
        return aligned_size(product(job.rows, i64(step.counts_per_row) * sort_threads * job.word_bytes));
    }
    i64 range_bytes() const {
        return is_in_shared_memory() || job.key_bits ? 0 : product(job.rows, (step.parts + 1) * key_range_bytes);
    }

    void plan_merges() {
        step.segment = std::max(held(), power_of_two_above(job.covered, tile));
        step.threads = std::max(step.segment / held(), job.rows > 1 ? 128 : 64);
    }

    void plan_passes() {
        const int key_bits = job.key_bits ? job.key_bits : 4 * job.entry_bytes;
        step.threads = sort_threads;
        step.passes = int(divide_up(key_bits, most_digit_bits));
        step.bits = int(divide_up(key_bits, step.passes));
        // With more parts than this, it takes longer for each to read all counts than a launch takes.
        const int few_parts = std::max(2, device.compute_units / 2);
        // A small job is spread over that many, since its time is that of one tile.
        const i64 spread = std::clamp<i64>(device.compute_units / job.rows, 1, few_parts);
        step.taken = int(std::clamp<i64>(divide_up(job.count, spread * sort_threads), 1, held()));
        const i64 tile_length = step.taken * sort_threads;
        const i64 tiles = std::max<i64>(1, divide_up(job.count, tile_length));
        const i64 tiles_per_part = step.taken < held() ? 1 : best_part_length(tiles);
        step.part_length = tiles_per_part * tile_length, step.parts = int(divide_up(tiles, tiles_per_part));
        const bool has_groups = step.parts > few_parts;
        step.group_size = has_groups ? int(std::ceil(std::sqrt(step.parts))) : step.parts;
        step.groups = has_groups ? int(divide_up(step.parts, step.group_size)) : 0;
        step.counts_ahead = step.parts > 1 && !has_groups && job.rows * tiles <= device.compute_units;
        step.counts_per_row = step.counts_ahead ? step.parts * step.passes : step.parts + step.groups;
    }

    // In tiles. Workgroups run in rounds, two to a compute unit, and each costs half a tile more than it has.
    i64 best_part_length(i64 tiles) const {
        const i64 at_once = 2 * device.compute_units;
        const auto time = [&](i64 length) {
            return double(divide_up(job.rows * divide_up(tiles, length), at_once)) * (double(length) + 0.5);
        };
        i64 best = tiles;
        for (int rounds = 1; rounds <= 4; ++rounds) {
            const i64 length = divide_up(tiles, std::max<i64>(1, rounds * at_once / job.rows));
            if (time(length) < time(best)) best = length;
        }
        return best;
    }

    template <class F>
    void phase(int first_pass, int end_pass, bool counts, bool moves, F& start) {
        step.first_pass = first_pass, step.end_pass = end_pass, step.counts = counts, step.moves = moves;
        step.tasks_per_row = counts || moves ? step.parts : step.groups;
        start_tasks(step, product(job.rows, step.tasks_per_row), radix_shared_bytes, device, start);
    }

    const SortJob job;
    const Device& device;
    const int tile;
    SortStep step = {};
};

}  // namespace opdsl
