// What it costs a wave to load or store the chunks of one operand.
#pragma once

#include "rates.hpp"
#include "spans.hpp"

namespace opdsl {

// What one store of a wave costs the cache. Its 32 lanes would fill as many sectors as each has bytes.
inline double store_cycles(const Span::Runs& runs, int lane_bytes) {
    const double sectors = runs.units_of(32), partial = std::max(0.0, sectors - lane_bytes);
    return sectors * rates.stored_sector + partial * rates.partial_sector + runs.units_of(128) * rates.stored_line;
}

class Move {
public:
    // `wave` has one chunk for each lane. That is a `share` of the elements in `block`.
    Move(const Loops& given, const Schedule& chosen, int o, const Span& wave, const Span& block, double share)
        : loops(given), schedule(chosen), operand(given.operand(o)), width(chosen.kernel->width),
          bytes(given.footprint(o) * operand.bytes), access(chosen.access_of(operand)),
          is_scattered(has_computed(operand)) {
        // CDNA, which has the wide waves, moves a vector wherever it starts.
        if (access == Access::unaligned && loops.binding->device.wave_size == 64) access = Access::vector;
        const bool is_vector = access == Access::vector;
        const bool is_paired = access == Access::unaligned && operand.bytes == 2;
        const int group = operand.members * operand.bytes;
        const int per_vector = schedule.stores_down(operand) ? schedule.kernel->batch : width;
        piece = is_vector ? vector_bytes(operand, per_vector) : is_paired ? 4 : operand.bytes;
        requests = access == Access::single ? operand.members : double(width) * group / piece + is_paired;

        const double alignment = is_vector && schedule.cut != Cut::peeled ? 32 : piece;
        const Span chunks =
            schedule.is_chunked(operand) ? wave.with_elements(loops, schedule, schedule.along) : wave;
        // Loads that are out of step still meet in the unit's own cache, but stores do not.
        const bool may_be_skewed = access == Access::each && operand.role == Role::store;
        asked = (may_be_skewed ? wave.with_skew(loops, schedule) : wave).runs(loops, o, piece, alignment);
        asked.count = std::min(asked.count, 32.0);
        fetched = chunks.runs(loops, o, group, alignment);
        held = block.runs(loops, o, group, alignment), held.count *= share;
        find_taps(o, block);
    }

    // A work-item has `chunks` of them. It comes back to a row's own `again` times, and `missed` of those go to
    // memory.
    void add_to(Work& work, double chunks, double again = 0, double missed = 0) const {
        const bool is_swept = operand.role == Role::load && operand.is_per_element;
        const double times = chunks * (1 + (is_swept && bytes * 8 > loops.elements()) * again);
        work.instructions += times * (instructions() + testing());
        // Such additions meet in shared memory.
        if (operand.update == Update::add_atomically) return;
        work.lines += times * requests * asked.units_of(128) * (operand.role == Role::store ? rates.stored_access : 1);
        work.cache += times * cache_cycles() * unshared;
        if (!is_tap)
            work.memory += chunks * (1 + is_swept * missed) * memory_sectors(chunks) * rates.memory_sector;
    }

private:
    // An earlier operand may read the same tensor a few positions away.
    void find_taps(int o, const Span& block) {
        for (int earlier = 0; earlier < o && operand.role == Role::load; ++earlier) {
            if (loops.operand(earlier).source != operand.source || !loops.is_accessed(earlier)) continue;
            if (!loops.move_alike(earlier, o)) continue;
            const double distance = std::abs(double(loops.address(earlier)) - double(loops.address(o)));
            for (int l = 0; l < loops.rank; ++l) {
                const double steps = distance / std::abs(double(loops.stride(operand.view, l)));
                if (steps <= 4 && steps == std::floor(steps))
                    is_tap = true, unshared = std::min(unshared, steps / block.count_along(l));
            }
        }
    }

    double instructions() const {
        const double vector = schedule.is_aligned() ? rates.vector : rates.flexible_vector;
        if (access == Access::single) return rates.single;
        if (access == Access::each) return vector + requests * rates.each;
        // A wave that holds the end of a row goes both ways.
        const bool is_even = schedule.cut != Cut::peeled && loops.extent(schedule.along) % width == 0;
        const bool has_ends = !is_even && schedule.variant > Variant::strided;
        const double ends = has_ends * rates.edge * width * std::min(1.0, 32 / double(schedule.chunks));
        return (access == Access::vector ? vector : rates.shifted) + ends;
    }

    // An aligned kernel tests an affine position in next to no time, and a strided one masks each element anyway.
    double testing() const {
        const auto is_affine = [](const Subscript& each) { return each.kind == Subscript::affine; };
        const double each = schedule.variant == Variant::strided ? rates.strided_test : rates.tested;
        const Subscript* const first = operand.subscripts;
        return schedule.is_aligned() ? 0 : each * std::count_if(first, first + operand.subscript_count, is_affine);
    }

    double cache_cycles() const {
        if (operand.role == Role::store) return requests * store_cycles(asked, piece);
        // The unit's own cache keeps a small one.
        if (bytes <= 32 << 10) return 0;
        const double strays = std::max(0.0, held.units_of(32) - held.count * held.bytes / 8);
        return held.units_of(32) * rates.cached_sector + strays * rates.stray_sector +
               (is_scattered ? held : fetched).units_of(128) * rates.fetched_line;
    }

    // For each of a work-item's `chunks`. That of 32 lanes has as many sectors as one lane has bytes.
    double memory_sectors(double chunks) const {
        const double elements = schedule.is_chunked(operand) ? width : double(loops.count(Level::inner));
        const double needed = bytes / loops.elements() * elements;
        const double threads = double(schedule.blocks) * schedule.parts * schedule.threads;
        const double used = operand.is_per_element ? bytes / threads / chunks : needed / schedule.team;
        const double wasted = std::max(0.0, std::min(held.units_of(64) * 2, 8 * needed) - needed);
        const double gaps =
            rates.run_gap / std::max(32.0, held.bytes) + rates.wave_gap / std::max(32.0, fetched.bytes);
        return (used + wasted * (is_scattered ? rates.scattered : rates.wasted)) * (1 + gaps);
    }

    const Loops& loops;
    const Schedule& schedule;
    const Operand& operand;
    const int width;
    const double bytes;
    Access access;
    const bool is_scattered;
    bool is_tap = false;
    double requests, unshared = 1;  // The share of its bytes that its workgroup does not have anyway.
    int piece;                      // The bytes that a lane moves in one request.
    Span::Runs asked, fetched, held;  // By one request of a wave, by all for its chunks, and by its workgroup.
};

}  // namespace opdsl
