// From a work-item's number to where its chunks lie.
#pragma once

#include "memory.hpp"

namespace opdsl {

template <class... Items> struct List {
    static constexpr int size = sizeof...(Items);
};

template <class Word> using Signed = Choose<sizeof(Word) == 4, i32, i64>;

// How a kernel holds a chunk. If it is aligned, the host has shown that every chunk is whole, and that each
// operand has its declared `Motion`.
template <class Offset, int Width, bool IsAligned>
struct Chunk {
    using Word = Offset;
    static constexpr int width = Width;
    static constexpr bool is_aligned = IsAligned;
};

// Which elements of a chunk exist.
template <class C>
struct Mask {
    static constexpr u32 all = (1u << C::width) - 1;
    u32 bits;

    OPDSL_DEVICE bool has(int element) const { return C::is_aligned ? bits != 0 : bits >> element & 1; }
    OPDSL_DEVICE bool is_empty() const { return bits == 0; }
    OPDSL_DEVICE bool is_whole() const { return bits == all; }
};

// A chunk, as one view sees it.
template <class C>
struct Strip {
    typename C::Word start, step;
    Mask<C> mask;
    bool has_neighbours;  // The loop goes on beyond both of its ends.

    OPDSL_DEVICE i64 distance(int element) const { return i64(element) * Signed<typename C::Word>(step); }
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
    bool has_neighbours;

    template <class A>
    OPDSL_DEVICE static Place start(const A& arguments, bool exists) {
        Place place = {{}, {exists ? Mask<C>::all : 0}, false};
        place.move(arguments.starts, 1);
        return place;
    }

    OPDSL_DEVICE void move(const Word (&strides)[Views], Word distance) {
        OPDSL_UNROLL
        for (int view = 0; view < Views; ++view) at[view] += distance * strides[view];
    }

    // Finds the elements that exist, once it has arrived at a chunk.
    template <int Anchor, int AnchorBytes, class A>
    OPDSL_DEVICE void cut(const A& arguments) {
        if constexpr (!C::is_aligned && C::width > 1) {
            const auto& geometry = arguments.geometry;
            int first = 0, room = geometry.full + (at[Views - 1] < geometry.longer);
            if (geometry.cut != Cut::spread) {
                if (geometry.cut == Cut::peeled)
                    move(arguments.steps, -((geometry.phase + at[Anchor] / AnchorBytes) % C::width));
                const int position = int(at[Views - 1]);
                first = position < 0 ? -position : 0, room = int(geometry.extent) - position;
                has_neighbours = position >= 4 && room >= C::width + 4;
            }
            const int last = room < 0 ? 0 : room < C::width ? room : C::width;
            mask.bits &= ((1u << last) - 1) & (~0u << first);
        }
    }

    // `owner` is the view of the operand that asks.
    template <class A>
    OPDSL_DEVICE Strip<C> strip(const A& arguments, int view, int /*owner*/) const {
        return {at[view], arguments.steps[view], mask, has_neighbours};
    }
};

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
