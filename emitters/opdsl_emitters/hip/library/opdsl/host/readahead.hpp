// Finds the inputs that the cache should fetch ahead of a launch's workgroups.
#pragma once

#include "schedule.hpp"

namespace opdsl {

class ReadaheadFinder {
public:
    ReadaheadFinder(const Loops& given, const Schedule& chosen)
        : loops(given), binding(*given.binding), schedule(chosen), blocks(chosen.blocks * chosen.parts) {}

    Readahead find() const {
        Readahead found = {};
        // CDNA, which has the wide waves, cannot, though sim's kernels for it could.
        const bool is_possible = schedule.kernel->can_read_ahead && binding.device.wave_size == 32 &&
                                 schedule.variant != Variant::wide;
        if (!is_possible || loops.elements() < 1024.0 * binding.device.compute_units) return found;
        double heaviest = 0, slices = 0;
        for (int o = 0; o < loops.stage->operand_count; ++o) heaviest = std::max(heaviest, bytes_of(o));
        bool are_in_order = schedule.parts == 1;
        u64 seen = 0;
        for (int o = 0; o < loops.stage->operand_count && found.count < Readahead::most; ++o) {
            const int source = loops.operand(o).source;
            if (!is_read_whole(o) || bytes_of(o) < heaviest / 16 || seen >> source & 1) continue;
            // Each end gives up a vector, so that nothing outside the tensor is fetched.
            const double slice = double(span(o) - 32) / double(blocks);
            if (slice < 64 || slice > 1 << 18) continue;
            found.inputs[found.count++] = {
                reinterpret_cast<const char*>((binding.memory[source].lowest + 15) & -16),
                u32(slice * (1 << Readahead::fraction_bits)), u32(slice + 15) / 16 * 16};
            seen |= u64(1) << source, slices += slice, are_in_order = are_in_order && is_in_order(o);
        }
        if (found.count == 0) return found;

        const i64 units = binding.device.compute_units, at_once = schedule.blocks_at_once(binding.device);
        const auto blocks_for = [&](double bytes) {
            return std::min(blocks, i64(bytes * double(units) / slices));
        };
        found.early = u32(std::min(at_once, blocks_for(early_bytes)));
        // A team that waits for a row's total has no loads under way meanwhile.
        const bool pauses = loops.stage->sweeps > 1 && schedule.team > 1;
        if (are_in_order && at_once < blocks_for(enough_bytes * (1 + pauses)) && blocks_for(ahead_bytes) > 0)
            found.ahead = u32(blocks_for(ahead_bytes)), found.scouts = u32(blocks) - found.ahead;
        return found;
    }

private:
    // For each compute unit, as measured on an H200. What is fetched further ahead is evicted before it is used,
    // and a unit that has `enough_bytes` under way is only slowed.
    static constexpr double early_bytes = 32e3, ahead_bytes = 16e3, enough_bytes = 53e3;

    double bytes_of(int o) const { return loops.is_accessed(o) ? loops.footprint(o) * loops.operand(o).bytes : 0; }
    i64 span(int o) const {
        const Memory& memory = binding.memory[loops.operand(o).source];
        return memory.end - memory.lowest;
    }

    // Whether the stage reads nearly all the memory that it spans. The cache has temporaries anyway.
    bool is_read_whole(int o) const {
        const int source = loops.operand(o).source;
        const auto reads = [&](int other) {
            return loops.operand(other).role == Role::load && loops.operand(other).source == source;
        };
        if (!reads(o) || !loops.is_accessed(o)) return false;
        if (source >= binding.call.op.tensor_count && !binding.memory[source].is_borrowed) return false;
        double bytes = 0;
        for (int other = 0; other < loops.stage->operand_count; ++other)
            bytes += reads(other) ? bytes_of(other) : 0;
        return bytes > 0.9 * double(span(o));
    }

    // Whether its slowest digits cut its memory into pieces, in order, that are small beside the way ahead.
    bool is_in_order(int o) const {
        struct { double extent, stride; } digits[max_slots + 1];
        int rank = 0;
        schedule.for_each_digit(loops, [&](int loop, i64 extent, i64 scale) {
            if (loops.at[loop].level < Level::part || extent == 1) return;
            const i64 stride = loops.is_scattered(o, loop) ? 0 : loops.stride(loops.operand(o).view, loop);
            digits[rank++] = {double(extent), double(stride) * double(scale)};
        });
        double piece = double(span(o));
        while (piece > ahead_bytes * binding.device.compute_units / 4) {
            if (rank-- == 0 || digits[rank].extent * digits[rank].stride < 0.99 * piece) return false;
            piece = digits[rank].stride;
        }
        return true;
    }

    const Loops& loops;
    const Binding& binding;
    const Schedule& schedule;
    const i64 blocks;
};

}  // namespace opdsl
