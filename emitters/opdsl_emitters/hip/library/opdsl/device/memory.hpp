// The only ways to and from the GPU's memory, and a chunk of stored elements in registers.
#pragma once

#include "platform.hpp"

namespace opdsl {

// What one instruction moves.
template <int Bytes>
struct __attribute__((may_alias, aligned(Bytes))) Piece {
    using Word = Unsigned<(Bytes < 4 ? Bytes : 4)>;
    Word words[Bytes / sizeof(Word)];
};

// `IsAligned` may be false only if the GPU `moves_unaligned_vectors`.
#if defined(OPDSL_TRACING)
// The simulated GPU checks each access, and can count them.
template <int Bytes, bool IsAligned = true> Piece<Bytes> read(const char* at) {
    Piece<Bytes> piece;
    trace_read(at, &piece, Bytes, !IsAligned && moves_unaligned_vectors() ? 1 : Bytes);
    return piece;
}
template <int Bytes, bool IsAligned = true> void write(char* at, Piece<Bytes> piece) {
    trace_write(at, &piece, Bytes, !IsAligned && moves_unaligned_vectors() ? 1 : Bytes);
}
template <class T> void add_atomically(char* at, T value) { trace_addition(at, value, sizeof value); }

#elif defined(__AMDGCN__)
// Without the address space, a pointer that comes in a struct may get the slower flat instructions.
template <class T> using Global = __attribute__((address_space(1))) T;
template <int Bytes> struct Register { typedef u32 Type __attribute__((ext_vector_type(Bytes / 4))); };
template <> struct Register<1> { using Type = u8; };
template <> struct Register<2> { using Type = u16; };
template <> struct Register<4> { using Type = u32; };

template <int Bytes, bool IsAligned>
struct __attribute__((packed, may_alias, aligned(IsAligned ? Bytes : 1))) Stored {
    typename Register<Bytes>::Type bits;
};

template <int Bytes, bool IsAligned = true> OPDSL_DEVICE Piece<Bytes> read(const char* at) {
    const typename Register<Bytes>::Type found = ((const Global<Stored<Bytes, IsAligned>>*)at)->bits;
    return bit_cast<Piece<Bytes>>(found);
}
template <int Bytes, bool IsAligned = true> OPDSL_DEVICE void write(char* at, Piece<Bytes> piece) {
    ((Global<Stored<Bytes, IsAligned>>*)at)->bits = bit_cast<typename Register<Bytes>::Type>(piece);
}
template <class T> OPDSL_DEVICE void add_atomically(char* at, T value) {
    __hip_atomic_fetch_add((Global<T>*)at, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

#else
#if defined(OPDSL_PLATFORM)
// A CPU takes any address, and so must be told where the GPU that it stands for would fault.
template <int Bytes, bool IsAligned> void require_alignment(const char* at) {
    if ((IsAligned || !moves_unaligned_vectors()) && reinterpret_cast<u64>(at) % Bytes) __builtin_trap();
}
template <int Bytes, bool IsAligned = true> Piece<Bytes> read(const char* at) {
    Piece<Bytes> piece;
    require_alignment<Bytes, IsAligned>(at), __builtin_memcpy(&piece, at, Bytes);
    return piece;
}
template <int Bytes, bool IsAligned = true> void write(char* at, Piece<Bytes> piece) {
    require_alignment<Bytes, IsAligned>(at), __builtin_memcpy(at, &piece, Bytes);
}
#else
template <int Bytes, bool = true> OPDSL_DEVICE Piece<Bytes> read(const char* at) {
    return *reinterpret_cast<const Piece<Bytes>*>(at);
}
template <int Bytes, bool = true> OPDSL_DEVICE void write(char* at, Piece<Bytes> piece) {
    *reinterpret_cast<Piece<Bytes>*>(at) = piece;
}
#endif
template <class T> OPDSL_DEVICE void add_atomically([[maybe_unused]] char* at, [[maybe_unused]] T value) {
    using Bits = Unsigned<sizeof(T)>;
#if OPDSL_PTX
    atomicAdd(reinterpret_cast<Bits*>(at), Bits(value));
#elif !defined(__HIP__) && !defined(__CUDACC__)
    __atomic_fetch_add(reinterpret_cast<Bits*>(at), Bits(value), __ATOMIC_RELAXED);
#endif
}
#endif

// Within a branch, NVIDIA's compiler would work out all of an address again for each element.
template <int Bytes, class F> OPDSL_DEVICE Piece<Bytes> read_or_zero(bool exists, F address) {
#if OPDSL_PTX
    const char* const at = address();
    asm volatile("" ::"l"(at));
    return exists ? read<Bytes>(at) : Piece<Bytes>{};
#else
    return exists ? read<Bytes>(address()) : Piece<Bytes>{};
#endif
}

template <class T> OPDSL_DEVICE Compute<T> read_element(const char* at) {
    return widen(bit_cast<T>(read<sizeof(T)>(at)));
}
template <class T> OPDSL_DEVICE void write_element(char* at, T element) {
    write(at, bit_cast<Piece<sizeof(T)>>(element));
}

template <int Bytes> OPDSL_DEVICE Piece<Bytes>& shared_piece(u32 offset) {
    return *reinterpret_cast<Piece<Bytes>*>(shared_memory() + offset);
}

#if OPDSL_PTX
OPDSL_DEVICE u32 shared_address(u32 offset) { return u32(__cvta_generic_to_shared(shared_memory())) + offset; }
#endif

// NVIDIA's instruction adds a distance that all lanes share, if its compiler has not regrouped the sum.
template <int Bytes> OPDSL_DEVICE Piece<Bytes>& piece_near(u32 offset, u32 distance) {
#if OPDSL_PTX
    u32 address = shared_address(offset);
    asm("" : "+r"(address));
    return *static_cast<Piece<Bytes>*>(__cvta_shared_to_generic(address + distance));
#else
    return shared_piece<Bytes>(offset + distance);
#endif
}

// The address of the next element. If NVIDIA's compiler saw the sum, it would work out each address anew, in up
// to eight instructions.
OPDSL_DEVICE char* advanced(char* at, i64 step) {
#if OPDSL_PTX
    asm("add.s64 %0, %0, %1;" : "+l"(at) : "l"(step));
    __builtin_assume(__isGlobal(at));
    return at;
#else
    return at + step;
#endif
}

// NVIDIA has one instruction for this, but its compiler takes three for any other spelling.
template <class Integer>
OPDSL_DEVICE char* moved(char* at, Integer position, Integer stride) {
#if OPDSL_PTX
    if constexpr (sizeof(Integer) == 4) {
        asm("{.reg .s32 low, high; mov.b64 {low, high}, %0; mad.lo.cc.s32 low, %1, %2, low;"
            " madc.hi.s32 high, %1, %2, high; mov.b64 %0, {low, high};}"
            : "+l"(at) : "r"(position), "r"(stride));
        __builtin_assume(__isGlobal(at));
        return at;
    }
#endif
    return at + i64(position) * stride;
}

// Has the cache fetch an address. CDNA has no instruction for that, but more registers to load into.
#if defined(__AMDGCN__)
constexpr bool can_prefetch = false;
#else
constexpr bool can_prefetch = true;
#endif
OPDSL_DEVICE void prefetch([[maybe_unused]] const char* at) {
#if OPDSL_PTX
    asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
#endif
}

// An older clang joins the last assignments of several branches into one to a computed place, and so moves what
// should be registers into scratch memory.
OPDSL_DEVICE void keep_branch_apart() {
#if defined(__AMDGCN__) && __clang_major__ < 22
    asm volatile("");
#endif
}

// Or the compiler would do the work of a branch that is seldom taken on both ways, and then choose.
OPDSL_DEVICE void keep_branch() {
#if OPDSL_PTX || defined(__AMDGCN__)
    asm volatile("");
#endif
}

OPDSL_DEVICE u32 low_bits(const char* at) { return u32(reinterpret_cast<u64>(at)); }

// Of two words, side by side. NVIDIA's compiler would mask and shift them first.
OPDSL_DEVICE u32 low_halves(u32 first, u32 second) {
#if OPDSL_PTX
    return __byte_perm(first, second, 0x5410);
#else
    return (first & 0xffff) | second << 16;
#endif
}

// The widest pieces that make up so many bytes.
template <int Bytes> constexpr int piece_bytes = (Bytes & -Bytes) < 16 ? Bytes & -Bytes : 16;

// Any state, in the widest pieces that its size allows. It must lie at a multiple of its size.
template <class T>
struct Pieces {
    static constexpr int bytes = piece_bytes<sizeof(T)>, count = sizeof(T) / bytes;
    Piece<bytes> at[count];

    template <bool IsAligned = true>
    OPDSL_DEVICE void load(const char* from) {
        OPDSL_UNROLL
        for (int i = 0; i < count; ++i) at[i] = read<bytes, IsAligned>(from + i * bytes);
    }
    template <bool IsAligned = true>
    OPDSL_DEVICE void store(char* to) const {
        OPDSL_UNROLL
        for (int i = 0; i < count; ++i) write<bytes, IsAligned>(to + i * bytes, at[i]);
    }
};

template <class T> OPDSL_DEVICE T read_state(const char* at) {
    Pieces<T> pieces;
    pieces.load(at);
    return bit_cast<T>(pieces);
}
template <class T> OPDSL_DEVICE void write_state(char* at, const T& state) {
    bit_cast<Pieces<T>>(state).store(at);
}

// Between registers and shared memory. For a plain assignment, clang may keep the registers in scratch memory.
template <class T> OPDSL_DEVICE void copy_state(T& to, const T& from) {
#if defined(__AMDGCN__)
    constexpr int bytes = piece_bytes<alignof(T)>;
    using Part = Stored<bytes, true>;
    OPDSL_UNROLL
    for (int i = 0; i < int(sizeof(T)) / bytes; ++i) ((Part*)&to)[i].bits = ((const Part*)&from)[i].bits;
#else
    to = from;
#endif
}

// Neighbouring elements as they lie in memory. Narrow ones stay packed until they are used.
template <class T, int Count>
struct Pack : Pieces<T[Count]> {
    using Base = Pieces<T[Count]>;
    using Word = typename Piece<Base::bytes>::Word;
    using Bits = Unsigned<sizeof(T)>;
    static constexpr int word_count = Count * sizeof(T) / sizeof(Word);
    static constexpr int per_word = sizeof(T) < sizeof(Word) ? sizeof(Word) / sizeof(T) : 1;

    OPDSL_DEVICE Word& word(int number) { return this->at[number / per_piece].words[number % per_piece]; }
    OPDSL_DEVICE Word word(int number) const { return this->at[number / per_piece].words[number % per_piece]; }

    OPDSL_DEVICE T element(int i) const {
        if constexpr (sizeof(T) == 8) return bit_cast<T>(u64(word(2 * i + 1)) << 32 | word(2 * i));
        else return bit_cast<T>(Bits(word(i / per_word) >> shift(i)));
    }

    OPDSL_DEVICE Compute<T> value(int i) const {
        if constexpr (sizeof(T) == 1 && per_word > 1 && is_float<Compute<T>>) {
            const auto pair = widen_pair<T>(word(i / per_word) >> shift(i & ~1));
            return i % 2 ? pair.second : pair.first;
        } else {
            return widen(element(i));
        }
    }

    // Fills it with its first element.
    OPDSL_DEVICE void repeat_first() {
        const Word first = Word(Word(Bits(word(0))) * Word(Word(~Word(0)) / Word(Bits(~Bits(0)))));
        OPDSL_UNROLL
        for (int i = 0; i < word_count; ++i) word(i) = sizeof(T) == 8 ? word(i % 2) : first;
    }
    OPDSL_DEVICE void load_first(const char* from) {
        const Piece<sizeof(T)> first = read<sizeof(T)>(from);
        word(0) = first.words[0];
        if constexpr (sizeof(T) == 8) word(1) = first.words[1];
    }

    // `bits(i)` gives each element.
    template <class F>
    OPDSL_DEVICE static Pack of_bits(F bits) {
        Pack pack = {};
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            if constexpr (sizeof(T) < 8) pack.word(i / per_word) |= Word(Word(bits(i)) << shift(i));
            else pack.word(2 * i) = u32(bits(i)), pack.word(2 * i + 1) = u32(bits(i) >> 32);
        }
        return pack;
    }

    // `value(i)` gives each element, yet to be rounded.
    template <class F>
    OPDSL_DEVICE static Pack of(F value) {
        if constexpr (per_word == 1) {
            return of_bits([&](int i) { return bit_cast<Bits>(narrow<T>(value(i))); });
        } else {
            Pack pack = {};
            OPDSL_UNROLL
            for (int i = 0; i < Count; i += 2)
                pack.word(i / per_word) |= Word(narrow_pair<T>(value(i), value(i + 1)) << shift(i));
            return pack;
        }
    }

private:
    static constexpr int per_piece = Base::bytes / sizeof(Word);

    OPDSL_DEVICE static int shift(int i) { return i % per_word * 8 * sizeof(T); }
};

}  // namespace opdsl
