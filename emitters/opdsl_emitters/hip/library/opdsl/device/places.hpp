// From a work-item's number to where its chunks lie.
#pragma once

#include "memory.hpp"

namespace opdsl {

template <class... Items> struct List {
    static constexpr int size = sizeof...(Items);
};

template <class Word> using Signed = Choose<sizeof(Word) == 4, i32, i64>;

// What the host has shown about the chunks of a kernel.
enum class Lie {
    declared,  // They are whole and aligned, and each operand has its declared `Motion`.
    flat,      // The same, but a chunk may end in the row after the one that it starts in.
    whole,     // They are whole, and no operand without subscripts has its elements apart.
    staged,    // They are whole, and in shared memory unless their positions are computed.
    sliding,   // The same, with neighbours along the axis of its windows.
    down,      // The same, down a column of a tile and not along a segment.
    any,
    apart,  // Nothing, and it moves each element by itself.
};

template <class Offset, int Width, Lie L = Lie::declared>
struct Chunk {
    using Word = Offset;
    static constexpr int width = Width;
    static constexpr Lie lie = L;
    static constexpr bool is_staged = L >= Lie::staged && L <= Lie::down;
    template <class S> static constexpr int views = S::view_count + is_staged * tile_views;
    static constexpr bool is_aligned = L <= Lie::flat, is_whole = L < Lie::any || Width == 1;
    static constexpr bool may_peel = L == Lie::any && Width > 1;
};

// Which elements of a chunk exist.
template <class C>
struct Mask {
    static constexpr u32 all = ~0u >> (32 - C::width);
    u32 bits;

    OPDSL_DEVICE bool has(int element) const { return C::is_whole ? bits != 0 : bits >> element & 1; }
    template <int Count> OPDSL_DEVICE int count() const { return count_ones(bits); }
    OPDSL_DEVICE bool is_empty() const { return bits == 0; }
    OPDSL_DEVICE bool is_whole() const { return bits == all; }

    // These two are for a chunk that has some.
    OPDSL_DEVICE bool has_gaps() const { return !C::is_whole && bits != all; }
    OPDSL_DEVICE int first() const { return C::is_whole ? 0 : 31 - leading_zeros(bits & -bits); }
};

// A chunk, as one view sees it.
template <class C>
struct Strip {
    typename C::Word start, step;
    Mask<C> mask;

    // The address of an element, from that of the first.
    OPDSL_DEVICE char* element(char* first, int number) const {
        using Step = Signed<typename C::Word>;
        return number == 0 ? first : number == 1 ? advanced(first, Step(step)) : moved(first, Step(step), Step(number));
    }
};

// Takes the position along one digit off a flat index, which must leave the top bit of `Word` clear.
template <class Word, int Views>
OPDSL_DEVICE Word split_off(Word& index, const Digit<Word, Views>& digit) {
    using Double = Choose<sizeof(Word) == 4, u64, __uint128_t>;
    const Word rest = (Word(Double(index) * digit.magic >> 8 * sizeof(Word)) + index) >> int(digit.shift);
    const Word position = index - rest * digit.extent;
    index = rest;
    return position;
}

template <class C, int Views>
struct Place {
    using Word = typename C::Word;
    Word at[Views];
    Mask<C> mask;

    template <class A>
    OPDSL_DEVICE static Place start(const A& arguments, bool exists) {
        Place place = {{}, {exists ? Mask<C>::all : 0}};
        place.move(arguments.starts, 1);
        return place;
    }

    OPDSL_DEVICE void move(const Word (&strides)[Views], Word distance) {
        OPDSL_UNROLL
        for (int view = 0; view < Views; ++view) at[view] += distance * strides[view];
    }

    // The same spot, for chunks of another kind.
    template <class Other>
    OPDSL_DEVICE Place<Other, Views> as() const {
        Place<Other, Views> place = {{}, {mask.bits & Mask<Other>::all}};
        place.move(at, 1);
        return place;
    }

    // The elements since a vector of the anchor started, if the loop is peeled.
    template <class S, class G>
    OPDSL_DEVICE Word phase(const G& geometry) const {
        return (geometry.phase + at[S::anchor] / S::anchor_bytes) & geometry.peel_mask;
    }

    template <class S, class A>
    OPDSL_DEVICE void peel(const A& arguments) { move(arguments.steps, -phase<S>(arguments.geometry)); }

    // These two drop the elements that lie outside the loop, once it has arrived at a chunk.
    OPDSL_DEVICE void clip_start() { mask.bits &= ~0u << max(-int(at[Views - 1]), 0); }

    template <class G>
    OPDSL_DEVICE void clip_end([[maybe_unused]] const G& geometry) {
        if constexpr (!C::is_whole) {
            const int excess = int(at[Views - 1] - geometry.last_whole);
            mask.bits &= mask.all >> min(max(excess, geometry.fewest), geometry.most);
        }
    }

    template <class A>
    OPDSL_DEVICE Strip<C> strip([[maybe_unused]] const A& arguments, int view) const {
        if constexpr (C::width == 1) return {at[view], 0, mask};
        else if constexpr (C::lie == Lie::down) return {at[view], arguments.tiling.distances[1][1][view], mask};
        else return {at[view], arguments.steps[view], mask};
    }
};

// Finds the elements that exist in chunks that have been located. With `ArePeeled`, their row has been.
template <class S, bool ArePeeled = false, class C, int Views, int Count, class A>
OPDSL_DEVICE void clip(Place<C, Views> (&places)[Count], const A& arguments) {
    if (C::may_peel && arguments.geometry.peel_mask) {
        OPDSL_UNROLL
        for (auto& place : places) {
            if constexpr (C::may_peel && !ArePeeled) place.template peel<S>(arguments);
            place.clip_start();
        }
        keep_branch();
    }
    OPDSL_UNROLL
    for (auto& place : places) place.clip_end(arguments.geometry);
}

// Moves each place on by a flat index over some digits. The outermost needs no division.
template <class P, class Word, int Count, int Views, int Rank>
OPDSL_DEVICE void locate(P (&places)[Count], Word (&indices)[Count], const Digit<Word, Views> (&digits)[Rank],
                         [[maybe_unused]] int rank) {
    if constexpr (Rank > 1) {
        if (rank > 1) {
            OPDSL_UNROLL
            for (int k = 0; k < Count; ++k) places[k].move(digits[1].strides, split_off(indices[k], digits[1]));
            OPDSL_ROLLED
            for (int d = 2; d < (Rank > 2 ? rank : 0); ++d) {
                OPDSL_UNROLL
                for (int k = 0; k < Count; ++k)
                    places[k].move(digits[d].strides, split_off(indices[k], digits[d]));
            }
        }
    }
    OPDSL_UNROLL
    for (int k = 0; k < Count; ++k) places[k].move(digits[0].strides, indices[k]);
}

template <class P, class Word, int Views, int Rank>
OPDSL_DEVICE P located(const P& from, Word index, const Digit<Word, Views> (&digits)[Rank], int rank) {
    P places[] = {from};
    Word indices[] = {index};
    locate(places, indices, digits, rank);
    return places[0];
}

}  // namespace opdsl
