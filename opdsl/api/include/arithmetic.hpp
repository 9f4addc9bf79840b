// `+ - * /` and `fma` on the compute types, with the reference's bits under any flags that compile.
#pragma once

#include "conversions.hpp"

#define OPDSL_NEEDS_IEEE "opdsl's results depend on NaN, infinities, subnormals and every rounding: "

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || \
    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__) || defined(__USE_FAST_MATH__)
static_assert(false, OPDSL_NEEDS_IEEE "build this file without -ffast-math, -Ofast or their parts");
#endif

#if OPDSL_PTX
extern "C" __device__ int __nvvm_reflect(const char*);
// Defined nowhere, so that its name is the error.
extern "C" __device__ void opdsl_needs_subnormals__build_without_use_fast_math_or_ftz();
#elif defined(__AMDGCN__)
__attribute__((device, error(OPDSL_NEEDS_IEEE "build this file without unsafe-math or denormal-flushing flags")))
void opdsl_refuse_flags();
#endif

namespace opdsl {

// For a build system that imposes -fgpu-flush-denormals-to-zero. Each wave then turns subnormals back on, and
// f32 steps that the compiler would expand into flushing instructions go through f64.
#if defined(__AMDGCN__) && defined(OPDSL_UNDO_FLUSHING)
constexpr bool undoes_flushing = true;
#else
constexpr bool undoes_flushing = false;
#endif

// Every kernel starts with this. It fails the build under the flags that loosen arithmetic and define no macro.
OPDSL_DEVICE void require_ieee_arithmetic() {
#if OPDSL_PTX
    if (__nvvm_reflect("__CUDA_FTZ")) opdsl_needs_subnormals__build_without_use_fast_math_or_ftz();
#elif defined(__AMDGCN__)
    if constexpr (undoes_flushing) {
        constexpr int mode_register = 1, first_bit = 4, bits = 2, keep_inputs_and_results = 3;
        __builtin_amdgcn_s_setreg(mode_register | first_bit << 6 | (bits - 1) << 11, keep_inputs_and_results);
    }
#endif
#if defined(__AMDGCN__) && defined(__OPTIMIZE__)
    // The optimiser can tell these about an unknown number only if it may bend the rules.
    const f32 x = bit_cast<f32>(__builtin_amdgcn_workgroup_id_x());
    const bool facts[] = {
        x != x,
        __builtin_fabsf(x) == infinity<f32>(),
        bit_cast<u32>(x + 0.0f) == bit_cast<u32>(x),
        bit_cast<u32>(x / 3) == bit_cast<u32>(x * (1.0f / 3)),
        bit_cast<u32>(__builtin_powf(x, 5)) == bit_cast<u32>(__builtin_powif(x, 5)),
    };
#pragma unroll
    for (const bool fact : facts) {
        if (__builtin_constant_p(fact)) opdsl_refuse_flags();
    }
    if (!undoes_flushing && bit_cast<u32>(__builtin_canonicalizef(0x1p-140f)) == 0) opdsl_refuse_flags();
#endif
}

// `x` itself, hidden from the optimiser, which so cannot fuse the step that made it with one that uses it.
// A pragma would not do: -ffp-contract=fast overrides those.
template <class T>
OPDSL_DEVICE T rounded(T x) {
#if OPDSL_PTX
    // NVIDIA's assembler fuses too, but never a step that names its rounding. Adding -0 changes nothing.
    if constexpr (same<T, f32>) asm("add.rn.f32 %0, %0, 0f80000000;" : "+f"(x));
    else asm("add.rn.f64 %0, %0, 0d8000000000000000;" : "+d"(x));
#elif defined(__AMDGCN__)
    asm("" : "+v"(x));
#elif OPDSL_VECTORIZE
    // That build has turned fusing off, and an `asm` would keep its loops scalar.
#elif defined(__x86_64__)
    asm("" : "+x"(x));
#else
    asm("" : "+m"(x));
#endif
    return x;
}

// Integers wrap, which C++ promises only for unsigned ones.
template <class T> using Wrapping = Choose<is_float<T>, T, Unsigned<sizeof(T)>>;

template <class T> OPDSL_DEVICE T add(T a, T b) {
    // A sum may absorb a product, but some GPUs would do that with an instruction that always flushes.
    if constexpr (undoes_flushing && same<T, f32>) return rounded(a) + rounded(b);
    else return T(Wrapping<T>(a) + Wrapping<T>(b));
}
template <class T> OPDSL_DEVICE T subtract(T a, T b) { return T(Wrapping<T>(a) - Wrapping<T>(b)); }
template <class T> OPDSL_DEVICE T negative(T a) { return T(-Wrapping<T>(a)); }

// Unlike `a * b`, this is never fused with a later addition.
template <class T> OPDSL_DEVICE T multiply(T a, T b) {
    if constexpr (!is_float<T>) return T(Wrapping<T>(a) * Wrapping<T>(b));
#if OPDSL_PTX
    else if constexpr (same<T, f32>) return __fmul_rn(a, b);
    else return __dmul_rn(a, b);
#else
    else return rounded(a * b);
#endif
}

// A division by a power of two compiles to a product, and so needs `rounded` as one does.
OPDSL_DEVICE f64 divide(f64 a, f64 b) { return rounded(a / b); }
OPDSL_DEVICE f32 divide(f32 a, f32 b) {
#if OPDSL_PTX
    // A dividend of 0, as in masked data, would take the slow way through the division.
    const f32 quotient = __fdiv_rn(a == 0 ? 0x1p-30f : a, b);
    return a == 0 ? __fmul_rn(a, quotient) : rounded(quotient);
#else
    if constexpr (undoes_flushing) return rounded(f32(divide(f64(a), f64(b))));
    // It compiles to one f32 division, which -fno-hip-fp32-correctly-rounded-divide-sqrt does not reach.
    return rounded(f32(f64(a) / f64(b)));
#endif
}

// The same, where many calls have one `b`. The compiler then does only the last line for each.
OPDSL_DEVICE f32 divide_by_shared(f32 a, f32 b) {
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
    // These are as fast in f64. The inverse is two parts of one sign, whose products with 0 or infinity agree.
    const f64 most = __builtin_amdgcn_rcp(b) * (1 - 0x1p-20);  // The instruction is right to 2^-23.
    const f64 lack = __builtin_fmax(__builtin_fma(-f64(b), most, 1), 0x1p-30);  // Never NaN.
    const f64 rest = most * __builtin_fma(__builtin_fma(lack, lack, lack), lack, lack);
    // This sum is exact for a tie between two subnormal numbers, and no other quotient is within 2^-49 of a tie.
    return rounded(f32(__builtin_fma(a, most, a * rest)));
#else
    return divide(a, b);
#endif
}

template <class T> OPDSL_DEVICE T fma(T a, T b, T c) {
#if OPDSL_PTX
    if constexpr (same<T, f32>) return __fmaf_rn(a, b, c);
    else return __fma_rn(a, b, c);
#else
    if constexpr (same<T, f32>) return rounded(__builtin_fmaf(a, b, c));
    else return rounded(__builtin_fma(a, b, c));
#endif
}

// Divides many values by one, to within 2 ulp, at the cost of two multiplications each.
struct Reciprocal {
    f32 inverse, scale;

    OPDSL_DEVICE static Reciprocal of(f32 divisor) {
        // The inverse of a tiny divisor would overflow, and that of a huge one would lose bits.
        const f32 size = detail::magnitude(divisor);
        const f32 scale = size < 0x1p-100f ? 0x1p32f : size > 0x1p100f ? 0x1p-32f : 1.0f;
        return {divide(1.0f, divisor * scale), scale};
    }
    OPDSL_DEVICE f32 times(f32 dividend) const { return multiply(dividend * inverse, scale); }
};

// Divides many values by one, for quantising. A quotient between 2^-30 and 2^64 has the bits of the division:
// one correction by the exact residual rounds rightly, if the inverse is rounded rightly. Others keep their
// sign and stay outside that range, so they narrow to an integer or to 8 bits as the true quotient does.
struct CorrectedReciprocal {
    f32 inverse, divisor, scale;
    f32 weight;  // Of the residual: the inverse, or -0 for a divisor of 0 or infinity, which leaves none.

    OPDSL_DEVICE static CorrectedReciprocal of(f32 divisor) {
        // Scaled, the divisor is positive, and so moderate that no residual of such a quotient underflows.
        const f32 size = detail::magnitude(divisor);
        const f32 scale = size < 0x1p-60f ? 0x1p90f : size > 0x1p60f ? 0x1p-90f : 1.0f;
        const f32 inverse = divide(1.0f, size * scale), weight = size == 0 || inverse == 0 ? -0.0f : inverse;
        return {inverse, size * scale, detail::with_sign(scale, bit_cast<u32>(divisor) >> 31), weight};
    }
    OPDSL_DEVICE f32 times(f32 dividend) const {
        const f32 scaled = dividend * scale, estimate = scaled * inverse;
        // Only infinities make a residual beyond this, or NaN. On AMD, the clamp is one instruction.
        constexpr f32 most = 0x1p110f;
        const f32 residual = __builtin_fmaf(divisor, estimate, -scaled);
        return __builtin_fmaf(-__builtin_fminf(__builtin_fmaxf(residual, -most), most), weight, estimate);
    }
};

// The same, for a positive divisor, where it and every quotient are known to be moderate.
struct ModerateReciprocal {
    f32 inverse, divisor;

    // The divisor is a constant, so the compiler does this. No flag loosens a division in f64.
    OPDSL_DEVICE static ModerateReciprocal of(f32 divisor) { return {f32(1 / f64(divisor)), divisor}; }
    OPDSL_DEVICE f32 times(f32 dividend) const {
        const f32 estimate = dividend * inverse;
        return __builtin_fmaf(-__builtin_fmaf(divisor, estimate, -dividend), inverse, estimate);
    }
};

}  // namespace opdsl

#undef OPDSL_NEEDS_IEEE
