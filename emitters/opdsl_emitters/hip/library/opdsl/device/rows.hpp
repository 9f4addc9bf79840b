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

    OPDSL_DEVICE static Together identity() { return {}; }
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
    static constexpr int rows = K::rows, along = width / rows;
    using RowChunk = Choose<K::is_across_rows, C, Chunk<Word, 1, true>>;
    using Spot = Place<C, S::view_count>;
    using In = Inputs<typename S::Inputs, C>;
    using Sums = Outputs<typename S::Sums, C>;
    static constexpr bool repeats = S::collective == Collective::repeats, selects = S::collective == Collective::selects;
    static constexpr bool stashes = !K::is_resident && (repeats || (K::sweeps > 1 && !selects && !K::scans));
    static constexpr bool may_split = !K::is_resident || K::has_sums;
    // Unless they come as vectors, the weights for a whole batch would take too many registers.
    static constexpr Which early = K::is_aligned || K::is_across_rows || K::scans || selects ? Which::all : Which::kept;
    using RowInputs = Inputs<typename S::RowInputs, RowChunk>;

    const typename K::Arguments& arguments;
    const Geometry<Word>& geometry;
    Team<(!K::is_aligned && C::has_vectors) || K::is_across_rows> team;
    Word unit;  // The number of its row, or of its chunk of rows.
    Spot origin;
    typename S::Row row[rows] = {};
    Spot places[batch];
    In chunks[batch];
    Word held;  // The turn whose loads are in `chunks`.
    Sums sums[batch];

public:
    OPDSL_DEVICE explicit RowWalk(const typename K::Arguments& given)
        : arguments(given), geometry(given.geometry), team(given.geometry) {}

    OPDSL_DEVICE void run(Word first, Word end) {
        OPDSL_ROLLED
        for (; first < end; first += geometry.teams) {
            unit = first + team.row;
            origin = located(Spot::start(arguments, unit < end), unit, arguments.outer, geometry.outer_rank);
            if constexpr (K::is_across_rows) peel(origin), origin.clip(geometry);
            if constexpr (K::has_sums) {
                take_rows_in_turn();
            } else {
                RowInputs inputs[1];
                if constexpr (K::is_resident) aim(origin, 0, geometry.length), start_loads<early>(chunks, arguments, places);
                inputs[0].start(arguments, row_place(origin));
                take_row(inputs);
            }
        }
    }

private:
    OPDSL_DEVICE bool is_split() const { return may_split && geometry.parts > 1; }
    OPDSL_DEVICE bool exists() const { return !origin.mask.is_empty(); }
    OPDSL_DEVICE void peel(Spot& place) const { place.template peel<S::anchor, S::anchor_bytes>(arguments); }

    // The part of each row that this workgroup takes, and its chunks.
    OPDSL_DEVICE int part() const { return may_split ? geometry.first_part + part_index() : 0; }
    OPDSL_DEVICE Word part_start() const { return part() * geometry.part_length; }
    OPDSL_DEVICE Word part_end() const {
        const Word left = geometry.length - part_start();
        return part_start() + (left < geometry.part_length ? left : geometry.part_length);
    }

    OPDSL_DEVICE void take_row(RowInputs (&inputs)[1]) {
        const Place<RowChunk, S::view_count> place[] = {row_place(origin)};
        complete_loads(inputs, arguments, place);
        OPDSL_UNROLL
        for (int r = RowInputs::aims ? -1 : 0; r < rows; ++r)
            inputs[0].pass(max(r, 0), [&](auto... in) { S::begin(row[max(r, 0)], in...); }, r < 0);
        if constexpr (K::is_resident) complete_loads<early>(chunks, arguments, places);
        held = ~Word(0);
        reduce<0>(typename K::Passes{});
    }

    OPDSL_DEVICE static Place<RowChunk, S::view_count> row_place(const Spot& of) {
        Place<RowChunk, S::view_count> place = {{}, {of.mask.bits & Mask<RowChunk>::all}, of.margin};
        place.move(of.at, 1);
        return place;
    }

    // For partial sums, the innermost digit of a unit says which rows it takes: every so many from there on.
    // It asks for the next while it works on one.
    OPDSL_DEVICE void take_rows_in_turn() {
        const Spot home = origin;
        const Word turn = geometry.sum_parts, own = unit % turn, first_row = unit / turn * geometry.across;
        Spot coming;
        In next[batch] = {};
        RowInputs next_inputs[1] = {};
        const auto ask_for = [&](Word number) {
            coming = located(home, number, arguments.across, geometry.across_rank);
            if (number >= geometry.across) coming.mask.bits = 0;
            aim(coming, part_start(), part_end());
            start_loads<Which::kept>(next, arguments, places);
            next_inputs[0].start(arguments, row_place(coming));
        };
        OPDSL_UNROLL
        for (Sums& each : sums) each = {};
        ask_for(own);
        OPDSL_ROLLED
        for (Word done = 0; done < geometry.across; done += turn) {
            RowInputs inputs[] = {next_inputs[0]};
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) chunks[k] = next[k];
            origin = coming, unit = first_row + done + own;
            ask_for(done + own + turn);
            aim(origin, part_start(), part_end());
            if constexpr (early == Which::all) start_loads<Which::others>(chunks, arguments, places);
            take_row(inputs);
        }
        if (is_split() && (geometry.is_merging || geometry.pass != last_pass - S::stores_early)) return;
        aim(home, part_start(), part_end());
        OPDSL_UNROLL
        for (int k = 0; k < batch; ++k) sums[k].store(arguments, places[k]);
    }

    // Finds this work-item's chunks among those of a row from `first` to `end`. For a scan, each wave takes
    // neighbouring chunks, and across rows each work-item does.
    OPDSL_DEVICE void aim(Spot from, Word first, Word end) {
        constexpr bool peels_once = S::inner_rank == 1;
        if constexpr (!K::is_across_rows && peels_once) peel(from);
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
            for (Spot& place : places) {
                if constexpr (!peels_once) peel(place);
                place.clip(geometry);
            }
        }
    }

    // Calls `visit` once for each batch of this work-item's chunks of the row.
    template <int Number, class F>
    OPDSL_DEVICE void sweep(F visit) {
        if constexpr (K::is_resident) {
            visit();
        } else {
            const Word turn = batch * team.size, first = part_start(), end = part_end();
            // Every other sweep runs backwards, to begin with what is nearest: registers, and then the cache.
            const bool is_backwards = Number > 0 && !K::scans && held == geometry.turns - 1;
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
        const bool is_held = Number > 0 && number == held;
        const bool is_stashed = stashes && number < Word(geometry.stashed);
        const bool loads = !is_held && !(Number > 0 && is_stashed);
        if (loads) start_loads<Which::kept>(chunks, arguments, places);
        if constexpr (early == Which::all) start_loads<Which::others>(chunks, arguments, places);
        if (loads) complete_loads<Which::kept>(chunks, arguments, places);
        if constexpr (early == Which::all) complete_loads<Which::others>(chunks, arguments, places);
        held = number;
        if constexpr (stashes) {
            if (!is_stashed || is_held) return;
            char* const memory = shared_memory() + 2 * geometry.board_bytes + repeats * geometry.threads * histogram_bytes;
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k)
                chunks[k].template stash<Number == 0>(memory + (number * batch + k) * geometry.threads * In::kept_bytes, geometry.threads);
        }
    }

    // False if this chunk has no elements.
    OPDSL_DEVICE bool take_up(int k) {
        if (places[k].mask.is_empty()) return false;
        if constexpr (early != Which::all) {
            chunks[k].template start<Which::others>(arguments, places[k]);
            chunks[k].template complete<Which::others>(arguments, places + k);
        }
        return true;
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

    // Only a whole row that is at hand can be swept twice for nothing.
    static constexpr bool is_at_hand = !may_split;

    template <int Number, int Round, class T>
    OPDSL_DEVICE void accumulate(T (&totals)[rows]) {
        // Reducers that do much for each `add` take a column's whole batch at once.
        constexpr bool takes_batch = K::is_across_rows && !T::is_plain && S::inner_rank == 1 && !S::is_reversed;
        sweep<Number + Round>([&] {
            typename T::template Terms<takes_batch ? batch : along> terms;
            const auto evaluate = [&](int k, int element, bool is_aiming) {
                const int slot = takes_batch ? k : element / rows;
                find_terms<Number>(k, element, is_aiming, [&](auto take) { terms.pass(slot, take); });
            };
            const auto add = [&](int r, auto mask) { totals[r].template add<Round, is_at_hand>(terms, mask); };
            aim_gathers(evaluate);
            if constexpr (takes_batch) {
                Mask<Chunk<Word, batch, false>> present = {0};
                OPDSL_UNROLL
                for (int k = 0; k < batch; ++k) present.bits |= u32(!places[k].mask.is_empty()) << k;
                OPDSL_UNROLL
                for (int r = 0; r < rows; ++r) {
                    if (present.is_empty()) break;
                    OPDSL_UNROLL
                    for (int k = 0; k < batch; ++k) evaluate(k, r, false);
                    add(r, present);
                }
            } else {
                OPDSL_UNROLL
                for (int k = 0; k < batch; ++k) {
                    if (!take_up(k)) continue;
                    OPDSL_UNROLL
                    for (int r = 0; r < rows; ++r) {
                        OPDSL_UNROLL
                        for (int i = 0; i < along; ++i) evaluate(k, r + i, false);
                        if constexpr (K::is_aligned || K::is_across_rows) add(r, Whole{});
                        else add(r, places[k].mask);
                    }
                }
            }
            if constexpr (S::stores_early && Number + 1 == last_pass && Round == 0) store_batch();
        });
        share<Round>(totals);
    }

    template <int Round, class T>
    OPDSL_DEVICE void share(T (&totals)[rows]) {
        using All = Together<T, rows>;
        if constexpr (T::is_plain && sizeof(All) <= All::most_bytes) {
            All all;
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) all.totals[r] = totals[r];
            all = team.template reduce<All>(all);
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) totals[r] = all.totals[r];
        } else {
            OPDSL_UNROLL
            for (T& total : totals) total.template share<Round, is_at_hand>(team);
        }
    }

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

    template <int Number, class T, class... Later>
    OPDSL_DEVICE void reduce(List<T, Later...>) {
        T totals[rows];
        if constexpr (T::repeats) {
            totals[0].open(team, shared_memory() + 2 * geometry.board_bytes);
            accumulate<Number, 0>(totals);
            while (team.any_in_step(totals[0].asks_again())) accumulate<Number, 1>(totals);
        } else if (!is_split() || (Number == geometry.pass && !geometry.is_merging)) {
            accumulate<Number, 0>(totals);
            if constexpr (T::template rounds<is_at_hand> > 1) accumulate<Number, 1>(totals);
            if (is_split()) return leave(Number, part(), totals);
        } else if (Number < geometry.merged) {
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) {
                if (exists()) totals[r] = read_state<T>(partial(Number, geometry.parts, r));
            }
        } else {
            OPDSL_ROLLED
            for (int each = team.lane; each < geometry.parts && exists(); each += team.size) {
                OPDSL_UNROLL
                for (int r = 0; r < rows; ++r) totals[r].merge(read_state<T>(partial(Number, each, r)));
            }
            share<0>(totals);
            if (Number == geometry.pass) return leave(Number, geometry.parts, totals);
        }
        OPDSL_UNROLL
        for (int r = 0; r < rows; ++r)
            totals[r].close(geometry.length == 0, [&](const auto&... total) { S::finish(Pass<Number>{}, row[r], total...); });
        reduce<Number + 1>(List<Later...>{});
    }

    template <int>
    OPDSL_DEVICE void reduce(List<>) {
        if constexpr (selects) {
            if (team.lane == 0 && part() == 0 && exists() && !(may_split && geometry.is_merging)) summarise();
            select();
        } else {
            const bool is_last_launch = !K::scans || !is_split() || geometry.pass > last_pass;
            if (S::RowOutputs::size > 0 && is_last_launch && team.lane == 0 && part() == 0 && exists()) summarise();
            if constexpr (K::scans) scan(is_last_launch);
            else if constexpr (K::stores_last) sweep<last_pass>([&] { store_batch(); });
        }
    }

    OPDSL_DEVICE void summarise() {
        if constexpr (S::RowOutputs::size > 0) {
            Outputs<typename S::RowOutputs, RowChunk> outputs;
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) outputs.pass(r, [&](auto&... out) { S::summarise(row[r], out...); });
            outputs.store(arguments, row_place(origin));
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
            if (!take_up(k)) continue;
            OPDSL_UNROLL
            for (int i = 0; i < width; ++i) {
                const int element = in_order(i);
                const Both<Running, Running> around = states(k, element);
                evaluate(k, element, around.first, around.second, false);
            }
            outputs.store(arguments, places[k]);
            sums[k].accumulate(terms);
        }
    }

    OPDSL_DEVICE void store_batch() {
        store_batch([](int, int) { return Both<Running, Running>{}; });
    }

    OPDSL_DEVICE static int in_order(int i) { return S::is_reversed && !K::is_across_rows ? width - 1 - i : i; }

    using States = Abreast<Running, rows>;

    // The state at the start of this part of the row.
    OPDSL_DEVICE States earlier_parts() {
        States total, carry;
        const int each = (part() + team.size - 1) / team.size, end = min((team.lane + 1) * each, part());
        OPDSL_ROLLED
        for (int earlier = team.lane * each; earlier < end && exists(); ++earlier) {
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r)
                total.of[r] = total.of[r].then(read_state<Running>(partial(last_pass, earlier, r)));
        }
        team.scan_wave(total);
        team.scan_waves(total, carry);
        return carry;
    }

    // Without `stores`, it only leaves the total of this part of the row.
    OPDSL_DEVICE void scan(bool stores) {
        States carry = stores && is_split() ? earlier_parts() : States();
        // Alone on its columns, a work-item needs no totals before it stores.
        const bool is_alone = K::is_across_rows && team.size == 1 && stores;
        sweep<last_pass>([&] {
            typename Running::Terms terms[batch][width];
            const auto evaluate = [&](int k, int element, bool is_aiming) {
                find_terms<last_pass>(k, element, is_aiming, [&](auto take) { terms[k][element].pass(take); });
            };
            const auto append = [&](Running& state, int k, int element) {
                if (K::is_across_rows || places[k].mask.has(element)) state = state.with(terms[k][element]);
            };
            aim_gathers(evaluate);
            OPDSL_UNROLL
            for (int i = 0; i < batch * width; ++i) evaluate(i / width, i % width, false);

            // A run is what a work-item has of one row without a gap: a chunk, or else an element of each.
            constexpr int runs = K::is_across_rows ? rows : batch;
            Abreast<Running, runs> totals, before;
            if (!is_alone) {
                OPDSL_UNROLL
                for (int k = 0; k < batch; ++k) {
                    if (places[k].mask.is_empty()) continue;
                    OPDSL_UNROLL
                    for (int i = 0; i < width; ++i) append(totals.of[K::is_across_rows ? i : k], k, in_order(i));
                }
                before = team.scan_wave(totals);
            }
            if constexpr (K::is_across_rows) {
                before = is_alone ? carry : team.scan_waves(totals, carry).then(before);
            } else {
                States wave;
                OPDSL_UNROLL
                for (int k = 0; k < batch; ++k) {
                    before.of[k] = wave.of[0].then(before.of[k]);
                    wave.of[0] = wave.of[0].then(totals.of[k]);
                }
                const States earlier = team.scan_waves(wave, carry);
                OPDSL_UNROLL
                for (Running& each : before.of) each = earlier.of[0].then(each);
            }
            if (!stores) return;
            store_batch([&](int k, int element) {
                Running& state = before.of[K::is_across_rows ? element : k];
                const Running previous = state;
                append(state, k, element);
                return Both<Running, Running>{previous, state};
            });
            if constexpr (K::is_across_rows) carry = is_alone ? before : carry;
        });
        if (!stores) leave(last_pass, part(), carry.of);
    }

    OPDSL_DEVICE void select() {
        const auto evaluate = [&](int k, int element, bool is_aiming, Both<typename S::Selected, i64>& term) {
            find_terms<last_pass>(k, element, is_aiming, [&](auto take) { take(term); });
        };
        const auto fill = [&](int k, auto& terms) {
            OPDSL_UNROLL
            for (int i = 0; i < width; ++i) evaluate(k, i, false, terms[i]);
        };
        const auto place = row_place(origin);
        TopK<S, K, decltype(team), decltype(place)>(arguments, team, place, unit).run([&](auto is_one_batch, auto visit) {
            const auto offer = [&] {
                Both<typename S::Selected, i64> unused;
                aim_gathers([&](int k, int element, bool) { evaluate(k, element, true, unused); });
                visit([&](int k) { return places[k].mask; }, fill);
            };
            if constexpr (K::is_resident || !is_one_batch.value) sweep<last_pass>(offer);
            else aim(origin, 0, geometry.length), fetch<last_pass>(0), offer();
        });
    }
};

}  // namespace opdsl
