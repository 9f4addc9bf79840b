// A checked call: its instance, and for each tensor and temporary an address and a stride per slot.
#pragma once

#include "dispatch.hpp"
#include "driver.hpp"
#include "overlap.hpp"
#include "teams.hpp"

namespace opdsl {

constexpr i64 workspace_alignment = 256;
inline i64 aligned_size(i64 bytes) {
    return product(divide_up(bytes, workspace_alignment), workspace_alignment);
}

inline int first_slot(int axis) { return axis ? slot_of(axis) : 0; }
inline int last_slot(int axis) { return axis ? slot_of(axis) : max_rank - 1; }
inline bool is_memory(const Operand& operand) {
    return operand.role == Role::load || operand.role == Role::store;
}

struct Memory {
    bool is_present;
    bool is_borrowed;    // A copy that is not needed stands for the tensor itself.
    bool is_huge;        // A stage that has it may be cut into pieces.
    unsigned broadcast;  // The leading slots along which it is.
    i64 address;
    i64 lowest, end;         // Of all its bytes.
    i64 strides[max_slots];  // In elements.
};

class Binding;
inline bool is_worth_packing(const Binding&, int temporary);

class Binding {
public:
    // Temporaries come first in the workspace, which a query may leave null.
    Binding(const Call& given, void* workspace)
        : call(given), chosen(Dispatch(given).choose()), instance(*chosen.instance), device(current_device()) {
        const Extents extents(call);
        check_attributes(call, chosen.attribute_dtypes);
        std::copy_n(extents.of, slot_count = extents.slot_count, sizes);
        for (int d = 0; d < instance.derived_axis_count; ++d)
            sizes[slot_count] = count(instance.derived_axes[d]), ++slot_count;

        for (int t = 0; t < call.op.tensor_count; ++t) {
            const DLTensor* const tensor = call.tensors[t];
            if (!tensor || can_reach(device, tensor->device)) continue;
            if (std::count(tensor->shape, tensor->shape + tensor->ndim, 0) == 0)
                refuse(OPDSL_VALUE_ERROR, "`", call.op.tensors[t].name, "` is not on the current device");
        }
        Footprint footprints[max_tensors];
        locate(call.op, extents, footprints);
        for (int t = 0; t < call.op.tensor_count; ++t) {
            if (reset(memory[t], call.tensors[t] != nullptr)) place_tensor(t, footprints[t], extents);
        }
        // An address of 0 would mean that a temporary is absent.
        scratch = workspace ? i64(reinterpret_cast<uintptr_t>(workspace)) : workspace_alignment;
        if (instance.temporary_count) place_temporaries();
    }

    i64 count(AxisSet axes) const {
        i64 total = 1;
        for (int slot = 0; slot < slot_count; ++slot)
            total = has_slot(axes, slot) ? product(total, sizes[slot]) : total;
        return total;
    }

    bool is_present(const Stage& stage, const Operand& operand) const {
        const Memory& place = memory[operand.source];
        if (operand.role == Role::load) return place.is_present;
        const bool has_its_turn =
            operand.needs_whole ? !place.broadcast : stage.broadcast < 0 || place.broadcast;
        return place.is_present && !place.is_borrowed && has_its_turn;
    }

    // Whether it is a copy that a packing has made in this call.
    bool is_packed(int source) const {
        const int temporary = source - call.op.tensor_count;
        return temporary >= 0 && instance.temporaries[temporary].picked && !memory[source].is_borrowed;
    }

    // Whether anything needs what it stores.
    bool is_needed(const Stage& stage) const {
        return std::any_of(stage.operands, stage.operands + stage.operand_count, [&](const Operand& each) {
            return each.role == Role::store && is_present(stage, each);
        });
    }

    // That of a flat position along an axis. Only a flat tensor has one for `...`.
    i64 stride(int source, int axis) const {
        int slot = last_slot(axis);
        while (slot > first_slot(axis) && sizes[slot] == 1) --slot;
        return memory[source].strides[slot];
    }

    const Call& call;
    const Chosen chosen;
    const Instance& instance;
    const Device device;
    int slot_count;
    i64 sizes[max_slots];
    Memory memory[max_tensors];
    i64 temporary_bytes = 0;
    i64 scratch;  // The workspace after the temporaries.

private:
    bool reset(Memory& place, bool is_present) const {
        place.is_present = is_present;
        place.is_borrowed = place.is_huge = false;
        place.broadcast = 0, place.address = 0;
        std::fill_n(place.strides, slot_count, 0);
        return is_present;
    }

    void place_tensor(int t, const Footprint& footprint, const Extents& extents) {
        const OpdslTensor& parameter = call.op.tensors[t];
        const DLTensor& tensor = *call.tensors[t];
        memory[t].address = footprint.address;
        memory[t].lowest = footprint.first, memory[t].end = footprint.last + 1;
        memory[t].is_huge = footprint.last - footprint.first >= i64(1) << 30;
        opdsl_strides(&parameter, &footprint, &extents, memory[t].strides);
        for (int slot = 0; parameter.has_leading && slot < max_rank; ++slot) {
            const int d = slot - max_rank + tensor.ndim - parameter.rank;
            memory[t].broadcast |= unsigned((d < 0 ? 1 : tensor.shape[d]) != sizes[slot]) << slot;
        }
    }

    // Only those that some stage will read, going back from the tensors that were passed.
    void place_temporaries() {
        Memory* const temporaries = memory + call.op.tensor_count;
        for (int t = 0; t < instance.temporary_count; ++t) {
            reset(temporaries[t], false);
            const Temporary& each = instance.temporaries[t];
            if (each.copy_of >= 0 && !needs_copy(each) && !(each.picked && is_worth_packing(*this, t)))
                temporaries[t] = memory[each.copy_of], temporaries[t].is_borrowed = true;
        }
        for (const Stage* stage = instance.stages + instance.stage_count; stage-- != instance.stages;) {
            if (stage->across) sizes[slot_of(stage->parts_axis)] = sum_parts(*stage);
            for (int o = 0; o < (is_needed(*stage) ? stage->operand_count : 0); ++o) {
                const Operand& operand = stage->operands[o];
                if (operand.role == Role::load && operand.source >= call.op.tensor_count &&
                    !memory[operand.source].is_borrowed)
                    memory[operand.source].is_present = true;
            }
        }
        for (int t = 0; t < instance.temporary_count; ++t) {
            if (temporaries[t].is_present && !temporaries[t].is_borrowed)
                place_temporary(temporaries[t], instance.temporaries[t]);
        }
    }

    bool needs_copy(const Temporary& copy) const {
        const Memory& source = memory[copy.copy_of];
        // Tensors that overlap at all are the very same view.
        for (int t = 0; t < call.op.tensor_count; ++t) {
            if ((copy.apart_from >> t & 1) && source.is_present && memory[t].is_present &&
                memory[t].address == source.address)
                return true;
        }
        return false;
    }

    // As many as there are teams that stay on the GPU together.
    i64 sum_parts(const Stage& stage) const {
        const Kernel& aligned = stage.kernels[int(Variant::aligned)];
        const Kernel& kernel = aligned.function ? aligned : stage.kernels[int(Variant::strided)];
        const i64 batches = divide_up(count(stage.inner), kernel.width * kernel.batch);
        const int team = tightest_team(batches, kernel.max_threads, device);
        const int threads = spans_block(team, 1) ? team : usual_threads;
        const i64 teams = device.compute_units * occupancy(kernel, threads, 0, device) * (threads / team);
        const i64 pieces = product(divide_up(batches, team), count(stage.outer & ~stage.across));
        return std::min(divide_up(count(stage.across), 2), std::max<i64>(1, teams / std::max<i64>(1, pieces)));
    }

    void place_temporary(Memory& place, const Temporary& temporary) {
        place.address = scratch;
        i64 elements = 1;
        for (int d = temporary.rank - 1; d >= 0; --d) {
            for (int slot = last_slot(temporary.axes[d]); slot >= first_slot(temporary.axes[d]); --slot)
                place.strides[slot] = elements, elements = product(elements, sizes[slot]);
        }
        const i64 bytes = aligned_size(product(elements, temporary.bytes));
        place.lowest = scratch, place.end = scratch + bytes;
        temporary_bytes += bytes;
        scratch += bytes;
    }
};

}  // namespace opdsl
