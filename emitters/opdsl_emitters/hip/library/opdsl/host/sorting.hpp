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
template <class Step, class F>
void start_tasks(Step& step, i64 tasks, int shared_bytes, const Device& device, F& start) {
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
        if (job.covered <= most_merged()) plan_merges();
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
        return join("in ", job.key_bits ? "" : "up to ", step.passes,
                    step.passes > 1 ? " passes of " : " pass of ", step.bits, " bits", parts,
                    step.has_scans ? ", whose counts are scanned" : "");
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
        if (step.parts == 1) return start_phases(0, 2 * step.passes, start);
        for (int move = 1; move < 2 * step.passes; move += 2) {
            if (move == 1 || !step.counts_ahead) start_phases(move - 1, move, start);
            if (step.has_scans) start_phases(move, move, start);
            start_phases(move, move + 1, start);
        }
    }

private:
    int held() const { return sort_bytes_per_thread / job.entry_bytes; }
    i64 count_bytes() const {
        return aligned_size(product(job.rows, (i64(step.counts_per_row) << step.bits) * job.word_bytes));
    }
    i64 range_bytes() const {
        return is_in_shared_memory() || job.key_bits ? 0 : product(job.rows, (step.parts + 1) * key_range_bytes);
    }

    // The widest digits leave so few entries of a tile in each bin that they pay only while the lists are cached.
    int digit_bits() const {
        if (!job.key_bits) return selection_digit_bits;
        return product(job.rows, job.count) <= 3 * i64(tile) * device.compute_units ? most_digit_bits
                                                                                    : most_digit_bits - 1;
    }
    int key_bits() const { return job.key_bits ? job.key_bits : 4 * job.entry_bytes; }
    int passes() const { return int(divide_up(key_bits(), digit_bits())); }

    // A few rows take as long as one, and a pass about as long as merging four times the entries.
    int most_merged() const {
        return job.rows > divide_up(device.compute_units, 8) ? tile : tile >> 2 * std::max(0, 4 - passes());
    }

    void plan_merges() {
        step.segment = std::max(held(), power_of_two_above(job.covered, tile));
        step.threads = std::max(step.segment / held(), job.rows > 1 ? 128 : 64);
    }

    void plan_passes() {
        step.threads = sort_threads, step.passes = passes();
        step.bits = std::max(2, int(divide_up(key_bits(), step.passes)));
        // With more parts than this, it takes longer for each to read all counts than for a launch to scan them.
        const i64 few_parts = std::clamp(device.compute_units / 2, 2, (16 << 10) >> step.bits);
        const i64 lines = std::max<i64>(1, divide_up(job.count, sort_threads));
        const i64 length = part_lines(lines, few_parts);
        step.part_length = length * sort_threads, step.parts = int(divide_up(lines, length));
        step.taken = int(divide_up(length, divide_up(length, held())));
        step.has_scans = step.parts > few_parts;
        // Its atomics soon cost more than a launch that counts, unless that may have nothing to do.
        const i64 most_ahead = i64(device.compute_units) * (job.key_bits ? tile / 4 : tile);
        step.counts_ahead = step.parts > 1 && product(job.rows, job.count) <= most_ahead;
        step.counts_per_row = (step.parts + 1) * (step.counts_ahead ? step.passes : 1);
    }

    // The length of a part. A line has an entry for each work-item.
    i64 part_lines(i64 lines, i64 few_parts) const {
        if (lines <= held() / 2) return lines;  // One launch then does it all.
        // A small job is spread over few parts, since its time is that of one tile.
        const i64 spread = divide_up(lines, std::clamp<i64>(device.compute_units / job.rows, 1, few_parts));
        if (spread <= held()) return spread;
        // Workgroups run in rounds, two to a compute unit, and each costs half a tile more than it has.
        const i64 at_once = 2 * device.compute_units;
        const auto time = [&](i64 length) {
            return double(divide_up(job.rows * divide_up(lines, length), at_once)) * double(length + held() / 2);
        };
        constexpr i64 most_parts = sort_threads - 1;  // A scan has a work-item for each, and one for their total.
        i64 best = lines;
        for (int rounds = 1; rounds <= 4; ++rounds) {
            const i64 length = divide_up(lines, std::clamp<i64>(rounds * at_once / job.rows, 1, most_parts));
            if (time(length) < time(best)) best = length;
        }
        return best;
    }

    template <class F>
    void start_phases(int first, int end, F& start) {
        step.first_phase = first, step.end_phase = end;
        step.tasks_per_row = first < end ? step.parts : (1 << step.bits) / 4;  // A scan takes four bins in each.
        const int shared_bytes = radix_shared_bytes + (2 << most_digit_bits) * job.word_bytes;
        start_tasks(step, product(job.rows, step.tasks_per_row), shared_bytes, device, start);
    }

    const SortJob job;
    const Device& device;
    const int tile;
    SortStep step = {};
};

}  // namespace opdsl
