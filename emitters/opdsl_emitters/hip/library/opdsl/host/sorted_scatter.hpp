// Plans and launches a scatter that adds in a fixed order, as `device/sorted_scatter.hpp` describes it.
#pragma once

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

        // Columns that share their keys lie side by side. Long spans keep the partial sums few.
        const i64 units = units_of(schedule), batch = schedule.kernel->batch;
        const i64 wanted_spans = divide_up(binding.device.compute_units * 2048, units), least_length = 8;
        schedule.abreast = int(std::min<i64>(units / key_rows(), 64));
        schedule.length = count;
        schedule.part_length =
            divide_up(std::max(least_length, divide_up(count, wanted_spans)), batch) * batch;
        schedule.units = product(divide_up(units, schedule.abreast) * schedule.abreast, spans_of(schedule));
        schedule.threads = span_threads;
        const i64 turns = divide_up(schedule.units, span_threads * binding.device.max_blocks);
        schedule.units_per_block = span_threads * std::max<i64>(1, turns);
        schedule.blocks = divide_up(schedule.units, schedule.units_per_block);

        const i64 total_bytes = schedule.kernel->width * std::max(4, loops.operand(target).bytes);
        if (levels_of(schedule))
            schedule.state_bytes = aligned_size(product(units, spans_of(schedule) * total_bytes));
        schedule.list_bytes = sort_of(schedule).workspace_bytes();
    }

    // `arguments` holds those of the stage, up to `end`.
    template <class F>
    void launch(const Schedule& schedule, char* arguments, char* end, F& start) const {
        if (count == 0) return;
        const auto pointer = [](i64 address) { return reinterpret_cast<char*>(address); };
        const i64 lists = binding.scratch + schedule.state_bytes;
        Sort sort = sort_of(schedule);
        const Kernel sorting = sorting_kernel(stage, schedule);
        sort.run(pointer(lists), pointer(loops.address(keys)),
                 [&](SortStep step, const Grid& grid) { start(sorting, grid, &step); });

        SpanStep step = {};
        step.sorted = pointer(lists + sort.result_offset()), step.partial_sums = pointer(binding.scratch);
        step.count = count, step.pitch = pitch(), step.length = schedule.part_length;
        step.spans = spans_of(schedule), step.units = units_of(schedule), step.abreast = schedule.abreast;
        const auto start_step = [&] {
            std::memcpy(end, &step, sizeof step);
            start(*schedule.kernel, Grid{unsigned(schedule.blocks), 1, span_threads, 0}, arguments);
        };
        start_step();
        const int levels = levels_of(schedule);
        const i64 fan = levels ? i64(std::pow(double(step.spans), 1.0 / levels)) + 1 : 0;
        step.group = 1;
        for (int level = 1; level <= levels; ++level) {
            step.stride = step.group, step.is_root = level == levels;
            step.group = step.is_root ? step.spans : step.group * fan;
            start_step();
        }
    }

    std::string describe(const Schedule& schedule) const {
        return join("    sorted: ", count, " positions, ", sort_of(schedule).describe(),
                    "\n    per work-item: about ", schedule.part_length,
                    " of them, added in order\n    levels of partial sums: ", levels_of(schedule), "\n");
    }

private:
    i64 reach(int o, int loop) const {
        const i64 stride = loops.stride(loops.operand(o).view, loop);
        return stride == INT64_MIN ? INT64_MAX : std::abs(stride);
    }

    i64 key_rows() const { return binding.count(loops.operand(keys).axes & ~stage.inner); }
    i64 pitch() const { return divide_up(count, 8) * 8; }
    i64 units_of(const Schedule& schedule) const {
        return loops.rows() / loops.extent(schedule.along) * schedule.chunks;
    }
    i64 spans_of(const Schedule& schedule) const { return divide_up(count, schedule.part_length); }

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
        const int word = schedule.variant == Variant::wide ? 8 : 4;
        const u64 highest = key_range();
        const int key_bits = 64 - __builtin_clzll(highest | 1);
        return {{key_rows(), count, pitch(), pitch(), 2 * word, word, key_bits, highest}, binding.device};
    }

    // The tree has as few levels as leave none of them much slower than the pass over the terms.
    int levels_of(const Schedule& schedule) const {
        int levels = 0;
        for (i64 left = spans_of(schedule); left > 1; left = divide_up(left, 16 * schedule.part_length))
            ++levels;
        return count < 2 * schedule.part_length ? 0 : levels;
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

    // With fewer columns, each access of a wave would take only a few bytes of every row.
    static constexpr i64 shortest_spread = 64;
    const Loops& loops;
    const Stage& stage;
    const Binding& binding;
    const i64 count;
    const int keys, target;  // The first operand and the last.
};

}  // namespace opdsl
