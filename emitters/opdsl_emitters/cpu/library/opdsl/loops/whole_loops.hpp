// Functions that vectorise only for usual operands, and so take a whole loop: `Each` or `Same` for each
// operand.
#pragma once

#include "elements.hpp"

namespace opdsl::cpu {

// Computes every element the quick way, and then again those for which that was not good enough.
template <class IsUsual, class Quick, class Exact>
OPDSL_DEVICE void mostly(i64 count, Each<f32> results, IsUsual is_usual, Quick quick, Exact exact) {
    int unusual = 0;
    OPDSL_EACH for (i64 at = 0; at < count; ++at) results.set(at, quick(at)), unusual |= !is_usual(at);
    for (i64 at = 0; unusual && at < count; ++at) {
        if (!is_usual(at)) results.set(at, exact(at));
    }
}

template <bool IsCosine, class X>
OPDSL_DEVICE void sine_loop(i64 count, Each<f32> results, X x) {
    const auto is_usual = [&](i64 at) { return abs(x[at]) <= detail::largest_reduced_angle; };
    const auto quick = [&](i64 at) { return detail::polynomial_sine<IsCosine>(x[at]); };
    mostly(count, results, is_usual, quick, [&](i64 at) { return IsCosine ? cos(x[at]) : sin(x[at]); });
}

template <class X> void sin_loop(i64 count, Each<f32> results, X x) { sine_loop<false>(count, results, x); }
template <class X> void cos_loop(i64 count, Each<f32> results, X x) { sine_loop<true>(count, results, x); }

// Adding this leaves the nearest whole number in the low bits.
constexpr f64 rounder = 0x1.8p52;

// For a positive, finite base and a finite exponent. The logarithm is in f64, as the exponent magnifies its
// error.
OPDSL_DEVICE f32 positive_power(f32 base, f32 exponent) {
    const detail::Binade split = detail::binade_of(base);
    const f64 ratio = (f64(split.fraction) - 1) / (f64(split.fraction) + 1), square = ratio * ratio;
    const f64 tail = 1 / 7.0 + square * (1 / 9.0 + square * (1 / 11.0 + square * (1 / 13.0)));
    const f64 series = 1 + square * (1 / 3.0 + square * (1 / 5.0 + square * tail));
    const f64 wide = exponent * (split.exponent + 2.8853900817779268 * ratio * series);
    const f64 binary = wide < -200 ? -200 : wide > 200 ? 200 : wide, whole = (binary + rounder) - rounder;
    const i32 half = i32(whole) >> 1;
    return detail::exp2_near_zero(f32(binary - whole)) * detail::power_of_two(half) *
           detail::power_of_two(i32(whole) - half);
}

template <class Base, class Exponent>
void power_loop(i64 count, Each<f32> results, Base base, Exponent exponent) {
    const auto is_usual = [&](i64 at) {
        const f32 size = abs(exponent[at]);
        return (base[at] > 0) & (base[at] < infinity<f32>()) & (size < infinity<f32>()) & (size != 1) &
               (size != 2);
    };
    const auto quick = [&](i64 at) { return positive_power(base[at], is_usual(at) ? exponent[at] : 0); };
    mostly(count, results, is_usual, quick, [&](i64 at) { return power(base[at], exponent[at]); });
}

// Evaluations of Philox, side by side. They take each round together, which hides the latency of its
// products.
struct PhiloxBatch {
    static constexpr i64 most = 64;
    u32 words[4][most], keys[2][most];

    OPDSL_DEVICE void start(i64 at, i64 seed, i64 number) {
        words[0][at] = u32(number), words[1][at] = u32(number >> 32), words[2][at] = words[3][at] = 0;
        keys[0][at] = u32(seed), keys[1][at] = u32(seed >> 32);
    }

    void mix(i64 count) {
        using Block = detail::PhiloxBlock;
        for (u32 round = 0; round < 10; ++round) {
            OPDSL_EACH for (i64 at = 0; at < count; ++at) {
                Block block = {words[0][at], words[1][at], words[2][at], words[3][at]};
                block.mix<1>(keys[0][at] + round * Block::low_step, keys[1][at] + round * Block::high_step);
                words[0][at] = block.a, words[1][at] = block.b, words[2][at] = block.c,
                words[3][at] = block.d;
            }
        }
    }

    OPDSL_DEVICE f32 unit(i64 at, i64 word) const { return f32(i32(words[word][at] >> 8)) * 0x1p-24f; }
};

// Where the counters follow on, four of them share an evaluation.
template <class Seed, class Counter>
void uniform_loop(i64 count, Each<f32> results, Seed seed, Counter counter) {
    PhiloxBatch batch;
    for (i64 done = 0, some; done < count; done += some) {
        const i64 key = seed[done], first = counter[done], skipped = first & 3;
        some = min(count - done, 4 * batch.most - skipped);
        u64 differs = first > highest_integer<i64> - some, expected = u64(first);
        for (i64 at = done; at < done + some; ++at)
            differs |= u64(seed[at] ^ key) | (u64(counter[at]) ^ expected++);
        if (differs) {
            some = min(some, batch.most);
            for (i64 at = 0; at < some; ++at) batch.start(at, seed[done + at], counter[done + at] >> 2);
            batch.mix(some);
            for (i64 at = 0; at < some; ++at) results.set(done + at, batch.unit(at, counter[done + at] & 3));
            continue;
        }
        const i64 blocks = (skipped + some + 3) / 4;
        for (i64 at = 0; at < blocks; ++at) batch.start(at, key, (first >> 2) + at);
        batch.mix(blocks);
        f32 units[4 * batch.most];
        for (i64 at = 0; at < blocks; ++at) {
            for (int word = 0; word < 4; ++word) units[4 * at + word] = batch.unit(at, word);
        }
        __builtin_memcpy(results.bits + done, units + skipped, u64(some) * sizeof(f32));
    }
}

}  // namespace opdsl::cpu
