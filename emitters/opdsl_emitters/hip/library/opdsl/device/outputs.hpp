// What a work-item holds of each output, for one chunk, and how it stores that.
#pragma once

#include "tallies.hpp"

namespace opdsl {

// What a scatter is given.
template <class T, int Count>
struct Scattered {
    T value;
    i64 positions[Count];
};

template <class O, class C>
struct Output {
    using T = typename O::Element;
    using Where = Addressing<O>;
    using Given = Choose<O::adds_f64, f64, Compute<T>>;
    using Plain = Choose<(O::members > 1), Members<Given, O::members>, Given>;
    using Value = Choose<(Where::computed > 0), Scattered<Given, Where::computed + !Where::computed>, Plain>;
    using Vector = Pack<T, C::width * O::members>;
    static constexpr bool adds = O::update == Update::add;
    static constexpr bool is_scattered_apart = Where::computed > 0 && (!C::is_aligned || O::positions_vary);

    Value values[C::width];

    template <class A, class P>
    OPDSL_DEVICE void store(const A& arguments, const P& place) const {
        const Strip<C> strip = Where::template strip<C>(arguments, place);
        [[maybe_unused]] char* at = Where::address(arguments, strip);
        if constexpr (way<O, C> == Way::staged) {
            if (Where::has_cells(strip)) store_staged(arguments, strip);
        } else if constexpr (way<O, C> == Way::down) {
            return;  // `store_down` takes it with the rest of its batch.
        } else if constexpr (is_tallied<O>) {
            const Tally<O> tally(arguments);
            if (tally.mirrors()) tally.add(arguments, strip, values);
            else for_each_element(arguments, strip, [&](char* element, T given) { tally.add(element, given); });
        } else if constexpr (is_scattered_apart) {
            store_each(arguments, strip);
        } else if constexpr (way<O, C> == Way::vector) {
            follow(arguments, 0, !strip.mask.is_empty(), at,
                   [&](char* first) { store_vector(start_of_vector<O, C>(first)); });
        } else if constexpr (way<O, C> == Way::any && !adds) {
            if (strip.mask.is_empty()) return;
            const Form form = form_of<O, C>(arguments, strip.mask.is_whole());
            if (may_be_apart<O, C> && !form.is_run()) store_each(arguments, strip);
            else if (form.is_aligned_run()) store_vector(at);
            else store_unaligned(at);
        } else {
            store_each(arguments, strip);
        }
    }

    // One column of neighbouring chunks, from `place` on. `evaluate(k)` sets its value for each.
    template <int Batch, class A, class P, class F>
    OPDSL_DEVICE void store_down(const A& arguments, const P& place, int column, F evaluate) const {
        if constexpr (way<O, C> == Way::down) {
            const Strip<C> strip = Where::template strip<C>(arguments, place);
            Given down[Batch];
            OPDSL_UNROLL
            for (int k = 0; k < Batch; ++k) evaluate(k), down[k] = values[column];
            char* const at = strip.element(Where::address(arguments, strip), column);
            if (!strip.mask.is_empty()) Pack<T, Batch>::of([&](int k) { return down[k]; }).store(at);
        }
    }

private:
    OPDSL_DEVICE Given value(int element, [[maybe_unused]] int member) const {
        if constexpr (Where::computed > 0) return values[element].value;
        else if constexpr (O::members > 1) return values[element].at[member];
        else return values[element];
    }

    OPDSL_DEVICE static Compute<T> sum(Compute<T> a, Given b) {
        if constexpr (same<T, b8>) return a || b;
        else if constexpr (O::adds_f64) return widen(narrow<T>(add(f64(a), b)));
        else return add(a, b);
    }

    // Gives `visit` an element's address after its computed positions, if it exists and they are in range.
    template <class A, class F>
    OPDSL_DEVICE void follow([[maybe_unused]] const A& arguments, [[maybe_unused]] int element, bool exists,
                             char* at, F visit) const {
        if constexpr (Where::computed > 0) {
            const auto subscripts = Where::template subscripts<C>(arguments);
            const auto& positions = values[element].positions;
            if (exists & subscripts.has(positions)) visit(subscripts.address(at, positions));
        } else if (exists) {
            visit(at);
        }
    }

    OPDSL_DEVICE void store_vector(char* at) const {
        Vector before = {};
        if (adds) before.load(at);
        Vector::of([&](int i) {
            const int element = i / O::members;
            const bool is_reversed = C::is_aligned && O::motion == Motion::reversed;
            const Given given = value(is_reversed ? C::width - 1 - element : element, i % O::members);
            return adds ? sum(before.value(i), given) : Compute<T>(given);
        }).template store<C::is_aligned>(at);
    }

    // Elements of two bytes go in pairs, but for one at each end if the pairs are out of step.
    OPDSL_DEVICE void store_unaligned(char* at) const {
        constexpr int count = C::width * O::members;
        const Vector vector = Vector::of([&](int i) { return value(i / O::members, i % O::members); });
        if constexpr (sizeof(T) != 2) {
            OPDSL_UNROLL
            for (int i = 0; i < count; ++i) write_element(at + i * sizeof(T), vector.element(i));
        } else if (low_bits(at) % 4 == 0) {
            OPDSL_UNROLL
            for (int i = 0; i < count / 2; ++i) write_element(at + 4 * i, vector.word(i));
        } else {
            write_element(at, vector.element(0)), write_element(at + 2 * (count - 1), vector.element(count - 1));
            OPDSL_UNROLL
            for (int i = 1; i < count / 2; ++i)
                write_element(at + 4 * i - 2, u32(vector.word(i - 1) >> 16 | vector.word(i) << 16));
        }
    }

    // Elements are rounded in pairs, which takes no longer than one does.
    template <class A>
    OPDSL_DEVICE void store_staged(const A& arguments, const Strip<C>& strip) const {
        constexpr int count = C::width * O::members;
        const auto put = [&](int i, auto bits) {
            Where::cell(arguments, strip, i / O::members, i % O::members) = bit_cast<Piece<sizeof(T)>>(bits);
        };
        const auto given = [&](int i) { return value(i / O::members, i % O::members); };
        constexpr int paired = sizeof(T) < 4 ? count / 2 * 2 : 0;
        if constexpr (paired > 0) {
            OPDSL_UNROLL
            for (int i = 0; i < paired; i += 2) {
                const auto pair = narrow_pair<T>(given(i), given(i + 1));
                put(i, Unsigned<sizeof(T)>(pair)), put(i + 1, Unsigned<sizeof(T)>(pair >> 8 * sizeof(T)));
            }
        }
        OPDSL_UNROLL
        for (int i = paired; i < count; ++i) put(i, narrow_low(given(i)));
    }

    template <class A>
    OPDSL_DEVICE void store_each(const A& arguments, const Strip<C>& strip) const {
        for_each_element(arguments, strip, [&](char* at, Given given) {
            write_element(at, narrow_low(adds ? sum(read_element<T>(at), given) : Compute<T>(given)));
        });
    }

    // A conversion of two leaves the first where a store wants it.
    OPDSL_DEVICE static T narrow_low(Compute<T> value) {
        if constexpr (same<T, bf16>) return {u16(narrow_pair<T>(value, 0))};
        else return narrow<T>(value);
    }

    template <class A, class F>
    OPDSL_DEVICE void for_each_element(const A& arguments, const Strip<C>& strip, F visit) const {
        Where::template for_each_element<C::width>(arguments, strip, [&](int element, int member, char* at) {
            follow(arguments, element, strip.mask.bits >> element & 1, at,
                   [&](char* found) { visit(found, value(element, member)); });
        });
    }
};

template <class Operands, class C> struct Outputs;
template <class... Operands, class C>
struct Outputs<List<Operands...>, C> : Output<Operands, C>... {
    template <class F>
    OPDSL_DEVICE void pass([[maybe_unused]] int element, F function) {
        function(Output<Operands, C>::values[element]...);
    }

    template <class A, class P>
    OPDSL_DEVICE void store([[maybe_unused]] const A& arguments, [[maybe_unused]] const P& place) const {
        (Output<Operands, C>::store(arguments, place), ...);
    }

    template <int Batch, class... Given>
    OPDSL_DEVICE void store_down([[maybe_unused]] const Given&... given) const {
        (Output<Operands, C>::template store_down<Batch>(given...), ...);
    }

    // For partial sums.
    OPDSL_DEVICE void accumulate([[maybe_unused]] const Outputs& terms) {
        OPDSL_UNROLL
        for (int i = 0; i < C::width; ++i) {
            ((Output<Operands, C>::values[i] =
                  add(Output<Operands, C>::values[i], terms.Output<Operands, C>::values[i])),
             ...);
        }
    }
};

}  // namespace opdsl
