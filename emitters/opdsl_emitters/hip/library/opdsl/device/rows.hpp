// Walks a stage with rows. A team of work-items takes a row through these functions of `S`:
//
//   begin(row, row inputs...)
//   for each pass:  terms(pass, row, inputs..., terms...) on every element, then finish(pass, row, totals...)
//   summarise(row, row outputs...)
//   compute(row, inputs..., scanned values..., outputs..., terms of partial sums...) on every element
//
// The terms of its scans, or the candidates of its selection, come from `terms` too, after the last pass. A
// selection ends with `rank`: see `ranks.hpp`. Scans may have a final pass, whose `terms` take their values after the
// inputs. The row is then summarised last.
#pragma once

#include "merged_sums.hpp"
#include "passes.hpp"
#include "scanning.hpp"

namespace opdsl {

template <class S, class K, class G, class P> class TopK;

template <class S, class K>
class RowWalk {
    using Walker = Sweeper<S, K>;
    using Word = typename K::Word;
    using Spot = typename Walker::Spot;
    using RowInputs = Inputs<typename S::RowInputs, typename Walker::RowChunk>;
    static constexpr int last_pass = Walker::last_pass;

    const typename K::Arguments& arguments;
    const Geometry<Word>& geometry;
    Walker walker;

public:
    OPDSL_DEVICE explicit RowWalk(const typename K::Arguments& given)
        : arguments(given), geometry(given.geometry), walker(given) {}

    OPDSL_DEVICE void run(Word first, Word end) {
        OPDSL_ROLLED
        for (; first < end; first += geometry.teams) {
            if constexpr (K::repeats || K::selects) walker.team.hide_numbers();
            const Word unit = walker.unit = first + walker.team.row;
            Spot found[] = {located(Spot::start(afresh(arguments), unit < end), with_merged_part(unit),
                                    afresh(arguments.outer), geometry.outer_rank)};
            if constexpr (K::is_across_rows) clip<S>(found, arguments);
            const Spot& origin = walker.origin = found[0];
            if constexpr (K::is_resident && !K::has_sums) walker.aim(origin);
            await_earlier_kernels();
            if constexpr (K::has_sums) {
                take_rows_in_turn();
            } else {
                RowInputs inputs;
                if constexpr (K::is_resident) walker.batch.template start<Which::all>(arguments);
                start_row(inputs, origin);
                take_row(inputs);
            }
        }
    }

private:
    // Teams that merge their partial sums store them as one part.
    OPDSL_DEVICE Word with_merged_part(Word unit) const {
        const Word own = K::has_sums ? unit % geometry.sum_parts : 0;
        return unit - own + (own >> geometry.sum_merges);
    }

    // For partial sums, the innermost digit of a unit says which rows it takes: every so many from there on.
    // It loads the weights once, and asks for the next row while it works on one.
    OPDSL_DEVICE void take_rows_in_turn() {
        constexpr bool waits_in_cache = can_prefetch && K::is_heavy;
        auto& batch = walker.batch;
        const Spot home = walker.origin;
        const Word turn = geometry.sum_parts, own = walker.unit % turn,
                   first_row = walker.unit / turn * geometry.across;
        walker.aim(home), batch.template start<Which::shared>(arguments);
        OPDSL_UNROLL
        for (auto& each : walker.sums) each = {};

        Spot coming;
        decltype(batch.chunks) next = {};
        RowInputs next_inputs = {};
        const auto ask_for = [&](Word number) {
            coming = located(home, number, arguments.across, geometry.across_rank);
            if (number >= geometry.across) coming.mask.bits = 0;
            walker.aim(coming), start_row(next_inputs, coming);
            if constexpr (!waits_in_cache) start_loads<Which::kept>(next, arguments, batch.places);
            OPDSL_UNROLL
            for (int k = 0; k < waits_in_cache * K::batch; ++k)
                next[k].prefetch_kept(arguments, batch.places[k]);
        };
        ask_for(own);
        OPDSL_ROLLED
        for (Word done = 0; done < geometry.across; done += turn) {
            RowInputs inputs = next_inputs;
            walker.origin = coming, walker.unit = first_row + done + own;
            if constexpr (waits_in_cache) walker.aim(coming), batch.template start<Which::kept>(arguments);
            OPDSL_UNROLL
            for (int k = 0; k < !waits_in_cache * K::batch; ++k) batch.chunks[k].take_kept(next[k]);
            ask_for(done + own + turn);
            walker.aim(walker.origin), batch.template start<Which::ready>(arguments);
            take_row(inputs);
        }

        if (walker.is_split() && (geometry.is_merging || geometry.pass != last_pass - S::stores_early)) return;
        if (!merge_sums(walker.sums, walker.team, geometry)) return;
        walker.aim(home);
        OPDSL_UNROLL
        for (int k = 0; k < K::batch; ++k) walker.sums[k].store(arguments, batch.places[k]);
    }

    OPDSL_DEVICE void start_row(RowInputs& inputs, const Spot& origin) const {
        const auto place = origin.template as<typename Walker::RowChunk>();
        inputs.start(arguments, &place);
    }

    OPDSL_DEVICE void take_row(RowInputs& inputs) {
        inputs.complete(arguments);
        OPDSL_UNROLL
        for (int r = RowInputs::aims ? -1 : 0; r < K::rows; ++r)
            inputs.pass(max(r, 0), [&](auto... in) { S::begin(walker.row[max(r, 0)], in...); }, r < 0);
        if constexpr (K::is_resident) walker.batch.template complete<Which::all>(arguments);
        walker.forget_held();
        reduce<0>(typename K::Passes{});
    }

    template <int Number, class T, class... Later>
    OPDSL_DEVICE void reduce(List<T, Later...>) {
        if (Reduction<S, K, Walker, Number, T>(walker).run()) reduce<Number + 1>(List<Later...>{});
    }

    template <int>
    OPDSL_DEVICE void reduce(List<>) {
        // A split scan first leaves its totals, and a split selection ends by merging its candidates.
        const bool is_first_half = K::scans && walker.is_split() && geometry.pass == last_pass;
        if constexpr (K::reduces_scans) {
            const auto scan = [&](auto& totals) {
                return Scanner<S, K>(walker, !is_first_half).run(FinalTerms<S, K>(walker, totals)), !is_first_half;
            };
            if (Reduction<S, K, Walker, last_pass + 1, typename K::FinalPass>(walker).run(scan)) walker.summarise();
        } else {
            if (!is_first_half && !(K::selects && Walker::may_split && geometry.is_merging)) walker.summarise();
            if constexpr (K::selects) select();
            else if constexpr (K::scans) Scanner<S, K>(walker, !is_first_half).run();
            else if constexpr (K::stores_last)
                walker.sweep(Pass<last_pass>{}, true, [&](auto& batch) { walker.store(batch); });
        }
    }

    OPDSL_DEVICE void select() {
        using Term = Both<typename S::Selected, i64>;
        auto& batch = walker.batch;
        const auto evaluate = [&](int k, int element, bool is_aiming, Term& term) {
            batch.find_terms(Pass<last_pass>{}, walker.row[0], k, element, is_aiming,
                             [&](auto take) { take(term); });
        };
        const auto fill = [&](int k, auto& terms) {
            OPDSL_UNROLL
            for (int i = 0; i < K::width; ++i) evaluate(k, i, false, terms[i]);
        };
        const auto sweep = [&](auto is_one_batch, auto visit) {
            const auto offer = [&](auto&) {
                Term unused;
                batch.aim_gathers([&](int k, int element, bool) { evaluate(k, element, true, unused); });
                visit([&](int k) { return batch.places[k].mask; }, fill);
            };
            if constexpr (K::is_resident || !is_one_batch.value) walker.sweep(Pass<last_pass>{}, false, offer);
            else walker.template fetch<last_pass>(0), offer(batch);
        };
        const auto place = walker.row_place();
        TopK<S, K, decltype(walker.team), decltype(place)>(arguments, walker.team, place, walker.unit)
            .run(sweep);
    }
};

}  // namespace opdsl
