// Copies between strided arrays.
#pragma once

#include <cstring>

#include "transposes.hpp"
#include "views.hpp"

namespace opdsl {

template <class F>
void with_element(int bytes, F visit) {
    bytes == 1 ? visit(u8()) : bytes == 2 ? visit(u16()) : bytes == 4 ? visit(u32()) : visit(u64());
}

// Strides count elements. Those that are constants let the compiler shuffle whole vectors.
template <class Bits>
struct Copier {
    typedef Bits __attribute__((may_alias)) T;

    typedef Bits Piece __attribute__((vector_size(32), aligned(1), may_alias));
    static constexpr i64 lanes = sizeof(Piece) / sizeof(Bits);

    // A short line takes less time than a call of memcpy.
    static void dense(T* to, const T* from, i64 count) {
        if (count < lanes || count > 8 * lanes) return void(std::memcpy(to, from, size_t(count) * sizeof(T)));
        for (i64 at = 0; at < count; at += lanes) {
            const i64 start = std::min(at, count - lanes);
            *reinterpret_cast<Piece*>(to + start) = *reinterpret_cast<const Piece*>(from + start);
        }
    }

    template <int Stride>
    static void pick(T* __restrict to, const T* __restrict from, i64 count) {
        for (i64 at = 0; at < count; ++at) to[at] = from[at * Stride];
    }

    static void fill(T* to, Bits value, i64 count) {
        const Piece piece = Piece{} + value;
        if (count < lanes) return void(std::fill_n(to, count, value));
        for (i64 at = 0; at < count - lanes; at += lanes) std::memcpy(to + at, &piece, sizeof piece);
        std::memcpy(to + count - lanes, &piece, sizeof piece);
    }

    static void line(T* to, i64 to_stride, const T* from, i64 from_stride, i64 count) {
        if (to_stride == 1) {
            switch (from_stride) {
                case 0: return fill(to, *from, count);
                case 1: return dense(to, from, count);
                case 2: return pick<2>(to, from, count);
                case 3: return pick<3>(to, from, count);
                case 4: return pick<4>(to, from, count);
                case 8: return pick<8>(to, from, count);
            }
        }
#pragma GCC unroll 4
        for (i64 at = 0; at < count; ++at) to[at * to_stride] = from[at * from_stride];
    }

    static void copy(Nest<2>& nest) {
        constexpr i64 unit = sizeof(T);
        auto* const levels = nest.levels;
        const auto bring = [&](int place, auto suits) {
            const auto found = std::find_if(levels + place, levels + nest.rank, suits);
            if (found != levels + nest.rank) std::rotate(levels + place, found, found + 1);
        };
        bring(0, [](const auto& level) { return level.strides[0] == unit; });
        bring(1, [](const auto& level) { return level.strides[1] == unit; });
        const Transposition turn = {levels[0].extent, levels[0].strides[1] / unit, levels[1].extent,
                                    levels[1].strides[0] / unit};
        const bool is_crossed = levels[0].strides[0] == unit && levels[1].strides[1] == unit;
        if (const auto transpose = is_crossed ? Transposer<Bits>::choose(turn) : nullptr)
            return nest.walk(2, [&](const auto& at) { transpose(at[0], at[1], turn); });
        if (levels[0].extent < 8 && levels[1].extent > levels[0].extent) std::swap(levels[0], levels[1]);
        const auto inner = levels[0], outer = levels[1];
        const bool is_dense = inner.strides[0] == unit && inner.strides[1] == unit;
        nest.walk(2, [&](const auto& at) {
            for (i64 o = 0; o < outer.extent; ++o) {
                T* const to = reinterpret_cast<T*>(at[0] + o * outer.strides[0]);
                const T* const from = reinterpret_cast<T*>(at[1] + o * outer.strides[1]);
                if (is_dense) dense(to, from, inner.extent);
                else line(to, inner.strides[0] / unit, from, inner.strides[1] / unit, inner.extent);
            }
        });
    }
};

inline void copy(int bytes, const Shape& shape, const View& to, const View& from) {
    Nest<2> nest(shape, {&to, &from});
    with_element(bytes, [&](auto element) { Copier<decltype(element)>::copy(nest); });
}

inline void fill(int bytes, char* to, const char* value, i64 count) {
    with_element(bytes, [&](auto element) {
        std::memcpy(&element, value, sizeof element);
        Copier<decltype(element)>::fill(reinterpret_cast<decltype(element)*>(to), element, count);
    });
}

}  // namespace opdsl
