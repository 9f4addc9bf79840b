// The kinds of operand. An instance derives one struct from them for each of its own, and overrides some fields.
//
// The arguments of a load or a store are its address, which is null if it is absent; the stride of each
// axis of its members; and two for each subscript that is not fixed. Those of an affine one are its offset and
// the extent of its axis, and those of a computed one that extent and its stride. A store that adds
// atomically has four more, for its `Tally`.
#pragma once

#include "places.hpp"

namespace opdsl {

constexpr int axis_number(AxisSet axis) { return axis > 1 ? 1 + axis_number(axis >> 1) : 0; }

template <AxisSet Axis, i64 Position = 0>
struct Fixed {
    static constexpr Subscript description = {Subscript::fixed, axis_number(Axis), Position};
    static constexpr int kind = Subscript::fixed, view = 0;
};

template <AxisSet Axis, int Extent>
struct MemberAxis {
    static constexpr int axis = axis_number(Axis), extent = Extent;
};

template <AxisSet Axis, AxisSet Along, int View, int Formula>
struct Affine {
    static constexpr Subscript description = {Subscript::affine, axis_number(Axis), 0, Along, View, Formula};
    static constexpr int kind = Subscript::affine, view = View;
};

template <AxisSet Axis, AxisSet Along, bool IsOrderly = false>
struct Computed {
    static constexpr Subscript description = {Subscript::computed, axis_number(Axis), 0, Along, 0, 0, IsOrderly};
    static constexpr int kind = Subscript::computed, view = 0;
};

template <Role R, class T>
struct Described {
    using Element = T;
    using Subscripts = List<>;  // The affine ones come first, and then the computed ones.
    using MemberAxes = List<>;
    static constexpr Role role = R;
    static constexpr int source = 0, view = 0, argument = 0, members = 1;
    static constexpr AxisSet axes = 0;
    // A tap of a window along the vector is `shift` from its middle. The tap with the argument `leader` loads them
    // all: so many `before` and `after` a chunk too. It tests them by the subscript with `tap_view` and
    // `tap_bound`. The window moves by `tap_step` for each element.
    static constexpr AxisSet tap_axis = 0;
    static constexpr int shift = 0, tap_step = 1, leader = 0, before = 0, after = 0, tap_view = -1, tap_bound = 0;
    static constexpr Motion motion = Motion::vector;
    static constexpr Update update = Update::replace;
    static constexpr bool is_optional = false;
    static constexpr bool is_shared = false;       // By the rows, as a weight is: the cache keeps it.
    static constexpr bool weighs_taps = false;     // It stays put as windows slide, and no tile holds it.
    static constexpr bool may_broadcast = false;   // Along the vector, which only the call can tell.
    static constexpr bool is_one_record = false;   // Its aligned chunk is the members of one element.
    static constexpr bool positions_vary = false;  // Its computed ones, along the vector.
    static constexpr bool runs_down = false;       // It is contiguous along rows that the vector lies across.
    static constexpr bool needs_whole = false;     // It counts as absent if its tensor is broadcast.
    static constexpr bool adds_f64 = false;        // To narrower elements.
};

template <class T> using Load = Described<Role::load, T>;
template <class T> using Store = Described<Role::store, T>;
template <class T> using Attribute = Described<Role::attribute, T>;
using Index = Described<Role::index, i64>;
using Size = Described<Role::size, i64>;
using Presence = Described<Role::presence, b8>;
using Draw = Described<Role::state, f32>;  // A call of `uniform`, which has a state for each chunk.
// A value that several sweeps need, from its `first_pass` on.
template <class T> using Carried = Described<Role::carried, T>;
using PositionType = Described<Role::position_type, i64>;  // It only passes on the type of small integers.

// The values of an operand that has several members.
template <class T, int Count> struct Members { T at[Count]; };

// The computed subscripts of a load or a store. A signed `Word` holds their extents and strides.
template <int Count, class Word>
struct Subscripted {
    Signed<Word> extents[Count], strides[Count];

    template <class Position>
    OPDSL_DEVICE bool has(const Position (&positions)[Count]) const {
        using Compared = Choose<sizeof(Position) == 8, u64, Word>;
        bool is_inside = true;
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) is_inside &= Compared(positions[i]) < Word(extents[i]);
        return is_inside;
    }

    // Of positions that it has.
    OPDSL_DEVICE char* address(char* start, const i64 (&positions)[Count]) const {
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) start = moved(start, Signed<Word>(positions[i]), strides[i]);
        return start;
    }
};

template <class O, class Subscripts = typename O::Subscripts> struct Addressing;
template <class O, class... Subscripts>
struct Addressing<O, List<Subscripts...>> {
    static constexpr int affine = (0 + ... + (Subscripts::kind == Subscript::affine));
    static constexpr int computed = (0 + ... + (Subscripts::kind == Subscript::computed));
    static constexpr int first_affine = O::argument + 1 + O::MemberAxes::size,
                         first_computed = first_affine + 2 * affine;
    static constexpr bool is_staged =
        O::role <= Role::store && computed == 0 && O::update == Update::replace && !O::weighs_taps;
    static constexpr bool follows = O::tap_axis && O::leader != O::argument;
    static constexpr bool needs_patch = is_staged && !follows;  // Or it has its leader's.

    // Its chunk, without the elements that are absent or whose affine positions are out of range.
    template <class C, class A, class P>
    OPDSL_DEVICE static Strip<C> strip(const A& arguments, const P& place) {
        Strip<C> found = place.strip(arguments, O::view);
        if (O::is_optional && !arguments.of[O::argument].pointer) found = {0, 0, {0}};
        [[maybe_unused]] const Argument* bound = arguments.of + first_affine;
        // A patch has a cell for every position.
        if constexpr (!is_staged || !C::is_staged) {
            constexpr int untested = C::is_aligned && C::width > 1 ? O::tap_view : -1;
            ((Subscripts::kind == Subscript::affine && Subscripts::view != untested
                  ? test(found, place.strip(arguments, Subscripts::view), bound)
                  : void(),
              bound += 2),
             ...);
        }
        return found;
    }

    template <class C, class A>
    OPDSL_DEVICE static char* address(const A& arguments, const Strip<C>& strip, int member = 0) {
        const i64 apart = distance_of(member, arguments.of + O::argument + 1, typename O::MemberAxes{});
        using Offset = Choose<sizeof(strip.start) == 8, i64, u32>;  // A wide one may be negative.
        return arguments.of[O::argument].pointer + Offset(strip.start) + apart;
    }

    template <class C, class A>
    OPDSL_DEVICE static auto subscripts(const A& arguments) {
        Subscripted<computed, typename C::Word> found;
        OPDSL_UNROLL
        for (int i = 0; i < computed; ++i) {
            found.extents[i] = Signed<typename C::Word>(arguments.of[first_computed + 2 * i].number);
            found.strides[i] = Signed<typename C::Word>(arguments.of[first_computed + 2 * i + 1].number);
        }
        return found;
    }

    // Gives `visit` the number, the member and the address of the first `Count` elements of a chunk.
    template <int Count, class C, class A, class F>
    OPDSL_DEVICE static void for_each_element(const A& arguments, const Strip<C>& strip, F visit) {
        OPDSL_UNROLL
        for (int member = 0; member < O::members; ++member) {
            char* const at = address(arguments, strip, member);
            OPDSL_UNROLL
            for (int i = 0; i < Count; ++i) visit(i, member, strip.element(at, i));
        }
    }

    // A staged chunk is whole, unless its tensor is absent.
    template <class C>
    OPDSL_DEVICE static bool has_cells(const Strip<C>& strip) { return !O::is_optional || !strip.mask.is_empty(); }

    // Its first argument is then an offset in shared memory.
    template <class C, class A>
    OPDSL_DEVICE static u32 first_cell(const A& arguments, const Strip<C>& strip) {
        return strip.start + u32(arguments.of[O::argument].number);
    }

    template <class C, class A>
    OPDSL_DEVICE static auto& cell(const A& arguments, const Strip<C>& strip, int element, int member) {
        const u32 apart = u32(distance_of(member, arguments.of + O::argument + 1, typename O::MemberAxes{}));
        const u32 first = first_cell(arguments, strip) + apart;
        const int within = element % tile_chunk;
        const u32 distance = within ? arguments.tiling.distances[C::lie == Lie::down][within][O::view] : 0;
        return piece_near<sizeof(typename O::Element)>(first + (element - within) * strip.step, distance);
    }

private:
    template <class... Axes>
    OPDSL_DEVICE static i64 distance_of([[maybe_unused]] int member, [[maybe_unused]] const Argument* stride,
                                        List<Axes...>) {
        i64 bytes = 0;
        ((bytes += member % Axes::extent * stride++->number, member /= Axes::extent), ...);
        return bytes;
    }

    template <class C>
    OPDSL_DEVICE static void test(Strip<C>& strip, const Strip<C>& position, const Argument* bound) {
        using Word = typename C::Word;
        const Word start = position.start + Word(bound[0].number), extent = Word(bound[1].number);
        if ((C::is_aligned && O::motion != Motion::strided) || position.step == 0) {
            if (start >= extent) strip.mask.bits = 0;
        } else if (start >= extent || start + (C::width - 1) * position.step >= extent) {
            OPDSL_UNROLL
            for (int i = 0; i < C::width; ++i)
                strip.mask.bits &= ~(u32(start + i * position.step >= extent) << i);
        }
    }
};

// How a kernel with chunks of `C` moves an operand.
enum class Way { single, vector, each, any, staged, window, staged_window, tap, down };
template <class O, class C>
constexpr Way way = [] {
    if (C::lie == Lie::sliding && O::tap_axis) return Addressing<O>::follows ? Way::tap : Way::staged_window;
    if (C::is_staged && Addressing<O>::is_staged) return Way::staged;
    if (C::is_aligned && O::is_one_record) return Way::vector;
    if (C::width == 1 || (C::lie == Lie::sliding && O::weighs_taps)) return Way::single;
    if (C::lie == Lie::apart || C::is_staged) return Way::each;
    if (!C::is_aligned) return Way::any;
    if (O::tap_axis) return Addressing<O>::follows ? Way::tap : Way::window;
    if (O::runs_down) return Way::down;
    return O::motion == Motion::none ? Way::single : O::motion == Motion::strided ? Way::each : Way::vector;
}();

// Whether it has a value for each of the two rows that a chunk may lie in.
template <class O, class C>
constexpr bool straddles = C::lie == Lie::flat && O::role <= Role::index && O::motion == Motion::none;

template <class O, class C>
constexpr bool may_be_apart = C::lie != Lie::whole || Addressing<O>::affine > 0;

// How chunks of `Way::any` are moved. It is an `Access`, tested bit by bit, or compilers would jump through a table.
struct Form {
    static_assert(int(Access::single) == 1 && int(Access::unaligned) == 2 && int(Access::vector) == 3);
    u32 bits;

    OPDSL_DEVICE bool is_run() const { return bits & 2; }
    OPDSL_DEVICE bool is_aligned_run() const { return moves_unaligned_vectors() || bits & 1; }
    OPDSL_DEVICE bool is_single() const { return bits & 1; }
};

template <class O, class C, class A>
OPDSL_DEVICE Form form_of(const A& arguments, bool are_whole) {
    u32 bits = arguments.geometry.access[O::view / 16] >> O::view % 16 * 2;
    if (may_be_apart<O, C> && (!are_whole || (O::members > 1 && !(bits & 2)))) bits = 0;
    return {bits};
}

// Where an element of a chunk lies in its vector.
template <class O, class C>
OPDSL_DEVICE int place_in_vector(int element, int member) {
    return (O::motion == Motion::reversed ? C::width - 1 - element : element) * O::members + member;
}

template <class O, class C>
OPDSL_DEVICE char* start_of_vector(char* first) {
    return first -
           (O::motion == Motion::reversed ? (C::width - 1) * O::members * sizeof(typename O::Element) : 0);
}

}  // namespace opdsl
