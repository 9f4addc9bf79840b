// Gathers and scatters. Positions become offsets first, over just the axes that they have.
#pragma once

#include "buffers.hpp"

namespace opdsl {

constexpr i64 out_of_range = lowest_integer<i64>;

// Adds one subscript to dense offsets.
inline void add_positions(const Shape& shape, const View& offsets, const View& positions, i64 extent, i64 stride) {
    const Nest<2> nest(shape, {&offsets, &positions});
    const i64 count = nest.levels[0].extent, step = nest.levels[0].strides[1] / i64(sizeof(i64));
    nest.walk(1, [&](const auto& at) {
        i64* __restrict const sums = reinterpret_cast<i64*>(at[0]);
        const i64* __restrict const given = reinterpret_cast<const i64*>(at[1]);
        for (i64 i = 0; i < count; ++i) {
            const i64 position = given[i * step], sum = i64(u64(sums[i]) + u64(position) * u64(stride));
            sums[i] = (position < 0) | (position >= extent) | (sums[i] == out_of_range) ? out_of_range : sum;
        }
    });
}

// Calls `move(count, own, own_stride, memory, memory_stride)` for evenly spaced elements, in order.
// The memory is null where their position is out of range.
template <class Move>
void for_each_run(const Shape& shape, const View& own, const View& memory, const View& offsets, Move move) {
    const Nest<3> nest(shape, {&own, &memory, &offsets});
    const auto& [count, strides] = nest.levels[0];
    const i64 length = count, own_stride = strides[0], stride = strides[1], apart = strides[2] / i64(sizeof(i64));
    const i64* examined = nullptr;
    i64 first = 0, last = 0, step = 0;  // The one even run of the offsets that were examined last.
    nest.walk(1, [&](const auto& at) {
        const i64* const line = reinterpret_cast<const i64*>(at[2]);
        const auto move_from = [&](i64 i, i64 some, i64 memory_stride) {
            const i64 offset = line[i * apart];
            char* const place = offset == out_of_range ? nullptr : at[1] + offset + i * stride;
            move(some, at[0] + i * own_stride, own_stride, place, memory_stride);
        };
        if (apart == 0) return move_from(0, length, stride);
        if (line != examined) {
            examined = line;
            for (first = 0; first < length && line[first * apart] == out_of_range;) ++first;
            for (last = length; last > first && line[(last - 1) * apart] == out_of_range;) --last;
            u64 uneven = last - first < 2 || apart != 1;
            step = uneven ? 0 : i64(u64(line[first + 1]) - u64(line[first]));
            for (i64 i = uneven ? last : first + 1; i < last; ++i) uneven |= u64(line[i]) - u64(line[i - 1]) - u64(step);
            if (uneven || line[first + 1] == out_of_range) first = last = 0;
        }
        for (i64 i = 0; i < first; ++i) move_from(i, 1, 0);
        if (first < last) move_from(first, last - first, stride + step);
        for (i64 i = last; i < length; ++i) move_from(i, 1, 0);
    });
}

template <class Bits>
void move_run(i64 count, char* to, i64 to_stride, const char* from, i64 from_stride) {
    constexpr i64 unit = sizeof(Bits);
    if (count == 1) return void(std::memcpy(to, from, unit));
    Copier<Bits>::line(reinterpret_cast<Bits*>(to), to_stride / unit, reinterpret_cast<const Bits*>(from),
                       from_stride / unit, count);
}

inline void gather(int bytes, const Shape& shape, const View& results, const View& memory, const View& offsets) {
    with_element(bytes, [&](auto zero) {
        for_each_run(shape, results, memory, offsets, [&](i64 count, char* to, i64 step, const char* from, i64 stride) {
            move_run<decltype(zero)>(count, to, step, from ? from : reinterpret_cast<char*>(&zero), from ? stride : 0);
        });
    });
}

inline void scatter(int bytes, Add add, const Shape& shape, const View& values, const View& memory, const View& offsets) {
    const auto through = [&](auto write) {
        for_each_run(shape, values, memory, offsets, [&](i64 count, const char* from, i64 step, char* to, i64 stride) {
            if (to) write(count, to, stride, from, step);
        });
    };
    if (add) return through(add);
    with_element(bytes, [&](auto element) { through([](auto... run) { move_run<decltype(element)>(run...); }); });
}

}  // namespace opdsl
