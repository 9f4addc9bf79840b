// A stage as the fewest loops that walk it, with the stride of each view along each.
//
// A view is any linear function of the loops: an operand's offset in bytes, an index or an affine position.
#pragma once

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "binding.hpp"

namespace opdsl {

// The innermost first: within a row, the parts of partial sums, a stage's rows, and a whole launch's.
enum class Level : u8 { inner, across, part, outer, shared };

struct Loop {
    i64 extent;
    Level level;
    AxisSet axes;
    int slot;  // That of the innermost one that went into it.
};

// A part of a stage's domain.
struct Box {
    i64 origins[max_slots], extents[max_slots];

    explicit Box(const Binding& binding) {
        std::fill_n(origins, binding.slot_count, 0);
        std::copy_n(binding.sizes, binding.slot_count, extents);
    }
};

inline i64 wrapping_product(i64 a, i64 b) { return (Integer(a) * b).value; }

class Loops {
public:
    // A workgroup may own some points of the `shared` axes, in all stages of its launch.
    void build(const Binding& bound, const Stage& described, const Box& box, AxisSet shared = 0) {
        binding = &bound, stage = &described;
        views = stage->view_count;
        find_loops(box, shared);
        find_strides(box);
        measure();
        merge();
    }

    const Operand& operand(int o) const { return stage->operands[o]; }
    bool is_accessed(int o) const { return is_memory(operand(o)) && binding->is_present(*stage, operand(o)); }
    i64 stride(int view, int loop) const { return loop < 0 ? 0 : strides[loop * views + view]; }
    i64 extent(int loop) const { return loop < 0 ? 1 : at[loop].extent; }
    i64 count(Level level) const { return counts[int(level)]; }
    i64 rows() const { return count(Level::part) * count(Level::outer) * count(Level::shared); }
    double elements() const {
        return double(count(Level::inner)) * count(Level::across) * count(Level::outer) *
               count(Level::shared);
    }
    bool is_idle() const {
        return rows() == 0 || (stage->collective == Collective::sorts_terms && count(Level::inner) == 0);
    }

    i64 member_stride(int o, int m) const {
        return wrapping_product(binding->stride(operand(o).source, operand(o).member_axes[m].axis), operand(o).bytes);
    }

    bool has_members_in_order(int o) const {
        i64 stride = operand(o).bytes;
        for (int m = 0; m < operand(o).member_rank; stride *= operand(o).member_axes[m++].extent) {
            if (member_stride(o, m) != stride) return false;
        }
        return true;
    }

    bool move_alike(int a, int b) const {
        for (int l = 0; l < rank; ++l) {
            if (stride(operand(a).view, l) != stride(operand(b).view, l)) return false;
        }
        return true;
    }

    // Of its first element, or of where that would be.
    i64 address(int o) const {
        const Operand& each = operand(o);
        Integer offset;
        for (int s = 0; s < each.subscript_count; ++s) {
            const Subscript& subscript = each.subscripts[s];
            const Integer position =
                subscript.kind == Subscript::affine ? formulas[subscript.formula] : subscript.position;
            offset = offset + position * binding->stride(each.source, subscript.axis);
        }
        return (offset * each.bytes + binding->memory[each.source].address + starts[each.view]).value;
    }

    i64 first_position(const Subscript& affine) const {
        return (Integer(formulas[affine.formula]) + starts[affine.view]).value;
    }

    i64 factor(const Subscript& affine, int slot) const {
        if (affine.kind != Subscript::affine || !has_slot(affine.along, slot)) return 0;
        const AxisSet before = affine.along & ((AxisSet(1) << (slot - max_rank + 1)) - 1);
        return formulas[affine.formula + 1 + __builtin_popcountll(before)];
    }

    bool are_groups_whole(int width) const {
        return width == 1 || std::all_of(formulas, formulas + stage->group_count,
                                         [&](i64 length) { return length > 0 && length % width == 0; });
    }

    // The distinct elements that an operand reaches, or an estimate of that.
    double footprint(int o) const {
        double elements = operand(o).members;
        for (int l = 0; l < rank; ++l)
            elements *= stride(operand(o).view, l) || is_scattered(o, l) ? double(at[l].extent) : 1;
        return elements;
    }

    // Whether a computed position of an operand changes along a loop.
    bool is_scattered(int o, int loop) const {
        const Operand& each = operand(o);
        return std::any_of(each.subscripts, each.subscripts + each.subscript_count,
                           [&](const Subscript& subscript) { return changes(subscript, loop); });
    }

    // Whether those are all that moves it.
    bool gathers_along(int o, int loop) const { return is_scattered(o, loop) && stride(operand(o).view, loop) == 0; }

    // The bytes over which those that come from data are spread.
    double scatter(int o, int loop) const {
        const Operand& each = operand(o);
        double bytes = 0;
        for (const Subscript* s = each.subscripts; s != each.subscripts + each.subscript_count; ++s) {
            if (changes(*s, loop) && !s->is_orderly)
                bytes += std::abs(double(binding->stride(each.source, s->axis))) *
                         double(binding->count(AxisSet(1) << s->axis));
        }
        return bytes * each.bytes;
    }

    // The likely bytes of a step along a loop, apart from those. Of orderly positions, the innermost moves by one.
    double step_bytes(int o, int loop) const {
        const Operand& each = operand(o);
        double least = INFINITY;
        for (const Subscript* s = each.subscripts; s != each.subscripts + each.subscript_count; ++s) {
            if (changes(*s, loop) && s->is_orderly)
                least = std::min(least, std::abs(double(binding->stride(each.source, s->axis))));
        }
        return std::abs(double(stride(each.view, loop))) + (least < INFINITY ? least * each.bytes : 0);
    }

    // It may then leave fewer partial sums than there is room for, since that count holds for the whole axis.
    bool owns_its_parts() const {
        const Instance& instance = binding->instance;
        const auto shares = [&](const Stage& each) { return each.across && each.parts_axis == stage->parts_axis; };
        return std::count_if(instance.stages, instance.stages + instance.stage_count, shares) == 1;
    }

    // These loops, with a part of the partial sums for each row.
    Loops with_each_row_apart() const {
        Loops apart = *this;
        if (!stage->across) return apart;
        Loop* const part =
            std::find_if(apart.at, apart.at + rank, [](Loop& each) { return each.level == Level::part; });
        if (part == apart.at + rank) std::fill_n(apart.strides + apart.rank++ * views, views, 0);
        *part = {count(Level::across), Level::part, 0, 0};
        apart.counts[int(Level::part)] = part->extent;
        return apart;
    }

    Loops with_one_part() const {
        Loops one = *this;
        for (int l = 0; l < rank; ++l) one.at[l].extent = at[l].level == Level::part ? 1 : at[l].extent;
        one.counts[int(Level::part)] = 1;
        return one;
    }

    // Of all that the choice of a schedule depends on.
    u64 hash() const {
        u64 mixed = reinterpret_cast<uintptr_t>(stage);
        const auto mix = [&](i64 number) {
            mixed = (mixed ^ u64(number)) * 0x9e3779b97f4a7c15, mixed ^= mixed >> 29;
        };
        const Device& device = binding->device;
        for (const i64 each :
             {device.compute_units, device.wave_size, device.shared_bytes, int(is_narrow), rank})
            mix(each);
        mix(device.max_blocks), mix(device.schedule_seed),
            mix(stage->selected ? binding->count(stage->selected) : 0);
        std::for_each(counts, counts + 5, mix), std::for_each(strides, strides + rank * views, mix);
        std::for_each(formulas, formulas + stage->group_count, mix);
        for (int l = 0; l < rank; ++l) mix(at[l].extent), mix(i64(at[l].axes << 3) | int(at[l].level));
        for (int o = 0; o < stage->operand_count; ++o) {
            const Operand& each = operand(o);
            mix(each.role == Role::index ? starts[each.view] : is_accessed(o) ? address(o) & 127 : -1);
            if (!is_accessed(o)) continue;
            for (int m = 0; m < each.member_rank; ++m) mix(member_stride(o, m));
            std::for_each(each.subscripts, each.subscripts + each.subscript_count,
                          [&](const Subscript& subscript) {
                              mix(binding->stride(each.source, subscript.axis)),
                                  mix(binding->sizes[last_slot(subscript.axis)]);
                              if (subscript.kind == Subscript::affine) mix(first_position(subscript));
                          });
        }
        return mixed;
    }

    const Binding* binding;
    const Stage* stage;
    Loop at[max_slots];
    int rank, views;
    i64 starts[max_views];   // At the origin of its box.
    i64 lowest[max_views];   // How far below its start a view goes.
    u64 in_range;            // The affine positions that need no test.
    bool is_narrow;          // Whether 32 bits will do.
    int slot_to_cut;         // If not, an outer one that would bring that nearer, or -1.

private:
    bool changes(const Subscript& computed, int loop) const {
        return computed.kind == Subscript::computed && loop >= 0 && (computed.along & at[loop].axes);
    }

    void find_loops(const Box& box, AxisSet shared) {
        const AxisSet parts = stage->across ? AxisSet(1) << stage->parts_axis : 0;
        rank = 0;
        std::fill_n(counts, 5, 1);
        for (int slot = binding->slot_count - 1; slot >= 0; --slot) {
            if (box.extents[slot] == 1 || !has_slot(stage->outer | stage->inner | parts, slot)) continue;
            const bool is_inner =
                stage->broadcast >= 0
                    ? slot < max_rank && binding->memory[stage->broadcast].broadcast >> slot & 1
                    : has_slot(stage->inner, slot);
            const Level level = is_inner                        ? Level::inner
                                : has_slot(stage->across, slot) ? Level::across
                                : has_slot(parts, slot)         ? Level::part
                                : has_slot(shared, slot)        ? Level::shared
                                                                : Level::outer;
            counts[int(level)] = product(count(level), box.extents[slot]);
            at[rank++] = {box.extents[slot], level, AxisSet(1) << (slot < max_rank ? 0 : slot - max_rank + 1),
                          slot};
        }
        rank = int(std::remove_if(at, at + rank, [&](const Loop& loop) { return count(loop.level) == 0; }) - at);
    }

    // `along(slot)` gives the view's stride.
    template <class F>
    void set_view(int view, const Box& box, F along) {
        for (int l = 0; l < rank; ++l) strides[l * views + view] = along(at[l].slot);
        Integer start;
        for (int slot = 0; slot < binding->slot_count; ++slot) {
            if (box.origins[slot]) start = start + Integer(box.origins[slot]) * along(slot);
        }
        starts[view] = start.value;
    }

    void evaluate_formulas() {
        Integer sizes[max_axes + 1], attributes[max_attributes], values[max_formulas];
        for (int axis = 0; axis <= binding->slot_count - max_rank; ++axis)
            sizes[axis] = binding->count(AxisSet(1) << axis);
        for (int a = 0; a < binding->call.op.attribute_count; ++a)
            attributes[a] = binding->call.attributes[a].integer;
        stage->formulas(sizes, attributes, values);
        std::memcpy(formulas, values, sizeof formulas);
    }

    void find_strides(const Box& box) {
        if (stage->formulas) evaluate_formulas();
        std::fill_n(strides, rank * views, 0), std::fill_n(starts, views, 0);
        u64 known = 0;
        indices = positions = 0;
        for (int o = 0; o < stage->operand_count; ++o) {
            const Operand& each = operand(o);
            if (each.role > Role::index || (is_memory(each) && !is_accessed(o))) continue;
            const Subscript *const first = each.subscripts, *const end = first + each.subscript_count;
            for (const Subscript* subscript = first; subscript != end; ++subscript) {
                if (subscript->kind != Subscript::affine) continue;
                positions |= u64(1) << subscript->view;
                set_view(subscript->view, box, [&](int slot) { return factor(*subscript, slot); });
            }
            if (known >> each.view & 1) continue;
            known |= u64(1) << each.view, indices |= u64(each.role == Role::index) << each.view;
            set_view(each.view, box, [&](int slot) {
                return each.role == Role::index ? index_stride(each, slot) : byte_stride(each, slot);
            });
        }
    }

    i64 byte_stride(const Operand& each, int slot) const {
        Integer elements = has_slot(each.axes, slot) ? binding->memory[each.source].strides[slot] : 0;
        for (int s = 0; s < each.subscript_count; ++s)
            elements = elements + Integer(factor(each.subscripts[s], slot)) *
                                      binding->stride(each.source, each.subscripts[s].axis);
        return (elements * each.bytes).value;
    }

    i64 index_stride(const Operand& index, int slot) const {
        i64 step = 1;
        for (int s = index.subscript_count - 1; s >= 0; --s) {
            for (int at_slot = last_slot(index.subscripts[s].axis);
                 at_slot >= first_slot(index.subscripts[s].axis); --at_slot) {
                if (at_slot == slot) return step;
                step = wrapping_product(step, binding->sizes[at_slot]);
            }
        }
        return 0;
    }

    // A position along it then takes one multiplication of 32 bits.
    bool is_narrow_axis(const Operand& each, int axis) const {
        const double stride = double(binding->stride(each.source, axis)) * each.bytes;
        return binding->count(AxisSet(1) << axis) <= INT32_MAX && std::abs(stride) <= INT32_MAX;
    }

    // In doubles, which do not wrap, and are exact wherever the answer matters.
    void measure() {
        constexpr double limit = (i64(1) << 31) - (1 << 22);
        double low[max_views], high[max_views];
        for (int view = 0; view < views; ++view) {
            low[view] = high[view] = 0;
            for (int l = 0; l < rank; ++l)
                (stride(view, l) < 0 ? low : high)[view] +=
                    double(stride(view, l)) * double(at[l].extent - 1);
            lowest[view] = low[view] > -2 * limit ? i64(low[view]) : 0;
        }
        is_narrow = count(Level::inner) < limit && count(Level::across) < limit;
        for (AxisSet left = stage->short_axes; left; left &= left - 1)
            is_narrow &= binding->count(left & -left) <= stage->longest_extent;
        in_range = positions;
        for (int o = 0; o < stage->operand_count; ++o) {
            for (int s = 0; is_accessed(o) && s < operand(o).subscript_count; ++s) {
                const Subscript& each = operand(o).subscripts[s];
                if (each.kind == Subscript::computed) is_narrow &= is_narrow_axis(operand(o), each.axis);
                if (each.kind != Subscript::affine) continue;
                const double first = double(first_position(each)),
                             extent = double(binding->sizes[slot_of(each.axis)]);
                const bool is_small =
                    first + low[each.view] > -limit && first + high[each.view] < limit && extent < limit;
                if (!is_small || first + low[each.view] < 0 || first + high[each.view] >= extent)
                    in_range &= ~(u64(1) << each.view);
                is_narrow &= is_small;
            }
        }
        bool may_cut = is_narrow && !stage->across && stage->collective != Collective::sorts_terms;
        slot_to_cut = -1;
        for (int view = 0; view < views - 1; ++view) {
            if (in_range >> view & 1) {
                for (int l = 0; l < rank; ++l) strides[l * views + view] = 0;
            }
            const bool is_index = indices >> view & 1;
            if (is_index ? double(starts[view]) + high[view] < limit : high[view] - low[view] < 2 * limit)
                continue;
            is_narrow = false;
            may_cut = may_cut && !is_index && choose_cut(view, 2 * limit);
        }
        if (double(rows()) >= limit)
            is_narrow = false, may_cut = may_cut && (slot_to_cut >= 0 || choose_cut(-1, 0));
        if (!may_cut) slot_to_cut = -1;
    }

    // The outer loop that reaches farthest, if a few pieces would be enough.
    bool choose_cut(int view, double room) {
        double within_row = 0, farthest = 0;
        for (int l = 0; l < rank; ++l) {
            const double reach = (view < 0 ? 1 : std::abs(double(stride(view, l)))) * double(at[l].extent - 1);
            if (at[l].level == Level::inner) within_row += reach;
            else if (reach > farthest) farthest = reach, slot_to_cut = at[l].slot;
        }
        return farthest > 0 && (view < 0 || (within_row < room / 2 && farthest < 256 * room));
    }

    void merge() {
        for (int inner = 0; inner < rank; ++inner) {
            for (int outer = 0; outer < rank; ++outer) {
                if (outer == inner || !continues(inner, outer)) continue;
                at[inner].extent *= at[outer].extent, at[inner].axes |= at[outer].axes;
                std::copy(at + outer + 1, at + rank, at + outer);
                std::copy(strides + (outer + 1) * views, strides + rank * views, strides + outer * views);
                --rank, inner -= outer < inner, outer = -1;
            }
        }
    }

    bool continues(int inner, int outer) const {
        // All stages of a launch must count their shared points in the same order.
        const auto is_shared = [](const Loop& loop) { return loop.level == Level::shared; };
        if (at[inner].level != at[outer].level) return false;
        if (is_shared(at[inner]) && (outer < inner || std::any_of(at + inner + 1, at + outer, is_shared)))
            return false;
        for (int view = 0; view < views; ++view) {
            if (stride(view, outer) != wrapping_product(stride(view, inner), at[inner].extent)) return false;
        }
        return true;
    }

    i64 strides[max_argument_bytes / 8];
    i64 formulas[max_formulas];
    i64 counts[5];
    u64 indices, positions;  // The views of those kinds.
};

}  // namespace opdsl
