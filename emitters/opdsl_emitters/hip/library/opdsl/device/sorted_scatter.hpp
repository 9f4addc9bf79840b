// Adds terms into the elements that they name, in a fixed order. A sort has put their positions into runs,
// one for each key, and `S::terms` gives the term at a position.
//
// The sorted list is cut into spans of one length. A work-item takes one chunk of columns of the runs that
// start in its span, and follows the last into the next span. Only a run that reaches the end of that too is
// shared: each span that ends within it leaves a partial sum, and later launches add those up, as a tree.
#pragma once

#include "sort.hpp"

namespace opdsl {

// A chunk is a vector, or columns that lie far apart if it is strided, or else a single element.
template <class S, Variant V>
struct SpanShape {
    using Word = typename Shape<S, V>::Word;
    using Arguments = typename Shape<S, V>::Arguments;
    static constexpr int each = registers<Chunk<Word, 1>>(typename S::Inputs{});
    static constexpr int width = V == Variant::aligned   ? clamped(S::width, 1, 8)
                                 : V == Variant::strided ? (each <= 2 ? 8 : 4)
                                                         : 1;
    using C = Chunk<Word, width, V == Variant::aligned ? Lie::declared : Lie::apart>;
    static constexpr int loaded = registers<C>(typename S::Inputs{});
    static constexpr int batch = V == Variant::strided || V == Variant::wide || loaded > 12 ? 2
                                 : width == 1 && loaded <= 3 ? 8 : 4;
};

// A chunk of the target. One that is not a vector has a register for each element, so that no load waits.
template <class T, class C>
struct Updated {
    static constexpr int count = C::is_aligned ? 1 : C::width, length = C::width / count;
    Pack<T, length> before[count] = {};

    OPDSL_DEVICE void load(const Strip<C>& strip, const char* at) {
        OPDSL_UNROLL
        for (int i = 0; i < count; ++i) {
            if (count == 1 || strip.mask.has(i)) before[i].load(at + strip.distance(i));
        }
    }

    // `value` takes the number of an element, and what was loaded for it.
    template <class F>
    OPDSL_DEVICE void store(const Strip<C>& strip, char* at, F value) const {
        OPDSL_UNROLL
        for (int i = 0; i < count; ++i) {
            const auto after = Pack<T, length>::of([&](int j) { return value(i + j, before[i].value(j)); });
            if (count == 1 || strip.mask.has(i)) after.store(at + strip.distance(i));
        }
    }
};

template <class S, class K>
class SpanWalk {
    using Word = typename K::Word;
    using Entry = Candidate<Word, Word>;
    using Spot = Place<typename K::C, S::view_count>;
    using In = Inputs<typename S::Inputs, typename K::C>;
    using Target = typename S::Target;
    using Where = Addressing<Target>;
    using T = typename Target::Element;
    using Columns = Updated<T, typename K::C>;
    static constexpr int width = K::width, batch = K::batch;
    static constexpr bool adds = Target::update == Update::add;  // Or else the target is known to hold 0.

    struct Batch { Entry at[batch]; };
    struct Total { Compute<T> at[width]; };

    const typename K::Arguments& arguments;
    const SpanStep& step;
    const Word count = Word(step.count), length = Word(step.length);
    Word unit, span;
    Spot origin;
    const char* list;
    Strip<typename K::C> strip;  // Of the target, which has this address where the key is 1.
    char* target;
    Word previous_key, last_key, next_key;  // At the ends of its own span and of those around it.
    Total total = nothing();

public:
    OPDSL_DEVICE explicit SpanWalk(const WithStep<typename K::Arguments, SpanStep>& given)
        : arguments(given.stage), step(given.step) {}

    // Neighbours take neighbouring columns. Those go through all spans first, for the cache's sake.
    OPDSL_DEVICE void run(Word number) {
        const Word line = number / Word(step.abreast), strip_number = line / Word(step.spans);
        span = line - strip_number * Word(step.spans);
        unit = strip_number * Word(step.abreast) + (number - line * Word(step.abreast));
        if (unit >= Word(step.units)) return;
        origin = located(Spot::start(arguments, true), unit, arguments.outer, arguments.geometry.outer_rank);
        origin.clip(arguments.geometry);
        strip = Where::template strip<typename K::C>(arguments, origin);
        if (strip.mask.is_empty()) return;
        target = Where::address(arguments, strip);
        const Word row = origin.at[S::Keys::view] / Word(sizeof(i64)) / count;
        list = step.sorted + u64(row) * step.pitch * sizeof(Entry);
        previous_key = span ? key_at_end(span - 1) : 0, last_key = key_at_end(span);
        next_key = key_at_end(span + 1);
        if (step.stride == 0) add_terms();
        else if (is_shared()) add_partial_sums();
    }

private:
    OPDSL_DEVICE bool is_shared() const {
        return last_key && (last_key == previous_key || last_key == next_key);
    }

    OPDSL_DEVICE Word key_at_end(Word number) const {
        const Word at = (number + 1) * length - 1;
        return at < count ? read_state<Entry>(list + u64(at) * sizeof(Entry)).key : 0;
    }

    // A list is padded to whole batches, with keys of 0.
    OPDSL_DEVICE Batch entries_from(Word at) const {
        return at < count ? read_state<Batch>(list + u64(at) * sizeof(Entry)) : Batch();
    }

    OPDSL_DEVICE char* partial_sum(Word number) const {
        return step.partial_sums + (u64(number) * step.units + unit) * sizeof(Total);
    }

    // -0 is what changes no sum.
    OPDSL_DEVICE static Total nothing() {
        Total none = {};
        if constexpr (adds && is_float<Compute<T>>) {
            OPDSL_UNROLL
            for (Compute<T>& each : none.at) each = -Compute<T>(0);
        }
        return none;
    }

    OPDSL_DEVICE char* element_of(Word key) const {
        const auto subscripts = Where::template subscripts<typename K::C>(arguments);
        char* at = target;
        Word flat = key - 1;
        OPDSL_UNROLL
        for (int i = Where::computed - 1; i > 0; --i) {
            const Word extent = Word(subscripts.extents[i]), rest = flat / extent;
            at += i64(flat - rest * extent) * subscripts.strides[i], flat = rest;
        }
        return at + i64(flat) * subscripts.strides[0];
    }

    OPDSL_DEVICE void finish(char* at, const Columns& columns) {
        columns.store(strip, at, [&](int i, Compute<T> before) {
            return adds ? add(before, total.at[i]) : total.at[i];
        });
        total = nothing();
    }

    OPDSL_DEVICE void add_terms() {
        const Word end = (span + 1) * length, shared = is_shared() ? last_key : 0;
        // Keys fall along the list. These bounds leave out 0, and a run that another work-item follows.
        Word lowest = 1, highest = (previous_key == last_key ? 0 : previous_key) - 1;
        Batch next = entries_from(span * length);
        OPDSL_ROLLED
        for (Word at = span * length; next.at[0].key >= lowest; at += batch) {
            const Batch own = next;
            next = entries_from(at + batch);
            const auto key = [&](int k) { return k < batch ? own.at[k].key : next.at[0].key; };

            Spot places[batch];
            Word positions[batch];
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) {
                const bool is_taken = lowest <= key(k) && key(k) <= highest;
                places[k] = origin, positions[k] = is_taken ? Word(own.at[k].position()) : 0;
                if (!is_taken) places[k].mask.bits = 0;
                else if (K::C::is_aligned || width == 1) places[k].mask.bits = origin.mask.all;
            }
            locate(places, positions, arguments.inner, arguments.geometry.inner_rank);
            In inputs[batch];
            start_loads(inputs, arguments, places);

            bool ends_run[batch];
            Columns before[batch];
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) {
                ends_run[k] = key(k) != key(k + 1) && key(k) != shared && places[k].mask.bits;
                if (adds && ends_run[k]) before[k].load(strip, element_of(key(k)));
            }
            complete_loads(inputs, arguments);
            OPDSL_UNROLL
            for (int k = 0; k < (In::aims ? batch : 0); ++k) term(inputs[k], 0, true);
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) {
                if (places[k].mask.is_empty()) continue;
                OPDSL_UNROLL
                for (int i = 0; i < width; ++i) total.at[i] = add(total.at[i], term(inputs[k], i, false));
                if (ends_run[k]) finish(element_of(key(k)), before[k]);
            }
            if (at + batch != end) continue;
            if (last_key == next_key) break;
            lowest = last_key;
        }
        if (shared) write_state(partial_sum(span), total);
    }

    OPDSL_DEVICE static Compute<T> term(In& inputs, int element, bool is_aiming) {
        Compute<T> found;
        inputs.pass(element, [&](auto... in) { S::terms(in..., found); }, is_aiming);
        return found;
    }

    // One level of the tree. Within each group of spans, the first that a run has takes in every so many of
    // the others, in which the level before has left its sums.
    OPDSL_DEVICE void add_partial_sums() {
        const Word stride = Word(step.stride), group = Word(step.group), spans = Word(step.spans);
        if (last_key == previous_key && span % group != 0) return;
        const Word end = min(Word(span - span % group + group), spans);
        total = read_state<Total>(partial_sum(span));
        bool goes_on = true;
        OPDSL_ROLLED
        for (Word at = span - span % stride + stride; goes_on && at < end; at += batch * stride) {
            Word keys[batch] = {};
            Total others[batch] = {};
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) {
                const Word other = at + k * stride;
                if (other < end)
                    keys[k] = key_at_end(other), others[k] = read_state<Total>(partial_sum(other));
            }
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) {
                goes_on = keys[k] == last_key;
                OPDSL_UNROLL
                for (int i = 0; i < width; ++i)
                    total.at[i] = goes_on ? add(total.at[i], others[k].at[i]) : total.at[i];
            }
        }
        if (!step.is_root) return write_state(partial_sum(span), total);
        Columns before;
        if (adds) before.load(strip, element_of(last_key));
        finish(element_of(last_key), before);
    }
};

template <class S, class K>
OPDSL_KERNEL(span_threads) span_kernel(OPDSL_BY_VALUE(WithStep<typename K::Arguments, SpanStep>) given) {
    using Word = typename K::Word;
    await_earlier_kernels();
    const auto& geometry = given.stage.geometry;
    const Word first = block_index() * geometry.units_per_block;
    const Word end = min(Word(first + geometry.units_per_block), geometry.units);
    OPDSL_ROLLED
    for (Word number = first + thread_index(); number < end; number += span_threads)
        SpanWalk<S, K>(given).run(number);
}

template <class S, Variant V>
Kernel describe_span_kernel() {
    using K = SpanShape<S, V>;
    Kernel kernel = {};
    kernel.function = reinterpret_cast<const void*>(&span_kernel<S, K>), kernel.variant = V;
    kernel.width = K::width, kernel.batch = K::batch, kernel.max_threads = span_threads;
    kernel.is_across_rows = true, kernel.may_start_early = may_start_early;
    kernel.argument_bytes = sizeof(typename K::Arguments);
    return kernel;
}

// Gives a stage that has no kernels yet those of these variants, and those that sort its keys.
template <class S, Variant... Variants>
Stage with_span_kernels(Stage stage) {
    ((stage.kernels[int(Variants)] = describe_span_kernel<S, Variants>()), ...);
    stage.sort[0] = reinterpret_cast<const void*>(&sort_keys_kernel<S, u32>);
    stage.sort[1] = reinterpret_cast<const void*>(&sort_keys_kernel<S, u64>);
    return stage;
}

}  // namespace opdsl
