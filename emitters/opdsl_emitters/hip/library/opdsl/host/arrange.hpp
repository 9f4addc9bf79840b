// Works out what follows from a decision: its workgroups, its memory and how it moves each operand.
#pragma once

#include <numeric>

#include "candidates.hpp"
#include "layouts.hpp"
#include "tile.hpp"

namespace opdsl {

class Arrangement {
public:
    // `threads` is not 0 where a launch of several stages has chosen it. No row is split then.
    Arrangement(const Loops& given, Schedule& filled, int threads)
        : loops(given), stage(*given.stage), device(given.binding->device), schedule(filled),
          kernel(*filled.kernel), fixed_threads(filled.is_staged() ? filled.size : threads) {}

    // Counts the chunks, which is all that can be known without the teams.
    void cut() {
        const i64 extent = loops.extent(schedule.along);
        schedule.chunks = divide_up(extent + (schedule.cut == Cut::peeled ? kernel.width - 1 : 0), kernel.width);
        schedule.chunks = round_up(schedule.chunks, schedule.lead);
        if (schedule.variant == Variant::ragged) schedule.chunks = extent / kernel.width;
        schedule.units = kernel.is_across_rows ? loops.rows() / extent * schedule.chunks : loops.rows();
        if (schedule.is_flat()) schedule.chunks = extent, schedule.units = loops.rows() / kernel.width;
        schedule.length = loops.count(Level::inner);
        if (!kernel.is_across_rows) schedule.length = schedule.length / extent * schedule.chunks;
        find_access(loops, schedule);
    }

    // The same for tiles.
    void cut(const Tile& tile) {
        const int along = schedule.along < 0 ? 1 : tile.extents[schedule.along];
        schedule.units = tile.tiles(false), schedule.length = tile.tiles(true);
        schedule.has_short_rows = stage.inner && schedule.along >= 0 && !tile.is_within_row(schedule.along);
        const bool runs_along_rows = stage.inner && !schedule.has_short_rows;
        schedule.tile_bytes = tile.bytes, schedule.tile_rows = runs_along_rows ? int(tile.count(false)) : 0;
        schedule.segments = int(tile.count(runs_along_rows) / along) * schedule.ways;
        schedule.segment_length = int(divide_up(along, schedule.ways));
        if (schedule.cut == Cut::adjacent && schedule.ways > 1) keep_banks_apart(tile);
        schedule.slides = schedule.step_scale() == 1 && tile.windows.may_slide_along(schedule.along);
        if (stage.across) deal_columns(tile);
    }

    // False if it cannot be done.
    bool deal() {
        schedule.part_length = schedule.length;
        schedule.threads = fixed_threads ? fixed_threads : own_threads();
        schedule.shared_bytes = schedule.tile_bytes;
        if (stage.inner && !(form_teams() && split())) return false;
        if (stage.inner) reserve();
        if (schedule.shared_bytes > device.shared_bytes) return false;

        // Little work is spread thin, since its time is latency.
        const bool is_map = !stage.inner && !schedule.is_staged();
        const bool is_thin = is_map && schedule.units < 1024 * device.compute_units;
        const i64 at_once = is_thin ? schedule.threads : schedule.units_at_once(stage);
        const i64 rounds = divide_up(schedule.units, at_once);
        schedule.units_per_block =
            at_once * std::max<i64>(divide_up(rounds, most_blocks()), are_light(rounds) ? 2 : 1);
        schedule.blocks = divide_up(schedule.units, schedule.units_per_block);
        return !has_oversized_teams();
    }

    // For a launch that only merges the parts of each row: a lane takes one.
    static Schedule for_merging(const Loops& loops, Schedule schedule) {
        const int wave_size = loops.binding->device.wave_size, team = merging_team(*schedule.kernel, schedule.parts);
        schedule.team = team > 32 ? std::max(team, wave_size) : team, schedule.abreast = 1;
        schedule.threads = team > 32 ? schedule.team : usual_threads;
        if (loops.stage->across) schedule.units = loops.rows();
        schedule.part_length = schedule.stashed = schedule.tally_room = schedule.sum_merges = 0;
        schedule.board_bytes = schedule.threads / 32 * schedule.kernel->board_bytes;
        schedule.shared_bytes = 2 * schedule.board_bytes;
        const i64 blocks = divide_up(schedule.units, schedule.teams());
        schedule.units_per_block = schedule.teams() * divide_up(blocks, loops.binding->device.max_blocks);
        schedule.blocks = divide_up(schedule.units, schedule.units_per_block);
        return schedule;
    }

private:
    // Segments that start an odd number of words apart keep neighbouring lanes to different banks.
    void keep_banks_apart(const Tile& tile) {
        i64 widest = 1;
        for (const Window& window : tile.windows)
            widest = std::max(widest, std::abs(tile.pitch(loops.operand(window.operand).view, schedule.along)));
        const int per_word = widest < 3 ? 4 / int(widest) : 1;
        schedule.segment_length = int(divide_up(schedule.segment_length, per_word) | 1) * per_word;
    }

    // In the number of ways that takes the fewest steps. Where neighbours in memory lie down a column, so do lanes.
    void deal_columns(const Tile& tile) {
        constexpr int steps_to_start = 12, least_lanes_down = 4;
        auto& sums = schedule.sums;
        sums.rows = int(tile.count(false)), sums.columns = int(tile.count(true));
        const auto reach = [&](bool is_inner) {
            return std::abs(tile.pitch(loops.operand(schedule.guide).view, tile.loop_of(is_inner)));
        };
        sums.has_columns_abreast = reach(false) == 0 || reach(true) < reach(false);
        const auto steps = [&](int ways) {
            return divide_up(ways * sums.columns, schedule.size) * (divide_up(sums.rows, ways) + steps_to_start);
        };
        sums.ways = sums.has_columns_abreast ? 1 : std::min(least_lanes_down, sums.rows);
        for (int rounds = 1, least = sums.ways; rounds <= 4; ++rounds) {
            const int ways = std::clamp(rounds * schedule.size / sums.columns, least, sums.rows);
            if (steps(ways) < steps(sums.ways)) sums.ways = ways;
        }
    }

    // Every workgroup that gathers from a long line fetches most of it. Large ones fetch less, and fewer lines
    // compete for a unit's cache.
    int own_threads() const {
        if (stage.inner || schedule.units < 1024 * device.compute_units) return usual_threads;
        for (int o = 0; o < stage.operand_count; ++o) {
            if (Layouts(loops).picks_from_long_lines(o, schedule.along)) return std::min(kernel.max_threads, 512);
        }
        return usual_threads;
    }

    // Whether so many workgroups would each move so little that starting them is a large part of their time.
    bool are_light(i64 blocks) const {
        const bool is_lean = schedule.is_aligned() || schedule.variant == Variant::lone;
        if (!is_lean || schedule.parts > 1 || fixed_threads || stage.across) return false;
        if (blocks < (device.schedule_seed ? 2 : 4 * schedule.blocks_at_once(device))) return false;
        double bytes = 0;
        for (int o = 0; o < stage.operand_count; ++o) {
            if (!loops.is_accessed(o)) continue;
            const Memory& memory = loops.binding->memory[loops.operand(o).source];
            bytes += std::min(loops.footprint(o) * loops.operand(o).bytes, double(memory.end - memory.lowest));
        }
        constexpr double light_bytes = 36;  // Of a work-item: little more than two vectors.
        return bytes < light_bytes * double(blocks) * schedule.threads;
    }

    // Each workgroup on tiles leaves one of the partial sums. With whole rows, it does so only once.
    i64 most_blocks() const {
        if (!stage.across || !schedule.is_staged()) return device.max_blocks;
        const i64 resident = schedule.length > 1 ? INT64_MAX : schedule.blocks_at_once(device);
        return std::min({device.max_blocks, loops.count(Level::part), resident});
    }

    // There are as many parts of partial sums as tight teams fit on the GPU. Larger ones would have to take turns.
    bool has_oversized_teams() const {
        return kernel.sum_bytes && schedule.team > 1 && schedule.turn_length() >= 2 * schedule.length &&
               schedule.blocks > schedule.blocks_at_once(device) && !device.schedule_seed;
    }

    bool scans_columns_in_teams() const { return kernel.column_bytes && schedule.team > 1; }

    bool form_teams() {
        if (scans_columns_in_teams()) {
            const int runs = schedule.team / kernel.width;
            if (runs < 1 || runs > 32 || schedule.team != power_of_two_above(schedule.team, INT32_MAX)) return false;
        }
        if (!spans_block(schedule.team, schedule.abreast)) return true;
        schedule.threads = schedule.team * schedule.abreast;
        if (fixed_threads) return schedule.threads == fixed_threads;
        return schedule.threads <= kernel.max_threads && schedule.threads % device.wave_size == 0;
    }

    // Several workgroups may share a row, and leave their totals in the workspace.
    bool split() {
        const i64 turn = schedule.turn_length();
        const bool keeps_sums = stage.across && !schedule.is_staged();  // In registers.
        i64 parts = keeps_sums ? divide_up(schedule.length, turn) : schedule.parts;
        // Such a row would be read twice.
        if (keeps_sums && stage.stores_last && parts > 1 && 2 * schedule.threads <= kernel.max_threads)
            return false;
        if (stage.collective == Collective::selects) {
            parts = std::min(parts, choose_selection(loops, schedule));
            if (parts == 0 || (schedule.lists_all && fixed_threads)) return false;
        }
        if (stage.collective == Collective::repeats) parts = std::min(parts, choose_cutoff(loops, schedule));
        // A team cannot keep the totals of several rows from one tile to the next.
        if (schedule.is_staged() && schedule.length > 1 && schedule.tile_rows > schedule.teams()) return false;
        schedule.parts = 1;
        if (schedule.is_resident()) return parts == 1 && schedule.length <= turn;
        if (parts <= 1 || schedule.length == 0) return true;
        schedule.part_length = round_up(divide_up(schedule.length, parts), turn);
        parts = divide_up(schedule.length, schedule.part_length);
        schedule.parts = int(parts);
        return parts < INT32_MAX && (!fixed_threads || schedule.is_staged());
    }

    // The shared memory that a workgroup can have, with no fewer of them on a compute unit.
    int share_of_unit() const { return device.shared_bytes / occupancy(kernel, schedule.threads, 0, device) - 1024; }

    // Only teams whose sums are for the same elements can.
    void merge_sums() {
        const int teams = int(std::gcd<i64, i64>(schedule.teams(), loops.count(Level::part)));
        const int bytes = schedule.shared_bytes + schedule.threads / 2 * kernel.sum_bytes;
        schedule.sum_merges = bytes <= share_of_unit() && loops.owns_its_parts() ? bits_for(teams) : 0;
        if (schedule.sum_merges) schedule.shared_bytes = bytes;
    }

    void reserve() {
        if (spans_block(schedule.team, schedule.abreast))
            schedule.board_bytes =
                std::min(schedule.threads, schedule.threads / 32 * schedule.abreast) * kernel.board_bytes;
        schedule.shared_bytes = 2 * schedule.board_bytes + selection_shared_bytes(loops, schedule);
        if (kernel.sum_bytes) merge_sums();
        if (scans_columns_in_teams()) {
            const int gaps = schedule.threads / schedule.abreast / kernel.width;
            schedule.shared_bytes += schedule.threads * kernel.column_bytes + gaps * column_gap_bytes;
        }
        if (schedule.is_staged()) {
            schedule.shared_bytes = schedule.sums_start(stage);
            for (int o = 0; o < stage.operand_count; ++o)
                schedule.shared_bytes += loops.operand(o).is_sum * schedule.sum_cells() * loops.operand(o).bytes;
        }
        const bool may_stash = stage.collective == Collective::repeats ||
                               (stage.sweeps > 1 && stage.collective == Collective::reduces);
        if (may_stash && kernel.kept_bytes && schedule.parts == 1 && !fixed_threads && schedule.turns() > 1) {
            const int room = share_of_unit() - schedule.shared_bytes;
            const int batch_bytes = schedule.threads * kernel.batch * kernel.kept_bytes;
            schedule.stashed = int(std::clamp<i64>(room / batch_bytes, 0, schedule.turns() - 1));
            schedule.shared_bytes += schedule.stashed * batch_bytes;
        }
        if (schedule.parts > 1) {
            const i64 units = (schedule.is_staged() ? loops.rows() : schedule.units) / loops.count(Level::part);
            const i64 states =
                product(units, loops.count(Level::across) * (kernel.is_across_rows ? kernel.width : 1));
            schedule.state_bytes = aligned_size(
                product(states, i64(stage.pass_count) * (schedule.parts + 1) * stage.state_bytes));
            schedule.list_bytes = pool_bytes(loops, schedule);
        }
        if (stage.collective == Collective::selects) {
            schedule.candidates = schedule.lists_all   ? loops.count(Level::inner)
                                  : schedule.parts > 1 ? schedule.parts * wanted_count(loops)
                                                       : 0;
            const i64 listed =
                product(product(schedule.units, schedule.candidates), candidate_bytes(stage, schedule));
            schedule.list_bytes =
                schedule.lists_all ? CandidateSort(loops, schedule).workspace_bytes() : listed;
        }
    }

    const Loops& loops;
    const Stage& stage;
    const Device& device;
    Schedule& schedule;
    const Kernel& kernel;
    const int fixed_threads;
};

}  // namespace opdsl
