// The tiles that are worth trying for a stage, and the ways to deal each to work-items.
#pragma once

#include "schedule.hpp"
#include "tile.hpp"

namespace opdsl {

// Grows a tile along the loop that saves most, so that it comes to have long runs of every tensor.
class TileGrowth {
public:
    explicit TileGrowth(const Windows& given)
        : windows(given), loops(given.loops), device(loops.binding->device) {}

    template <class F>
    void for_each_tile(F visit) const {
        grow(/*has_whole_rows=*/true, INT32_MAX, visit);
        if (loops.count(Level::inner) <= (device.schedule_seed ? 1 : 32)) return;
        for (const int most_rows : {256, 64, 16, 4}) {
            if (most_rows == 4 || most_rows / 4 < loops.rows() * loops.count(Level::across))
                grow(false, most_rows, visit);
        }
    }

private:
    static constexpr int longest = 1 << 15;

    template <class F>
    void grow(bool has_whole_rows, int most_rows, F visit) const {
        const int most_bytes = std::min(device.shared_bytes / 2, has_whole_rows ? 100 << 10 : 40 << 10);
        TileExtents extents = {};
        for (int l = 0; l < loops.rank; ++l) {
            const bool is_whole = has_whole_rows && loops.at[l].level == Level::inner;
            if (is_whole && loops.extent(l) > longest) return;
            extents[l] = u16(is_whole ? loops.extent(l) : 1);
        }
        while (true) {
            TileExtents even;
            even_out(extents, even);
            const Tile tile(windows, even);
            if (!tile.is_possible || tile.bytes > most_bytes || (!has_whole_rows && tile.tiles(true) == 1)) return;
            const bool has_grown = enlarge(extents, most_rows);
            // Drawn schedules cut even a small tensor into several tiles.
            const bool is_large =
                device.schedule_seed ? tile.tiles(true) * tile.tiles(false) <= 24 : tile.bytes >= 6 << 10;
            if (is_large || !has_grown) visit(tile);
            if (!has_grown) return;
        }
    }

    // With few tiles along a loop, a short last one would leave many work-items idle.
    void even_out(const TileExtents& extents, TileExtents& even) const {
        std::copy_n(extents, max_tiled_loops, even);
        for (int l = 0; l < loops.rank; ++l) {
            const i64 least = divide_up(loops.extent(l), divide_up(loops.extent(l), extents[l]));
            even[l] = u16(std::min<i64>(extents[l], round_up(least, 16)));
        }
    }

    // Doubles one extent, or takes all of a short loop, of which a part may cost more than none.
    bool enlarge(TileExtents& extents, int most_rows) const {
        const double before = cost_of(Tile(windows, extents));
        std::pair<int, u16> best = {-1, 0};
        double most = -INFINITY;
        const auto consider = [&](int loop, i64 extent) {
            TileExtents larger;
            std::copy_n(extents, max_tiled_loops, larger), larger[loop] = u16(extent);
            const Tile tile(windows, larger);
            if (!tile.is_possible || !has_few_sides(tile) || (loops.stage->inner && tile.count(false) > most_rows))
                return;
            const double saving = (before - cost_of(tile)) / std::log2(double(extent) / extents[loop]);
            if (saving > most) most = saving, best = {loop, larger[loop]};
        };
        for (int l = 0; l < loops.rank; ++l) {
            const i64 whole = loops.extent(l);
            if (extents[l] == whole || extents[l] > longest / 2) continue;
            const bool is_near = whole <= extents[l] * 5 / 2;
            if (!is_near) consider(l, 2 * extents[l]);
            if (is_near || whole <= 32) consider(l, whole);
        }
        if (best.first >= 0) extents[best.first] = best.second;
        return best.first >= 0;
    }

    bool has_few_sides(const Tile& tile) const {
        int sides[tile_sides];
        for (int along = -1; along < loops.rank; ++along) {
            const bool may_run = along < 0 || tile.tiles(true) == 1 || tile.is_within_row(along);
            if (may_run && tile.find_sides(along, sides)) return true;
        }
        return false;
    }

    // In bytes for each element. Each run of memory and each line costs some more, and so do partial sums.
    double cost_of(const Tile& tile) const {
        double total = loops.stage->across && tile.tiles(true) > 1 ? 32.0 / double(tile.count(false)) : 0;
        for (int w = 0; w < windows.count; ++w) {
            const PatchLayout& patch = tile.patches[w];
            const bool is_per_element = loops.operand(windows.at[w].operand).is_per_element;
            const double bytes = double(patch.cells(0)) * patch.lines();
            const double served =
                double(tile.count(false)) * double(is_per_element ? tile.count(true) : loops.count(Level::inner));
            total += (bytes * (1 + 96.0 / double(patch.burst)) + 16 * patch.lines()) / served;
        }
        return total;
    }

    const Windows& windows;
    const Loops& loops;
    const Device& device;
};

// Gives `visit` the decisions that keep most of so many work-items busy on a tile.
template <class F>
void for_each_dealing(const Tile& tile, int guide, int threads, F visit) {
    const Loops& loops = tile.loops;
    const Stage& stage = *loops.stage;
    Decision decision = {Variant::staged, guide, -1, stage.scans ? Cut::adjacent : Cut::spread};
    std::copy_n(tile.extents, max_tiled_loops, decision.tile), decision.size = threads;
    const i64 elements = tile.count(stage.inner), rows = stage.inner ? tile.count(false) : 1;

    const auto with_ways = [&](int lanes) {
        const int length = decision.along < 0 ? 1 : tile.extents[decision.along];
        if (stage.scans) return decision.ways = lanes, visit(decision);
        const int least = power_of_two_above(divide_up(lanes * 3 / 4, elements / length), lanes);
        for (decision.ways = least; decision.ways <= std::max(least, std::min(lanes, 32)); decision.ways *= 2) {
            if (decision.ways == least || 8 * decision.ways <= length) visit(decision);
        }
    };
    const auto with_sliding = [&](int along) {
        Decision sliding = decision;
        const int length = tile.extents[along];
        sliding.along = along, sliding.cut = Cut::adjacent;
        sliding.ways = int(std::min<i64>(threads * length / tile.count(false), length / sliding_chunk));
        if (sliding.ways > 1 && tile.windows.may_slide_along(along)) visit(sliding);
    };
    const auto with_teams = [&] {
        const int least = threads / power_of_two_above(rows, threads);
        const int most = tile.tiles(true) > 1 ? least : std::max(least, std::min(8 * least, int(elements / 4)));
        for (int& team = decision.team = least; team <= std::min(most, threads); team *= 2) {
            decision.abreast = 1;
            if (team <= 32) with_ways(team);
            decision.abreast = team < 32 ? 32 / team : threads / team;
            if (team > 1 && (team != 32 || threads > 32)) with_ways(team);
            decision.abreast = threads / team;
            if (team > 1 && team < 32) with_ways(team);
        }
    };
    if (stage.inner && tile.tiles(true) == 1 && (rows >= 2 * threads || loops.binding->device.schedule_seed)) {
        Decision across = decision;
        across.cut = Cut::spread;
        for (across.along = 0; across.along < loops.rank; ++across.along) {
            const int length = tile.extents[across.along];
            if (tile.is_within_row(across.along) || length == 1) continue;
            const int least = power_of_two_above(divide_up(threads * 3 / 4, rows / length), threads);
            for (across.ways = least; across.ways <= std::max(least, std::min(32, length / tile_chunk));
                 across.ways *= 2)
                visit(across);
            with_sliding(across.along);
        }
    }
    if (stage.inner && loops.count(Level::inner) == 1) return with_teams();
    for (int& along = decision.along = 0; along < loops.rank; ++along) {
        if (stage.inner && !tile.is_within_row(along)) continue;
        const int length = tile.extents[along];
        if (length < 8 && i64(length) * length * length < elements) continue;
        if (stage.inner) with_teams();
        else with_ways(threads);
        if (!stage.inner) with_sliding(along);
    }
}

}  // namespace opdsl
