// Tells the runtime of an instance's stages, their operands and their kernels.
#pragma once

#include "kernels.hpp"

namespace opdsl {

template <class... Subscripts> constexpr Subscript subscripts_of[] = {Subscripts::description..., {}};
template <class... Subscripts>
constexpr const Subscript* describe_subscripts(List<Subscripts...>) { return subscripts_of<Subscripts...>; }

template <class... Axes> constexpr MemberExtent member_extents[] = {{Axes::axis, Axes::extent}..., {}};
template <class... Axes>
constexpr const MemberExtent* describe_members(List<Axes...>) { return member_extents<Axes...>; }

template <class O>
constexpr Operand describe_operand(bool is_per_element, bool is_sum = false) {
    Operand operand = {};
    operand.name = O::name, operand.role = O::role, operand.source = O::source;
    operand.axes = O::axes, operand.view = O::view, operand.argument = O::argument;
    operand.bytes = sizeof(typename O::Element);
    operand.members = O::members, operand.member_rank = O::MemberAxes::size;
    operand.member_axes = describe_members(typename O::MemberAxes{});
    operand.motion = O::motion, operand.update = O::update;
    operand.is_per_element = is_per_element, operand.positions_vary = O::positions_vary;
    operand.may_broadcast = O::may_broadcast, operand.is_sum = is_sum;
    operand.is_staged = Addressing<O>::is_staged && !is_sum;
    operand.tap_axis = O::tap_axis ? axis_number(O::tap_axis) : -1, operand.shift = O::shift;
    operand.tap_step = O::tap_step, operand.weighs_taps = O::weighs_taps;
    operand.follows = Addressing<O>::follows;
    operand.needs_whole = O::needs_whole, operand.runs_down = O::runs_down;
    operand.subscripts = describe_subscripts(typename O::Subscripts{});
    operand.subscript_count = O::Subscripts::size;
    return operand;
}

template <class... Lists> struct OperandTable;
template <class... A, class... B, class... C, class... D, class... E, class... F, class... G>
struct OperandTable<List<A...>, List<B...>, List<C...>, List<D...>, List<E...>, List<F...>, List<G...>> {
    static constexpr Operand rows[] = {describe_operand<A>(false)..., describe_operand<B>(true)...,
                                       describe_operand<C>(false)..., describe_operand<D>(true)...,
                                       describe_operand<E>(true, true)..., describe_operand<F>(false)...,
                                       describe_operand<G>(false)...};
    static constexpr int size = sizeof rows / sizeof(Operand);
};

template <class S, Variant V>
Kernel describe_kernel(const void* function, int max_threads, int offset, int bytes) {
    using K = Shape<S, V>;
    static_assert(sizeof(typename K::Arguments) <= max_argument_bytes);
    Kernel kernel = {};
    kernel.function = function, kernel.variant = V, kernel.is_across_rows = K::is_across_rows;
    kernel.width = K::width, kernel.batch = K::batch, kernel.transposes = K::transposes;
    kernel.loads_next_turn = K::loads_next_turn;
    kernel.max_threads = max_threads, kernel.registers = K::registers_in_all;
    kernel.kept_bytes = Inputs<typename S::Inputs, typename K::C>::kept_bytes;
    if (K::has_sums && K::is_resident) kernel.sum_bytes = K::batch * sizeof(Outputs<typename S::Sums, typename K::C>);
    const int of_scans = K::rows * sizeof(typename S::Running);
    kernel.column_bytes = K::scans && K::has_columns ? (of_scans + 15) & -16 : 0;
    kernel.board_bytes =
        V == Variant::staged ? state_bytes<S> : clamped(!K::has_columns * of_scans, least_board_bytes, 1 << 20);
    kernel.may_start_early = may_start_early, kernel.can_read_ahead = can_read_ahead;
    kernel.argument_offset = offset, kernel.argument_bytes = bytes;
    return kernel;
}

template <class S, Variant V>
Kernel describe_own_kernel() {
    const auto function = reinterpret_cast<const void*>(&kernel<S, V>);
    return describe_kernel<S, V>(function, Shape<S, V>::max_threads, 0, sizeof(typename Shape<S, V>::Arguments));
}

// With a kernel of its own for each of these variants.
template <class S, Variant... Variants>
Stage describe_stage() {
    using Table = OperandTable<typename S::RowInputs, typename S::Inputs, typename S::RowOutputs,
                               typename S::Outputs, typename S::Sums, typename S::RankInputs, typename S::Ranked>;
    using K = Shape<S, Variant::aligned>;
    Stage stage = {};
    stage.outer = S::outer, stage.inner = S::inner, stage.across = S::across;
    stage.parts_axis = axis_number(S::parts_axis), stage.broadcast = S::broadcast;
    stage.operands = Table::rows, stage.operand_count = Table::size, stage.formulas = S::formulas;
    stage.group_count = S::group_count;
    stage.patch_room = patch_room<S>;
    stage.view_count = S::view_count, stage.argument_count = S::argument_count;
    stage.inner_rank = S::inner_rank, stage.outer_rank = S::outer_rank, stage.across_rank = S::across_rank;
    stage.work = S::work, stage.row_work = S::row_work, stage.repeated_work = S::repeated_work;
    stage.short_axes = S::short_axes, stage.longest_extent = S::longest_extent;
    stage.anchor = S::anchor, stage.collective = S::collective;
    stage.scans = K::scans, stage.counts_few = S::counts_few;
    stage.pass_count = K::pass_count, stage.reduces_scans = K::reduces_scans;
    stage.sweeps = K::sweeps, stage.stores_last = K::stores_last;
    stage.state_bytes = state_bytes<S>, stage.row_bytes = sizeof(typename S::Row);
    ((stage.kernels[int(Variants)] = describe_own_kernel<S, Variants>()), ...);
    stage.selected = S::selected;
    stage.cutoffs_before = [](int pass) { return count_cutoffs(typename K::Passes{}, pass); };
    if constexpr (K::selects || K::repeats) stage.key_bytes = sizeof(Key<typename S::Selected>);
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
