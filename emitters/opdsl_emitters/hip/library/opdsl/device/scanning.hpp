// The sweep that scans a row, whole or in parts, and stores its elements.
#pragma once

#include "column_scans.hpp"
#include "final_terms.hpp"

namespace opdsl {

// This member's share of the totals that the earlier parts of a split row have left.
template <class States, class Walker>
OPDSL_DEVICE States share_of_earlier_parts(const Walker& walker) {
    const auto& team = walker.team;
    const int each = (walker.part() + team.size - 1) / team.size, end = min((team.lane + 1) * each, walker.part());
    States total;
    OPDSL_ROLLED
    for (int part = team.lane * each; part < end && walker.exists(); ++part)
        total = total.then(read_state<States>(walker.partial(Walker::last_pass, part, 0)));
    return total;
}

// Those of a chunk's rows lie side by side, and so move in vectors.
template <class Walker, class States>
OPDSL_DEVICE void leave_total_of_part(const Walker& walker, const States& total) {
    if (walker.team.lane > 0 || !walker.exists()) return;
    write_state(walker.partial(Walker::last_pass, walker.part(), 0), total);
}

template <class Walker, class States>
OPDSL_DEVICE void take_earlier_parts(Walker& walker, States& carry) {
    States total = share_of_earlier_parts<States>(walker);
    walker.team.scan_wave(total);
    walker.team.scan_waves(total, carry);
}

template <class S, class K>
class Scanner {
    using Walker = Sweeper<S, K>;
    using Running = typename S::Running;
    using States = Abreast<Running, K::rows>;
    static constexpr int batch = K::batch, width = K::width, pass = Walker::last_pass;

    Walker& walker;
    const bool stores;
    const bool is_alone;  // On its rows. It then needs no totals before it stores.
    States carry;
    typename Running::Terms terms[batch][width];

public:
    // If it does not store, it only leaves the total of this part of the row.
    OPDSL_DEVICE Scanner(Walker& given, bool is_storing)
        : walker(given), stores(is_storing), is_alone(is_storing && given.team.size == 1) {}

    template <class Final = NoFinalTerms>
    OPDSL_DEVICE void run(Final reducers = {}) {
        if (stores && walker.is_split()) {
            if constexpr (K::is_across_rows) carry = share_columns(share_of_earlier_parts<States>(walker));
            else take_earlier_parts(walker, carry);
        }
        walker.sweep(Pass<pass>{}, stores, [&](auto& chunks) {
            find_terms();
            const auto store = [&](auto enter, auto states) {
                reducers.aim_gathers();
                walker.store(chunks, enter, [&](int k, int element) {
                    const Both<Running, Running> around = states(k, element);
                    return reducers.take(k, element, around), around;
                });
            };
            if constexpr (K::is_across_rows) go_down_columns(store);
            else go_along_row(store);
        });
        if (!stores) leave_total_of_part(walker, carry);
    }

private:
    OPDSL_DEVICE void find_terms() {
        const auto evaluate = [&](int k, int element, bool is_aiming) {
            const auto fill = [&](auto take) { terms[k][element].pass(take); };
            walker.batch.find_terms(Pass<pass>{}, walker.row[element % K::rows], k, element, is_aiming, fill);
        };
        walker.batch.aim_gathers(evaluate);
        OPDSL_UNROLL
        for (int i = 0; i < batch * width; ++i) evaluate(i / width, i % width, false);
    }

    OPDSL_DEVICE States share_columns(const States& totals) const {
        return scan_columns(walker.team, totals, shared_memory() + 2 * walker.geometry.board_bytes);
    }

    // A batch is a run down each column. Only the first member has the carry.
    template <class F>
    OPDSL_DEVICE void go_down_columns(F store) {
        States states = carry;
        if (!is_alone) {
            const bool is_first = walker.team.lane == 0;
            States totals;
            if (is_first) totals = carry;
            // Chunks are missing only at the end of the columns, and nothing takes what follows from those.
            OPDSL_UNROLL
            for (int i = 0; i < batch * width; ++i)
                totals.of[i % width] = totals.of[i % width].with(terms[i / width][i % width]);
            carry = share_columns(totals);
            if (!is_first) states = carry;
        }
        if (!stores) return;
        store([](int) {}, [&](int k, int column) {
            const Running before = states.of[column];
            return Both<Running, Running>{before, states.of[column] = before.with(terms[k][column]).settled()};
        });
        if (is_alone) carry = states;
    }

    // Each chunk is a run, with those of the wave's other lanes between it and the next.
    template <class F>
    OPDSL_DEVICE void go_along_row(F store) {
        Abreast<Running, batch> states;
        if (!is_alone) states = start_of_runs();
        if (!stores) return;
        const auto enter = [&](int k) {
            if (is_alone) states.of[k] = carry.of[0];
        };
        store(enter, [&](int k, int element) {
            const Running before = states.of[k], after = append(states.of[k], k, element);
            if (is_alone && element == Walker::in_order(width - 1, width)) carry.of[0] = after.settled();
            return Both<Running, Running>{before, after};
        });
    }

    OPDSL_DEVICE Running append(Running& state, int k, int element) const {
        if (walker.batch.places[k].mask.has(element)) state = state.with(terms[k][element]);
        return state;
    }

    // Gives the state before each run, and carries those of the whole team on.
    OPDSL_DEVICE Abreast<Running, batch> start_of_runs() {
        Abreast<Running, batch> totals;
        OPDSL_UNROLL
        for (int k = 0; k < batch; ++k) {
            if (walker.batch.places[k].mask.is_empty()) continue;
            OPDSL_UNROLL
            for (int i = 0; i < width; ++i) append(totals.of[k], k, Walker::in_order(i, width));
        }
        auto before = walker.team.scan_wave(totals);
        States wave;
        OPDSL_UNROLL
        for (int k = 0; k < batch; ++k)
            before.of[k] = wave.of[0].then(before.of[k]), wave.of[0] = wave.of[0].then(totals.of[k]);
        const States earlier = walker.team.scan_waves(wave, carry);
        OPDSL_UNROLL
        for (Running& each : before.of) each = earlier.of[0].then(each);
        return before;
    }
};

}  // namespace opdsl
