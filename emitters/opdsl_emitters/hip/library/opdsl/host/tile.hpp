// A tile in shared memory, and how the work-items of a staged schedule take its elements.
#pragma once

#include "patches.hpp"

namespace opdsl {

class Tile {
public:
    Tile(const Windows& given, const TileExtents& chosen) : windows(given), loops(given.loops) {
        std::copy_n(chosen, max_tiled_loops, extents);
        is_possible = windows.are_possible;
        for (int w = 0; w < windows.count && is_possible; ++w) {
            is_possible = patches[w].lay_out(loops, windows.at[w], extents) && has_narrow_offsets(w);
            starts[w] = bytes, bytes += patches[w].shared_bytes();
        }
        is_possible = is_possible && has_few_loops() && has_one_pitch_for_each_view();
    }

    // Gives the sides of the tile, or -1 for those that it does not need. False if it needs more.
    bool find_sides(int along, int (&sides)[tile_sides]) const {
        std::fill_n(sides, tile_sides, -1);
        sides[0] = along;
        const bool has_sums = loops.stage->across;
        if (has_sums) sides[1] = loop_of(along >= 0 && !is_within_row(along));
        for (int l = 0, count = 1 + has_sums; l < loops.rank; ++l) {
            if (l == along || l == sides[1]) continue;
            if (extents[l] == loops.extent(l) || (extents[l] == 1 && !windows.is_bounded(l))) continue;
            if (count == tile_sides) return false;
            sides[count++] = l;
        }
        return true;
    }

    i64 tiles_along(int loop) const { return divide_up(loops.extent(loop), extents[loop]); }

    // Its extent, and the number of tiles, over the loops within a row or outside.
    i64 count(bool is_inner) const { return product(is_inner, [&](int l) { return i64(extents[l]); }); }
    i64 tiles(bool is_inner) const { return product(is_inner, [&](int l) { return tiles_along(l); }); }

    // The loops along which it has several elements, within a row or outside.
    int rank(bool is_inner) const {
        int found = 0;
        for (int l = 0; l < loops.rank; ++l) found += runs_along(l, is_inner);
        return found;
    }

    // The first of those, or -1.
    int loop_of(bool is_inner) const {
        for (int l = 0; l < loops.rank; ++l) {
            if (runs_along(l, is_inner)) return l;
        }
        return -1;
    }

    // From one element to the next, for a work-item that computes.
    i64 pitch(int view, int loop) const {
        if (loop < 0 || !(windows.staged_views >> view & 1)) return loops.stride(view, loop);
        return patches[patch_of_view[view]].pitches[loop];
    }

    bool has_few_loops() const {
        const Stage& stage = *loops.stage;
        return rank(stage.inner) <= tile_rank + 1 && (!stage.inner || rank(false) <= (stage.across ? 1 : tile_rank));
    }

    bool is_within_row(int loop) const { return loops.at[loop].level == Level::inner; }

    // The farthest that a line of a patch starts from the start of its vector, in any tile.
    int misalignment(int w) const {
        const PatchLayout& patch = patches[w];
        const int o = windows.at[w].operand;
        u64 steps = 16 | patch.dimensions[1].stride | patch.dimensions[2].stride;
        for (int l = 0; l < loops.rank; ++l) {
            if (extents[l] < loops.extent(l)) steps |= u64(loops.stride(loops.operand(o).view, l)) * extents[l];
        }
        const u64 unit = steps & -steps;
        return int(16 - unit + (u64(loops.address(o)) + u64(patch.origin)) % unit);
    }
    int vectors_per_line(int w) const { return int(divide_up(misalignment(w) + patches[w].cells(0), 16)); }

    // Whether it loads from so small a tensor that all workgroups would want the same few lines of the cache.
    bool is_common(int w) const {
        const int o = windows.at[w].operand;
        return loops.operand(o).role == Role::load && loops.footprint(o) * loops.operand(o).bytes <= 4 << 10 &&
               loops.footprint(o) < loops.elements();
    }

    // The vectors that so many work-items take at once if each is to find its own evenly apart, or else 0.
    int regular_turn(int w, int threads) const {
        const PatchLayout& patch = patches[w];
        if (patch.cells(2) > 1 || is_common(w)) return 0;
        if (patch.cells(1) == 1) return threads;
        // Lines that lie so many apart start at the same place within a vector.
        const int in_step = 16 >> __builtin_ctz(unsigned(patch.dimensions[1].pitch | 16));
        const int group = in_step * vectors_per_line(w);
        return threads / group * group;
    }

    const Windows& windows;
    const Loops& loops;
    TileExtents extents;
    bool is_possible;
    PatchLayout patches[max_patches];
    int starts[max_patches];
    int bytes = 16;  // An operand whose offset is 0 is absent.
    int patch_of_view[max_views];

private:
    bool runs_along(int loop, bool is_inner) const { return is_within_row(loop) == is_inner && extents[loop] > 1; }

    // A kernel finds a vector by an offset of 32 bits, and divides its flat position by multiplying.
    bool has_narrow_offsets(int w) const {
        return patches[w].span() < INT32_MAX && 16 * i64(vectors_per_line(w)) * patches[w].lines() <= 1 << 18;
    }

    // Operands that share a view must have the same strides in shared memory too.
    bool has_one_pitch_for_each_view() {
        std::fill_n(patch_of_view, loops.views, -1);
        for (int o = 0; o < loops.stage->operand_count; ++o) {
            if (!loops.is_accessed(o) || !loops.operand(o).is_staged) continue;
            const int* const own = patches[windows.window_of[o]].pitches;
            int& first = patch_of_view[loops.operand(o).view];
            if (first < 0) first = windows.window_of[o];
            for (int l = 0; l < loops.rank; ++l) {
                if (extents[l] > 1 && own[l] != patches[first].pitches[l]) return false;
            }
        }
        return true;
    }

    template <class F>
    i64 product(bool is_inner, F along) const {
        i64 total = 1;
        for (int l = 0; l < loops.rank; ++l) total *= is_within_row(l) == is_inner ? along(l) : 1;
        return total;
    }
};

}  // namespace opdsl
