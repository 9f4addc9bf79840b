// The work-items that share a row, and how they come to share a value. The order of every step is fixed.
#pragma once

#include "shared.hpp"
#include "wave.hpp"

namespace opdsl {

template <class T, class F>
OPDSL_DEVICE T word_by_word(const T& value, F move) {
    if constexpr (same<T, bool>) {
        return move(u32(value));
    } else {
        struct alignas(alignof(T) < 4 ? 4 : alignof(T)) Padded { T value; };
        struct Words { u32 at[sizeof(Padded) / 4]; } words = bit_cast<Words>(Padded{value});
        OPDSL_UNROLL
        for (u32& word : words.at) word = move(word);
        return bit_cast<Padded>(words).value;
    }
}

template <class T>
OPDSL_DEVICE T exchange(const T& value, int mask) {
    return word_by_word(value, [mask](u32 word) { return shuffle_xor(word, mask); });
}

// Over the lanes that are `step` apart and differ only in `bits`. It leaves in `total` that of the lanes up to this
// one, and gives that of the lane before. Before the first comes the last.
template <class State>
OPDSL_DEVICE State scan_lanes(State& total, int step, int bits) {
    const int own = thread_index() & bits;
    const auto from_before = [&](int distance) { return exchange(total, (own ^ (own - distance)) & bits); };
    OPDSL_ROLLED
    for (int distance = step; distance <= bits; distance *= 2) {
        const State earlier = from_before(distance);
        if (own >= distance) total = earlier.then(total);
    }
    return from_before(step);
}

// What a work-item can pass through shared memory at once.
constexpr int least_board_bytes = 32;

// A work-item that is known to have its rows to itself.
struct Alone {
    static constexpr int size = 1, lane = 0, row = 0;
    template <class G> OPDSL_DEVICE explicit Alone(const G&) {}
    template <class Op, class T> OPDSL_DEVICE T reduce(T value) { return value; }
};

// The low bits of a work-item's number may tell apart rows that lie side by side. The bits of its lane follow. A
// team that spans more than 32 work-items fills its workgroup, and its size need not be a power of two.
template <bool MayLieAbreast>
class Team {
public:
    template <class G>
    OPDSL_DEVICE explicit Team(const G& geometry)
        : size(geometry.team), abreast(MayLieAbreast ? 1 << geometry.rows_shift : 1),
          board_bytes(geometry.board_bytes) {
        const int thread = thread_index(), shift = MayLieAbreast ? geometry.rows_shift : 0;
        lane = thread >> shift & ((1 << geometry.team_shift) - 1);
        row = (thread >> (shift + geometry.team_shift) << shift) + (thread & (abreast - 1));
    }

    int size, lane;
    int row;  // Within the workgroup.

    OPDSL_DEVICE int side_by_side() const { return abreast; }
    OPDSL_DEVICE bool spans_waves() const { return size > 1 && size * abreast > wave_size(); }
    // Its work-items within one wave.
    OPDSL_DEVICE int per_wave() const {
        return !spans_waves() ? size : abreast < wave_size() ? wave_size() / abreast : 1;
    }

    // Whether this wave has none of the first so many rows, and no team waits for it.
    OPDSL_DEVICE bool is_wave_past(u32 rows) const {
        return size * abreast <= 32 && u64(thread_index() & -wave_size()) >= u64(rows) * size;
    }

    // The compiler then cannot work out ahead of a loop all that follows from them, and hold that in registers.
    OPDSL_DEVICE void hide_numbers() {
#if defined(__AMDGCN__)
        asm volatile("" : "+v"(lane), "+v"(row));
#elif OPDSL_PTX
        asm volatile("" : "+r"(lane), "+r"(row));
#endif
    }

    // After this, its members see what the others have written to shared memory.
    OPDSL_DEVICE void sync() const { spans_waves() ? barrier() : sync_wave(); }

    // Gives every member the team's total, for an `Op` that commutes. The whole workgroup must call it.
    template <class Op, class T>
    OPDSL_DEVICE T reduce(T value) {
        if constexpr (MayLieAbreast) {
            if (size == 1) return value;
            // Lanes then share out the totals of the waves, and go through the same steps again.
            OPDSL_ROLLED
            for (bool is_done = !spans_waves();; is_done = true) {
                value = butterfly<Op>(value, abreast, min(size * abreast, wave_size()));
                if (is_done) return value;
                value = share_of_waves<Op>(value, waves());
            }
        } else {
            value = butterfly<Op>(value, 1, min(size, wave_size()));
            if (!spans_waves()) return value;
            const T* const board = post(value);
            const int span = 1 << (32 - leading_zeros(waves() - 1)), at = thread_index() & (span - 1);
            return steps_below<Op>(at < waves() ? board[at] : Op::identity(), span);
        }
    }

    // The same, over its members within this wave.
    template <class Op, class T>
    OPDSL_DEVICE T reduce_in_wave(T value) const {
        return butterfly<Op>(value, abreast, min(size * abreast, wave_size()));
    }

    // Takes the total of this wave, and gives that of those before it.
    template <class Op, class T>
    OPDSL_DEVICE T reduce_earlier_waves(const T& total) {
        return spans_waves() ? reduce_in_wave<Op>(share_of_waves<Op>(total, wave())) : Op::identity();
    }

    // Gives the total of the earlier members within this wave, and leaves in `total` that of them all.
    template <class State>
    OPDSL_DEVICE State scan_wave(State& total) const {
        const int bits = abreast * (per_wave() - 1), own = thread_index() & bits;
        if (bits == 0) return {};
        State before = scan_lanes(total, abreast, bits);
        if (own == 0) before = {};
        total = exchange(total, own ^ bits);
        return before;
    }

    // Takes the total of this wave. Gives `carry` and then those of the earlier waves, and adds them all to it.
    template <class State>
    OPDSL_DEVICE State scan_waves(const State& total, State& carry) {
        State before = carry;
        if (!spans_waves()) {
            carry = carry.then(total);
            return before;
        }
        const State* const board = post(total) + (thread_index() & (abreast - 1));
        const int own = wave();
        OPDSL_ROLLED
        for (int each = 0; each < waves(); ++each) {
            if (each == own) before = carry;
            carry = carry.then(board[each * abreast]);
        }
        return before;
    }

    // Whether the flag is set for any work-item that this one must keep in step with.
    OPDSL_DEVICE bool any_in_step(bool flag) {
        if (!MayLieAbreast || !spans_waves()) return any_in_wave(flag);
        Team all = *this;
        all.size *= abreast, all.abreast = 1;
        flag = all.template reduce<Either>(flag);
        half = all.half;
        return flag;
    }

private:
    struct Either {
        OPDSL_DEVICE static bool identity() { return false; }
        OPDSL_DEVICE static bool combine(bool a, bool b) { return a || b; }
    };

    OPDSL_DEVICE int stride() const { return MayLieAbreast && abreast > wave_size() ? abreast : wave_size(); }
    OPDSL_DEVICE int waves() const { return size * abreast >> (31 - leading_zeros(stride())); }
    OPDSL_DEVICE int wave() const { return thread_index() >> (31 - leading_zeros(stride())); }

    // Leaves each wave's value for each row in shared memory. The two halves take turns, so that one barrier
    // is enough.
    template <class T>
    OPDSL_DEVICE const T* post(const T& value) {
        T* const board = reinterpret_cast<T*>(shared_memory() + (half ^= board_bytes));
        const int within = thread_index() & (stride() - 1);
        if (within < abreast) board[wave() * abreast + within] = value;
        barrier();
        return board;
    }

    // Takes the total of this wave. Its members then share out those of the first so many.
    template <class Op, class T>
    OPDSL_DEVICE T share_of_waves(T value, int count) {
        const T* const board = post(value);
        value = Op::identity();
        OPDSL_ROLLED
        for (int at = thread_index() & (stride() - 1); at < count * abreast; at += stride())
            value = Op::combine(value, board[at]);
        return value;
    }

    // Over each `high` neighbouring lanes.
    template <class Op, int Bit = 1, class T>
    OPDSL_DEVICE static T steps_below(const T& value, int high) {
        if constexpr (Bit < 64) {
            // Four neighbours agree by then, and a mask of 7 is cheaper than 4 on AMD.
            const auto partner = [](u32 word) { return exchange_xor<Bit == 4 ? 7 : Bit>(word); };
            if (Bit < high && Bit < wave_size())
                return steps_below<Op, 2 * Bit>(Op::combine(value, word_by_word(value, partner)), high);
        }
        return value;
    }

    // Over the lanes whose numbers differ only in the bits from `low` to below `high`.
    template <class Op, class T>
    OPDSL_DEVICE static T butterfly(T value, int low, int high) {
        if (low == 1 && high == wave_size()) return steps_below<Op>(value, 64);
        if constexpr (MayLieAbreast) {
            OPDSL_ROLLED
            for (int mask = low; mask < high; mask *= 2) value = Op::combine(value, exchange(value, mask));
            return value;
        } else {
            return steps_below<Op>(value, min(high, wave_size() / 2));
        }
    }

    int abreast, board_bytes;
    int half = 0;
};

}  // namespace opdsl
