// All that kernels need of a GPU. On AMD it takes only compiler built-ins: HIP's headers would cost more
// build time than the kernels do, and without them `-nogpuinc` can skip the compiler's own as well.
#pragma once

#include "../functions.hpp"
#include "../instance.hpp"

#if defined(OPDSL_PLATFORM)
#include OPDSL_PLATFORM

#elif defined(__HIP__)

#if !defined(HIP_INCLUDE_HIP_HIP_RUNTIME_API_H)
// The compiler gives each kernel a host stub that calls this. The runtime launches through the real header.
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, __SIZE_TYPE__, struct ihipStream_t*);
#endif

#define OPDSL_KERNEL(...) OPDSL_KERNEL_OF(__VA_ARGS__, 0)
#define OPDSL_KERNEL_OF(threads, ...) __attribute__((global, amdgpu_flat_work_group_size(1, threads))) void
#define OPDSL_BY_VALUE(...) const __VA_ARGS__
#define OPDSL_UNROLL _Pragma("unroll")
#define OPDSL_ROLLED _Pragma("clang loop unroll(disable) vectorize(disable) interleave(disable)")

namespace opdsl {

OPDSL_DEVICE int thread_index() { return __builtin_amdgcn_workitem_id_x(); }
OPDSL_DEVICE u32 block_index() { return __builtin_amdgcn_workgroup_id_x(); }
OPDSL_DEVICE int part_index() { return __builtin_amdgcn_workgroup_id_y(); }
OPDSL_DEVICE bool moves_unaligned_vectors() { return true; }

// The work-items that a shuffle spans. From gfx10 on, `ds_bpermute` may stay within each half of a wave of 64,
// so such a wave counts as two.
#if defined(__GFX8__) || defined(__GFX9__)
OPDSL_DEVICE int wave_size() { return 64; }
OPDSL_DEVICE int lane_index() { return thread_index() & 63; }
#else
OPDSL_DEVICE int wave_size() { return 32; }
OPDSL_DEVICE int lane_index() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }
#endif

OPDSL_DEVICE void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

OPDSL_DEVICE u32 shuffle_xor(u32 word, int mask) {
    return __builtin_amdgcn_ds_bpermute((lane_index() ^ mask) << 2, word);
}

#if __has_builtin(__builtin_amdgcn_ballot_w64)
OPDSL_DEVICE bool any_in_wave(bool flag) { return __builtin_amdgcn_ballot_w64(flag) != 0; }
#else
OPDSL_DEVICE bool any_in_wave(bool flag) { return __builtin_amdgcn_ballot_w32(flag) != 0; }
#endif
OPDSL_DEVICE int leading_zeros(u32 word) { return word ? __builtin_clz(word) : 32; }

// A bit for each lane of a wave.
#if defined(__GFX8__) || defined(__GFX9__)
using Lanes = u64;
OPDSL_DEVICE Lanes ballot(bool flag) { return __builtin_amdgcn_ballot_w64(flag); }
#elif __has_builtin(__builtin_amdgcn_ballot_w64)
using Lanes = u32;
OPDSL_DEVICE Lanes ballot(bool flag) {
    return Lanes(__builtin_amdgcn_ballot_w64(flag) >> (lane_index() & 32));
}
#else
using Lanes = u32;
OPDSL_DEVICE Lanes ballot(bool flag) { return __builtin_amdgcn_ballot_w32(flag); }
#endif
OPDSL_DEVICE int count_ones(Lanes lanes) { return __builtin_popcountll(lanes); }

OPDSL_DEVICE char* shared_memory() {
    extern __attribute__((shared, aligned(16))) char memory[];
    return memory;
}

}  // namespace opdsl

#elif defined(__CUDACC__)

// A second argument of 1 lets the compiler use all the registers that it may, and so issue loads early.
#define OPDSL_KERNEL(...) __global__ void __launch_bounds__(__VA_ARGS__)
#define OPDSL_BY_VALUE(...) const __grid_constant__ __VA_ARGS__
#if defined(__CUDA_ARCH__)
#define OPDSL_UNROLL _Pragma("unroll")
#define OPDSL_ROLLED _Pragma("unroll 1")
#else
#define OPDSL_UNROLL
#define OPDSL_ROLLED
#endif

namespace opdsl {

OPDSL_DEVICE int thread_index() { return threadIdx.x; }
OPDSL_DEVICE u32 block_index() { return blockIdx.x; }
OPDSL_DEVICE int part_index() { return blockIdx.y; }
OPDSL_DEVICE bool moves_unaligned_vectors() { return false; }
OPDSL_DEVICE int wave_size() { return 32; }
OPDSL_DEVICE void barrier() { __syncthreads(); }
OPDSL_DEVICE u32 shuffle_xor(u32 word, int mask) { return __shfl_xor_sync(~0u, word, mask); }
OPDSL_DEVICE bool any_in_wave(bool flag) { return __any_sync(~0u, flag); }
OPDSL_DEVICE int leading_zeros(u32 word) { return __clz(word); }

using Lanes = u32;
OPDSL_DEVICE Lanes ballot(bool flag) { return __ballot_sync(~0u, flag); }
OPDSL_DEVICE int count_ones(Lanes lanes) { return __popc(lanes); }

OPDSL_DEVICE char* shared_memory() {
    extern __shared__ __align__(16) char memory[];
    return memory;
}

}  // namespace opdsl

#else
#error "Compile this file as HIP (-x hip) or as CUDA (nvcc -x cu)."
#endif

namespace opdsl {

// NVIDIA's GPUs from sm_90 on can start a kernel while the one before it in the stream is ending, and can fetch a
// range of memory into the cache.
#if defined(__CUDA_ARCH_LIST__) && !defined(__HIP__)
constexpr int architectures[] = {__CUDA_ARCH_LIST__};
constexpr bool is_from_sm_90 = architectures[0] >= 900;
#else
constexpr bool is_from_sm_90 = false;
#endif
#if defined(OPDSL_NO_EARLY_START)
constexpr bool may_start_early = false;
#else
constexpr bool may_start_early = is_from_sm_90;
#endif
#if defined(OPDSL_TRACING)
constexpr bool can_read_ahead = true;
#else
constexpr bool can_read_ahead = is_from_sm_90;
#endif

// A kernel's one argument. clang would load it all at the start, or copy it if it is read at computed places.
template <class T>
OPDSL_DEVICE const T& in_place([[maybe_unused]] const T& argument) {
#if defined(__AMDGCN__) && !defined(OPDSL_PLATFORM)
    return *(const T*)__builtin_amdgcn_kernarg_segment_ptr();
#else
    return argument;
#endif
}

// A part of that argument, to be read again at this point. clang would read it ahead of all loops, and then run
// out of scalar registers.
template <class T>
OPDSL_DEVICE const T& afresh(const T& part) {
#if defined(__AMDGCN__) && !defined(OPDSL_PLATFORM)
    // Not the address itself, which clang may have in vector registers, and then cannot compile this.
    u32 zero = 0;
    asm volatile("" : "+s"(zero));
    return *(const T*)((const char*)&part + zero);
#else
    return part;
#endif
}

// Every kernel calls this before it touches memory, and as late as it can: what comes before it costs no time.
OPDSL_DEVICE void await_earlier_kernels() {
    require_ieee_arithmetic();
#if OPDSL_PTX >= 900
    asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace opdsl
