// From stored values to the compute types, and back.
#pragma once

#include "converters.hpp"

namespace opdsl {
namespace detail {

// Goes with every `<` that may be true of all numbers. NVIDIA's assembler (CUDA 13.0) knows that |x|, x * x
// and exp(x) are not negative, forgets that they may be NaN, and drops such a comparison.
template <class T>
OPDSL_DEVICE bool may_be_ordered([[maybe_unused]] T a, [[maybe_unused]] T b) {
    u32 neither_is_nan = 1;
#if OPDSL_PTX
    if constexpr (same<T, f32>) asm("set.num.u32.f32 %0, %1, %2;" : "=r"(neither_is_nan) : "f"(a), "f"(b));
#endif
    return neither_is_nan;
}

template <class T, class Float>
OPDSL_DEVICE T saturate(Float x) {
    constexpr T low = lowest_integer<T>, high = highest_integer<T>;
#if OPDSL_PTX
    if constexpr (same<Float, f32> && sizeof(T) <= 4) return T(::min(::max(__float2int_rz(x), +low), +high));
    else
#elif defined(__AMDGCN__)
    if constexpr (same<Float, f32> && sizeof(T) < 4) return T(__builtin_amdgcn_fmed3f(x == x ? x : 0, low, high));
    else
#endif
    return x >= Float(high) ? high : x > Float(low) && may_be_ordered(x, x) ? T(x) : x == x ? low : T(0);
}

OPDSL_DEVICE f16 to_f16(f32 x) {
#if defined(__AMDGCN__)
    // Hidden, or clang would do the step before in f16, where a quotient misrounds and a product loses -0.
    asm("" : "+v"(x));
    return bit_cast<f16>(_Float16(x));
#elif OPDSL_PTX
    f16 result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
    return result;
#else
    return encode_f16(x);
#endif
}

OPDSL_DEVICE f32 from_f16(f16 x) {
#if defined(__AMDGCN__)
    return bit_cast<_Float16>(x);
#elif OPDSL_PTX
    f32 result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
    return result;
#else
    return decode_f16(x);
#endif
}

// Reads a finite number of a format with a shorter exponent, whose sign is bit 15 of `bits`, as a scaled f16.
template <int Exponent, int Mantissa, int Bias>
OPDSL_DEVICE f32 through_f16(u32 bits) {
    if constexpr (OPDSL_VECTORIZE) {
        const u32 fields = bits >> (15 - Exponent - Mantissa) & ((1 << (Exponent + Mantissa)) - 1);
        return with_sign(decode<Mantissa, Bias>(fields), bits >> 15);
    }
    constexpr u32 kept = 0x8000 | ((1 << (Exponent + Mantissa)) - 1) << (10 - Mantissa);
    return from_f16({u16(i16(bits) >> (5 - Exponent) & kept)}) * power_of_two(15 - Bias);
}

template <class T>
OPDSL_DEVICE T to_narrow_float(f32 x) {
    if constexpr (same<T, f16>) return to_f16(x);
    else if constexpr (same<T, bf16> && Converter<T>::narrows) return {u16(Converter<T>::narrow(0, x) >> 16)};
    else if constexpr (same<T, bf16>) return {u16(round_to_bf16(x) >> 16)};
    else if constexpr (Converter<T>::narrows) return {u8(Converter<T>::narrow(x, 0))};
    else if constexpr (same<T, f4e2m1fn>) return encode_fp4(x);
    else return encode_fp8<T>(x);
}

template <class T>
OPDSL_DEVICE f32 from_narrow_float(T x) {
    if constexpr (Converter<T>::widens) {
        return Converter<T>::widen(x.bits).first;
    } else if constexpr (same<T, bf16>) {
        return bit_cast<f32>(u32(x.bits) << 16);
    } else if constexpr (same<T, f16>) {
        return from_f16(x);
    } else if constexpr (same<T, f8e5m2>) {
        return from_f16({u16(x.bits << 8)});
    } else if constexpr (same<T, f8e4m3fn>) {
        const f32 value = through_f16<4, 3, 7>(x.bits << 8);
        return __builtin_fabsf(value) > T::highest ? quiet_nan<f32>() : value;
    } else if constexpr (same<T, f4e2m1fn>) {
        return through_f16<2, 1, 1>(x.bits << 12);
    } else if constexpr (same<T, f8e8m0fnu>) {
        // One more bit makes 2^-127 of the lowest exponent, and NaN of the highest.
        return bit_cast<f32>(u32(x.bits) << 23 | u32(u8(x.bits + 1) < 2) << 22);
    } else {
        const f32 size = decode<T::mantissa, T::bias>(x.bits & 0x7f);
        return x.bits == 0x80 ? quiet_nan<f32>() : with_sign(size, x.bits >> 7);
    }
}

template <class T> constexpr u64 quiet_nan_bits = 0x80;
template <> inline constexpr u64 quiet_nan_bits<f64> = u64(0x7ff8) << 48;
template <> inline constexpr u64 quiet_nan_bits<f32> = 0x7fc00000;
template <> inline constexpr u64 quiet_nan_bits<bf16> = 0x7fc0;
template <> inline constexpr u64 quiet_nan_bits<f16> = 0x7e00;
template <> inline constexpr u64 quiet_nan_bits<f8e4m3fn> = 0x7f;
template <> inline constexpr u64 quiet_nan_bits<f8e5m2> = 0x7e;

}  // namespace detail

template <class T>
OPDSL_DEVICE Compute<T> widen(T x) {
    if constexpr (same<T, b8>) return x.bits != 0;
    else if constexpr (is_integer<T> || is_float<T>) return x;
    else return detail::from_narrow_float(x);
}

// A value of any compute type as a stored T, in one rounding.
template <class T, class From>
OPDSL_DEVICE T narrow(From x) {
    if constexpr (same<T, b8>) return {u8(x != From(0))};
    else if constexpr (is_integer<T> && is_float<From>) return detail::saturate<T>(x);
    else if constexpr (is_integer<T> || is_float<T>) return T(x);
    else return detail::to_narrow_float<T>(detail::round_to_odd(x));
}

// Two neighbours of one or two bytes each, packed as they lie in memory: some GPUs convert both at once.
template <class T>
OPDSL_DEVICE u32 narrow_pair(Compute<T> first, Compute<T> second) {
    if constexpr (detail::Converter<T>::narrows) {
        return detail::Converter<T>::narrow(first, second);
#if defined(__AMDGCN__)
    } else if constexpr (same<T, bf16>) {
        constexpr u32 upper_halves = 0x07060302;
        return __builtin_amdgcn_perm(detail::round_to_bf16(second), detail::round_to_bf16(first), upper_halves);
#endif
    } else {
        using Bits = Unsigned<sizeof(T)>;
        const u32 low = bit_cast<Bits>(narrow<T>(first)), high = bit_cast<Bits>(narrow<T>(second));
        return low | high << 8 * sizeof(T);
    }
}

// The reverse. It ignores the bits above the pair.
template <class T>
OPDSL_DEVICE Pair<Compute<T>> widen_pair(u32 bits) {
    using Bits = Unsigned<sizeof(T)>;
    if constexpr (detail::Converter<T>::widens) return detail::Converter<T>::widen(bits);
    else if constexpr (same<T, bf16>) return {bit_cast<f32>(bits << 16), bit_cast<f32>(bits & 0xffff0000)};
    else return {widen(bit_cast<T>(Bits(bits))), widen(bit_cast<T>(Bits(bits >> 8 * sizeof(T))))};
}

// The language's functions of the same names.

template <class T, class From>
OPDSL_DEVICE Compute<T> cast(From x) {
    return widen(narrow<T>(x));
}

template <class T, class From>
OPDSL_DEVICE Choose<sizeof(T) == 8, i64, i32> to_bits(From x) {
    using Bits = Unsigned<sizeof(T)>;
    const Bits bits = bit_cast<Bits>(narrow<T>(x));
    if constexpr (is_integer<T> || same<T, b8> || same<T, f4e2m1fn> || !is_float<From>) return bits;
    else return x != x ? Bits(detail::quiet_nan_bits<T>) : bits;
}

template <class T, class Integer>
OPDSL_DEVICE Compute<T> from_bits(Integer n) {
    return widen(bit_cast<T>(Unsigned<sizeof(T)>(n)));
}

}  // namespace opdsl
