// How a stage finds the best few of each row, and what that and `cutoff` take in memory and time.
#pragma once

#include "rates.hpp"
#include "schedule.hpp"

namespace opdsl {

inline i64 wanted_count(const Loops& loops) { return loops.binding->count(loops.stage->selected); }

inline int candidate_bytes(const Stage& stage, const Schedule& schedule) {
    return stage.key_bytes == 4 && schedule.variant != Variant::wide ? 8 : 16;
}

inline int held_chunks(const Loops& loops, const Schedule& schedule) {
    return short_row_chunks(loops.stage->collective, schedule.kernel->width, schedule.kernel->batch);
}

// Chooses between drawing from a row in registers, a sieve, and a sort. Gives the most workgroups that may then
// share a row, which is 0 if the team does not suit it.
inline i64 choose_selection(const Loops& loops, Schedule& schedule) {
    constexpr i64 most_rounds = 64, most_sifted = 128, most_merged = 4096;
    const i64 count = loops.count(Level::inner), wanted = wanted_count(loops);
    if (schedule.variant == Variant::lone) {
        const bool fits = count == loops.extent(schedule.along) && schedule.length <= schedule.kernel->batch;
        schedule.short_row = int(count);
        return fits && schedule.team * schedule.abreast == 1 && wanted <= most_rounds;
    }
    const i64 held = schedule.team * held_chunks(loops, schedule);
    const bool is_short = count > 0 && schedule.length <= held && !spans_block(schedule.team, schedule.abreast);
    const bool has_rounds =
        schedule.is_resident() || !(schedule.is_aligned() || schedule.variant == Variant::wide);
    if (has_rounds && is_short && wanted <= most_rounds) {
        schedule.short_row = int(count);
        return 1;
    }
    if (schedule.is_resident()) return 0;
    schedule.lists_all = wanted > most_sifted || (wanted > most_rounds && wanted > count / 16);
    if (schedule.lists_all) return schedule.is_aligned() ? 0 : INT32_MAX;
    // A sieve's first bar comes from one element of each member.
    return schedule.team < std::min(schedule.length, wanted) ? 0 : most_merged / std::max<i64>(1, wanted);
}

// Histograms find a few elements sooner, in all but the shortest rows.
inline bool suits_bisection(const Loops& loops) {
    return loops.count(Level::inner) <= (loops.stage->counts_few ? 1024 : 4096);
}

// A `cutoff` bisects such a row if its team has it in registers. Gives the most workgroups that may share the row.
inline i64 choose_cutoff(const Loops& loops, Schedule& schedule) {
    // No launch merges such parts by itself. A small team has few bins, and so would take many launches.
    if (schedule.variant == Variant::pooled) return schedule.team < 32 ? 1 : 2 * schedule.team;
    const bool is_held = schedule.length <= schedule.team * held_chunks(loops, schedule) && suits_bisection(loops);
    schedule.short_row = is_held && schedule.variant != Variant::wide ? int(loops.count(Level::inner)) : 0;
    return 1;
}

// The launches that weigh a split row for each `cutoff`. Each tells as many bits of its key as number the bins.
inline int pooled_rounds(const Loops& loops, const Schedule& schedule) {
    if (schedule.variant != Variant::pooled) return 0;
    return int(divide_up(8 * loops.stage->key_bytes, bits_for(bins_per_lane * schedule.team + 1) - 1));
}

inline i64 pool_bytes(const Loops& loops, const Schedule& schedule) {
    if (schedule.variant != Variant::pooled) return 0;
    const i64 pools = loops.stage->cutoffs_before(loops.stage->pass_count) * pooled_rounds(loops, schedule);
    return product(schedule.units, pools * i64(bytes_of_pool(bins_per_lane * schedule.team, schedule.parts)));
}

inline int selection_shared_bytes(const Loops& loops, const Schedule& schedule) {
    const Stage& stage = *loops.stage;
    if (schedule.short_row) return 0;
    if (stage.collective == Collective::repeats) return schedule.threads * cutoff_bytes;
    if (stage.collective != Collective::selects || schedule.lists_all) return 0;
    return schedule.teams() * sieve_entries(int(wanted_count(loops)), schedule.team) *
           candidate_bytes(stage, schedule);
}

// For the launch that sifts what the parts of split rows have left. It numbers the rows as they did.
inline Schedule merging_candidates(const Loops& loops, Schedule schedule, const Kernel& kernel, int threads) {
    schedule.kernel = &kernel, schedule.variant = kernel.variant, schedule.merges_candidates = true;
    schedule.threads = schedule.team = threads, schedule.abreast = schedule.parts = 1;
    schedule.part_length = schedule.tally_room = 0, schedule.time = 0;
    schedule.board_bytes = threads / 32 * kernel.board_bytes;
    schedule.shared_bytes = 2 * schedule.board_bytes + selection_shared_bytes(loops, schedule);
    schedule.units_per_block = divide_up(schedule.units, loops.binding->device.max_blocks);
    schedule.blocks = divide_up(schedule.units, schedule.units_per_block);
    return schedule;
}

// What one wave spends on a row beyond its sweeps, counted roughly from the machine code.
struct SelectionCost {
    double instructions = 0, latency = 0;

    SelectionCost(const Loops& loops, const Schedule& schedule)
        : team(schedule.team), width(schedule.kernel->width), held(width * held_chunks(loops, schedule)) {
        const double chunks = double(divide_up(schedule.part_length, schedule.team)), turns = double(schedule.turns());
        const double wanted = double(std::min(wanted_count(loops), loops.count(Level::inner)));
        if (const int rounds = pooled_rounds(loops, schedule)) pool(chunks, rounds);
        else if (loops.stage->collective == Collective::repeats)
            schedule.short_row ? bisect(schedule) : weigh(chunks, turns, suits_bisection(loops));
        else if (schedule.short_row) draw(wanted, schedule, loops.binding->device);
        else if (wanted > 0 && loops.stage->selected && !schedule.lists_all) sift(wanted, chunks, turns);
    }

private:
    static constexpr double exchange_latency = 25, barrier_latency = 150;
    static constexpr double thin_sample = 24, sweep_latency = 750;  // Work-items per turn, and cycles per element.

    void bisect(const Schedule& schedule) {
        const double rounds = 2 + std::log2(schedule.short_row);
        instructions = rounds * (5 * held + 30 + 6 * std::log2(team) + 30 * (team > 32));
        latency = rounds * 2 * (std::log2(team) * exchange_latency + barrier_latency * (team > 32));
    }

    void weigh(double chunks, double turns, bool is_short) {
        const double rounds = 3 + 8 / (1 + std::log2(team));
        instructions = 8 * chunks * width + rounds * (300 + 25 * std::log2(team));
        // A small team has a short list and few bins. Much of a short row may count, and overflows any list.
        instructions *= std::clamp(48 / team, 1.0, 12.0) * (is_short ? 12 : 1);
        // Each wave of a team goes through the totals of all the others.
        latency = team > 32 ? rounds * (5 * barrier_latency + team) : 0;
        // The first turn is the sample. If that is thin, some row is swept again, and the launch waits.
        latency += team < thin_sample * turns ? sweep_latency * chunks * width : 0;
    }

    void pool(double chunks, double rounds) {
        instructions = (16 + 4 * rounds) * chunks * width + rounds * (600 + 50 * std::log2(team));
        latency = rounds * (launch_cycles + 10 * barrier_latency);
    }

    void draw(double wanted, const Schedule& schedule, const Device& device) {
        // NVIDIA has an instruction for the maximum of a whole wave.
        const double exchanges = schedule.team == device.wave_size ? 1 : std::log2(team);
        instructions = (wanted + 1) * (held + 4 * exchanges + 8) + 25 * std::ceil(wanted / team);
        latency = (wanted + 1) * exchanges * exchange_latency;
    }

    void sift(double wanted, double chunks, double turns) {
        const double ratio = wanted <= 32 ? 4 : 2,
                     pauses = std::floor(std::log(std::max(1.0, turns - 1)) / std::log(ratio));
        // A small team has a low first bar.
        const double share = std::min(wanted, team) / (team + 1);
        const double excess = std::max(1 + wanted / team, -std::log1p(-share) / share);
        const double listed = wanted * std::min(turns, ratio) * excess;
        const double passing = listed * (1 + pauses) * 32 / team,
                     visits = std::min(passing, chunks + passing / 8);
        const auto ranking = [&](double count) { return 4 * count * std::ceil(count / team); };
        const double ranks = ranking(std::min(team, 2 * wanted + 8)) + (1 + pauses) * ranking(listed);
        instructions = 500 + 4 * width * chunks / std::max(1.0, turns) + visits * (90 + 2 * width) +
                       ranks * std::min(1.0, (listed + 32) / team);
        latency = 2 * ranks + (5 + 3 * pauses) * (team > 32 ? barrier_latency : exchange_latency);
    }

    const double team, width;
    const double held;  // The elements that a work-item has of a short row.
};

}  // namespace opdsl
