// A stable sort of long rows, by one digit of the keys in each pass, from the lowest on.
//
// A workgroup has one part of a row. It counts the digits there, and once all parts have done so, it knows
// where its entries go. Digits are those of the distance from the highest key, and a selection finds out in
// its first count which of them differ at all.
#pragma once

#include "shared.hpp"
#include "sort_lists.hpp"

namespace opdsl {

template <class K>
struct KeyRange {
    K lowest = ~K(0), highest = 0, in_all = ~K(0), in_any = 0;

    OPDSL_DEVICE KeyRange with(const KeyRange& other) const {
        return {min(lowest, other.lowest), max(highest, other.highest), in_all & other.in_all,
                in_any | other.in_any};
    }
};

// The passes that a row needs.
struct NeededPasses {
    u64 highest;
    int first, last;

    OPDSL_DEVICE bool has(int pass) const { return first <= pass && pass <= last; }
};

// The counts of neighbouring bins.
template <class Word, int Bins>
struct Counts {
    Word of[Bins];

    OPDSL_DEVICE Counts& operator+=(const Counts& other) {
        OPDSL_UNROLL
        for (int i = 0; i < Bins; ++i) of[i] += other.of[i];
        return *this;
    }
};

template <class Lists>
class RadixSort {
    using Entry = typename Lists::Entry;
    using Word = typename Lists::Word;
    using Part = typename Entry::Part;
    using Range = KeyRange<Part>;
    using Pair = Counts<Word, 2>;
    using Quad = Counts<Word, 4>;
    static constexpr int held = Lists::held, tile = held * sort_threads, most_bins = 1 << most_digit_bits;
    static constexpr int digit_bits = Lists::is_selection ? selection_digit_bits : most_digit_bits;  // At most.

    const Lists& lists;
    const SortStep& step;
    const int thread = thread_index(), lane = thread & (wave_size() - 1);
    const int wave = unsigned(thread) / wave_size();
    const int bins = 1 << step.bits;
    const bool has_bins = 2 * thread < bins;  // Each work-item looks after two, as far as there are any.
    Word row, first, end;
    int part, pass;
    NeededPasses needed;

public:
    OPDSL_DEVICE explicit RadixSort(const Lists& given) : lists(given), step(given.step) {}

    // A launch does one phase, or else all of them, where a row has a single part.
    OPDSL_DEVICE void run(Word task) {
        row = task / step.tasks_per_row, part = int(task - row * step.tasks_per_row), pass = step.first_phase / 2;
        needed = {step.highest, 0, step.passes - 1};
        if (Lists::is_selection && pass > 0) needed = read_state<NeededPasses>(range_of(step.parts));
        if (step.first_phase == step.end_phase) return scan_counts();
        first = part * Word(step.part_length);
        end = first + min(Word(step.count) - first, Word(step.part_length));
        OPDSL_ROLLED
        for (int phase = step.first_phase; phase < step.end_phase + counts_instead(); ++phase) {
            pass = phase / 2;
            if (Lists::is_selection && phase == 1) barrier(), needed = find_passes();
            barrier();
            if (needed.has(pass)) phase % 2 ? move() : count();
        }
    }

private:
    OPDSL_DEVICE static int waves() { return sort_threads / wave_size(); }

    // No move counts ahead for the first pass that is needed, so the launch before that goes on to its count.
    OPDSL_DEVICE bool counts_instead() const { return step.counts_ahead && step.end_phase == 2 * needed.first; }

    // Shared memory holds a tile, or else counters. After those come a board, and two words for each bin: first
    // its counts in all parts and in the earlier ones, and then how far it moves from the tile to the list.
    template <class T> OPDSL_DEVICE static T* shared(int offset = 0) {
        return reinterpret_cast<T*>(shared_memory() + offset);
    }
    template <class T> OPDSL_DEVICE static T* board() { return shared<T>(sort_tile_bytes); }
    OPDSL_DEVICE static Word* shifts() { return shared<Word>(sort_tile_bytes + sort_board_bytes); }
    // The bins of a quad lie apart, so that neighbours add to different banks.
    OPDSL_DEVICE static Word* total_of(unsigned bin) { return shifts() + bin % 4 * (most_bins / 4) + bin / 4; }
    OPDSL_DEVICE static Word* earlier_of(unsigned bin) { return total_of(bin) + most_bins; }

    // A row has the counts of its parts, and their total. If it counts ahead, it has those for each pass.
    OPDSL_DEVICE char* counts_of(int number, int bin, int passes_on = 0) const {
        if (step.counts_ahead) number += (pass + passes_on) * (step.parts + 1);
        return step.digit_counts + ((u64(row) * step.counts_per_row + number) * bins + bin) * sizeof(Word);
    }
    // And it has the ranges of its parts, and then its `NeededPasses`.
    OPDSL_DEVICE char* range_of(int number) const {
        return step.ranges + (u64(row) * (step.parts + 1) + number) * key_range_bytes;
    }

    OPDSL_DEVICE int digit(const Entry& entry, int passes_on = 0) const {
        return int((Part(needed.highest) - entry.key) >> ((pass + passes_on) * step.bits)) & (bins - 1);
    }

    OPDSL_DEVICE NeededPasses find_passes() const {
        Range range;
        for (int each = thread; each < step.parts; each += sort_threads)
            range = range.with(read_state<Range>(range_of(each)));
        range = of_workgroup(range);
        const Part spread = step.count ? range.highest - range.lowest : 0;
        const Part differing = range.in_any & ~range.in_all;
        NeededPasses found = {range.highest, 0, 0};
        OPDSL_ROLLED
        for (int each = 1; each < step.passes && spread >> (each * step.bits); ++each) {
            found.last = each;
            if (Part(differing << (8 * sizeof(Part) - each * step.bits)) == 0) found.first = each;
        }
        if (part == 0 && thread == 0) write_state(range_of(step.parts), found);
        return found;
    }

    OPDSL_DEVICE Range of_workgroup(Range range) const {
        range = of_lanes(range, wave_size());
        if (lane == 0) board<Range>()[wave] = range;
        barrier();
        return of_lanes(board<Range>()[lane & (waves() - 1)], waves());
    }

    OPDSL_DEVICE static Range of_lanes(Range range, int count) {
        OPDSL_ROLLED
        for (int mask = 1; mask < count; mask *= 2) range = range.with(exchange(range, mask));
        return range;
    }

    OPDSL_DEVICE void count() const {
        Word* const counters = shared<Word>();
        shared<Pair>()[thread] = {};
        barrier();
        Range range;
        OPDSL_ROLLED
        for (Word at = first + thread; at < end; at += tile) {
            Entry entries[held];
            lists.get(entries, pass - needed.first, row, at, sort_threads, end);
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k) {
                if (at + k * sort_threads >= end) continue;
                const Part key = entries[k].key;
                add_in_workgroup(counters + digit(entries[k]), Word(1));
                range = range.with({key, key, key, key});
            }
        }
        barrier();
        if (has_bins) write_state(counts_of(part, 2 * thread), shared<Pair>()[thread]);
        OPDSL_ROLLED
        for (int later = 1; has_bins && step.counts_ahead && pass == 0 && later < step.passes; ++later)
            write_state(counts_of(part, 2 * thread, later), Pair());
        if (!Lists::is_selection || pass > 0) return;
        range = of_workgroup(range);
        if (thread == 0) write_state(range_of(part), range);
    }

    // Where parts are many, a launch turns each count into the sum of those before it, so that no move has to
    // read them all. Each of its workgroups has four bins of all parts.
    OPDSL_DEVICE void scan_counts() const {
        if (!needed.has(pass)) return;
        char* const at = counts_of(min(thread, step.parts), 4 * part);
        Quad own = {};
        if (thread < step.parts) own = read_state<Quad>(at);
        const Quad before = sum_of_earlier_threads(own, board<Quad>());
        if (thread <= step.parts) write_state(at, before);
    }

    OPDSL_DEVICE void fetch_scanned_counts() const {
        if (!has_bins) return;
        const Pair in_all = read_state<Pair>(counts_of(step.parts, 2 * thread));
        const Pair before = read_state<Pair>(counts_of(part, 2 * thread));
        OPDSL_UNROLL
        for (int i = 0; i < 2; ++i)
            *total_of(2 * thread + i) = in_all.of[i], *earlier_of(2 * thread + i) = before.of[i];
    }

    // Where parts are few, each workgroup adds up their counts by itself. A work-item has four bins of every so
    // many parts.
    OPDSL_DEVICE void sum_counts() const {
        constexpr int at_once = 64 / sizeof(Quad);
        const int bin = 4 * thread & (bins - 1), own = 4 * thread >> step.bits;
        const int apart = 4 * sort_threads >> step.bits;
        reinterpret_cast<Quad*>(shifts())[thread] = {};
        Quad in_all = {}, before = {};
        OPDSL_ROLLED
        for (int from = own; from < step.parts; from += at_once * apart) {
            const char* const at = counts_of(from, bin);
            Quad found[at_once] = {};
            OPDSL_UNROLL
            for (int k = 0; k < at_once; ++k) {
                if (from + k * apart < step.parts)
                    found[k] = read_state<Quad>(at + k * sort_threads * sizeof(Quad));
            }
            OPDSL_UNROLL
            for (int k = 0; k < at_once; ++k) {
                in_all += found[k];
                if (from + k * apart < part) before += found[k];
            }
        }
        barrier();
        if (own >= step.parts) return;
        OPDSL_UNROLL
        for (int i = 0; i < 4; ++i) {
            add_in_workgroup(total_of(bin + i), in_all.of[i]);
            add_in_workgroup(earlier_of(bin + i), before.of[i]);
        }
    }

    // With constant masks, NVIDIA's assembler puts all the bits in predicates, and may fail for lack of those.
    OPDSL_DEVICE Lanes lanes_with(u32 bin) const {
        Lanes peers = ~Lanes(0) >> (8 * sizeof(Lanes) - wave_size());
        OPDSL_UNROLL
        for (int number = 1; number <= digit_bits; ++number) {
            const bool is_set = bin & bins >> number;
            const Lanes have_it = ballot(is_set);
            peers &= is_set ? have_it : ~have_it;
        }
        return peers;
    }

    // Counts an entry of each lane. Gives its bin in the upper half of a word, and in the lower one its rank among
    // those that the wave has had in that bin. Past the end of a row, nothing comes last.
    OPDSL_DEVICE u32 rank_in_wave(const Entry& entry, u16* counters) const {
        const u32 bin = entry.exists() ? digit(entry) : bins - 1;
        sync_wave();
        const u32 before = counters[bin];
        const Lanes peers = lanes_with(bin), below = (Lanes(1) << lane) - 1;
        const u32 rank = before + count_ones(peers & below);
        sync_wave();
        const bool is_last = !(peers & ~below << 1);
        if (is_last) counters[bin] = u16(rank + 1);
        return (bin << 16) + rank;
    }

    // Turns each wave's counts into its first ranks within the tile, and finds the shifts. `next` has the ranks in
    // the list at which the work-item's bins go on. The first tile finds those on the way.
    OPDSL_DEVICE void rank_waves(Pair& next, bool is_first) const {
        Pair in_all = {};
        if (is_first && has_bins) {
            // The first count was made before the highest key was known, which has turned its bins round.
            const int turn = Lists::is_selection && pass == 0 ? int(needed.highest & (bins - 1)) : 0;
            OPDSL_UNROLL
            for (int i = 0; i < 2; ++i) {
                const int bin = (2 * thread + i - turn) & (bins - 1);
                in_all.of[i] = *total_of(bin), next.of[i] = *earlier_of(bin);
            }
        }
        u32 sizes = 0;  // A word holds the counters of both bins.
        for_each_wave([&](u32& counters) { sizes += counters; });
        const u32 low = sizes & 0xffff, high = sizes >> 16;
        const Pair earlier = sum_of_earlier_threads(Pair{low + high, in_all.of[0] + in_all.of[1]}, board<Pair>());
        const Word in_tile = earlier.of[0], in_list = earlier.of[1];
        u32 starts = u32(in_tile | (in_tile + low) << 16);
        for_each_wave([&](u32& counters) { starts += counters, counters = starts - counters; });
        next += {in_list, in_list + in_all.of[0]};
        reinterpret_cast<Pair*>(shifts())[thread] = {next.of[0] - in_tile, next.of[1] - (in_tile + low)};
        next += {low, high};
    }

    template <class F>
    OPDSL_DEVICE void for_each_wave(F visit) const {
        if (!has_bins) return;
        OPDSL_UNROLL
        for (int each = 0; each < waves(); ++each) visit(shared<u32>()[each * sort_threads + thread]);
    }

    template <class F>
    OPDSL_DEVICE void for_each_taken(F visit) const {
        OPDSL_UNROLL
        for (int k = 0; k < held; ++k) {
            if (k > 0 && k >= step.taken) return;
            visit(k);
        }
    }

    // A tile is put in order in shared memory, so that the entries of each bin are stored together.
    OPDSL_DEVICE void sort_tile(const Entry (&entries)[held], Pair& next, bool is_first) const {
        u16* const counters = shared<u16>() + wave * most_bins;
        OPDSL_ROLLED
        for (int bin = 8 * lane; bin < bins; bin += 8 * wave_size())
            *reinterpret_cast<Piece<16>*>(counters + bin) = {};
        u32 ranks[held] = {};
        for_each_taken([&](int k) { ranks[k] = rank_in_wave(entries[k], counters); });
        barrier();
        rank_waves(next, is_first);
        barrier();
        OPDSL_UNROLL
        for (u32& rank : ranks) rank = (rank & 0xffff) + counters[rank >> 16];
        barrier();
        for_each_taken([&](int k) { shared<Entry>()[ranks[k]] = entries[k]; });
    }

    // While a tile is being loaded, it stores the one before, or else gets the counts.
    OPDSL_DEVICE void move() const {
        const int moves = pass - needed.first;
        const bool is_last = pass == needed.last;
        // A wave takes neighbouring entries. The tiles of a part are of one length, and so may not be full.
        const int share = wave_size() * step.taken, length = sort_threads * step.taken;
        Pair next = {};
        OPDSL_ROLLED
        for (Word at = first;; at += length) {
            Entry entries[held];
            const Word start = at + wave * share;
            if (at < end)
                lists.get(entries, moves, row, start + lane, wave_size(), min(Word(start + share), end));
            if (at == first) {
                step.has_scans ? fetch_scanned_counts() : sum_counts();
            } else {
                barrier();
                const int size = int(min(Word(end - (at - length)), Word(length)));
                store_tile(size, moves + 1, is_last);
                if (step.counts_ahead && !is_last) count_ahead(size);
            }
            if (at >= end) break;
            if (at > first) barrier();
            sort_tile(entries, next, at == first);
        }
        if (is_last) lists.put(moves + 1, true, row, [&](auto put) { pad(put); });
    }

    // In a small sort, this is faster than a launch that counts, and free if no pass follows.
    OPDSL_DEVICE void count_ahead(int size) const {
        OPDSL_ROLLED
        for (int i = thread; i < size; i += sort_threads) {
            const Entry entry = shared<Entry>()[i];
            const u32 rank = u32(shifts()[digit(entry)] + i);
            add_atomically(counts_of(rank / u32(step.part_length), digit(entry, 1), 1), Word(1));
        }
    }

    template <class F>
    OPDSL_DEVICE void pad(F put) const {
        OPDSL_ROLLED
        for (i64 rank = step.count + part * sort_threads + thread; rank < step.covered;
             rank += step.parts * sort_threads)
            put(rank, Entry());
    }

    OPDSL_DEVICE void store_tile(int size, int moves, bool is_last) const {
        const auto pass_on = [&](int i, auto put) {
            const Entry entry = shared<Entry>()[i];
            const Word rank = shifts()[digit(entry)] + i;
            if (i < size) put(rank, entry);
        };
        // What a selection stores for a rank is too much code to unroll.
        if (Lists::is_selection && is_last) {
            OPDSL_ROLLED
            for (int i = thread; i < size; i += sort_threads)
                lists.put(moves, true, row, [&](auto put) { pass_on(i, put); });
            return;
        }
        lists.put(moves, false, row, [&](auto put) {
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k) {
                if (k % 2 == 0 && k * sort_threads >= size) return;
                pass_on(k * sort_threads + thread, put);
            }
        });
    }
};

}  // namespace opdsl
