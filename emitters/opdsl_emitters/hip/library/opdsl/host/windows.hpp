// Which operands of a stage share a patch of a tile, and where along each loop their elements exist.
#pragma once

#include <optional>
#include <utility>

#include "loops.hpp"

namespace opdsl {

constexpr int max_tiled_loops = 8;

// What one operand reaches of its tensor, or several that are only a few positions apart.
struct Window {
    int operand;  // The first of them. Positions along the loops are as it counts them.
    PatchKind kind;
    bool is_empty, is_padded;
    struct Along {
        int before, after;  // How far the others are shifted.
        i64 low, high;      // The positions at which there are elements.
        bool is_bounded;    // Whether that is anything but the loop's own.
    } along[max_tiled_loops];
};

class Windows {
public:
    explicit Windows(const Loops& given)
        : in_one_part(given.stage->across ? std::optional(given.with_one_part()) : std::nullopt),
          loops(in_one_part ? *in_one_part : given), stage(*given.stage) {
        are_possible = loops.rank <= max_tiled_loops && loops.elements() > 0 && has_plain_rows();
        u64 direct_views = 0;
        for (const PatchKind kind : {row_loads, element_loads, element_stores, row_stores}) {
            for (int o = 0; o < stage.operand_count && are_possible; ++o) {
                const Operand& operand = loops.operand(o);
                if (!loops.is_accessed(o) || kind_of(operand) != kind) continue;
                (operand.is_staged ? staged_views : direct_views) |= u64(1) << operand.view;
                if (operand.is_staged) are_possible = add(o);
            }
        }
        are_possible = are_possible && count > 0 && !(staged_views & direct_views);
    }

    const Window* begin() const { return at; }
    const Window* end() const { return at + count; }
    bool is_bounded(int loop) const {
        return std::any_of(begin(), end(), [&](const Window& each) { return each.along[loop].is_bounded; });
    }

    // How far an operand is from the first of its window along each loop. False if they cannot share one.
    bool find_shifts(int first, int o, int* shifts) const {
        std::fill_n(shifts, loops.rank, 0);
        if (first == o) return true;
        const Operand &a = loops.operand(first), &b = loops.operand(o);
        if (a.role != Role::load || kind_of(a) != kind_of(b) || a.source != b.source || a.members != b.members)
            return false;
        Taps of_a, of_b;
        if (!loops.move_alike(first, o) || !find_taps(a, of_a) || !find_taps(b, of_b) ||
            !std::equal(of_a.into, of_a.into + max_axes + 1, of_b.into))
            return false;
        Integer distance;
        for (int l = 0; l < loops.rank; ++l) {
            const AxisSet axes = loops.at[l].axes;
            if (axes & (axes - 1)) continue;
            const int axis = __builtin_ctzll(axes);
            const i64 shift = (Integer(of_b.offsets[axis]) - of_a.offsets[axis]).value;
            if (shift < -farthest_tap || shift > farthest_tap) return false;
            shifts[l] = int(shift), distance = distance + Integer(shift) * loops.stride(a.view, l);
            of_b.offsets[axis] = of_a.offsets[axis];
        }
        return std::equal(of_a.offsets, of_a.offsets + max_axes + 1, of_b.offsets) &&
               (distance + loops.address(first)).value == loops.address(o);
    }

    const std::optional<Loops> in_one_part;  // A tile has no extent along the parts of partial sums.
    const Loops& loops;
    bool are_possible;
    Window at[max_patches];
    int count = 0;
    u8 window_of[max_operands];
    u64 staged_views = 0;

private:
    static constexpr int farthest_tap = 16;

    // For each axis of the stage, the tensor's axis that it runs along, plus 1, and the position that it starts
    // at.
    struct Taps {
        int into[max_axes + 1] = {};
        i64 offsets[max_axes + 1] = {};
    };

    // A scan and a sum across rows take one loop along a row, and the sum none but those that it sums.
    bool has_plain_rows() const {
        const auto is_inner = [](const Loop& loop) { return loop.level == Level::inner; };
        if ((stage.scans || stage.across) && std::count_if(loops.at, loops.at + loops.rank, is_inner) > 1)
            return false;
        return !stage.across || (loops.rows() == 1 && owns_its_parts());
    }

    // Tiles leave fewer partial sums than there is room for, and that count holds for the whole axis of parts.
    bool owns_its_parts() const {
        const auto& instance = loops.binding->instance;
        const auto shares = [&](const Stage& each) { return each.across && each.parts_axis == stage.parts_axis; };
        return std::count_if(instance.stages, instance.stages + instance.stage_count, shares) == 1;
    }

    static PatchKind kind_of(const Operand& operand) {
        if (operand.role == Role::load) return operand.is_per_element ? element_loads : row_loads;
        return operand.is_per_element ? element_stores : row_stores;
    }

    bool find_taps(const Operand& operand, Taps& taps) const {
        for (int axis = 0; axis <= max_axes; ++axis) taps.into[axis] = operand.axes >> axis & 1 ? axis + 1 : 0;
        for (const Subscript* each = operand.subscripts; each != operand.subscripts + operand.subscript_count;
             ++each) {
            if (each->kind != Subscript::affine) continue;
            const int axis = each->along ? __builtin_ctzll(each->along) : 0;
            if (axis && each->along >> axis == 1 && !taps.into[axis] && loops.factor(*each, slot_of(axis)) == 1)
                taps.into[axis] = each->axis + 1, taps.offsets[axis] = loops.first_position(*each);
            else if (!(loops.in_range >> each->view & 1)) return false;
        }
        return true;
    }

    bool add(int o) {
        Window own = {o, kind_of(loops.operand(o)), false, false, {}};
        if (!find_bounds(own)) return false;
        int shifts[max_tiled_loops];
        Window* const shared =
            std::find_if(at, at + count, [&](const Window& each) { return find_shifts(each.operand, o, shifts); });
        window_of[o] = u8(shared - at);
        if (shared == at + count) return count < max_patches && (at[count++] = own, true);
        for (int l = 0; l < loops.rank; ++l) {
            Window::Along &all = shared->along[l], &added = own.along[l];
            all.before = std::max(all.before, -shifts[l]), all.after = std::max(all.after, shifts[l]);
            all.is_bounded |= added.is_bounded || shifts[l];
            if (added.low >= added.high) continue;
            const bool is_first = all.low >= all.high;
            all.low = is_first ? added.low + shifts[l] : std::min(all.low, added.low + shifts[l]);
            all.high = is_first ? added.high + shifts[l] : std::max(all.high, added.high + shifts[l]);
        }
        shared->is_padded |= own.is_padded;
        return true;
    }

    // False if a position that may be out of range moves along several loops.
    bool find_bounds(Window& window) const {
        const Operand& operand = loops.operand(window.operand);
        for (int l = 0; l < loops.rank; ++l) window.along[l].high = loops.extent(l);
        for (const Subscript* each = operand.subscripts; each != operand.subscripts + operand.subscript_count;
             ++each) {
            if (each->kind != Subscript::affine || loops.in_range >> each->view & 1) continue;
            const i64 first = loops.first_position(*each), size = loops.binding->sizes[slot_of(each->axis)];
            int moving = -1;
            for (int l = 0; l < loops.rank; ++l) {
                if (loops.stride(each->view, l) && std::exchange(moving, l) >= 0) return false;
            }
            if (moving < 0) {
                window.is_empty |= first < 0 || first >= size;
                continue;
            }
            const i64 factor = loops.stride(each->view, moving), step = std::abs(factor);
            const i64 start = factor > 0 ? first : size - 1 - first;
            Window::Along& along = window.along[moving];
            along.low = std::max(along.low, -Integer(start).floor_divide(step).value);
            along.high = std::min(along.high, Integer(size - 1 - start).floor_divide(step).value + 1);
            along.is_bounded = along.low > 0 || along.high < loops.extent(moving);
            if (along.low >= along.high) along.low = along.high = 0;
            window.is_padded |= along.is_bounded;
        }
        window.is_padded = (window.is_padded || window.is_empty) && operand.role == Role::load;
        return true;
    }

    const Stage& stage;
};

}  // namespace opdsl
