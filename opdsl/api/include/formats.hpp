// The narrow float formats in plain arithmetic, for wherever no instruction converts them.
#pragma once

#include "dtypes.hpp"

namespace opdsl::detail {

OPDSL_DEVICE f32 power_of_two(int exponent) { return bit_cast<f32>(u32(exponent + 127) << 23); }
OPDSL_DEVICE f32 magnitude(f32 x) { return bit_cast<f32>(bit_cast<u32>(x) & 0x7fffffffu); }
OPDSL_DEVICE f32 with_sign(f32 x, u32 sign) { return bit_cast<f32>(bit_cast<u32>(x) | sign << 31); }

// In the low bits, `extra` plus the exponent and mantissa fields of a narrower format, for a magnitude that is in
// its range. An odd `extra` would turn ties the wrong way.
template <int Mantissa, int Bias>
OPDSL_DEVICE u32 encode(f32 size, u32 extra) {
    constexpr int dropped = 23 - Mantissa;
    constexpr i32 least_normal = (128 - Bias) << 23;
    const i32 exponent = bit_cast<i32>(size) & 0x7f800000, binade = exponent > least_normal ? exponent : least_normal;
    // Beside this number, the last bit of an f32 is worth one step of the format, so the addition rounds for us.
    // It comes last, or gcc would narrow each term of a vectorised sum on its own.
    const u32 pivot = u32(binade) + (u32(binade) >> dropped) + ((dropped << 23) - (least_normal >> dropped));
    return bit_cast<u32>(size + bit_cast<f32>(pivot + extra));
}

// Takes a magnitude that was read as if it were normal. Where it is subnormal, that gave it a leading 1 too many.
template <int Bias>
OPDSL_DEVICE f32 correct_subnormal(f32 size) {
    const f32 subnormal = (size + size) - power_of_two(1 - Bias);
    return subnormal < size ? subnormal : size;
}

template <int Mantissa, int Bias>
OPDSL_DEVICE f32 decode(u32 fields) {
    return correct_subnormal<Bias>(bit_cast<f32>((fields << (23 - Mantissa)) + (u32(127 - Bias) << 23)));
}

// An f32 that rounds to any narrower float as `x` itself would: an inexact result gets an odd last bit.
OPDSL_DEVICE f32 round_to_odd(f64 x) {
    const f32 nearest = f32(x);
    const bool is_beyond = x < 0 ? nearest < x : nearest > x;
    const bool is_inexact = nearest < x || nearest > x;
    return bit_cast<f32>((bit_cast<u32>(nearest) - is_beyond) | u32(is_inexact));
}

OPDSL_DEVICE f32 round_to_odd(i64 x) {
    // Past 2^53, the bits that an f64 would lose are gathered into the last one that it keeps.
    const bool is_long = x > (i64(1) << 53) || x < -(i64(1) << 53);
    return round_to_odd(f64(is_long && (x & 2047) ? (x & ~i64(2047)) | 2048 : x));
}

OPDSL_DEVICE f32 round_to_odd(i32 x) { return round_to_odd(f64(x)); }
OPDSL_DEVICE f32 round_to_odd(f32 x) { return x; }
OPDSL_DEVICE f32 round_to_odd(bool x) { return x; }

// A magnitude that is at most `bound`, and for a NaN `bound` itself.
OPDSL_DEVICE f32 at_most(f32 x, f32 bound) {
    const i32 size = bit_cast<i32>(magnitude(x)), most = bit_cast<i32>(bound);
    return bit_cast<f32>(size < most ? size : most);
}

OPDSL_DEVICE u32 mask(bool condition) { return -u32(condition); }

OPDSL_DEVICE f16 encode_f16(f32 x) {
    const u32 sign = bit_cast<u32>(x) >> 16 & 0x8000;
    return {u16(encode<10, 15>(at_most(x, 65536.0f), sign | (mask(x != x) & 0x200)))};
}

OPDSL_DEVICE f32 decode_f16(f16 x) {
    // The highest exponent of an f16 becomes that of an f32, so the product keeps an infinity or a NaN.
    const u32 bits = u32(i32(i16(x.bits)));
    const f32 size = bit_cast<f32>((bits << 13 & 0x0fffe000) | 0x70000000) * 0x1p-112f;
    return bit_cast<f32>(bit_cast<u32>(correct_subnormal<15>(size)) | (bits & 0x80000000));
}

// The upper half of the result is the bf16.
OPDSL_DEVICE u32 round_to_bf16(f32 x) {
    const u32 bits = bit_cast<u32>(x);
    return x != x ? 0x7fc00000u : bits + 0x7fff + (bits >> 16 & 1);
}

template <class T>
OPDSL_DEVICE T encode_fp8(f32 x) {
    constexpr u32 from_highest_to_nan = T::specials == Specials::nan_and_infinity ? 4 : 1;
    const f32 size = at_most(x, T::highest);
    u32 sign = bit_cast<u32>(x) >> 24 & 0x80;
    if constexpr (T::specials == Specials::nan_for_negative_zero)
        sign &= mask(size > power_of_two(-T::bias - T::mantissa));
    return {u8(encode<T::mantissa, T::bias>(size, x != x ? from_highest_to_nan : sign))};
}

OPDSL_DEVICE f4e2m1fn encode_fp4(f32 x) {
    // As a function of the magnitude, the code is the least of four straight lines.
    // Beside 2^23 the last bit of an f32 is worth 1, so each sum rounds for us.
    constexpr f32 pivot = 0x1p23f;
    const f32 number = x == x ? x : 0.0f, size = __builtin_fabsf(number);
    const u32 steep = bit_cast<u32>(size * 2 + pivot), even = bit_cast<u32>(size + (pivot + 2));
    const u32 gentle = bit_cast<u32>(size * 0.5f + (pivot + 4)), level = bit_cast<u32>(pivot + 7);
    const u32 low = steep < even ? steep : even, high = gentle < level ? gentle : level;
    return {u8((low < high ? low : high) | (bit_cast<u32>(number) >> 28 & 8))};
}

}  // namespace opdsl::detail
