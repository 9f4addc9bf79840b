// The sizes that a team of work-items can have, and how many of them a compute unit holds.
#pragma once

#include <algorithm>

#include "driver.hpp"

namespace opdsl {

// Of a workgroup, unless a team, a tile or a launch of several stages sets that.
constexpr int usual_threads = 128;

// The bits that tell so many things apart.
inline int bits_for(i64 count) { return count > 1 ? 64 - __builtin_clzll(u64(count - 1)) : 0; }

inline int power_of_two_above(i64 number, int most) { return 1 << bits_for(std::min<i64>(number, most)); }

// Whether a team that lies beside others, `abreast` in all, fills its workgroup.
inline bool spans_block(int team, int abreast) { return team > 1 && team * abreast > 32; }

// The smallest team that takes `batches` in as few turns as one of `most` work-items does.
inline int tightest_team(i64 batches, int most, const Device& device) {
    const i64 wanted = divide_up(batches, std::max<i64>(1, divide_up(batches, most)));
    if (wanted <= 32) return power_of_two_above(wanted, 32);
    return int(divide_up(wanted, device.wave_size) * device.wave_size);
}

// The workgroups that run at once on one compute unit.
inline int occupancy(const Kernel& kernel, int threads, int shared_bytes, const Device& device) {
    const int registers = std::clamp(kernel.registers, 32, (64 << 10) / kernel.max_threads);
    const int fit = std::min((64 << 10) / registers / threads, device.shared_bytes / std::max(1, shared_bytes));
    return std::clamp(fit, 1, 32);
}

}  // namespace opdsl
