// Gathers and scatters. Positions that are evenly spaced on a tile become strides. Others become offsets,
// over just the axes that they have.
#pragma once

#include <utility>

#include "buffers.hpp"

namespace opdsl {

// Whether one subscript is in range, and evenly spaced along each dimension of a tile.
class Ramp {
public:
    bool fit(const Array& positions, const Shape& shape, i64 extent) {
        if (std::exchange(version, positions.version) != positions.version)
            exists = find_steps(positions.view, shape, extent) && is_even(positions.view, shape);
        return exists;
    }

    // Moves a view along the subscripted axis, which has this stride.
    void apply(View& view, int rank, i64 stride) const {
        view.data += first * stride;
        for (int d = 0; d < rank; ++d) view.strides[d] += steps[d] * stride;
    }

private:
    static u64 read(const char* position) { return u64(*reinterpret_cast<const i64*>(position)); }

    bool find_steps(const View& view, const Shape& shape, i64 extent) {
        constexpr i64 steepest = i64(1) << 40;
        i64 below = 0, above = 0;
        first = i64(read(view.data));
        for (int d = 0; d < shape.rank; ++d) {
            const i64 last = shape.extents[d] - 1;
            steps[d] = last ? i64(read(view.data + view.strides[d]) - u64(first)) : 0;
            if (steps[d] < -steepest || steps[d] > steepest) return false;
            if (read(view.data + last * view.strides[d]) - u64(first) != u64(last * steps[d])) return false;
            (steps[d] < 0 ? below : above) += last * std::abs(steps[d]);
        }
        return first >= below && above < extent - first;
    }

    // Each dimension repeats the box of those inside it, one step further on.
    bool is_even(const View& view, const Shape& shape) const {
        u64 uneven = 0;
        for (int d = 0; d < shape.rank && !uneven; ++d) {
            Shape box = shape;
            box.rank = d + 1;
            if (--box.extents[d] == 0) continue;
            const Nest<1> nest(box, {&view});
            const i64 count = nest.levels[0].extent, stride = nest.levels[0].strides[0];
            nest.walk(1, [&](const auto& at) {
                for (i64 i = 0; i < count; ++i)
                    uneven |= (read(at[0] + i * stride + view.strides[d]) - read(at[0] + i * stride)) ^
                              u64(steps[d]);
            });
        }
        return !uneven;
    }

    u64 version = 0;
    bool exists = false;
    i64 first = 0, steps[max_tile_rank] = {};
};

// Adds one subscript to dense offsets.
inline void add_positions(const Shape& shape, const View& offsets, const View& positions, i64 extent,
                          i64 stride) {
    const Nest<2> nest(shape, {&offsets, &positions});
    const i64 count = nest.levels[0].extent, step = nest.levels[0].strides[1] / i64(sizeof(i64));
    nest.walk(1, [&](const auto& at) {
        i64* __restrict const sums = reinterpret_cast<i64*>(at[0]);
        const i64* __restrict const given = reinterpret_cast<const i64*>(at[1]);
        for (i64 i = 0; i < count; ++i) {
            const i64 position = given[i * step], sum = i64(u64(sums[i]) + u64(position) * u64(stride));
            const bool is_outside = (position < 0) | (position >= extent) | (sums[i] == out_of_range);
            sums[i] = is_outside ? out_of_range : sum;
        }
    });
}

// One thread's share of a scatter's target: some of its lines, by a hash of their offsets.
struct Territory {
    int number = 0, count = 1;

    void keep_own(i64* offsets, i64 size) const {
        for (i64 at = 0; count > 1 && at < size; ++at) {
            const u64 lot = u64(offsets[at] >> 6) * 0x9e3779b97f4a7c15 >> 32;
            if (int(lot * u64(count) >> 32) != number) offsets[at] = out_of_range;
        }
    }
};

// Offsets in bytes, and how the line of them that was used last falls into evenly spaced runs.
struct Offsets {
    struct Run {
        i64 first, count, step;
    };

    View view;
    const i64* line = nullptr;
    i64 length = 0;
    std::vector<Run> runs;

    void split(const i64* given) {
        if (std::exchange(line, given) == given) return;
        runs.clear();
        const auto gap = [&](i64 at) { return u64(given[at]) - u64(given[at - 1]); };
        for (i64 first = 0, last; first < length; first = last) {
            last = first + 1;
            const bool is_alone =
                last == length || (given[first] == out_of_range) != (given[last] == out_of_range);
            const u64 step = is_alone ? 0 : gap(last);
            for (u64 uneven = is_alone || last + 32 > length || gap(last + 1) != step;
                 !uneven;) {
                for (i64 at = last; at < last + 32; ++at)
                    uneven |= (u64(given[at]) - u64(given[at - 1])) ^ step;
                if (!uneven) uneven = (last += 32) + 32 > length;
            }
            while (!is_alone && last < length && gap(last) == step) ++last;
            runs.push_back({first, last - first, i64(step)});
        }
    }
};

// A guess from the middle of a line, which spares looking for runs where there are none.
inline bool is_scrambled(const i64* line, i64 length) {
    const auto at = [&](i64 shift) { return u64(line[length / 2 + shift]); };
    return length < 8 || (at(1) - at(0) != at(2) - at(1) && at(-1) - at(-2) != at(-2) - at(-3));
}

// Has the cache fetch the start of a line.
inline void fetch(const Line& line, i64 count) {
    constexpr i64 cache_line = 64, most = 1024;
    const i64 bytes = line.stride > cache_line ? 1 : std::clamp<i64>(count * line.stride, 1, most);
    for (i64 at = 0; at < bytes; at += cache_line) __builtin_prefetch(line.data + at);
}

// Where each line has one offset. No processor can guess where the next ones lie, so the cache is told.
template <class Move>
void for_each_line(const Nest<3>& nest, Move move) {
    constexpr i64 ahead = 2;
    const Nest<3>::Level inner = nest.levels[0], outer = nest.levels[1];
    const bool is_scattered = outer.strides[2] != 0;
    nest.walk(2, [&](const auto& at) {
        const auto own = [&](i64 line) { return Line{at[0] + line * outer.strides[0], inner.strides[0]}; };
        const auto memory = [&](i64 line) {
            const i64 offset = *reinterpret_cast<const i64*>(at[2] + line * outer.strides[2]);
            return Line{offset == out_of_range ? nullptr : at[1] + offset + line * outer.strides[1],
                        inner.strides[1]};
        };
        for (i64 line = 0, coming = 0, under_way = 0; line < outer.extent; ++line) {
            for (; is_scattered && under_way <= ahead && coming < outer.extent; ++coming) {
                if (!memory(coming).data) continue;
                fetch(memory(coming), inner.extent), fetch(own(coming), inner.extent), ++under_way;
            }
            move(inner.extent, own(line), memory(line));
            under_way -= is_scattered && memory(line).data;
        }
    });
}

// Calls `move(count, own, memory)` for lines of elements, in order. The memory's data is null where their
// positions are all out of range.
template <class Move>
void for_each_run(const Shape& shape, const View& own, const View& memory, Offsets& offsets, Move move) {
    const Nest<3> nest(shape, {&own, &memory, &offsets.view});
    const Nest<3>::Level inner = nest.levels[0];
    const i64 apart = inner.strides[2] / i64(sizeof(i64));  // 0 or 1, since the offsets are dense.
    if (std::exchange(offsets.length, inner.extent) != inner.extent) offsets.line = nullptr;
    if (apart == 0) return for_each_line(nest, move);
    nest.walk(1, [&](const auto& at) {
        const i64* const line = reinterpret_cast<const i64*>(at[2]);
        const auto move_run = [&](const Offsets::Run& run) {
            const i64 offset = line[run.first];
            char* const place =
                offset == out_of_range ? nullptr : at[1] + offset + run.first * inner.strides[1];
            move(run.count, Line{at[0] + run.first * inner.strides[0], inner.strides[0]},
                 Line{place, inner.strides[1] + run.step});
        };
        if (line != offsets.line && is_scrambled(line, inner.extent))
            return move(inner.extent, Line{at[0], inner.strides[0]}, Line{at[1], inner.strides[1], line});
        offsets.split(line);
        for (const Offsets::Run& run : offsets.runs) move_run(run);
    });
}

template <class Bits>
void copy_line(i64 count, const Line& to, const Line& from) {
    constexpr i64 unit = sizeof(Bits);
    if (count == 1) return void(std::memcpy(to.data, from.data, unit));
    Copier<Bits>::line(reinterpret_cast<Bits*>(to.data), to.stride / unit,
                       reinterpret_cast<const Bits*>(from.data), from.stride / unit, count);
}

inline void gather(int bytes, const Shape& shape, const View& results, const View& memory, Offsets& offsets) {
    with_element(bytes, [&](auto zero) {
        char* const nothing = reinterpret_cast<char*>(&zero);
        for_each_run(shape, results, memory, offsets, [&](i64 count, const Line& to, const Line& from) {
            if (!from.data) return copy_line<decltype(zero)>(count, to, {nothing, 0});
            if (!from.offsets) return copy_line<decltype(zero)>(count, to, from);
            for (i64 at = 0; at < count; ++at) {
                const i64 offset = from.offsets[at];
                const char* const place =
                    offset == out_of_range ? nothing : from.data + (offset + at * from.stride);
                std::memcpy(to.data + at * to.stride, place, sizeof zero);
            }
        });
    });
}

template <class Bits>
void replace(i64 count, const Line& to, const Line& from) {
    if (!to.offsets) return copy_line<Bits>(count, to, from);
    for (i64 at = 0; at < count; ++at) {
        if (const i64 offset = to.offsets[at]; offset != out_of_range)
            std::memcpy(to.data + (offset + at * to.stride), from.data + at * from.stride, sizeof(Bits));
    }
}

inline void scatter(int bytes, Add add, const Shape& shape, const View& values, const View& memory,
                    Offsets& offsets) {
    Add write = add;
    if (!add) with_element(bytes, [&](auto element) { write = replace<decltype(element)>; });
    for_each_run(shape, values, memory, offsets, [&](i64 count, const Line& from, const Line& to) {
        if (to.data) write(count, to, from);
    });
}

// For a target whose positions have become strides.
inline void scatter(int bytes, Add add, const Shape& shape, const View& values, const View& target) {
    if (!add) return copy(bytes, shape, target, values);
    const Nest<2> nest(shape, {&target, &values});
    const Nest<2>::Level inner = nest.levels[0];
    nest.walk(
        1, [&](const auto& at) { add(inner.extent, {at[0], inner.strides[0]}, {at[1], inner.strides[1]}); });
}

}  // namespace opdsl
