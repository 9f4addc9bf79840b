// What the kernel of a staged schedule is told about its tiles.
#pragma once

#include "tile.hpp"
#include "words.hpp"

namespace opdsl {

// The digits that tell a tile's rows apart, and the segments of each.
struct TileDigits {
    DigitOf rows[tile_rank], segments[tile_rank + 1];
    int row_rank = 0, segment_rank = 0, segment_step = 0;

    TileDigits(const Tile& tile, const Schedule& schedule) {
        const i64 apart = schedule.cut == Cut::spread ? 1 : schedule.segment_length;
        if (schedule.ways > 1) segments[segment_rank++] = {schedule.along, schedule.ways, apart};
        for (int d = 0; d < tile.loops.rank; ++d) {
            const int loop = schedule.order[d];
            if (tile.extents[loop] == 1 || loop == schedule.along) continue;
            const bool is_row = tile.loops.stage->inner && tile.is_within_row(loop) == schedule.has_short_rows;
            (is_row ? rows[row_rank++] : segments[segment_rank++]) = {loop, tile.extents[loop], 1};
        }
        while (schedule.has_short_rows && row_rank < 2) rows[row_rank++] = {-1, 1, 0};
        const i64 faster = segment_rank ? schedule.segments / segments[segment_rank - 1].extent : 1;
        if (schedule.segment_takers() % faster == 0) segment_step = int(schedule.segment_takers() / faster);
    }
};

class Staging {
public:
    Staging(const Loops& given, const Schedule& chosen)
        : windows(given), loops(windows.loops), schedule(chosen), tile(windows, chosen.tile) {
        tile.find_sides(schedule.along, sides);
        i64 rows = 1;
        for (int d = 0; d < loops.rank; ++d) {
            const int loop = schedule.order[d];
            const bool counts_rows = !tile.is_within_row(loop) && loops.at[loop].level != Level::part;
            row_strides[loop] = !counts_rows ? 0 : std::exchange(rows, rows * loops.extent(loop));
        }
    }

    // Of any view, with those that a tile adds.
    i64 stride(int view, int loop) const {
        const int side = view - (loops.views - 1);
        if (side == 0) return loop == schedule.along;
        if (side < 0 || loop < 0) return loops.stride(view, loop);
        return side < tile_sides ? loop == sides[side] : row_strides[loop];
    }
    i64 pitch(int view, int loop) const {
        return view < loops.views - 1 ? tile.pitch(view, loop) : stride(view, loop);
    }

    i64 step(int view) const { return pitch(view, schedule.along) * schedule.step_scale(); }

    // Where an operand's first element is in shared memory, but for the place of its tile within a vector.
    i64 cell(int o, const i64* origins) const {
        const int w = windows.window_of[o];
        int shifts[max_tiled_loops], found = start(w, origins) + tile.patches[w].first_cell;
        windows.find_shifts(windows.at[w], o, shifts);
        for (int l = 0; l < loops.rank; ++l)
            found += shifts[l] * tile.patches[w].pitches[l] / windows.at[w].along[l].scale;
        return found;
    }
    i64 member_pitch(int o, int m) const {
        return tile.patches[windows.window_of[o]].pitches[PatchLayout::members + m];
    }

    void write(Words<u32>& words, const i64* origins) const {
        const TileDigits digits(tile, schedule);
        words.align(), words.put(geometry(digits));
        for (int w = 0; w < loops.stage->patch_room; ++w) words.put(w < windows.count ? patch(w, origins) : Patch{});
        words.put_for_each_view([&](int view) {
            const int side = view - (loops.views - 1);
            if (side >= 0) return -(side == tile_sides);
            return windows.staged_views >> view & 1 ? 15 : -1;
        });
        for (int element = 0; element < tile_chunk; ++element)
            words.put_for_each_view([&](int view) { return element * step(view); });
        const int down = tile.loop_of(false);
        for (int element = 0; element < tile_chunk; ++element)
            words.put_for_each_view([&](int view) { return element * schedule.sums.ways * pitch(view, down); });
        const auto within = [&](int view, int loop) { return pitch(view, loop); };
        words.put_digits(digits.rows, digits.row_rank, tile_rank, within);
        words.put_digits(digits.segments, digits.segment_rank, tile_rank + 1, within);
        const DigitOf columns[] = {{tile.loop_of(true), schedule.sums.columns, 1}, {down, schedule.sums.ways, 1}};
        words.put_digits(columns, loops.stage->across ? 2 : 0, 2, within);
    }

private:
    i64 first_byte(int w, const i64* origins) const {
        const int o = windows.at[w].operand;
        return (Integer(loops.address(o)) - origins[loops.operand(o).view] + tile.patches[w].origin).value;
    }
    int start(int w, const i64* origins) const {
        return schedule.tile_start() + tile.starts[w] + int(first_byte(w, origins) & 15);
    }

    TileGeometry geometry(const TileDigits& digits) const {
        TileGeometry found = {};
        for (int s = 0; s < tile_sides; ++s)
            found.sides[s] = sides[s] < 0 ? 1 : tile.extents[sides[s]],
            found.limits[s] = int(loops.extent(sides[s]));
        found.rows = schedule.tile_rows, found.row_rank = digits.row_rank;
        found.segments = schedule.segments, found.segment_rank = digits.segment_rank;
        found.segment_step = digits.segment_step;
        found.has_short_rows = schedule.has_short_rows, found.slides = schedule.slides;
        found.rows_start = schedule.rows_start(), found.sums_start = schedule.sums_start(*loops.stage);
        found.sum_cells = schedule.sum_cells(), found.has_columns_abreast = schedule.sums.has_columns_abreast;
        found.step_bits = bits_for(schedule.step_scale());
        found.span = schedule.segment_length << found.step_bits;
        for (const Window& window : windows) {
            for (int later = window.kind + 1; later <= patch_kinds; ++later) ++found.starts[later];
            found.pads_outer |= window.is_padded;
            found.pads_inner |= window.is_padded && window.is_empty;
            for (const PatchLayout::Dimension& each : tile.patches[&window - windows.begin()].dimensions)
                found.pads_inner |= window.is_padded && !each.pace && (each.low > 0 || each.high < each.count);
        }
        for (int s = 0; s < tile_sides; ++s) {
            i64 first = 0, last = found.limits[s] - found.sides[s];
            for (const Window& window : windows) {
                if (sides[s] < 0 || found.sides[s] == found.limits[s]) break;
                const Window::Along& along = window.along[sides[s]];
                first = std::max(first, divide_up(along.low + along.before, along.scale));
                const i64 last_element = Integer(along.high - 1 - along.after).floor_divide(along.scale).value;
                last = std::min(last, last_element + 1 - found.sides[s]);
            }
            found.first_inner[s] = u32(first), found.inner_count[s] = u32(std::max<i64>(0, last - first + 1));
        }
        return found;
    }

    Patch patch(int w, const i64* origins) const {
        const Window& window = windows.at[w];
        const Operand& operand = loops.operand(window.operand);
        const PatchLayout& layout = tile.patches[w];
        const Memory& memory = loops.binding->memory[operand.source];
        Patch found = {};
        found.before = reinterpret_cast<char*>((Integer(first_byte(w, origins)) - 16).value);
        found.view = operand.view, found.start = start(w, origins);
        found.gap = short(layout.gap), found.is_common = tile.is_common(w);
        found.padded_bytes = window.is_padded ? layout.shared_bytes() : 0;
        count_flat(w, found);
        int *const low = found.of_inner_tile.low, *const length = found.of_inner_tile.length;
        for (int d = 0; d < 3; ++d) {
            const PatchLayout::Dimension& each = layout.dimensions[d];
            const int side = int(std::find(sides, sides + tile_sides, each.loop) - sides);
            found.bounds[d] = {each.count, each.unit, side, each.pace, int(each.low), int(each.high)};
            low[d] = each.pace ? 0 : int(std::clamp<i64>(each.low, 0, each.count)) * each.unit;
            const int high = int(each.pace ? each.count : std::clamp<i64>(each.high, 0, each.count)) * each.unit;
            length[d] = std::max(0, high - (d == 0) * layout.gap - low[d]);
            if (d) found.strides[d - 1] = u32(each.stride), found.pitches[d - 1] = u32(each.pitch);
        }
        if (window.is_empty) found.bounds[0].pace = found.bounds[0].high = length[0] = 0;
        found.find_start(found.of_inner_tile);

        // An end of the tensor that is aligned is in no vector's way.
        const i64 first = first_byte(w, origins), offsets = i64(1) << 32;
        const i64 lowest = memory.lowest % 16 ? memory.lowest + 16 - first : 0;
        const i64 highest = memory.end % 16 ? memory.end - 16 - layout.span() - first : offsets;
        found.ends[0] = memory.lowest % 16 ? u32(memory.lowest & -16) : no_vector;
        found.ends[1] = memory.end % 16 ? u32(memory.end & -16) : no_vector;
        found.lowest = u32(std::clamp<i64>(lowest, 0, offsets - 1));
        found.safe_offsets = u32(std::clamp<i64>(highest - found.lowest, 0, offsets - 1 - found.lowest));
        return found;
    }

    void count_flat(int w, Patch& patch) const {
        const PatchLayout& layout = tile.patches[w];
        patch.line_bytes = layout.cells(0), patch.lines = layout.cells(1);
        patch.flat_line = 16 * tile.vectors_per_line(w), patch.flat_plane = patch.flat_line * patch.lines;
        patch.flat_end = patch.flat_line * layout.lines();
        // That is exact for multiples of 16 whose product with the divisor is below 2^36.
        const auto inverse = [](i64 divisor) { return u32(divide_up(i64(1) << 32, divisor)); };
        patch.line_inverse = inverse(patch.flat_line), patch.plane_inverse = inverse(patch.flat_plane);
        patch.turn = 16 * tile.regular_turn(w, schedule.threads);
        const u32 lines = patch.turn / patch.flat_line;
        patch.turn_stride = patch.lines == 1 ? patch.turn : lines * u32(layout.dimensions[1].stride);
        patch.turn_pitch = patch.lines == 1 ? patch.turn : lines * layout.dimensions[1].pitch;
    }

    const Windows windows;
    const Loops& loops;
    const Schedule& schedule;
    const Tile tile;
    int sides[tile_sides];
    i64 row_strides[max_tiled_loops];
};

}  // namespace opdsl
