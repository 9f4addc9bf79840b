// Which operands of a stage share a patch of a tile, and where along each loop their elements exist.
#pragma once

#include <optional>
#include <utility>

#include "taps.hpp"

namespace opdsl {

// What one operand reaches of its tensor, or several that are only a few positions apart.
struct Window {
    int operand;  // The first of them. Cells along the loops are as it counts them.
    PatchKind kind;
    bool is_empty, is_padded;
    struct Along {
        int scale, folded_onto;  // As in `Taps`.
        int before, after;       // The cells that its windows reach on each side.
        i64 low, high;           // Those in which there are elements.
        bool is_bounded;         // Whether that is anything but the loop's own.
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

    // Whether the taps of its windows lie along an outer loop, and in one patch for each tensor.
    bool may_slide_along(int loop) const {
        if (loop < 0 || loops.at[loop].level == Level::inner) return false;
        bool are_shared = false;
        for (int o = 0; o < stage.operand_count; ++o) {
            const Operand& tap = loops.operand(o);
            if (tap.tap_axis < 0 || !loops.is_accessed(o)) continue;
            const auto holds_it = [&](const Window& each) { return loops.operand(each.operand).source == tap.source; };
            if (loops.at[loop].axes != AxisSet(1) << tap.tap_axis || std::count_if(begin(), end(), holds_it) > 1)
                return false;
            are_shared |= tap.follows;
        }
        return are_shared;
    }

    // How many cells an operand is from the first of a window along each loop. False if it cannot share that.
    bool find_shifts(const Window& window, int o, int* shifts) const {
        return window.kind == kind_of(loops.operand(o)) &&
               Taps(loops, window.operand).find_shifts(Taps(loops, o), shifts);
    }

    const std::optional<Loops> in_one_part;  // A tile has no extent along the parts of partial sums.
    const Loops& loops;
    bool are_possible;
    Window at[max_patches];
    int count = 0;
    u8 window_of[max_operands];
    u64 staged_views = 0;

private:
    // A scan and a sum across rows take one loop along a row, and the sum none but those that it sums.
    bool has_plain_rows() const {
        const auto is_inner = [](const Loop& loop) { return loop.level == Level::inner; };
        if ((stage.scans || stage.across) && std::count_if(loops.at, loops.at + loops.rank, is_inner) > 1)
            return false;
        return !stage.across || (loops.rows() == 1 && loops.owns_its_parts());
    }

    static PatchKind kind_of(const Operand& operand) {
        if (operand.role == Role::load) return operand.is_per_element ? element_loads : row_loads;
        return operand.is_per_element ? element_stores : row_stores;
    }

    bool add(int o) {
        Window own = {o, kind_of(loops.operand(o)), false, false, {}};
        if (!find_bounds(own)) return false;
        int shifts[max_tiled_loops];
        Window* const shared =
            std::find_if(at, at + count, [&](const Window& each) { return find_shifts(each, o, shifts); });
        window_of[o] = u8(shared - at);
        if (shared == at + count) return count < stage.patch_room && (at[count++] = own, true);
        for (int l = 0; l < loops.rank; ++l) {
            Window::Along &all = shared->along[l], &added = own.along[l];
            all.before = std::max(all.before, added.before - shifts[l]);
            all.after = std::max(all.after, added.after + shifts[l]);
            all.is_bounded |= added.is_bounded || shifts[l];
            if (added.low >= added.high) continue;
            const bool is_first = all.low >= all.high;
            all.low = is_first ? added.low + shifts[l] : std::min(all.low, added.low + shifts[l]);
            all.high = is_first ? added.high + shifts[l] : std::max(all.high, added.high + shifts[l]);
        }
        shared->is_padded |= own.is_padded;
        return true;
    }

    // All that its own operand reaches, in range or not.
    void find_reach(Window& window) const {
        const Taps taps(loops, window.operand);
        for (int l = 0; l < loops.rank; ++l) {
            Window::Along& along = window.along[l];
            along.scale = taps.scales[l], along.folded_onto = taps.folded_onto[l];
            const i64 last = along.scale * (loops.extent(l) - 1);
            along.high += std::abs(last) + 1;
            if (along.folded_onto < 0) continue;
            Window::Along& outer = window.along[along.folded_onto];
            if (last < 0) outer.before -= int(last), outer.low += last;
            else outer.after += int(last), outer.high += last;
            outer.is_bounded = true;
        }
    }

    // False if a position that may be out of range moves along several loops.
    bool find_bounds(Window& window) const {
        const Operand& operand = loops.operand(window.operand);
        find_reach(window);
        for (const Subscript* each = operand.subscripts; each != operand.subscripts + operand.subscript_count;
             ++each) {
            if (each->kind != Subscript::affine || loops.in_range >> each->view & 1) continue;
            const i64 first = loops.first_position(*each), size = loops.binding->sizes[slot_of(each->axis)];
            int moving = -1;
            for (int l = 0; l < loops.rank; ++l) {
                const bool moves = loops.stride(each->view, l) && window.along[l].folded_onto < 0;
                if (moves && std::exchange(moving, l) >= 0) return false;
            }
            if (moving < 0) {
                window.is_empty |= first < 0 || first >= size;
                continue;
            }
            Window::Along& along = window.along[moving];
            const i64 factor = loops.stride(each->view, moving);
            const i64 step = std::abs(factor) / along.scale, start = factor > 0 ? first : size - 1 - first;
            const i64 reached = along.scale * (loops.extent(moving) - 1) + 1 + along.after;
            along.low = std::max(along.low, -Integer(start).floor_divide(step).value);
            along.high = std::min(along.high, Integer(size - 1 - start).floor_divide(step).value + 1);
            const bool is_cut = along.low > -along.before || along.high < reached;
            if (along.low >= along.high) along.low = along.high = 0;
            along.is_bounded |= is_cut, window.is_padded |= is_cut;
        }
        window.is_padded = (window.is_padded || window.is_empty) && operand.role == Role::load;
        return true;
    }

    const Stage& stage;
};

}  // namespace opdsl
