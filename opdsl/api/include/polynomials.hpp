// Functions of f32 in plain arithmetic, for a CPU's compiler to vectorise, or where a GPU has no instruction.
#pragma once

#include "arithmetic.hpp"

namespace opdsl::detail {

// The coefficients start with the constant term.
template <class... Rest>
OPDSL_DEVICE f32 polynomial([[maybe_unused]] f32 x, f32 first, Rest... rest) {
    if constexpr (sizeof...(Rest) == 0) return first;
    else return __builtin_fmaf(polynomial(x, rest...), x, first);
}

// Beside this number, the last bit of an f32 is worth 1. A sum with it rounds, and has the integer in its low bits.
constexpr f32 integer_pivot = 0x1.8p23f;

// A positive number as `fraction * 2^exponent`, with the fraction between sqrt(1/2) and sqrt(2).
struct Binade {
    f32 fraction;
    i32 exponent;
};

template <bool MayBeSubnormal = true>
OPDSL_DEVICE Binade binade_of(f32 x) {
    constexpr u32 root_of_half = 0x3f3504f3;
    const bool is_subnormal = MayBeSubnormal && x < 0x1p-126f;
    const u32 above = bit_cast<u32>(is_subnormal ? x * 0x1p24f : x) - root_of_half;
    return {bit_cast<f32>((above & 0x7fffff) + root_of_half), (i32(above) >> 23) - (is_subnormal ? 24 : 0)};
}

constexpr f32 largest_reduced_angle = 0x1p20f;

// The sine or the cosine, as the sine of the distance from its nearest zero.
template <bool IsCosine>
OPDSL_DEVICE f32 polynomial_sine(f32 x) {
    constexpr f32 inverse_of_pi = 0.318309886f;
    const f32 sum = IsCosine ? __builtin_fmaf(x, inverse_of_pi, 0.5f) + integer_pivot
                             : __builtin_fmaf(x, inverse_of_pi, integer_pivot);
    const f32 half_turns = sum - integer_pivot - (IsCosine ? 0.5f : 0.0f);
    // These three parts of pi are all positive, so that -0 stays -0.
    const f32 coarse = __builtin_fmaf(half_turns, -0x1.921fb4p+1f, x);
    const f32 rest = __builtin_fmaf(half_turns, -0x1.84698ap-47f, __builtin_fmaf(half_turns, -0x1.4442dp-23f, coarse));
    const f32 ratio = polynomial(rest * rest, 1.0f, -0.166666582f, 0.0083330106f, -0.00019805404f, 2.59626927e-06f);
    return bit_cast<f32>(bit_cast<u32>(rest * ratio) ^ bit_cast<u32>(sum) << 31);
}

#if OPDSL_VECTORIZE

// For |x| <= 0.5.
OPDSL_DEVICE f32 exp2_near_zero(f32 x) {
    return polynomial(x, 1.0f, 0.693147182f, 0.240226492f, 0.0555035733f, 0.00961823761f, 0.00133907353f,
                      0.000154035079f);
}

// Subnormal results are 0, as on a GPU.
OPDSL_DEVICE f32 polynomial_exp2(f32 x) {
    constexpr f32 pivot = integer_pivot + 127;  // The low bits of a sum are then the biased exponent.
    const f32 raised = x < -127 ? -127 : x, bounded = raised > 128 ? 128 : raised, sum = bounded + pivot;
    return exp2_near_zero(bounded - (sum - pivot)) * bit_cast<f32>(bit_cast<u32>(sum) << 23);
}

OPDSL_DEVICE f32 polynomial_log2(f32 x) {
    const Binade split = binade_of(x);
    const f32 rest = split.fraction - 1;
    const f32 slope = polynomial(rest, 1.44269502f, -0.721347332f, 0.480910629f, -0.360703677f, 0.287916243f,
                                 -0.238944948f, 0.21571584f, -0.207268938f, 0.125835374f);
    const f32 usual = __builtin_fmaf(rest, slope, f32(split.exponent));
    const f32 special = x == 0 ? -infinity<f32>() : x < 0 ? quiet_nan<f32>() : x;
    return bit_cast<u32>(x) - 1 < 0x7f7fffff ? usual : special;
}

#endif

}  // namespace opdsl::detail
