// The extent of every axis of a call, as `checks.h` solves them.
#pragma once

#include <algorithm>

#include "failure.hpp"

namespace opdsl {

constexpr int max_rank = OPDSL_MAX_RANK;
// A slot is one loop: the first `max_rank` are the leading dimensions, right-aligned, and the named axes
// follow.
constexpr int max_slots = max_rank + max_axes;
constexpr int slot_of(int axis) { return OPDSL_SLOT(axis); }
constexpr bool has_slot(AxisSet axes, int slot) {
    return axes >> (slot < max_rank ? 0 : slot - max_rank + 1) & 1;
}

// Runs a function of `checks.h` or `overlaps.h`, and throws its refusal.
template <class Check, class... Arguments>
void require(Check check, Arguments... arguments) {
    OpdslRefusal refusal;
    if (!check(arguments..., &refusal)) refuse(OPDSL_VALUE_ERROR, refusal.message);
}

inline OpdslView view_of(const DLTensor* tensor) {
    if (!tensor) return {};
    const uintptr_t address =
        tensor->data ? reinterpret_cast<uintptr_t>(tensor->data) + tensor->byte_offset : 0;
    const DLDataType type = tensor->dtype;
    return {true,          address,        tensor->ndim, type.bits / 8, type.code << 8 | type.bits,
            tensor->shape, tensor->strides};
}

struct Extents : OpdslExtents {
    explicit Extents(const Call& call) : slot_count(max_rank + call.op.axis_count) {
        i64 attributes[max_attributes];
        for (int a = 0; a < call.op.attribute_count; ++a) attributes[a] = call.attributes[a].integer;
        for (int t = 0; t < call.op.tensor_count; ++t) views[t] = view_of(call.tensors[t]);
        require(opdsl_solve, &call.op, +views, +attributes, this);
    }

    i64 count(AxisSet axes) const {
        i64 total = 1;
        for (int slot = 0; slot < slot_count; ++slot)
            total = has_slot(axes, slot) ? product(total, of[slot]) : total;
        return total;
    }

    const int slot_count;
    OpdslView views[max_tensors];
};

}  // namespace opdsl
