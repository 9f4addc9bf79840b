// Folds terms where they lie, though their lines have gaps or overlap, as those of a slice or a window do.
#pragma once

#include "buffers.hpp"

namespace opdsl {

class StridedFolder {
public:
    // The totals are dense, and have a stride of 0 along a row. It declines terms that are better copied
    // first.
    bool fold(Fold take, const Shape& shape, const Array& terms, const View& totals, bool is_first) {
        Nest<2> nest(shape, {&terms.view, &totals});
        const Nest<2>::Level first = nest.levels[0];
        if (first.strides[0] != terms.bytes || first.extent < shortest_line) return false;
        take_out_rows(nest, terms.bytes);
        const bool is_along_row = first.strides[1] == 0;
        if (is_along_row && lines.size() > 1) return false;
        const i64 outer = nest.levels[1].extent, apart = nest.levels[1].strides[0] / terms.bytes;
        const Block block = is_along_row ? Block{outer, first.extent, 1, apart}
                                         : Block{outer, i64(lines.size()), first.extent, apart, lines.data()};
        nest.walk(2, [&](const auto& at) { take(at[0], block, at[1], is_first); });
        return true;
    }

private:
    static constexpr i64 shortest_line = 16;

    // Lists the points of the outer levels that run along a row, and leaves the others.
    void take_out_rows(Nest<2>& nest, int bytes) {
        lines.assign(1, 0);
        int kept = 1;
        for (int d = 1; d < nest.rank; ++d) {
            const Nest<2>::Level level = std::exchange(nest.levels[d], {});
            if (level.strides[1]) nest.levels[kept++] = level;
            const size_t before = lines.size(), count = level.strides[1] ? 1 : size_t(level.extent);
            lines.resize(before * count);
            for (size_t at = before; at < lines.size(); ++at)
                lines[at] = lines[at - before] + level.strides[0] / bytes;
        }
        nest.rank = std::max(kept, 2);
    }

    std::vector<i64> lines;
};

}  // namespace opdsl
