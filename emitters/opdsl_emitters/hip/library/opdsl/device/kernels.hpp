// The kernels of an instance: one for each variant of a stage, and those that hold several stages.
#pragma once

#include "readahead.hpp"
#include "tiles.hpp"

// An instance states all facts about its stages, whether or not the kernels of this pass ask for them.
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wunused-const-variable"
#pragma clang diagnostic ignored "-Wpass-failed"  // A user's body may be too long for clang to unroll a batch.
#elif defined(__CUDACC__)
#pragma nv_diag_suppress declared_but_not_referenced
#endif

namespace opdsl {

// An instance includes the headers of those that it needs, which keeps its build short.
template <class S, class K> class RowWalk;
template <class S, class K> class TiledRowWalk;
template <class S, class K> class LoneRowWalk;

// clang would instantiate each walker for the host too, and then discard it.
#if defined(__HIP__) && !defined(__HIP_DEVICE_COMPILE__)
constexpr bool is_host_pass = true;
#else
constexpr bool is_host_pass = false;
#endif

template <class S, Variant V>
OPDSL_DEVICE void walk(const typename Shape<S, V>::Arguments& arguments, u32 block) {
    using K = Shape<S, V>;
    const auto& geometry = arguments.geometry;
    const typename K::Word first = block * geometry.units_per_block;
    const typename K::Word end = min(first + geometry.units_per_block, geometry.units);
    if constexpr (can_read_ahead && V != Variant::wide)
        read_ahead(geometry.readahead, block + part_index() * geometry.blocks);
    if constexpr (has_tallies<S>) clear_tallies<S>(arguments);
    if constexpr (is_host_pass) return;
    else if constexpr (V == Variant::staged && K::has_rows) TiledRowWalk<S, K>(arguments).run(first, end);
    else if constexpr (V == Variant::staged) walk_tiled_map<S, K>(arguments, first, end);
    else if constexpr (V == Variant::lone) LoneRowWalk<S, K>(arguments).run(first, end);
    else if constexpr (K::has_rows) RowWalk<S, K>(arguments).run(first, end);
    else walk_map<S, K>(arguments, first, end);
    if constexpr (has_tallies<S>) flush_tallies<S>(arguments);
}

template <class S, Variant V>
OPDSL_KERNEL((Shape<S, V>::max_threads), !S::inner && (V == Variant::aligned || V == Variant::staged))
kernel(OPDSL_BY_VALUE(typename Shape<S, V>::Arguments) arguments) {
    walk<S, V>(in_place(arguments), block_index());
}

constexpr int fused_threads = 512;

// A stage within a kernel that holds several.
template <class S, Variant V>
struct Phase {
    using K = Shape<S, V>;
    static constexpr int registers = K::registers_in_all;
    static constexpr bool needs_room = K::threads_without_scratch <= fused_threads;
    typename K::Arguments arguments;

    OPDSL_DEVICE void run(bool is_dependent) const {
        const u32 block = block_index() - arguments.geometry.first_block;
        if (block >= arguments.geometry.blocks) return;
        if (is_dependent) barrier();
        if (!is_dependent || !is_wave_idle()) walk<S, V>(arguments, block);
    }

private:
    // A workgroup has few rows of a small stage. Teams that need no barrier then leave most of its waves without any.
    OPDSL_DEVICE bool is_wave_idle() const {
        constexpr bool may_leave = K::has_rows && !K::repeats && !K::selects && !has_tallies<S> && V != Variant::staged;
        return may_leave && typename K::Team(arguments.geometry).is_wave_past(arguments.geometry.units_per_block);
    }
};

template <class... Phases> struct AllPhases : Phases... {};

// Stages that wait for each other need many workgroups on a unit. A larger bound leaves each fewer registers.
template <bool IsDependent, class... Phases>
constexpr int fused_bound = !IsDependent || (Phases::needs_room || ...) ? fused_threads
                            : ((Phases::registers <= 64) && ...)        ? 1024
                            : ((Phases::registers <= 84) && ...)        ? 768
                                                                        : fused_threads;

template <bool IsDependent, class... Phases>
OPDSL_KERNEL((fused_bound<IsDependent, Phases...>)) fused_kernel(OPDSL_BY_VALUE(AllPhases<Phases...>) phases) {
    (static_cast<const Phases&>(in_place(phases)).run(IsDependent), ...);
}

// The wide variants of several stages, which seldom run, and never together.
template <class... Stages> struct AnyWide;
template <class S, class... Rest>
struct AnyWide<S, Rest...> {
    union {
        typename Shape<S, Variant::wide>::Arguments first;
        AnyWide<Rest...> rest;
    };

    OPDSL_DEVICE void run(int choice) const {
        choice ? rest.run(choice - 1) : walk<S, Variant::wide>(first, block_index());
    }
};
template <> struct AnyWide<> {
    OPDSL_DEVICE void run(int) const {}
};

template <class... Stages>
OPDSL_KERNEL(256) wide_kernel(OPDSL_BY_VALUE(AnyWide<Stages...>) any) {
    in_place(any).run(any.first.geometry.choice);
}

}  // namespace opdsl
