// Copies that turn the lines of an array into columns, by shuffling whole vectors.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "../dtypes.hpp"
#include "../vectors.hpp"

namespace opdsl {

// It reads `width` lines of `height` elements, and writes `height` lines of that width. Strides count
// elements.
struct Transposition {
    i64 width, from_stride, height, to_stride;
};

template <class Bits>
class Transposer {
public:
    using Function = void (*)(char* to, const char* from, const Transposition&);

    // Null if it is better copied line by line.
    static Function choose(const Transposition& turn) {
        const bool is_plain = turn.from_stride == 1 || (turn.from_stride == 0 && turn.width >= 16);
        if (is_plain) return nullptr;
        if (turn.width >= side && turn.height >= side)
            return turn.height >= most_squares * side ? by_squares<most_squares> : by_squares<1>;
        if (turn.to_stride == turn.width && turn.height >= 8) return thin<true>(turn.width);
        return turn.from_stride == turn.height && turn.width >= 8 ? thin<false>(turn.height) : nullptr;
    }

private:
    typedef Bits __attribute__((may_alias)) T;
    // Processors shuffle fastest within 16 bytes, so a wider vector holds the lines of several squares.
    static constexpr int side = 16 / sizeof(Bits), most_squares = vector_bytes / 16;

    template <int Half, class V, size_t... Lanes>
    static V zip(V a, V b, std::index_sequence<Lanes...>) {
        return __builtin_shufflevector(
            a, b, (Lanes / side * side + (Half * side + Lanes % side) / 2 + Lanes % 2 * sizeof...(Lanes))...);
    }

    template <int Square, class V, size_t... Lanes>
    static void put(T* to, V lines, std::index_sequence<Lanes...>) {
        reinterpret_cast<Unaligned<Vector<Bits, side>>*>(to)->piece =
            __builtin_shufflevector(lines, lines, (Square * side + Lanes)...);
    }

    template <int Squares>
    [[gnu::always_inline]] static void turn_squares(T* to, const T* from, const Transposition& turn) {
        using V = Vector<Bits, Squares * side>;
        constexpr std::make_index_sequence<Squares * side> lanes;
        V lines[side], zipped[side];
#pragma GCC unroll 16
        for (int i = 0; i < side; ++i)
            lines[i] = reinterpret_cast<const Unaligned<V>*>(from + i * turn.from_stride)->piece;
#pragma GCC unroll 4
        for (int round = 0; round < __builtin_ctz(side); ++round) {
#pragma GCC unroll 8
            for (int i = 0; i < side / 2; ++i) {
                zipped[2 * i] = zip<0>(lines[i], lines[i + side / 2], lanes);
                zipped[2 * i + 1] = zip<1>(lines[i], lines[i + side / 2], lanes);
            }
#pragma GCC unroll 16
            for (int i = 0; i < side; ++i) lines[i] = zipped[i];
        }
#pragma GCC unroll 16
        for (int i = 0; i < side; ++i) {
            put<0>(to + i * turn.to_stride, lines[i], std::make_index_sequence<side>());
            if constexpr (Squares > 1)
                put<1>(to + (side + i) * turn.to_stride, lines[i], std::make_index_sequence<side>());
        }
    }

    // The last squares overlap those before them. Of the two sides, it follows the lines that lie farther
    // apart, since few of those stay in the cache together.
    template <int Squares>
    static void by_squares(char* to, const char* from, const Transposition& given) {
        const Transposition turn = given;  // No store can change a copy.
        constexpr i64 tall = Squares * side;
        const bool follows_source = std::abs(turn.from_stride) >= std::abs(turn.to_stride);
        for (i64 w = 0, h = 0; w < turn.width && h < turn.height;) {
            const i64 column = std::min(w, turn.width - side), row = std::min(h, turn.height - tall);
            turn_squares<Squares>(reinterpret_cast<T*>(to) + row * turn.to_stride + column,
                                  reinterpret_cast<const T*>(from) + column * turn.from_stride + row, turn);
            if (follows_source && (h += tall) >= turn.height) h = 0, w += side;
            if (!follows_source && (w += side) >= turn.width) w = 0, h += tall;
        }
    }

    // For a few lines that are woven into one, or taken out of one.
    template <bool Weaves>
    static Function thin(i64 count) {
        if constexpr (side > 2) {
            if (count == 2) return weave<Weaves, 2>;
            if (count == 3) return weave<Weaves, 3>;
        }
        if constexpr (side > 4) {
            if (count == 4) return weave<Weaves, 4>;
        }
        if constexpr (side > 8) {
            if (count == 8) return weave<Weaves, 8>;
        }
        return nullptr;
    }

    template <bool Weaves, int Count>
    static void weave(char* target, const char* source, const Transposition& given) {
        const Transposition turn = given;
        T* const to = reinterpret_cast<T*>(target);
        const T* const from = reinterpret_cast<const T*>(source);
        const i64 length = Weaves ? turn.height : turn.width;
        OPDSL_EACH for (i64 at = 0; at < length; ++at) {
            for (int i = 0; i < Count; ++i) {
                if constexpr (Weaves) to[at * Count + i] = from[at + i * turn.from_stride];
                else to[at + i * turn.to_stride] = from[at * Count + i];
            }
        }
    }
};

}  // namespace opdsl
