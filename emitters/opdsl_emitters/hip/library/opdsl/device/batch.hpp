// The chunks of a row that a work-item has at once: where they lie, and their inputs.
#pragma once

#include "shapes.hpp"

namespace opdsl {

template <class S, class C, int Size, bool LoadsWeightsLate = false>
struct Batch {
    using Chunk = C;
    using In = Inputs<typename S::Inputs, C>;
    static constexpr int size = Size, width = C::width;
    static constexpr int early = LoadsWeightsLate ? 0 : Which::others;
    Place<C, C::template views<S>> places[Size];
    In chunks[Size];

    template <int W, class A> OPDSL_DEVICE void start(const A& arguments) {
        start_loads<W>(chunks, arguments, places);
    }
    template <int W, class A> OPDSL_DEVICE void complete(const A& arguments) {
        complete_loads<W>(chunks, arguments);
    }

    // Gives `visit` the number of each chunk that has elements. Columns are often short, and have no gaps.
    template <bool IsColumn, class A, class F>
    OPDSL_DEVICE void for_each_chunk(const A& arguments, F visit) {
        OPDSL_UNROLL
        for (int k = 0; k < Size; ++k) {
            if (places[k].mask.is_empty()) {
                // If all hung on the first, NVIDIA's compiler would wait for that before it loaded the others.
#if !defined(__AMDGCN__)  // An early end makes clang keep the chunks in scratch memory.
                if (IsColumn && C::is_aligned && k > 0) return;
#endif
                continue;
            }
            load_late_weights(arguments, k);
            visit(k);
        }
    }

    template <class A>
    OPDSL_DEVICE void load_late_weights([[maybe_unused]] const A& arguments, [[maybe_unused]] int k) {
        if constexpr (LoadsWeightsLate) {
            chunks[k].template start<Which::others>(arguments, places + k);
            chunks[k].template complete<Which::others>(arguments);
        }
    }

    // `evaluate(k, element, is_aiming)` runs one function of `S`.
    template <class F>
    OPDSL_DEVICE void aim_gathers([[maybe_unused]] F evaluate) {
        if constexpr (In::aims) {
            OPDSL_UNROLL
            for (int k = 0; k < Size; ++k) evaluate(k, 0, true);
        }
    }

    // Has `S::terms` set the references that `fill` passes on.
    template <class P, class Row, class Fill>
    OPDSL_DEVICE void find_terms(P pass, const Row& row, int k, int element, bool is_aiming, Fill fill) {
        const auto with_inputs = [&](auto... in) {
            fill([&](auto&... term) { S::terms(pass, row, in..., term...); });
        };
        chunks[k].pass(element, with_inputs, is_aiming);
    }
};

}  // namespace opdsl
