// opdsl's dtypes as they are stored.
// It includes nothing, so it serves run-time compilers too, and costs no build time.
#pragma once

#if defined(__HIP__)
#define OPDSL_DEVICE __attribute__((device)) inline __attribute__((always_inline))
#elif defined(__CUDACC__)
#define OPDSL_DEVICE __device__ __forceinline__
#elif defined(OPDSL_VECTORIZE)
#define OPDSL_DEVICE inline __attribute__((always_inline))
#else
#define OPDSL_DEVICE inline
#endif

// Set for loops that a CPU's compiler is to vectorise, and in which it fuses nothing.
#ifndef OPDSL_VECTORIZE
#define OPDSL_VECTORIZE 0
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

// No tensor has these two. The first keeps its four bits in the low half.
struct f4e2m1fn { u8 bits; };
struct f8e8m0fnu { u8 bits; };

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

}  // namespace opdsl
