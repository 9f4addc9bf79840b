// The elementary functions of floats. One that ends in a product is `rounded`, to have the same bits at every use.
#pragma once

#include "polynomials.hpp"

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

// For long code that is seldom run. Between a chunk's elements, it would drive them from the instruction cache.
// For AMD, clang would also give up unrolling their loop, and move all their registers to scratch memory.
#if defined(__HIP__)
#define OPDSL_SELDOM __attribute__((device, noinline)) inline
#elif defined(__CUDACC__)
#define OPDSL_SELDOM __device__ __noinline__ inline
#else
#define OPDSL_SELDOM OPDSL_DEVICE
#endif

namespace opdsl {

namespace libm {
OPDSL_LIBM(atan2, OPDSL_TWO, x, y)
OPDSL_LIBM(ceil, OPDSL_ONE, x)
OPDSL_LIBM(copysign, OPDSL_TWO, x, y)
OPDSL_LIBM(cos, OPDSL_ONE, x)
OPDSL_LIBM(erf, OPDSL_ONE, x)
OPDSL_LIBM(erfc, OPDSL_ONE, x)
OPDSL_LIBM(exp, OPDSL_ONE, x)
OPDSL_LIBM(exp2, OPDSL_ONE, x)
OPDSL_LIBM(expm1, OPDSL_ONE, x)
OPDSL_LIBM(fabs, OPDSL_ONE, x)
OPDSL_LIBM(floor, OPDSL_ONE, x)
OPDSL_LIBM(fmax, OPDSL_TWO, x, y)
OPDSL_LIBM(fmin, OPDSL_TWO, x, y)
OPDSL_LIBM(fmod, OPDSL_TWO, x, y)
OPDSL_LIBM(log, OPDSL_ONE, x)
OPDSL_LIBM(log1p, OPDSL_ONE, x)
OPDSL_LIBM(log2, OPDSL_ONE, x)
OPDSL_LIBM(pow, OPDSL_TWO, x, y)
OPDSL_LIBM(rint, OPDSL_ONE, x)
#if defined(__HIP__) || defined(__CUDACC__)
OPDSL_LIBM(rsqrt, OPDSL_ONE, x)
#endif
OPDSL_LIBM(sin, OPDSL_ONE, x)
OPDSL_LIBM(sqrt, OPDSL_ONE, x)
OPDSL_LIBM(tanh, OPDSL_ONE, x)
}  // namespace libm

#undef OPDSL_LIBM
#undef OPDSL_ONE
#undef OPDSL_TWO

template <class T> OPDSL_DEVICE T floor(T x) { return libm::floor(x); }
template <class T> OPDSL_DEVICE T ceil(T x) { return libm::ceil(x); }
template <class T> OPDSL_DEVICE T round(T x) { return libm::rint(x); }
template <class T> OPDSL_DEVICE T expm1(T x) { return rounded(libm::expm1(x)); }
template <class T> OPDSL_DEVICE T log2(T x) { return rounded(libm::log2(x)); }
template <class T> OPDSL_DEVICE T sqrt(T x) { return rounded(libm::sqrt(x)); }
template <class T> OPDSL_DEVICE T atan2(T y, T x) { return rounded(libm::atan2(y, x)); }

template <class T> OPDSL_DEVICE T rsqrt(T x) {
#if defined(__AMDGCN__) || OPDSL_PTX
    if constexpr (same<T, f32>) return rounded(libm::rsqrt(x));
    else
#endif
    return divide(T(1), sqrt(x));
}

OPDSL_DEVICE f64 exp2(f64 x) { return rounded(libm::exp2(x)); }
OPDSL_DEVICE f64 exp(f64 x) { return rounded(libm::exp(x)); }
OPDSL_DEVICE f64 log(f64 x) { return rounded(libm::log(x)); }
OPDSL_DEVICE f64 log1p(f64 x) { return rounded(libm::log1p(x)); }
OPDSL_DEVICE f64 sin(f64 x) { return rounded(libm::sin(x)); }
OPDSL_DEVICE f64 cos(f64 x) { return rounded(libm::cos(x)); }
OPDSL_DEVICE f64 erf(f64 x) { return rounded(libm::erf(x)); }
OPDSL_DEVICE f64 normal_cdf(f64 x) { return multiply(0.5, libm::erfc(x * -0.70710678118654752)); }
OPDSL_DEVICE f64 tanh(f64 x) { return rounded(libm::tanh(x)); }

OPDSL_DEVICE f64 sigmoid(f64 x) {
    const f64 small = exp(-libm::fabs(x));
    return divide(x < 0 ? small : 1.0, 1 + small);
}

// In f32, most of those are built on the GPU's approximate instructions, of which two flush subnormal results.
// So does sim. Each polynomial is a minimax fit of the relative error.
namespace detail {

OPDSL_DEVICE f32 native_exp2(f32 x) {
#if defined(__AMDGCN__)
    return __builtin_amdgcn_exp2f(x);
#elif OPDSL_PTX
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#elif OPDSL_VECTORIZE
    return polynomial_exp2(x);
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
#elif OPDSL_VECTORIZE
    return 1 / x;
#else
    return libm::fabs(x) > 0x1p126f ? 0 : 1 / x;
#endif
}

// Both GPUs take a few instructions more if it may be subnormal.
template <bool MayBeSubnormal = true>
OPDSL_DEVICE f32 native_log2(f32 x) {
#if OPDSL_PTX
    if constexpr (MayBeSubnormal) asm("lg2.approx.f32 %0, %0;" : "+f"(x));
    else asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#elif defined(__AMDGCN__)
    return MayBeSubnormal || undoes_flushing ? libm::log2(x) : __builtin_amdgcn_logf(x);
#elif OPDSL_VECTORIZE
    return polynomial_log2(x);
#else
    return libm::log2(!MayBeSubnormal && libm::fabs(x) < 0x1p-126f ? 0 : x);
#endif
}

// For |log2(1 + x)| < 0.6.
OPDSL_DEVICE f32 log1p_near_zero(f32 x) {
    return multiply(x, polynomial(x, 1.0f, -0.500000238f, 0.333355188f, -0.25000298f, 0.199033558f,
                                  -0.165582076f, 0.154629722f, -0.146692812f, 0.0784905478f));
}

constexpr f32 log2_e = 1.44269504f, ln_2 = 0.693147181f;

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

// The tail is an exponential times a smooth function of this inverse.
OPDSL_DEVICE f32 normal_cdf(f32 x) {
    const f32 inverse = detail::native_inverse(fma(libm::fabs(x), 0.3125f, 1.0f));
    const f32 ratio = detail::polynomial(inverse, 0.124687918f, 0.124513343f, 0.112061627f, 0.09772636f,
                                         0.00953712594f, 0.125582829f, -0.127511933f, 0.0334027521f);
    const f32 root = detail::native_exp2(x * x * (-detail::log2_e / 4));
    const f32 tail = multiply(root * inverse * ratio, root);
    return x < 0 ? tail : 1 - tail;
}

template <bool MayBeSubnormal = true>
OPDSL_DEVICE f32 log(f32 x) {
    const f32 binary = detail::native_log2<MayBeSubnormal>(x);
#if defined(__AMDGCN__) || OPDSL_VECTORIZE
    return multiply(binary, detail::ln_2);
#else
    // Near 1, NVIDIA's instruction bounds only the absolute error.
    const f32 near = detail::log1p_near_zero(x - 1);
    return libm::fabs(binary) < 0.6f ? near : multiply(binary, detail::ln_2);
#endif
}

OPDSL_DEVICE f32 log1p(f32 x) {
    const f32 binary = detail::native_log2<false>(1 + x), far = multiply(binary, detail::ln_2);
#if OPDSL_PTX
    // The sum's rounding adds to NVIDIA's absolute error, and so 2 * atanh(ratio / 2) must serve further out.
    const f32 ratio = x * detail::native_inverse(fma(x, 0.5f, 1.0f)), square = ratio * ratio;
    const f32 rest = detail::polynomial(square, 0.0833330154f, 0.0125068044f, 0.00218729349f, 0.00054757332f);
    const f32 near = fma(ratio * square, rest, ratio);
    return libm::fabs(binary) < 1 ? near : far;
#else
    // AMD's library takes over a hundred instructions.
    const f32 near = detail::log1p_near_zero(x);
    return libm::fabs(binary) < 0.6f ? near : far;
#endif
}

namespace detail {

template <bool IsCosine> OPDSL_SELDOM f32 library_sine(f32 x) {
    return rounded(IsCosine ? libm::cos(x) : libm::sin(x));
}

// The polynomial comes before the branch, where two uses of one angle can share it.
template <bool IsCosine> OPDSL_DEVICE f32 any_sine(f32 x) {
    const f32 usual = polynomial_sine<IsCosine>(x);
    return __builtin_expect(libm::fabs(x) > largest_reduced_angle, false) ? library_sine<IsCosine>(x) : usual;
}

template <class T> OPDSL_SELDOM T library_power(T base, T exponent) {
    return base == 1 ? 1 : rounded(libm::pow(base, exponent));  // glibc would pass on a signalling NaN.
}

OPDSL_DEVICE f64 any_power(f64 base, f64 exponent) { return library_power(base, exponent); }

// The library takes about a hundred instructions. With the base's exponent taken apart, a small power multiplies
// only the error of a logarithm between -1/2 and 1/2.
OPDSL_DEVICE f32 any_power(f32 base, f32 exponent) {
    const Binade split = binade_of<false>(base);
    const f32 scale = f32(split.exponent), sum = fma(exponent, scale, integer_pivot), whole = sum - integer_pivot;
    const f32 rest = fma(exponent, native_log2<false>(split.fraction), fma(exponent, scale, -whole));
    const f32 found = bit_cast<f32>(bit_cast<u32>(native_exp2(rest)) + (bit_cast<u32>(sum) << 23));
    const bool are_normal = bit_cast<u32>(base) - 0x800000 < 0x7f000000 && libm::fabs(whole) <= 120;
    const bool is_zero = bit_cast<u32>(base) == 0 && exponent > 0;
    if (__builtin_expect(is_zero | (are_normal & (libm::fabs(exponent) <= 4)), true)) return is_zero ? 0 : found;
    return library_power(base, exponent);
}

}  // namespace detail

OPDSL_DEVICE f32 sin(f32 x) { return detail::any_sine<false>(x); }
OPDSL_DEVICE f32 cos(f32 x) { return detail::any_sine<true>(x); }

#if OPDSL_VECTORIZE
OPDSL_DEVICE f32 log2(f32 x) { return detail::native_log2(x); }

OPDSL_DEVICE f32 expm1(f32 x) {
    const f32 ratio = detail::polynomial(x, 1.0f, 1 / 2.0f, 1 / 6.0f, 1 / 24.0f, 1 / 120.0f, 1 / 720.0f, 1 / 5040.0f,
                                         1 / 40320.0f, 1 / 362880.0f, 1 / 3628800.0f);
    // The product in `exp` is rounded, and its error would grow with x.
    const f32 high = x * detail::log2_e, low = fma(x, 1.92596303e-8f, fma(x, detail::log2_e, -high));
    const f32 half = detail::native_exp2(high - 1), twice = fma(low, 2 * detail::ln_2, 2.0f);
    return libm::fabs(x) < 1 ? x * ratio : x < -18 ? -1 : x > 89 ? infinity<f32>() : fma(half, twice, -1.0f);
}
#endif

// Near 0, the closed forms of these two would cancel.

OPDSL_DEVICE f32 tanh(f32 x) {
    const f32 square = x * x, ratio = detail::polynomial(square, 1.0f, -0.333245695f, 0.128763884f);
    const f32 share = detail::native_inverse(1 + detail::native_exp2(x * (2 * detail::log2_e)));
    return square < 0.0625f ? multiply(x, ratio) : fma(share, -2.0f, 1.0f);
}

OPDSL_DEVICE f32 erf(f32 x) {
    const f32 square = x * x, ratio = detail::polynomial(square, 1.12837899f, -0.376068264f, 0.110351302f);
    const f32 size = OPDSL_VECTORIZE ? (square < 20.25f ? libm::fabs(x) : 4.5f) : __builtin_fminf(libm::fabs(x), 4.5f);
    const f32 slope = detail::polynomial(size, -1.62795353f, -0.917970657f, -0.150165632f, 0.0313942917f,
                                         -0.00390576059f, 0.000185077573f);
    const f32 far = libm::copysign(1 - detail::native_exp2(size * slope), x);
    return square >= 0.0625f ? far : multiply(x, ratio);
}

}  // namespace opdsl
