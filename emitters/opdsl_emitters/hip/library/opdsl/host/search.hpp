// Tries the schedules of one stage, and keeps the one that is estimated to be fastest.
#pragma once

#include <unordered_map>

#include "arrange.hpp"
#include "cost.hpp"

namespace opdsl {

// Where a stage runs: on its own, or in one of the two kernels that hold its launch, with so many work-items.
struct Seat {
    int fused = -1, threads = 0;
};

class Search {
public:
    Search(const Loops& given, Schedule& chosen, Seat where = {})
        : loops(given), stage(*given.stage), best(chosen), seat(where), drawn(given.binding->device.schedule_seed) {}

    // False if there is none, which happens only in a kernel that holds several stages.
    bool run() {
        // A search takes longer than most kernels do. What it found is checked again, and so is never wrong.
        static thread_local std::unordered_map<u64, Decision> known;
        const u64 key = loops.hash() + u64(seat.fused + seat.threads);
        if (const auto found = known.find(key); found != known.end()) {
            if (found->second.time == INFINITY && seat.threads) return false;
            if (prepare(found->second, best) && Arrangement(loops, best, seat.threads).deal()) return true;
        }
        try_all();
        if (known.size() >= 1 << 14) known.clear();
        if (!is_found) best.time = INFINITY;
        known[key] = best;
        return is_found;
    }

    // Why the aligned kernel cannot serve.
    Obstacle obstacle() {
        const Kernel* const kernel = kernel_for(Variant::aligned);
        if (!kernel) return {};
        find_guides();
        return hinders_aligned(loops, *kernel, fastest(guides[0], kernel->is_across_rows ? Level::outer : Level::inner));
    }

private:
    void try_all() {
        find_guides();
        if (loops.is_narrow) {
            for (int g = 0; g < guide_count; ++g) {
                for (int other = 0; other < guide_count; ++other) try_aligned(guides[g], guides[other]);
                if (is_found && is_plainly_best() && !loops.binding->device.schedule_seed) return;
                try_flexible(guides[g]);
                if (!stage.inner) try_tiles(guides[g]);
            }
        }
        // A state may be too large for the shared memory of any but the simplest team.
        const bool draws_wide = loops.binding->device.schedule_seed % 8 == 7;
        if ((!is_found || draws_wide) && !seat.threads) try_teams({Variant::wide, guides[0], -1});
    }

    const Kernel* kernel_for(Variant variant) const {
        if (const Kernel& own = stage.kernels[int(variant)]; own.function && !seat.threads) return &own;
        for (const int number : {0, 1, 2}) {
            const Kernel& fused = stage.fused[number];
            if (fused.function && fused.variant == variant && (!seat.threads || number == seat.fused)) return &fused;
        }
        return nullptr;
    }

    i64 reach(int o, int loop) const {
        const i64 stride = loops.stride(loops.operand(o).view, loop);
        return loops.is_scattered(o, loop) ? INT64_MAX : stride == INT64_MIN ? INT64_MAX : std::abs(stride);
    }

    // The loop of a level along which an operand moves least, or -1.
    int fastest(int o, Level level) const {
        int found = -1;
        for (int l = 0; l < loops.rank; ++l) {
            if (loops.at[l].level == level && reach(o, l) && (found < 0 || reach(o, l) < reach(o, found))) found = l;
        }
        return found;
    }

    int longest(Level level) const {
        int found = -1;
        for (int l = 0; l < loops.rank; ++l) {
            if (loops.at[l].level == level && loops.extent(l) > loops.extent(found)) found = l;
        }
        return found;
    }

    bool lies_across(int o) const {
        const int inner = fastest(o, Level::inner), outer = fastest(o, Level::outer);
        return outer >= 0 && (inner < 0 || reach(o, outer) < reach(o, inner));
    }

    // The largest operands that disagree on the fastest loops.
    void find_guides() {
        double weights[most_guides];
        for (int o = 0; o < stage.operand_count; ++o) {
            if (!loops.is_accessed(o)) continue;
            const double weight = loops.footprint(o) * loops.operand(o).bytes * (loops.operand(o).role == Role::store ? 1.1 : 1);
            int at = 0;
            while (at < guide_count && !agree(o, guides[at])) ++at;
            if (at == guide_count && guide_count < most_guides) ++guide_count;
            else if (weight <= weights[at = std::min(at, most_guides - 1)]) continue;
            for (; at > 0 && weight > weights[at - 1]; --at) guides[at] = guides[at - 1], weights[at] = weights[at - 1];
            guides[at] = o, weights[at] = weight;
        }
        while (guide_count > 1 && weights[guide_count - 1] * 16 < weights[0]) --guide_count;
    }

    bool agree(int a, int b) const {
        return fastest(a, Level::inner) == fastest(b, Level::inner) && fastest(a, Level::outer) == fastest(b, Level::outer) &&
               lies_across(a) == lies_across(b);
    }

    // In the order that suits one operand, and after it the others.
    void order_by(int guide, u8* order) const {
        const auto is_faster = [&](int a, int b) {
            if (loops.at[a].level != loops.at[b].level) return loops.at[a].level < loops.at[b].level;
            for (int turn = 0; turn < stage.operand_count && loops.at[a].level != Level::shared; ++turn) {
                const int o = (guide + turn) % stage.operand_count;
                if (loops.is_accessed(o) && reach(o, a) && reach(o, b) && reach(o, a) != reach(o, b)) return reach(o, a) < reach(o, b);
            }
            return false;
        };
        for (int loop = 0; loop < loops.rank; ++loop) {
            int at = loop;
            for (; at > 0 && is_faster(loop, order[at - 1]); --at) order[at] = order[at - 1];
            order[at] = u8(loop);
        }
    }

    void try_aligned(int guide, int of_vector) {
        for (const Variant variant : {Variant::resident, Variant::aligned}) {
            if (const Kernel* const kernel = kernel_for(variant))
                try_teams({variant, guide, fastest(of_vector, kernel->is_across_rows ? Level::outer : Level::inner)});
        }
    }

    // Whether lanes take neighbouring vectors of every operand that matters.
    bool is_plainly_best() const {
        for (int o = 0; o < stage.operand_count; ++o) {
            if (loops.is_accessed(o) && loops.operand(o).motion == Motion::strided && best.is_chunked(loops.operand(o))) return false;
        }
        if (!stage.inner) return true;
        return best.kernel->is_across_rows == lies_across(guides[0]) && (best.kernel->is_across_rows || best.length > 2);
    }

    void try_flexible(int guide) {
        for (const bool is_across : {lies_across(guide), !lies_across(guide)}) {
            if (!stage.inner && !is_across) continue;
            const Variant variant = stage.inner && is_across ? Variant::flexible_columns : Variant::flexible;
            const Level level = is_across ? Level::outer : Level::inner;
            int to_cut[most_guides + 1], count = 0;
            for (int g = 0; g <= guide_count; ++g) {
                const int loop = g < guide_count ? fastest(guides[g], level) : longest(level);
                if ((loop >= 0 || (g == guide_count && !count)) && !std::count(to_cut, to_cut + count, loop))
                    to_cut[count++] = loop;
            }
            for (int i = 0; i < count; ++i) {
                for (const Cut cut : {Cut::adjacent, Cut::peeled, Cut::spread}) try_teams({variant, guide, to_cut[i], cut});
                for (const int lead : {2, 4}) try_teams({variant, guide, to_cut[i], Cut::adjacent, -1, false, lead});
                if (is_across) continue;
                try_teams({Variant::strided, guide, to_cut[i], Cut::spread});
                for (const Cut cut : {Cut::adjacent, Cut::peeled}) try_teams({Variant::ragged, guide, to_cut[i], cut});
            }
        }
    }

    void try_tiles(int guide) {
        for (int g = 0; g < guide_count; ++g) {
            const int own = fastest(guide, Level::outer), theirs = fastest(guides[g], Level::outer);
            if (own == theirs || loops.extent(own) < 8 || loops.extent(theirs) < 8) continue;
            try_teams({Variant::staged, guide, own, Cut::adjacent, theirs, false});
            try_teams({Variant::staged, guide, theirs, Cut::adjacent, own, true});
        }
    }

    void try_teams(const Decision& decision) {
        Schedule cut;
        if (!prepare(decision, cut)) return;
        consider(cut, 1, 1);
        if (!stage.inner) return;
        // Neighbouring rows then share the sectors of memory.
        const auto is_interleaved = [&](int o) {
            const int outer = fastest(o, Level::outer);
            return lies_across(o) || (outer >= 0 && reach(o, outer) < 64 && loops.count(Level::inner) > 64);
        };
        const bool any_across = std::any_of(guides, guides + guide_count, is_interleaved);
        const bool may_lie_abreast = cut.kernel->is_across_rows || (any_across && cut.variant > Variant::strided);
        const int most = seat.threads ? seat.threads : std::min(cut.kernel->max_threads, cut.kernel->is_across_rows ? 512 : 1024);
        for (int abreast = 1; abreast < (may_lie_abreast ? most : 2) && abreast / 2 < cut.units; abreast *= 2) {
            for (int team = 2; team * abreast <= most; team *= 2) {
                const int size = team * abreast;
                // Teams that lie abreast fill half a wave of 64, or else a workgroup of a good size.
                if (abreast > 1 && size != 32 && size < 128) continue;
                if (team / 2 >= cut.length && size > 32) break;
                const i64 batches = divide_up(cut.length, cut.kernel->batch);
                const bool may_tighten = abreast == 1 && team > 64 && batches > team / 2 && !seat.threads;
                consider(cut, may_tighten ? tightest_team(batches, team, loops.binding->device) : team, abreast);
            }
        }
    }

    // With each row in one workgroup, and in several if that leaves the GPU idle.
    void consider(const Schedule& cut, int team, int abreast) {
        Schedule schedule;
        const auto is_possible = [&](i64 parts) {
            schedule = cut, schedule.team = team, schedule.abreast = abreast, schedule.parts = int(parts);
            if (!Arrangement(loops, schedule, seat.threads).deal()) return false;
            schedule.time = Estimate(loops, schedule).time();
            if (loops.binding->device.schedule_seed) schedule.time = (drawn = drawn * 747796405 + 2891336453) >> 8;
            if (!is_found || schedule.time < best.time) best = schedule;
            return is_found = true;
        };
        const bool may_split = stage.inner && !stage.across && (team == 1 || team * abreast > 64);
        if (!is_possible(1) || !may_split || schedule.turns() < 2) return;
        const Device& device = loops.binding->device;
        const i64 blocks = schedule.blocks, turns = schedule.turns();
        const i64 room = occupancy(*cut.kernel, schedule.threads, 0, device) * device.compute_units;
        for (const i64 wanted : {room / 2, room, 2 * room}) {
            if (wanted / blocks > 1) is_possible(std::min(wanted / blocks, turns));
            if (wanted / blocks >= turns) break;
        }
    }

    // False if the call does not allow it, whatever the teams.
    bool prepare(const Decision& decision, Schedule& schedule) const {
        schedule = {};
        static_cast<Decision&>(schedule) = decision;
        const Kernel* const kernel = schedule.kernel = kernel_for(decision.variant);
        if (!kernel || (!loops.is_narrow && decision.variant != Variant::wide)) return false;
        if (schedule.is_aligned() && hinders_aligned(loops, *kernel, decision.along)) return false;
        if (decision.cut == Cut::peeled && !may_peel(decision.along, kernel->width)) return false;
        // A scan needs its elements in order.
        const bool may_spread = kernel->is_across_rows || stage.collective != Collective::scans;
        const bool differs = loops.extent(decision.along) > kernel->width || decision.variant == Variant::strided;
        if (decision.cut == Cut::spread && !(may_spread && differs)) return false;
        if (decision.variant == Variant::staged && !(schedule.turned = turned_views(decision))) return false;
        const bool is_ragged = decision.variant == Variant::ragged;
        const i64 extent = loops.extent(decision.along);
        if (is_ragged && (extent < loops.count(Level::inner) || extent < 2 * kernel->width)) return false;
        order_by(decision.guide, schedule.order);
        if (decision.lead > 1 && !may_lead(schedule)) return false;
        Arrangement(loops, schedule, seat.threads).cut();
        return has_narrow_steps(schedule) && (!is_ragged || has_only_neighbours(schedule));
    }

    // It takes one more digit, and changes nothing if the loop is the fastest anyway.
    bool may_lead(const Schedule& schedule) const {
        if (loops.extent(schedule.along) < 4 * schedule.lead * schedule.kernel->width) return false;
        const bool is_inner = loops.at[schedule.along].level == Level::inner;
        const auto is_beside = [&](int loop) { return (loops.at[loop].level == Level::inner) == is_inner; };
        const u8 *const first = schedule.order, *const end = first + loops.rank;
        const bool has_room = std::count_if(first, end, is_beside) < (is_inner ? stage.inner_rank : stage.outer_rank);
        return has_room && *std::find_if(first, end, is_beside) != schedule.along && stage.collective != Collective::scans;
    }

    bool has_only_neighbours(const Schedule& schedule) const {
        for (int o = 0; o < stage.operand_count; ++o) {
            const Operand& operand = loops.operand(o);
            if (!loops.is_accessed(o) || !operand.is_per_element || has_computed(operand)) continue;
            const Access least = operand.role == Role::load && operand.members == 1 ? Access::single : Access::unaligned;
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

    // Those that lie across the direction in which the lanes of a tile go.
    u64 turned_views(const Decision& tile) const {
        const int own = tile.lanes_cross ? tile.other : tile.along, theirs = tile.lanes_cross ? tile.along : tile.other;
        u64 turned = 0, stays = 0;
        for (int o = 0; o < stage.operand_count; ++o) {
            if (!loops.is_accessed(o)) continue;
            const bool prefers_theirs = reach(o, theirs) && reach(o, theirs) < reach(o, own);
            (prefers_theirs && loops.operand(o).may_turn ? turned : stays) |= u64(1) << loops.operand(o).view;
        }
        return turned & ~stays;
    }

    bool has_narrow_steps(const Schedule& schedule) const {
        const double limit = schedule.cut == Cut::peeled ? 1 << 16 : INT32_MAX;
        for (int view = 0; view < loops.views && schedule.variant != Variant::wide; ++view) {
            const double along = double(loops.stride(view, schedule.along)) * double(schedule.step_scale());
            if (std::max(std::abs(along), std::abs(double(loops.stride(view, schedule.other)))) > limit) return false;
        }
        return true;
    }

    static constexpr int most_guides = 3;
    const Loops& loops;
    const Stage& stage;
    Schedule& best;
    const Seat seat;
    u32 drawn;
    bool is_found = false;
    int guides[most_guides] = {}, guide_count = 0;
};

}  // namespace opdsl
