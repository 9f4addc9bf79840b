// Estimates a schedule's time, mainly from the lines and sectors of memory that its waves touch.
// Only the order of the estimates matters, so one set of rates serves every GPU.
#pragma once

#include "schedule.hpp"

namespace opdsl {

// Cycles of one compute unit.
constexpr double per_line = 1, per_cached_sector = 1.1, per_stored_sector = 1.3, per_memory_sector = 1.7, per_instruction = 0.3;
constexpr double memory_latency = 700, launch_latency = 3000;

// Some digits of a schedule, each as its loop, its count and what one step of it is worth.
class Span {
public:
    void add(int loop, double count, i64 scale) {
        if (count > 1 && size < room) digits[size++] = {loop, count, double(scale)};
    }

    double count() const {
        double total = 1;
        for (int d = 0; d < size; ++d) total *= digits[d].count;
        return total;
    }

    // The memory that accesses of `bytes` at each of its points cover, as separate runs of one length.
    struct Runs {
        double count, bytes, alignment;

        double units_of(double unit) const { return count * std::max(1.0, (bytes + unit - std::min(unit, alignment)) / unit); }
    };

    Runs runs(const Loops& loops, int o, double bytes, double alignment) const {
        std::pair<double, double> sorted[room];
        for (int d = 0; d < size; ++d) {
            const double stride = std::abs(double(loops.stride(loops.operand(o).view, digits[d].loop))) * digits[d].scale;
            int at = d;
            const std::pair<double, double> next = {loops.is_scattered(o, digits[d].loop) ? 1e12 : stride, digits[d].count};
            for (; at > 0 && next < sorted[at - 1]; --at) sorted[at] = sorted[at - 1];
            sorted[at] = next;
        }
        Runs found = {1, bytes, alignment};
        for (int d = 0; d < size; ++d) {
            if (sorted[d].first < found.bytes + 32) found.bytes += sorted[d].first * (sorted[d].second - 1);
            else found.count *= sorted[d].second;
        }
        return found;
    }

private:
    static constexpr int room = 10;
    struct { int loop; double count, scale; } digits[room];
    int size = 0;
};

class Estimate {
public:
    Estimate(const Loops& given, const Schedule& chosen) : loops(given), stage(*given.stage), schedule(chosen), width(chosen.kernel->width) {}

    double time() {
        const double chunks = schedule.variant == Variant::staged ? cost_tiles() : cost_chunks();
        const double busiest = std::max({lines, cache, memory, instructions * per_instruction});
        const double each = busiest + (lines + cache + memory + instructions * per_instruction - busiest) / 4;
        // Fewer work-items than this cannot keep memory busy.
        const double units = loops.binding->device.compute_units, blocks = double(schedule.blocks) * schedule.parts;
        const double active = std::min(units, blocks) * std::min(1.0, std::max(blocks / units, 1.0) * schedule.threads / 384);
        const double rounds = double(divide_up(schedule.units_per_block, schedule.units_at_once(stage)));
        const double turns = stage.inner ? double(schedule.turns()) * stage.sweeps : 1;
        const double launches = schedule.parts > 1 ? stage.pass_count + schedule.sorts() : 0;
        return each * chunks / 32 / active + std::max(1.0, turns) * rounds * memory_latency / 2 + launches * launch_latency;
    }

private:
    // Adds the first `count` points of the loops of some levels, from point `skip` on.
    void take(Span& span, bool is_inner, double count, double skip = 1) const {
        for (int d = 0; d < loops.rank && count > 1; ++d) {
            const int loop = schedule.order[d];
            if ((loops.at[loop].level == Level::inner) != is_inner || loops.at[loop].level == Level::across) continue;
            const double extent = double(schedule.digit_extent(loops, loop)), taken = std::min(count, extent / skip);
            // A part stands for the rows that it takes.
            span.add(loop, taken, schedule.digit_scale(loop) * i64(std::min(skip, extent)));
            count /= std::max(1.0, taken), skip = std::max(1.0, skip / extent);
        }
    }

    double cost_chunks() {
        Span wave, block;
        const double rows_at_once = schedule.units_at_once(stage), batch = schedule.kernel->batch;
        if (stage.inner) {
            const double abreast = std::min(32, schedule.abreast), lanes = std::min<double>(schedule.team, 32 / abreast);
            take(wave, true, lanes);
            if (!stage.across) take(wave, false, 32 / lanes), take(block, false, rows_at_once);
            take(block, true, 2 * batch * schedule.team);
        } else {
            take(wave, false, 32), take(block, false, rows_at_once);
        }
        const double turns = double(schedule.turns());
        const bool reads_again = stage.sweeps > 1 && (turns > 1 + schedule.stashed || schedule.parts > 1);
        const double chunks_in_block = block.count();
        block.add(schedule.along, double(std::min<i64>(width, loops.extent(schedule.along))), schedule.step_scale());
        for (int o = 0; o < stage.operand_count; ++o) {
            if (!loops.is_accessed(o)) continue;
            const bool is_once = stage.inner && !loops.operand(o).is_per_element;
            const double times = is_once ? 1 / std::max(1.0, turns * batch) : reads_again && loops.operand(o).role == Role::load ? 1 + 0.7 * (stage.sweeps - 1) : 1;
            cost_operand(o, wave, block, 32 / chunks_in_block, times);
        }
        instructions += (schedule.is_aligned() ? 12 : 30) + 8 * width;
        if (!stage.inner) return double(schedule.units);

        // What is done once for each row, shared among a work-item's chunks.
        const double states = schedule.kernel->is_across_rows ? width : 1, steps = std::log2(schedule.team);
        const double exchange = steps * 4 + (spans_block(schedule.team, schedule.abreast) ? 20 : 0);
        const double each = std::max(1.0, std::ceil(double(schedule.part_length) / schedule.team));
        instructions += (50 + states * (10 + stage.pass_count * exchange)) / each;
        const double teams = std::ceil(double(schedule.units) / schedule.abreast) * schedule.abreast;
        return teams * double(loops.count(Level::across)) / double(loops.count(Level::part)) * schedule.parts * each * schedule.team;
    }

    double cost_tiles() {
        const int side = width >= 4 ? tile_side<4> : tile_side<2>;
        for (int o = 0; o < stage.operand_count; ++o) {
            if (!loops.is_accessed(o)) continue;
            const bool is_turned = schedule.turned >> loops.operand(o).view & 1;
            const int along = is_turned ? schedule.other : schedule.along, across = is_turned ? schedule.along : schedule.other;
            Span wave, block;
            wave.add(across, schedule.lanes_cross ? 32 : width, 1), wave.add(along, schedule.lanes_cross ? 1 : 32 / width, width);
            block.add(along, double(std::min<i64>(side, loops.extent(along))), 1), block.add(across, double(std::min<i64>(side, loops.extent(across))), 1);
            cost_operand(o, wave, block, 32.0 * width / side / side, 1);
            if (is_turned) lines += 2 * width * per_line, instructions += 2 * width;
        }
        instructions += 50 + 8 * width;
        return double(schedule.units) * side * side / width;
    }

    // For one chunk of each lane of a wave, which is a `share` of what its workgroup takes.
    void cost_operand(int o, const Span& wave, const Span& block, double share, double times) {
        const Operand& operand = loops.operand(o);
        const Access access = access_of(loops, schedule, o);
        const int piece = access == Access::vector ? vector_bytes(operand, width) : access == Access::shifted ? 4 : operand.bytes;
        const double whole = width * operand.members * operand.bytes;
        const double requests = access == Access::single ? operand.members : whole / piece + (access == Access::shifted);
        const double alignment = access == Access::vector && schedule.cut != Cut::peeled ? 32 : piece;
        const Span::Runs asked = wave.runs(loops, o, piece, alignment), held = block.runs(loops, o, operand.members * operand.bytes, alignment);

        lines += times * requests * asked.units_of(128) * per_line;
        instructions += times * (access == Access::each ? 3 * requests : access == Access::shifted ? 2 * requests + 6 : 3);
        // A wave that holds the end of a row goes both ways.
        const bool has_ends = !schedule.is_aligned() && (schedule.cut == Cut::peeled || loops.extent(schedule.along) % width || access == Access::shifted);
        if (has_ends && access != Access::each && access != Access::single)
            instructions += times * 4 * width * std::min(1.0, 32 / double(schedule.chunks));

        const double bytes = loops.footprint(o) * operand.bytes;
        if (operand.role == Role::store) cache += times * requests * asked.units_of(32) * per_stored_sector;
        else if (bytes > 32 << 10) cache += times * share * held.units_of(32) * per_cached_sector;
        // Neighbouring workgroups share much of what one wastes.
        const double needed = bytes / loops.elements() * width, fetched = share * held.units_of(64) * 2;
        if (bytes > 1 << 20) memory += times * (needed + std::max(0.0, std::min(fetched, 8 * needed) - needed) / 3) * per_memory_sector;
    }

    const Loops& loops;
    const Stage& stage;
    const Schedule& schedule;
    const int width;
    double lines = 0, cache = 0, memory = 0, instructions = 0;
};

}  // namespace opdsl
