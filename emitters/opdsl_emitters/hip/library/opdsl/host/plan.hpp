// Plans a call: a schedule for each stage that is needed, and which of them share a launch.
#pragma once

#include <optional>

#include "packing.hpp"
#include "search.hpp"
#include "sorted_scatter.hpp"
#include "tallies.hpp"

namespace opdsl {

struct Planned {
    Loops loops;
    Schedule schedule;

    bool search(Seat seat = {}) {
        if (loops.stage->collective == Collective::sorts_terms) return SortedScatter(loops).plan(schedule), true;
        if (!Search(loops, schedule, seat).run()) return false;
        plan_tallies(loops, schedule, seat.threads == 0);
        return true;
    }
};

// One stage, which may take several launches, or several stages in one launch.
struct Plan {
    const Planned* stages;
    int count;
};

template <class F>
class Planner {
public:
    Planner(const Binding& given, F& visitor) : binding(given), visit(visitor), whole(given) {}

    void run() {
        const Stage* stages = binding.instance.stages;
        for (int l = 0; l < binding.instance.launch_count;
             stages += binding.instance.launches[l++].stage_count) {
            const Launch& launch = binding.instance.launches[l];
            if (launch.stage_count == 1) alone(*stages, whole);
            else together(launch, stages);
        }
    }

private:
    void alone(const Stage& stage, const Box& box) {
        if (!binding.is_needed(stage)) return;
        Planned& only = planned[0];
        only.loops.build(binding, stage, box);
        if (only.loops.is_idle()) return;
        if (const int slot = only.loops.slot_to_cut; slot >= 0) {
            // A power of two keeps both pieces as aligned as the whole.
            Box first = box, second = box;
            first.extents[slot] = i64(1) << (63 - __builtin_clzll(box.extents[slot] * 2 / 3));
            second.origins[slot] += first.extents[slot], second.extents[slot] -= first.extents[slot];
            return alone(stage, first), alone(stage, second);
        }
        if (!only.search()) refuse(OPDSL_DEVICE_ERROR, "this GPU has too little shared memory");
        visit(Plan{&only, 1});
        if (stage.across) whole.extents[slot_of(stage.parts_axis)] = only.schedule.partial_sums(only.loops);
        if (only.schedule.leaves_candidates()) merge_alone(only);
    }

    void merge_alone(Planned& split) {
        // Most of a larger team would only wait at its barriers.
        const int threads = std::max(power_of_two_above(split.schedule.candidates, 256), binding.device.wave_size);
        split.schedule = merging_candidates(split.loops, split.schedule, *split.schedule.kernel, threads);
        visit(Plan{&split, 1});
    }

    // A stage that splits its rows or sorts them ends a run of stages that share a launch. If it leaves the best
    // of each part, merging those starts the next run.
    void together(const Launch& launch, const Stage* stages) {
        const Stage* run[max_phases];
        int count = 0;
        double apart = 0;
        std::optional<Schedule> split;
        const auto flush = [&] {
            const bool is_drawn = binding.device.schedule_seed % 4 == 2;  // To share, whatever that costs.
            if (count > 1 && fuse(launch, run, count, split) < (is_drawn ? INFINITY : apart)) {
                visit(Plan{planned, count});
            } else {
                if (split) {
                    planned[0].loops.build(binding, *run[0], whole, launch.shared), planned[0].schedule = *split;
                    merge_alone(planned[0]);
                }
                std::for_each(run + bool(split), run + count, [&](const Stage* stage) { alone(*stage, whole); });
            }
            count = 0, apart = 0, split.reset();
        };
        for (const Stage* stage = stages; stage != stages + launch.stage_count; ++stage) {
            if (!binding.is_needed(*stage)) continue;
            const bool selects = stage->collective == Collective::selects;
            Planned& trial = planned[max_phases];
            trial.loops.build(binding, *stage, whole, selects ? launch.shared : 0);
            if (trial.loops.is_idle()) continue;
            // A small stage takes less time than a launch, or than finding out how long it takes.
            const bool is_small = trial.loops.elements() < 256.0 * binding.device.compute_units && !selects;
            const bool is_planned = trial.loops.is_narrow && !is_small && trial.search();
            if (is_planned ? trial.schedule.parts == 1 && !trial.schedule.lists_all
                           : trial.loops.is_narrow && is_small) {
                run[count++] = stage;
                apart += launch_cycles + (is_small ? small_stage_cycles * slowness(binding.device.wave_size)
                                                   : 1.15 * trial.schedule.time);
                continue;
            }
            flush();
            if (is_planned && trial.schedule.leaves_candidates() && trial.schedule.variant != Variant::wide) {
                visit(Plan{&trial, 1});
                run[count++] = stage, apart += launch_cycles, split = trial.schedule;
            } else {
                alone(*stage, whole);
            }
        }
        flush();
    }

    // Schedules stages for one kernel, and gives the time of that.
    double fuse(const Launch& launch, const Stage* const* stages, int count,
                const std::optional<Schedule>& split) {
        int threads = 256, heaviest = 0;
        for (int s = 0; s < count; ++s) {
            Loops& loops = planned[s].loops;
            loops.build(binding, *stages[s], whole, launch.is_dependent ? launch.shared : 0);
            if (loops.count(Level::inner) > 32 * threads) threads = 512;
            if (loops.elements() > planned[heaviest].loops.elements()) heaviest = s;
        }
        const auto all_fit = [&](int fused) {
            if (!stages[0]->fused[fused].function) return false;
            if (split)
                planned[0].schedule =
                    merging_candidates(planned[0].loops, *split, stages[0]->fused[fused], threads);
            return std::all_of(planned + bool(split), planned + count,
                               [&](Planned& each) { return each.search({fused, threads}); });
        };
        if ((split || !all_fit(0)) && !all_fit(1) && !all_fit(2)) return INFINITY;
        if (launch.is_dependent) share_points(planned[heaviest], count);
        double time = launch_cycles;
        i64 blocks = 0;
        for (int s = 0; s < count; ++s) {
            Schedule& schedule = planned[s].schedule;
            if (!launch.is_dependent) schedule.first_block = blocks, blocks += schedule.blocks;
            time += schedule.time;
        }
        return blocks > binding.device.max_blocks ? INFINITY : time;
    }

    // Each workgroup gets enough points to keep it busy in the heaviest stage, and more while there are many
    // workgroups and its points stay in the cache.
    void share_points(const Planned& heaviest, int count) {
        const i64 points = heaviest.loops.count(Level::shared), units = binding.device.compute_units;
        const i64 busy = std::max<i64>(
            1, heaviest.schedule.units_at_once(*heaviest.loops.stage) / (heaviest.schedule.units / points));
        const i64 cached = i64(4096 / std::max(1.0, heaviest.loops.elements() / double(points)));
        i64 each = std::min(busy, divide_up(points, units));
        each *= std::max<i64>(1, std::min(cached, points / (8 * units)) / each);
        each = std::max(each, divide_up(points, binding.device.max_blocks));
        for (int s = 0; s < count; ++s) {
            Schedule& schedule = planned[s].schedule;
            schedule.units_per_block = each * (schedule.units / points);
            schedule.blocks = divide_up(points, each);
            // With few points, most of the GPU would be idle.
            if (schedule.blocks < 2 * units && !binding.device.schedule_seed)
                schedule.time = std::max(schedule.time, Estimate(planned[s].loops, schedule).time());
        }
    }

    const Binding& binding;
    F& visit;
    Box whole;  // With only those parts of partial sums that have been left.
    Planned planned[max_phases + 1];  // The last is for trials.
};

// Gives `visit` each `Plan`, in the order in which they run.
template <class F>
void plan_call(const Binding& binding, F visit) {
    Planner<F>(binding, visit).run();
}

}  // namespace opdsl
