// Reductions of dense blocks, on the compiler's own vector types.
#pragma once

#include "elements.hpp"

namespace opdsl::cpu {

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

// Each reducer has an `Element`, its `identity`, and `combine` for two vectors or two elements.

template <class T>
struct Sum {
    using Element = Wrapping<T>;
    static constexpr Element identity = 0;
    template <class V> OPDSL_DEVICE static V combine(V a, V b) { return a + b; }
};

template <class T>
struct Product {
    using Element = Wrapping<T>;
    static constexpr Element identity = 1;
    template <class V> OPDSL_DEVICE static V combine(V a, V b) { return a * b; }
};

template <class T, bool IsMax>
struct Extreme {
    using Element = Choose<same<T, b8>, u8, T>;
    static constexpr Element identity = [] {
        if constexpr (is_float<T>) return T(IsMax ? -__builtin_inf() : __builtin_inf());
        else if constexpr (same<T, b8>) return u8(!IsMax);
        else return IsMax ? lowest_integer<T> : highest_integer<T>;
    }();

    template <class V>
    OPDSL_DEVICE static V combine(V a, V b) {
        const V one = (IsMax ? a > b : a < b) ? a : b;
        if constexpr (is_float<T>) {
            // The two differ only for a NaN, which their union keeps, and for zeros of both signs.
            using Bits = Choose<sizeof(V) == sizeof(T), Key<T>, Vector<Key<T>, sizeof(V) / sizeof(T)>>;
            const Bits x = bit_cast<Bits>(one), y = bit_cast<Bits>(V((IsMax ? b > a : b < a) ? b : a));
            return bit_cast<V>(IsMax ? (x | y) ^ ((x ^ y) & lowest_integer<Key<T>>) : x | y);
        } else {
            return one;
        }
    }
};
template <class T> using Max = Extreme<T, true>;
template <class T> using Min = Extreme<T, false>;

// The terms are its own elements, or bf16, which it widens as it reads them.
template <class Reducer, class Term>
struct Folder {
    using T = typename Reducer::Element;
    static constexpr int lanes = vector_bytes / sizeof(T);
    using V = Vector<T, lanes>;

    template <class Piece> struct __attribute__((packed, may_alias)) Unaligned {
        Piece piece;
    };

    template <class Piece>
    OPDSL_DEVICE static Piece load(const T* from) {
        return reinterpret_cast<const Unaligned<Piece>*>(from)->piece;
    }

    template <class Piece>
    OPDSL_DEVICE static Piece load(const bf16* from) {
        if constexpr (same<Piece, T>) return widen(*from);
        else return widened<>(reinterpret_cast<const Unaligned<Vector<u16, lanes>>*>(from)->piece);
    }

    // Lane by lane, since gcc converts a whole vector in two halves.
    template <int... Lanes>
    OPDSL_DEVICE static V widened(Vector<u16, lanes> bits) {
        if constexpr (sizeof...(Lanes) < lanes) return widened<Lanes..., sizeof...(Lanes)>(bits);
        else return bit_cast<V>(Vector<u32, lanes>{bits[Lanes]...} << 16);
    }

    // It gathers the numbers of half the lanes in `Low`, and then combines the two halves.
    template <int Lanes, int... Low>
    OPDSL_DEVICE static T across(Vector<T, Lanes> whole) {
        using Half = Vector<T, Lanes / 2>;
        if constexpr (Lanes == 2) return Reducer::combine(T(whole[0]), T(whole[1]));
        else if constexpr (sizeof...(Low) < Lanes / 2) return across<Lanes, Low..., sizeof...(Low)>(whole);
        else return across<Lanes / 2>(Reducer::combine(Half{whole[Low]...}, Half{whole[Low + Lanes / 2]...}));
    }

    // Four running vectors hide the latency of each step.
    OPDSL_DEVICE static T row(const Term* terms, i64 length) {
        T total = Reducer::identity;
        i64 at = 0;
        if (length >= lanes) {
            V a = load<V>(terms);
            at = lanes;
            if (length >= 4 * lanes) {
                V b = load<V>(terms + lanes), c = load<V>(terms + 2 * lanes), d = load<V>(terms + 3 * lanes);
                for (at = 4 * lanes; at + 4 * lanes <= length; at += 4 * lanes) {
                    a = Reducer::combine(a, load<V>(terms + at));
                    b = Reducer::combine(b, load<V>(terms + at + lanes));
                    c = Reducer::combine(c, load<V>(terms + at + 2 * lanes));
                    d = Reducer::combine(d, load<V>(terms + at + 3 * lanes));
                }
                a = Reducer::combine(Reducer::combine(a, b), Reducer::combine(c, d));
            }
            for (; at + lanes <= length; at += lanes) a = Reducer::combine(a, load<V>(terms + at));
            total = Reducer::combine(total, across<lanes>(a));
        }
        for (; at < length; ++at) total = Reducer::combine(total, load<T>(terms + at));
        return total;
    }

    // Takes `Count` pieces, side by side, down their columns.
    template <class Piece, int Count>
    OPDSL_DEVICE static void columns(const Term* terms, Block block, T* results, bool is_first) {
        constexpr int width = sizeof(Piece) / sizeof(T);
        Piece totals[Count];
        for (int p = 0; p < Count; ++p)
            totals[p] = is_first ? Piece(Piece{} + Reducer::identity) : load<Piece>(results + p * width);
        for (i64 at = 0; at < block.length; ++at, terms += block.inner) {
            for (int p = 0; p < Count; ++p)
                totals[p] = Reducer::combine(totals[p], load<Piece>(terms + p * width));
        }
        for (int p = 0; p < Count; ++p)
            reinterpret_cast<Unaligned<Piece>*>(results + p * width)->piece = totals[p];
    }

    static void fold(const char* from, Block block, char* to, bool is_first) {
        const Term* terms = reinterpret_cast<const Term*>(from);
        T* results = reinterpret_cast<T*>(to);
        for (i64 o = 0; o < block.outer; ++o, terms += block.length * block.inner, results += block.inner) {
            if (block.inner == 1) {
                const T total = row(terms, block.length);
                *results = is_first ? total : Reducer::combine(*results, total);
                continue;
            }
            i64 at = 0;
            for (; at + 4 * lanes <= block.inner; at += 4 * lanes)
                columns<V, 4>(terms + at, block, results + at, is_first);
            for (; at + lanes <= block.inner; at += lanes)
                columns<V, 1>(terms + at, block, results + at, is_first);
            for (; at < block.inner; ++at) columns<T, 1>(terms + at, block, results + at, is_first);
        }
    }
};

template <class Reducer, class Term = typename Reducer::Element>
constexpr Fold fold = Folder<Reducer, Term>::fold;

// An extreme of 16-bit floats compares them as integers, and widens only what it finds.
template <class Term, bool IsMax>
void fold_narrow(const char* from, Block block, char* to, bool is_first) {
    constexpr i16 infinite = same<Term, f16> ? 0x7c00 : 0x7f80, flip = IsMax ? 0 : -0x8000;
    constexpr i64 most = 256;
    const auto in_order = [](i16 bits) { return i16(bits ^ (bits >> 15 & 0x7fff)); };
    const auto key = [&](i16 bits) {
        return i16(bits & 0x7fff) > infinite ? i16(0x7fff) : in_order(bits ^ flip);
    };
    const i16* terms = reinterpret_cast<const i16*>(from);
    f32* results = reinterpret_cast<f32*>(to);
    for (i64 o = 0; o < block.outer; ++o, terms += block.length * block.inner, results += block.inner) {
        for (i64 first = 0; first < block.inner; first += most) {
            const i64 count = min(most, block.inner - first);
            i16 best[most];
            for (i64 at = 0; at < count; ++at) best[at] = key(terms[first + at]);
            if (block.inner == 1) {
                i16 found = best[0];
                for (i64 at = 0; at < block.length; ++at)
                    found = key(terms[at]) > found ? key(terms[at]) : found;
                best[0] = found;
            }
            for (i64 line = 1; block.inner > 1 && line < block.length; ++line) {
                OPDSL_EACH for (i64 at = 0; at < count; ++at) {
                    const i16 next = key(terms[line * block.inner + first + at]);
                    best[at] = next > best[at] ? next : best[at];
                }
            }
            OPDSL_EACH for (i64 at = 0; at < count; ++at) {
                const f32 found = widen(Term{u16(in_order(best[at]) ^ flip)});
                results[first + at] =
                    is_first ? found : Extreme<f32, IsMax>::combine(results[first + at], found);
            }
        }
    }
}

// For an extreme that only tells whether a row is constant. Where the first terms differ, it is infinite.
template <class T, bool IsMax, class Term = T>
void fold_bound(const char* from, Block block, char* to, bool is_first) {
    const Term* terms = reinterpret_cast<const Term*>(from);
    T* results = reinterpret_cast<T*>(to);
    for (i64 o = 0; o < block.outer; ++o, terms += block.length * block.inner, results += block.inner) {
        const Each<Term> term(reinterpret_cast<const char*>(terms));
        int is_open = block.length < 4;
        for (i64 at = 0, apart = block.inner; block.length >= 4 && at < apart; ++at)
            is_open |= (term[at] == term[at + apart]) & (term[at + 2 * apart] == term[at + 3 * apart]);
        for (i64 at = 0; !is_open && at < block.inner; ++at) results[at] = Extreme<T, !IsMax>::identity;
        if (!is_open) continue;
        const Block rest = {1, block.length, block.inner};
        fold<Extreme<T, IsMax>, Term>(reinterpret_cast<const char*>(terms), rest,
                                      reinterpret_cast<char*>(results), is_first);
    }
}

}  // namespace opdsl::cpu
