// A thread's scratch memory, and the copies in it that bring an array into the layout which a loop needs.
#pragma once

#include <memory>
#include <vector>

#include "views.hpp"

namespace opdsl {

// It outlives a call, so that the next one finds its pages mapped.
class Arena {
public:
    static Arena& fresh() {
        static thread_local Arena arena;
        arena.block = 0, arena.used = 0;
        return arena;
    }

    char* take(i64 bytes) {
        // A spare line keeps arrays of equal sizes out of each other's cache sets.
        const i64 lines = (bytes + 63) / 64 + 1;
        if (used + lines > block_lines) ++block, used = 0;
        if (block == blocks.size()) blocks.emplace_back(new Line[block_lines]);
        return blocks[block][size_t((used += lines) - lines)].bytes;
    }

private:
    struct alignas(64) Line {
        char bytes[64];
    };
    static constexpr i64 block_lines = 4 * max_tile_size * sizeof(u64) / sizeof(Line);

    std::vector<std::unique_ptr<Line[]>> blocks;
    size_t block = 0;
    i64 used = 0;
};

// A node's elements on the current tile.
struct Array {
    View view;
    int bytes = 0;
    bool is_scalar = false;
    bool is_per_row = false;  // It has axes, but none along a row.
    u64 version = 0;          // It rises whenever they, or the tile's extents, change.
};

// Room for a tile's worth of elements, which is taken when it is first needed.
struct Buffer {
    char* data = nullptr;
    u64 version = 0;  // That of the array whose copy it holds.

    char* reserve(Arena& arena, i64 bytes) { return data ? data : data = arena.take(bytes); }
};

// The array's elements with the strides of `layout`: its own memory if that has them, and else a copy.
inline char* arrange(const Array& array, const Shape& shape, View layout, Buffer& buffer, Arena& arena,
                     i64 room) {
    bool fits = true;
    for (int d = 0; d < shape.rank; ++d)
        fits &= shape.extents[d] == 1 || layout.strides[d] == array.view.strides[d];
    if (fits) return array.view.data;
    layout.data = buffer.reserve(arena, room * array.bytes);
    if (buffer.version != array.version) copy(array.bytes, shape, layout, array.view);
    buffer.version = array.version;
    return layout.data;
}

}  // namespace opdsl
