// Walks a stage without rows whose operands disagree on the fastest loop. A few lanes take one square tile, and
// turn some operands over in shared memory.
#pragma once

#include "maps.hpp"

namespace opdsl {

// A chunk of a tile, whose lines run along `inner[0]`. A turned operand takes it along the other side.
template <class C, int Views>
struct TilePlace {
    Place<C, Views> corner;
    int line, start;
    Mask<C> masks[2];  // The second is for turned operands.

    template <class A>
    OPDSL_DEVICE static bool is_turned(const A& arguments, int view) {
        return arguments.geometry.turned >> view & 1;
    }

    // For a tile that has this much room along its lines and across them.
    OPDSL_DEVICE Mask<C> within(int length, int lines) const {
        return {line < lines ? ~(~0u << min(max(length - start, 0), C::width)) : 0};
    }

    template <class A>
    OPDSL_DEVICE Strip<C> strip(const A& arguments, int view, int owner) const {
        const bool turned = is_turned(arguments, owner);
        const u32 along = arguments.inner[0].strides[view], across = arguments.inner[1].strides[view];
        const u32 step = turned ? across : along, offset = line * (turned ? along : across) + start * step;
        return {corner.at[view] + offset, step, {turned ? masks[1].bits : masks[0].bits}};
    }
};

template <class O>
constexpr bool may_turn = O::role <= Role::store && O::members == 1 && Addressing<O>::computed == 0;

// Where a tile's words wait to be read at the mirror image of their places. One spare column keeps the banks of
// shared memory apart.
template <class Word, int Width, int Batch>
struct Turntable {
    static constexpr int pitch = tile_side + 1, lanes = tile_side * tile_side / Batch / Width;
    Word* const words = reinterpret_cast<Word*>(shared_memory()) + thread_index() / lanes * tile_side * pitch;

    template <class P, class F>
    OPDSL_DEVICE void fill(const P (&places)[Batch], F word) const {
        barrier();
        OPDSL_UNROLL
        for (int k = 0; k < Batch; ++k) {
            OPDSL_UNROLL
            for (int i = 0; i < Width; ++i) words[places[k].line * pitch + places[k].start + i] = word(k, i);
        }
        barrier();
    }

    template <class P> OPDSL_DEVICE Word turned(const P& place, int i) const {
        return words[(place.start + i) * pitch + place.line];
    }
};

template <class O, class C, class In, class A, class P, int Batch>
OPDSL_DEVICE void turn_input([[maybe_unused]] In (&inputs)[Batch], [[maybe_unused]] const A& arguments,
                             [[maybe_unused]] const P (&places)[Batch]) {
    if constexpr (may_turn<O>) {
        using Vector = typename Loaded<O, C>::Vector;
        const auto held = [&](int k) -> Vector& { return static_cast<Loaded<O, C>&>(inputs[k]).held; };
        if (!P::is_turned(arguments, O::view)) return;
        const Turntable<Choose<sizeof(typename O::Element) == 8, u64, u32>, C::width, Batch> table;
        table.fill(places, [&](int k, int i) { return bit_cast<typename Vector::Bits>(held(k).element(i)); });
        OPDSL_UNROLL
        for (int k = 0; k < Batch; ++k)
            held(k) = Vector::of_bits([&](int i) { return table.turned(places[k], i); });
    }
}

template <class O, class C, class Out, class A, class P, int Batch>
OPDSL_DEVICE void turn_and_store(const Out (&outputs)[Batch], const A& arguments, const P (&places)[Batch]) {
    const auto output = [&](int k) -> const Output<O, C>& { return outputs[k]; };
    [[maybe_unused]] const bool is_turned = P::is_turned(arguments, O::view);
    [[maybe_unused]] const Turntable<decltype(+Compute<typename O::Element>()), C::width, Batch> table;
    if constexpr (may_turn<O>) {
        if (is_turned) table.fill(places, [&](int k, int i) { return output(k).values[i]; });
    }
    OPDSL_UNROLL
    for (int k = 0; k < Batch; ++k) {
        Output<O, C> chunk = output(k);
        if constexpr (may_turn<O>) {
            OPDSL_UNROLL
            for (int i = 0; i < C::width; ++i)
                chunk.values[i] = is_turned ? table.turned(places[k], i) : chunk.values[i];
        }
        chunk.store(arguments, places[k]);
    }
}

template <class S, class C, class A, class P, int Batch, class... Ins, class... Outs>
OPDSL_DEVICE void take_tile(const A& arguments, const P (&places)[Batch], List<Ins...>, List<Outs...>) {
    Inputs<typename S::Inputs, C> inputs[Batch];
    Outputs<typename S::Outputs, C> outputs[Batch];
    start_loads(inputs, arguments, places);
    complete_loads(inputs, arguments);
    (turn_input<Ins, C>(inputs, arguments, places), ...);
    OPDSL_UNROLL
    for (int i = 0; i < Batch * C::width; ++i)
        compute_element<S>(inputs[i / C::width], outputs[i / C::width], i % C::width);
    (turn_and_store<Outs, C>(outputs, arguments, places), ...);
}

template <class S, class K>
OPDSL_DEVICE void walk_tiles(const typename K::Arguments& arguments, u32 first, u32 end) {
    using C = typename K::C;
    using Corner = Place<C, S::view_count>;
    constexpr unsigned per_line = tile_side / C::width, lanes = tile_side * per_line / K::batch;
    const auto& geometry = arguments.geometry;
    OPDSL_ROLLED
    for (; first < end; first += tile_threads / lanes) {
        u32 index = first + thread_index() / lanes;
        const bool exists = index < end;
        const u32 is_paired = pairs_tiles(geometry.lines), second = index & is_paired;
        index >>= is_paired;
        const u32 along = split_off(index, arguments.inner[0]) * tile_side;
        const u32 across = (split_off(index, arguments.inner[1]) << is_paired | second) * tile_side;
        Corner corner = located(Corner::start(arguments, true), index, arguments.outer, geometry.outer_rank);
        corner.move(arguments.inner[0].strides, along);
        corner.move(arguments.inner[1].strides, across);
        const int length = exists ? geometry.limit - along : 0, lines = geometry.lines - across;

        TilePlace<C, S::view_count> places[K::batch];
        OPDSL_UNROLL
        for (int k = 0; k < K::batch; ++k) {
            // Neighbouring lanes take the chunks of a line, or else one chunk of each line.
            const unsigned lane = thread_index() % lanes, crosses = geometry.lanes_cross;
            auto& place = places[k];
            place.corner = corner;
            place.line = (crosses ? lane % tile_side : lane / per_line) + (crosses ? 0 : k * lanes / per_line);
            place.start =
                ((crosses ? lane / tile_side : lane % per_line) + (crosses ? k * lanes / tile_side : 0)) *
                C::width;
            place.masks[0] = place.masks[1] = {Mask<C>::all};
        }
        if (length < tile_side || lines < tile_side) {
            OPDSL_UNROLL
            for (auto& place : places)
                place.masks[0] = place.within(length, lines), place.masks[1] = place.within(lines, length);
        }
        await_earlier_kernels();
        take_tile<S, C>(arguments, places, typename S::Inputs{}, typename S::Outputs{});
    }
}

}  // namespace opdsl
