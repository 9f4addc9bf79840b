// Neighbouring teams of a workgroup add up their partial sums, so that a later stage has fewer to read.
#pragma once

#include "team.hpp"

namespace opdsl {

// In pairs, and then in pairs of those. True for the teams that are left with the sums. The whole workgroup must call.
template <class Sums, int Batch, class G, class Word>
OPDSL_DEVICE bool merge_sums(Sums (&sums)[Batch], const G& team, const Geometry<Word>& geometry) {
    u32* const cells = reinterpret_cast<u32*>(shared_memory() + 2 * geometry.board_bytes);
    const int pitch = geometry.threads / 2;
    OPDSL_ROLLED
    for (int step = 0; step < geometry.sum_merges; ++step) {
        const int within_pair = team.row & ((2 << step) - 1);
        int at = (team.row >> (step + 1)) * team.size + team.lane - pitch;
        if (within_pair == 1 << step) {
            OPDSL_UNROLL
            for (const Sums& each : sums) word_by_word(each, [&](u32 word) { return cells[at += pitch] = word; });
        }
        barrier();
        if (within_pair == 0) {
            OPDSL_UNROLL
            for (Sums& each : sums) each.accumulate(word_by_word(each, [&](u32) { return cells[at += pitch]; }));
        }
        barrier();
    }
    return (team.row & ((1 << geometry.sum_merges) - 1)) == 0;
}

}  // namespace opdsl
