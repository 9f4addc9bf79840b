// The conversions that a GPU has instructions for. Each takes two values at once.
#pragma once

#include "formats.hpp"

namespace opdsl {

template <class T> struct Pair { T first, second; };

namespace detail {

// A specialisation may have `u32 narrow(f32, f32)` and `Pair<f32> widen(u32)`, and says which it has.
template <class T>
struct Converter {
    static constexpr bool narrows = false, widens = false;
};

#if OPDSL_PTX >= 800

template <>
struct Converter<bf16> {
    static constexpr bool narrows = true, widens = false;
    OPDSL_DEVICE static u32 narrow(f32 first, f32 second) {
        u32 bits;
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(first), "f"(second));
        return bits;
    }
};

template <>
struct Converter<f16> {
    static constexpr bool narrows = true, widens = false;
    OPDSL_DEVICE static u32 narrow(f32 first, f32 second) {
        u32 bits;
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(first), "f"(second));
        return bits;
    }
};

#endif
#if OPDSL_PTX >= 890

#define OPDSL_CONVERTER(T, name)                                                                         \
    template <>                                                                                          \
    struct Converter<T> {                                                                                \
        static constexpr bool narrows = true, widens = true;                                             \
        OPDSL_DEVICE static u32 narrow(f32 first, f32 second) {                                          \
            u16 bits;                                                                                    \
            asm("cvt.rn.satfinite." name ".f32 %0, %2, %1;" : "=h"(bits) : "f"(first), "f"(second));     \
            return bits;                                                                                 \
        }                                                                                                \
        OPDSL_DEVICE static Pair<f32> widen(u32 bits) {                                                  \
            Pair<f32> values;                                                                            \
            asm("{.reg .b32 both; .reg .b16 low, high; cvt.rn.f16x2." name " both, %2;"                  \
                "mov.b32 {low, high}, both; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"                 \
                : "=f"(values.first), "=f"(values.second) : "h"(u16(bits)));                             \
            return values;                                                                               \
        }                                                                                                \
    };
OPDSL_CONVERTER(f8e4m3fn, "e4m3x2")
OPDSL_CONVERTER(f8e5m2, "e5m2x2")
#undef OPDSL_CONVERTER

#endif
#if defined(__gfx942__) || defined(__gfx950__) || defined(__gfx1200__) || defined(__gfx1201__)

using Floats = f32 __attribute__((ext_vector_type(2)));

// What AMD's instructions do beyond a format's range depends on a mode, so they never get such a value.
OPDSL_DEVICE f32 limited(f32 x, f32 highest) {
#if defined(__gfx942__) || __clang_major__ < 20
    return x != x ? x : __builtin_amdgcn_fmed3f(x, -highest, highest);
#else
    return __builtin_elementwise_minimum(__builtin_elementwise_maximum(x, -highest), highest);
#endif
}

// The same instructions mean the fnuz formats on gfx942, and OCP's on later GPUs.
template <class T>
struct NativeFp8 {
    static constexpr bool narrows = true, widens = true;
    OPDSL_DEVICE static u32 narrow_in_range(f32 first, f32 second) {
        // The last two operands say where the result goes. Passing one that is at hand saves clearing a register.
        const int old = bit_cast<int>(first);
        if constexpr (T::mantissa == 3) return u16(__builtin_amdgcn_cvt_pk_fp8_f32(first, second, old, false));
        else return u16(__builtin_amdgcn_cvt_pk_bf8_f32(first, second, old, false));
    }
    OPDSL_DEVICE static u32 narrow(f32 first, f32 second) {
        return narrow_in_range(limited(first, T::highest), limited(second, T::highest));
    }
    OPDSL_DEVICE static Pair<f32> widen(u32 bits) {
        const Floats values = T::mantissa == 3 ? __builtin_amdgcn_cvt_pk_f32_fp8(bits, false)
                                               : __builtin_amdgcn_cvt_pk_f32_bf8(bits, false);
        return {values.x, values.y};
    }
};

#if defined(__gfx942__)

// An OCP format has the codes that its fnuz sibling gives to half the magnitude, and NaN for its highest.
template <class T, class Sibling>
struct ThroughSibling {
    static constexpr bool narrows = true, widens = false;
    OPDSL_DEVICE static f32 halved(f32 x) {
        return x != x ? Sibling::highest : __builtin_fminf(__builtin_fabsf(x) * 0.5f, T::highest / 2);
    }
    OPDSL_DEVICE static u32 narrow(f32 first, f32 second) {
        constexpr u32 top_bytes = 0x0703;
        const u32 signs = __builtin_amdgcn_perm(bit_cast<u32>(second), bit_cast<u32>(first), top_bytes) & 0x8080;
        return NativeFp8<Sibling>::narrow_in_range(halved(first), halved(second)) | signs;
    }
};

template <> struct Converter<f8e4m3fnuz> : NativeFp8<f8e4m3fnuz> {};
template <> struct Converter<f8e5m2fnuz> : NativeFp8<f8e5m2fnuz> {};
template <> struct Converter<f8e4m3fn> : ThroughSibling<f8e4m3fn, f8e4m3fnuz> {};
template <> struct Converter<f8e5m2> : ThroughSibling<f8e5m2, f8e5m2fnuz> {};

#else

template <> struct Converter<f8e4m3fn> : NativeFp8<f8e4m3fn> {};
template <> struct Converter<f8e5m2> : NativeFp8<f8e5m2> {};

#endif
#endif
#if defined(__gfx950__)

template <>
struct Converter<bf16> {
    static constexpr bool narrows = true, widens = false;
    OPDSL_DEVICE static u32 narrow(f32 first, f32 second) {
        using Halves = __bf16 __attribute__((ext_vector_type(2)));
        return bit_cast<u32>(__builtin_convertvector(Floats{first, second}, Halves));
    }
};

// Unlike the instructions, and like the other converters, this gives each value a byte.
template <>
struct Converter<f4e2m1fn> {
    static constexpr bool narrows = true, widens = true;
    OPDSL_DEVICE static u32 narrow_one(f32 x) {
        const f32 number = __builtin_amdgcn_fmed3f(x == x ? x : 0.0f, -6.0f, 6.0f);
        return u8(__builtin_amdgcn_cvt_scalef32_pk_fp4_f32(bit_cast<u32>(number), number, 0.0f, 1.0f, 0));
    }
    OPDSL_DEVICE static f32 widen_one(u32 bits) {
        return __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(bits, 1.0f, 0)[0];
    }
    OPDSL_DEVICE static u32 narrow(f32 first, f32 second) { return narrow_one(first) | narrow_one(second) << 8; }
    OPDSL_DEVICE static Pair<f32> widen(u32 bits) { return {widen_one(bits), widen_one(bits >> 8)}; }
};

#endif

}  // namespace detail
}  // namespace opdsl
