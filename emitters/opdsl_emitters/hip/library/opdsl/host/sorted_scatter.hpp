// Plans and launches a scatter that adds in a fixed order, as `device/sorted_scatter.hpp` describes it.
#pragma once

#include <utility>

#include "schedule.hpp"
#include "sorting.hpp"

namespace opdsl {

class SortedScatter {
public:
    explicit SortedScatter(const Loops& given)
        : loops(given), stage(*given.stage), binding(*given.binding), count(given.count(Level::inner)),
          keys(0), target(stage.operand_count - 1) {}

    void plan(Schedule& schedule) const {
        schedule = {};
        order_loops(schedule);
        choose_variant(schedule);
        schedule.kernel = &stage.kernels[int(schedule.variant)];
        schedule.chunks = divide_up(loops.extent(schedule.along), schedule.kernel->width);
        find_access(loops, schedule);

        const SpanStep step = over_terms(schedule);
        if (step.sections > 1)
            schedule.state_bytes = aligned_size(product(step.units, step.sections * 2 * total_bytes(schedule)));
        schedule.list_bytes = sort_of(schedule).workspace_bytes();
    }

    // `arguments` holds those of the stage, up to `end`.
    template <class F>
    void launch(const Schedule& schedule, char* arguments, char* end, F& start) const {
        const auto pointer = [](i64 address) { return reinterpret_cast<char*>(address); };
        const i64 lists = binding.scratch + schedule.state_bytes;
        Sort sort = sort_of(schedule);
        const Kernel sorting = sorting_kernel(stage, schedule);
        sort.run(pointer(lists), pointer(loops.address(keys)),
                 [&](SortStep step, const Grid& grid) { start(sorting, grid, &step); });

        const auto start_step = [&](const SpanStep& step, const Grid& grid) {
            std::memcpy(end, &step, sizeof step);
            start(*schedule.kernel, grid, arguments);
        };
        SpanStep step = over_terms(schedule);
        step.sorted = pointer(lists + sort.result_offset()), step.partial_sums = pointer(binding.scratch);
        start_tasks(step, step.tasks, step.threads * shared_bytes(schedule), binding.device, start_step);
        if (step.sections == 1) return;
        step = over_seams(schedule, step);
        start_tasks(step, step.tasks, step.threads * shared_bytes(schedule), binding.device, start_step);
    }

    std::string describe(const Schedule& schedule) const {
        const SpanStep step = over_terms(schedule);
        return join("    sorted: ", count, " positions, ", sort_of(schedule).describe(),
                    "\n    per work-item: ", step.length,
                    " of them, added in order\n    seams between workgroups: ", step.sections - 1, "\n");
    }

private:
    i64 reach(int o, int loop) const {
        const i64 stride = loops.stride(loops.operand(o).view, loop);
        return stride == INT64_MIN ? INT64_MAX : std::abs(stride);
    }

    i64 key_rows() const { return binding.count(loops.operand(keys).axes & ~stage.inner); }
    i64 pitch() const { return round_up(count, 8); }
    i64 units_of(const Schedule& schedule) const {
        return loops.rows() / loops.extent(schedule.along) * schedule.chunks;
    }
    static int word_bytes(const Schedule& schedule) { return schedule.variant == Variant::wide ? 8 : 4; }
    int total_bytes(const Schedule& schedule) const {
        return schedule.kernel->width * std::max(4, loops.operand(target).bytes);
    }
    // Of a work-item.
    int shared_bytes(const Schedule& schedule) const { return 2 * total_bytes(schedule) + word_bytes(schedule); }

    // The elements that a key can name.
    i64 key_range() const {
        const Operand& store = loops.operand(target);
        i64 range = 1;
        for (const Subscript* each = store.subscripts; each != store.subscripts + store.subscript_count;
             ++each) {
            if (each->kind == Subscript::computed)
                range = product(range, binding.count(AxisSet(1) << each->axis));
        }
        return range;
    }

    Sort sort_of(const Schedule& schedule) const {
        const int word = word_bytes(schedule);
        const u64 highest = key_range();
        const int key_bits = 64 - __builtin_clzll(highest | 1);
        return {{key_rows(), count, pitch(), pitch(), 2 * word, word, key_bits, highest}, binding.device};
    }

    // Spans cover one entry more than there are, which ends the last run.
    SpanStep over_terms(const Schedule& schedule) const {
        SpanStep step = {};
        step.count = count, step.pitch = pitch(), step.units = units_of(schedule), step.stride = 1;
        step.threads = span_threads;
        const i64 batch = schedule.kernel->batch, batches = divide_up(count + 1, batch);
        // A last round of few workgroups would leave most of the GPU idle. Two with long chunks always fit a
        // compute unit. How many others do varies, so those get several rounds.
        const i64 most_tasks = binding.device.compute_units * (schedule.kernel->width > 1 ? 2 : 8);

        // Columns that share their keys lie side by side, in strips of equal width.
        const i64 columns = step.units / key_rows();
        const i64 usual = divide_up(columns, divide_up(columns, usual_strip));
        // One section needs no launch for seams. That is worth narrower strips, and a second batch in each span.
        const i64 narrowest = schedule.is_aligned() ? std::min(usual, narrowest_strip) : usual;
        const bool fills_gpu = step.units / narrowest >= most_tasks * 3 / 4;
        const bool has_seams = !fills_gpu && batches > 2 * (span_threads / narrowest);
        // Wider strips take fewer workgroups. That pays while spans are short.
        const i64 widest = std::max(usual, 4 * span_threads / batches);
        const i64 filling = std::clamp(divide_up(step.units, most_tasks), narrowest, widest);
        const i64 abreast = has_seams ? usual : std::max(filling, span_threads / batches);
        step.abreast = int(std::min<i64>(abreast, span_threads)), step.spans = span_threads / step.abreast;

        const i64 strips = divide_up(step.units, step.abreast);
        step.length = divide_up(batches, step.spans * (has_seams ? most_tasks / strips : 1)) * batch;
        step.sections = divide_up(count + 1, step.spans * step.length), step.tasks = strips * step.sections;
        return step;
    }

    // Seams lie far apart, and so are best spread over many small workgroups.
    SpanStep over_seams(const Schedule& schedule, SpanStep step) const {
        step.seams = std::exchange(step.sections, 1), step.stride = step.spans * step.length;
        const bool has_room = most_span_threads * shared_bytes(schedule) <= usual_shared_bytes;
        const int most = has_room ? most_span_threads : span_threads;
        step.threads = std::max(span_threads / 2, power_of_two_above(step.seams, most));
        step.length = divide_up(step.seams, step.threads);
        step.spans = int(divide_up(step.seams, step.length)), step.abreast = step.threads / step.spans;
        step.tasks = divide_up(step.units, step.abreast);
        return step;
    }

    // A position counts the inner loops as the keys do. Of the outer ones, those that share keys come first.
    void order_loops(Schedule& schedule) const {
        const auto place = [&](int loop) { return std::make_pair(reach(keys, loop), reach(target, loop)); };
        for (int loop = 0; loop < loops.rank; ++loop) {
            int at = loop;
            for (; at > 0 && place(loop) < place(schedule.order[at - 1]); --at)
                schedule.order[at] = schedule.order[at - 1];
            schedule.order[at] = u8(loop);
        }
    }

    void choose_variant(Schedule& schedule) const {
        const bool is_narrow = loops.is_narrow && key_range() <= UINT32_MAX;
        schedule.variant = is_narrow ? Variant::flexible : Variant::wide, schedule.along = -1;
        if (!is_narrow || loops.rank == 0 || reach(keys, schedule.order[0]) > 0) return;
        const int along = schedule.order[0];
        const Kernel &aligned = stage.kernels[int(Variant::aligned)],
                     &strided = stage.kernels[int(Variant::strided)];
        if (aligned.function && !hinders_aligned(loops, aligned, along) && has_narrow_steps(along, 1)) {
            schedule.variant = Variant::aligned, schedule.along = along;
        } else if (strided.function && loops.extent(along) >= shortest_spread &&
                   has_narrow_steps(along, divide_up(loops.extent(along), strided.width))) {
            schedule.variant = Variant::strided, schedule.along = along, schedule.cut = Cut::spread;
        }
    }

    bool has_narrow_steps(int loop, i64 scale) const {
        for (int view = 0; view < loops.views; ++view) {
            if (std::abs(double(loops.stride(view, loop)) * double(scale)) > INT32_MAX) return false;
        }
        return true;
    }

    static constexpr int span_threads = most_span_threads / 2;
    static constexpr i64 usual_strip = 32, narrowest_strip = 8;  // In chunks. Eight vectors fill a cache line.
    // With fewer columns, each access of a wave would take only a few bytes of every row. The kernel also
    // counts on no chunk lacking more than its last element.
    static constexpr i64 shortest_spread = 64;
    const Loops& loops;
    const Stage& stage;
    const Binding& binding;
    const i64 count;
    const int keys, target;  // The first operand and the last.
};

}  // namespace opdsl
