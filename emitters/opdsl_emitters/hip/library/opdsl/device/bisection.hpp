// `cutoff` on a row that is in the registers of its team. Each round weighs the elements from a pivot up, and
// moves one end of the range that holds the answer to the nearest element on the far side of that.
#pragma once

#include "selection.hpp"

namespace opdsl {

template <class T, class W> struct Weighted { T value; W weight, total; };

// The values in a row that its keys do not show.
constexpr u32 has_any_nan = 1, has_plus_zero = 2, has_minus_zero = 4;

// A cut is the largest element that will do, or else the least of all.
OPDSL_DEVICE bool cuts_at_minus_zero(u32 found, bool is_reached) {
    return is_reached ? !(found & has_plus_zero) : found & has_minus_zero;
}

template <class T, class W>
class Bisection {
public:
    using K = Key<T>;

    // Each round gets the same terms. The first overwrites those that are missing or NaN, to lie below any pivot.
    template <bool IsFirst, int Count, class M>
    OPDSL_DEVICE void add(Weighted<T, W> (&terms)[Count], [[maybe_unused]] M mask) {
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            T& value = terms[i].value;
            const bool is_above = (!IsFirst || mask.has(i)) && value >= pivot;
            if (is_above) mass = opdsl::add(mass, terms[i].weight), above = lesser(above, value);
            if constexpr (IsFirst) {
                total = terms[0].total;
                if (mask.has(i)) note(value);
                value = is_above ? value : bottom();
            }
            if (IsFirst || !is_above) below = greater(below, value);
        }
    }

    template <bool IsFirst, class G>
    OPDSL_DEVICE void share(G& team) {
        if constexpr (IsFirst) total = team.template reduce<Choosing<W, true>>(total);
        // A NaN among the weights counts as enough, so that more elements never weigh less.
        const bool is_enough = !(team.template reduce<Adding<W>>(mass) < total) && !isnan(total);
        const auto greatest = [&](K key) { return team.template reduce<Choosing<K, true>>(key); };
        if constexpr (IsFirst) {
            found = team.template reduce<Joining>(found);
            low = ~greatest(~key_of_number(above)), high = greatest(key_of_number(below));
            is_reached = is_enough && low <= high;
            if (!is_reached) high = low = found & has_any_nan ? ~K(0) : low;
        } else {
            const K nearest = greatest(is_enough ? ~key_of_number(above) : key_of_number(below));
            if (low < high && is_enough) low = ~nearest;
            else if (low < high) high = nearest;
        }
        pivot = value_of<T>(high - (high - low) / 2);
        mass = 0, above = Choosing<T, false>::identity(), below = bottom();
    }

    OPDSL_DEVICE bool is_zero_negative() const { return cuts_at_minus_zero(found, is_reached); }

    K low = 0, high = 0;  // The keys of two elements.

private:
    struct Joining {
        OPDSL_DEVICE static u32 identity() { return 0; }
        OPDSL_DEVICE static u32 combine(u32 a, u32 b) { return a | b; }
    };

    OPDSL_DEVICE static T bottom() { return Choosing<T, true>::identity(); }

    OPDSL_DEVICE void note([[maybe_unused]] T value) {
        if constexpr (is_float<T>) {
            const K bits = bit_cast<K>(value);
            found |= isnan(value) * has_any_nan | (bits == 0) * has_plus_zero | (bits == top_bit<T>) * has_minus_zero;
        }
    }

    // They meet no NaN, and so need not take AMD's several instructions for `min` and `max`.
    OPDSL_DEVICE static T lesser(T a, T b) {
        if constexpr (is_float<T>) return libm::fmin(a, b);
        else return min(a, b);
    }
    OPDSL_DEVICE static T greater(T a, T b) {
        if constexpr (is_float<T>) return libm::fmax(a, b);
        else return max(a, b);
    }

    T pivot = bottom();
    T above = Choosing<T, false>::identity(), below = bottom();  // The nearest to it.
    W mass = 0, total = Choosing<W, true>::identity();
    u32 found = 0;
    bool is_reached = false;  // Whether the whole row weighs enough.
};

}  // namespace opdsl
