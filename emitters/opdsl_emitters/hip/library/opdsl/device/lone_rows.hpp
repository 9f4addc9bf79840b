// Walks a selection whose rows are so short that one work-item puts each in order, by comparing all its pairs.
#pragma once

#include "batch.hpp"
#include "ranks.hpp"

namespace opdsl {

// The positions of a few values, the best first, side by side in one word.
template <class T, int Count>
class Order {
public:
    // Positions must come in turn.
    OPDSL_DEVICE void insert(int position, T value) {
        values[position] = value;
        int ahead = 0;
        OPDSL_UNROLL
        for (int i = 0; i < position; ++i) ahead += isnan(values[i]) | (values[i] >= value);
        // The first few take no arithmetic on 64 bits.
        listed = position < 32 / bits ? spliced(u32(listed), ahead, position) : spliced(listed, ahead, position);
    }

    // 0 once all have been taken.
    OPDSL_DEVICE int take() {
        const int position = int(listed % (1 << bits));
        return listed >>= bits, position;
    }

private:
    static constexpr int bits = 4;
    static_assert(Count <= 1 << bits);

    template <class Word>
    OPDSL_DEVICE static Word spliced(Word list, int rank, int position) {
        const Word behind = list & ~Word(0) << bits * rank;
        return (list ^ behind) | Word(position) << bits * rank | behind << bits;
    }

    T values[Count];
    Choose<(bits * Count > 32), u64, u32> listed = 0;
};

// A row has one loop, and its chunks hold neighbours. What lies past its end costs next to nothing.
template <class S, class K>
class LoneRowWalk {
    using Word = typename K::Word;
    using Single = Chunk<Word, 1>;
    using RowPlace = Place<Single, K::views>;
    using Sorted = Order<typename S::Selected, K::batch * K::width>;
    static constexpr int run_length = 4;

    const typename K::Arguments& arguments;
    const int length, wanted;

public:
    OPDSL_DEVICE explicit LoneRowWalk(const typename K::Arguments& given)
        : arguments(given), length(given.geometry.short_row), wanted(int(given.geometry.wanted)) {}

    OPDSL_DEVICE void run(Word first, Word end) const {
        const auto& geometry = arguments.geometry;
        await_earlier_kernels();
        OPDSL_ROLLED
        for (first += thread_index(); first < end; first += geometry.threads) {
            const auto start = RowPlace::start(arguments, true);
            const auto place = located(start, first, arguments.outer, geometry.outer_rank);
            store(place, sort(place));
        }
    }

private:
    OPDSL_DEVICE Sorted sort(const RowPlace& place) const {
        Inputs<typename S::RowInputs, Single> inputs;
        Batch<S, typename K::C, 1> chunks[K::batch];
        inputs.start(arguments, &place);
        OPDSL_UNROLL
        for (int k = 0; k < K::batch && k * K::width < length; ++k) {
            auto& own = chunks[k].places[0];
            own = {{}, {~(~0u << min(length - k * K::width, K::width))}};
            own.move(place.at, 1), own.move(arguments.steps, k * K::width);
            chunks[k].template start<Which::all>(arguments);
        }
        typename S::Row row;
        inputs.complete(arguments);
        inputs.pass(0, [&](auto... in) { S::begin(row, in...); });
        Sorted sorted;
        OPDSL_UNROLL
        for (int k = 0; k < K::batch && k * K::width < length; ++k) {
            chunks[k].template complete<Which::all>(arguments);
            OPDSL_UNROLL
            for (int i = 0; i < K::width && k * K::width + i < length; ++i) {
                Both<typename S::Selected, i64> term;
                chunks[k].find_terms(Pass<0>{}, row, 0, i, false, [&](auto take) { take(term); });
                sorted.insert(k * K::width + i, term.first);
            }
        }
        return sorted;
    }

    OPDSL_DEVICE void store(const RowPlace& place, Sorted sorted) const {
        const int found = min(wanted, length);
        OPDSL_ROLLED
        for (int first = 0; first < found; first += run_length) {
            i64 positions[run_length];
            OPDSL_UNROLL
            for (i64& position : positions) position = sorted.take();
            Ranks<S, run_length>::store(arguments, place, first, positions, min(found - first, run_length));
        }
        OPDSL_ROLLED
        for (int rank = found; rank < wanted; ++rank) Ranks<S, 1>::store(arguments, place, rank, {-1});
    }
};

}  // namespace opdsl
