// Estimates a schedule's time, from its instructions, the memory that its waves touch, and their latency.
// Only the order of the estimates matters, so one set of rates serves every GPU.
#pragma once

#include "selection.hpp"
#include "spans.hpp"

namespace opdsl {

// Fitted to the times of many schedules on an H200.
struct Rates {
    // Cycles of one compute unit.
    double instruction = 0.49, line = 0.47, cached_sector = 0.69, stored_sector = 0.19, memory_sector = 1.6;
    double fetched_line = 0.83, stored_line = 2.6, workgroup = 60, left_state = 5.9;
    // Instructions of one wave: to find its chunks,
    double start = 22, row = 22, turn = 8.2, aim = 17, flexible_aim = 31, digit = 5.8, tile = 120, end = 16;
    // to move one,
    double vector = 4.3, flexible_vector = 5.7, single = 10, shifted = 16, each = 3.2, edge = 3.4, turned = 2.8, stashed = 6.3;
    // and to compute and share.
    double element = 2.1, state = 3.6, step = 3.2, crossing = 11, entry = 12, heavy = 2, scan_step = 3.2, scan_entry = 5.6;
    // Cycles that one workgroup waits.
    double memory_latency = 370, cache_latency = 450, prefetched_latency = 160, end_latency = 170;
    double barrier = 40, own_instruction = 5, launch = 1900;
    // The orders of the norms that add up times: the higher, the more they overlap.
    double overlap = 3.7, hiding = 1.4, more_hiding = 0.13;
    double wasted = 0.13;    // Of the sectors that a workgroup leaves unused, those that no other uses.
    double lone_unit = 0.33;  // The time that a unit takes with all memory to itself.
    double turns = 0.021, second_turns = 0.079;  // Memory is slower by this for each doubling of the turns.
    double run_gap = 3.5, wave_gap = 8.9;      // The bytes that the start of a run costs: of a workgroup, and of a wave.
    double cache_bytes = 41000;            // For each compute unit.
};
constexpr Rates rates;

class Estimate {
public:
    Estimate(const Loops& given, const Schedule& chosen)
        : loops(given), stage(*given.stage), device(given.binding->device), schedule(chosen),
          kernel(*chosen.kernel), width(kernel.width), blocks(double(schedule.blocks) * schedule.parts),
          at_once(occupancy(kernel, schedule.threads, schedule.shared_bytes, device) * device.compute_units) {}

    double time() {
        if (schedule.variant == Variant::staged) cost_tiles();
        else if (stage.inner) cost_rows();
        else cost_map();
        const double rounds = std::floor(blocks / at_once);
        return rounds * time_of(at_once) + time_of(blocks - rounds * at_once) + launches * rates.launch + merging;
    }

private:
    // Of some workgroups that run at once.
    double time_of(double count) const {
        if (count == 0) return 0;
        const double share = count / device.compute_units, most = std::ceil(share), waves = schedule.threads / 32.0;
        const double shared = std::max(share, most * rates.lone_unit) * waves;
        const double busy[] = {most * waves * instructions * rates.instruction, most * waves * lines * rates.line,
                               shared * cache, shared * memory, most * rates.workgroup};
        double powers = 0;
        for (const double each : busy) powers += std::pow(each, rates.overlap);
        const double work = std::pow(powers, 1 / rates.overlap), wait = latency + instructions * rates.own_instruction;
        // The more workgroups take turns on a unit, the more of their waiting is hidden.
        const double hiding = rates.hiding + rates.more_hiding * std::log2(most);
        return std::pow(std::pow(work, hiding) + std::pow(wait, hiding), 1 / hiding);
    }

    // Adds the first `count` points of the loops within a row, or of those outside.
    void take(Span& span, bool is_inner, double count) const {
        const Level skipped = stage.across ? Level::part : Level::across;
        schedule.for_each_digit(loops, [&](int loop, i64 extent, i64 scale) {
            if ((loops.at[loop].level == Level::inner) != is_inner || loops.at[loop].level == skipped) return;
            const double taken = std::min(count, double(extent));
            span.add(loop, taken, scale), count /= taken;
        });
    }

    double aiming(bool is_inner) const {
        const auto counts = [&](const Loop& loop) { return (loop.level == Level::inner) == is_inner; };
        return rates.digit * double(std::max<i64>(1, std::count_if(loops.at, loops.at + loops.rank, counts)) - 1);
    }
    double aiming_chunk() const { return aiming(stage.inner) + (schedule.lead > 1) * rates.digit + (schedule.variant <= Variant::ragged ? rates.aim : rates.flexible_aim); }

    // `times(operand)` is how many of its chunks a work-item moves.
    template <class F>
    void cost_operands(const Span& wave, Span block, F times) {
        const double share = 32 / block.count();
        block.add(schedule.along, double(std::min<i64>(width, loops.extent(schedule.along))), schedule.step_scale());
        for (int o = 0; o < stage.operand_count; ++o) {
            if (loops.is_accessed(o)) cost_operand(o, wave, block, share, times(loops.operand(o)));
        }
    }

    void cost_map() {
        Span wave, block;
        take(wave, false, 32), take(block, false, schedule.units_at_once(stage));
        const double chunks = double(schedule.units_per_block) / schedule.threads;
        cost_operands(wave, block, [&](const Operand&) { return chunks; });
        instructions += rates.start + chunks * (aiming_chunk() + width * rates.element);
        latency += std::ceil(chunks / kernel.batch) * rates.memory_latency;
    }

    void cost_rows() {
        Span wave, block;
        const double lanes = std::min(schedule.team, 32 / std::min(32, schedule.abreast));
        take(wave, true, lanes), take(wave, false, 32 / lanes);
        take(block, true, 2.0 * kernel.batch * schedule.team), take(block, false, schedule.teams());
        const double rows = double(divide_up(loops.count(Level::across), loops.count(Level::part)) *
                                   divide_up(schedule.units_per_block, schedule.teams()));
        const double chunks = double(divide_up(schedule.part_length, schedule.team));
        const double turns = std::max(1.0, double(schedule.turns()));
        const bool is_split = schedule.parts > 1, scans = stage.collective == Collective::scans;
        const double sweeps = stage.sweeps + (scans && is_split) + (1 + (schedule.team < 256)) * (stage.collective == Collective::repeats);
        const double again = (sweeps - 1) * (is_split ? 1 : (turns - 1 - schedule.stashed) / turns);

        // What is read again comes from the cache, if that holds all that is under way.
        const double threads = (is_split ? blocks : std::min(blocks, at_once)) * schedule.threads;
        const double under_way = threads * chunks * kernel.kept_bytes * (is_split ? rows : again / std::max(1.0, sweeps - 1));
        missed = again * std::max(0.0, 1 - rates.cache_bytes * device.compute_units / std::max(1.0, under_way));
        loads = 1 + again;
        cost_operands(wave, block, [&](const Operand& operand) { return rows * (operand.is_per_element ? chunks : 1); });
        lines += sweeps * schedule.stashed * kernel.batch * kernel.kept_bytes / 4.0;

        const double aims = schedule.is_resident() || stage.across ? 1 + is_split : sweeps * turns;
        instructions += sweeps * schedule.stashed * kernel.batch * rates.stashed;
        memory *= 1 + (sweeps > 1 ? rates.second_turns : rates.turns) * std::log2(turns);
        const double walking = aims * (kernel.batch * aiming_chunk() + !(schedule.is_resident() || stage.across) * rates.turn) + (sweeps + scans) * chunks * width * rates.element;
        instructions += rates.start + rows * (rates.row + aiming(false) + walking);
        latency += rows * turns * ((stage.across ? rates.prefetched_latency : rates.memory_latency) * (1 + missed) + rates.cache_latency * (again - missed));
        cost_sharing(lanes, rows * (stage.pass_count - scans), scans * rows * turns * (1 + is_split));
        const SelectionCost selecting(loops, schedule);
        instructions += rows * selecting.instructions, latency += rows * selecting.latency;
        if (schedule.variant == Variant::ragged) {
            const bool is_even = schedule.cut != Cut::peeled && loops.extent(schedule.along) % width == 0;
            const double ends = is_even ? 0 : std::ceil(double(width) / schedule.team) * sweeps * rows;
            instructions += ends * rates.end * std::min(1.0, 32.0 / schedule.team), latency += ends * rates.end_latency;
        }
        if (is_split) cost_parts(rows);
    }

    void cost_sharing(double lanes, double reductions, double scans) {
        const double states = kernel.is_across_rows ? width : 1, weight = stage.state_bytes > 4 ? rates.heavy : 1;
        const double steps = std::log2(lanes), waves = schedule.team / lanes;
        const double barriers = waves > 1 ? (stage.state_bytes > 4 ? states * weight : 1) : 0;
        const double crossing = waves > 1 ? steps * rates.step + std::ceil(waves / lanes) * rates.entry : 0;
        instructions += reductions * (states * weight * (rates.state + steps * rates.step + crossing) + barriers * rates.crossing);
        const double runs = kernel.is_across_rows ? width : kernel.batch;
        instructions += scans * weight * (runs * steps * rates.scan_step + (waves > 1) * states * waves * rates.scan_entry);
        latency += (reductions * barriers + scans * (waves > 1)) * rates.barrier * std::sqrt(schedule.threads / 32.0);
    }

    void cost_parts(double rows) {
        const bool merges_apart = schedule.merges_apart(stage), visits_again = stage.sweeps > 1 || stage.stores_last;
        launches = stage.pass_count + (schedule.candidates > 0) + (merges_apart ? stage.pass_count - !visits_again : 0);
        const double states = kernel.is_across_rows ? width : 1, sectors = std::ceil(states * stage.state_bytes / 32);
        const double reads = visits_again && !merges_apart ? double(schedule.parts) / schedule.team : 1.0 / schedule.team;
        cache += rows * stage.pass_count * 32 * sectors * (rates.stored_sector / schedule.team + reads * rates.cached_sector);
        merging = rates.left_state * stage.pass_count * rows * blocks * schedule.teams() * states * sectors / device.compute_units;
        if (!visits_again) return;
        instructions += rates.start + rates.row;
        latency += rows * std::ceil(reads) * rates.cache_latency;
        cost_sharing(std::min(schedule.team, 32 / std::min(32, schedule.abreast)), rows * !merges_apart, 0);
    }

    void cost_tiles() {
        for (int o = 0; o < stage.operand_count; ++o) {
            if (!loops.is_accessed(o)) continue;
            const bool is_turned = schedule.turned >> loops.operand(o).view & 1;
            const int along = is_turned ? schedule.other : schedule.along;
            const int across = is_turned ? schedule.along : schedule.other;
            const auto side = [&](int loop) { return double(std::min<i64>(tile_side, loops.extent(loop))); };
            Span wave, tile;
            wave.add(across, std::min<double>(side(across), schedule.lanes_cross ? 32 : width), 1);
            wave.add(along, schedule.lanes_cross ? 1 : std::ceil(side(along) / width), width);
            tile.add(along, side(along), 1), tile.add(across, side(across), 1);
            cost_operand(o, wave, tile, 32.0 * width / tile_side / tile_side, kernel.batch);
            if (is_turned) lines += 2 * kernel.batch * width, instructions += rates.turned * kernel.batch * width;
        }
        instructions += rates.start + rates.tile + kernel.batch * (rates.flexible_aim + width * rates.element);
        latency += rates.memory_latency + 2 * rates.barrier;
    }

    // For `times` chunks of each lane of a wave. One is a `share` of the span `block`.
    void cost_operand(int o, const Span& wave, const Span& block, double share, double times) {
        const Operand& operand = loops.operand(o);
        const bool is_load = operand.role == Role::load, is_read_again = is_load && operand.is_per_element;
        const int along = schedule.turned >> operand.view & 1 ? schedule.other : schedule.along;
        Access access = schedule.access_of(operand);
        // CDNA, which has the wide waves, moves a vector wherever it starts.
        if (access == Access::unaligned && device.wave_size == 64) access = Access::vector;
        const bool is_vector = access == Access::vector, is_shifted = access == Access::unaligned;
        const int piece = is_vector ? vector_bytes(operand, width) : is_shifted && operand.bytes == 2 ? 4 : operand.bytes;
        const double whole = width * operand.members * operand.bytes, bytes = loops.footprint(o) * operand.bytes;
        const double requests = access == Access::single ? operand.members : whole / piece + (is_shifted && operand.bytes == 2);
        const double alignment = is_vector && schedule.cut != Cut::peeled ? 32 : piece;
        const Span::Runs asked = wave.runs(loops, o, piece, alignment);
        const Span::Runs held = block.runs(loops, o, operand.members * operand.bytes, alignment);
        Span chunks = wave;
        if (schedule.is_chunked(operand)) chunks.add(along, double(std::min<i64>(width, loops.extent(along))), schedule.step_scale());
        const Span::Runs fetched = chunks.runs(loops, o, operand.members * operand.bytes, alignment);
        const bool is_large = bytes * 8 > loops.elements();
        const double all_times = times * (is_read_again && is_large ? loads : 1);

        lines += all_times * requests * asked.units_of(128);
        const double vector = schedule.is_aligned() ? rates.vector : rates.flexible_vector;
        const double each = vector + requests * rates.each;
        instructions += all_times * (is_vector ? vector : is_shifted ? rates.shifted : access == Access::single ? rates.single : each);
        // A wave that holds the end of a row goes both ways.
        const bool has_ends = schedule.cut == Cut::peeled || loops.extent(schedule.along) % width;
        if (has_ends && schedule.variant > Variant::strided && (is_vector || is_shifted))
            instructions += all_times * rates.edge * width * std::min(1.0, 32 / double(schedule.chunks));

        if (!is_load) {
            cache += all_times * requests * (asked.units_of(32) * rates.stored_sector + asked.units_of(128) * rates.stored_line);
        } else if (bytes > 32 << 10) {
            cache += all_times * (share * held.units_of(32) * rates.cached_sector + fetched.units_of(128) * rates.fetched_line);
        }
        // Neighbouring workgroups share much of what one wastes.
        const double needed = bytes / loops.elements() * width * (schedule.is_chunked(operand) ? 1 : double(loops.count(Level::inner)) / width);
        const double used = needed * loops.elements() / width / (blocks * schedule.threads) / std::max(times, 1e-9);
        const double wasted = std::max(0.0, std::min(share * held.units_of(64) * 2, 8 * needed) - needed);
        const double sectors = (operand.is_per_element ? used : needed / schedule.team) + wasted * rates.wasted;
        memory += times * (1 + is_read_again * missed) * sectors * (1 + rates.run_gap / std::max(32.0, held.bytes) + rates.wave_gap / std::max(32.0, fetched.bytes)) * rates.memory_sector;
    }

    const Loops& loops;
    const Stage& stage;
    const Device& device;
    const Schedule& schedule;
    const Kernel& kernel;
    const int width;
    const double blocks, at_once;
    // For one wave.
    double instructions = 0, lines = 0, cache = 0, memory = 0, latency = 0;
    double loads = 1, missed = 0;  // Of each chunk of a row, and how many of the later ones miss the cache.
    int launches = 0;
    double merging = 0;
};

}  // namespace opdsl
