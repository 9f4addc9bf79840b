// Walks a stage with rows. A team of work-items takes a row through these functions of `S`:
//
//   begin(row, row inputs...)
//   for each pass:  terms(pass, row, inputs..., terms...) on every element, then finish(pass, row, totals...)
//   summarise(row, row outputs...)
//   compute(row, inputs..., scanned values..., outputs..., terms of partial sums...) on every element
//
// The terms of its scans, or the candidates of its selection, come from `terms` too, after the last pass.
#pragma once

#include "top_k.hpp"

namespace opdsl {

template <class... Passes>
constexpr int largest_state(List<Passes...>) {
    int most = 0;
    ((most = int(sizeof(Passes)) > most ? int(sizeof(Passes)) : most), ...);
    return most;
}

// The room for one of a row's states, whichever variant leaves it.
template <class S>
constexpr int state_bytes = [] {
    const int most = clamped(largest_state(typename S::template Passes<u64>{}), sizeof(typename S::Running), 1 << 20);
    return most <= 4 ? 4 : (most + 15) & ~15;
}();

// The plain reductions of several rows, which a team shares in one go.
template <class T, int Rows>
struct alignas(4) alignas(T) Together {
    static constexpr int most_bytes = 32;
    T totals[Rows];

    OPDSL_DEVICE static Together combine(Together a, const Together& b) {
        OPDSL_UNROLL
        for (int r = 0; r < Rows; ++r) a.totals[r].merge(b.totals[r]);
        return a;
    }
};

template <class S, class K>
class RowWalk {
    using Word = typename K::Word;
    using C = typename K::C;
    using Running = typename S::Running;
    static constexpr int width = K::width, batch = K::batch, last_pass = K::Passes::size;
    // A chunk lies along the row, or else holds one element of each of several rows.
    static constexpr int rows = K::is_across_rows ? width : 1, along = width / rows;
    using RowChunk = Choose<K::is_across_rows, C, Chunk<Word, 1, true>>;
    using Spot = Place<C, S::view_count>;
    using In = Inputs<typename S::Inputs, C>;
    using Sums = Outputs<typename S::Sums, C>;
    static constexpr bool repeats = S::collective == Collective::repeats || S::collective == Collective::selects;
    // Every other sweep runs backwards, to begin with what is nearest: registers, and then the cache.
    static constexpr bool alternates = K::sweeps > 1 && !repeats && !K::scans;
    static constexpr bool stashes = alternates && K::is_aligned && !K::is_across_rows && !K::is_resident;
    // A workgroup that stays for many rows asks for the next while it works on one.
    static constexpr bool prefetches = K::is_resident && K::has_sums;

    const typename K::Arguments& arguments;
    const Geometry<Word>& geometry;
    Team<!K::is_aligned || K::is_across_rows> team;
    Word unit;  // Its row, or its chunk of rows.
    Spot origin;
    typename S::Row row[rows] = {};
    Spot places[batch];
    In chunks[batch];
    Word held;  // The turn whose loads are in `chunks`.
    Sums sums[batch];
    bool is_first_row = true;

public:
    OPDSL_DEVICE explicit RowWalk(const typename K::Arguments& given)
        : arguments(given), geometry(given.geometry), team(given.geometry) {}

    OPDSL_DEVICE void run(Word first, Word end) {
        OPDSL_ROLLED
        for (; first < end; first += team.rows) {
            unit = first + team.row;
            origin = located(Spot::start(arguments, unit < end), unit, arguments.outer, geometry.outer_rank);
            if constexpr (K::is_across_rows) origin.template cut<S::anchor, S::anchor_bytes>(arguments);
            if constexpr (K::has_sums) {
                take_rows_in_turn();
            } else {
                if constexpr (K::is_resident) aim(origin, 0, geometry.length), start_loads(chunks, arguments, places);
                take_row();
            }
        }
    }

private:
    OPDSL_DEVICE bool is_split() const { return !K::is_resident && !K::has_sums && geometry.parts > 1; }
    OPDSL_DEVICE bool exists() const { return !origin.mask.is_empty(); }

    OPDSL_DEVICE void take_row() {
        Place<RowChunk, S::view_count> place = row_place();
        Inputs<typename S::RowInputs, RowChunk> inputs;
        inputs.start(arguments, place);
        inputs.complete(arguments);
        OPDSL_UNROLL
        for (int r = decltype(inputs)::aims ? -1 : 0; r < rows; ++r)
            inputs.pass(r < 0 ? 0 : r, [&](auto... in) { S::begin(row[r < 0 ? 0 : r], in...); }, r < 0);
        if constexpr (K::is_resident) complete_loads(chunks, arguments);
        held = ~Word(0);
        reduce<0>(typename K::Passes{});
    }

    OPDSL_DEVICE Place<RowChunk, S::view_count> row_place() const {
        Place<RowChunk, S::view_count> place = {{}, {origin.mask.bits & Mask<RowChunk>::all}, origin.has_neighbours};
        place.move(origin.at, 1);
        return place;
    }

    // For partial sums, the innermost digit of a unit is a part, which takes every so many rows.
    OPDSL_DEVICE void take_rows_in_turn() {
        const Spot home = origin;
        const Word part = unit % geometry.sum_parts;
        const auto nth = [&](Word first) {
            Spot found = located(home, first + part, arguments.across, geometry.across_rank);
            if (first + part >= geometry.across) found.mask.bits = 0;
            return found;
        };
        In next[prefetches ? batch : 1] = {};
        if constexpr (prefetches) {
            OPDSL_UNROLL
            for (Sums& each : sums) each = {};
            aim(nth(0), 0, geometry.length), start_loads<Which::kept>(next, arguments, places);
        }
        OPDSL_ROLLED
        for (Word first = 0; first < geometry.across; first += geometry.sum_parts) {
            is_first_row = first == 0;
            if constexpr (prefetches) {
                OPDSL_UNROLL
                for (int k = 0; k < batch; ++k) chunks[k] = next[k];
                aim(nth(first + geometry.sum_parts), 0, geometry.length), start_loads<Which::kept>(next, arguments, places);
            }
            origin = nth(first);
            if constexpr (prefetches) aim(origin, 0, geometry.length), start_loads<Which::others>(chunks, arguments, places);
            take_row();
        }
        if constexpr (prefetches) {
            aim(home, 0, geometry.length);
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) sums[k].store(arguments, places[k]);
        }
    }

    // Finds this work-item's chunks among those of a row from `first` to `end`. For a scan, each wave takes
    // neighbouring chunks, and across rows each work-item does.
    OPDSL_DEVICE void aim(const Spot& from, Word first, Word end) {
        const int apart = !K::scans ? team.size : K::is_across_rows ? 1 : team.per_wave();
        const int lane = K::scans ? (team.lane & -apart) * batch + (team.lane & (apart - 1)) : team.lane;
        Word indices[batch];
        OPDSL_UNROLL
        for (int k = 0; k < batch; ++k) {
            const Word index = first + lane + k * apart;
            places[k] = from;
            if (index >= end) places[k].mask.bits = 0;
            indices[k] = !S::is_reversed ? index : index < end ? geometry.length - 1 - index : 0;
        }
        locate(places, indices, arguments.inner, geometry.inner_rank);
        if constexpr (!K::is_across_rows) {
            OPDSL_UNROLL
            for (Spot& place : places) place.template cut<S::anchor, S::anchor_bytes>(arguments);
        }
    }

    // Calls `visit` once for each batch of this work-item's chunks of the row.
    template <int Number, class F>
    OPDSL_DEVICE void sweep(F visit) {
        if constexpr (K::is_resident) {
            visit();
        } else {
            const Word turn = batch * team.size, first = part_index() * geometry.part_length;
            const Word end = geometry.length - first < geometry.part_length ? geometry.length : first + geometry.part_length;
            const bool is_backwards = alternates && Number % 2 && !is_split();
            OPDSL_ROLLED
            for (Word done = 0; done < geometry.turns; ++done) {
                const Word number = is_backwards ? geometry.turns - 1 - done : done;
                aim(origin, first + number * turn, end);
                fetch<Number>(number);
                visit();
            }
        }
    }

    // The first sweep leaves a row as near as it can: the last batch in registers, and the first ones in
    // shared memory.
    template <int Number>
    OPDSL_DEVICE void fetch(Word number) {
        const bool is_held = (Number > 0 || repeats) && number == held;
        const bool is_stashed = stashes && number < Word(geometry.stashed);
        const bool loads = !is_held && !(Number > 0 && is_stashed);
        if (loads) start_loads<Which::kept>(chunks, arguments, places);
        start_loads<Which::others>(chunks, arguments, places);
        if (loads) complete_loads<Which::kept>(chunks, arguments);
        complete_loads<Which::others>(chunks, arguments);
        held = number;
        if constexpr (stashes) {
            if (!is_stashed || is_held) return;
            char* const memory = shared_memory() + 2 * geometry.board_bytes;
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k)
                chunks[k].template stash<Number == 0>(memory + (number * batch + k) * geometry.threads * In::kept_bytes, geometry.threads);
        }
    }

    // `evaluate(k, element, is_aiming)` runs one function of `S`.
    template <class F>
    OPDSL_DEVICE void aim_gathers([[maybe_unused]] F evaluate) {
        if constexpr (In::aims) {
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) evaluate(k, 0, true);
        }
    }

    // Gives `function` the references that `fill` passes on, after `S::terms` has set them.
    template <int Number, class Fill>
    OPDSL_DEVICE void find_terms(int k, int element, bool is_aiming, Fill fill) {
        const auto with_inputs = [&](auto... in) {
            fill([&](auto&... term) { S::terms(Pass<Number>{}, row[element % rows], in..., term...); });
        };
        chunks[k].pass(element, with_inputs, is_aiming);
    }

    OPDSL_DEVICE auto terms_of_row(int k) const {
        if constexpr (K::is_aligned || K::is_across_rows) return Whole{};
        else return places[k].mask;
    }

    template <int Number, int Round, class T>
    OPDSL_DEVICE void accumulate(T (&totals)[rows]) {
        sweep<Number>([&] {
            typename T::template Terms<along> terms;
            const auto evaluate = [&](int k, int element, bool is_aiming) {
                find_terms<Number>(k, element, is_aiming, [&](auto take) { terms.pass(element / rows, take); });
            };
            aim_gathers(evaluate);
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) {
                if (places[k].mask.is_empty()) continue;
                OPDSL_UNROLL
                for (int r = 0; r < rows; ++r) {
                    OPDSL_UNROLL
                    for (int i = 0; i < along; ++i) evaluate(k, r + i, false);
                    totals[r].template add<Round, K::is_resident>(terms, terms_of_row(k));
                }
            }
            if constexpr (S::stores_early && Number + 1 == last_pass && Round == 0) store_batch();
        });
        share<Round>(totals);
    }

    template <int Round, class T>
    OPDSL_DEVICE void share(T (&totals)[rows]) {
        using All = Together<T, rows>;
        if constexpr (rows > 1 && T::is_plain && sizeof(All) <= All::most_bytes) {
            All all;
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) all.totals[r] = totals[r];
            all = team.template reduce<All>(all);
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) totals[r] = all.totals[r];
        } else {
            OPDSL_UNROLL
            for (T& total : totals) total.template share<Round, K::is_resident>(team);
        }
    }

    // Where a workgroup leaves a state for the next launch.
    OPDSL_DEVICE char* partial(int pass, int part, int r) const {
        return geometry.scratch + (((u64(pass) * geometry.parts + part) * geometry.units + unit) * rows + r) * state_bytes<S>;
    }

    template <class T>
    OPDSL_DEVICE void leave(int pass, const T (&states)[rows]) const {
        if (team.lane > 0 || !exists()) return;
        OPDSL_UNROLL
        for (int r = 0; r < rows; ++r) write_state(partial(pass, part_index(), r), states[r]);
    }

    template <int Number, class T, class... Later>
    OPDSL_DEVICE void reduce(List<T, Later...>) {
        T totals[rows];
        if constexpr (T::repeats) {
            totals[0].open(team, shared_memory() + 2 * geometry.board_bytes);
            accumulate<Number, 0>(totals);
            while (team.any_in_step(totals[0].asks_again())) accumulate<Number, 1>(totals);
        } else if (!is_split() || Number == geometry.pass) {
            accumulate<Number, 0>(totals);
            if constexpr (T::template rounds<K::is_resident> > 1) accumulate<Number, 1>(totals);
            if (is_split()) return leave(Number, totals);
        } else {
            OPDSL_ROLLED
            for (int part = team.lane; part < geometry.parts && exists(); part += team.size) {
                OPDSL_UNROLL
                for (int r = 0; r < rows; ++r) totals[r].merge(read_state<T>(partial(Number, part, r)));
            }
            share<0>(totals);
        }
        OPDSL_UNROLL
        for (int r = 0; r < rows; ++r)
            totals[r].close(geometry.length == 0, [&](const auto&... total) { S::finish(Pass<Number>{}, row[r], total...); });
        reduce<Number + 1>(List<Later...>{});
    }

    template <int>
    OPDSL_DEVICE void reduce(List<>) {
        if constexpr (S::collective == Collective::selects) {
            select();
        } else {
            const bool is_last_launch = !K::scans || !is_split() || geometry.pass > last_pass;
            if (S::RowOutputs::size > 0 && is_last_launch && team.lane == 0 && part_index() == 0 && exists()) summarise();
            if constexpr (K::scans) scan(is_last_launch);
            else if constexpr (K::stores_last) sweep<last_pass>([&] { store_batch(); });
        }
    }

    OPDSL_DEVICE void summarise() {
        if constexpr (S::RowOutputs::size > 0) {
            Outputs<typename S::RowOutputs, RowChunk> outputs;
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) outputs.pass(r, [&](auto&... out) { S::summarise(row[r], out...); });
            outputs.store(arguments, row_place());
        }
    }

    // `before` and `after` give the state of the scans at each element.
    template <class F>
    OPDSL_DEVICE void store_batch(F states) {
        Outputs<typename S::Outputs, C> outputs;
        Sums terms;
        const auto evaluate = [&](int k, int element, const Running& before, const Running& after, bool is_aiming) {
            const auto with_inputs = [&](auto... in) {
                before.pass(after, [&](auto... scanned) {
                    outputs.pass(element, [&](auto&... out) {
                        terms.pass(element, [&](auto&... term) { S::compute(row[element % rows], in..., scanned..., out..., term...); });
                    });
                });
            };
            chunks[k].pass(element, with_inputs, is_aiming);
        };
        aim_gathers([&](int k, int element, bool) { evaluate(k, element, {}, {}, true); });
        OPDSL_UNROLL
        for (int k = 0; k < batch; ++k) {
            if (places[k].mask.is_empty()) continue;
            OPDSL_UNROLL
            for (int i = 0; i < width; ++i) {
                const int element = in_order(i);
                const Both<Running, Running> around = states(k, element);
                evaluate(k, element, around.first, around.second, false);
            }
            outputs.store(arguments, places[k]);
            if constexpr (prefetches) sums[k].accumulate(terms);
            else terms.store(arguments, places[k], is_first_row);
        }
    }

    OPDSL_DEVICE void store_batch() {
        store_batch([](int, int) { return Both<Running, Running>{}; });
    }

    OPDSL_DEVICE static int in_order(int i) { return S::is_reversed && !K::is_across_rows ? width - 1 - i : i; }

    // Without `stores`, it only leaves the total of this part of the row.
    OPDSL_DEVICE void scan(bool stores) {
        Running carry[rows];
        for (int part = 0; stores && part < part_index() && exists(); ++part) {
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) carry[r] = carry[r].then(read_state<Running>(partial(last_pass, part, r)));
        }
        sweep<last_pass>([&] {
            typename Running::Terms terms[batch][width];
            const auto evaluate = [&](int k, int element, bool is_aiming) {
                find_terms<last_pass>(k, element, is_aiming, [&](auto take) { terms[k][element].pass(take); });
            };
            const auto with = [&](const Running& state, int k, int element) {
                return places[k].mask.has(element) ? state.with(terms[k][element]) : state;
            };
            aim_gathers(evaluate);
            // A run is what a work-item has of one row without a gap: a chunk, or else an element of each.
            constexpr int runs = rows > 1 || K::is_across_rows ? rows : batch, length = batch * width / runs;
            Running before[runs], wave;
            OPDSL_UNROLL
            for (int run = 0; run < runs; ++run) {
                Running total;
                OPDSL_UNROLL
                for (int i = 0; i < length; ++i) {
                    const int k = K::is_across_rows ? i : run, element = K::is_across_rows ? run : in_order(i);
                    evaluate(k, element, false);
                    total = with(total, k, element);
                }
                before[run] = team.scan_wave(total);
                if constexpr (K::is_across_rows) before[run] = team.scan_waves(total, carry[run]).then(before[run]);
                else before[run] = wave.then(before[run]), wave = wave.then(total);
            }
            if constexpr (!K::is_across_rows) {
                const Running earlier = team.scan_waves(wave, carry[0]);
                OPDSL_UNROLL
                for (Running& each : before) each = earlier.then(each);
            }
            if (!stores) return;
            store_batch([&](int k, int element) {
                Running& state = before[K::is_across_rows ? element : k];
                const Running previous = state;
                return Both<Running, Running>{previous, state = with(state, k, element)};
            });
        });
        if (!stores) leave(last_pass, carry);
    }

    OPDSL_DEVICE void select() {
        const auto evaluate = [&](int k, int element, bool is_aiming, Both<typename S::Selected, i64>& term) {
            find_terms<last_pass>(k, element, is_aiming, [&](auto take) { take(term); });
        };
        const auto fill = [&](int k, auto& terms) {
            OPDSL_UNROLL
            for (int i = 0; i < width; ++i) evaluate(k, i, false, terms[i]);
        };
        TopK<S, K, decltype(team), decltype(row_place())>(arguments, team, row_place(), unit).run([&](auto visit) {
            sweep<last_pass>([&] {
                Both<typename S::Selected, i64> unused;
                aim_gathers([&](int k, int element, bool) { evaluate(k, element, true, unused); });
                visit([&](int k) { return places[k].mask; }, fill);
            });
        });
    }
};

}  // namespace opdsl
