// How a work-item goes over its elements of a row in the GPU's memory.
#pragma once

#include "hold.hpp"

namespace opdsl {

template <class S, class K>
class Sweeper : public Hold<S, K> {
    using Base = Hold<S, K>;

public:
    using Base::arguments, Base::exists, Base::geometry, Base::may_split, Base::origin, Base::part;
    using Base::row_place, Base::team;
    using typename Base::C, typename Base::Spot, typename Base::Word;

    Batch<S, C, K::batch, K::loads_weights_late> batch;

    OPDSL_DEVICE explicit Sweeper(const typename K::Arguments& given) : Base(given) {}

    // Finds this work-item's chunks for one turn on the row that starts at `from`. For a scan or a transposition,
    // each wave takes neighbouring chunks, and across rows each work-item does.
    OPDSL_DEVICE void aim(Spot from, Word turn = 0) {
        constexpr bool peels_once = S::inner_rank == 1;
        const Word start = part() * geometry.part_length, first = start + turn * K::batch * team.size;
        Word end =
            may_split ? start + min(Word(geometry.length - start), geometry.part_length) : geometry.length;
        if constexpr (is_ragged) end = min(end, whole_chunks()), from.move(arguments.steps, head());
        else if constexpr (!K::is_across_rows && peels_once && C::may_peel) from.template peel<S>(arguments);

        constexpr bool takes_runs = K::scans || K::transposes;
        const int apart = !takes_runs ? team.size : K::is_across_rows ? 1 : team.per_wave();
        const int lane = takes_runs ? (team.lane & -apart) * K::batch + (team.lane & (apart - 1)) : team.lane;
        Word indices[K::batch];
        OPDSL_UNROLL
        for (int k = 0; k < K::batch; ++k) {
            const Word index = first + lane + k * apart;
            batch.places[k] = from;
            if ((K::transposes ? first + lane : index) >= end) batch.places[k].mask.bits = 0;
            indices[k] = !S::is_reversed ? index : index < end ? geometry.length - 1 - index : 0;
        }
        locate(batch.places, indices, arguments.inner, is_ragged ? 1 : geometry.inner_rank);
        if constexpr (!K::is_across_rows) clip<S, peels_once>(batch.places, arguments);
    }

    // Gives `visit` each batch of this work-item's chunks. `Earlier` sweeps have gone over them.
    template <int Earlier, class F>
    OPDSL_DEVICE void sweep(Pass<Earlier>, bool /*stores*/, F visit) {
        if constexpr (K::is_resident) {
            visit(batch);
        } else if constexpr (K::loads_next_turn) {
            sweep_ahead(visit);
        } else {
            // Every other sweep runs backwards, to begin with what is nearest: registers, and then the cache.
            const bool is_at_end = this->is_split() ? geometry.pass % 2 : held == geometry.turns - 1;
            const bool is_backwards = Earlier > 0 && !K::scans && is_at_end;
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

    // The same, in a way that shows the compiler that the registers are free.
    OPDSL_DEVICE void let_go() {
        forget_held();
        OPDSL_UNROLL
        for (auto& chunk : batch.chunks) chunk.drop_kept();
    }

private:
    static constexpr bool is_ragged = C::lie == Lie::whole;
    static constexpr bool stashes = K::repeats || (K::sweeps > 1 && !K::selects && !K::scans);

    // A ragged row has a few elements before its whole chunks, and a few after them.
    OPDSL_DEVICE Word elements() const { return geometry.last_whole + K::width; }
    OPDSL_DEVICE Word head() const { return -origin.template phase<S>(geometry) & geometry.peel_mask; }
    OPDSL_DEVICE Word whole_chunks() const { return (elements() - head()) / K::width; }

    // The loads of each turn are under way during the turn before it.
    template <class F>
    OPDSL_DEVICE void sweep_ahead(F visit) {
        decltype(batch.chunks) next = {};
        const auto ask_for = [&](Word turn) {
            aim(origin, turn), start_loads<Which::kept>(next, arguments, batch.places);
        };
        ask_for(0);
        OPDSL_ROLLED
        for (Word turn = 0; turn < geometry.turns; ++turn) {
            OPDSL_UNROLL
            for (int k = 0; k < K::batch; ++k) batch.chunks[k].take_kept(next[k]);
            aim(origin, turn), batch.template start<Which::others>(arguments);
            ask_for(turn + 1);
            aim(origin, turn), batch.template complete<Which::all>(arguments);
            visit(batch);
        }
    }

    template <class F>
    OPDSL_DEVICE void sweep_ends(F visit) {
        const Word between = whole_chunks() * K::width, count = part() == 0 ? elements() - between : 0;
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
