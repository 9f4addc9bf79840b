// `cutoff`, by histograms of the weights. Each narrows a range of keys that holds the answer.
//
// The answer is mostly among a row's largest elements, so the first sweep only lists those above a bar that a
// sample suggests, and the histograms are of that list. If it overflows or weighs too little, a second sweep
// weighs the whole row, and later ones what is left in the range, until that fits in the list. The sums are
// exact, so the answer does not depend on the way through these. A short row takes `bisection.hpp` instead, whose
// sums round. The parts of a split row make no guess, and pool their bins after each sweep.
#pragma once

#include "bisection.hpp"
#include "histogram.hpp"

namespace opdsl {

template <class T, class W>
struct Cutoff {
    using Term = Weighted<T, W>;
    using K = Key<T>;
    template <bool> static constexpr int rounds = 0;
    T value = 0;

    template <class G>
    OPDSL_DEVICE void open(G& team, char* memory, int row_batches) {
        histogram.open(team, memory + team.row * team.size * cutoff_bytes);
        batches = row_batches;
        fit_bins();
        empty_list(team);
    }

    template <int Round, bool, int Count, class M>
    OPDSL_DEVICE void add(Term (&terms)[Count], M mask) {
        if constexpr (Round >= bisecting) {
            bisection.template add<Round == bisecting>(terms, mask);
        } else if constexpr (Round == sampling) {
            total = terms[0].total;
            OPDSL_UNROLL
            for (int i = 0; i < Count; ++i)
                bar = mask.has(i) && f32(terms[i].value) > bar ? f32(terms[i].value) : bar;
        } else if constexpr (Round == 0) {
            const auto is_above = [&](const Term& term) { return f32(term.value) > bar; };
            for_each_passing(terms, mask, is_above,
                             [&](const Term& term, int) { note_zero(term.value), list(term); });
        } else if (wants_all) {
            weigh_all(terms, mask);
        } else {
            const T least = value_of<T>(low), most = value_of<T>(high);
            const auto is_inside = [&](const Term& term) {
                return (term.value >= least) & (term.value <= most);
            };
            for_each_passing(terms, mask, is_inside, [&](const Term& term, int) {
                if constexpr (Round != pooling) list(term);
                weigh(element_of(term));
            });
        }
    }

    template <int Round, bool, int Rows, class G, class F>
    OPDSL_DEVICE static void share(G& team, F only) {
        static_assert(Rows == 1);
        Cutoff& row = only(0);
        if constexpr (Round >= bisecting) {
            row.bisection.template share<Round == bisecting>(team);
            row.low = row.bisection.low, row.high = row.bisection.high;
            row.is_zero_negative = row.bisection.is_zero_negative();
        } else if constexpr (Round == sampling) {
            row.share_total(team), row.set_bar(team), row.wants_all = false;
        } else {
            row.template settle<Round == 0>(team);
        }
    }

    OPDSL_DEVICE bool asks_again() const { return low < high; }

    template <class G>
    OPDSL_DEVICE void share_total(G& team) {
        total = team.template reduce<Choosing<W, true>>(total);
        goal = Units<W>(total, team.size).of_total(total);
    }

    // These three are for a split row. Its parts end a sweep with `give`, and the next launch has their sum.
    OPDSL_DEVICE void merge(const Cutoff& other) { total = max(total, other.total); }

    template <class G>
    OPDSL_DEVICE void give(G& team, const Pool& pool) {
        team.sync(), histogram.add_to(pool), flag_zeros();
        const Findings all = team.template reduce<Findings>(seen);
        if (team.lane > 0 || !pool.exists) return;
        write_state(pool.findings(pool.part), all);
        if (pool.part == 0) write_state(pool.progress(), Progress{low, high, goal, wants_all, is_zero_negative});
    }

    template <class G>
    OPDSL_DEVICE void take(G& team, const Pool& pool) {
        if (pool.exists) {
            const auto before = read_state<Progress>(pool.progress());
            histogram.take(pool);
            OPDSL_ROLLED
            for (int part = team.lane; part < pool.parts; part += team.size)
                seen = Findings::combine(seen, read_state<Findings>(pool.findings(part)));
            low = before.low, high = before.high, goal = before.goal, fit_bins();
            wants_all = before.wants_all, is_zero_negative = before.is_zero_negative;
        }
        const Findings all = search(team, /*sees_zeros=*/wants_all);
        all.is_reached() ? narrow(all) : conclude(all);
        wants_all = false;
    }

    OPDSL_DEVICE void close(bool is_empty) {
        value = is_empty ? Choosing<T, false>::identity() : value_of<T>(low);
        if constexpr (is_float<T>) value = value == 0 && is_zero_negative ? -value : value;
    }

private:
    using Element = Both<K, W>;
    static constexpr int listed_per_lane = cutoff_list_bytes / sizeof(Element);
    static constexpr Signed<K> lowest_bits = lowest_integer<Signed<K>>;
    static constexpr u32 has_overflowed = 2 * has_minus_zero;

    // What a round has found.
    struct Findings {
        u64 above = 0;
        K lowest = ~K(0), highest = 0;
        u32 bin = ~0u, flags = 0;

        OPDSL_DEVICE bool is_reached() const { return bin != ~0u; }
        OPDSL_DEVICE static Findings identity() { return {}; }
        OPDSL_DEVICE static Findings combine(const Findings& a, const Findings& b) {
            return {a.above | b.above, min(a.lowest, b.lowest), max(a.highest, b.highest), a.bin & b.bin,
                    a.flags | b.flags};
        }
    };

    // What the rounds before a pool's have settled.
    struct Progress {
        K low, high;
        u64 goal;
        u32 wants_all, is_zero_negative;
    };
    static_assert(sizeof(Findings) <= findings_bytes && sizeof(Progress) <= findings_bytes);

    // Aims to fill two thirds of the list. Each wave finds the value that the right share of its members have
    // exceeded, and the team takes the mean of those.
    template <class G>
    OPDSL_DEVICE void set_bar(G& team) {
        const f32 aim = 0.69f * listed_per_lane, none = -infinity<f32>();
        f32 own = bar;
        OPDSL_ROLLED
        for (f32 left = f32(team.per_wave()) * aim; left > 0; left -= aim + f32(batches)) {
            const f32 best = team.template reduce_in_wave<Choosing<f32, true>>(own);
            bar = best > none ? best : bar, own = own < best ? own : none;
        }
        bar = team.template reduce<Adding<f32>>(bar) / f32(team.size);
    }

    OPDSL_DEVICE u32 capacity() const { return listed_per_lane * histogram.team_size(); }
    OPDSL_DEVICE u32& listed() const { return *reinterpret_cast<u32*>(histogram.end()); }
    OPDSL_DEVICE Element* elements() const { return reinterpret_cast<Element*>(histogram.end() + 8); }
    OPDSL_DEVICE static Element element_of(const Term& term) { return {key_of_number(term.value), term.weight}; }

    OPDSL_DEVICE void list(const Term& term) {
        if (seen.flags & has_overflowed) return;
        const u32 slot = add_shared(&listed(), 1);
        if (slot < capacity()) elements()[slot] = element_of(term);
        else seen.flags |= has_overflowed;
    }

    template <class G>
    OPDSL_DEVICE void empty_list(G& team) const {
        if (team.lane == 0) listed() = 0;
        team.sync();
    }

    OPDSL_DEVICE void fit_bins() {
        const u32 upper = u32(u64(high - low) >> 32), lower = u32(high - low);
        shift = max(0, (upper ? 64 - leading_zeros(upper) : 32 - leading_zeros(lower)) - histogram.index_bits());
    }

    // The highest keys come first.
    OPDSL_DEVICE u32 note(K key) {
        seen.lowest = min(seen.lowest, key), seen.highest = max(seen.highest, key);
        return u32((high - key) >> shift);
    }

    OPDSL_DEVICE Units<W> units() const { return {total, histogram.team_size()}; }
    OPDSL_DEVICE void weigh(const Element& element) {
        histogram.add(note(element.first), units().of(element.second));
    }

    OPDSL_DEVICE void note_zero([[maybe_unused]] T term) {
        if constexpr (is_float<T>) {
            const K bits = bit_cast<K>(term);
            least_bits = min(least_bits, bits), least_signed = min(least_signed, Signed<K>(bits));
        }
    }

    OPDSL_DEVICE void flag_zeros() {
        seen.flags |= (least_bits == 0) * has_plus_zero | (least_signed == lowest_bits) * has_minus_zero;
    }

    template <int Count, class M>
    OPDSL_DEVICE void weigh_all(const Term (&terms)[Count], M mask) {
        bool is_plain = true, is_constant = true;
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i) {
            const bool is_number = !isnan(terms[i].value), is_small = units().is_small(terms[i].weight);
            is_plain &= mask.has(i) & is_number & is_small;
            is_constant &= terms[i].value == terms[0].value;
            if (mask.has(i)) note_zero(terms[i].value);
        }
        if (!is_plain) {
            return for_each_passing(terms, mask, [](const Term&) { return true; }, [&](const Term& term, int) {
                if (isnan(term.value)) seen.flags |= has_any_nan;
                else weigh(element_of(term));
            });
        }
        u32 bins[Count], amounts[Count];
        OPDSL_UNROLL
        for (int i = 0; i < Count; ++i)
            bins[i] = note(key_of_number(terms[i].value)), amounts[i] = units().of_small(terms[i].weight);
        if (!is_constant) return histogram.add(bins, amounts);
        // Additions to one bin wait for each other, so a masked stretch of a row makes few.
        u64 sum = 0;
        OPDSL_UNROLL
        for (const u32 amount : amounts) sum += amount;
        histogram.add(bins[0], sum);
    }

    // Ends a sweep, and narrows the range as far as the list allows. Teams that keep in step take part in every
    // round, whether they need it or not.
    template <bool IsGuess, class G>
    OPDSL_DEVICE void settle(G& team) {
        team.sync();
        const u32 count = listed();
        bool has_list = !wants_all && count <= capacity();
        flag_zeros();
        OPDSL_ROLLED
        for (bool is_first = true; is_first || team.any_in_step(has_list && asks_again()); is_first = false) {
            const bool is_weighed = is_first && !IsGuess;
            OPDSL_ROLLED
            for (u32 slot = team.lane; slot < count && has_list && !is_weighed; slot += team.size) {
                const Element element = elements()[slot];
                if (element.first >= low && element.first <= high) weigh(element);
            }
            const Findings all = search(team, /*sees_zeros=*/is_first && (IsGuess || wants_all));
            if (all.is_reached()) narrow(all);
            else if (IsGuess && is_first) has_list = false;
            else if (is_weighed || has_list) conclude(all);
            if (is_first) wants_all = IsGuess && !all.is_reached();
        }
        empty_list(team);
    }

    template <class G>
    OPDSL_DEVICE Findings search(G& team, bool sees_zeros) {
        histogram.search(team, goal, [&](u32 bin, u64 above) { seen.bin = bin, seen.above = above; });
        const Findings all = team.template reduce<Findings>(seen);
        if (sees_zeros) is_zero_negative = cuts_at_minus_zero(all.flags, all.is_reached() || goal == 0);
        seen = {};
        return all;
    }

    OPDSL_DEVICE void narrow(const Findings& found) {
        const K top = high - (K(found.bin) << shift), bottom = top - min(K(top - low), K((K(1) << shift) - 1));
        low = max(bottom, found.lowest), high = min(top, found.highest), goal -= found.above;
        fit_bins();
    }

    // No bin has reached the goal. In the whole row, that means that any number is enough, or that all are not.
    OPDSL_DEVICE void conclude(const Findings& row) {
        const bool has_number = row.lowest <= row.highest;
        if (wants_all) low = goal == 0 && has_number ? row.highest : row.flags & has_any_nan ? ~K(0) : row.lowest;
        high = low;
    }

    Bisection<T, W> bisection;
    Histogram histogram;
    K low = 0, high = ~K(0);
    int shift = 0;  // From a key to its bin.
    W total = Choosing<W, true>::identity();
    u64 goal = 0;  // What is still wanted, after all keys above the range.
    Findings seen;
    int batches;
    f32 bar = -infinity<f32>();
    bool wants_all = true;  // Whether the next sweep weighs the whole row.
    // Of the elements' bits. They show which zeros the row has.
    K least_bits = ~K(0);
    Signed<K> least_signed = 0;
    bool is_zero_negative = false;
};

}  // namespace opdsl
