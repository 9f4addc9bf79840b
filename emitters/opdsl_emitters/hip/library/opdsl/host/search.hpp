// Tries the schedules of one stage, and keeps the one that is estimated to be fastest.
#pragma once

#include <optional>
#include <unordered_map>

#include "cost.hpp"
#include "decisions.hpp"
#include "tile_search.hpp"

namespace opdsl {

class Search {
public:
    Search(const Loops& given, Schedule& chosen, Seat where = {})
        : loops(given), stage(*given.stage), device(given.binding->device), layouts(given),
          decisions(given, where), seat(where), best(chosen), drawn(device.schedule_seed) {}

    // False if there is none, which happens only in a kernel that holds several stages.
    bool run() {
        // A search takes longer than most kernels do. What it found is checked again, and so is never wrong.
        static thread_local std::unordered_map<u64, Decision> known;
        const u64 key = loops.hash() + u64(seat.fused + seat.threads);
        if (const auto found = known.find(key); found != known.end()) {
            if (found->second.time == INFINITY && seat.threads) return false;
            if (decisions.prepare(found->second, best) && decisions.deal(best)) return true;
        }
        try_all();
        if (known.size() >= 1 << 14) known.clear();
        if (!is_found) best.time = INFINITY;
        known[key] = best;
        return is_found;
    }

    // Why the aligned kernel cannot serve.
    Obstacle obstacle() const {
        const Kernel* const kernel = decisions.kernel_for(Variant::aligned);
        return kernel ? hinders_aligned(loops, *kernel, vector_loop(*kernel, *layouts.guides().begin()))
                      : Obstacle();
    }

private:
    void try_all() {
        guides = layouts.guides();
        // Where this kernel holds a row, the others take up to several times as long.
        for (const int guide : guides) try_teams({Variant::lone, guide, layouts.longest(Level::inner)});
        if (is_found && !device.schedule_seed) return;
        for (const int guide : guides) {
            for (const int of_vector : guides) try_aligned(guide, of_vector);
            if (!is_found || device.schedule_seed)
                try_teams({Variant::flat, guide, layouts.fastest(guide, Level::outer)});
            const bool is_settled = is_found && is_plainly_best() && !device.schedule_seed;
            for (const Cut cut : {Cut::adjacent, Cut::peeled})
                try_teams({Variant::pooled, guide, layouts.fastest(guide, Level::inner), cut});
            if (is_settled) return;
            for (const bool is_across : {layouts.lies_across(guide), !layouts.lies_across(guide)}) {
                if (stage.inner || is_across) try_flexible(guide, is_across);
            }
        }
        try_tiles();
        // A state may be too large for the shared memory of any but the simplest team.
        const bool draws_wide = device.schedule_seed % 8 == 7;
        if ((!is_found || draws_wide) && !seat.threads) try_teams({Variant::wide, *guides.begin(), -1});
    }

    int vector_loop(const Kernel& kernel, int o) const {
        return layouts.fastest(o, kernel.is_across_rows ? Level::outer : Level::inner);
    }

    void try_aligned(int guide, int of_vector) {
        for (const Variant variant : {Variant::resident, Variant::aligned}) {
            const Kernel* const kernel = decisions.kernel_for(variant);
            if (!kernel) continue;
            const Decision plain = {variant, guide, vector_loop(*kernel, of_vector)};
            try_teams(plain), try_blocks(plain);
        }
    }

    void try_blocks(Decision decision) {
        if (stage.inner || decision.along != layouts.fastest(decision.guide, Level::outer)) return;
        // A gather along the lines needs each of them whole in the cache, and so few of them at once.
        for (int o = 0; o < stage.operand_count; ++o) {
            if (loops.gathers_along(o, decision.along)) return;
        }
        for (decision.lead = block_lead; decision.lead <= 4 * block_lead; decision.lead *= 2) try_teams(decision);
    }

    // Whether lanes take neighbouring vectors of every operand that matters.
    bool is_plainly_best() const {
        if (!best.is_aligned()) return best.is_flat();
        for (int o = 0; o < stage.operand_count; ++o) {
            const Operand& operand = loops.operand(o);
            const bool is_apart = operand.motion == Motion::strided || operand.positions_vary;
            // A lane's vectors of long records lie side by side, and so each store would fill parts of sectors.
            const bool is_long = operand.role == Role::store && operand.members * operand.bytes > 16;
            if (loops.is_accessed(o) && (is_apart || is_long) && best.is_chunked(operand)) return false;
        }
        if (!stage.inner) return best.chunks >= 8 || loops.rank == 1;
        const bool lies_across = layouts.lies_across(*guides.begin());
        if (!best.kernel->is_across_rows) return !lies_across && best.length > 2;
        // A heavy reducer computes a column's whole batch, however short the column is.
        return lies_across && best.chunks >= 8 && (stage.state_bytes <= 4 || 2 * best.length > best.kernel->batch);
    }

    // Along the loop that is fastest for each guide, and along the longest.
    void try_flexible(int guide, bool is_across) {
        const Level level = is_across ? Level::outer : Level::inner;
        int tried[Layouts::Guides::most + 1], count = 0;
        const auto try_once = [&](int along) {
            if (!std::count(tried, tried + count, along)) try_cuts(guide, tried[count++] = along, is_across);
        };
        for (const int each : guides) {
            if (const int along = layouts.fastest(each, level); along >= 0) try_once(along);
        }
        try_once(layouts.longest(level));
    }

    void try_cuts(int guide, int along, bool is_across) {
        if (is_found && !stage.inner && layouts.crosses_long_lines(along) && !device.schedule_seed) return;
        const Variant variant = stage.inner && is_across ? Variant::flexible_columns : Variant::flexible;
        for (const Cut cut : {Cut::adjacent, Cut::peeled, Cut::spread}) try_teams({variant, guide, along, cut});
        for (const int lead : {2, 4}) try_teams({variant, guide, along, Cut::adjacent, lead});
        try_blocks({variant, guide, along});
        if (!stage.inner) try_teams({Variant::strided, guide, along});
        if (!stage.inner || !is_across) try_teams({Variant::strided, guide, along, Cut::spread});
        if (is_across) return;
        for (const Cut cut : {Cut::adjacent, Cut::peeled}) try_teams({Variant::ragged, guide, along, cut});
    }

    int most_members() const {
        int most = 1;
        for (int o = 0; o < stage.operand_count; ++o) most = std::max<int>(most, loops.operand(o).members);
        return most;
    }

    void try_tiles() {
        // Little work takes its time in waiting, which a tile adds to.
        const bool is_little = loops.elements() * most_members() < 2048.0 * device.compute_units;
        if (is_found && is_little && !device.schedule_seed) return;
        if (is_outranked(Variant::staged) || !loops.is_narrow || !decisions.kernel_for(Variant::staged)) return;
        const auto needs_cache = [&](int o) { return layouts.needs_cache(o); };
        if (std::any_of(guides.begin(), guides.end(), needs_cache) && !device.schedule_seed) return;
        const Windows windows(loops);
        if (!windows.are_possible) return;
        TileGrowth(windows).for_each_tile([&](const Tile& tile) {
            for (const int threads : {64, 128, 256, 512}) {
                const int each = tile.bytes / threads;
                if (threads > decisions.kernel_for(Variant::staged)->max_threads) break;
                const bool suits = (each >= 48 || threads == 64) && (each < 400 || threads >= 256);
                if (device.schedule_seed ? draw() % 4 == 0 : suits) try_dealings(tile, threads);
            }
        });
    }

    // Rows are split only under the best of them.
    void try_dealings(const Tile& tile, int threads) {
        std::optional<Schedule> fastest;
        for_each_dealing(tile, *guides.begin(), threads, [&](const Decision& decision) {
            Schedule schedule;
            if (!decisions.prepare(decision, tile, schedule) || !decisions.deal(schedule)) return;
            consider(schedule, &tile);
            if (!fastest || schedule.time < fastest->time) fastest = schedule;
        });
        if (fastest && stage.inner) try_splits(*fastest, &tile);
    }

    void try_teams(const Decision& decision) {
        Schedule cut;
        if (is_outranked(decision.variant) || !decisions.prepare(decision, cut)) return;
        try_parts(cut, 1, 1);
        if (!stage.inner) return;
        const Kernel& kernel = *cut.kernel;
        const auto interleaves = [&](int o) { return layouts.interleaves_rows(o); };
        const bool may_lie_abreast =
            kernel.is_across_rows ||
            (cut.variant > Variant::strided && std::any_of(guides.begin(), guides.end(), interleaves));
        const int most =
            seat.threads ? seat.threads : std::min(kernel.max_threads, kernel.is_across_rows ? 512 : 1024);
        const i64 batches = divide_up(cut.length, kernel.batch);
        for (int abreast = 1; abreast < (may_lie_abreast ? most : 2) && abreast / 2 < cut.units; abreast *= 2) {
            for (int team = 2; team * abreast <= most; team *= 2) {
                const int size = team * abreast;
                // Teams that lie abreast fill 32 lanes, or else a workgroup of a good size.
                if (abreast > 1 && size != 32 && size < 128) continue;
                if (team / 2 >= cut.length && size > 32) break;
                const bool may_tighten = abreast == 1 && team > 64 && batches > team / 2 && !seat.threads;
                try_parts(cut, may_tighten ? tightest_team(batches, team, device) : team, abreast);
            }
        }
    }

    // With each row in one workgroup, and in several if that leaves the GPU idle.
    void try_parts(const Schedule& cut, int team, int abreast) {
        Schedule schedule = cut;
        schedule.team = team, schedule.abreast = abreast;
        if (!decisions.deal(schedule)) return;
        consider(schedule);
        if (stage.inner && !stage.across && (team == 1 || team * abreast > 64)) try_splits(schedule);
    }

    void try_splits(const Schedule& whole, const Tile* tile = nullptr) {
        // One workgroup loads so few elements at once, in less time than another launch takes.
        if (loops.elements() < 8192 && !device.schedule_seed) return;
        const i64 turns = whole.turns();
        const int fit = occupancy(*whole.kernel, whole.threads, tile ? whole.shared_bytes : 0, device);
        const i64 room = fit * device.compute_units;
        for (const i64 wanted : {room / 2, room, 2 * room, 4 * room}) {
            Schedule split = whole;
            split.parts = int(std::min(wanted / whole.blocks, turns)), split.stashed = 0;
            if (split.parts > 1 && decisions.deal(split)) consider(split, tile);
            if (wanted / whole.blocks >= turns) break;
        }
    }

    void consider(Schedule& schedule, const Tile* tile = nullptr) {
        if (schedule.variant == Variant::pooled && schedule.parts == 1) return;  // It only leads to its splits.
        schedule.time =
            device.schedule_seed ? drawn_time(schedule.variant, draw()) : Estimate(loops, schedule).time(tile);
        if (!is_found || schedule.time < best.time) best = schedule;
        is_found = true;
    }

    u32 draw() { return (drawn = drawn * 747796405 + 2891336453) >> 8; }

    // The seed ranks the variants, so that one with many schedules is drawn no more often than the others.
    double drawn_time(Variant variant, u32 lot) const {
        const u32 rank = (device.schedule_seed * 2654435761u >> (8 + 2 * int(variant))) % 4;
        return lot + (variant == Variant::wide ? 0 : (1 + rank) << 24);  // If that is tried, it wins.
    }

    bool is_outranked(Variant variant) const {
        return device.schedule_seed && is_found && best.time < drawn_time(variant, 0);
    }

    const Loops& loops;
    const Stage& stage;
    const Device& device;
    const Layouts layouts;
    const Decisions decisions;
    const Seat seat;
    Schedule& best;
    u32 drawn;
    bool is_found = false;
    Layouts::Guides guides;
};

}  // namespace opdsl
