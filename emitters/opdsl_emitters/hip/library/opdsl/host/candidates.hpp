// Puts in order the candidates that a selection has listed. If it wants only some, launches first drop the others.
#pragma once

#include <utility>

#include "selection.hpp"
#include "sorting.hpp"

namespace opdsl {

class CandidateSort {
public:
    CandidateSort(const Loops& loops, const Schedule& schedule)
        : device(loops.binding->device), wanted(wanted_count(loops)), key_bytes(loops.stage->key_bytes) {
        const int word = schedule.variant == Variant::wide ? 8 : 4, entry = candidate_bytes(*loops.stage, schedule);
        const i64 count = schedule.candidates;
        all = {schedule.units, count, count, std::max(count, wanted), entry, word, 0};
        // What is left is in no order, which only a sort in shared memory allows.
        const int tile = sort_tile_bytes / entry, room = power_of_two_above(wanted, tile);
        kept = wanted <= tile && count > std::max(tile / 4, room) ? room : 0;
    }

    // The keys come first. No list may lie over them, since one row may be far ahead of another.
    i64 workspace_bytes() const {
        if (kept) return keys_bytes() + all.list_bytes() + narrowed(all).list_bytes();
        const Sort sort(all, device);
        return keys_bytes() + (sort.is_in_shared_memory() ? 0 : sort.workspace_bytes());
    }

    std::string describe() const {
        if (!kept) return Sort(all, device).describe();
        const i64 parts = narrowed(all).count / kept;
        return join("narrowed to ", kept, parts > 1 ? join(" by ", parts, " workgroups") : "",
                    ", in shared memory");
    }

    // Gives `start` the step and the grid of each launch.
    template <class F>
    void run(char* workspace, F start) const {
        char *list = moved(workspace, keys_bytes()), *other = moved(list, all.list_bytes());
        const char* keys = workspace;
        SortJob job = all;
        for (; kept && job.count > kept; job = narrowed(job), std::swap(list, other)) {
            SortStep step = {};
            step.keys = std::exchange(keys, nullptr);
            step.count = step.pitch = job.count, step.covered = wanted, step.lists[0] = list, step.lists[1] = other;
            step.threads = sort_threads, step.narrowed = kept;
            step.part_length = part_length(job), step.parts = int(divide_up(job.count, step.part_length));
            step.bits = 8 * key_bytes, step.place_bits = bits_for(all.count + 1);
            start_tasks(step, product(job.rows, step.parts), radix_shared_bytes, device, start);
        }
        Sort(job, device).run(list, keys, start);
    }

private:
    i64 keys_bytes() const { return aligned_size(product(product(all.rows, all.count), key_bytes)); }

    // A row is cut up if units would be idle, and if that saves more than the further launch takes.
    i64 part_length(const SortJob& job) const {
        const i64 shortest = std::max(4 * kept, device.schedule_seed ? 0 : 16 << 10);
        const i64 parts = std::min(2 * device.compute_units / job.rows, job.count / shortest);
        return divide_up(job.count, parts > 2 ? parts : 1);
    }

    SortJob narrowed(SortJob job) const {
        job.count = job.pitch = job.covered = divide_up(job.count, part_length(job)) * kept;
        return job;
    }

    const Device& device;
    const i64 wanted;
    const int key_bytes;
    SortJob all;
    int kept;  // Of each part of a row, or 0 if it sorts them all.
};

}  // namespace opdsl
