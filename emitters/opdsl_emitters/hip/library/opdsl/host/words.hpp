// Writes the words of a kernel's arguments, one after another.
#pragma once

#include "schedule.hpp"

namespace opdsl {

// One digit of a flat position: so many steps along a loop, each of so many elements.
struct DigitOf {
    int loop;
    i64 extent, scale;
};

template <class Word>
class Words {
public:
    Words(char* start, int view_count) : end(start), views(view_count) {}

    template <class T>
    void put(const T& value) {
        std::memcpy(end, &value, sizeof value);
        end += sizeof value;
    }

    void put_word(i64 number) { put(Word(number)); }

    template <class F>
    void put_for_each_view(F number) {
        for (int view = 0; view < views; ++view) put_word(number(view));
    }

    // Takes them from the fastest on. `stride(view, loop)` is that of one element.
    template <class F>
    void put_digits(const DigitOf* digits, int rank, int room, F stride) {
        char* const next = end + std::max(1, room * (3 + views)) * sizeof(Word);
        for (int d = 0; d < rank; ++d) {
            const DigitOf& digit = digits[(d + rank - 1) % rank];
            const u64 extent = u64(digit.extent);
            const int shift = bits_for(digit.extent);
            const u64 excess = (u64(1) << shift) - extent;
            const u64 magic =
                sizeof(Word) == 4 ? (excess << 32) / extent : u64((__uint128_t(excess) << 64) / extent);
            put(Word(extent)), put(Word(magic + 1)), put(Word(shift));
            put_for_each_view([&](int view) { return wrapping_product(stride(view, digit.loop), digit.scale); });
        }
        end = std::fill_n(end, next - end, 0);
    }

    void align() { end += -reinterpret_cast<uintptr_t>(end) % 8; }

    char* end;

private:
    const int views;
};

}  // namespace opdsl
