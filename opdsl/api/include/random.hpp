// The language's `uniform`: Philox4x32-10, of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
#pragma once

#include "dtypes.hpp"

namespace opdsl {
namespace detail {

struct WideProduct { u32 low, high; };

OPDSL_DEVICE WideProduct wide_product(u32 a, u32 b) {
#if OPDSL_PTX
    // Given the form below, nvcc spends an addition on each high half.
    WideProduct product;
    asm("{.reg .b64 both; mul.wide.u32 both, %2, %3; mov.b64 {%0, %1}, both;}"
        : "=r"(product.low), "=r"(product.high) : "r"(a), "r"(b));
    return product;
#elif OPDSL_VECTORIZE
    return {a * b, u32(u64(a) * b >> 32)};
#else
    return bit_cast<WideProduct>(u64(a) * b);
#endif
}

OPDSL_DEVICE u32 xor_of_three(u32 a, u32 b, u32 c) {
#if defined(__gfx950__) && __clang_major__ >= 21
    return __builtin_amdgcn_bitop3_b32(a, b, c, /*truth table*/ 0b1001'0110);
#else
    return a ^ b ^ c;
#endif
}

// The four words of one evaluation.
struct PhiloxBlock {
    u32 a, b, c, d;
    static constexpr u32 low_step = 0x9e3779b9u, high_step = 0xbb67ae85u;  // Of the key, after each round.

    OPDSL_DEVICE static PhiloxBlock of(i64 seed, i64 number) {
        PhiloxBlock block = {u32(number), u32(number >> 32), 0, 0};
        block.mix<10>(u32(seed), u32(seed >> 32));
        return block;
    }

    template <int Rounds>
    OPDSL_DEVICE void mix(u32 low_key, u32 high_key) {
        const WideProduct first = wide_product(a, 0xd2511f53u), second = wide_product(c, 0xcd9e8d57u);
        *this = {xor_of_three(second.high, b, low_key), second.low, xor_of_three(first.high, d, high_key), first.low};
        if constexpr (Rounds > 1) mix<Rounds - 1>(low_key + low_step, high_key + high_step);
    }

    // Brings word `places % 4` to the front. Registers cannot be indexed.
    OPDSL_DEVICE PhiloxBlock rotated(u32 places) const {
        const bool one = places & 1, two = places & 2;
        const u32 p = one ? b : a, q = one ? c : b, r = one ? d : c, s = one ? a : d;
        return {two ? r : p, two ? s : q, two ? p : r, two ? q : s};
    }
};

OPDSL_DEVICE f32 fraction_of(u32 word) { return f32(word >> 8) * 0x1p-24f; }

}  // namespace detail

// Gives what `uniform` does, and evaluates Philox only when a call leaves the block of the one before it.
// Where the compiler sees that a counter is the last one plus 1, what remains is one test of its low bits.
class Uniforms {
public:
    OPDSL_DEVICE f32 operator()(i64 seed, i64 counter) {
        const u64 step = u64(counter) - u64(counter_);
        const bool has_seed = is_started_ && seed == seed_, is_next = has_seed && step == 1;
        const bool has_block = is_next ? (u32(counter) & 3) != 0 : has_seed && counter >> 2 == counter_ >> 2;
        if (has_block) block_ = block_.rotated(u32(step));
        else block_ = detail::PhiloxBlock::of(seed, counter >> 2).rotated(is_next ? 0 : u32(counter));
        seed_ = seed, counter_ = counter, is_started_ = true;
        return detail::fraction_of(block_.a);
    }

private:
    detail::PhiloxBlock block_ = {};  // With the word of `counter_` in front.
    i64 seed_ = 0, counter_ = 0;
    bool is_started_ = false;
};

// Gives what `uniform` does for `Count` counters that are known to follow on, and finds them all at the first call.
template <int Count>
class UniformRun {
    static_assert(Count % 4 == 0);

public:
    // `counter` is that of the element.
    OPDSL_DEVICE f32 operator()(i64 seed, i64 counter, int element) {
        if (!is_filled_) fill(seed, u64(counter) - element);
        return detail::fraction_of(words_[element]);
    }

private:
    OPDSL_DEVICE void evaluate(i64 seed, u64 counter, int at) {
        const auto block = detail::PhiloxBlock::of(seed, i64(counter) >> 2);
        words_[at] = block.a, words_[at + 1] = block.b, words_[at + 2] = block.c, words_[at + 3] = block.d;
    }

    OPDSL_DEVICE void fill(i64 seed, u64 first) {
        is_filled_ = true;
        // The words move down, so that they can stay in registers even if this loop stays rolled.
        for (int at = 0; at < Count; at += 4) {
            for (int i = 0; i + 4 < Count; ++i) words_[i] = words_[i + 4];
            evaluate(seed, first + at, Count - 4);
        }
        if (first % 4 == 0) return;
        evaluate(seed, first + Count, Count);
        for (int places = 2; places > 0; places /= 2) {
            for (int i = 0; i < Count + places - 1; ++i) {
                const u32 here = words_[i], further = words_[i + places];
                words_[i] = first & places ? further : here;
            }
        }
    }

    u32 words_[Count + 4] = {};
    bool is_filled_ = false;
};

OPDSL_DEVICE f32 uniform(i64 seed, i64 counter) { return Uniforms()(seed, counter); }

}  // namespace opdsl
