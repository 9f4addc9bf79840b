// Strided arrays over the dimensions of a tile.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>

#include "../instance.hpp"

namespace opdsl {

// Each dimension of a tile has two elements or more.
constexpr int max_tile_rank = 18;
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

}  // namespace opdsl
