// Reductions of blocks, on the compiler's own vector types.
#pragma once

#include "elements.hpp"

namespace opdsl::cpu {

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

// A term that is squared as it is read.
template <class Base>
struct Squared {
    Base base;
};

// The terms are its own elements, or bf16, which it widens as it reads them, or the squares of either.
template <class Reducer, class Term>
struct Folder {
    using T = typename Reducer::Element;
    static constexpr int lanes = vector_bytes / sizeof(T);
    using V = Vector<T, lanes>;

    template <class Piece>
    OPDSL_DEVICE static Piece load(const T* from) {
        return reinterpret_cast<const Unaligned<Piece>*>(from)->piece;
    }

    template <class Piece>
    OPDSL_DEVICE static Piece load(const bf16* from) {
        if constexpr (same<Piece, T>) return widen(*from);
        else return widened<>(reinterpret_cast<const Unaligned<Vector<u16, lanes>>*>(from)->piece);
    }

    template <class Piece, class Base>
    OPDSL_DEVICE static Piece load(const Squared<Base>* from) {
        const Piece base = load<Piece>(reinterpret_cast<const Base*>(from));
        return base * base;
    }

    // The terms of two vectors, in any order.
    struct Two {
        V one, other;
    };

    OPDSL_DEVICE static Two load_two(const T* from) { return {load<V>(from), load<V>(from + lanes)}; }

    // Those at even and at odd places stay in their lanes, which takes no shuffle.
    OPDSL_DEVICE static Two load_two(const bf16* from) {
        const auto pairs = reinterpret_cast<const Unaligned<Vector<u32, lanes>>*>(from)->piece;
        return {bit_cast<V>(pairs << 16), bit_cast<V>(pairs & 0xffff0000)};
    }

    template <class Base>
    OPDSL_DEVICE static Two load_two(const Squared<Base>* from) {
        const Two base = load_two(reinterpret_cast<const Base*>(from));
        return {base.one * base.one, base.other * base.other};
    }

    OPDSL_DEVICE static Two combine(const Two& a, const Two& b) {
        return {Reducer::combine(a.one, b.one), Reducer::combine(a.other, b.other)};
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
                Two first = load_two(terms), second = load_two(terms + 2 * lanes);
                for (at = 4 * lanes; at + 4 * lanes <= length; at += 4 * lanes) {
                    first = combine(first, load_two(terms + at));
                    second = combine(second, load_two(terms + at + 2 * lanes));
                }
                first = combine(first, second), a = Reducer::combine(first.one, first.other);
            }
            for (; at + lanes <= length; at += lanes) a = Reducer::combine(a, load<V>(terms + at));
            total = Reducer::combine(total, across<lanes>(a));
        }
        for (; at < length; ++at) total = Reducer::combine(total, load<T>(terms + at));
        return total;
    }

    // Takes `Count` pieces, side by side, down their columns.
    template <class Piece, int Count>
    OPDSL_DEVICE static void columns(const Term* terms, const Block& block, T* results, bool is_first) {
        constexpr int width = sizeof(Piece) / sizeof(T);
        Piece totals[Count];
        for (int p = 0; p < Count; ++p)
            totals[p] = is_first ? Piece(Piece{} + Reducer::identity) : load<Piece>(results + p * width);
        for (i64 at = 0; at < block.length; ++at) {
            for (int p = 0; p < Count; ++p)
                totals[p] = Reducer::combine(totals[p], load<Piece>(terms + block.line(at) + p * width));
        }
        for (int p = 0; p < Count; ++p)
            reinterpret_cast<Unaligned<Piece>*>(results + p * width)->piece = totals[p];
    }

    // Vectors run across rows that are this short.
    template <int Length>
    static void short_rows(const T* terms, i64 count, T* results) {
        OPDSL_EACH for (i64 o = 0; o < count; ++o) {
            T total = Reducer::identity;
            for (int at = 0; at < Length; ++at) total = Reducer::combine(total, terms[o * Length + at]);
            results[o] = total;
        }
    }

    static void fold(const char* from, const Block& block, char* to, bool is_first) {
        const Term* terms = reinterpret_cast<const Term*>(from);
        T* results = reinterpret_cast<T*>(to);
        if constexpr (same<Term, T>) {
            static_assert(longest_short_row == 4);
            switch (is_first && block.inner == 1 && block.apart == block.length ? block.length : 0) {
                case 2: return short_rows<2>(terms, block.outer, results);
                case 3: return short_rows<3>(terms, block.outer, results);
                case 4: return short_rows<4>(terms, block.outer, results);
            }
        }
        for (i64 o = 0; o < block.outer; ++o, terms += block.apart, results += block.inner) {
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

// Some 16-bit floats as integers. Among those three lie their highest, their lowest, and a NaN if they have
// one.
template <class Signed, class Unsigned, bool IsAbsolute>
struct NarrowBounds {
    Signed highest = Signed{} + lowest_integer<i16>;
    Unsigned nearest = Unsigned{} + u16(0xffff), farthest = {};

    OPDSL_DEVICE void take(const u16* terms) {
        constexpr u16 kept = IsAbsolute ? 0x7fff : 0xffff;
        const Unsigned bits = reinterpret_cast<const Unaligned<Unsigned>*>(terms)->piece & kept;
        highest = Signed(bits) > highest ? Signed(bits) : highest;
        nearest = bits < nearest ? bits : nearest, farthest = bits > farthest ? bits : farthest;
    }

    template <class Term, bool IsMax>
    OPDSL_DEVICE Unsigned extreme() const {
        constexpr i16 infinite = same<Term, f16> ? 0x7c00 : 0x7f80;
        const Unsigned positive = Unsigned(highest);
        if constexpr (IsMax && IsAbsolute) return positive;
        else if constexpr (IsMax)
            return farthest > u16(0x8000 | infinite) ? farthest : highest >= 0 ? positive : nearest;
        else return highest > infinite ? positive : farthest >= u16(0x8000) ? farthest : nearest;
    }
};

// The processor's own prefetcher loses track of lines that take turns, as a window's do.
OPDSL_DEVICE void fetch_ahead(const void* at) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<__UINTPTR_TYPE__>(at) + 2048));
}

// An extreme of 16-bit floats, or of their magnitudes, compares integers and widens only what it finds.
template <class Term, bool IsMax, bool IsAbsolute>
void fold_narrow(const char* from, const Block& given, char* to, bool is_first) {
    constexpr i64 lanes = vector_bytes / sizeof(u16), most = 1024;
    using One = NarrowBounds<i16, u16, IsAbsolute>;
    using Several = NarrowBounds<Vector<i16, lanes>, Vector<u16, lanes>, IsAbsolute>;
    const Block block = given;  // No store can change a copy.
    f32* results = reinterpret_cast<f32*>(to);
    u16 found[most];
    i64 held = 0;
    const auto take_columns = [&](const u16* terms, i64 first, auto... bounds) {
        for (i64 at = 0; at < block.length; ++at) {
            const u16* line = terms + first + block.line(at);
            ((fetch_ahead(line), bounds.take(line), line += lanes), ...);
        }
        u16* next = found + held + first;
        const auto keep = [&](auto extremes) {
            __builtin_memcpy(next, &extremes, sizeof extremes), next += lanes;
        };
        (keep(bounds.template extreme<Term, IsMax>()), ...);
    };
    const auto flush = [&] {
        OPDSL_EACH for (i64 at = 0; at < held; ++at) {
            const f32 wide = widen(Term{found[at]});
            results[at] = is_first ? wide : Extreme<f32, IsMax>::combine(results[at], wide);
        }
        results += held, held = 0;
    };
    for (i64 o = 0; o < block.outer; ++o) {
        for (i64 first = 0; first < block.inner; first += most) {
            const u16* const terms = reinterpret_cast<const u16*>(from) + o * block.apart + first;
            const i64 count = min(most, block.inner - first);
            if (held + count > most) flush();
            i64 at = 0;
            if (block.inner == 1) {
                One one;
                for (; at < block.length; ++at) one.take(terms + at);
                found[held] = one.template extreme<Term, IsMax>();
            } else if (count < lanes) {
                for (; at < count; ++at) take_columns(terms, at, One());
            } else {
                for (; at + 4 * lanes <= count; at += 4 * lanes)
                    take_columns(terms, at, Several(), Several(), Several(), Several());
                for (; at < count; at += lanes) take_columns(terms, min(at, count - lanes), Several());
            }
            held += count;
        }
    }
    flush();
}

// For an extreme that only tells whether a row is constant. Where the first terms differ, it is infinite.
template <class T, bool IsMax, class Term = T>
void fold_bound(const char* from, const Block& block, char* to, bool is_first) {
    const Term* terms = reinterpret_cast<const Term*>(from);
    T* results = reinterpret_cast<T*>(to);
    const i64 inner = block.inner;
    for (i64 o = 0; o < block.outer; ++o, terms += block.apart, results += inner) {
        const auto line = [&](i64 at) {
            return Each<Term>(reinterpret_cast<const char*>(terms + block.line(at)));
        };
        int is_open = block.length < 4;
        if (!is_open) {
            const Each<Term> a = line(0), b = line(1), c = line(2), d = line(3);
            for (i64 at = 0; at < inner; ++at) is_open |= int(a[at] == b[at]) & int(c[at] == d[at]);
        }
        if (!is_open) {
            for (i64 at = 0; at < inner; ++at) results[at] = Extreme<T, !IsMax>::identity;
            continue;
        }
        const Block rest = {1, block.length, block.inner, 0, block.lines};
        fold<Extreme<T, IsMax>, Term>(reinterpret_cast<const char*>(terms), rest,
                                      reinterpret_cast<char*>(results), is_first);
    }
}

}  // namespace opdsl::cpu
