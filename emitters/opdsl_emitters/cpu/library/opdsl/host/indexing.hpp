// Gathers and scatters. Positions become offsets first, over just the axes that they have.
#pragma once

#include <utility>

#include "buffers.hpp"

namespace opdsl {

constexpr i64 out_of_range = lowest_integer<i64>;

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

// Offsets in bytes, and how the line of them that was used last falls into evenly spaced runs.
struct Offsets {
    struct Run {
        i64 first, count, step;
    };

    View view;
    const i64* line = nullptr;
    i64 length = 0;
    std::vector<Run> runs;

    void split(const i64* given, i64 apart) {
        if (std::exchange(line, given) == given) return;
        runs.clear();
        const auto gap = [&](i64 at) { return u64(given[at * apart]) - u64(given[(at - 1) * apart]); };
        for (i64 first = 0, last; first < length; first = last) {
            last = first + 1;
            const bool is_alone = last == length || (given[first * apart] == out_of_range) !=
                                                        (given[last * apart] == out_of_range);
            const u64 step = is_alone ? 0 : gap(last);
            for (u64 uneven = is_alone || apart != 1 || last + 32 > length || gap(last + 1) != step;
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
inline bool is_scrambled(const i64* line, i64 apart, i64 length) {
    const auto at = [&](i64 shift) { return u64(line[(length / 2 + shift) * apart]); };
    return length < 8 || (at(1) - at(0) != at(2) - at(1) && at(-1) - at(-2) != at(-2) - at(-3));
}

// Calls `move(count, own, own_stride, memory, memory_stride)` for evenly spaced elements, in order.
// The memory is null where their position is out of range.
template <class Move>
void for_each_run(const Shape& shape, const View& own, const View& memory, Offsets& offsets, Move move) {
    const Nest<3> nest(shape, {&own, &memory, &offsets.view});
    const Nest<3>::Level inner = nest.levels[0];
    const i64 apart = inner.strides[2] / i64(sizeof(i64));
    if (std::exchange(offsets.length, inner.extent) != inner.extent) offsets.line = nullptr;
    nest.walk(1, [&](const auto& at) {
        const i64* const line = reinterpret_cast<const i64*>(at[2]);
        const auto move_run = [&](const Offsets::Run& run) {
            const i64 offset = line[run.first * apart];
            char* const place =
                offset == out_of_range ? nullptr : at[1] + offset + run.first * inner.strides[1];
            move(run.count, at[0] + run.first * inner.strides[0], inner.strides[0], place,
                 inner.strides[1] + run.step);
        };
        if (apart == 0) return move_run({0, inner.extent, 0});
        if (line != offsets.line && is_scrambled(line, apart, inner.extent)) {
            for (i64 i = 0; i < inner.extent; ++i) move_run({i, 1, 0});
            return;
        }
        offsets.split(line, apart);
        for (const Offsets::Run& run : offsets.runs) move_run(run);
    });
}

template <class Bits>
void move_run(i64 count, char* to, i64 to_stride, const char* from, i64 from_stride) {
    constexpr i64 unit = sizeof(Bits);
    if (count == 1) return void(std::memcpy(to, from, unit));
    Copier<Bits>::line(reinterpret_cast<Bits*>(to), to_stride / unit, reinterpret_cast<const Bits*>(from),
                       from_stride / unit, count);
}

inline void gather(int bytes, const Shape& shape, const View& results, const View& memory, Offsets& offsets) {
    with_element(bytes, [&](auto zero) {
        for_each_run(shape, results, memory, offsets,
                     [&](i64 count, char* to, i64 step, const char* from, i64 stride) {
                         move_run<decltype(zero)>(count, to, step,
                                                  from ? from : reinterpret_cast<char*>(&zero),
                                                  from ? stride : 0);
                     });
    });
}

inline void scatter(int bytes, Add add, const Shape& shape, const View& values, const View& memory,
                    Offsets& offsets) {
    const auto through = [&](auto write) {
        for_each_run(shape, values, memory, offsets,
                     [&](i64 count, const char* from, i64 step, char* to, i64 stride) {
                         if (to) write(count, to, stride, from, step);
                     });
    };
    if (add) return through(add);
    with_element(bytes,
                 [&](auto element) { through([](auto... run) { move_run<decltype(element)>(run...); }); });
}

}  // namespace opdsl
