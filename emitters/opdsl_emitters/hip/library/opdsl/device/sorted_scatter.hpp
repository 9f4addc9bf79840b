// Adds terms into the elements that they name, in a fixed order. A sort has put their positions into runs,
// one for each key, and `S::terms` gives the term at a position.
//
// A workgroup has a section of the sorted list, and a work-item one chunk of columns of one span of that. It
// stores the sums of the runs within its span, and the workgroup then joins those that cross spans. A run at the
// seam between two sections leaves a partial sum on each side. A second launch adds those in the same way, with
// the seams for its list, and all of them in one section.
#pragma once

#include "sort.hpp"

namespace opdsl {

// A chunk of the target. One that is not a vector has a register for each element, so that no load waits.
template <class T, class C>
struct Updated {
    static constexpr int count = C::is_aligned ? 1 : C::width, length = C::width / count;
    static constexpr int registers = count * ((length * sizeof(T) + 3) / 4);
    Pack<T, length> before[count] = {};

    OPDSL_DEVICE void load(const Strip<C>& strip, char* at) {
        OPDSL_UNROLL
        for (int i = 0; i < count; ++i) {
            if (count == 1 || strip.mask.has(i)) before[i].load(strip.element(at, i));
        }
    }

    // `value` takes the number of an element, and what was loaded for it.
    template <class F>
    OPDSL_DEVICE void store(const Strip<C>& strip, char* at, F value) const {
        OPDSL_UNROLL
        for (int i = 0; i < count; ++i) {
            const auto after = Pack<T, length>::of([&](int j) { return value(i + j, before[i].value(j)); });
            if (count == 1 || strip.mask.has(i)) after.store(strip.element(at, i));
        }
    }
};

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
    static constexpr bool adds = S::Target::update == Update::add;  // Or else the target is known to hold 0.
    // The registers of a term that is under way: its inputs, its entry, and what the target holds.
    static constexpr int loaded =
        registers<C>(typename S::Inputs{}) + 3 + adds * Updated<typename S::Target::Element, C>::registers;
    // A long batch of costly terms would gain no speed, and take long to build.
    static constexpr bool is_costly = S::work > 8 || count_draws(typename S::Inputs{}) > 0;
    static constexpr bool is_light = V != Variant::strided && loaded <= 12 && !is_costly;
    static constexpr int batch = V == Variant::wide ? 1 : loaded > 24 ? 2 : is_light ? 8 : 4;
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
    static constexpr bool adds = K::adds;

    struct Batch { Entry at[batch]; };
    struct alignas(piece_bytes<sizeof(Compute<T>[width])>) Total { Compute<T> at[width]; };
    enum Side { before_seam, after_seam };

    const typename K::Arguments& arguments;
    const SpanStep& step;
    const Word count = Word(step.count), length = Word(step.length);
    const int thread = thread_index(), span = unsigned(thread) / step.abreast;
    Word unit, section;
    Spot origin;
    const char* list;
    Strip<typename K::C> strip;  // Of the target, which has this address where the key is 1.
    char* target;
    // Keys fall along the list, down to the 0 of skipped terms and of its end. That run is never stored.
    Word at_seam = 0;         // The key before its section,
    Word entering = 0;        // and that before its span.
    Word key = 0;             // That of the run which it is adding,
    Total total = nothing();  // and what it has of that run.

public:
    OPDSL_DEVICE explicit SpanWalk(const WithStep<typename K::Arguments, SpanStep>& given)
        : arguments(given.stage), step(given.step) {}

    // Neighbours take neighbouring columns. Those go through all sections first, for the cache's sake.
    OPDSL_DEVICE void run(Word task) {
        const Word strip_number = task / Word(step.sections);
        section = task - strip_number * Word(step.sections);
        unit = strip_number * step.abreast + (thread - span * step.abreast);
        find_columns();
        const bool has_span = span < step.spans && unit < Word(step.units) && !strip.mask.is_empty();
        const Word first_span = section * step.spans, first = (first_span + span) * length;
        await_earlier_kernels();
        if (has_span) {
            at_seam = key_before(first_span * length), key = entering = key_before(first);
            if (step.seams) add_seams(first);
            else add_terms(first);
        }
        const bool ends_entering = entering && key != entering;
        Columns before;
        if (adds && ends_entering && entering != at_seam) before.load(strip, element_of(entering));
        join_spans();
        if (has_span && span == step.spans - 1 && step.sections > 1) end_section();
        if (ends_entering) end_entering(before);
    }

private:
    // Shared memory has a work-item's sums of the runs that enter and leave its span, and the key of the second.
    OPDSL_DEVICE Total* heads() const { return reinterpret_cast<Total*>(shared_memory()); }
    OPDSL_DEVICE Total* tails() const { return heads() + step.threads; }
    OPDSL_DEVICE Word* tail_keys() const { return reinterpret_cast<Word*>(tails() + step.threads); }

    OPDSL_DEVICE void find_columns() {
        const Word existing = min(unit, Word(step.units - 1));
        origin = located(Spot::start(arguments, true), existing, arguments.outer, arguments.geometry.outer_rank);
        origin.clip_end(arguments.geometry);
        origin.mask.bits |= origin.mask.all >> 1;  // As the host has shown. It saves a test for each element.
        strip = Where::template strip<typename K::C>(arguments, origin);
        target = Where::address(arguments, strip);
        const Word row = origin.at[S::Keys::view] / Word(sizeof(i64)) / count;
        list = step.sorted + u64(row) * step.pitch * sizeof(Entry);
    }

    // Before a term, or else before a seam.
    OPDSL_DEVICE Word key_before(Word number) const {
        const Word at = number * Word(step.stride) - 1;
        return at < count ? read_state<Entry>(list + u64(at) * sizeof(Entry)).key : 0;
    }

    // A list is padded to whole batches, with keys of 0.
    OPDSL_DEVICE Batch entries_from(Word at) const {
        return at < count ? read_state<Batch>(list + u64(at) * sizeof(Entry)) : Batch();
    }

    OPDSL_DEVICE char* partial_sum(Word seam, Side side) const {
        const Word seams = Word(step.seams ? step.seams : step.sections);
        return step.partial_sums + ((u64(unit) * seams + seam) * 2 + side) * sizeof(Total);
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

    OPDSL_DEVICE void add_total(const Total& other) {
        OPDSL_UNROLL
        for (int i = 0; i < width; ++i) total.at[i] = add(total.at[i], other.at[i]);
    }

    OPDSL_DEVICE void add_shared_total(const Total& shared) {
        Total other;
        copy_state(other, shared), add_total(other);
    }

    OPDSL_DEVICE char* element_of(Word named) const {
        const auto subscripts = Where::template subscripts<typename K::C>(arguments);
        i64 positions[Where::computed];
        Word flat = named - 1;
        OPDSL_UNROLL
        for (int i = Where::computed - 1; i > 0; --i) {
            const Word extent = Word(subscripts.extents[i]), rest = flat / extent;
            positions[i] = i64(flat - rest * extent), flat = rest;
        }
        positions[0] = i64(flat);
        return subscripts.address(target, positions);
    }

    OPDSL_DEVICE void store(Word named, const Columns& columns) const {
        columns.store(strip, element_of(named), [&](int i, Compute<T> before) {
            return adds ? add(before, total.at[i]) : total.at[i];
        });
    }

    // Loads what `turn_to` will need to go on from one key to the other.
    OPDSL_DEVICE void prepare_turn(Word from, Word to, Columns& before) const {
        if (adds && from != to && from != entering) before.load(strip, element_of(from));
    }

    OPDSL_DEVICE void turn_to(Word next, const Columns& before) {
        if (next == key) return;
        if (key == entering) copy_state(heads()[thread], total);
        else store(key, before);
        key = next, total = nothing();
    }

    OPDSL_DEVICE void add_terms(Word first) {
        Batch next = entries_from(first);
        OPDSL_ROLLED
        for (Word at = first; at < first + length && (key | next.at[0].key); at += batch) {
            Spot places[batch];
            Word keys[batch], positions[batch];
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) {
                keys[k] = next.at[k].key, places[k] = origin;
                // To skip single elements costs more than to load a term that is not needed.
                positions[k] = min(Word(next.at[k].position()), Word(count - 1));
                if (K::C::is_aligned && !keys[k]) places[k].mask.bits = 0;
            }
            locate(places, positions, arguments.inner, arguments.geometry.inner_rank);
            In inputs[batch];
            start_loads(inputs, arguments, places);
            Columns before[batch];
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) prepare_turn(k ? keys[k - 1] : key, keys[k], before[k]);
            next = entries_from(at + batch);

            complete_loads(inputs, arguments);
            OPDSL_UNROLL
            for (int k = 0; k < (In::aims ? batch : 0); ++k) term(inputs[k], 0, true);
            OPDSL_UNROLL
            for (int k = 0; k < batch; ++k) {
                turn_to(keys[k], before[k]);
                OPDSL_UNROLL
                for (int i = 0; i < width; ++i) total.at[i] = add(total.at[i], term(inputs[k], i, false));
            }
        }
    }

    OPDSL_DEVICE static Compute<T> term(In& inputs, int element, bool is_aiming) {
        Compute<T> found;
        inputs.pass(element, [&](auto... in) { S::terms(in..., found); }, is_aiming);
        return found;
    }

    OPDSL_DEVICE void add_seams(Word first) {
        OPDSL_ROLLED
        for (Word seam = first; seam < min(Word(first + length), Word(step.seams)); ++seam) {
            const Word next = key_before(seam + 1);
            const auto sides = read_state<Both<Total, Total>>(partial_sum(seam, before_seam));
            Columns before;
            prepare_turn(key, next, before), turn_to(next, before);
            add_total(sides.first), add_total(sides.second);
        }
    }

    // Adds to each tail those of the earlier spans that have the same run, twice as many in each round.
    OPDSL_DEVICE void join_spans() {
        tail_keys()[thread] = key, copy_state(tails()[thread], total);
        barrier();
        OPDSL_ROLLED
        for (int apart = step.abreast; apart < step.spans * step.abreast; apart *= 2) {
            const bool goes_on = key && thread >= apart && tail_keys()[thread - apart] == key;
            if (goes_on) add_shared_total(tails()[thread - apart]);
            barrier();
            if (goes_on) copy_state(tails()[thread], total);
            barrier();
        }
    }

    OPDSL_DEVICE void end_section() const {
        write_state(partial_sum(section, before_seam), total);
        // A run through the whole section has all of its sum on that side.
        if (section && key == at_seam) write_state(partial_sum(section - 1, after_seam), nothing());
    }

    OPDSL_DEVICE void end_entering(const Columns& before) {
        copy_state(total, heads()[thread]);
        if (span) add_shared_total(tails()[thread - step.abreast]);
        if (entering == at_seam) write_state(partial_sum(section - 1, after_seam), total);
        else store(entering, before);
    }
};

template <class S, class K>
OPDSL_KERNEL(most_span_threads) span_kernel(OPDSL_BY_VALUE(WithStep<typename K::Arguments, SpanStep>) given) {
    using Word = typename K::Word;
    const Word task = part_index() * Word(given.step.blocks) + block_index();
    if (task < Word(given.step.tasks)) SpanWalk<S, K>(given).run(task);
}

template <class S, Variant V>
Kernel describe_span_kernel() {
    using K = SpanShape<S, V>;
    Kernel kernel = {};
    kernel.function = reinterpret_cast<const void*>(&span_kernel<S, K>), kernel.variant = V;
    kernel.width = K::width, kernel.batch = K::batch, kernel.max_threads = most_span_threads;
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
