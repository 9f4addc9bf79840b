// opdsl's functions and operators on the compute types: bool, i32, i64, f32 and f64.
#pragma once

#include "elementary.hpp"
#include "random.hpp"

namespace opdsl {

// Comparisons and logic

template <class T> OPDSL_DEVICE bool equal(T a, T b) { return a == b; }
template <class T> OPDSL_DEVICE bool not_equal(T a, T b) { return a != b; }
template <class T> OPDSL_DEVICE bool less(T a, T b) { return (a < b) & detail::may_be_ordered(a, b); }
template <class T> OPDSL_DEVICE bool less_equal(T a, T b) { return (a <= b) & detail::may_be_ordered(a, b); }
template <class T> OPDSL_DEVICE bool greater(T a, T b) { return less(b, a); }
template <class T> OPDSL_DEVICE bool greater_equal(T a, T b) { return less_equal(b, a); }
OPDSL_DEVICE bool logical_and(bool a, bool b) { return a && b; }
OPDSL_DEVICE bool logical_or(bool a, bool b) { return a || b; }
OPDSL_DEVICE bool logical_not(bool a) { return !a; }
template <class T> OPDSL_DEVICE T where(bool condition, T a, T b) { return condition ? a : b; }
template <class T> OPDSL_DEVICE bool isnan(T x) { return x != x; }
template <class T> OPDSL_DEVICE bool isinf(T x) { return libm::fabs(x) == infinity<T>(); }

// Both keep a NaN, and put -0 below +0: of equal floats, only those two differ in a bit.
template <class T> OPDSL_DEVICE T min(T a, T b) {
    using Bits = Unsigned<sizeof(T)>;
    const T least = less(a, b) || isnan(a) ? a : b;
    return is_float<T> && a == b ? bit_cast<T>(Bits(bit_cast<Bits>(a) | bit_cast<Bits>(b))) : least;
}
template <class T> OPDSL_DEVICE T max(T a, T b) {
    using Bits = Unsigned<sizeof(T)>;
    const T greatest = less(b, a) || isnan(a) ? a : b;
    return is_float<T> && a == b ? bit_cast<T>(Bits(bit_cast<Bits>(a) & bit_cast<Bits>(b))) : greatest;
}

#if OPDSL_PTX >= 800
template <> OPDSL_DEVICE f32 min(f32 a, f32 b) {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
template <> OPDSL_DEVICE f32 max(f32 a, f32 b) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#elif defined(__AMDGCN__) && __clang_major__ >= 20
template <> OPDSL_DEVICE f32 min(f32 a, f32 b) { return __builtin_elementwise_minimum(a, b); }
template <> OPDSL_DEVICE f32 max(f32 a, f32 b) { return __builtin_elementwise_maximum(a, b); }
#endif

// Whether those two take one instruction.
#if OPDSL_PTX >= 800 || (__clang_major__ >= 20 && (defined(__gfx950__) || defined(__GFX12__)))
template <class T> constexpr bool chooses_at_once = !same<T, f64>;
#else
template <class T> constexpr bool chooses_at_once = !is_float<T>;
#endif

// Of floats that `abs` has given, or -inf. Their bits are in their order, with a NaN last. NVIDIA's `abs` may
// leave a NaN its sign.
template <class T> OPDSL_DEVICE T max_of_magnitudes(T a, T b) {
    using Bits = Choose<sizeof(T) == 4, i32, i64>;
    if constexpr (chooses_at_once<T> || OPDSL_PTX > 0) return max(a, b);
    else return bit_cast<T>(max(bit_cast<Bits>(a), bit_cast<Bits>(b)));
}

// Bits

template <class T> OPDSL_DEVICE T bitwise_and(T a, T b) { return a & b; }
template <class T> OPDSL_DEVICE T bitwise_or(T a, T b) { return a | b; }
template <class T> OPDSL_DEVICE T bitwise_xor(T a, T b) { return a ^ b; }
template <class T> OPDSL_DEVICE T invert(T a) { return ~a; }
OPDSL_DEVICE bool invert(bool a) { return !a; }

template <class T> OPDSL_DEVICE T left_shift(T a, T count) {
    return u64(count) < 8 * sizeof(T) ? T(Unsigned<sizeof(T)>(a) << count) : 0;
}
template <class T> OPDSL_DEVICE T right_shift(T a, T count) {
    return a >> (u64(count) < 8 * sizeof(T) ? count : T(8 * sizeof(T) - 1));
}

// Arithmetic

namespace detail {

template <class T> OPDSL_DEVICE bool is_power_of_two(T n) { return n > 0 && (n & (n - 1)) == 0; }

OPDSL_DEVICE int count_ones(u64 bits) {
#if OPDSL_PTX
    return __popcll(bits);
#else
    return __builtin_popcountll(bits);
#endif
}

}  // namespace detail

template <class T> OPDSL_DEVICE T abs(T x) {
    if constexpr (is_float<T>) return libm::fabs(x);
    else return x < 0 ? negative(x) : x;
}

template <class T> OPDSL_DEVICE T sign(T x) { return isnan(x) ? x : T((x > 0) - (x < 0)); }

template <class T> OPDSL_DEVICE T floor_divide(T a, T b) {
    if constexpr (is_float<T>) {
        if (b == 0) return divide(a, b);
        // Not floor(a / b), since that quotient may have been rounded up to a whole number.
        const T rest = libm::fmod(a, b);
        const T whole = divide(a - rest, b) - T(rest != 0 && (rest < 0) != (b < 0));
        const T below = libm::floor(whole);
        return whole == 0 ? libm::copysign(T(0), divide(a, b)) : below + T(whole - below > T(0.5));
    } else {
        // A GPU has no instruction that divides integers, and takes a hundred or so for 64 bits.
        if (detail::is_power_of_two(b)) return a >> detail::count_ones(b - 1);
        if (b == 0 || b == -1) return multiply(a, b);
        if (sizeof(T) == 8 && u64(a | b) >> 32 == 0) return u32(a) / u32(b);
        const T quotient = a / b;
        return quotient - T(quotient * b != a && (a < 0) != (b < 0));
    }
}

template <class T> OPDSL_DEVICE T remainder(T a, T b) {
    if constexpr (is_float<T>) {
        const T rest = libm::fmod(a, b);
        if (rest == 0) return libm::copysign(T(0), b);
        return (rest < 0) != (b < 0) ? rest + b : rest;
    } else {
        if (detail::is_power_of_two(b)) return a & (b - 1);
        return b == 0 ? 0 : subtract(a, multiply(floor_divide(a, b), b));
    }
}

// Divides many integers by one. Where both have 32 bits, that takes two multiplications and one correction.
struct Divisor {
    i64 value;
    u32 inverse;  // In units of 2^-32, and at most one of those too small.

    OPDSL_DEVICE static Divisor of(i64 value) { return {value, ~0u / max(u32(value), 1u)}; }

    // The quotient and the remainder.
    template <class T> OPDSL_DEVICE Pair<T> divide(T a) const {
        if (detail::is_power_of_two(value)) return {T(a >> detail::count_ones(value - 1)), T(a & (value - 1))};
        // Rounded down, the quotient of a complement is the complement of the quotient.
        const T sign = a >> (8 * sizeof(T) - 1), size = a ^ sign;
        if (u64(value) - 1 >= ~0u || u64(size) > ~0u) return {floor_divide(a, T(value)), remainder(a, T(value))};
        const u32 by = u32(value), estimate = u32(u64(u32(size)) * inverse >> 32), left = u32(size) - estimate * by;
        const u32 rest = left >= by ? left - by : left;
        return {T(estimate + (left >= by)) ^ sign, T(sign ? by - 1 - rest : rest)};
    }
};

template <class T> OPDSL_DEVICE T floor_divide(T a, Divisor b) { return b.divide(a).first; }
template <class T> OPDSL_DEVICE T remainder(T a, Divisor b) { return b.divide(a).second; }

template <class T> OPDSL_DEVICE T power(T base, T exponent) {
    if constexpr (is_float<T>) {
        // One test of an exponent that only the call gives, which the elements share, skips all of these.
        if (__builtin_expect(round(2 * exponent) == 2 * exponent, false)) {
            if (exponent == 0) return 1;
            if (exponent == 1) return base;
            if (exponent == 2) return multiply(base, base);
            if (exponent == 3) return multiply(base * base, base);
            if (exponent == 4) return multiply(base * base, base * base);
            if (exponent == -1) return divide(T(1), base);
            // Unlike a root, a power takes -0 and -inf as it takes their sizes.
            const T size = base == 0 || base == -infinity<T>() ? libm::fabs(base) : base;
            if (exponent == T(0.5)) return sqrt(size);
            if (exponent == T(-0.5)) return rsqrt(size);
        }
        return detail::any_power(base, exponent);
    } else {
        if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
        T result = 1;
        for (; exponent > 0; exponent >>= 1, base = multiply(base, base)) {
            if (exponent & 1) result = multiply(result, base);
        }
        return result;
    }
}

}  // namespace opdsl
