// The launches that carry out a plan.
#pragma once

#include "arguments.hpp"

namespace opdsl {

// Gives `start` each kernel with its grid and its arguments.
template <class F>
class Launcher {
public:
    explicit Launcher(F& starter) : start(starter) {}

    void run(const Plan& plan) {
        if (plan.count > 1) return together(plan);
        const Loops& loops = plan.stages->loops;
        const Stage& stage = *loops.stage;
        const Schedule& schedule = plan.stages->schedule;
        if (stage.collective == Collective::sorts_terms)
            return SortedScatter(loops).launch(schedule, arguments,
                                               write_arguments(loops, schedule, {}, arguments), start);
        if (schedule.parts > 1) in_parts(loops, schedule);
        else one(loops, schedule, {stage.pass_count}, 1);
        if (schedule.lists_all) sort(loops, schedule);
    }

private:
    void clear(const Kernel& kernel) { std::memset(arguments, 0, kernel.argument_bytes); }

    // Workgroups that start early crowd on the units that are free first, which matters if they all fit at once.
    // They also find most of a unit's cache given over to the tiles of a packing, which a gather would miss.
    static bool needs_clean_start(const Loops& loops, const Schedule& schedule) {
        if (schedule.parts > 1 || schedule.time <= long_launch_cycles) return false;
        const Operand* const operands = loops.stage->operands;
        const auto reads_packed = [&](const Operand& each) {
            return each.role == Role::load && loops.binding->is_packed(each.source);
        };
        return schedule.blocks <= schedule.blocks_at_once(loops.binding->device) ||
               (!schedule.is_aligned() && std::any_of(operands, operands + loops.stage->operand_count, reads_packed));
    }

    // The states of a row's parts lie in the same way for this.
    static Schedule without_tiles(const Loops& loops, const Schedule& schedule) {
        if (!schedule.is_staged()) return schedule;
        Schedule plain;
        Decisions(loops, {}).prepare(
            {loops.stage->across ? Variant::strided : Variant::flexible, schedule.guide, -1}, plain);
        plain.parts = schedule.parts;
        return plain;
    }

    void in_parts(const Loops& loops, const Schedule& schedule) {
        const Stage& stage = *loops.stage;
        const bool visits_last = (stage.stores_last && !stage.reduces_scans) || stage.collective == Collective::selects;
        // The first passes, whose totals a later sweep needs.
        const int awaited = stage.pass_count - stage.reduces_scans - (stage.scans || !visits_last);
        const int rounds = pooled_rounds(loops, schedule);
        const auto merge = [&](const Step& step) {
            const Loops apart = loops.with_each_row_apart();
            Schedule merging = Arrangement::for_merging(apart, without_tiles(loops, schedule));
            // The loop of the parts, if it is new, is the fastest outside a row.
            if (apart.rank > loops.rank) {
                std::copy_n(schedule.order, loops.rank, merging.order + 1);
                merging.order[0] = u8(loops.rank);
            }
            one(apart, merging, step, 1);
        };
        Step step;
        for (; step.pass < stage.pass_count; ++step.pass) {
            const bool has_cutoff = stage.cutoffs_before(step.pass + 1) > stage.cutoffs_before(step.pass);
            const int launches = has_cutoff ? 1 + rounds : 1;
            for (step.round = 0; step.round < launches; ++step.round) one(loops, schedule, step, schedule.parts);
            if (step.pass < awaited && schedule.merges_apart(stage)) merge({step.pass, 0, step.merged++, true});
        }
        if (visits_last) one(loops, schedule, step, schedule.parts);
        else if (rounds) one(loops, schedule, step, 1);  // Its team must have the same bins.
        else merge({step.pass, 0, awaited, true});
    }

    void one(const Loops& loops, const Schedule& schedule, Step step, int parts) {
        constexpr int most_parts = 65535;
        Kernel kernel = *schedule.kernel;
        kernel.may_start_early &= !needs_clean_start(loops, schedule);
        clear(kernel);
        for (; step.first_part < parts; step.first_part += most_parts) {
            write_arguments(loops, schedule, step, arguments + kernel.argument_offset);
            const Grid grid = {unsigned(schedule.blocks),
                               unsigned(std::min(most_parts, parts - step.first_part)),
                               unsigned(schedule.threads), unsigned(schedule.shared_bytes)};
            start(kernel, grid, arguments);
        }
    }

    void together(const Plan& plan) {
        const Schedule& first = plan.stages->schedule;
        Grid grid = {0, 1, unsigned(first.threads), 0};
        clear(*first.kernel);
        for (const Planned* each = plan.stages; each != plan.stages + plan.count; ++each) {
            write_arguments(each->loops, each->schedule, {}, arguments + each->schedule.kernel->argument_offset);
            grid.blocks = std::max(grid.blocks, unsigned(each->schedule.first_block + each->schedule.blocks));
            grid.shared_bytes = std::max(grid.shared_bytes, unsigned(each->schedule.shared_bytes));
        }
        start(*first.kernel, grid, arguments);
    }

    void sort(const Loops& loops, const Schedule& schedule) {
        const Kernel kernel = sorting_kernel(*loops.stage, schedule);
        char* const end = write_arguments(loops, schedule, {}, arguments);
        char* const list = reinterpret_cast<char*>(loops.binding->scratch + schedule.state_bytes);
        CandidateSort(loops, schedule).run(list, [&](const SortStep& step, const Grid& grid) {
            std::memcpy(end, &step, sizeof step);
            start(kernel, grid, arguments);
        });
    }

    F& start;
    alignas(16) char arguments[max_argument_bytes];
};

template <class F>
void for_each_launch(const Plan& plan, F start) {
    Launcher<F>(start).run(plan);
}

}  // namespace opdsl
