// A checked call: its instance, and for each tensor and temporary an address and a stride per slot.
#pragma once

#include <vector>

#include "dispatch.hpp"
#include "overlap.hpp"

namespace opdsl {

using SlotSet = u64;
constexpr SlotSet bit(int slot) { return SlotSet(1) << slot; }
constexpr SlotSet slots_of(AxisSet axes) {
    return (axes & 1 ? bit(max_rank) - 1 : 0) | (axes >> 1) << max_rank;
}

constexpr int last_slot_of(int axis) { return axis ? slot_of(axis) : max_rank - 1; }

template <class F>
void for_each_slot(int axis, F visit) {
    for (int slot = axis ? slot_of(axis) : 0; slot <= last_slot_of(axis); ++slot) visit(slot);
}

struct Memory {
    bool is_present = false;
    bool stands_in = false;  // A copy that is not made, since its tensor is read instead.
    SlotSet broadcast = 0;   // The leading dimensions that it lacks.
    char* data = nullptr;
    i64 result_bytes = 0;         // Of a result that has no gaps.
    i64 strides[max_slots] = {};  // In elements.
};

class Binding {
public:
    // A query may leave the workspace null.
    Binding(const Call& given, void* workspace)
        : call(given), chosen(Dispatch(given).choose()), instance(*chosen.instance), extents(given) {
        check_attributes(call, chosen.attribute_dtypes);
        if (instance.loosens_arithmetic())
            refuse(OPDSL_DEVICE_ERROR,
                   "its kernels were built with -ffp-contract=fast or a part of -ffast-math, which changes "
                   "results");
        Footprint footprints[max_tensors];
        locate(call.op, extents, footprints);
        slot_count = extents.slot_count;
        for (const AxisSet factors : instance.derived_axes)
            extents.of[slot_count++] = size(slots_of(factors));
        memory.resize(size_t(call.op.tensor_count) + instance.temporaries.size());
        Memory* place = memory.data();
        for (int t = 0; t < call.op.tensor_count; ++t, ++place) {
            if (call.tensors[t]) place_tensor(*place, t, footprints[t]);
        }
        for (const Temporary& temporary : instance.temporaries)
            place_temporary(*place++, temporary, workspace);
    }

    i64 size(SlotSet slots) const {
        i64 total = 1;
        for (; slots; slots &= slots - 1) total = product(total, extents.of[__builtin_ctzll(slots)]);
        return total;
    }

    // A store to anything else is skipped.
    bool is_written(const Access& access) const {
        const Memory& place = memory[size_t(access.tensor)];
        return place.is_present && !place.stands_in && !(access.is_whole && place.broadcast);
    }

    const Call& call;
    const Chosen chosen;
    const Instance& instance;
    Extents extents;
    int slot_count;
    std::vector<Memory> memory;
    i64 workspace_bytes = 0;

private:
    void place_tensor(Memory& place, int t, const Footprint& footprint) {
        constexpr int cpu = 1, cuda_host = 3, rocm_host = 11;
        const OpdslTensor& parameter = call.op.tensors[t];
        const int device = call.tensors[t]->device.device_type;
        if (!footprint.is_empty && device != cpu && device != cuda_host && device != rocm_host)
            refuse(OPDSL_VALUE_ERROR, "`", parameter.name, "` is not in the CPU's memory");
        place.is_present = true;
        place.data = reinterpret_cast<char*>(footprint.address);
        i64 bytes = footprint.element_bytes;
        for (int d = 0; d < footprint.rank; ++d) bytes = i64(u64(bytes) * u64(footprint.extents[d]));
        if (parameter.use == OPDSL_RESULT && footprint.last + 1 - footprint.address == bytes)
            place.result_bytes = bytes;
        opdsl_strides(&parameter, &footprint, &extents, place.strides);
        for (int slot = 0; parameter.has_leading && slot < max_rank; ++slot) {
            const int d = slot - max_rank + footprint.rank - parameter.rank;
            if ((d < 0 ? 1 : footprint.extents[d]) != extents.of[slot]) place.broadcast |= bit(slot);
        }
    }

    void place_temporary(Memory& place, const Temporary& temporary, void* workspace) {
        const auto shares = [&](int t) {
            return memory[size_t(t)].is_present &&
                   memory[size_t(t)].data == memory[size_t(temporary.copy_of)].data;
        };
        if (temporary.copy_of >= 0 &&
            std::none_of(temporary.apart_from.begin(), temporary.apart_from.end(), shares)) {
            place = memory[size_t(temporary.copy_of)];
            place.stands_in = true;
            return;
        }
        i64 count = 1;
        for (const int* axis = temporary.axes.end(); axis-- != temporary.axes.begin();) {
            for (int slot = *axis ? slot_of(*axis) : max_rank - 1; slot >= (*axis ? slot_of(*axis) : 0);
                 --slot)
                place.strides[slot] = count, count = product(count, extents.of[slot]);
        }
        place.is_present = true;
        place.data = reinterpret_cast<char*>(reinterpret_cast<uintptr_t>(workspace) + u64(workspace_bytes));
        if (__builtin_add_overflow(workspace_bytes, product(divide_up(count, 64), 64 * temporary.bytes),
                                   &workspace_bytes))
            refuse(OPDSL_VALUE_ERROR, "the size of the workspace overflows 64 bits");
    }
};

}  // namespace opdsl
