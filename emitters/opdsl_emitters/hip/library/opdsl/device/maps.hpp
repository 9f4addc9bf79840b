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

// Deals the chunks out in order.
template <class S, class K>
OPDSL_DEVICE void walk_map(const typename K::Arguments& arguments, typename K::Word first,
                           typename K::Word end) {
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
        clip<S>(places, arguments);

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
