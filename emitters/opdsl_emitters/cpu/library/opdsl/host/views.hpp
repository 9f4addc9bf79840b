// Strided arrays over the dimensions of a tile, and copies between them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "../instance.hpp"

namespace opdsl {

// Each dimension of a tile has two elements or more.
constexpr int max_tile_rank = 16;
constexpr i64 max_tile_size = 1 << max_tile_rank;

// Dimension 0 is the innermost.
struct Shape {
    int rank = 0;
    i64 extents[max_tile_rank];

    i64 size() const {
        i64 product = 1;
        for (int d = 0; d < rank; ++d) product *= extents[d];
        return product;
    }
};

struct View {
    char* data;
    i64 strides[max_tile_rank];  // In bytes.
};

inline View dense_view(char* data, const Shape& shape, i64 bytes) {
    View view;
    view.data = data;
    for (int d = 0; d < shape.rank; bytes *= shape.extents[d++])
        view.strides[d] = shape.extents[d] > 1 ? bytes : 0;
    return view;
}

// The loops over some views, with neighbours merged where every view allows it. There are at least two.
template <int Count>
struct Nest {
    struct Level {
        i64 extent = 1;
        i64 strides[Count] = {};
    };
    using Pointers = std::array<char*, Count>;

    Nest(const Shape& shape, const std::array<const View*, Count>& views) {
        levels[0] = levels[1] = {};
        for (int v = 0; v < Count; ++v) starts[v] = views[v]->data;
        for (int d = 0; d < shape.rank; ++d) {
            if (shape.extents[d] == 1) continue;
            bool continues = rank > 0;
            for (int v = 0; continues && v < Count; ++v)
                continues = views[v]->strides[d] == levels[rank - 1].strides[v] * levels[rank - 1].extent;
            if (continues) {
                levels[rank - 1].extent *= shape.extents[d];
                continue;
            }
            for (int v = 0; v < Count; ++v) levels[rank].strides[v] = views[v]->strides[d];
            levels[rank++].extent = shape.extents[d];
        }
        rank = std::max(rank, 2);
    }

    // Visits each point of the levels from `first` on.
    template <class Visit>
    void walk(int first, Visit visit) const {
        i64 index[max_tile_rank];
        std::fill(index + first, index + rank, 0);
        for (Pointers at = starts;;) {
            visit(at);
            int d = first;
            for (; d < rank && ++index[d] == levels[d].extent; index[d++] = 0) {
                for (int v = 0; v < Count; ++v) at[v] -= levels[d].strides[v] * (levels[d].extent - 1);
            }
            if (d == rank) return;
            for (int v = 0; v < Count; ++v) at[v] += levels[d].strides[v];
        }
    }

    Pointers starts;
    union {
        Level levels[max_tile_rank];
    };  // Left unset.
    int rank = 0;
};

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

    template <int Width>
    static void interleave(T* __restrict to, const T* __restrict from, i64 apart, i64 count) {
        for (i64 at = 0; at < count; ++at) {
            for (int w = 0; w < Width; ++w) to[at * Width + w] = from[at + w * apart];
        }
    }

    // Reads `width` lines, `apart` from each other, and writes `count` lines of that width.
    static void transpose(T* to, i64 to_stride, const T* from, i64 apart, i64 width, i64 count) {
        if (to_stride == width) {
            switch (width) {
                case 2: return interleave<2>(to, from, apart, count);
                case 3: return interleave<3>(to, from, apart, count);
                case 4: return interleave<4>(to, from, apart, count);
                case 8: return interleave<8>(to, from, apart, count);
            }
        }
        constexpr i64 most = 64;
        alignas(64) Bits pieces[8 * most];
        i64 w = 0;
        for (; w + 8 <= width; w += 8) {
            for (i64 first = 0; first < count; first += most) {
                const i64 some = std::min(most, count - first);
                interleave<8>(pieces, from + w * apart + first, apart, some);
                for (i64 at = 0; at < some; ++at)
                    std::memcpy(to + (first + at) * to_stride + w, pieces + 8 * at, 8 * sizeof(T));
            }
        }
        for (; w < width; ++w) line(to + w, to_stride, from + w * apart, 1, count);
    }

    static void copy(Nest<2>& nest) {
        constexpr i64 unit = sizeof(T), long_line = 16;
        auto* const levels = nest.levels;
        const auto bring = [&](int place, auto suits) {
            const auto found = std::find_if(levels + place, levels + nest.rank, suits);
            if (found != levels + nest.rank) std::rotate(levels + place, found, found + 1);
        };
        bring(0, [](const auto& level) { return level.strides[0] == unit; });
        bring(1, [](const auto& level) { return level.strides[1] == unit; });
        const i64 source_stride = levels[0].strides[1] / unit;
        const bool is_near = levels[0].extent >= long_line && source_stride >= 0 && source_stride <= 8 &&
                             (source_stride <= 4 || source_stride == 8);
        const bool transposes =
            levels[0].strides[0] == unit && levels[1].strides[1] == unit && !is_near && levels[1].extent >= 8;
        if (!transposes && levels[0].extent < 8 && levels[1].extent > levels[0].extent)
            std::swap(levels[0], levels[1]);
        const auto inner = levels[0], outer = levels[1];
        nest.walk(2, [&](const auto& at) {
            T *const to = reinterpret_cast<T*>(at[0]), *const from = reinterpret_cast<T*>(at[1]);
            const i64 to_step = outer.strides[0] / unit, from_step = outer.strides[1] / unit;
            if (transposes) return transpose(to, to_step, from, source_stride, inner.extent, outer.extent);
            for (i64 o = 0; o < outer.extent; ++o) {
                line(to + o * to_step, inner.strides[0] / unit, from + o * from_step, inner.strides[1] / unit,
                     inner.extent);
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
