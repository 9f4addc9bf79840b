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
    return int(round_up(wanted, device.wave_size));
}

// The team that merges the parts of a row in a launch of its own. A lane waits for each part that it takes.
inline int merging_team(const Kernel& kernel, int parts) {
    const int most = 1 << (bits_for(kernel.max_threads + 1) - 1);
    return power_of_two_above(parts, parts > 512 ? most : std::min(most, 256));
}

// NVIDIA, which has the narrow waves, keeps some shared memory for itself beside that of each workgroup.
inline int reserved_bytes(const Device& device) { return device.wave_size == 32 ? 1024 : 0; }

// The workgroups that run at once on one compute unit. Each quarter of it deals out 512 registers for a lane, in
// eights.
inline int occupancy(const Kernel& kernel, int threads, int shared_bytes, const Device& device) {
    const int registers = std::clamp((kernel.registers + 7) & -8, 32, (64 << 10) / kernel.max_threads & -8);
    const int reserved = reserved_bytes(device);
    const int fit = std::min(512 / registers * 4 * 32 / threads,
                             (device.shared_bytes + reserved) / std::max(1, shared_bytes + reserved));
    return std::clamp(fit, 1, 32);
}

}  // namespace opdsl
