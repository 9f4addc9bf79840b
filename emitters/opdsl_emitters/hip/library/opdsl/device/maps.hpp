// Walks a stage without rows. `S::compute` takes one element of each input, and sets each output's.
#pragma once

#include "shapes.hpp"

namespace opdsl {

template <class S, class In, class Out>
OPDSL_DEVICE void compute_element(In& inputs, Out& outputs, int element, bool is_aiming = false) {
    inputs.pass(element, [&](auto... in) { outputs.pass(element, [&](auto&... out) { S::compute(in..., out...); }); }, is_aiming);
}

// Deals the chunks out in order.
template <class S, class K>
OPDSL_DEVICE void walk_map(const typename K::Arguments& arguments, typename K::Word first, typename K::Word end) {
    using C = typename K::C;
    using P = Place<C, S::view_count>;
    const auto& geometry = arguments.geometry;
    OPDSL_ROLLED
    for (first += thread_index(); first < end; first += K::batch * geometry.threads) {
        P places[K::batch];
        typename K::Word indices[K::batch];
        OPDSL_UNROLL
        for (int k = 0; k < K::batch; ++k) {
            indices[k] = first + k * geometry.threads;
            places[k] = P::start(arguments, k == 0 || indices[k] < end);
        }
        locate(places, indices, arguments.outer, geometry.outer_rank);
        OPDSL_UNROLL
        for (P& place : places) place.template cut<S::anchor, S::anchor_bytes>(arguments);

        Inputs<typename S::Inputs, C> inputs[K::batch];
        Outputs<typename S::Outputs, C> outputs;
        start_loads(inputs, arguments, places);
        complete_loads(inputs, arguments);
        if constexpr (Inputs<typename S::Inputs, C>::aims) {
            OPDSL_UNROLL
            for (auto& chunk : inputs) compute_element<S>(chunk, outputs, 0, true);
        }
        OPDSL_UNROLL
        for (int k = 0; k < K::batch; ++k) {
            if (places[k].mask.is_empty()) continue;
            OPDSL_UNROLL
            for (int i = 0; i < C::width; ++i) compute_element<S>(inputs[k], outputs, i);
            outputs.store(arguments, places[k]);
        }
    }
}

// A chunk of a square tile, whose lines run along `inner[0]`. A turned operand takes it along the other side.
template <class C, int Views>
struct TilePlace {
    Place<C, Views> corner;
    int length, lines;
    int line, start;

    template <class A>
    OPDSL_DEVICE static bool is_turned(const A& arguments, int view) { return arguments.geometry.turned >> view & 1; }

    template <class A>
    OPDSL_DEVICE Strip<C> strip(const A& arguments, int view, int owner) const {
        const bool turned = is_turned(arguments, owner);
        const u32 along = arguments.inner[0].strides[view], across = arguments.inner[1].strides[view];
        const u32 step = turned ? across : along;
        const int room = line < (turned ? length : lines) ? (turned ? lines : length) - start : 0;
        const u32 mask = room <= 0 ? 0 : room < C::width ? (1u << room) - 1 : Mask<C>::all;
        return {corner.at[view] + line * (turned ? along : across) + start * step, step, {mask}, false};
    }
};

template <class O>
constexpr bool may_turn = (O::role == Role::load || O::role == Role::store) && O::members == 1 && Addressing<O>::computed == 0;

// Moves each chunk's values to the mirror image of its place. One spare column keeps the banks of shared memory apart.
template <int Side, class P, int Batch, class F>
OPDSL_DEVICE void turn(const P (&places)[Batch], F values) {
    using T = decltype(+values(0)[0]);
    constexpr int width = sizeof(values(0)) / sizeof(values(0)[0]);
    T* const tile = reinterpret_cast<T*>(shared_memory());
    barrier();
    OPDSL_UNROLL
    for (int i = 0; i < Batch * width; ++i) {
        const P& place = places[i / width];
        tile[place.line * (Side + 1) + place.start + i % width] = values(i / width)[i % width];
    }
    barrier();
    OPDSL_UNROLL
    for (int i = 0; i < Batch * width; ++i) {
        const P& place = places[i / width];
        values(i / width)[i % width] = tile[(place.start + i % width) * (Side + 1) + place.line];
    }
}

template <template <class, class> class Held, class C, class... Operands, class All, class A, class P, int Batch>
OPDSL_DEVICE void turn_all(List<Operands...>, [[maybe_unused]] All (&held)[Batch], [[maybe_unused]] const A& arguments,
                           [[maybe_unused]] const P (&places)[Batch]) {
    [[maybe_unused]] const auto turn_one = [&](auto operand) {
        using O = decltype(operand);
        if constexpr (may_turn<O>) {
            if (P::is_turned(arguments, O::view))
                turn<tile_side<C::width>>(places, [&](int k) -> auto& { return static_cast<Held<O, C>&>(held[k]).values; });
        }
    };
    (turn_one(Operands{}), ...);
}

template <class O, class C> using HeldInput = Input<O, C>;

// For operands that disagree on the fastest loop: a workgroup takes one tile at a time.
template <class S, class K>
OPDSL_DEVICE void walk_tiles(const typename K::Arguments& arguments, u32 first, u32 end) {
    using C = typename K::C;
    using P = TilePlace<C, S::view_count>;
    constexpr int side = tile_side<C::width>;
    const auto& geometry = arguments.geometry;
    OPDSL_ROLLED
    for (; first < end; ++first) {
        u32 index = first;
        const u32 along = split_off(index, arguments.inner[0]) * side, across = split_off(index, arguments.inner[1]) * side;
        auto corner = located(Place<C, S::view_count>::start(arguments, true), index, arguments.outer, geometry.outer_rank);
        corner.move(arguments.inner[0].strides, along);
        corner.move(arguments.inner[1].strides, across);

        P places[K::batch];
        OPDSL_UNROLL
        for (int k = 0; k < K::batch; ++k) {
            // 32 lanes take 32 elements of a few lines, or else one chunk of each of 32 lines.
            constexpr unsigned per_line = 32 / C::width, halves = side / 32;
            const unsigned number = k * tile_threads + thread_index(), lane = number % 32, group = number / 32;
            const unsigned line = geometry.lanes_cross ? number % side : group / halves * C::width + lane / per_line;
            const unsigned chunk = geometry.lanes_cross ? number / side : group % halves * per_line + lane % per_line;
            places[k] = {corner, int(geometry.extent - along), int(geometry.lines - across), int(line), int(chunk * C::width)};
        }

        Inputs<typename S::Inputs, C> inputs[K::batch];
        Outputs<typename S::Outputs, C> outputs[K::batch];
        start_loads(inputs, arguments, places);
        complete_loads(inputs, arguments);
        turn_all<HeldInput, C>(typename S::Inputs{}, inputs, arguments, places);
        OPDSL_UNROLL
        for (int i = 0; i < K::batch * C::width; ++i) compute_element<S>(inputs[i / C::width], outputs[i / C::width], i % C::width);
        turn_all<Output, C>(typename S::Outputs{}, outputs, arguments, places);
        OPDSL_UNROLL
        for (int k = 0; k < K::batch; ++k) outputs[k].store(arguments, places[k]);
    }
}

}  // namespace opdsl
