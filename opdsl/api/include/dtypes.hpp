// opdsl's dtypes as they are stored, and the conversions between them.
// It includes nothing, so it serves run-time compilers too, and costs no build time.
#pragma once

#if defined(__HIP__)
#define OPDSL_DEVICE __attribute__((device)) inline __attribute__((always_inline))
#elif defined(__CUDACC__)
#define OPDSL_DEVICE __device__ __forceinline__
#else
#define OPDSL_DEVICE inline
#endif

#if defined(__CUDA_ARCH__) && !defined(__HIP__)
#define OPDSL_PTX __CUDA_ARCH__
#else
#define OPDSL_PTX 0
#endif

namespace opdsl {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;

// A bool in memory, where any byte but 0 is true.
struct b8 { u8 bits; };
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

enum class Specials { nan, nan_for_negative_zero, nan_and_infinity };

template <int Mantissa, int Bias, Specials Kind>
struct Fp8 {
    u8 bits;
    static constexpr int mantissa = Mantissa, bias = Bias;
    static constexpr Specials specials = Kind;
    static constexpr float highest = Mantissa == 2 ? 57344.0f : Bias == 7 ? 448.0f : 240.0f;
};
using f8e4m3fn = Fp8<3, 7, Specials::nan>;
using f8e4m3fnuz = Fp8<3, 8, Specials::nan_for_negative_zero>;
using f8e5m2 = Fp8<2, 15, Specials::nan_and_infinity>;
using f8e5m2fnuz = Fp8<2, 16, Specials::nan_for_negative_zero>;

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_float = same<T, f32> || same<T, f64>;
template <class T>
constexpr bool is_integer = same<T, u8> || same<T, i8> || same<T, i16> || same<T, i32> || same<T, i64>;

template <bool Condition, class A, class B> struct Choice { using Type = A; };
template <class A, class B> struct Choice<false, A, B> { using Type = B; };
template <bool Condition, class A, class B> using Choose = typename Choice<Condition, A, B>::Type;

// The type that a stored value widens to.
template <class T>
using Compute = Choose<same<T, b8>, bool, Choose<sizeof(T) == 8, T, Choose<is_integer<T>, i32, f32>>>;

template <int Bytes>
using Unsigned = Choose<Bytes == 1, u8, Choose<Bytes == 2, u16, Choose<Bytes == 4, u32, u64>>>;

template <class T>
constexpr T highest_integer = T(same<T, u8> ? 255 : (u64(1) << (8 * sizeof(T) - 1)) - 1);
template <class T>
constexpr T lowest_integer = T(same<T, u8> ? 0 : -highest_integer<T> - 1);

template <class To, class From>
OPDSL_DEVICE To bit_cast(From from) {
    return __builtin_bit_cast(To, from);
}

template <class T> OPDSL_DEVICE T infinity() { return T(bit_cast<f32>(0x7f800000u)); }
template <class T> OPDSL_DEVICE T quiet_nan() { return T(bit_cast<f32>(0x7fc00000u)); }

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

template <class T, class Float>
OPDSL_DEVICE T saturate(Float x) {
    constexpr T low = lowest_integer<T>, high = highest_integer<T>;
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
    const u32 fields = x != x ? 0x7e00 : magnitude(x) >= 65520.0f ? 0x7c00 : encode<10, 15>(magnitude(x));
    return {u16(fields | (bit_cast<u32>(x) >> 31) << 15)};
#endif
}

OPDSL_DEVICE bf16 to_bf16(f32 x) {
#if OPDSL_PTX >= 800
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %1;" : "=r"(pair) : "f"(x));
    return {u16(pair >> 16)};
#else
    const u32 bits = bit_cast<u32>(x);
    return {u16((x != x ? 0x7fc00000u : bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
}

template <class T>
OPDSL_DEVICE T to_fp8(f32 x) {
    constexpr bool has_one_zero = T::specials == Specials::nan_for_negative_zero;
    const f32 size = magnitude(x) < T::highest ? magnitude(x) : T::highest;
    const u32 fields = encode<T::mantissa, T::bias>(size);
    const u32 sign = has_one_zero && fields == 0 ? 0 : (bit_cast<u32>(x) >> 31) << 7;
    return {u8(x != x ? (has_one_zero ? 0x80 : 0x7f) : fields | sign)};
}

}  // namespace detail

template <class T> OPDSL_DEVICE Compute<T> widen(T x) { return x; }
OPDSL_DEVICE bool widen(b8 x) { return x.bits != 0; }
OPDSL_DEVICE f32 widen(bf16 x) { return bit_cast<f32>(u32(x.bits) << 16); }

OPDSL_DEVICE f32 widen(f16 x) {
#if defined(__AMDGCN__)
    return bit_cast<_Float16>(x);
#elif OPDSL_PTX
    f32 result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
    return result;
#else
    const u32 fields = x.bits & 0x7fff;
    const f32 special = fields == 0x7c00 ? infinity<f32>() : quiet_nan<f32>();
    return detail::with_sign(fields >= 0x7c00 ? special : detail::decode<10, 15>(fields), x.bits >> 15);
#endif
}

template <int Mantissa, int Bias, Specials Kind>
OPDSL_DEVICE f32 widen(Fp8<Mantissa, Bias, Kind> x) {
    const u32 fields = x.bits & 0x7f;
    const bool is_nan = Kind == Specials::nan ? fields == 0x7f
                        : Kind == Specials::nan_and_infinity ? fields > 0x7c
                                                             : x.bits == 0x80;
    const bool is_infinite = Kind == Specials::nan_and_infinity && fields == 0x7c;
    const f32 size = is_infinite ? infinity<f32>() : detail::decode<Mantissa, Bias>(fields);
    return is_nan ? quiet_nan<f32>() : detail::with_sign(size, x.bits >> 7);
}

// A value of any compute type as a stored T, in one rounding.
template <class T, class From>
OPDSL_DEVICE T narrow(From x) {
    if constexpr (same<T, b8>) return {u8(x != From(0))};
    else if constexpr (is_integer<T> && is_float<From>) return detail::saturate<T>(x);
    else if constexpr (is_integer<T> || is_float<T>) return T(x);
    else if constexpr (same<T, f16>) return detail::to_f16(detail::round_to_odd(x));
    else if constexpr (same<T, bf16>) return detail::to_bf16(detail::round_to_odd(x));
    else return detail::to_fp8<T>(detail::round_to_odd(x));
}

// Two neighbours of one or two bytes each, packed as they lie in memory: some GPUs narrow both at once.
template <class T>
OPDSL_DEVICE u32 narrow_pair(Compute<T> first, Compute<T> second) {
    [[maybe_unused]] u32 wide;
    [[maybe_unused]] u16 half;
#if OPDSL_PTX >= 800
    if constexpr (same<T, bf16>) {
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(wide) : "f"(first), "f"(second));
        return wide;
    } else if constexpr (same<T, f16>) {
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(wide) : "f"(first), "f"(second));
        return wide;
    } else
#endif
#if OPDSL_PTX >= 890
    if constexpr (same<T, f8e4m3fn>) {
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(half) : "f"(first), "f"(second));
        return half;
    } else if constexpr (same<T, f8e5m2>) {
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(half) : "f"(first), "f"(second));
        return half;
    } else
#endif
    {
        using Bits = Unsigned<sizeof(T)>;
        const u32 low = bit_cast<Bits>(narrow<T>(first)), high = bit_cast<Bits>(narrow<T>(second));
        return low | high << 8 * sizeof(T);
    }
}

// The language's `cast(x, T)`.
template <class T, class From>
OPDSL_DEVICE Compute<T> cast(From x) {
    return widen(narrow<T>(x));
}

}  // namespace opdsl
