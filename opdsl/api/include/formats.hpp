// The narrow float formats in plain arithmetic, for wherever no instruction converts them.
#pragma once

#include "dtypes.hpp"

namespace opdsl::detail {

OPDSL_DEVICE f32 power_of_two(int exponent) { return bit_cast<f32>(u32(exponent + 127) << 23); }
OPDSL_DEVICE f32 magnitude(f32 x) { return bit_cast<f32>(bit_cast<u32>(x) & 0x7fffffffu); }
OPDSL_DEVICE f32 with_sign(f32 x, u32 sign) { return bit_cast<f32>(bit_cast<u32>(x) | sign << 31); }

// The exponent and mantissa fields of a narrower format, for a magnitude that is in its range.
template <int Mantissa, int Bias>
OPDSL_DEVICE u32 encode(f32 size) {
    constexpr int dropped = 23 - Mantissa;
    // Beside this number, the last bit of an f32 is worth one subnormal step, so the addition rounds for us.
    const f32 pivot = power_of_two(1 - Bias + dropped);
    const u32 subnormal = bit_cast<u32>(size + pivot) - bit_cast<u32>(pivot);
    const u32 bits = bit_cast<u32>(size);
    const u32 rounded = (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
    return size < power_of_two(1 - Bias) ? subnormal : rounded - (u32(127 - Bias) << Mantissa);
}

template <int Mantissa, int Bias>
OPDSL_DEVICE f32 decode(u32 fields) {
    const f32 normal = bit_cast<f32>((fields + (u32(127 - Bias) << Mantissa)) << (23 - Mantissa));
    return fields >> Mantissa ? normal : f32(fields) * power_of_two(1 - Bias - Mantissa);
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

OPDSL_DEVICE f16 encode_f16(f32 x) {
    const u32 fields = x != x ? 0x7e00 : magnitude(x) >= 65520.0f ? 0x7c00 : encode<10, 15>(magnitude(x));
    return {u16(fields | (bit_cast<u32>(x) >> 31) << 15)};
}

OPDSL_DEVICE f32 decode_f16(f16 x) {
    const u32 fields = x.bits & 0x7fff;
    const f32 special = fields == 0x7c00 ? infinity<f32>() : quiet_nan<f32>();
    return with_sign(fields >= 0x7c00 ? special : decode<10, 15>(fields), x.bits >> 15);
}

// The upper half of the result is the bf16.
OPDSL_DEVICE u32 round_to_bf16(f32 x) {
    const u32 bits = bit_cast<u32>(x);
    return x != x ? 0x7fc00000u : bits + 0x7fff + (bits >> 16 & 1);
}

template <class T>
OPDSL_DEVICE T encode_fp8(f32 x) {
    constexpr bool has_one_zero = T::specials == Specials::nan_for_negative_zero;
    const f32 size = magnitude(x) < T::highest ? magnitude(x) : T::highest;
    const u32 fields = encode<T::mantissa, T::bias>(size);
    const u32 sign = has_one_zero && fields == 0 ? 0 : (bit_cast<u32>(x) >> 31) << 7;
    return {u8(x != x ? (has_one_zero ? 0x80 : 0x7f) : fields | sign)};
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
