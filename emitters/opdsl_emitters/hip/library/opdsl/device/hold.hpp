// A work-item's hold on a row, or on a chunk of rows: what it knows of them, and how it stores their results.
#pragma once

#include "batch.hpp"

namespace opdsl {

template <class S, class K>
struct Hold {
    using Word = typename K::Word;
    using C = typename K::C;
    using Spot = Place<C, K::views>;
    using RowChunk =
        Choose<K::is_across_rows, C, Chunk<Word, 1, C::is_staged ? Lie::staged : Lie::declared>>;
    using Running = typename S::Running;
    static constexpr int rows = K::rows, last_pass = K::Passes::size;
    static constexpr bool may_split = K::may_split;

    const typename K::Arguments& arguments;
    const Geometry<Word>& geometry;
    typename K::Team team;
    Word unit;  // The number of its row, or of its chunk of rows.
    Spot origin;
    typename S::Row row[rows] = {};
    Outputs<typename S::Sums, C> sums[K::batch];

    OPDSL_DEVICE explicit Hold(const typename K::Arguments& given)
        : arguments(given), geometry(given.geometry), team(given.geometry) {}

    OPDSL_DEVICE bool exists() const { return !origin.mask.is_empty(); }
    OPDSL_DEVICE auto row_place() const { return origin.template as<RowChunk>(); }

    // Several workgroups may each take a part of the row.
    static constexpr bool splits = K::repeats ? K::pools : may_split;
    OPDSL_DEVICE bool is_split() const { return K::pools || (splits && geometry.parts > 1); }
    // The launch that stores a scan begins with the parts that were read last, which the cache may still have.
    OPDSL_DEVICE int part() const {
        const int number = may_split ? geometry.first_part + part_index() : 0;
        return K::scans && geometry.pass == last_pass + 1 ? geometry.parts - 1 - number : number;
    }
    OPDSL_DEVICE bool leads() const { return team.lane == 0 && part() == 0 && exists(); }

    // Only a sweep over tiles takes more than one turn.
    template <class T, class F>
    OPDSL_DEVICE bool take_turn(int, T&, F visit) const { return visit(), true; }

    // Where a workgroup leaves a state for a later launch. After those of the parts comes their total.
    OPDSL_DEVICE char* partial(int pass, int part, int r) const {
        const u64 slot = (u64(unit) * K::pass_count + pass) * (geometry.parts + 1) + part;
        return geometry.scratch + (slot * rows + r) * state_bytes<S>;
    }

    template <class T>
    OPDSL_DEVICE void leave(int pass, int part, const T (&states)[rows]) const {
        if (team.lane > 0 || !exists()) return;
        OPDSL_UNROLL
        for (int r = 0; r < rows; ++r) write_state(partial(pass, part, r), states[r]);
    }

    OPDSL_DEVICE void summarise() {
        if constexpr (S::RowOutputs::size > 0) {
            if (!leads()) return;
            Outputs<typename S::RowOutputs, RowChunk> outputs;
            OPDSL_UNROLL
            for (int r = 0; r < rows; ++r) outputs.pass(r, [&](auto&... out) { S::summarise(row[r], out...); });
            outputs.store(arguments, row_place());
        }
    }

    // `enter(k)` comes before each chunk that has elements. `states(k, element)` gives those of the scans before and
    // after an element.
    template <class B, class Enter, class F>
    OPDSL_DEVICE void store(B& given, Enter enter, F states) {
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
        given.template for_each_chunk<K::is_across_rows>(arguments, [&](int k) {
            enter(k);
            OPDSL_UNROLL
            for (int i = 0; i < B::width; ++i) {
                const int element = in_order(i, B::width);
                evaluate(k, element, states(k, element), false);
            }
            outputs.store(arguments, given.places[k]);
            if constexpr (K::has_sums) sums[k].accumulate(terms);
        });
        // Column by column, since all of a batch's results at once would take too many registers.
        if constexpr (K::transposes) {
            if (given.places[0].mask.is_empty()) return;
            OPDSL_UNROLL
            for (int column = 0; column < B::width; ++column) {
                const auto evaluate_chunk = [&](int k) { evaluate(k, column, {}, false); };
                outputs.template store_down<B::size>(arguments, given.places[0], column, evaluate_chunk);
            }
        }
    }

    template <class B, class Enter>
    OPDSL_DEVICE void store(B& given, Enter enter) {
        store(given, enter, [](int, int) { return Both<Running, Running>{}; });
    }
    template <class B> OPDSL_DEVICE void store(B& given) { store(given, [](int) {}); }

    // For a batch of one chunk, whose scans have `state(element)` before an element.
    template <class B, class F>
    OPDSL_DEVICE void store_scanned(B& given, F state) {
        store(given, [](int) {}, [&](int, int element) {
            const Running before = state(element);
            return Both<Running, Running>{before, append(state(element), given, element)};
        });
    }

    // Adds one element of a batch of one chunk to the state of the scans.
    template <class B>
    OPDSL_DEVICE Running append(Running& state, B& given, int element) const {
        typename Running::Terms terms;
        given.find_terms(Pass<last_pass>{}, row[element % rows], 0, element, false,
                         [&](auto take) { terms.pass(take); });
        return state = state.with(terms);
    }

    OPDSL_DEVICE static int in_order(int i, int width) {
        return S::is_reversed && !K::is_across_rows ? width - 1 - i : i;
    }
};

}  // namespace opdsl
