// A thread's scratch memory, and the copies in it that bring an array into the layout which a loop needs.
#pragma once

#include <memory>
#include <vector>

#include "copies.hpp"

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
        if (block == blocks.size()) blocks.emplace_back(new CacheLine[block_lines]);
        return blocks[block][size_t((used += lines) - lines)].bytes;
    }

private:
    struct alignas(64) CacheLine {
        char bytes[64];
    };
    static constexpr i64 block_lines = 4 * max_tile_size * sizeof(u64) / sizeof(CacheLine);

    std::vector<std::unique_ptr<CacheLine[]>> blocks;
    size_t block = 0;
    i64 used = 0;
};

// A node's elements on the current tile.
struct Array {
    View view;
    int bytes = 0;
    bool is_scalar = false;
    u64 version = 0;  // It rises whenever they, or the tile's extents, change.
};

// Room for a tile's worth of elements, which is taken when it is first needed.
struct Buffer {
    char* data = nullptr;
    u64 version = 0;  // That of the array whose copy it holds.

    char* reserve(Arena& arena, i64 bytes) { return data ? data : data = arena.take(bytes); }
};

inline bool has_layout(const View& view, const Shape& shape, const View& layout) {
    bool fits = true;
    for (int d = 0; d < shape.rank; ++d)
        fits &= shape.extents[d] == 1 || layout.strides[d] == view.strides[d];
    return fits;
}

// The array's elements with the strides of `layout`: its own memory if that has them, and else a copy.
inline char* arrange(const Array& array, const Shape& shape, View layout, Buffer& buffer, Arena& arena,
                     i64 room) {
    if (has_layout(array.view, shape, layout)) return array.view.data;
    layout.data = buffer.reserve(arena, room * array.bytes);
    if (buffer.version != array.version) copy(array.bytes, shape, layout, array.view);
    buffer.version = array.version;
    return layout.data;
}

}  // namespace opdsl
