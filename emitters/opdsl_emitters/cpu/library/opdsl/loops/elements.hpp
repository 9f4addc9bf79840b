// How a loop reads and writes its elements.
#pragma once

#include "../functions.hpp"
#include "../instance.hpp"
#include "../vectors.hpp"

namespace opdsl::cpu {

// Neighbouring elements of a stored type. They move as plain numbers, which compilers vectorise best.
template <class T>
struct Each {
    using Bits = Choose<is_float<T> || is_integer<T>, T, Unsigned<sizeof(T)>>;
    Bits* bits;

    OPDSL_DEVICE explicit Each(const char* data) : bits(reinterpret_cast<Bits*>(const_cast<char*>(data))) {}
    OPDSL_DEVICE Compute<T> operator[](i64 at) const { return widen(bit_cast<T>(bits[at])); }
    OPDSL_DEVICE void set(i64 at, Compute<T> value) const { bits[at] = bit_cast<Bits>(narrow<T>(value)); }
};

// An operand that has one element for a whole run, if `IsSteady`.
template <class T, bool IsSteady>
struct Steady {
    Each<T> each;
    Compute<T> first;

    OPDSL_DEVICE explicit Steady(const char* data) : each(data), first(each[0]) {}
    OPDSL_DEVICE Compute<T> operator[](i64 at) const { return IsSteady ? first : each[at]; }
};

// One value for every element.
template <class T>
struct Same {
    T value;

    OPDSL_DEVICE T operator[](i64) const { return value; }
};

// The selections compare integer keys, which are in the order of the values. NaN has the highest.
template <class T> using Key = Choose<sizeof(T) == 8, i64, i32>;

// -0 is below +0.
template <class T>
OPDSL_DEVICE Key<T> exact_key(T value) {
    if constexpr (is_float<T>) {
        const Key<T> bits = bit_cast<Key<T>>(value), highest = highest_integer<Key<T>>;
        return value != value ? highest : bits ^ ((bits >> (8 * sizeof(T) - 1)) & highest);
    } else {
        return value;
    }
}

template <class T>
OPDSL_DEVICE T from_key(i64 wide) {
    const Key<T> key = Key<T>(wide);
    if constexpr (is_float<T>) return bit_cast<T>(key < 0 ? key ^ highest_integer<Key<T>> : key);
    else return T(key);
}

// In these two, the zeros tie.
template <class T>
OPDSL_DEVICE Key<T> rising_key(T value) {
    if constexpr (is_float<T>) return exact_key(value + T(0));
    else return value;
}

template <class T>
OPDSL_DEVICE Key<T> falling_key(T value) {
    if constexpr (is_float<T>) return exact_key(T(0) - value);
    else return ~Key<T>(value);
}

// The `+=` of a scatter.
template <class T, class Term>
void add_to(i64 count, const Line& totals, const Line& terms) {
    const auto add_one = [](Each<T> total, Each<Term> term, i64 at) {
        if constexpr (same<T, b8>) total.set(at, total[at] | term[at]);
        else if constexpr (same<Term, Compute<T>>) total.set(at, add(total[at], term[at]));
        else total.set(at, widen(narrow<T>(add(Term(total[at]), term[at]))));
    };
    const auto [to, to_stride, offsets] = totals;
    const char* const from = terms.data;
    const i64 from_stride = terms.stride;
    if (!offsets && to_stride == sizeof(T) && from_stride == sizeof(Term)) {
        OPDSL_EACH for (i64 at = 0; at < count; ++at) add_one(Each<T>(to), Each<Term>(from), at);
        return;
    }
    for (i64 at = 0; at < count; ++at) {
        if (const i64 offset = offsets ? offsets[at] : 0; offset != out_of_range)
            add_one(Each<T>(to + (offset + at * to_stride)), Each<Term>(from + at * from_stride), 0);
    }
}

}  // namespace opdsl::cpu
