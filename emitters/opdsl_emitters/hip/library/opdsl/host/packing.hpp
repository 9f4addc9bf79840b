// Whether a call should first copy a table, so that what one computed position picks of it lies together.
#pragma once

#include "loops.hpp"

namespace opdsl {

class Packing {
public:
    Packing(const Binding& bound, int temporary)
        : binding(bound), copy(bound.instance.temporaries[temporary]), table(bound.memory[copy.copy_of]),
          source(bound.call.op.tensor_count + temporary) {}

    bool pays() const {
        if (!table.is_present) return false;
        if (binding.device.schedule_seed) return binding.device.schedule_seed % 3 == 1;
        if (getenv("NOPACK")) return false;
        return is_transposed() && is_read_often() && (getenv("PACK") || !fits_a_tile());
    }

private:
    template <class F>
    void for_each_reader(F visit) const {
        const Instance& instance = binding.instance;
        for (const Stage* stage = instance.stages; stage != instance.stages + instance.stage_count; ++stage) {
            for (const Operand* each = stage->operands; each != stage->operands + stage->operand_count; ++each) {
                if (each->role == Role::load && each->source == source) visit(*stage, *each);
            }
        }
    }

    i64 least_stride(AxisSet axes) const {
        i64 least = INT64_MAX;
        for (int slot = 0; slot < binding.slot_count; ++slot) {
            if (has_slot(axes, slot) && binding.sizes[slot] > 1)
                least = std::min(least, std::abs(table.strides[slot]));
        }
        return least;
    }

    bool is_transposed() const {
        return binding.count(copy.together) > 1 && least_stride(copy.together) > least_stride(copy.picked);
    }

    // A read then moves a whole sector, and the copy moves each element twice, in a launch of its own.
    bool is_read_often() const {
        double size = 1, reads = 0;
        for (int d = 0; d < copy.rank; ++d) size *= double(binding.count(AxisSet(1) << copy.axes[d]));
        for_each_reader([&](const Stage& stage, const Operand&) { reads += double(binding.count(stage.outer | stage.inner)); });
        return reads > 4096.0 * binding.device.compute_units && 3 * reads > size;
    }

    // A tile has the whole of the axis that a gather runs along. Unless that is declared last, it also needs enough
    // lines to fill the sectors of a result.
    bool fits_a_tile() const {
        const i64 line_bytes = copy.is_picked_last ? copy.bytes : std::min<i64>(64, binding.count(copy.together) * copy.bytes);
        bool is_staged = true;
        for_each_reader([&](const Stage&, const Operand& each) { is_staged &= each.is_staged && first_computed(each); });
        return is_staged && double(binding.count(copy.picked)) * double(line_bytes) <= binding.device.shared_bytes / 8;
    }

    const Binding& binding;
    const Temporary& copy;
    const Memory& table;
    const int source;
};

inline bool is_worth_packing(const Binding& binding, int temporary) { return Packing(binding, temporary).pays(); }

}  // namespace opdsl
