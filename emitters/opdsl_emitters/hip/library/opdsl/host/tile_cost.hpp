// What it costs a wave to move the patches of one tile, and to go over its elements in shared memory.
#pragma once

#include "moves.hpp"
#include "staging.hpp"

namespace opdsl {

class TileCost {
public:
    TileCost(const Tile& given, const Schedule& chosen)
        : tile(given), loops(given.loops), stage(*loops.stage), schedule(chosen), digits(given, chosen),
          waves(chosen.threads / 32.0) {}

    // For so many moves of a patch, of which some go all the way to memory.
    void add_moves(Work& work, int w, double times, double from_memory) const {
        const PatchLayout& patch = tile.patches[w];
        const Window& window = tile.windows.at[w];
        const Operand& operand = loops.operand(window.operand);
        const bool is_store = operand.role == Role::store, is_aligned = tile.misalignment(w) == 0;
        const int turn = tile.regular_turn(w, schedule.threads);
        const double vectors =
            double(divide_up(tile.vectors_per_line(w) * patch.lines(), turn ? turn : schedule.threads));
        const double ends = is_store && !is_aligned ? patch.lines() / double(schedule.threads) : 0;
        const double each = (turn ? rates.regular_vector : rates.patch_vector) +
                            window.is_padded * rates.padded_vector;
        work.instructions += times * (rates.patch + vectors * each + ends * rates.patch_end);

        const double bytes = double(patch.cells(0)) * patch.lines() / waves * filled();
        const double runs = bytes / double(patch.burst), slack = is_aligned ? 0 : 30;
        const double sectors = runs * std::max(1.0, (double(patch.burst) + slack) / 32);
        const double lines = runs * std::max(1.0, (double(patch.burst) + 4 * slack) / 128);
        work.lines += times * (bytes / 128 + lines + patch.lines() / waves * rates.patch_line +
                               ends * 32 * rates.end_lines);
        work.cache += times * (is_store ? sectors * rates.stored_sector + lines * rates.stored_line +
                                              ends * 32 * rates.stored_end
                                        : sectors * rates.cached_sector + lines * rates.fetched_line);
        // The cache reads the rest of a sector that is stored in part.
        const bool is_partial = is_store && (!is_aligned || patch.burst % 32);
        work.memory += is_partial * times * runs * rates.partial_run;
        // Other workgroups have the same elements of a smaller tensor, or of a window's margin.
        const double tiles = double(tile.tiles(false)) * double(operand.is_per_element ? tile.tiles(true) : 1);
        const double own = std::min(loops.footprint(window.operand) * operand.bytes / tiles / waves, bytes) / 32;
        const double gap = is_store ? rates.stored_gap : rates.loaded_gap;
        work.memory += from_memory * own * (1 + gap / double(patch.burst)) * rates.staged_sector;
    }

    // For so many sweeps over the tile, and so many that also store.
    void add_sweeps(Work& work, double sweeps, double storing) const {
        const double rounds = double(row_rounds() * divide_up(schedule.segments, schedule.segment_takers()));
        const int length = int(round_up(schedule.segment_length, has_sliding_chunks() ? sliding_chunk : 1));
        const int width = schedule.kernel->width;
        double accesses = 0, conflicts = 0;
        for (int o = 0; o < stage.operand_count; ++o) {
            const Operand& operand = loops.operand(o);
            if (!loops.is_accessed(o) || !operand.is_per_element || operand.is_sum) continue;
            const bool is_shared = operand.follows || operand.weighs_taps;
            const double times = operand.members * (operand.role == Role::store ? storing : sweeps) *
                                 (is_shared && has_sliding_chunks() ? 1.0 / sliding_chunk : 1);
            accesses += times;
            if (operand.update == Update::add_atomically) continue;
            if (operand.is_staged) conflicts += times * bank_conflicts(operand.view, operand.bytes);
            else
                add_direct(work, o,
                           times * rounds * length * double(schedule.has_short_rows ? tile.count(true) : 1));
        }
        const double finding = rates.segment + std::max(0, digits.segment_rank - 1) * rates.digit;
        const double computing = accesses * rates.staged_access + storing * stage.work * rates.staged_operation;
        if (schedule.has_short_rows) {
            // A row that is left over costs more than one of a whole chunk.
            const double rows = length - length % width + singles() * (1 + rates.single_row),
                         elements = rounds * rows * double(tile.count(true));
            work.instructions +=
                rounds * (finding + rows * (rates.short_row + stage.row_work * rates.row_operation)) +
                elements * (sweeps * rates.short_element + computing);
            work.lines += elements * conflicts * rates.bank;
            return;
        }
        const double looping = length / width * rates.staged_chunk + singles() * rates.staged_single;
        work.instructions +=
            rounds * (sweeps * (finding + looping + length * rates.staged_element) + length * computing);
        work.lines += rounds * length * conflicts * rates.bank;
    }

    // For so many sweeps down the columns, and so many times that their sums are stored.
    void add_sums(Work& work, double sweeps, double storing) const {
        const auto& sums = schedule.sums;
        const double rounds = sweeps * double(divide_up(sums.ways * sums.columns, schedule.threads));
        const double elements = rounds * double(divide_up(sums.rows, sums.ways));
        work.instructions += rounds * rates.column + elements * stage.work * rates.staged_operation;
        for (int o = 0; o < stage.operand_count; ++o) {
            const Operand& operand = loops.operand(o);
            if (!loops.is_accessed(o) || !operand.is_per_element) continue;
            work.instructions += elements * rates.column_access, work.lines += elements * rates.bank;
            if (!operand.is_sum) continue;
            const double columns = sums.columns / 32.0 / waves, cells = std::max(columns, 1 / waves) * sums.ways;
            work.instructions += storing * cells * rates.summed_cell, work.lines += storing * 2 * cells;
            work.memory += storing * columns * operand.bytes * rates.summed_sector;
        }
    }

    bool has_teams() const { return schedule.tile_rows > 0; }
    i64 row_rounds() const { return has_teams() ? divide_up(schedule.tile_rows, schedule.teams()) : 1; }
    int row_digits() const { return digits.row_rank; }

private:
    bool has_sliding_chunks() const { return schedule.slides && schedule.segment_length >= sliding_chunk; }

    // The elements after a segment's whole chunks. Lanes with a shorter segment take theirs while the others wait.
    int singles() const {
        if (has_sliding_chunks()) return 0;
        const int length = schedule.segment_length, width = schedule.kernel->width;
        const int extent = schedule.along < 0 ? 1 : tile.extents[schedule.along];
        const int shortest = schedule.cut == Cut::spread ? extent / schedule.ways : extent % length;
        return std::max(length % width, shortest % width);
    }

    // For so many accesses of a wave to an operand that the tile does not hold.
    void add_direct(Work& work, int o, double times) const {
        Span wave;
        double left = has_teams() ? std::min(32, schedule.team) : 32;
        for (const DigitOf* digit = digits.segments; digit != digits.segments + digits.segment_rank; ++digit) {
            const double taken = std::min(left, double(digit->extent));
            wave.add(digit->loop, taken, digit->scale), left /= taken;
        }
        const Operand& operand = loops.operand(o);
        Span::Runs runs = wave.runs(loops, o, operand.bytes, operand.bytes);
        runs.count *= 32 / wave.count();
        const bool is_store = operand.role == Role::store;
        work.instructions += times * rates.direct;
        work.lines += times * runs.units_of(128);
        if (operand.weighs_taps) return;  // The unit's own cache keeps it.
        const double of_sectors = runs.units_of(32) * (is_store ? rates.direct_stored : rates.direct_loaded);
        work.cache += times * std::max(of_sectors, is_store ? store_cycles(runs, operand.bytes) : 0);
        work.memory += times * operand.bytes * rates.staged_sector;
    }

    // The mean share of a tile that exists.
    double filled() const {
        return loops.elements() / double(tile.tiles(false) * tile.count(false)) /
               double(tile.tiles(true) * tile.count(true));
    }

    // The most different words that 32 neighbouring work-items want of one bank.
    double bank_conflicts(int view, int bytes) const {
        if (known >> view & 1) return conflicts_of[view];
        const int abreast = schedule.abreast, team = has_teams() ? schedule.team : 32;
        int of_segment[32], of_row[32], words[32], counts[32] = {}, most = 0;
        offsets(digits.segments, digits.segment_rank, view, std::min(team, 32), of_segment);
        offsets(digits.rows, digits.row_rank, view, std::max(std::min(abreast, 32), 32 / team), of_row);
        for (int lane = 0; lane < 32; ++lane) {
            const int row = lane / abreast / team * abreast + lane % abreast;
            words[lane] = (of_segment[lane / abreast % team] + of_row[row]) >> (bytes > 4 ? 3 : 2);
            if (std::find(words, words + lane, words[lane]) == words + lane)
                most = std::max(most, ++counts[words[lane] & (bytes > 4 ? 15 : 31)]);
        }
        known |= u64(1) << view;
        return conflicts_of[view] = most;
    }

    // Of the first so many flat positions.
    void offsets(const DigitOf* first, int rank, int view, int count, int* found) const {
        int done = 1;
        found[0] = 0;
        for (const DigitOf* digit = first; digit != first + rank; ++digit) {
            const int inner = done, step = int(tile.pitch(view, digit->loop) * digit->scale);
            for (; done < std::min<i64>(count, inner * digit->extent); ++done)
                found[done] = found[done - inner] + step;
        }
        std::fill(found + done, found + std::max(done, count), 0);
    }

    const Tile& tile;
    const Loops& loops;
    const Stage& stage;
    const Schedule& schedule;
    const TileDigits digits;
    const double waves;
    mutable u64 known = 0;
    mutable int conflicts_of[max_views];
};

}  // namespace opdsl
