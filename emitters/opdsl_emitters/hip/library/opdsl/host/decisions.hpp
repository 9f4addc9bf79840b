// Which decisions a call allows. The kernels check none of this.
#pragma once

#include "arrange.hpp"
#include "layouts.hpp"

namespace opdsl {

// Where a stage runs: on its own, or in one of the kernels that hold its launch, with so many work-items.
struct Seat {
    int fused = -1, threads = 0;
};

class Decisions {
public:
    Decisions(const Loops& given, Seat where) : loops(given), stage(*given.stage), layouts(given), seat(where) {}

    const Kernel* kernel_for(Variant variant) const {
        if (const Kernel& own = stage.kernels[int(variant)]; own.function && !seat.threads) return &own;
        for (const int number : {0, 1, 2}) {
            const Kernel& fused = stage.fused[number];
            if (fused.function && fused.variant == variant && (!seat.threads || number == seat.fused))
                return &fused;
        }
        return nullptr;
    }

    // Starts a schedule. False if the call does not allow the decision, whatever its teams.
    bool prepare(const Decision& decision, Schedule& schedule) const {
        if (decision.variant == Variant::staged) {
            const Windows windows(loops);
            const Tile tile(windows, decision.tile);
            return tile.is_possible && prepare(decision, tile, schedule);
        }
        if (!begin(decision, schedule) || !may_cut(schedule) || (decision.lead > 1 && !may_lead(schedule)))
            return false;
        Arrangement(loops, schedule, seat.threads).cut();
        return has_narrow_steps(schedule) &&
               (decision.variant != Variant::ragged || has_only_neighbours(schedule));
    }

    bool prepare(const Decision& decision, const Tile& tile, Schedule& schedule) const {
        int sides[tile_sides];
        if (!begin(decision, schedule) || !tile.find_sides(decision.along, sides)) return false;
        Arrangement(loops, schedule, seat.threads).cut(tile);
        if (schedule.has_short_rows && (tile.tiles(true) > 1 || tile.rank(true) > 2)) return false;
        return has_narrow_steps(schedule);
    }

    // Finishes it, if its teams are possible.
    bool deal(Schedule& schedule) const { return Arrangement(loops, schedule, seat.threads).deal(); }

private:
    bool begin(const Decision& decision, Schedule& schedule) const {
        schedule = {};
        static_cast<Decision&>(schedule) = decision;
        schedule.kernel = kernel_for(decision.variant);
        if (!schedule.kernel || (!loops.is_narrow && decision.variant != Variant::wide)) return false;
        schedule.has_repeats_near = layouts.order_by(decision.guide, schedule.order);
        if (decision.lead < block_lead || loops.rank < 2) return true;
        // Shared loops must stay the slowest, or a workgroup would have other points in each stage.
        if (loops.at[schedule.order[1]].level == Level::shared) return false;
        std::swap(schedule.order[0], schedule.order[1]);
        return true;
    }

    bool may_cut(const Schedule& schedule) const {
        const Kernel& kernel = *schedule.kernel;
        const i64 extent = loops.extent(schedule.along);
        if (schedule.is_aligned()) return !hinders_aligned(loops, kernel, schedule.along);
        if (schedule.is_flat()) return has_flat_chunks(schedule);
        const bool is_one_long_loop = extent == loops.count(Level::inner) && extent >= 2 * kernel.width;
        if (schedule.variant == Variant::ragged && !is_one_long_loop) return false;
        if (schedule.cut == Cut::peeled) return may_peel(schedule.along, kernel.width);
        if (schedule.cut == Cut::adjacent) return true;
        // A scan needs its elements in order.
        if (stage.scans && !kernel.is_across_rows) return false;
        return extent > kernel.width || schedule.variant == Variant::strided;
    }

    // A chunk must lie in at most two rows, and in one vector of each tensor that is no value of those.
    bool has_flat_chunks(const Schedule& schedule) const {
        const int along = schedule.along, width = schedule.kernel->width;
        if (loops.extent(along) < width || along != schedule.order[0] || i64(loops.elements()) % width) return false;
        for (int o = 0; o < stage.operand_count; ++o) {
            const Operand& operand = loops.operand(o);
            if (operand.role != Role::index && !loops.is_accessed(o)) continue;
            const bool is_of_rows = operand.motion == Motion::none;
            if (is_of_rows ? loops.stride(operand.view, along) != 0 : !has_flat_vectors(o, schedule)) return false;
        }
        return true;
    }

    // It must be dense along the fastest loops, until those make whole chunks.
    bool has_flat_vectors(int o, const Schedule& schedule) const {
        const Operand& operand = loops.operand(o);
        const int width = schedule.kernel->width, bytes = vector_bytes(operand, width);
        i64 dense = 1;
        for (int d = 0; d < loops.rank; ++d) {
            const i64 stride = loops.stride(operand.view, schedule.order[d]);
            if (dense % width ? stride != dense * operand.members * operand.bytes : stride % bytes) return false;
            if (dense % width) dense *= loops.extent(schedule.order[d]);
        }
        return dense % width == 0 && loops.has_members_in_order(o) && loops.address(o) % bytes == 0;
    }

    // It takes one more digit, and changes nothing if the loop is the fastest anyway.
    bool may_lead(const Schedule& schedule) const {
        const i64 led = schedule.lead * schedule.kernel->width, extent = loops.extent(schedule.along);
        const bool has_no_masks = schedule.is_aligned() || schedule.kernel->width == 1;
        if (has_no_masks ? extent % led || extent == led : extent < 4 * led) return false;
        const bool is_inner = loops.at[schedule.along].level == Level::inner;
        const auto is_beside = [&](int loop) { return (loops.at[loop].level == Level::inner) == is_inner; };
        const u8 *const first = schedule.order, *const end = first + loops.rank;
        const bool has_room =
            std::count_if(first, end, is_beside) < (is_inner ? stage.inner_rank : stage.outer_rank);
        return has_room && *std::find_if(first, end, is_beside) != schedule.along && !stage.scans;
    }

    bool has_only_neighbours(const Schedule& schedule) const {
        for (int o = 0; o < stage.operand_count; ++o) {
            const Operand& operand = loops.operand(o);
            if (!loops.is_accessed(o) || !operand.is_per_element || has_computed(operand)) continue;
            const Access least =
                operand.role == Role::load && operand.members == 1 ? Access::single : Access::unaligned;
            if (schedule.access_of(operand) < least) return false;
        }
        return true;
    }

    bool may_peel(int along, int width) const {
        const int anchor = anchor_of(loops);
        return anchor >= 0 && !stage.across && loops.extent(along) >= 4 * width &&
               loops.stride(stage.anchor, along) == loops.operand(anchor).bytes &&
               hinders_alignment(loops, anchor, along, vector_bytes(loops.operand(anchor), width));
    }

    bool has_narrow_steps(const Schedule& schedule) const {
        const double limit = schedule.cut == Cut::peeled ? 1 << 16 : INT32_MAX;
        for (int view = 0; view < loops.views && schedule.variant != Variant::wide; ++view) {
            const double along = double(loops.stride(view, schedule.along)) * double(schedule.step_scale());
            if (std::abs(along) > limit) return false;
        }
        return true;
    }

    const Loops& loops;
    const Stage& stage;
    const Layouts layouts;
    const Seat seat;
};

}  // namespace opdsl
