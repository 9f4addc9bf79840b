// Has the cache fetch a thread's next tile, a little at a time, while it computes on this one. Otherwise the first
// loop over each tensor would wait for memory, and memory would be idle during all the others.
#pragma once

#include <cstdint>
#include <vector>

#include "views.hpp"

namespace opdsl {

class Lookahead {
public:
    // A loop calls `step` after about so many elements.
    static constexpr i64 stint = 2048;

    // Drops what it has not come to. The next tile is taken to have as many steps as the last one had.
    void restart() {
        steps_in_tile = std::max<i64>(1, steps_taken), steps_taken = 0;
        runs.clear(), next = lines = 0;
    }

    void add(const Shape& shape, const View& view, i64 bytes) {
        std::array<std::pair<i64, i64>, max_tile_rank> levels;  // Strides and extents.
        int rank = 0;
        uintptr_t start = reinterpret_cast<uintptr_t>(view.data);
        for (int d = 0; d < shape.rank; ++d) {
            if (shape.extents[d] == 1 || view.strides[d] == 0) continue;
            start += uintptr_t(std::min<i64>(0, view.strides[d]) * (shape.extents[d] - 1));
            const std::pair<i64, i64> level = {std::abs(view.strides[d]), shape.extents[d]};
            int at = rank++;
            for (; at > 0 && level < levels[size_t(at - 1)]; --at) levels[size_t(at)] = levels[size_t(at - 1)];
            levels[size_t(at)] = level;
        }
        auto level = levels.begin();
        const auto end = level + rank;
        for (; level != end && level->first < bytes + line_bytes; ++level)
            bytes += level->first * (level->second - 1);
        if (bytes < 4 * line_bytes) return;
        Run run = {start, 0, bytes, 0, 1};
        if (level != end) run.stride = level->first, run.count = level->second, ++level;
        for (; level != end && level->first == run.stride * run.count; ++level) run.count *= level->second;
        const size_t first = runs.size();
        runs.push_back(run);
        for (; level != end; ++level) {
            const size_t before = runs.size() - first;
            for (size_t at = before; at < before * size_t(level->second); ++at) {
                runs.push_back(runs[first + at - before]);
                runs.back().start += uintptr_t(level->first);
            }
        }
        lines += i64(runs.size() - first) * run.count * (bytes / line_bytes + 1);
    }

    bool has_work() const { return lines > 0; }

    void step() {
        ++steps_taken;
        for (i64 left = lines / steps_in_tile + 1; left > 0 && next < runs.size();) {
            Run& run = runs[next];
            const uintptr_t first = run.start & -uintptr_t(line_bytes), end = run.start + uintptr_t(run.bytes);
            uintptr_t at = first + run.done;
            for (; at < end && left > 0; at += line_bytes, --left)
                __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);
            run.done = at < end ? at - first : 0;
            if (at >= end) run.start += uintptr_t(run.stride), next += --run.count == 0;
        }
    }

private:
    static constexpr i64 line_bytes = 64;

    // Evenly spaced stretches of memory.
    struct Run {
        uintptr_t start, done;
        i64 bytes, stride, count;
    };

    std::vector<Run> runs;
    size_t next = 0;
    i64 lines = 0, steps_taken = INT32_MAX, steps_in_tile = 1;
};

}  // namespace opdsl
