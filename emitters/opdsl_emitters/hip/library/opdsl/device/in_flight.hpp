// The registers of a load, from its start until its use. `IsZero` says that they must hold zeros if it is skipped.
#pragma once

#include "memory.hpp"

namespace opdsl {

// Zeros cost AMD an instruction for each register, so there they keep what they hold if they may. The simulated
// GPU then fills them with NaNs and large numbers, which show in any result that depends on them.
template <bool IsZero, class T>
OPDSL_DEVICE void blank(T& registers) {
    registers = {};
#if defined(__AMDGCN__) || defined(OPDSL_PLATFORM)
    if constexpr (!IsZero && sizeof(T) % 4 == 0) {
        struct { u32 words[sizeof(T) / 4]; } any;
        OPDSL_UNROLL
        for (u32& word : any.words) {
#if defined(__AMDGCN__)
            asm volatile("" : "=v"(word));
#else
            word = 0x7fc17b7b;
#endif
        }
        registers = bit_cast<T>(any);
    }
#endif
}

// Has an offset worked out here, before loads are under way. AMD's instruction for that adds 64 bits, and clang
// takes any register for the upper half, for whose load it may then wait.
template <class Word>
OPDSL_DEVICE void settle([[maybe_unused]] Word offset) {
#if defined(__AMDGCN__)
    if constexpr (sizeof(Word) == 4) asm volatile("" ::"v"(offset));
#endif
}

// If clang saw the words of a vector apart, it would copy them within the branch around their load, and so wait
// for each load before it started the next.
#if defined(__AMDGCN__)
template <class Vector> constexpr bool flies_whole = Vector::bytes >= 8;
#else
template <class Vector> constexpr bool flies_whole = false;
#endif

// A vector that is in `held` once it has landed.
template <class Vector, bool = flies_whole<Vector>>
struct InFlight {
    template <bool IsZero> OPDSL_DEVICE void prepare(Vector& held) { blank<IsZero>(held); }
    template <bool IsAligned> OPDSL_DEVICE void take_off(Vector& held, const char* at) {
        held.template load<IsAligned>(at);
    }
    OPDSL_DEVICE void land(Vector&) const {}
};

#if defined(__AMDGCN__)
template <class Vector>
struct InFlight<Vector, true> {
    typename Register<Vector::bytes>::Type pieces[Vector::count];

    template <bool IsZero>
    OPDSL_DEVICE void prepare(Vector& held) {
        held = {};
        OPDSL_UNROLL
        for (auto& piece : pieces) {
            piece = 0;
            if constexpr (IsZero) asm volatile("" : "+v"(piece));
            else asm volatile("" : "=v"(piece));
        }
    }

    template <bool IsAligned>
    OPDSL_DEVICE void take_off(Vector&, const char* at) {
        OPDSL_UNROLL
        for (int i = 0; i < Vector::count; ++i)
            pieces[i] = ((const Global<Stored<Vector::bytes, IsAligned>>*)at)[i].bits;
    }

    // It waits here, on every path. Within a chunk's own branch, it would wait for the last chunk's store too.
    OPDSL_DEVICE void land(Vector& held) const {
        OPDSL_UNROLL
        for (int i = 0; i < Vector::count; ++i) {
            asm volatile("" ::"v"(pieces[i]));
            held.at[i] = bit_cast<Piece<Vector::bytes>>(pieces[i]);
        }
    }
};
#endif

}  // namespace opdsl
