// The compiler's own vector types, which it maps to any processor's instructions.
#pragma once

// Before a loop whose iterations do not depend on each other.
#if defined(__clang__)
#define OPDSL_EACH _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define OPDSL_EACH _Pragma("GCC ivdep")
#endif

namespace opdsl {

#if defined(__AVX__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

template <class T, int Lanes>
struct VectorOf {
    typedef T Type __attribute__((vector_size(sizeof(T) * Lanes)));
};
template <class T, int Lanes> using Vector = typename VectorOf<T, Lanes>::Type;

template <class Piece> struct __attribute__((packed, may_alias)) Unaligned {
    Piece piece;
};

}  // namespace opdsl
