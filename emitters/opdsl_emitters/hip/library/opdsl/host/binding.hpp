// A checked call: its instance, and for each tensor and temporary an address and a stride per slot.
#pragma once

#include "dispatch.hpp"
#include "driver.hpp"
#include "overlap.hpp"

namespace opdsl {

constexpr i64 workspace_alignment = 256;
inline i64 aligned_size(i64 bytes) {
    return product(divide_up(bytes, workspace_alignment), workspace_alignment);
}

struct Memory {
    bool is_present;
    i64 address;
    i64 strides[max_slots];
};

struct Binding {
    // Temporaries come first in the workspace, which a query may leave null.
    Binding(const Call& given, void* workspace)
        : call(given), chosen(Dispatch(given).choose()), extents(given), device(current_device()) {
        check_attributes(call, chosen.attribute_dtypes);
        Footprint footprints[max_tensors];
        locate(call.op, extents, footprints);
        for (int t = 0; t < call.op.tensor_count; ++t) {
            if (reset(memory[t], call.tensors[t] != nullptr)) place_tensor(t, footprints[t]);
        }

        scratch = i64(reinterpret_cast<uintptr_t>(workspace));
        for (int t = 0; t < chosen.instance->temporary_count; ++t) {
            place_temporary(memory[call.op.tensor_count + t], chosen.instance->temporaries[t]);
        }
    }

    const Call& call;
    const Chosen chosen;
    const Extents extents;
    const Device device;
    Memory memory[max_tensors];
    i64 temporary_bytes = 0;
    i64 scratch;  // The workspace after the temporaries.

private:
    bool reset(Memory& place, bool is_present) const {
        place.is_present = is_present;
        place.address = 0;
        std::fill_n(place.strides, extents.slot_count, 0);
        return is_present;
    }

    void place_tensor(int t, const Footprint& footprint) {
        const OpdslTensor& parameter = call.op.tensors[t];
        if (!footprint.is_empty && !can_reach(device, call.tensors[t]->device))
            refuse(OPDSL_VALUE_ERROR, "`", parameter.name, "` is not on the current device");
        memory[t].address = footprint.address;
        opdsl_strides(&parameter, &footprint, &extents, memory[t].strides);
    }

    void place_temporary(Memory& place, const Temporary& temporary) {
        reset(place, true);
        place.address = scratch;
        i64 count = 1;
        for (int slot = extents.slot_count - 1; slot >= 0; --slot) {
            if (!has_slot(temporary.axes, slot)) continue;
            place.strides[slot] = count;
            count = product(count, extents.of[slot]);
        }
        const i64 bytes = aligned_size(product(count, temporary.bytes));
        temporary_bytes += bytes;
        scratch += bytes;
    }
};

}  // namespace opdsl
