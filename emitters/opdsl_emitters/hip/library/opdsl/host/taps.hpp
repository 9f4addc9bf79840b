// How a load runs over its tensor, as far as that lets the taps of a window share the cells of one patch.
#pragma once

#include "loops.hpp"

namespace opdsl {

constexpr int max_tiled_loops = 8;

class Taps {
public:
    Taps(const Loops& given, int o) : loops(given), number(o), operand(given.operand(o)) {
        leave_undivided();
        for (int axis = 0; axis <= max_axes; ++axis) courses[axis].into = operand.axes >> axis & 1 ? axis + 1 : 0;
        are_plain = operand.role == Role::load;
        for (const Subscript* each = operand.subscripts; each != operand.subscripts + operand.subscript_count; ++each) {
            if (are_plain && each->kind == Subscript::affine && !follow(*each))
                are_plain = loops.in_range >> each->view & 1;
        }
        if (!are_plain) leave_undivided();
    }

    // How many cells another is from this one along each loop. False if they cannot share a patch.
    bool find_shifts(const Taps& other, int* shifts) const {
        std::fill_n(shifts, loops.rank, 0);
        if (other.number == number) return true;
        if (!are_plain || !other.are_plain || operand.source != other.operand.source ||
            operand.members != other.operand.members || !loops.move_alike(number, other.number))
            return false;
        Integer distance;
        for (int axis = 0; axis <= max_axes; ++axis) {
            const Course &own = courses[axis], &theirs = other.courses[axis];
            if (own.into != theirs.into || own.factor != theirs.factor) return false;
            const i64 shift = (Integer(theirs.offset) - own.offset).value;
            if (shift == 0) continue;
            const int loop = loop_of(axis);
            if (loop < 0 || scales[loop] != own.factor || shift < -farthest || shift > farthest) return false;
            shifts[loop] = int(shift), distance = distance + Integer(shift) * (stride(loop) / scales[loop]);
        }
        return std::equal(scales, scales + loops.rank, other.scales) &&
               std::equal(folded_onto, folded_onto + loops.rank, other.folded_onto) &&
               (distance + loops.address(number)).value == loops.address(other.number);
    }

    // The cells that it goes on by for each step along a loop.
    int scales[max_tiled_loops];
    // For a loop within a row that only goes over a window: the outer one whose cells it uses. Otherwise -1.
    int folded_onto[max_tiled_loops];

private:
    static constexpr int farthest = 32, longest_step = 4, longest_window = 64;

    // Along an axis of the stage: the tensor's axis that it runs along, plus 1, and its positions there.
    struct Course {
        int into = 0;
        i64 offset = 0, factor = 1;
    };

    void leave_undivided() { std::fill_n(scales, max_tiled_loops, 1), std::fill_n(folded_onto, max_tiled_loops, -1); }

    i64 stride(int loop) const { return loops.stride(operand.view, loop); }

    // That which runs along nothing else, or -1.
    int loop_of(int axis) const {
        const auto is_its = [&](const Loop& loop) { return loop.axes == AxisSet(1) << axis; };
        const Loop* const found = std::find_if(loops.at, loops.at + loops.rank, is_its);
        return axis == 0 || found == loops.at + loops.rank ? -1 : int(found - loops.at);
    }

    bool has_siblings() const {
        for (int o = 0; o < loops.stage->operand_count; ++o) {
            const Operand& other = loops.operand(o);
            if (o != number && other.role == Role::load && other.source == operand.source) return true;
        }
        return false;
    }

    // False unless it goes forward in short steps along one axis, and maybe either way over a window at each.
    bool follow(const Subscript& subscript) {
        const AxisSet outer = subscript.along & ~loops.stage->inner, leading = outer ? outer : subscript.along;
        if (leading < 2 || leading & (leading - 1)) return false;
        for (AxisSet left = subscript.along; left; left &= left - 1) {
            const int axis = __builtin_ctzll(left);
            const i64 factor = axis ? loops.factor(subscript, slot_of(axis)) : 0;
            const i64 least = leading >> axis & 1 ? 1 : -longest_step;
            if (courses[axis].into || factor == 0 || factor < least || factor > longest_step) return false;
        }
        for (AxisSet left = subscript.along; left; left &= left - 1) {
            const int axis = __builtin_ctzll(left);
            courses[axis] = {subscript.axis + 1, 0, loops.factor(subscript, slot_of(axis))};
        }
        courses[__builtin_ctzll(leading)].offset = loops.first_position(subscript);
        divide_into_cells(subscript, __builtin_ctzll(leading));
        return true;
    }

    // Gives each position of the tensor a cell, where steps would skip some that other taps read.
    void divide_into_cells(const Subscript& subscript, int leading) {
        const i64 cell = wrapping_product(loops.binding->stride(operand.source, subscript.axis), operand.bytes);
        const auto goes_by_cells = [&](int axis) {
            const int loop = loop_of(axis);
            return loop >= 0 && stride(loop) == wrapping_product(cell, courses[axis].factor);
        };
        if (!goes_by_cells(leading)) return;
        bool is_window = has_siblings();
        for (AxisSet left = subscript.along & ~(AxisSet(1) << leading); left; left &= left - 1) {
            const int axis = __builtin_ctzll(left), loop = loop_of(axis);
            if (!goes_by_cells(axis) || loops.extent(loop) > longest_window) continue;
            scales[loop] = int(courses[axis].factor), folded_onto[loop] = loop_of(leading), is_window = true;
        }
        if (is_window) scales[loop_of(leading)] = int(courses[leading].factor);
    }

    const Loops& loops;
    const int number;
    const Operand& operand;
    Course courses[max_axes + 1];
    bool are_plain;  // Whether the courses tell all about the positions that may be out of range.
};

}  // namespace opdsl
