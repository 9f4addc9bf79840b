// A work-item's hold on a row, or on a chunk of rows: how it goes over its elements, and stores them.
#pragma once

#include "batch.hpp"

namespace opdsl {

// The room for one of a row's states, whichever variant leaves it.
template <class S>
constexpr int state_bytes = [] {
    const int most =
        clamped(largest_state(typename S::template Passes<u64>{}), sizeof(typename S::Running), 1 << 20);
    return most <= 4 ? 4 : (most + 15) & ~15;
}();

template <class S, class K>
class Sweeper {
public:
    using Word = typename K::Word;
    using C = typename K::C;
    using Spot = Place<C, S::view_count>;
    using RowChunk = Choose<K::is_across_rows, C, Chunk<Word, 1>>;
    using Running = typename S::Running;
    static constexpr int rows = K::rows, last_pass = K::Passes::size;
    static constexpr bool may_split = !K::is_resident || K::has_sums;

    const typename K::Arguments& arguments;
    const Geometry<Word>& geometry;
    Team<K::may_lie_abreast> team;
    Word unit;  // The number of its row, or of its chunk of rows.
    Spot origin;
    typename S::Row row[rows] = {};
    Batch<S, C, K::batch, K::loads_weights_late> batch;
    Outputs<typename S::Sums, C> sums[K::batch];

    OPDSL_DEVICE explicit Sweeper(const typename K::Arguments& given)
        : arguments(given), geometry(given.geometry), team(given.geometry) {}

    OPDSL_DEVICE bool exists() const { return !origin.mask.is_empty(); }
    OPDSL_DEVICE auto row_place() const { return origin.template as<RowChunk>(); }

    // Several workgroups may each take a part of the row.
    OPDSL_DEVICE bool is_split() const { return may_split && geometry.parts > 1; }
    OPDSL_DEVICE int part() const { return may_split ? geometry.first_part + part_index() : 0; }
    OPDSL_DEVICE bool leads() const { return team.lane == 0 && part() == 0 && exists(); }

    // Where a workgroup leaves a state for a later launch. After those of the parts comes their total.
    OPDSL_DEVICE char* partial(int pass, int part, int r) const {
        const u64 slot = (u64(unit) * (last_pass + K::scans) + pass) * (geometry.parts + 1) + part;
        return geometry.scratch + (slot * rows + r) * state_bytes<S>;
    }

    template <class T>
    OPDSL_DEVICE void leave(int pass, int part, const T (&states)[rows]) const {
        if (team.lane > 0 || !exists()) return;
        OPDSL_UNROLL
        for (int r = 0; r < rows; ++r) write_state(partial(pass, part, r), states[r]);
    }

    // Finds this work-item's chunks for one turn on the row that starts at `from`. For a scan, each wave takes
    // neighbouring chunks, and across rows each work-item does.
    OPDSL_DEVICE void aim(Spot from, Word turn = 0) {
        constexpr bool peels_once = S::inner_rank == 1;
        const Word start = part() * geometry.part_length, first = start + turn * K::batch * team.size;
        Word end =
            may_split ? start + min(Word(geometry.length - start), geometry.part_length) : geometry.length;
        if constexpr (is_ragged) end = min(end, whole_chunks()), from.move(arguments.steps, head());
        else if constexpr (!K::is_across_rows && peels_once) from.template peel<S>(arguments);

        const int apart = !K::scans ? team.size : K::is_across_rows ? 1 : team.per_wave();
        const int lane = K::scans ? (team.lane & -apart) * K::batch + (team.lane & (apart - 1)) : team.lane;
        Word indices[K::batch];
        OPDSL_UNROLL
        for (int k = 0; k < K::batch; ++k) {
            const Word index = first + lane + k * apart;
            batch.places[k] = from;
            if (index >= end) batch.places[k].mask.bits = 0;
            indices[k] = !S::is_reversed ? index : index < end ? geometry.length - 1 - index : 0;
        }
        locate(batch.places, indices, arguments.inner, is_ragged ? 1 : geometry.inner_rank);
        if constexpr (!K::is_across_rows) {
            OPDSL_UNROLL
            for (Spot& place : batch.places) {
                if constexpr (!peels_once) place.template peel<S>(arguments);
                place.clip(geometry);
            }
        }
    }

    // Gives `visit` each batch of this work-item's chunks. `Earlier` sweeps have gone over them.
    template <int Earlier, class F>
    OPDSL_DEVICE void sweep(Pass<Earlier>, F visit) {
        if constexpr (K::is_resident) {
            visit(batch);
        } else {
            // Every other sweep runs backwards, to begin with what is nearest: registers, and then the cache.
            const bool is_backwards = Earlier > 0 && !K::scans && held == geometry.turns - 1;
            OPDSL_ROLLED
            for (Word done = 0; done < geometry.turns; ++done) {
                fetch<Earlier>(is_backwards ? geometry.turns - 1 - done : done);
                visit(batch);
            }
            if constexpr (is_ragged) sweep_ends(visit);
        }
    }

    // The first sweep leaves a row as near as it can: the last batch in registers, and the first ones in shared
    // memory.
    template <int Earlier>
    OPDSL_DEVICE void fetch(Word turn) {
        constexpr int early = decltype(batch)::early;
        const bool is_held = Earlier > 0 && turn == held, is_stashed = stashes && turn < Word(geometry.stashed);
        aim(origin, held = turn);
        batch.template start<early>(arguments);
        if (!is_held && !(Earlier > 0 && is_stashed))
            batch.template start<Which::kept>(arguments), batch.template complete<Which::kept>(arguments);
        batch.template complete<early>(arguments);
        if (!is_stashed || is_held) return;
        const int chunk_bytes = geometry.threads * batch.chunks[0].kept_bytes;
        char* const memory =
            shared_memory() + 2 * geometry.board_bytes + K::repeats * geometry.threads * cutoff_bytes;
        OPDSL_UNROLL
        for (int k = 0; k < K::batch; ++k)
            batch.chunks[k].template stash<Earlier == 0>(memory + (turn * K::batch + k) * chunk_bytes,
                                                         geometry.threads);
    }

    OPDSL_DEVICE void forget_held() { held = ~Word(0); }

    OPDSL_DEVICE void summarise() {
        if constexpr (S::RowOutputs::size > 0) {
            if (!leads()) return;
            Outputs<typename S::RowOutputs, RowChunk> outputs;
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) outputs.pass(r, [&](auto&... out) { S::summarise(row[r], out...); });
            outputs.store(arguments, row_place());
        }
    }

    // `states(k, element)` gives those of the scans before and after an element.
    template <class B, class F>
    OPDSL_DEVICE void store(B& given, F states) {
        Outputs<typename S::Outputs, typename B::Chunk> outputs;
        Outputs<typename S::Sums, typename B::Chunk> terms;
        const auto evaluate = [&](int k, int element, const Both<Running, Running>& around, bool is_aiming) {
            const auto compute = [&](auto&&... all) { S::compute(row[element % rows], all...); };
            const auto with_inputs = [&](auto... in) {
                around.first.pass(around.second, [&](auto... scanned) {
                    outputs.pass(element, [&](auto&... out) {
                        terms.pass(element, [&](auto&... term) { compute(in..., scanned..., out..., term...); });
                    });
                });
            };
            given.chunks[k].pass(element, with_inputs, is_aiming);
        };
        given.aim_gathers([&](int k, int element, bool) { evaluate(k, element, {}, true); });
        OPDSL_UNROLL
        for (int k = 0; k < B::size; ++k) {
            if (!given.take_up(k, arguments)) continue;
            OPDSL_UNROLL
            for (int i = 0; i < B::width; ++i) evaluate(k, in_order(i), states(k, in_order(i)), false);
            outputs.store(arguments, given.places[k]);
            if constexpr (K::has_sums) sums[k].accumulate(terms);
        }
    }

    template <class B>
    OPDSL_DEVICE void store(B& given) {
        store(given, [](int, int) { return Both<Running, Running>{}; });
    }

    OPDSL_DEVICE static int in_order(int i) {
        return S::is_reversed && !K::is_across_rows ? K::width - 1 - i : i;
    }

private:
    static constexpr bool is_ragged = C::lie == Lie::whole;
    static constexpr bool stashes = K::repeats || (K::sweeps > 1 && !K::selects && !K::scans);

    // A ragged row has a few elements before its whole chunks, and a few after them.
    OPDSL_DEVICE Word head() const { return -origin.template phase<S>(geometry) & geometry.peel_mask; }
    OPDSL_DEVICE Word whole_chunks() const { return (geometry.limit - head()) / K::width; }

    template <class F>
    OPDSL_DEVICE void sweep_ends(F visit) {
        const Word between = whole_chunks() * K::width, count = part() == 0 ? geometry.limit - between : 0;
        OPDSL_ROLLED
        for (Word number = team.lane; number < count && exists(); number += team.size) {
            Batch<S, Chunk<Word, 1>, 1> single;
            single.places[0] = row_place();
            single.places[0].move(arguments.steps, number < head() ? number : number + between);
            single.template start<Which::all>(arguments);
            visit(single);
        }
    }

    Word held;  // The turn whose loads are in `batch`.
};

}  // namespace opdsl
