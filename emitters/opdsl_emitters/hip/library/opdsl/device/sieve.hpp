// Finds the best few of a long row.
//
// The team shares a bar that at least `wanted` elements are known to reach, so one comparison dismisses nearly
// any other. The rest go to a list in shared memory, in whatever order, and are ranked by counting. If the list
// overflows, as on a rising row, the bar is raised and the row is swept again.
#pragma once

#include "selection.hpp"

namespace opdsl {

template <class T, class Word, class G>
class Sieve {
public:
    using Entry = Candidate<Key<T>, Word>;

    OPDSL_DEVICE Sieve(G& members, int wanted_count, char* memory)
        : team(members),
          wanted(wanted_count),
          capacity(sieve_capacity(wanted, team.size)),
          list(reinterpret_cast<Entry*>(memory) + team.row * sieve_entries(wanted, team.size)) {
        team.sync();
        if (team.lane == 0) count() = 0, best()[wanted - 1] = {};
        team.sync();
    }

    OPDSL_DEVICE bool has_bar() const { return batches > 0; }

    // Sets the first bar, from one element of each member.
    OPDSL_DEVICE void start(const Entry& own) {
        list[team.lane] = champion = own;
        raise_by_groups(team.size);
    }

    // False for most values that are below the bar, and for no others.
    OPDSL_DEVICE bool may_pass(T value) const { return !(value < least); }

    OPDSL_DEVICE void offer(const Entry& entry) {
        if (bar > entry) return;
        champion = Entry::combine(champion, entry);
        if (has_overflowed || u32(entry.place) * golden_ratio > admitted) return;
        const u32 slot = add_shared(&count(), 1);
        if (slot < u32(capacity)) list[slot] = entry;
        else has_overflowed = true;
    }

    // The team calls this before it offers each batch. The list grows with the ratio of the elements that it has
    // seen to those that set the bar, so the pauses can be ever further apart.
    OPDSL_DEVICE void begin_batch() {
        if (batches++ != next_pause) return;
        next_pause *= pause_ratio();
        team.sync();
        const int listed = count(), ranked = listed > capacity ? 0 : listed;
        raise_by_ranks(ranked);
        OPDSL_ROLLED
        for (int i = team.lane; i < min(ranked, wanted); i += team.size) list[i] = best()[i];
        if (team.lane == 0 && ranked > wanted) count() = wanted;
        team.sync();
    }

    // Ends a sweep. True if it needs another.
    OPDSL_DEVICE bool asks_again() {
        team.sync();
        const int listed = count();
        if (!team.any_in_step(listed > capacity || admitted != ~0u)) return false;
        // By the list, and then by the champions. As a loop, it is compiled once.
        OPDSL_ROLLED
        for (int turn = 0; turn < 2; ++turn) {
            if (turn) list[team.lane] = champion;
            if (turn && team.lane == 0) count() = 0;
            raise_by_groups(turn ? team.size : min(listed, capacity));
        }
        // The champions are enough for a sorted row. If a few members hold all that is good, a sample by
        // position raises the bar by a steady factor, however the row is ordered.
        if (listed <= capacity) admitted = admitted << 2 | 3;
        else if (has_swept_again) admitted >>= 4;
        has_swept_again = true, has_overflowed = false;
        return true;
    }

    // Gives `take` each rank below `wanted` with its entry, on one member of the team.
    template <class F>
    OPDSL_DEVICE void finish(F take) const {
        const int listed = count();
        rank(listed, take);
        OPDSL_ROLLED
        for (int i = listed + team.lane; i < wanted; i += team.size) take(i, Entry());
    }

private:
    static constexpr u32 golden_ratio = 0x9e3779b9;

    // Ranking takes the square of the list's length.
    OPDSL_DEVICE int pause_ratio() const { return wanted <= 32 ? 4 : 2; }
    OPDSL_DEVICE Entry* best() const { return list + capacity; }
    OPDSL_DEVICE u32& count() const { return *reinterpret_cast<u32*>(best() + wanted); }

    template <class F>
    OPDSL_DEVICE void rank(int listed, F take) const {
        OPDSL_ROLLED
        for (int i = team.lane; i < listed; i += team.size) {
            const Entry own = list[i];
            int ahead = 0, other = 0;
            OPDSL_ROLLED
            for (; other + 4 <= listed; other += 4) {
                OPDSL_UNROLL
                for (int next = 0; next < 4; ++next) ahead += list[other + next] > own;
            }
            OPDSL_ROLLED
            for (; other < listed; ++other) ahead += list[other] > own;
            if (ahead < wanted && own.exists()) take(ahead, own);
        }
    }

    OPDSL_DEVICE void raise_by_ranks(int listed) {
        rank(listed, [&](int place, const Entry& entry) { best()[place] = entry; });
        team.sync();
        bar = Entry::combine(bar, best()[wanted - 1]);
        if (bar.exists()) least = value_of<T>(Key<T>(bar.key));
    }

    // Ranks only the best entry of each of some groups, which gives nearly as high a bar.
    OPDSL_DEVICE void raise_by_groups(int listed) {
        const int groups = min(listed, 2 * wanted + 8);
        team.sync();
        OPDSL_ROLLED
        for (int group = team.lane; group < groups; group += team.size) {
            Entry greatest;
            OPDSL_ROLLED
            for (int i = group; i < listed; i += groups) greatest = Entry::combine(greatest, list[i]);
            list[group] = greatest;
        }
        team.sync();
        raise_by_ranks(groups);
    }

    G& team;
    const int wanted, capacity;
    Entry* const list;  // The best in order follow it, and then its length.
    Entry bar, champion;  // The latter is the best that this member has seen.
    T least = Choosing<T, true>::identity();
    u32 batches = 0, next_pause = pause_ratio();
    u32 admitted = ~0u;  // The share of all positions that this sweep lists.
    bool has_overflowed = false, has_swept_again = false;
};

}  // namespace opdsl
