// Whether a call should first copy a table, so that what one computed position picks of it lies together.
#pragma once

#include "binding.hpp"

namespace opdsl {

class Packing {
public:
    Packing(const Binding& bound, int temporary)
        : binding(bound), copy(bound.instance.temporaries[temporary]), table(bound.memory[copy.copy_of]),
          source(bound.call.op.tensor_count + temporary) {}

    // Each read of a transposed table moves a whole sector. The copy moves each element twice, in its own launch.
    bool pays() const {
        if (!table.is_present) return false;
        if (binding.device.schedule_seed) return binding.device.schedule_seed % 3 == 1;
        if (!is_transposed() || is_broadcast()) return false;
        double size = 1, reads = 0;
        for (int d = 0; d < copy.rank; ++d) size *= double(binding.count(AxisSet(1) << copy.axes[d]));
        const Instance& instance = binding.instance;
        for (const Stage* stage = instance.stages; stage != instance.stages + instance.stage_count; ++stage) {
            for (const Operand* each = stage->operands; each != stage->operands + stage->operand_count; ++each) {
                if (each->role == Role::load && each->source == source && !is_served_by_cache(*each))
                    reads += double(binding.count(stage->outer | stage->inner));
            }
        }
        return reads > 4096.0 * binding.device.compute_units && 3 * reads > size;
    }

private:
    // Neighbouring positions then share a sector, and what one of them picks does not.
    bool is_transposed() const {
        const i64 step = least_stride(copy.picked);
        return step > 0 && step < 32 / copy.bytes && binding.count(copy.together) > 1 &&
               least_stride(copy.together) > step;
    }

    // A copy would hold it many times over.
    bool is_broadcast() const {
        return std::any_of(copy.axes, copy.axes + copy.rank,
                           [&](int axis) { return least_stride(AxisSet(1) << axis) == 0; });
    }

    i64 least_stride(AxisSet axes) const {
        i64 least = INT64_MAX;
        for (int slot = 0; slot < binding.slot_count; ++slot) {
            if (has_slot(axes, slot) && binding.sizes[slot] > 1)
                least = std::min(least, std::abs(table.strides[slot]));
        }
        return least;
    }

    // A workgroup whose lanes run along the positions needs only a few lines of the table, and otherwise many.
    bool is_served_by_cache(const Operand& reader) const {
        const double line_bytes = double(binding.count(copy.picked)) * copy.bytes;
        return line_bytes <= (reader.positions_vary ? binding.device.shared_bytes / 8 : 32);
    }

    const Binding& binding;
    const Temporary& copy;
    const Memory& table;
    const int source;
};

inline bool is_worth_packing(const Binding& binding, int temporary) { return Packing(binding, temporary).pays(); }

}  // namespace opdsl
