// The sizes that a team of work-items can have.
#pragma once

#include <algorithm>

#include "failure.hpp"

namespace opdsl {

// The work-items of one compute unit in a stage with partial sums. They have many registers each.
constexpr int summing_threads = 512;

inline int power_of_two_above(i64 number, int most) {
    int power = 1;
    while (power < number && power < most) power *= 2;
    return power;
}

// Whether a team that lies beside others, `abreast` in all, fills its workgroup.
inline bool spans_block(int team, int abreast) { return team > 1 && team * abreast > 32; }

inline int team_size(i64 wanted, int abreast, int max_threads, int wave_size) {
    const int team = power_of_two_above(wanted, max_threads / abreast);
    if (!spans_block(team, abreast)) return team;
    if (abreast > 1) return std::max(team, wave_size / abreast);
    return int(std::min<i64>(max_threads, divide_up(wanted, wave_size) * wave_size));
}

}  // namespace opdsl
