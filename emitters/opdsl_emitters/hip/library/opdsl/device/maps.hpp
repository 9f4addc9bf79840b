// Walks a stage without rows. `S::compute` takes one element of each input, and sets each output's.
#pragma once

#include "shapes.hpp"

namespace opdsl {

template <class S, class In, class Out>
OPDSL_DEVICE void compute_element(In& inputs, Out& outputs, int element, bool is_aiming = false) {
    inputs.pass(
        element, [&](auto... in) { outputs.pass(element, [&](auto&... out) { S::compute(in..., out...); }); },
        is_aiming);
}

template <class C, int Views>
struct FlatPlace : Place<C, Views> {
    Place<C, Views> last;  // That of its last element.
    int in_first_row;      // Its elements, or more.
};

// Finds chunks by their numbers.
template <class S, class C, int Views, int Count, class Word, class A>
OPDSL_DEVICE void aim(Place<C, Views> (&places)[Count], Word (&numbers)[Count], const A& arguments) {
    locate(places, numbers, arguments.outer, arguments.geometry.outer_rank);
    clip<S>(places, arguments);
}

// The digits of a flat map count elements.
template <class S, class C, int Views, int Count, class A>
OPDSL_DEVICE void aim(FlatPlace<C, Views> (&places)[Count], u32 (&numbers)[Count], const A& arguments) {
    Place<C, Views> ends[2 * Count];
    u32 elements[2 * Count];
    OPDSL_UNROLL
    for (int k = 0; k < 2 * Count; ++k)
        ends[k] = places[k / 2], elements[k] = numbers[k / 2] * C::width + k % 2 * (C::width - 1);
    locate(ends, elements, arguments.outer, arguments.geometry.outer_rank);
    const u32 row_length = arguments.geometry.last_whole + C::width;
    OPDSL_UNROLL
    for (int k = 0; k < Count; ++k)
        places[k] = {ends[2 * k], ends[2 * k + 1], int(row_length - ends[2 * k].at[Views - 1])};
}

// Deals the chunks out in order.
template <class S, class K>
OPDSL_DEVICE void walk_map(const typename K::Arguments& arguments, typename K::Word first,
                           typename K::Word end) {
    using C = typename K::C;
    using P = Place<C, S::view_count>;
    const auto& geometry = arguments.geometry;
    OPDSL_ROLLED
    for (first += thread_index(); first < end; first += K::batch * geometry.threads) {
        Choose<C::lie == Lie::flat, FlatPlace<C, S::view_count>, P> places[K::batch];
        typename K::Word indices[K::batch];
        OPDSL_UNROLL
        for (int k = 0; k < K::batch; ++k) {
            indices[k] = first + k * geometry.threads;
            static_cast<P&>(places[k]) = P::start(arguments, k == 0 || indices[k] < end);
        }
        aim<S>(places, indices, arguments);

        Inputs<typename S::Inputs, C> inputs[K::batch];
        Outputs<typename S::Outputs, C> outputs;
        await_earlier_kernels();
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

}  // namespace opdsl
