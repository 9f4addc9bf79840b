// Functions that vectorise only for usual operands, and so take a whole loop: `Each` or `Same` for each operand.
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

// Adding this leaves the nearest whole number in the low bits.
constexpr f64 rounder = 0x1.8p52;

// sin(x + quarters * pi / 2), for |x| < 2^20.
OPDSL_DEVICE f32 shifted_sine(f32 x, u32 quarters) {
    // The first part of pi / 2 has 33 bits, so its product is exact.
    const f64 turns = (x * 0.6366197723675814 + rounder) - rounder;
    const f32 rest = f32((x - turns * 0x1.921fb544p0) - turns * 0x1.0b4611a626331p-34), square = rest * rest;
    const u32 quadrant = u32(i32(turns)) + quarters;
    using detail::polynomial;
    const f32 sine = rest * polynomial(square, 1.0f, -1 / 6.0f, 1 / 120.0f, -1 / 5040.0f, 1 / 362880.0f);
    const f32 cosine = polynomial(square, 1.0f, -0.5f, 1 / 24.0f, -1 / 720.0f, 1 / 40320.0f, -1 / 3628800.0f);
    return bit_cast<f32>(bit_cast<u32>(quadrant & 1 ? cosine : sine) ^ (quadrant & 2) << 30);
}

template <u32 Quarters, class X>
OPDSL_DEVICE void sine_loop(i64 count, Each<f32> results, X x) {
    const auto is_usual = [&](i64 at) { return abs(x[at]) < 0x1p20f; };
    const auto quick = [&](i64 at) { return shifted_sine(is_usual(at) ? x[at] : 0, Quarters); };
    mostly(count, results, is_usual, quick, [&](i64 at) { return Quarters ? cos(x[at]) : sin(x[at]); });
}

template <class X> void sin_loop(i64 count, Each<f32> results, X x) { sine_loop<0>(count, results, x); }
template <class X> void cos_loop(i64 count, Each<f32> results, X x) { sine_loop<1>(count, results, x); }

// For a positive, finite base and a finite exponent. The logarithm is in f64, as the exponent magnifies its error.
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
        return (base[at] > 0) & (base[at] < infinity<f32>()) & (size < infinity<f32>()) & (size != 1) & (size != 2);
    };
    const auto quick = [&](i64 at) { return positive_power(base[at], is_usual(at) ? exponent[at] : 0); };
    mostly(count, results, is_usual, quick, [&](i64 at) { return power(base[at], exponent[at]); });
}

OPDSL_DEVICE f32 unit_of(u32 word) { return f32(i32(word >> 8)) * 0x1p-24f; }

// Where the counters follow on, four of them share an evaluation.
template <class Seed, class Counter>
void uniform_loop(i64 count, Each<f32> results, Seed seed, Counter counter) {
    const i64 key = seed[0], first = counter[0];
    u64 differs = first > highest_integer<i64> - count;
    for (i64 at = 0; at < count; ++at) differs |= u64(seed[at] ^ key) | (u64(counter[at]) - u64(at) - u64(first));
    const i64 head = differs ? count : min(count, i64(-u64(first) & 3)), blocks = (count - head) / 4;
    const auto one_by_one = [&](i64 from, i64 to) {
        OPDSL_EACH for (i64 at = from; at < to; ++at)
            results.set(at, unit_of(detail::PhiloxBlock::of(seed[at], counter[at] >> 2).rotated(u32(counter[at])).a));
    };
    one_by_one(0, head);
    OPDSL_EACH for (i64 number = 0; number < blocks; ++number) {
        const auto block = detail::PhiloxBlock::of(key, ((first + head) >> 2) + number);
        results.set(head + 4 * number, unit_of(block.a));
        results.set(head + 4 * number + 1, unit_of(block.b));
        results.set(head + 4 * number + 2, unit_of(block.c));
        results.set(head + 4 * number + 3, unit_of(block.d));
    }
    one_by_one(head + 4 * blocks, count);
}

}  // namespace opdsl::cpu
