// The sweep that scans a row, whole or in parts, and stores its elements.
#pragma once

#include "sweeps.hpp"

namespace opdsl {

// Adds the totals that the earlier parts of a split row have left.
template <class Walker, class Running, int Rows>
OPDSL_DEVICE void take_earlier_parts(Walker& walker, Abreast<Running, Rows>& carry) {
    auto& team = walker.team;
    const int each = (walker.part() + team.size - 1) / team.size, end = min((team.lane + 1) * each, walker.part());
    Abreast<Running, Rows> total;
    OPDSL_ROLLED
    for (int part = team.lane * each; part < end && walker.exists(); ++part) {
        OPDSL_UNROLL
        for (int r = 0; r < Rows; ++r)
            total.of[r] = total.of[r].then(read_state<Running>(walker.partial(Walker::last_pass, part, r)));
    }
    team.scan_wave(total);
    team.scan_waves(total, carry);
}

template <class S, class K>
class Scanner {
    using Walker = Sweeper<S, K>;
    using Running = typename S::Running;
    using States = Abreast<Running, K::rows>;
    // A run is what a work-item has of one row without a gap: a chunk, or else an element of each.
    using Runs = Abreast<Running, K::is_across_rows ? K::rows : K::batch>;
    static constexpr int batch = K::batch, width = K::width, pass = Walker::last_pass;

    Walker& walker;
    States carry;
    typename Running::Terms terms[batch][width];

public:
    OPDSL_DEVICE explicit Scanner(Walker& given) : walker(given) {}

    // Without `stores`, it only leaves the total of this part of the row.
    OPDSL_DEVICE void run(bool stores) {
        if (stores && walker.is_split()) take_earlier_parts(walker, carry);
        // Alone on its rows, a work-item needs no totals before it stores.
        const bool is_alone = walker.team.size == 1 && stores;
        walker.sweep(Pass<pass>{}, stores, [&](auto& chunks) {
            find_terms();
            Runs states;
            if (!is_alone) states = start_of_runs();
            if (!stores) return;
            // A conditional expression would choose between addresses, and so put all state into memory.
            if constexpr (K::is_across_rows) {
                if (is_alone) states = carry;
            }
            const bool is_one_run = !K::is_across_rows && is_alone;
            const auto enter = [&](int k) {
                if (is_one_run) run_of(states, k, 0) = carry.of[0];
            };
            walker.store(chunks, enter, [&](int k, int element) {
                const Running before = run_of(states, k, element), after = append(states, k, element);
                if (is_one_run && element == Walker::in_order(width - 1, width)) carry.of[0] = after;
                return Both<Running, Running>{before, after};
            });
            if constexpr (K::is_across_rows) {
                if (is_alone) carry = states;
            }
        });
        if (!stores) walker.leave(pass, walker.part(), carry.of);
    }

private:
    OPDSL_DEVICE static Running& run_of(Runs& runs, int k, int element) {
        return runs.of[K::is_across_rows ? element : k];
    }

    OPDSL_DEVICE Running append(Runs& runs, int k, int element) const {
        Running& state = run_of(runs, k, element);
        if (K::is_across_rows || walker.batch.places[k].mask.has(element)) state = state.with(terms[k][element]);
        return state;
    }

    OPDSL_DEVICE void find_terms() {
        const auto evaluate = [&](int k, int element, bool is_aiming) {
            const auto fill = [&](auto take) { terms[k][element].pass(take); };
            walker.batch.find_terms(Pass<pass>{}, walker.row[element % K::rows], k, element, is_aiming, fill);
        };
        walker.batch.aim_gathers(evaluate);
        OPDSL_UNROLL
        for (int i = 0; i < batch * width; ++i) evaluate(i / width, i % width, false);
    }

    // Gives the state before each run, and carries those of the whole team on.
    OPDSL_DEVICE Runs start_of_runs() {
        Runs totals;
        OPDSL_UNROLL
        for (int k = 0; k < batch; ++k) {
            if (walker.batch.places[k].mask.is_empty()) continue;
            OPDSL_UNROLL
            for (int i = 0; i < width; ++i) append(totals, k, Walker::in_order(i, width));
        }
        Runs before = walker.team.scan_wave(totals);
        if constexpr (K::is_across_rows) {
            return walker.team.scan_waves(totals, carry).then(before);
        } else {
            States wave;
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k)
                before.of[k] = wave.of[0].then(before.of[k]), wave.of[0] = wave.of[0].then(totals.of[k]);
            const States earlier = walker.team.scan_waves(wave, carry);
            OPDSL_UNROLL
            for (Running& each : before.of) each = earlier.of[0].then(each);
            return before;
        }
    }
};

}  // namespace opdsl
