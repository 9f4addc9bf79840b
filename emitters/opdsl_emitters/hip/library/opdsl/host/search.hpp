// Tries a few schedules for one stage, and keeps the one that is estimated to be fastest.
#pragma once

#include "arrange.hpp"
#include "cost.hpp"

namespace opdsl {

class Search {
public:
    // With `threads`, it is for a kernel that holds several stages.
    Search(const Loops& given, Schedule& chosen, int threads = 0)
        : loops(given), stage(*given.stage), best(chosen), fixed_threads(threads) {}

    // False if there is none, which happens only with `threads`.
    bool run() {
        find_guides();
        order_by(guides[0]);
        if (!loops.is_narrow) {
            if (!fixed_threads) consider(Variant::wide, -1, Cut::adjacent, lies_across(guides[0]) ? 32 : 1);
            return is_found;
        }
        if (try_aligned(guides[0]) && is_plainly_best()) return true;
        // Choosing well takes longer than a small call does.
        const bool is_small = loops.elements() < 1024.0 * loops.binding->device.compute_units;
        for (int g = 0; g < guide_count && !(is_found && is_small); ++g) {
            order_by(guides[g]);
            for (int other = 0; other < guide_count; ++other) {
                if (g || other) try_aligned(guides[other]);
            }
            try_flexible(guides[g], is_small);
            if (!stage.inner) try_tiles(guides[g]);
        }
        // A state may be too large for the shared memory of any but the simplest team.
        if (!is_found && !fixed_threads) consider(Variant::wide, -1, Cut::adjacent, 1);
        return is_found;
    }

    Obstacle obstacle;

private:
    const Kernel* kernel_for(Variant variant) const {
        const Kernel &own = stage.kernels[int(variant)], &fused = stage.fused[int(variant)];
        return own.function && !fixed_threads ? &own : fused.function ? &fused : nullptr;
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
    void order_by(int guide) {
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

    bool try_aligned(int guide) {
        const Kernel* const kernel = kernel_for(Variant::aligned);
        if (!kernel) return false;
        const int along = fastest(guide, kernel->is_across_rows ? Level::outer : Level::inner);
        const Obstacle found = hinders_aligned(loops, *kernel, along);
        if (!obstacle) obstacle = found;
        if (found) return false;
        if (kernel->is_across_rows) return consider(Variant::aligned, along, Cut::adjacent, 8);
        const i64 chunks = loops.count(Level::inner) / kernel->width;
        const bool is_little = loops.elements() / kernel->width <= 1024.0 * loops.binding->device.compute_units;
        return ((is_little || chunks <= 2) && consider(Variant::resident_single, along, Cut::adjacent, 1)) ||
               consider(Variant::resident, along, Cut::adjacent, 1) || consider(Variant::aligned, along, Cut::adjacent, 1);
    }

    // Whether lanes take neighbouring vectors of every operand that matters.
    bool is_plainly_best() const {
        for (int o = 0; o < stage.operand_count; ++o) {
            if (loops.is_accessed(o) && loops.operand(o).motion == Motion::strided && best.is_chunked(loops.operand(o))) return false;
        }
        return !stage.inner || best.kernel->is_across_rows == lies_across(guides[0]);
    }

    void try_flexible(int guide, bool is_small) {
        for (const bool is_across : {lies_across(guide), !lies_across(guide)}) {
            if (!stage.inner && !is_across) continue;
            const Variant variant = stage.inner && is_across ? Variant::flexible_columns : Variant::flexible;
            const Level level = is_across ? Level::outer : Level::inner;
            int loops_to_cut[most_guides + 1] = {fastest(guide, level)}, count = 1;
            for (int g = 0; g <= guide_count && !is_small; ++g) {
                const int loop = g < guide_count ? fastest(guides[g], level) : longest(level);
                if (loop >= 0 && !std::count(loops_to_cut, loops_to_cut + count, loop) && count <= most_guides) loops_to_cut[count++] = loop;
            }
            for (int i = 0; i < count; ++i) try_cuts(variant, loops_to_cut[i] < 0 ? longest(level) : loops_to_cut[i], is_across);
            if (is_found && is_small) return;
        }
    }

    void try_cuts(Variant variant, int along, bool is_across) {
        const Kernel* const kernel = kernel_for(variant);
        if (!kernel) return;
        const int anchor = anchor_of(loops);
        const bool may_peel = anchor >= 0 && !stage.across && loops.extent(along) >= 4 * kernel->width &&
                              loops.stride(stage.anchor, along) == loops.operand(anchor).bytes &&
                              hinders_alignment(loops, anchor, along, vector_bytes(loops.operand(anchor), kernel->width));
        // A scan needs its elements in order.
        const bool may_spread = loops.extent(along) > kernel->width && (is_across || stage.collective != Collective::scans);
        const bool has_rows_abreast = std::any_of(guides, guides + guide_count, [&](int o) { return lies_across(o); });
        for (const Cut cut : {Cut::adjacent, Cut::peeled, Cut::spread}) {
            if ((cut == Cut::peeled && !may_peel) || (cut == Cut::spread && !may_spread)) continue;
            if (!stage.inner || !is_across) consider(variant, along, cut, 1);
            if (stage.inner && (is_across || has_rows_abreast))
                for (const int abreast : {8, 32}) consider(variant, along, cut, abreast);
        }
    }

    void try_tiles(int guide) {
        for (int g = 0; g < guide_count && kernel_for(Variant::staged); ++g) {
            const int own = fastest(guide, Level::outer), theirs = fastest(guides[g], Level::outer);
            if (own == theirs || loops.extent(own) < 8 || loops.extent(theirs) < 8) continue;
            for (const bool lanes_cross : {false, true}) {
                Schedule schedule = start(Variant::staged, lanes_cross ? theirs : own, Cut::adjacent);
                schedule.other = lanes_cross ? own : theirs, schedule.lanes_cross = lanes_cross;
                u64 stays = 0;
                for (int o = 0; o < stage.operand_count; ++o) {
                    if (!loops.is_accessed(o)) continue;
                    const bool prefers_theirs = reach(o, theirs) && reach(o, theirs) < reach(o, own);
                    (prefers_theirs && loops.operand(o).may_turn ? schedule.turned : stays) |= u64(1) << loops.operand(o).view;
                }
                if (schedule.turned &= ~stays) finish(schedule, 1);
            }
        }
    }

    Schedule start(Variant variant, int along, Cut cut) const {
        Schedule schedule;
        schedule.variant = variant, schedule.kernel = kernel_for(variant), schedule.along = along, schedule.cut = cut;
        std::copy_n(order, loops.rank, schedule.order);
        return schedule;
    }

    bool consider(Variant variant, int along, Cut cut, int abreast) {
        if (!kernel_for(variant)) return false;
        Schedule schedule = start(variant, along, cut);
        return finish(schedule, abreast);
    }

    bool finish(Schedule& schedule, int abreast) {
        if (!Arrangement(loops, schedule, fixed_threads).run(abreast) || !has_narrow_steps(schedule)) return false;
        schedule.time = Estimate(loops, schedule).time();
        if (!is_found || schedule.time < best.time) best = schedule;
        return is_found = true;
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
    const int fixed_threads;
    bool is_found = false;
    int guides[most_guides] = {}, guide_count = 0;
    u8 order[max_slots];
};

}  // namespace opdsl
