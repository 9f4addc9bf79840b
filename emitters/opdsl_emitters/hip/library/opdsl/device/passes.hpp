// One pass of reductions over a row, whole or in parts.
#pragma once

#include "cutoff.hpp"
#include "hold.hpp"
#include "statistics.hpp"
#include "totals.hpp"

namespace opdsl {

// `T` holds the reducers of pass `Number`.
template <class S, class K, class Walker, int Number, class T>
class Reduction {
    static constexpr int rows = K::rows;
    static constexpr bool is_at_hand = !Walker::may_split;  // A second sweep then costs no load.
    static constexpr int cutoff_count = count_cutoffs(typename K::Passes{});
    static constexpr int cutoffs_before = count_cutoffs(typename K::Passes{}, Number);
    // Whether a split row leaves this total for a last launch that only merges. The team of that launch would add
    // the parts in another order, and so get other bits.
    static constexpr bool hands_on = Number + 1 < K::pass_count && (K::reduces_scans || !K::stores_last);
    Walker& walker;
    T totals[rows];

public:
    OPDSL_DEVICE explicit Reduction(Walker& given) : walker(given) {}

    // False if its sweep pauses, or if this launch has done its share and has left its totals for the next.
    OPDSL_DEVICE bool run() {
        return run([&](auto& own) { return walker.take_turn(Number, own, [&] { add_elements<0>(); }); });
    }

    // `sweep(totals)` adds this work-item's terms to those of each row, or gives false.
    template <class F>
    OPDSL_DEVICE bool run([[maybe_unused]] F sweep) {
        const auto& geometry = walker.geometry;
        if constexpr (T::repeats && K::pools) {
            if (!repeat_in_parts()) return false;
        } else if constexpr (T::repeats) {
            repeat();
        } else if (Walker::splits && Number < geometry.merged) {
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) {
                if (walker.exists()) totals[r] = read_state<T>(walker.partial(Number, geometry.parts, r));
            }
        } else {
            const bool merges = Walker::splits && Number < geometry.swept;
            if (merges) add_parts();
            else if (!sweep(totals)) return false;
            share<0>();
            if constexpr (T::template rounds<is_at_hand> > 1) add_elements<1>(), share<1>();
            const bool is_done = Walker::splits && Number == geometry.pass;
            if (is_done || (hands_on && merges && walker.part() == 0))
                walker.leave(Number, merges ? geometry.parts : walker.part(), totals);
            if (is_done) return false;
        }
        OPDSL_UNROLL
        for (int r = 0; r < rows; ++r) {
            const auto finish = [&](const auto&... total) {
                S::finish(Pass<Number>{}, walker.row[r], total...);
            };
            totals[r].close(geometry.length == 0, finish);
        }
        return true;
    }

private:
    OPDSL_DEVICE void repeat() {
        walker.template fetch<Number>(0);
        if constexpr (sizeof(typename K::Word) == 4) {
            if (walker.geometry.short_row) return bisect(walker.batch);
        }
        open_cutoff();
        add_chunks<sampling>(walker.batch), share<sampling>();
        add_elements<0>(), share<0>();
        while (asks_again()) add_elements<1>(), share<1>();
    }

    // A split row has a launch that clears its pools, and then one for each round. False if this is one of those.
    OPDSL_DEVICE bool repeat_in_parts() {
        const auto& geometry = walker.geometry;
        auto& cutoff = totals[0].repeating();
        const bool is_past = Number < geometry.pass;
        if (!is_past && geometry.round == 0) {
            walker.template fetch<Number>(0), add_chunks<sampling>(walker.batch);
            if constexpr (T::size > 1) add_elements<aside>();
            cutoff.share_total(walker.team), share<aside>(), walker.leave(Number, walker.part(), totals);
            OPDSL_ROLLED
            for (int round = walker.part(); round < geometry.rounds; round += geometry.parts)
                pool(round).clear(walker.team.lane);
            return false;
        }
        add_parts(), open_cutoff();
        cutoff.share_total(walker.team), share<aside>();
        const int round = is_past ? geometry.rounds : geometry.round - 1;
        if (round > 0) cutoff.take(walker.team, pool(round - 1));
        if (is_past) return true;
        if (asks_again()) add_elements<pooling>();
        cutoff.give(walker.team, pool(round));
        return false;
    }

    OPDSL_DEVICE void open_cutoff() {
        char* const memory = shared_memory() + 2 * walker.geometry.board_bytes;
        totals[0].repeating().open(walker.team, memory, int(walker.geometry.turns));
    }

    OPDSL_DEVICE bool asks_again() { return walker.team.any_in_step(totals[0].repeating().asks_again()); }

    OPDSL_DEVICE Pool pool(int round) const {
        const auto& geometry = walker.geometry;
        const u64 number = (u64(walker.unit) * cutoff_count + cutoffs_before) * geometry.rounds + round;
        return Pool(geometry.listed, number, walker.team.size, walker.part(), geometry.parts, walker.exists());
    }

    // The terms are computed once, and take the registers of the loads. Later sweeps find those in the cache.
    template <class B>
    OPDSL_DEVICE void bisect(B& batch) {
        constexpr int chunks = short_row_chunks(S::collective, B::width, B::size);
        add_chunks<aside>(batch), share<aside>();
        typename T::template Terms<chunks * B::width> terms;
        Mask<Chunk<u32, chunks * B::width, Lie::any>> present = {0};
        aim_gathers(batch);
        OPDSL_UNROLL
        for (int k = 0; k < chunks; ++k) {
            batch.load_late_weights(walker.arguments, k);
            present.bits |= batch.places[k].mask.bits << k * B::width;
            OPDSL_UNROLL
            for (int i = 0; i < B::width; ++i) evaluate(batch, k, i, false, terms, k * B::width + i);
        }
        walker.let_go();
        totals[0].template add<bisecting, false>(terms, present), share<bisecting>();
        while (asks_again()) totals[0].template add<bisecting + 1, false>(terms, present), share<bisecting + 1>();
    }

    template <int Round>
    OPDSL_DEVICE void add_elements() {
        // Reducers that do much for each `add` take a column's whole batch at once.
        constexpr bool has_even_positions = S::inner_rank == 1 && !S::is_reversed;
        constexpr bool takes_batch =
            K::is_across_rows && !T::is_plain && (has_even_positions || !T::takes_positions);
        constexpr bool stores = S::stores_early && Number + 1 == Walker::last_pass && Round == 0;
        walker.sweep(Pass<Number + Round>{}, stores, [&](auto& batch) {
            constexpr bool stores_here = stores && !K::stores_by_columns;
            if constexpr (takes_batch) {
                add_columns<Round>(batch);
                if constexpr (stores_here) walker.store(batch);
            } else if constexpr (stores_here) {
                // Within one branch, the compiler sees what the terms and the stores have in common.
                aim_gathers(batch), walker.store(batch, [&](int k) { add_chunk<Round>(batch, k); });
            } else {
                add_chunks<Round>(batch);
            }
        });
        if constexpr (K::carries) {
            OPDSL_UNROLL
            for (auto& chunk : walker.batch.chunks) chunk.template carry_on<Number>();
        }
    }

    template <class B, class Terms>
    OPDSL_DEVICE void evaluate(B& batch, int k, int element, bool is_aiming, Terms& terms, int slot) {
        const auto fill = [&](auto take) { terms.pass(slot, take); };
        batch.find_terms(Pass<Number>{}, walker.row[element % rows], k, element, is_aiming, fill);
    }

    template <class B>
    OPDSL_DEVICE void aim_gathers(B& batch) {
        typename T::template Terms<1> unused;
        batch.aim_gathers([&](int k, int element, bool) { evaluate(batch, k, element, true, unused, 0); });
    }

    template <int Round, class B>
    OPDSL_DEVICE void add_chunks(B& batch) {
        aim_gathers(batch);
        batch.template for_each_chunk<K::is_across_rows>(walker.arguments, [&](int k) { add_chunk<Round>(batch, k); });
    }

    template <int Round, class B>
    OPDSL_DEVICE void add_chunk(B& batch, int k) {
        constexpr int along = B::width / rows;
        typename T::template Terms<along> terms;
        OPDSL_UNROLL
        for (int r = 0; r < rows; ++r) {
            OPDSL_UNROLL
            for (int i = 0; i < along; ++i) evaluate(batch, k, r + i, false, terms, i);
            if constexpr (B::Chunk::is_whole || along == 1) totals[r].template add<Round, is_at_hand>(terms, Whole{});
            else totals[r].template add<Round, is_at_hand>(terms, batch.places[k].mask);
        }
    }

    template <int Round, class B>
    OPDSL_DEVICE void add_columns(B& batch) {
        typename T::template Terms<B::size> terms;
        aim_gathers(batch);
        Mask<Chunk<u32, B::size, Lie::any>> present = {0};
        OPDSL_UNROLL
        for (int k = 0; k < B::size; ++k) present.bits |= u32(!batch.places[k].mask.is_empty()) << k;
        if (present.is_empty()) return;
        OPDSL_UNROLL
        for (int r = 0; r < rows; ++r) {
            OPDSL_UNROLL
            for (int k = 0; k < B::size; ++k) evaluate(batch, k, r, false, terms, k);
            totals[r].template add<Round, is_at_hand>(terms, present);
        }
    }

    OPDSL_DEVICE void add_parts() {
        OPDSL_ROLLED
        for (int part = walker.team.lane; part < walker.geometry.parts && walker.exists();
             part += walker.team.size) {
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) totals[r].merge(read_state<T>(walker.partial(Number, part, r)));
        }
        sync_wave();  // Or NVIDIA's lanes may stay apart, and then take many times as long over each shuffle.
    }

    template <int Round>
    OPDSL_DEVICE void share() {
        if constexpr (T::is_plain && rows * sizeof(T) <= least_board_bytes)
            reduce_rows<Merging<T>, rows>(
                walker.team, [&](int r) { return totals[r]; }, [&](int r, const T& all) { totals[r] = all; });
        else T::template share<Round, is_at_hand, rows>(walker.team, [&](int r) -> T& { return totals[r]; });
    }
};

}  // namespace opdsl
