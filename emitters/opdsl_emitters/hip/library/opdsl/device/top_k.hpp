// `argtopk` of one row, in the way that the host has chosen.
#pragma once

#include "ranks.hpp"
#include "rounds.hpp"
#include "sieve.hpp"

namespace opdsl {

template <bool Value> struct IsOneBatch { static constexpr bool value = Value; };

template <class S, class K, class G, class P>
class TopK {
    using T = typename S::Selected;
    using Word = typename K::Word;
    using Term = Both<T, i64>;
    using Entry = Candidate<Key<T>, Word>;

    const typename K::Arguments& arguments;
    const Geometry<Word>& geometry;
    G& team;
    const P row;
    const Word unit;

public:
    OPDSL_DEVICE TopK(const typename K::Arguments& given, G& members, const P& place, Word number)
        : arguments(given), geometry(given.geometry), team(members), row(place), unit(number) {}

    // `sweep(is_one_batch, visit)` calls `visit(mask_of, fill)` for each batch. Both take a chunk's number.
    template <class Sweep>
    OPDSL_DEVICE void run(Sweep sweep) {
        if (geometry.wanted == 0) return;
        if constexpr (K::is_resident || (!K::is_aligned && sizeof(Word) == 4)) {
            if (K::is_resident || geometry.short_row)
                return sweep(IsOneBatch<true>{}, [&](auto mask_of, auto fill) { draw(mask_of, fill); });
        }
        if constexpr (S::may_sort && !K::is_resident && !K::is_aligned) {
            if (geometry.lists_all)
                return sweep(IsOneBatch<false>{}, [&](auto mask_of, auto fill) { list_all(mask_of, fill); });
        }
        if constexpr (!K::is_resident) sift(sweep);
    }

private:
    template <int Chunks, class Masks, class Fill, class F>
    OPDSL_DEVICE static void for_each_chunk(Masks mask_of, Fill fill, F visit) {
        OPDSL_UNROLL
        for (int k = 0; k < Chunks; ++k) {
            if (mask_of(k).is_empty()) continue;
            Term terms[K::width];
            fill(k, terms);
            visit(terms, mask_of(k), k);
        }
    }

    OPDSL_DEVICE void store(int rank, i64 position) const { Ranks<S, 1>::store(arguments, row, rank, {position}); }

    // Where a candidate waits for the next launch.
    OPDSL_DEVICE char* listed(i64 slot) const {
        return geometry.listed + (u64(unit) * geometry.candidates + slot) * sizeof(Entry);
    }

    OPDSL_DEVICE void leave(i64 slot, const Entry& entry) const {
        if (!row.mask.is_empty()) write_state(listed(slot), entry);
    }

    template <class Masks, class Fill>
    OPDSL_DEVICE void draw(Masks mask_of, Fill fill) {
        constexpr int chunks = short_row_chunks(S::collective, K::width, K::batch);
        ShortRow<T, chunks * K::width> held(geometry.short_row);
        for_each_chunk<chunks>(mask_of, fill, [&](const auto& terms, auto mask, int k) {
            OPDSL_UNROLL
            for (int i = 0; i < K::width; ++i)
                held.hold(k * K::width + i, terms[i].first, u32(terms[i].second), mask.has(i));
        });
        held.draw(team, int(geometry.wanted), [&](int rank, int position) { store(rank, position); });
    }

    // For a sort, which takes a key's place for its position.
    template <class Masks, class Fill>
    OPDSL_DEVICE void list_all(Masks mask_of, Fill fill) const {
        const auto key_at = [&](i64 position) {
            return geometry.listed + (u64(unit) * geometry.candidates + position) * sizeof(Key<T>);
        };
        for_each_chunk<K::batch>(mask_of, fill, [&](const auto& terms, auto mask, int) {
            struct { Key<T> of[K::width]; } keys;
            OPDSL_UNROLL
            for (int i = 0; i < K::width; ++i) keys.of[i] = key_of(terms[i].first);
            char* const first = key_at(terms[0].second);
            const bool are_neighbours = mask.is_whole() && position_in<Word>(terms, 1) == Word(terms[0].second) + 1;
            if (are_neighbours && low_bits(first) % piece_bytes<sizeof keys> == 0) return write_state(first, keys);
            OPDSL_UNROLL
            for (int i = 0; i < K::width; ++i) {
                if (mask.has(i)) write_state(key_at(terms[i].second), keys.of[i]);
            }
        });
    }

    template <class Masks, class Fill>
    OPDSL_DEVICE static Entry best_of_batch(Masks mask_of, Fill fill) {
        using Best = Leader<T, true, Word>;
        Best best;
        for_each_chunk<K::batch>(mask_of, fill, [&](const auto& terms, auto mask, int) {
            best = Best::combine(best, Best::of(terms, mask));
        });
        return best.exists() ? Entry::at(key_of(best.value), best.position) : Entry();
    }

    template <class Sweep>
    OPDSL_DEVICE void sift(Sweep sweep) {
        Sieve<T, Word, G> sieve(team, int(geometry.wanted), shared_memory() + 2 * geometry.board_bytes);
        const auto may_pass = [&](const Term& term) { return sieve.may_pass(term.first); };
        const auto offer_chunk = [&](const auto& terms, auto mask, int) {
            for_each_passing(terms, mask, may_pass, [&](const Term& term, int element) {
                sieve.offer(Entry::at(key_of(term.first), position_in<Word>(terms, element)));
            });
        };
        do {
            // A launch that merges the parts of a row has no batches, and takes what those have left.
            OPDSL_ROLLED
            for (Word slot = team.lane; geometry.is_merging && slot < geometry.candidates; slot += team.size) {
                const Entry entry = row.mask.is_empty() ? Entry() : read_state<Entry>(listed(slot));
                if (entry.exists()) sieve.offer(entry);
            }
            sweep(IsOneBatch<false>{}, [&](auto mask_of, auto fill) {
                if (!sieve.has_bar()) sieve.start(best_of_batch(mask_of, fill));
                sieve.begin_batch();
                for_each_chunk<K::batch>(mask_of, fill, offer_chunk);
            });
        } while (sieve.asks_again());
        sieve.finish([&](int rank, const Entry& entry) {
            if (geometry.parts > 1) leave(part_index() * geometry.wanted + rank, entry);
            else store(rank, entry.position());
        });
    }
};

}  // namespace opdsl
