// Writes the `Arguments` of one stage.
#pragma once

#include "plan.hpp"
#include "readahead.hpp"
#include "staging.hpp"

namespace opdsl {

// One of the launches of a stage whose rows are split.
struct Step {
    int pass = 0, first_part = 0, merged = 0;
    bool is_merging = false;
    int round = 0;
};

template <class Word>
class ArgumentWriter {
public:
    ArgumentWriter(const Loops& given, const Schedule& chosen, char* target, const Staging* tiles = nullptr)
        : loops(given), stage(*given.stage), binding(*given.binding), schedule(chosen), staging(tiles),
          start(target), words(target + sizeof geometry, given.views + (tiles ? tile_views : 0)) {}

    // Gives the end of what it has written.
    char* write(const Step& step) {
        describe(step);
        find_origins();
        std::memset(words.end, 0, stage.argument_count * sizeof(Argument));
        for (int o = 0; o < stage.operand_count; ++o)
            write_operand(o, {words.end + loops.operand(o).argument * sizeof(Argument), 0});
        words.end += stage.argument_count * sizeof(Argument);
        words.put_for_each_view([&](int view) { return view < loops.views ? origins[view] : 0; });
        if constexpr (sizeof(Word) == 4) words.put_for_each_view([&](int view) { return step_of(view); });
        else words.put_word(0);

        geometry.inner_rank = write_digits(stage.inner_rank, Level::inner, Level::inner);
        geometry.outer_rank = write_digits(stage.outer_rank, Level::part, Level::shared);
        geometry.across_rank = write_digits(stage.across_rank, Level::across, Level::across);
        if constexpr (sizeof(Word) == 4) {
            if (staging) staging->write(words, origins);
        }
        std::memcpy(start, &geometry, sizeof geometry);
        return words.align(), words.end;
    }

private:
    void describe(const Step& step) {
        const i64 extent = loops.extent(schedule.along);
        geometry.first_block = u32(schedule.first_block), geometry.blocks = u32(schedule.blocks);
        geometry.threads = schedule.threads, geometry.teams = schedule.teams();
        geometry.units = Word(schedule.units), geometry.units_per_block = Word(schedule.units_per_block);
        const int width = schedule.kernel->width;
        geometry.last_whole = Word(extent - width), geometry.most = width;
        if (schedule.cut == Cut::spread && !staging) {
            geometry.most = width - int(extent / schedule.chunks), geometry.fewest = std::max(0, geometry.most - 1);
            geometry.last_whole = Word(extent % schedule.chunks - geometry.most);
        }
        std::memcpy(geometry.access, schedule.access, sizeof geometry.access);
        geometry.first_part = step.first_part, geometry.merged = step.merged;
        geometry.is_merging = step.is_merging || schedule.merges_candidates;
        geometry.team = schedule.team, geometry.board_bytes = schedule.board_bytes;
        geometry.team_shift = bits_for(schedule.team), geometry.rows_shift = bits_for(schedule.abreast);
        geometry.length = Word(schedule.length), geometry.part_length = Word(schedule.part_length),
        geometry.turns = Word(schedule.turns());
        geometry.parts = schedule.parts, geometry.stashed = schedule.stashed;
        geometry.pass = schedule.parts > 1 ? step.pass : stage.pass_count;
        geometry.swept = schedule.parts > 1 ? step.pass + step.is_merging : 0;
        geometry.across = Word(loops.count(Level::across)), geometry.sum_parts = Word(loops.count(Level::part));
        geometry.sum_merges = schedule.sum_merges;
        geometry.round = step.round, geometry.rounds = pooled_rounds(loops, schedule);
        geometry.short_row = schedule.short_row;
        geometry.lists_all = schedule.lists_all, geometry.candidates = Word(schedule.candidates);
        geometry.wanted = stage.selected ? binding.count(stage.selected) : 0,
        geometry.choice = schedule.kernel->choice;
        geometry.scratch = reinterpret_cast<char*>(binding.scratch);
        geometry.listed = reinterpret_cast<char*>(binding.scratch + schedule.state_bytes);
        if constexpr (sizeof(Word) == 4) {
            const bool is_first_launch = schedule.parts == 1 || (step.pass + step.round + step.first_part == 0);
            if (is_first_launch && !geometry.is_merging)
                geometry.readahead = ReadaheadFinder(loops, schedule).find();
        }
    }

    // Offsets are unsigned, so an address moves down by as much as its view may go below its start.
    void find_origins() {
        std::fill_n(origins, loops.views, 0);
        for (int o = 0; o < stage.operand_count; ++o) {
            const int view = loops.operand(o).view;
            const i64 margin =
                schedule.cut == Cut::peeled ? 16 * std::abs(loops.stride(view, schedule.along)) : 0;
            if (loops.operand(o).role == Role::index) origins[view] = loops.starts[view];
            else if (loops.is_accessed(o) && sizeof(Word) == 4) origins[view] = margin - loops.lowest[view];
        }
        if (schedule.cut != Cut::peeled) return;
        const int anchor = anchor_of(loops);
        geometry.peel_mask = schedule.kernel->width - 1;
        geometry.phase = u32(u64(loops.address(anchor) - origins[stage.anchor]) /
                             loops.operand(anchor).bytes % schedule.kernel->width);
    }

    void write_operand(int o, Words<i64> own) const {
        const Operand& operand = loops.operand(o);
        if (operand.role == Role::size) own.put_word(binding.count(operand.axes));
        if (operand.role == Role::presence) own.put_word(binding.memory[operand.source].is_present);
        if (operand.role == Role::attribute) own.put_word(attribute(operand.source));
        if (!loops.is_accessed(o)) return;
        if (staging && operand.is_staged) {
            own.put_word(staging->cell(o, origins));
            for (int m = 0; m < operand.member_rank; ++m) own.put_word(staging->member_pitch(o, m));
            return;
        }
        own.put_word((Integer(loops.address(o)) - origins[operand.view]).value);
        for (int m = 0; m < operand.member_rank; ++m) own.put_word(loops.member_stride(o, m));
        for (int s = 0; s < operand.subscript_count; ++s) {
            const Subscript& each = operand.subscripts[s];
            const i64 extent = binding.count(AxisSet(1) << each.axis);
            if (each.kind == Subscript::affine) {
                // One that needs no test stands far from both ends.
                const bool is_in_range = loops.in_range >> each.view & 1;
                own.put_word(is_in_range ? 1 << 10 : loops.first_position(each));
                own.put_word(is_in_range ? 1 << 11 : extent);
            } else if (each.kind == Subscript::computed) {
                own.put_word(extent), own.put_word(binding.stride(operand.source, each.axis) * operand.bytes);
            }
        }
        if (operand.update != Update::add_atomically) return;
        const Tally tally = tally_of(loops, schedule, o);
        own.put_word(tally.mirrored), own.put_word(tally.start), own.put_word(tally.slots),
            own.put_word(tally.copies);
    }

    i64 attribute(int number) const {
        const OpdslScalar& scalar = binding.call.attributes[number];
        const DType dtype = binding.chosen.attribute_dtypes[number];
        if (facts(dtype).is_integer()) return scalar.integer;
        return dtype == DType::f32 ? __builtin_bit_cast(u32, float(scalar.real))
                                   : __builtin_bit_cast(i64, scalar.real);
    }

    // The last view is the position along the loop that is cut into chunks.
    i64 stride(int view, int loop) const {
        if (staging) return staging->stride(view, loop);
        return view < loops.views - 1 ? loops.stride(view, loop) : loop >= 0 && loop == schedule.along;
    }

    i64 step_of(int view) const {
        if (staging) return staging->step(view);
        return view == loops.views - 1 ? 1 : wrapping_product(stride(view, schedule.along), schedule.step_scale());
    }

    int write_digits(int room, Level lowest, Level highest) {
        DigitOf chosen[max_slots + 1];
        int rank = 0;
        schedule.for_each_digit(loops, [&](int loop, i64 extent, i64 scale) {
            if (loops.at[loop].level >= lowest && loops.at[loop].level <= highest)
                chosen[rank++] = {loop, extent, scale};
        });
        words.put_digits(chosen, rank, room, [&](int view, int loop) { return stride(view, loop); });
        return rank;
    }

    const Loops& loops;
    const Stage& stage;
    const Binding& binding;
    const Schedule& schedule;
    const Staging* const staging;
    char* const start;
    Words<Word> words;
    Geometry<Word> geometry = {};
    i64 origins[max_views];
};

inline char* write_arguments(const Loops& loops, const Schedule& schedule, const Step& step, char* target) {
    if (schedule.variant == Variant::wide) return ArgumentWriter<u64>(loops, schedule, target).write(step);
    if (!schedule.is_staged()) return ArgumentWriter<u32>(loops, schedule, target).write(step);
    const Staging staging(loops, schedule);
    return ArgumentWriter<u32>(loops, schedule, target, &staging).write(step);
}

}  // namespace opdsl
