// Counters in shared memory. Integer sums do not depend on the order of their terms, so results stay the same.
#pragma once

#include "platform.hpp"

namespace opdsl {

// `add_shared` gives what was there before. After `sync_wave`, a wave's lanes see each other's writes.
#if defined(__AMDGCN__) && !defined(OPDSL_PLATFORM)
OPDSL_DEVICE u32 add_shared(u32* counter, u32 amount) {
    return __hip_atomic_fetch_add(counter, amount, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
}
OPDSL_DEVICE void saturate_shared(u32* counter) {
    __hip_atomic_fetch_or(counter, ~0u, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
}
OPDSL_DEVICE void sync_wave() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

#elif OPDSL_PTX && !defined(OPDSL_PLATFORM)
OPDSL_DEVICE u32 add_shared(u32* counter, u32 amount) { return atomicAdd(counter, amount); }
OPDSL_DEVICE void saturate_shared(u32* counter) { atomicOr(counter, ~0u); }
OPDSL_DEVICE void sync_wave() { __syncwarp(); }

#else
// A simulated work-item runs undisturbed until it waits for others.
OPDSL_DEVICE u32 add_shared(u32* counter, u32 amount) { return (*counter += amount) - amount; }
OPDSL_DEVICE void saturate_shared(u32* counter) { *counter = ~0u; }
OPDSL_DEVICE void sync_wave() { shuffle_xor(0, 1); }
#endif

}  // namespace opdsl
