// The kernels of an instance, and what the runtime needs to know of them.
#pragma once

#include "rows.hpp"
#include "sorted_scatter.hpp"
#include "tiles.hpp"

namespace opdsl {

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
    const typename K::Word first = block * geometry.units_per_block, left = geometry.units - first;
    const typename K::Word end = first + (left < geometry.units_per_block ? left : geometry.units_per_block);
    if constexpr (has_tallies<S>) clear_tallies<S>(arguments);
    if constexpr (is_host_pass) return;
    else if constexpr (V == Variant::staged) walk_tiles<S, K>(arguments, first, end);
    else if constexpr (K::has_rows) RowWalk<S, K>(arguments).run(first, end);
    else walk_map<S, K>(arguments, first, end);
    if constexpr (has_tallies<S>) flush_tallies<S>(arguments);
}

template <class S, Variant V>
OPDSL_KERNEL((Shape<S, V>::max_threads), !S::inner && V == Variant::aligned)
kernel(OPDSL_BY_VALUE(typename Shape<S, V>::Arguments) arguments) {
    await_earlier_kernels();
    walk<S, V>(arguments, block_index());
}

// A stage within a kernel that holds several.
template <class S, Variant V>
struct Phase {
    static constexpr int registers = Shape<S, V>::registers_in_all;
    typename Shape<S, V>::Arguments arguments;

    OPDSL_DEVICE void run(bool is_dependent) const {
        const u32 block = block_index() - arguments.geometry.first_block;
        if (block >= arguments.geometry.blocks) return;
        if (is_dependent) barrier();
        walk<S, V>(arguments, block);
    }
};

template <class... Phases> struct AllPhases : Phases... {};
constexpr int fused_threads = 512;

// Stages that wait for each other need many workgroups on a unit. A larger bound leaves each fewer registers.
template <bool IsDependent, class... Phases>
constexpr int fused_bound = !IsDependent                        ? fused_threads
                            : ((Phases::registers <= 64) && ...) ? 1024
                            : ((Phases::registers <= 84) && ...) ? 768
                                                                 : fused_threads;

template <bool IsDependent, class... Phases>
OPDSL_KERNEL((fused_bound<IsDependent, Phases...>)) fused_kernel(OPDSL_BY_VALUE(AllPhases<Phases...>) phases) {
    await_earlier_kernels();
    (static_cast<const Phases&>(phases).run(IsDependent), ...);
}

// The wide variants of several stages, which seldom run, and never together.
template <class... Stages> struct AnyWide;
template <class S, class... Rest>
struct AnyWide<S, Rest...> {
    union {
        typename Shape<S, Variant::wide>::Arguments first;
        AnyWide<Rest...> rest;
    };

    OPDSL_DEVICE void run(int choice) const { choice ? rest.run(choice - 1) : walk<S, Variant::wide>(first, block_index()); }
};
template <> struct AnyWide<> {
    OPDSL_DEVICE void run(int) const {}
};

template <class... Stages>
OPDSL_KERNEL(256) wide_kernel(OPDSL_BY_VALUE(AnyWide<Stages...>) any) {
    await_earlier_kernels();
    any.run(any.first.geometry.choice);
}

template <class... Subscripts> constexpr Subscript subscripts_of[] = {Subscripts::description..., {}};
template <class... Subscripts>
constexpr const Subscript* describe_subscripts(List<Subscripts...>) { return subscripts_of<Subscripts...>; }

template <class O>
constexpr Operand describe_operand(bool is_per_element) {
    return {O::name, O::role, O::source, O::axes, O::view, O::argument, int(sizeof(typename O::Element)), O::members,
            axis_number(O::member_axis), O::motion, O::update, is_per_element, O::may_broadcast, O::positions_vary,
            may_turn<O>, O::needs_whole, describe_subscripts(typename O::Subscripts{}), O::Subscripts::size};
}

template <class... Lists> struct OperandTable;
template <class... A, class... B, class... C, class... D, class... E, class... F>
struct OperandTable<List<A...>, List<B...>, List<C...>, List<D...>, List<E...>, List<F...>> {
    static constexpr Operand rows[] = {describe_operand<A>(false)..., describe_operand<B>(true)...,
                                       describe_operand<C>(false)..., describe_operand<D>(true)...,
                                       describe_operand<E>(true)...,  describe_operand<F>(false)...};
    static constexpr int size = sizeof rows / sizeof(Operand);
};

template <class S, Variant V>
Kernel describe_kernel(const void* function, int max_threads, int offset, int bytes) {
    using K = Shape<S, V>;
    constexpr int kept_bytes = Inputs<typename S::Inputs, typename K::C>::kept_bytes;
    constexpr int board_bytes = clamped(K::rows * sizeof(typename S::Running), 32, 1 << 20);
    return {function,    V,           K::width,          K::batch,        max_threads, K::registers_in_all,
            kept_bytes,  board_bytes, K::is_across_rows, may_start_early, offset,      bytes, 0};
}

// With a kernel of its own for each of these variants.
template <class S, Variant... Variants>
Stage describe_stage() {
    using Table = OperandTable<typename S::RowInputs, typename S::Inputs, typename S::RowOutputs,
                               typename S::Outputs, typename S::Sums, typename S::Ranked>;
    using K = Shape<S, Variant::aligned>;
    constexpr bool selects = S::collective == Collective::selects;
    Stage stage = {};
    stage.outer = S::outer, stage.inner = S::inner, stage.across = S::across;
    stage.parts_axis = axis_number(S::parts_axis), stage.broadcast = S::broadcast;
    stage.operands = Table::rows, stage.operand_count = Table::size, stage.formulas = S::formulas;
    stage.view_count = S::view_count, stage.argument_count = S::argument_count;
    stage.inner_rank = S::inner_rank, stage.outer_rank = S::outer_rank, stage.across_rank = S::across_rank;
    stage.anchor = S::anchor, stage.collective = S::collective;
    stage.scans = K::scans;
    stage.pass_count = K::Passes::size + K::scans, stage.sweeps = K::sweeps, stage.stores_last = K::stores_last;
    stage.state_bytes = state_bytes<S>;
    ((stage.kernels[int(Variants)] = describe_kernel<S, Variants>(reinterpret_cast<const void*>(&kernel<S, Variants>),
         Shape<S, Variants>::max_threads, 0, sizeof(typename Shape<S, Variants>::Arguments))), ...);
    if constexpr (selects) stage.key_bytes = sizeof(Key<typename S::Selected>), stage.selected = S::selected;
    if constexpr (S::may_sort) {
        stage.sort[0] = reinterpret_cast<const void*>(&sort_kernel<S, Shape<S, Variant::flexible>>);
        stage.sort[1] = reinterpret_cast<const void*>(&sort_kernel<S, Shape<S, Variant::wide>>);
    }
    return stage;
}

// Gives consecutive stages a kernel that holds them all, as their `fused[number]`.
template <bool IsDependent, class... Stages, Variant... Variants>
void fuse(Stage* stages, int number, List<Phase<Stages, Variants>...>) {
    using All = AllPhases<Phase<Stages, Variants>...>;
    static_assert(sizeof(All) <= max_argument_bytes);
    const All all = {};
    const auto offset = [&](const void* phase) { return int((const char*)phase - (const char*)&all); };
    const auto function = reinterpret_cast<const void*>(&fused_kernel<IsDependent, Phase<Stages, Variants>...>);
    (((stages++)->fused[number] = describe_kernel<Stages, Variants>(
          function, fused_threads, offset(static_cast<const Phase<Stages, Variants>*>(&all)), sizeof all)), ...);
}

// A stage of a launch, with its variants for short rows in the declared layouts, for any rows in them, and for
// any layout. Only selections tell the first two apart.
template <class S, Variant Short, Variant Declared, Variant Any> struct Member {};

template <bool IsDependent, class... Stages, Variant... Short, Variant... Declared, Variant... Any>
bool share_launch(Stage* stages, Member<Stages, Short, Declared, Any>...) {
    if constexpr (((Short != Declared) || ...)) fuse<IsDependent>(stages, 0, List<Phase<Stages, Short>...>{});
    fuse<IsDependent>(stages, 1, List<Phase<Stages, Declared>...>{});
    fuse<IsDependent>(stages, 2, List<Phase<Stages, Any>...>{});
    const auto function = reinterpret_cast<const void*>(&wide_kernel<Stages...>);
    const Kernel kernels[] = {describe_kernel<Stages, Variant::wide>(function, 256, 0, 0)...};
    for (int s = 0; s < int(sizeof...(Stages)); ++s)
        (stages[s].kernels[int(Variant::wide)] = kernels[s]).choice = s;
    return true;
}

}  // namespace opdsl
