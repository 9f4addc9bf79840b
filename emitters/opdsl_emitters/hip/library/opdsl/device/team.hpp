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
        struct Words { u32 at[sizeof(T) / 4]; } words = bit_cast<Words>(value);
        OPDSL_UNROLL
        for (u32& word : words.at) word = move(word);
        return bit_cast<T>(words);
    }
}

template <class T>
OPDSL_DEVICE T exchange(const T& value, int mask) {
    return word_by_word(value, [mask](u32 word) { return shuffle_xor(word, mask); });
}

// The low bits of a work-item's number may tell apart rows that lie side by side. The bits of its lane follow. A
// team that spans more than 32 work-items fills its workgroup, and its size need not be a power of two.
template <bool MayLieAbreast>
class Team {
public:
    template <class G>
    OPDSL_DEVICE explicit Team(const G& geometry)
        : size(geometry.team), abreast(MayLieAbreast ? 1 << geometry.rows_shift : 1), board_bytes(geometry.board_bytes) {
        const int thread = thread_index(), shift = MayLieAbreast ? geometry.rows_shift : 0;
        lane = thread >> shift & ((1 << geometry.team_shift) - 1);
        row = (thread >> (shift + geometry.team_shift) << shift) + (thread & (abreast - 1));
        rows = spans_block() ? abreast : geometry.threads >> geometry.team_shift;
    }

    int size, lane;
    int row, rows;  // Within the workgroup.

    OPDSL_DEVICE bool spans_waves() const { return size > 1 && size * abreast > wave_size(); }
    // Its work-items within one wave.
    OPDSL_DEVICE int per_wave() const { return !spans_waves() ? size : abreast < wave_size() ? wave_size() / abreast : 1; }

    // After this, its members see what the others have written to shared memory.
    OPDSL_DEVICE void sync() const { spans_waves() ? barrier() : sync_wave(); }

    // Gives every member the team's total, for an `Op` that commutes. The whole workgroup must call it.
    template <class Op, class T>
    OPDSL_DEVICE T reduce(T value) {
        value = butterfly<Op>(value, abreast, abreast * per_wave());
        if (!spans_waves()) return value;
        const T* const board = post(value);
        if constexpr (!MayLieAbreast) {
            const int span = 1 << (32 - leading_zeros(waves() - 1)), wave = thread_index() & (span - 1);
            return butterfly<Op>(wave < waves() ? board[wave] : Op::identity(), 1, span);
        } else {
            value = board[0];
            OPDSL_ROLLED
            for (int wave = 1; wave < waves(); ++wave) value = Op::combine(value, board[wave * abreast]);
            return value;
        }
    }

    // Gives the total of the earlier members within this wave, and leaves in `total` that of them all.
    template <class State>
    OPDSL_DEVICE State scan_wave(State& total) const {
        State before;
        OPDSL_ROLLED
        for (int mask = abreast; mask < abreast * per_wave(); mask *= 2) {
            const State other = exchange(total, mask);
            const bool is_later = thread_index() & mask;
            if (is_later) before = other.then(before);
            total = is_later ? other.then(total) : total.then(other);
        }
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
        const State* const board = post(total);
        const int own = unsigned(thread_index()) / stride();
        OPDSL_ROLLED
        for (int wave = 0; wave < waves(); ++wave) {
            if (wave == own) before = carry;
            carry = carry.then(board[wave * abreast]);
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

    OPDSL_DEVICE bool spans_block() const { return size > 1 && size * abreast > 32; }
    OPDSL_DEVICE unsigned stride() const { return MayLieAbreast && abreast > wave_size() ? abreast : wave_size(); }
    OPDSL_DEVICE int waves() const { return unsigned(size * abreast) / stride(); }

    // Leaves each wave's value in shared memory, and gives those of this row. The two halves take turns, so
    // that one barrier is enough.
    template <class T>
    OPDSL_DEVICE const T* post(const T& value) {
        T* const board = reinterpret_cast<T*>(shared_memory() + (half ^= board_bytes));
        const unsigned thread = thread_index(), within = thread & (stride() - 1);
        if (within < unsigned(abreast)) board[thread / stride() * abreast + within] = value;
        barrier();
        return board + (thread & (abreast - 1));
    }

    template <class Op, int Mask, class T>
    OPDSL_DEVICE static T step(const T& value) {
        return Op::combine(value, word_by_word(value, [](u32 word) { return exchange_xor<Mask>(word); }));
    }

    // Over the lanes whose numbers differ only in the bits from `low` to below `high`.
    template <class Op, class T>
    OPDSL_DEVICE static T butterfly(T value, [[maybe_unused]] int low, int high) {
        if constexpr (MayLieAbreast) {
            OPDSL_ROLLED
            for (int mask = low; mask < high; mask *= 2) value = Op::combine(value, exchange(value, mask));
        } else if (high > 1) {
            value = step<Op, 1>(value);
            if (high > 2) value = step<Op, 2>(value);
            if (high > 4) value = step<Op, 7>(value);  // Four neighbours agree by now, and this is cheaper on AMD.
            if (high > 8) value = step<Op, 8>(value);
            if (high > 16) value = step<Op, 16>(value);
            if (wave_size() > 32 && high > 32) value = step<Op, 32>(value);
        }
        return value;
    }

    int abreast, board_bytes;
    int half = 0;
};

}  // namespace opdsl
