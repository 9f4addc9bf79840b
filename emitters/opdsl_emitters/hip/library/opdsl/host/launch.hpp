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
        Schedule schedule = plan.stages->schedule;
        if (stage.collective == Collective::sorts_terms)
            return SortedScatter(loops).launch(schedule, arguments, write_arguments(loops, schedule, 0, arguments), start);
        for (int pass = 0; schedule.parts > 1 && pass < stage.pass_count; ++pass) one(loops, schedule, pass, schedule.parts);
        // Otherwise all that is left is to add up the parts.
        const bool visits_elements = stage.stores_last || stage.collective == Collective::selects;
        one(loops, schedule, stage.pass_count, visits_elements ? schedule.parts : 1);
        if (schedule.sorts()) sort(loops, schedule);
    }

private:
    void clear(const Kernel& kernel) { std::memset(arguments, 0, kernel.argument_bytes); }

    void one(const Loops& loops, const Schedule& schedule, int pass, int parts) {
        const Kernel& kernel = *schedule.kernel;
        if (&kernel == &loops.stage->fused[int(schedule.variant)]) clear(kernel);
        write_arguments(loops, schedule, pass, arguments + kernel.argument_offset);
        start(kernel, Grid{unsigned(schedule.blocks), unsigned(parts), unsigned(schedule.threads), unsigned(schedule.shared_bytes)}, arguments);
    }

    void together(const Plan& plan) {
        const Schedule& first = plan.stages->schedule;
        Grid grid = {0, 1, unsigned(first.threads), 0};
        clear(*first.kernel);
        for (const Planned* each = plan.stages; each != plan.stages + plan.count; ++each) {
            write_arguments(each->loops, each->schedule, 0, arguments + each->schedule.kernel->argument_offset);
            grid.blocks = std::max(grid.blocks, unsigned(each->schedule.first_block + each->schedule.blocks));
            grid.shared_bytes = std::max(grid.shared_bytes, unsigned(each->schedule.shared_bytes));
        }
        start(*first.kernel, grid, arguments);
    }

    void sort(const Loops& loops, const Schedule& schedule) {
        Kernel kernel = *schedule.kernel;
        kernel.function = loops.stage->sort[schedule.variant == Variant::wide];
        char* const end = write_arguments(loops, schedule, 0, arguments);
        char* const list = reinterpret_cast<char*>(loops.binding->scratch + schedule.state_bytes);
        sort_of_candidates(loops, schedule).run(list, nullptr, [&](const SortStep& step, const Grid& grid) {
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
