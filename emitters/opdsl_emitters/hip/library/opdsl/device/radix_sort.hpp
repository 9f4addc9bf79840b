// A stable sort of long rows, by one digit of the keys in each pass, from the lowest on.
//
// A workgroup has one part of a row. It counts the digits there, and once all parts have done so, it knows
// where its entries go. Digits are those of the distance from the highest key, and a selection finds out in
// its first count which of them differ at all.
#pragma once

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

template <class Lists>
class RadixSort {
    using Entry = typename Lists::Entry;
    using Word = typename Lists::Word;
    using Part = typename Entry::Part;
    using Range = KeyRange<Part>;
    static constexpr int held = Lists::held, tile = held * sort_threads;

    const Lists& lists;
    const SortStep& step;
    const int thread = thread_index(), lane = thread & (wave_size() - 1);
    const int wave = unsigned(thread) / wave_size();
    const int bins = 1 << step.bits;
    Word row, first, end;
    int part, pass;
    NeededPasses needed;

public:
    OPDSL_DEVICE explicit RadixSort(const Lists& given) : lists(given), step(given.step) {}

    // A launch does one phase of one pass, or else all of them, where a row has a single part.
    OPDSL_DEVICE void run(Word task) {
        row = task / step.tasks_per_row, part = int(task - row * step.tasks_per_row), pass = step.first_pass;
        needed = {step.highest, 0, step.passes - 1};
        if (Lists::is_selection && pass > 0) needed = read_state<NeededPasses>(range_of(step.parts));
        if (!step.counts && !step.moves) return sum_group();
        first = part * Word(step.part_length);
        end = first + min(Word(step.count) - first, Word(step.part_length));
        bool counts = step.counts, moves = step.moves;
        OPDSL_ROLLED
        for (int end_pass = step.end_pass; pass < end_pass; ++pass) {
            if (counts && needed.has(pass)) barrier(), count();
            if (!moves) continue;
            if (Lists::is_selection && pass == 0) barrier(), needed = find_passes();
            if (needed.has(pass)) barrier(), move();
            else if (step.counts_ahead && pass + 1 == needed.first) counts = true, moves = false, ++end_pass;
        }
    }

private:
    OPDSL_DEVICE static int waves() { return sort_threads / wave_size(); }

    // Shared memory holds a tile, or else counters. After those come a word for each bin, and a board.
    template <class T> OPDSL_DEVICE static T* shared(int offset = 0) {
        return reinterpret_cast<T*>(shared_memory() + offset);
    }
    OPDSL_DEVICE static Word* shifts() { return shared<Word>(sort_tile_bytes); }
    template <class T> OPDSL_DEVICE static T* board() {
        return shared<T>(sort_tile_bytes + sort_threads * sizeof(u64));
    }

    // A row has the counts of its parts, and then those of their groups, or of the parts in the later passes.
    OPDSL_DEVICE char* counts_of(int number, int bin, int passes_on = 0) const {
        if (step.counts_ahead) number += (pass + passes_on) * step.parts;
        return step.digit_counts +
               ((u64(row) * step.counts_per_row + number) * sort_threads + bin) * sizeof(Word);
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
        counters[thread] = 0;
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
        if (thread < bins) write_state(counts_of(part, thread), counters[thread]);
        OPDSL_ROLLED
        for (int later = 1; step.counts_ahead && pass == 0 && later < step.passes; ++later)
            write_state(counts_of(part, thread, later), Word(0));
        if (!Lists::is_selection || pass > 0) return;
        range = of_workgroup(range);
        if (thread == 0) write_state(range_of(part), range);
    }

    // Of one bin, the sum of some counts, and of those among them that come before `own`.
    OPDSL_DEVICE Both<Word, Word> sum_counts(int bin, int from, int to, int own) const {
        constexpr int at_once = 64 / sizeof(Word);
        Both<Word, Word> sums = {0, 0};
        OPDSL_ROLLED
        for (; from < to && thread < bins; from += at_once) {
            const char* const at = counts_of(from, bin);
            Word found[at_once];
            OPDSL_UNROLL
            for (int k = 0; k < at_once; ++k)
                found[k] = from + k < to ? read_state<Word>(at + k * sort_threads * sizeof(Word)) : 0;
            OPDSL_UNROLL
            for (int k = 0; k < at_once; ++k)
                sums.first += found[k], sums.second += from + k < own ? found[k] : 0;
        }
        return sums;
    }

    // Where parts are many, a launch sums their counts by groups, so that no workgroup has to read them all.
    OPDSL_DEVICE void sum_group() const {
        if (!needed.has(pass) || thread >= bins) return;
        const int from = part * step.group_size, to = min(from + step.group_size, step.parts);
        write_state(counts_of(step.parts + part, thread), sum_counts(thread, from, to, 0).first);
    }

    // The rank of this part's first entry whose digit is the work-item's number.
    OPDSL_DEVICE Word first_rank() const {
        // The first count was made before the highest key was known, which has turned its bins round.
        const int bin = int(thread - (pass == 0 ? needed.highest - step.highest : 0)) & (bins - 1);
        const int group = part / step.group_size, from = group * step.group_size;
        const auto near = sum_counts(bin, from, step.groups ? part : step.parts, part);
        const auto far = sum_counts(bin, step.parts, step.parts + step.groups, step.parts + group);
        return sum_of_earlier_threads(step.groups ? far.first : near.first, board<Word>()) + far.second + near.second;
    }

    // Past the end of a row, nothing comes last.
    OPDSL_DEVICE int bin_of(const Entry& entry) const { return entry.exists() ? digit(entry) : bins - 1; }

    // Counts an entry of each lane, and gives its rank among those that the wave has had in the same bin.
    OPDSL_DEVICE u32 rank_in_wave(int bin, u32* counters) const {
        Lanes peers = ~Lanes(0) >> (8 * sizeof(Lanes) - wave_size());
        const auto compare = [&](int bit) {
            const bool is_set = bin & bit;
            const Lanes have_it = ballot(is_set);
            peers &= is_set ? have_it : ~have_it;
        };
        OPDSL_UNROLL
        for (int number = 1; number < most_digit_bits; ++number) compare(bins >> number);
        if (step.bits == most_digit_bits) compare(1);
        const u32 earlier = count_ones(peers & ((Lanes(1) << lane) - 1));
        const u32 before = earlier ? 0 : add_in_workgroup(counters + bin, u32(count_ones(peers)));
        const int leader = count_ones(~peers & (peers - 1));
        return shuffle_xor(before, lane ^ leader) + earlier;
    }

    // Turns each wave's counts into its first ranks within the tile. Gives the start and the size of a bin.
    OPDSL_DEVICE Both<u32, u32> rank_waves() const {
        u32 total = 0;
        for_each_counter([&](u32& counter) { total += counter; });
        const u32 start = sum_of_earlier_threads(total, board<u32>());
        u32 next = start;
        for_each_counter([&](u32& counter) { next += counter, counter = next - counter; });
        return {start, total};
    }

    // Those of this work-item's bin, one for each wave.
    template <class F>
    OPDSL_DEVICE void for_each_counter(F visit) const {
        if (thread >= bins) return;
        OPDSL_UNROLL
        for (int each = 0; each < waves(); ++each) visit(shared<u32>()[each * sort_threads + thread]);
    }

    // A tile is put in order in shared memory, so that the entries of each bin are stored together.
    OPDSL_DEVICE void move() const {
        const int moves = pass - needed.first;
        const bool is_last = pass == needed.last;
        u32* const counters = shared<u32>() + wave * sort_threads;
        Entry entries[held];
        // A wave takes neighbouring entries. A short part gives each work-item fewer than it could hold.
        const int taken = step.taken, share = wave_size() * taken;
        const auto get = [&](Word at) {
            const Word start = at + wave * share;
            lists.get(entries, moves, row, start + lane, wave_size(), min(Word(start + share), end));
        };
        get(first);
        Word next = first_rank();
        OPDSL_ROLLED
        for (Word at = first; at < end; at += tile) {
            barrier();
            for_each_counter([](u32& counter) { counter = 0; });
            barrier();
            u32 ranks[held];
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k)
                ranks[k] = k < taken ? rank_in_wave(bin_of(entries[k]), counters) : 0;
            barrier();
            const Both<u32, u32> bin = rank_waves();
            shifts()[thread] = next - bin.first, next += bin.second;
            barrier();
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k) ranks[k] += counters[bin_of(entries[k])];
            barrier();
            OPDSL_UNROLL
            for (int k = 0; k < held; ++k) {
                if (k < taken) shared<Entry>()[ranks[k]] = entries[k];
            }
            if (at + tile < end) get(at + tile);
            barrier();
            const int size = int(min(Word(end - at), Word(tile)));
            store_tile(size, moves + 1, is_last);
            if (step.counts_ahead && !is_last) count_ahead(size);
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
