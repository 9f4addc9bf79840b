// Estimates a schedule's time, from its instructions, the memory that its waves touch, and their latency.
#pragma once

#include "moves.hpp"
#include "selection.hpp"
#include "tile_cost.hpp"

namespace opdsl {

class Estimate {
public:
    Estimate(const Loops& given, const Schedule& chosen)
        : loops(given), stage(*given.stage), device(given.binding->device), schedule(chosen),
          kernel(*chosen.kernel), width(kernel.width), blocks(double(schedule.blocks) * schedule.parts),
          at_once(double(schedule.blocks_at_once(device))) {}

    // In cycles. A staged schedule comes with its tile.
    double time(const Tile* tile = nullptr) {
        if (loops.elements() == 0) return 0;
        if (tile) add_tiles(*tile);
        else if (stage.inner) add_rows();
        else add_map();
        if (!schedule.is_resident())
            work.instructions += loops.elements() / blocks / schedule.threads * stage.repeated_work * rates.operation;
        const double rounds = std::floor(blocks / at_once);
        // The parts of rows take long, and so leave the GPU partly idle as the last ones end.
        const double tail = schedule.parts > 1 && blocks > at_once ? rates.tail : 0;
        const double ramp = tile ? rates.ramp * time_of(std::min(blocks, at_once)) : 0;
        const double own = (rounds + tail) * time_of(at_once) + time_of(blocks - rounds * at_once) + ramp;
        return own * (tile && !stage.inner && schedule.threads == 64 ? rates.narrow_map : 1) + other_launches;
    }

private:
    // Of so many workgroups that run at once.
    double time_of(double count) const {
        if (count == 0) return 0;
        const double mean = count / device.compute_units, most = std::ceil(mean);
        const double waves = schedule.threads / 32.0, sharing = std::max(mean, most * rates.lone_unit) * waves;
        const double busy = norm(rates.overlap, {most * waves * work.instructions * rates.instruction,
                                                 most * waves * work.lines * rates.line, sharing * work.cache,
                                                 sharing * work.memory, most * rates.workgroup});
        // The more workgroups take turns on a unit, the more of their waiting is hidden.
        const double wait = work.latency + work.instructions * rates.own_instruction;
        return norm(rates.hiding + rates.more_hiding * std::log2(most), {busy * slowness(device.wave_size), wait});
    }

    static double norm(double order, std::initializer_list<double> times) {
        double powers = 0;
        for (const double each : times) powers += std::pow(each, order);
        return std::pow(powers, 1 / order);
    }

    void add_map() {
        const Span wave = first_points(1, 32), block = first_points(1, schedule.units_at_once(stage));
        const double chunks = double(schedule.units_per_block) / schedule.threads;
        for_each_move(wave, block, [&](const Move& move, const Operand&) { move.add_to(work, chunks); });
        work.instructions +=
            rates.start + chunks * (aiming() + width * (rates.element + stage.work * rates.operation));
        work.latency += std::ceil(chunks / kernel.batch) * rates.memory_latency;
    }

    void add_tiles(const Tile& tile) {
        const TileCost cost(tile, schedule);
        const bool is_split = schedule.parts > 1, scans = stage.scans;
        const double units = double(schedule.units_per_block), tiles = units * turns();
        const double sweeps = stage.inner ? stage.sweeps + (scans && is_split) : 1;
        const double again = (sweeps - 1) * (is_split ? 1 : 1 - 1 / turns());
        const double under_way = (is_split ? blocks : std::min(blocks, at_once)) * turns() * tile.bytes / 2;
        const double missed = again * std::max(0.0, 1 - rates.cache_bytes * device.compute_units / under_way);
        for (int w = 0; w < tile.windows.count; ++w) {
            const PatchKind kind = tile.windows.at[w].kind;
            if (kind == element_loads) cost.add_moves(work, w, tiles * (1 + again), tiles * (1 + missed));
            else if (kind == element_stores) cost.add_moves(work, w, tiles, tiles);
            else cost.add_moves(work, w, units, units);
        }
        if (stage.across) {
            cost.add_sweeps(work, tiles * stage.pass_count, 0);
            cost.add_sums(work, tiles, schedule.length > 1 ? tiles : 1);
        } else {
            cost.add_sweeps(work, tiles * (sweeps + (scans && schedule.team > 1)), tiles);
        }
        work.instructions += rates.start + tiles * (1 + again) * rates.tile;
        work.latency += tiles * (1 + again) * (rates.tile_latency + 2 * barrier());
        if (!cost.has_teams()) return;

        const double rows = units * double(cost.row_rounds());
        work.instructions += rows * (rates.tile_row + stage.row_work * rates.row_operation +
                                     std::max(0, cost.row_digits() - 1) * rates.digit);
        add_reductions(rows * (stage.pass_count - scans));
        if (scans) add_scans(rows * turns() * (1 + is_split));
        if (is_split) add_parts(rows);
    }

    void add_rows() {
        const bool is_split = schedule.parts > 1, scans = stage.scans;
        const double rows = double(divide_up(loops.count(Level::across), loops.count(Level::part)) *
                                   divide_up(schedule.units_per_block, schedule.teams()));
        const double weighings = std::max(0.5, double(pooled_rounds(loops, schedule)) - 1);
        const double sweeps =
            stage.sweeps + (scans && is_split) + (stage.collective == Collective::repeats) * weighings;
        add_loads(rows, sweeps);

        const bool is_held = schedule.is_resident() || stage.across;
        const double aims = is_held ? 1 + is_split : sweeps * turns();
        const double walking = aims * (kernel.batch * aiming() + !is_held * rates.turn);
        // Reducers that take a column's batch at once compute its missing chunks too.
        const double missing = kernel.is_across_rows && weight() > 1 ? turns() * kernel.batch - chunks() : 0;
        const double computing =
            missing * width * rates.missing_element +
            chunks() * width * ((sweeps + scans) * rates.element + stage.work * rates.operation) +
            states() * stage.row_work * rates.row_operation;
        const SelectionCost selecting(loops, schedule);
        work.instructions += rates.start + rows * (rates.row + dividing(false) + walking + computing);
        work.instructions += rows * selecting.instructions, work.latency += rows * selecting.latency;

        add_reductions(rows * (stage.pass_count - scans));
        if (scans) add_scans(rows * turns() * (1 + is_split));
        if (schedule.variant == Variant::ragged) add_ends(rows * sweeps);
        if (is_split) add_parts(rows);
    }

    void add_loads(double rows, double sweeps) {
        const bool is_split = schedule.parts > 1;
        const double off_chip = is_split ? 1 : (turns() - 1 - schedule.stashed) / turns();
        // What is read again comes from the cache, if that holds all that is under way.
        const double threads = (is_split ? blocks * rows : std::min(blocks, at_once)) * schedule.threads;
        const double under_way = std::max(1.0, threads * chunks() * kernel.kept_bytes * off_chip);
        const double again = (sweeps - 1) * off_chip;
        const double missed = again * std::max(0.0, 1 - rates.cache_bytes * device.compute_units / under_way);

        const bool takes_runs_down = kernel.transposes || (stage.scans && kernel.is_across_rows);
        const Span wave = first_points(lanes(), 32 / lanes(), takes_runs_down ? kernel.batch : 1);
        const Span block = first_points(2.0 * kernel.batch * schedule.team, schedule.teams());
        for_each_move(wave, block, [&](const Move& move, const Operand& operand) {
            move.add_to(work, rows * (operand.is_per_element ? chunks() : 1), again, missed);
        });
        if (!kernel.loads_next_turn)
            work.memory *= 1 + (sweeps > 1 ? rates.second_turns : rates.turns) * std::log2(turns());
        const double stashed = sweeps * schedule.stashed * kernel.batch;
        work.lines += stashed * kernel.kept_bytes / 4, work.instructions += stashed * rates.stashed;
        const double first = stage.across ? rates.prefetched_latency : rates.memory_latency;
        work.latency += rows * turns() * (first * (1 + missed) + rates.cache_latency * (again - missed));
    }

    void add_reductions(double count) {
        const double steps = std::log2(lanes()) * rates.step, totals = states() * weight();
        work.instructions += count * totals * (rates.state + steps);
        if (waves() == 1) return;
        const double crossing = steps + std::ceil(waves() / lanes()) * rates.entry;
        work.instructions += count * (totals * crossing + weight() * rates.crossing);
        work.latency += count * weight() * barrier();
    }

    void add_scans(double count) {
        const double asked_early = kernel.loads_next_turn ? 1 - 1 / turns() : 0;
        work.latency += count * (asked_early * rates.prefetched_latency + (1 - asked_early) * rates.scan_latency);
        if (schedule.team == 1) return;
        const double of_columns = (2 * width + std::log2(double(schedule.team) / width)) * rates.column_step;
        const double of_row =
            kernel.batch * std::log2(lanes()) * rates.scan_step + (waves() > 1) * waves() * rates.scan_entry;
        work.instructions += count * weight() * (kernel.is_across_rows ? of_columns : of_row);
        if (waves() > 1) work.latency += count * (1 + kernel.is_across_rows) * barrier();
    }

    void add_ends(double count) {
        if (schedule.cut != Cut::peeled && loops.extent(schedule.along) % width == 0) return;
        const double ends = count * std::ceil(double(width) / schedule.team);
        work.instructions += ends * rates.end * std::min(1.0, 32.0 / schedule.team);
        work.latency += ends * rates.end_latency;
    }

    void add_parts(double rows) {
        const bool merges_apart = schedule.merges_apart(stage),
                   visits_again = stage.sweeps > 1 || stage.stores_last;
        const int merges = merges_apart ? stage.pass_count - !visits_again : 0;
        const double left = rows * stage.pass_count * std::ceil(states() * stage.state_bytes / 32);
        // No launch merges the totals of a scan: each part goes through all those before it.
        const double states_read = visits_again && !merges_apart ? schedule.parts
                                   : stage.scans                 ? schedule.parts / 2.0
                                                                 : 1;
        const double reads = states_read / schedule.team;
        other_launches = (stage.pass_count + (schedule.candidates > 0) + merges) * rates.launch +
                         left * states() * blocks * schedule.teams() * rates.left_state / device.compute_units;
        other_launches += (merges + !visits_again) * states() * weight() * rates.merge_latency *
                          double(divide_up(schedule.parts, merging_team(kernel, schedule.parts)));
        work.cache += left * 32 * (rates.stored_sector / schedule.team + reads * rates.cached_sector);
        if (!visits_again) return;
        work.instructions += rates.start + rates.row;
        work.latency += rows * std::ceil(reads) * rates.cache_latency;
        if (!merges_apart) add_reductions(rows);
    }

    // So many chunks of a row that lie so far apart, and so many of the units around it.
    Span first_points(double within, double around, int apart = 1) const {
        Span span;
        schedule.for_each_digit(loops, [&](int loop, i64 extent, i64 scale) {
            if (loops.at[loop].level == Level::part) return;
            const bool is_within = loops.at[loop].level == Level::inner;
            double& left = is_within ? within : around;
            const double taken = std::min(left, double(extent));
            span.add(loop, taken, is_within ? scale * apart : scale), left /= taken;
        });
        return span;
    }

    template <class F>
    void for_each_move(const Span& wave, const Span& block, F visit) const {
        const Span elements = block.with_elements(loops, schedule, schedule.along);
        for (int o = 0; o < stage.operand_count; ++o) {
            if (loops.is_accessed(o) && !(schedule.is_aligned() && loops.operand(o).follows))
                visit(Move(loops, schedule, o, wave, elements, 32 / block.count()), loops.operand(o));
        }
    }

    // The instructions that take a flat position apart, within a row or outside.
    double dividing(bool is_inner) const {
        const auto counts = [&](const Loop& loop) { return (loop.level == Level::inner) == is_inner; };
        return rates.digit *
               double(std::max<i64>(0, std::count_if(loops.at, loops.at + loops.rank, counts) - 1));
    }

    // And those that find one chunk.
    double aiming() const {
        const double masking = schedule.variant <= Variant::ragged ? rates.aim : rates.flexible_aim;
        return dividing(stage.inner) + (schedule.lead > 1) * rates.digit + masking;
    }

    double chunks() const { return double(divide_up(schedule.part_length, schedule.team)); }
    double turns() const { return double(std::max<i64>(1, schedule.turns())); }
    double lanes() const { return std::min(schedule.team, 32 / std::min(32, schedule.abreast)); }
    double waves() const { return schedule.team / lanes(); }
    double states() const { return kernel.is_across_rows ? width : 1; }
    double weight() const { return stage.state_bytes > 4 ? rates.heavy * std::max(1.0, stage.state_bytes / 32.0) : 1; }
    double barrier() const { return rates.barrier * std::sqrt(schedule.threads / 32.0); }

    const Loops& loops;
    const Stage& stage;
    const Device& device;
    const Schedule& schedule;
    const Kernel& kernel;
    const int width;
    const double blocks, at_once;
    Work work;
    double other_launches = 0;
};

}  // namespace opdsl
