/* opdsl's dtypes and functions in C99, on the compute types b8 (bool), i32, i64, f32 and f64. Link with -lm. */
#ifndef OPDSL_SCALARS_H
#define OPDSL_SCALARS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "opdsl's results depend on NaN, infinities and every rounding: build this file without -ffast-math"
#endif

/* ---- Conversions. Each dtype has a load, a store, and the language's `cast` of a real and of an integer. */

#define OPDSL_PLAIN_DTYPE(name, Stored, Compute, OF_REAL, OF_INTEGER)                               \
    static inline Compute opdsl_real_to_##name(double x) { return (Compute)(OF_REAL); }             \
    static inline Compute opdsl_integer_to_##name(int64_t x) { return (Compute)(OF_INTEGER); }      \
    static inline Compute opdsl_load_##name(const void* at) { return (Compute)*(const Stored*)at; } \
    static inline void opdsl_store_##name(void* at, Compute x) { *(Stored*)at = (Stored)x; }

static inline int64_t opdsl_saturate(double x, int64_t low, int64_t high) {
    return x >= (double)high ? high : x > (double)low ? (int64_t)x : x == x ? low : 0;
}

OPDSL_PLAIN_DTYPE(b8, uint8_t, bool, x != 0, x != 0)
OPDSL_PLAIN_DTYPE(u8, uint8_t, int32_t, opdsl_saturate(x, 0, UINT8_MAX), (uint8_t)x)
OPDSL_PLAIN_DTYPE(i8, int8_t, int32_t, opdsl_saturate(x, INT8_MIN, INT8_MAX), (int8_t)x)
OPDSL_PLAIN_DTYPE(i16, int16_t, int32_t, opdsl_saturate(x, INT16_MIN, INT16_MAX), (int16_t)x)
OPDSL_PLAIN_DTYPE(i32, int32_t, int32_t, opdsl_saturate(x, INT32_MIN, INT32_MAX), x)
OPDSL_PLAIN_DTYPE(i64, int64_t, int64_t, opdsl_saturate(x, INT64_MIN, INT64_MAX), x)
OPDSL_PLAIN_DTYPE(f32, float, float, x, x)
OPDSL_PLAIN_DTYPE(f64, double, double, x, x)

/* A narrow float. Its codes above `highest` are an infinity, if it has one, and then NaN. */
typedef struct {
    int sign, mantissa, bias;
    uint32_t highest, nan;
    bool has_infinity;
} OpdslFormat;

static inline float opdsl_decode(OpdslFormat format, uint32_t bits) {
    const uint32_t fields = bits & ((1u << format.sign) - 1), unit = 1u << format.mantissa;
    const int exponent = fields < unit ? 1 : (int)(fields >> format.mantissa);
    float size = ldexpf((float)(fields - (uint32_t)(exponent - 1) * unit), exponent - format.bias - format.mantissa);
    if (fields > format.highest) size = format.has_infinity && fields == format.highest + 1 ? INFINITY : NAN;
    return bits == format.nan ? NAN : bits == fields ? size : -size;
}

/* Formats of 8 bits saturate. */
static inline uint32_t opdsl_encode(OpdslFormat format, double x) {
    const uint32_t most = format.highest + (format.sign > 7), sign = (uint32_t)(signbit(x) != 0) << format.sign;
    if (x != x) return format.nan;
    const double size = fmin(fabs(x), 0x1p200);
    const int exponent = size < ldexp(1, 1 - format.bias) ? 1 - format.bias : ilogb(size);
    const uint32_t steps = (uint32_t)rint(ldexp(size, format.mantissa - exponent));
    const uint32_t fields = ((uint32_t)(exponent + format.bias - 1) << format.mantissa) + steps;
    const uint32_t bits = sign | (fields < most ? fields : most);
    return bits == format.nan ? 0 : bits; /* Where that stands in the place of -0. */
}

/* Past 2^53, the bits that a double would lose are gathered into the last one that it keeps. */
static inline double opdsl_round_to_odd(int64_t x) {
    const bool is_long = x > (INT64_C(1) << 53) || x < -(INT64_C(1) << 53);
    return (double)(is_long && (x & 2047) ? (x & ~INT64_C(2047)) | 2048 : x);
}

#define OPDSL_NARROW_DTYPE(name, Stored, ...)                                                                      \
    static inline OpdslFormat opdsl_format_##name(void) { const OpdslFormat f = {__VA_ARGS__}; return f; }         \
    static inline float opdsl_real_to_##name(double x) {                                                           \
        return opdsl_decode(opdsl_format_##name(), opdsl_encode(opdsl_format_##name(), x));                        \
    }                                                                                                              \
    static inline float opdsl_integer_to_##name(int64_t x) { return opdsl_real_to_##name(opdsl_round_to_odd(x)); } \
    static inline float opdsl_load_##name(const void* at) {                                                        \
        return opdsl_decode(opdsl_format_##name(), *(const Stored*)at);                                            \
    }                                                                                                              \
    static inline void opdsl_store_##name(void* at, float x) {                                                     \
        *(Stored*)at = (Stored)opdsl_encode(opdsl_format_##name(), x);                                             \
    }

OPDSL_NARROW_DTYPE(f16, uint16_t, 15, 10, 15, 0x7bff, 0x7e00, true)
OPDSL_NARROW_DTYPE(bf16, uint16_t, 15, 7, 127, 0x7f7f, 0x7fc0, true)
OPDSL_NARROW_DTYPE(f8e4m3fn, uint8_t, 7, 3, 7, 0x7e, 0x7f, false)
OPDSL_NARROW_DTYPE(f8e4m3fnuz, uint8_t, 7, 3, 8, 0x7f, 0x80, false)
OPDSL_NARROW_DTYPE(f8e5m2, uint8_t, 7, 2, 15, 0x7b, 0x7e, true)
OPDSL_NARROW_DTYPE(f8e5m2fnuz, uint8_t, 7, 2, 16, 0x7f, 0x80, false)

/* ---- Functions. Each is named after the type that it works in. */

#define OPDSL_ONE(function, name, R, T, value) static inline R opdsl_##function##_##name(T a) { return (R)(value); }
#define OPDSL_TWO(function, name, R, T, value) \
    static inline R opdsl_##function##_##name(T a, T b) { return (R)(value); }

#define OPDSL_ANY(name, T)                          \
    OPDSL_TWO(equal, name, bool, T, a == b)         \
    OPDSL_TWO(not_equal, name, bool, T, a != b)     \
    OPDSL_TWO(less, name, bool, T, a < b)           \
    OPDSL_TWO(less_equal, name, bool, T, a <= b)    \
    OPDSL_TWO(greater, name, bool, T, a > b)        \
    OPDSL_TWO(greater_equal, name, bool, T, a >= b) \
    static inline T opdsl_where_##name(bool condition, T a, T b) { return condition ? a : b; }

#define OPDSL_BITS(name, T)                   \
    OPDSL_ANY(name, T)                        \
    OPDSL_TWO(min, name, T, T, a < b ? a : b) \
    OPDSL_TWO(max, name, T, T, a > b ? a : b) \
    OPDSL_TWO(bitwise_and, name, T, T, a & b) \
    OPDSL_TWO(bitwise_or, name, T, T, a | b)  \
    OPDSL_TWO(bitwise_xor, name, T, T, a ^ b)

OPDSL_BITS(b8, bool)
OPDSL_TWO(logical_and, b8, bool, bool, a && b)
OPDSL_TWO(logical_or, b8, bool, bool, a || b)
OPDSL_ONE(logical_not, b8, bool, bool, !a)
OPDSL_ONE(invert, b8, bool, bool, !a)

/* Integers wrap, which C promises only for unsigned ones. */
#define OPDSL_INTEGER(name, T, U)                                                                              \
    OPDSL_BITS(name, T)                                                                                        \
    OPDSL_TWO(add, name, T, T, (U)a + (U)b)                                                                    \
    OPDSL_TWO(subtract, name, T, T, (U)a - (U)b)                                                               \
    OPDSL_TWO(multiply, name, T, T, (U)a * (U)b)                                                               \
    OPDSL_ONE(negative, name, T, T, -(U)a)                                                                     \
    OPDSL_ONE(invert, name, T, T, ~a)                                                                          \
    OPDSL_ONE(abs, name, T, T, a < 0 ? -(U)a : (U)a)                                                           \
    OPDSL_ONE(sign, name, T, T, (a > 0) - (a < 0))                                                             \
    OPDSL_TWO(left_shift, name, T, T, (U)b < 8 * sizeof a ? (U)a << b : 0)                                     \
    OPDSL_TWO(right_shift, name, T, T, a >> ((U)b < 8 * sizeof a ? (U)b : 8 * sizeof a - 1))                   \
    OPDSL_TWO(floor_divide, name, T, T, b == 0 || b == -1 ? (T)((U)a * (U)b) : a / b - (a % b && (a ^ b) < 0)) \
    OPDSL_TWO(remainder, name, T, T, b == 0 ? 0 : (U)a - (U)opdsl_floor_divide_##name(a, b) * (U)b)            \
    static inline T opdsl_power_##name(T base, T exponent) {                                                   \
        U result = 1, factor = (U)base;                                                                        \
        if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;                      \
        for (; exponent > 0; exponent >>= 1, factor *= factor) result *= exponent & 1 ? factor : 1;            \
        return (T)result;                                                                                      \
    }

OPDSL_INTEGER(i32, int32_t, uint32_t)
OPDSL_INTEGER(i64, int64_t, uint64_t)

/* `rounded` hides a value from the optimiser, which so cannot fuse a product with a later sum.
 * `min` and `max` keep a NaN, and put -0 below +0. */
#define OPDSL_FLOAT(name, T, f)                                                                                        \
    OPDSL_ANY(name, T)                                                                                                 \
    static inline T opdsl_rounded_##name(T a) { const volatile T hidden = a; return hidden; }                          \
    static inline T opdsl_fma_##name(T a, T b, T c) { return fma##f(a, b, c); }                                        \
    OPDSL_TWO(add, name, T, T, a + b)                                                                                  \
    OPDSL_TWO(multiply, name, T, T, opdsl_rounded_##name(a * b))                                                       \
    OPDSL_TWO(divide, name, T, T, opdsl_rounded_##name(a / b))                                                         \
    OPDSL_TWO(min, name, T, T, a < b || a != a || (a == b && signbit(a)) ? a : b)                                      \
    OPDSL_TWO(max, name, T, T, a > b || a != a || (a == b && !signbit(a)) ? a : b)                                     \
    OPDSL_TWO(power, name, T, T, opdsl_rounded_##name(b == 2 ? a * a : pow##f(a, b)))                                  \
    OPDSL_TWO(atan2, name, T, T, atan2##f(a, b))                                                                       \
    OPDSL_ONE(isnan, name, bool, T, a != a)                                                                            \
    OPDSL_ONE(isinf, name, bool, T, fabs##f(a) == INFINITY)                                                            \
    OPDSL_ONE(abs, name, T, T, fabs##f(a))                                                                             \
    OPDSL_ONE(sign, name, T, T, a != a ? a : (T)((a > 0) - (a < 0)))                                                   \
    OPDSL_ONE(round, name, T, T, rint##f(a))                                                                           \
    OPDSL_ONE(rsqrt, name, T, T, 1 / sqrt##f(a))                                                                       \
    OPDSL_ONE(sigmoid, name, T, T, (a < 0 ? exp##f(a) : 1) / (1 + exp##f(-fabs##f(a))))                                \
    OPDSL_LIBM(floor, name, T, f) OPDSL_LIBM(ceil, name, T, f) OPDSL_LIBM(sqrt, name, T, f)                            \
    OPDSL_LIBM(exp, name, T, f) OPDSL_LIBM(exp2, name, T, f) OPDSL_LIBM(expm1, name, T, f)                             \
    OPDSL_LIBM(log, name, T, f) OPDSL_LIBM(log2, name, T, f) OPDSL_LIBM(log1p, name, T, f)                             \
    OPDSL_LIBM(sin, name, T, f) OPDSL_LIBM(cos, name, T, f) OPDSL_LIBM(tanh, name, T, f)                               \
    OPDSL_LIBM(erf, name, T, f)                                                                                        \
    static inline T opdsl_remainder_##name(T a, T b) {                                                                 \
        const T rest = fmod##f(a, b);                                                                                  \
        return rest == 0 ? copysign##f(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;                                \
    }                                                                                                                  \
    /* Not floor(a / b), since that quotient may have been rounded up to a whole number. */                            \
    static inline T opdsl_floor_divide_##name(T a, T b) {                                                              \
        const T rest = fmod##f(a, b), whole = opdsl_divide_##name(a - rest, b) - (rest != 0 && (rest < 0) != (b < 0)); \
        if (b == 0) return a / b;                                                                                      \
        return whole == 0 ? copysign##f(0, a / b) : floor##f(whole) + (whole - floor##f(whole) > 0.5f);                \
    }
#define OPDSL_LIBM(function, name, T, f) OPDSL_ONE(function, name, T, T, function##f(a))

OPDSL_FLOAT(f32, float, f)
OPDSL_FLOAT(f64, double, )

#endif
