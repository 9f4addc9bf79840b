// Long rows that take turns within each cache line, as the groups of a channels-last image do. One copy takes
// several of them apart, so that a line is not fetched again for each.
#pragma once

#include "buffers.hpp"

namespace opdsl {

class InterleavedRows {
public:
    // The next of the `left` rows is `apart` bytes on. It leaves a view alone if that is no such row.
    void take_apart(View& view, Shape shape, int bytes, i64 apart, i64 left, Arena& arena) {
        const i64 room = std::min(most_bytes / (shape.size() * bytes), 96 / std::max<i64>(apart, 1));
        if (apart <= 0 || apart > 32 || room < 2 || view.strides[0] == bytes || shape.rank == max_tile_rank)
            return;
        const i64 distance = first ? view.data - first : -1;
        if (distance < 0 || distance >= count * apart || distance % apart) {
            first = view.data, count = std::min(room, left);
            view.strides[shape.rank] = apart, shape.extents[shape.rank++] = count;
            held = padded_view(shape, view, bytes);
            held.data = buffer.reserve(arena, 2 * most_bytes);
            copy(bytes, shape, held, view);
            --shape.rank;
        }
        const i64 row = (view.data - first) / apart;
        view = held, view.data += row * held.strides[shape.rank];
    }

private:
    static constexpr i64 most_bytes = 384 << 10;

    // Lines that are written side by side must not all want the same set of the cache.
    static View padded_view(const Shape& shape, const View& source, i64 bytes) {
        View view = {};
        for (i64 d = 0, pitch = bytes; d < shape.rank; pitch *= shape.extents[d++]) {
            if (source.strides[d] == bytes && pitch % 512 == 0) pitch += 64;
            view.strides[d] = pitch;
        }
        return view;
    }

    const char* first = nullptr;
    i64 count = 0;
    View held;
    Buffer buffer;
};

}  // namespace opdsl
