// opdsl's functions and operators on the compute types: bool, i32, i64, f32 and f64.
#pragma once

#include "arithmetic.hpp"

// Declares opdsl::libm::NAME for both float types, as the platform's maths library has it.
#if defined(__HIP__)
#define OPDSL_LIBM(name, parameters, ...)                                                              \
    extern "C" __attribute__((device)) float __ocml_##name##_f32(parameters(float));                   \
    extern "C" __attribute__((device)) double __ocml_##name##_f64(parameters(double));                 \
    OPDSL_DEVICE float name(parameters(float)) {                                                       \
        return undoes_flushing ? float(__ocml_##name##_f64(__VA_ARGS__))                               \
                               : __ocml_##name##_f32(__VA_ARGS__);                                     \
    }                                                                                                  \
    OPDSL_DEVICE double name(parameters(double)) { return __ocml_##name##_f64(__VA_ARGS__); }
#elif defined(__CUDACC__)
#define OPDSL_LIBM(name, parameters, ...)                                                              \
    OPDSL_DEVICE float name(parameters(float)) { return ::name##f(__VA_ARGS__); }                      \
    OPDSL_DEVICE double name(parameters(double)) { return ::name(__VA_ARGS__); }
#else
#define OPDSL_LIBM(name, parameters, ...)                                                              \
    OPDSL_DEVICE float name(parameters(float)) { return __builtin_##name##f(__VA_ARGS__); }            \
    OPDSL_DEVICE double name(parameters(double)) { return __builtin_##name(__VA_ARGS__); }
#endif
#define OPDSL_ONE(T) T x
#define OPDSL_TWO(T) T x, T y

namespace opdsl {

namespace libm {
OPDSL_LIBM(ceil, OPDSL_ONE, x)
OPDSL_LIBM(copysign, OPDSL_TWO, x, y)
OPDSL_LIBM(cos, OPDSL_ONE, x)
OPDSL_LIBM(erf, OPDSL_ONE, x)
OPDSL_LIBM(exp, OPDSL_ONE, x)
OPDSL_LIBM(exp2, OPDSL_ONE, x)
OPDSL_LIBM(expm1, OPDSL_ONE, x)
OPDSL_LIBM(fabs, OPDSL_ONE, x)
OPDSL_LIBM(floor, OPDSL_ONE, x)
OPDSL_LIBM(fmod, OPDSL_TWO, x, y)
OPDSL_LIBM(log, OPDSL_ONE, x)
OPDSL_LIBM(log1p, OPDSL_ONE, x)
OPDSL_LIBM(log2, OPDSL_ONE, x)
OPDSL_LIBM(pow, OPDSL_TWO, x, y)
OPDSL_LIBM(rint, OPDSL_ONE, x)
OPDSL_LIBM(sin, OPDSL_ONE, x)
OPDSL_LIBM(sqrt, OPDSL_ONE, x)
OPDSL_LIBM(tanh, OPDSL_ONE, x)
}  // namespace libm

#undef OPDSL_LIBM
#undef OPDSL_ONE
#undef OPDSL_TWO

// Comparisons and logic

template <class T> OPDSL_DEVICE bool equal(T a, T b) { return a == b; }
template <class T> OPDSL_DEVICE bool not_equal(T a, T b) { return a != b; }
template <class T> OPDSL_DEVICE bool less(T a, T b) { return a < b && detail::may_be_ordered(a, b); }
template <class T> OPDSL_DEVICE bool less_equal(T a, T b) { return a <= b && detail::may_be_ordered(a, b); }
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

template <class T> OPDSL_DEVICE T abs(T x) {
    if constexpr (is_float<T>) return libm::fabs(x);
    else return x < 0 ? negative(x) : x;
}

template <class T> OPDSL_DEVICE T sign(T x) { return isnan(x) ? x : T((x > 0) - (x < 0)); }

template <class T> OPDSL_DEVICE T remainder(T a, T b) {
    T rest;
    if constexpr (is_float<T>) {
        rest = libm::fmod(a, b);
        if (rest == 0) return libm::copysign(T(0), b);
    } else {
        rest = b == 0 || b == -1 ? 0 : a % b;
    }
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> OPDSL_DEVICE T floor_divide(T a, T b) {
    if constexpr (is_float<T>) {
        if (b == 0) return divide(a, b);
        // Not floor(a / b), since that quotient may have been rounded up to a whole number.
        const T rest = libm::fmod(a, b);
        const T whole = divide(a - rest, b) - T(rest != 0 && (rest < 0) != (b < 0));
        const T below = libm::floor(whole);
        return whole == 0 ? libm::copysign(T(0), divide(a, b)) : below + T(whole - below > T(0.5));
    } else {
        if (b == 0 || b == -1) return multiply(a, b);
        return a / b - T(a % b != 0 && (a < 0) != (b < 0));
    }
}

template <class T> OPDSL_DEVICE T power(T base, T exponent) {
    if constexpr (is_float<T>) {
        return rounded(exponent == 2 ? base * base : libm::pow(base, exponent));
    } else {
        if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
        T result = 1;
        for (; exponent > 0; exponent >>= 1, base = multiply(base, base)) {
            if (exponent & 1) result = multiply(result, base);
        }
        return result;
    }
}

// Functions of floats. One that ends in a product is `rounded`, to have the same bits at every use.

template <class T> OPDSL_DEVICE T floor(T x) { return libm::floor(x); }
template <class T> OPDSL_DEVICE T ceil(T x) { return libm::ceil(x); }
template <class T> OPDSL_DEVICE T round(T x) { return libm::rint(x); }
template <class T> OPDSL_DEVICE T expm1(T x) { return rounded(libm::expm1(x)); }
template <class T> OPDSL_DEVICE T log(T x) { return rounded(libm::log(x)); }
template <class T> OPDSL_DEVICE T log2(T x) { return rounded(libm::log2(x)); }
template <class T> OPDSL_DEVICE T log1p(T x) { return rounded(libm::log1p(x)); }
template <class T> OPDSL_DEVICE T sqrt(T x) { return rounded(libm::sqrt(x)); }
template <class T> OPDSL_DEVICE T sin(T x) { return rounded(libm::sin(x)); }
template <class T> OPDSL_DEVICE T cos(T x) { return rounded(libm::cos(x)); }
template <class T> OPDSL_DEVICE T erf(T x) { return rounded(libm::erf(x)); }

template <class T> OPDSL_DEVICE T rsqrt(T x) {
#if OPDSL_PTX
    if constexpr (same<T, f32>) return rounded(::rsqrtf(x));
    else
#endif
    return divide(T(1), sqrt(x));
}

OPDSL_DEVICE f64 exp2(f64 x) { return rounded(libm::exp2(x)); }
OPDSL_DEVICE f64 exp(f64 x) { return rounded(libm::exp(x)); }
OPDSL_DEVICE f64 tanh(f64 x) { return rounded(libm::tanh(x)); }

OPDSL_DEVICE f64 sigmoid(f64 x) {
    const f64 small = exp(-abs(x));
    return divide(x < 0 ? small : 1.0, 1 + small);
}

// In f32, those four are built on two instructions of the GPU, which flush subnormal results. So does sim.
namespace detail {

OPDSL_DEVICE f32 native_exp2(f32 x) {
#if defined(__AMDGCN__)
    return __builtin_amdgcn_exp2f(x);
#elif OPDSL_PTX
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return x < -126 ? 0 : libm::exp2(x);
#endif
}

OPDSL_DEVICE f32 native_inverse(f32 x) {
#if defined(__AMDGCN__)
    return __builtin_amdgcn_rcpf(x);
#elif OPDSL_PTX
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return abs(x) > 0x1p126f ? 0 : 1 / x;
#endif
}

constexpr f32 log2_e = 1.44269504f;

// The square root of exp(x), which is a normal number wherever exp(x) is not 0.
OPDSL_DEVICE f32 exp_of_half(f32 x) { return native_exp2(x * (log2_e / 2)); }

}  // namespace detail

OPDSL_DEVICE f32 exp2(f32 x) {
    const bool is_subnormal = x < -126;
    return multiply(detail::native_exp2(x + (is_subnormal ? 64.0f : 0.0f)), is_subnormal ? 0x1p-64f : 1.0f);
}

OPDSL_DEVICE f32 exp(f32 x) {
    const f32 root = detail::exp_of_half(x);
    return multiply(root, root);
}

OPDSL_DEVICE f32 sigmoid(f32 x) {
    // 1 + exp(-x) is scaled down, so that it does not overflow while its inverse is subnormal.
    constexpr f32 scale = 0x1p-32f;
    const f32 root = detail::exp_of_half(-x);
    return multiply(detail::native_inverse(fma(root * scale, root, scale)), scale);
}

OPDSL_DEVICE f32 tanh(f32 x) {
    // Near 0 the closed form cancels, so the Taylor series takes over.
    const f32 square = x * x;
    const f32 series = fma(square, fma(square, fma(square, -17.0f / 315, 2.0f / 15), -1.0f / 3), 1.0f);
    const f32 share = detail::native_inverse(1 + detail::native_exp2(x * (2 * detail::log2_e)));
    return square < 0.0625f ? multiply(x, series) : fma(share, -2.0f, 1.0f);
}

}  // namespace opdsl
