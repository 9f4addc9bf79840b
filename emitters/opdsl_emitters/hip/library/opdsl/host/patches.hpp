// Lays one window of a tile out in shared memory, as planes of lines of bytes.
#pragma once

#include "windows.hpp"

namespace opdsl {

// Of a tile, along each loop.
using TileExtents = u16[max_tiled_loops];

class PatchLayout {
public:
    // False if it would have more than three dimensions, or would be too large.
    bool lay_out(const Loops& loops, const Window& window, const TileExtents& tile) {
        const Operand& operand = loops.operand(window.operand);
        is_load = operand.role == Role::load;
        rank = 1, gap = 0, origin = 0, first_cell = 0;
        std::fill_n(pitches, members + max_member_rank, 0);
        dimensions[0] = {-1, operand.bytes, 1, 0, 0, operand.bytes, 1, 1};
        dimensions[1] = dimensions[2] = {-1, 1, 1, 0, 0, 1, 0, 0};
        burst = operand.bytes;

        Extent sorted[members + max_member_rank];
        int count = 0;
        const auto insert = [&](const Extent& extent) {
            int at = count++;
            for (; at > 0 && extent.reach() < sorted[at - 1].reach(); --at) sorted[at] = sorted[at - 1];
            sorted[at] = extent;
        };
        for (int l = 0; l < loops.rank; ++l) {
            const Window::Along& along = window.along[l];
            const i64 stride = loops.stride(operand.view, l) / along.scale;
            const bool is_along = operand.is_per_element || loops.at[l].level != Level::inner;
            if (!stride && !is_load && is_along && tile[l] > 1) return false;
            if (along.folded_onto >= 0 && tile[l] < loops.extent(l)) return false;
            if (along.folded_onto >= 0 || (!along.is_bounded && (!stride || tile[l] == 1))) continue;
            origin -= along.before * stride;
            insert({l, along.scale * (tile[l] - 1) + 1 + along.before + along.after, stride, along.low + along.before,
                    along.high + along.before, tile[l] < loops.extent(l) ? along.scale : 0, along.before});
        }
        for (int m = 0; m < operand.member_rank; ++m) {
            const i64 stride = loops.member_stride(window.operand, m);
            const int extent = operand.member_axes[m].extent;
            if (std::abs(stride) > INT32_MAX) return false;
            insert({members + m, extent, stride, 0, extent, 0, 0});
        }
        if (!std::all_of(sorted, sorted + count, [&](const Extent& each) { return add(each); })) return false;
        for (int l = 0; l < loops.rank; ++l) {
            if (window.along[l].folded_onto >= 0) pitches[l] = pitches[window.along[l].folded_onto];
        }
        for (int l = 0; l < loops.rank; ++l) pitches[l] *= window.along[l].scale;
        return true;
    }

    // With room to start anywhere within a vector.
    int shared_bytes() const { return int(round_up(reach(rank) + 30, 16)); }
    int cells(int d) const { return dimensions[d].count * dimensions[d].unit - (d == 0) * gap; }
    // In the GPU's memory, from its first byte to its last.
    i64 span() const {
        return cells(0) + (cells(1) - 1) * dimensions[1].stride + (cells(2) - 1) * dimensions[2].stride;
    }
    int lines() const { return cells(1) * cells(2); }

    static constexpr int members = max_tiled_loops;  // From here on, their axes stand for loops.

    struct Dimension {
        int loop;  // The one along which the tile's position decides what exists, or -1.
        int count, unit, pace;
        i64 low, high, stride;
        int pitch;
    } dimensions[3];
    int rank, gap;
    int pitches[members + max_member_rank];  // In shared memory, by loop.
    int first_cell;                    // Where the window's first operand has its first element of the tile.
    i64 origin;                        // From that element's address to the patch's.
    i64 burst;                         // The bytes that lie together in the GPU's memory.

private:
    struct Extent {
        int loop, count;
        i64 stride, low, high;
        int pace;  // The cells by which it moves with each position of its tile, unless that has all of the loop.
        int before;

        u64 reach() const { return u64(std::abs(stride)) - 1; }  // Those of 0 come last.
    };

    // In shared memory, of the first so many dimensions.
    i64 reach(int count) const {
        i64 bytes = 1;
        for (int d = 0; d < count; ++d) bytes += i64(cells(d) - 1) * dimensions[d].pitch;
        return bytes;
    }

    bool add(const Extent& extent) {
        const i64 stride = std::abs(extent.stride);
        const bool is_reversed = extent.stride < 0;
        if (continues(stride)) {
            Dimension& last = dimensions[rank - 1];
            const int inner = cells(rank - 1);
            last.unit = rank == 1 ? int(stride) : inner, gap = rank == 1 ? int(stride) - inner : gap;
        } else if (rank < 3) {
            dimensions[rank] = {-1, 1, 1, 0, 0, 1, stride, pitch_after(rank, stride)}, ++rank;
        } else {
            return false;
        }
        if (stride && stride < burst + 32) burst += stride * (extent.count - 1);

        Dimension& own = dimensions[rank - 1];
        if (double(extent.count) * own.unit * own.pitch > largest) return false;
        own.loop = extent.pace ? extent.loop : -1, own.count = extent.count;
        own.pace = is_reversed ? -extent.pace : extent.pace;
        own.low = is_reversed ? extent.count - extent.high : extent.low;
        own.high = is_reversed ? extent.count - extent.low : extent.high;
        const int pitch = pitches[extent.loop] = (is_reversed ? -1 : 1) * own.unit * own.pitch;
        first_cell += (extent.before - is_reversed * (extent.count - 1)) * pitch;
        origin += is_reversed * (extent.count - 1) * extent.stride;
        return true;
    }

    // Whether a loop can go into the last dimension so far. A load takes small gaps along.
    bool continues(i64 stride) const {
        const Dimension& last = dimensions[rank - 1];
        if (last.pace || last.low > 0 || last.high < last.count) return false;
        if (rank > 1) return stride && stride == last.stride * cells(rank - 1);
        // Work-items that take such lines side by side would all want the same few banks.
        if (stride % 32 == 0) return false;
        return stride >= cells(0) && stride <= cells(0) + (is_load ? 31 : 0);
    }

    // The vectors that two lines are loaded in must not overlap.
    int pitch_after(int count, i64 stride) const {
        const i64 least = reach(count) + (is_load ? 15 : 0), pitch = least + ((stride - least) & 15);
        return int(pitch % 32 ? pitch : pitch + 16);
    }

    static constexpr int largest = 1 << 20;
    bool is_load;
};

}  // namespace opdsl
