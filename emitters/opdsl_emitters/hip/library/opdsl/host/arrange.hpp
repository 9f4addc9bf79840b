// Completes a schedule whose chunks and order are chosen: its teams, its workgroups and its memory.
#pragma once

#include "selection.hpp"
#include "sorting.hpp"

namespace opdsl {

class Arrangement {
public:
    // `threads` is not 0 where a launch of several stages has chosen it. No row is split then.
    Arrangement(const Loops& given, Schedule& filled, int threads)
        : loops(given), stage(*given.stage), device(given.binding->device), schedule(filled), kernel(*filled.kernel), fixed_threads(threads) {}

    // False if it cannot be done. `abreast` is the least number of units that neighbouring lanes take.
    bool run(int abreast) {
        const i64 extent = loops.extent(schedule.along);
        schedule.chunks = divide_up(extent + (schedule.cut == Cut::peeled ? kernel.width - 1 : 0), kernel.width);
        schedule.units = kernel.is_across_rows ? loops.rows() / extent * schedule.chunks : loops.rows();
        schedule.length = loops.count(Level::inner);
        if (!kernel.is_across_rows) schedule.length = schedule.length / extent * schedule.chunks;
        schedule.part_length = schedule.length;

        if (schedule.variant == Variant::staged) tiles();
        else if (!stage.inner) schedule.threads = fixed_threads ? fixed_threads : 128;
        else if (!(kernel.is_across_rows ? columns(abreast) : rows(abreast))) return false;
        if (stage.inner && !(suits_selection(loops, schedule) && reserve())) return false;

        // Little work is spread thin, since its time is latency.
        const bool is_thin = !stage.inner && schedule.variant != Variant::staged && schedule.units < 1024 * device.compute_units;
        const i64 at_once = is_thin ? schedule.threads : schedule.units_at_once(stage);
        schedule.units_per_block = at_once * divide_up(divide_up(schedule.units, at_once), device.max_blocks);
        schedule.blocks = divide_up(schedule.units, schedule.units_per_block);
        return true;
    }

private:
    bool may_split() const { return !fixed_threads && !stage.across && stage.collective != Collective::repeats && !schedule.is_resident(); }
    bool sweeps_again() const { return stage.sweeps > 1 || stage.collective == Collective::repeats; }
    i64 wanted_count() const { return loops.binding->count(stage.selected); }

    void tiles() {
        const int side = kernel.width >= 4 ? tile_side<4> : tile_side<2>;
        const i64 length = loops.extent(schedule.along), lines = loops.extent(schedule.other);
        schedule.threads = tile_threads;
        schedule.units = loops.rows() / length / lines * divide_up(length, side) * divide_up(lines, side);
        for (int o = 0; o < stage.operand_count; ++o) {
            if (loops.is_accessed(o) && schedule.turned >> loops.operand(o).view & 1)
                schedule.shared_bytes = std::max(schedule.shared_bytes, side * (side + 1) * std::max(4, loops.operand(o).bytes));
        }
    }

    void form_teams(i64 wanted, int abreast, int usual_threads) {
        schedule.abreast = abreast;
        schedule.team = team_size(wanted, abreast, fixed_threads ? fixed_threads : kernel.max_threads, device.wave_size);
        if (fixed_threads && spans_block(schedule.team, abreast))
            schedule.team = wanted * abreast * 2 <= fixed_threads ? std::max(1, 32 / abreast) : fixed_threads / abreast;
        const bool fills = spans_block(schedule.team, abreast);
        schedule.threads = fixed_threads ? fixed_threads : fills ? schedule.team * abreast : std::max(usual_threads, abreast);
    }

    bool rows(int abreast) {
        const i64 units = device.compute_units, length = schedule.length, rows = schedule.units;
        const bool is_little = double(rows) * double(length) <= double(units) * 512;
        // A pair of work-items covers a whole sector of memory.
        i64 wanted = std::max(divide_up(length, is_little && !stage.across ? 1 : kernel.batch), std::min<i64>(length, 2));
        if (schedule.is_resident()) {
            form_teams(wanted, 1, 128);
            return length <= schedule.team * kernel.batch;
        }
        TeamRange range = {1, INT32_MAX};
        if (stage.collective == Collective::selects) {
            range = choose_selection(loops, schedule);
            if (schedule.lists_all && (schedule.is_aligned() || fixed_threads)) return false;
        }
        const bool is_few = divide_up(rows, abreast) * 2 <= units, is_long = divide_up(length, kernel.batch) * abreast > 2 * kernel.max_threads;
        if (may_split() && !schedule.short_row && (schedule.lists_all ? wanted > 256 : is_few && is_long)) {
            form_teams(std::max<i64>(256 / abreast, range.least), abreast, 128);
            split(sweeps_again() || stage.collective == Collective::scans ? 256 : 4096);
            return true;
        }
        // A large team keeps more of its row on the chip for the next sweep.
        if (!sweeps_again() && !stage.across) wanted = std::min(wanted, std::max<i64>(64, units * 8192 / rows));
        wanted = std::clamp(wanted, range.least, range.most);
        form_teams(fixed_threads && range.least > 32 ? fixed_threads : wanted, abreast, 128);
        return true;
    }

    bool columns(int least_abreast) {
        const i64 units = device.compute_units;
        const int threads = fixed_threads ? fixed_threads : 256, narrowest = power_of_two_above(schedule.units, least_abreast);
        // Work-items share a column only while the GPU would otherwise be idle, or if it is to be read again.
        const i64 busy = std::min(units * 2048 / schedule.units, schedule.length / (2 * kernel.batch));
        const int team = power_of_two_above(sweeps_again() ? divide_up(schedule.length, kernel.batch) : busy, threads / narrowest);
        schedule.team = team, schedule.abreast = threads / team, schedule.threads = threads;
        // A scan that is split reads its row twice.
        const i64 enough = stage.collective == Collective::scans ? units : 2 * units;
        if (may_split() && divide_up(schedule.units, schedule.abreast) < enough && schedule.length >= 8 * team * kernel.batch)
            split(stage.stores_last ? 128 : 1024);
        return true;
    }

    // Spreads each row over several workgroups, which leave their totals in the workspace.
    void split(i64 most_parts) {
        const i64 turn = schedule.team * kernel.batch, blocks = divide_up(schedule.units, schedule.units_at_once(stage));
        if (stage.collective == Collective::selects && !schedule.lists_all)
            most_parts = std::min(most_parts, std::max<i64>(2, most_unordered / std::max<i64>(1, wanted_count())));
        const i64 wanted = std::min(most_parts, std::max<i64>(2, 4 * device.compute_units / blocks));
        schedule.part_length = divide_up(divide_up(schedule.length, wanted), turn) * turn;
        schedule.parts = int(divide_up(schedule.length, schedule.part_length));
    }

    bool reserve() {
        if (spans_block(schedule.team, schedule.abreast))
            schedule.board_bytes = std::min(schedule.threads, schedule.threads / 32 * schedule.abreast) * stage.board_bytes;
        schedule.shared_bytes = 2 * schedule.board_bytes + selection_shared_bytes(loops, schedule);
        const bool stashes = schedule.variant == Variant::aligned && !kernel.is_across_rows && stage.sweeps > 1 &&
                             stage.collective == Collective::reduces && !stage.across;
        if (stashes && schedule.parts == 1 && stage.kept_bytes && !fixed_threads && schedule.turns() > 1) {
            const int batch_bytes = schedule.threads * kernel.batch * stage.kept_bytes;
            schedule.stashed = int(std::min<i64>((device.shared_bytes - schedule.shared_bytes) / batch_bytes, schedule.turns() - 1));
            schedule.shared_bytes += schedule.stashed * batch_bytes;
        }
        if (schedule.parts > 1) {
            const i64 states = product(schedule.units, kernel.is_across_rows ? kernel.width : 1);
            schedule.state_bytes = aligned_size(product(states, i64(stage.pass_count) * schedule.parts * stage.state_bytes));
        }
        if (stage.collective == Collective::selects) {
            schedule.candidates = schedule.lists_all ? loops.count(Level::inner) : schedule.parts > 1 ? schedule.parts * wanted_count() : 0;
            if (schedule.sorts()) schedule.list_bytes = sort_of_candidates(loops, schedule).workspace_bytes();
        }
        return schedule.shared_bytes <= device.shared_bytes;
    }

    const Loops& loops;
    const Stage& stage;
    const Device& device;
    Schedule& schedule;
    const Kernel& kernel;
    const int fixed_threads;
};

}  // namespace opdsl
