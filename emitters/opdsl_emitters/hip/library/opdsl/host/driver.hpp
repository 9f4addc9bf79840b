// The few calls into the GPU's own runtime. Nothing here allocates or waits, so graph capture works.
#pragma once

#include "failure.hpp"

namespace opdsl {

struct Device {
    int id;
    int compute_units;
    int wave_size;
    int shared_bytes;  // The most that a workgroup can have.
    // AMD counts a grid's work-items in 32 bits.
    i64 max_blocks = 1 << 21;
    // With this, a simulated GPU gets any of the schedules that are possible, and not the fastest.
    u32 schedule_seed = 0;
};

// A kernel gets this much shared memory without asking.
constexpr int usual_shared_bytes = 48 << 10;

struct Grid {
    unsigned blocks, parts, threads, shared_bytes;
};

}  // namespace opdsl

#if defined(OPDSL_DRIVER)
#include OPDSL_DRIVER
#else

#if defined(__NVCC__) || defined(__HIP_PLATFORM_NVIDIA__)
#include <cuda_runtime_api.h>
#define OPDSL_GPU(name) cuda##name
#define OPDSL_GPU_ATTRIBUTES \
    cudaDevAttrMultiProcessorCount, cudaDevAttrWarpSize, cudaDevAttrMaxSharedMemoryPerBlockOptin
#else
#if !defined(__HIP_PLATFORM_AMD__)
#define __HIP_PLATFORM_AMD__
#endif
#include <hip/hip_runtime_api.h>
#define OPDSL_GPU(name) hip##name
#define OPDSL_GPU_ATTRIBUTES                                           \
    hipDeviceAttributeMultiprocessorCount, hipDeviceAttributeWarpSize, \
        hipDeviceAttributeMaxSharedMemoryPerBlock
#endif

namespace opdsl {

inline void check(OPDSL_GPU(Error_t) status, const char* doing) {
    if (status == OPDSL_GPU(Success)) return;
    (void)OPDSL_GPU(GetLastError)();  // Or the caller's next check would find it too.
    refuse(OPDSL_DEVICE_ERROR, "cannot ", doing, ": ", OPDSL_GPU(GetErrorString)(status));
}

inline Device& current_device() {
    static thread_local Device known = {-1, 0, 0, 0};
    int id;
    check(OPDSL_GPU(GetDevice)(&id), "find the current GPU");
    if (id != known.id) {
        const auto ask = [&](auto units, auto wave, auto shared) {
            check(OPDSL_GPU(DeviceGetAttribute)(&known.compute_units, units, id), "query the GPU");
            check(OPDSL_GPU(DeviceGetAttribute)(&known.wave_size, wave, id), "query the GPU");
            check(OPDSL_GPU(DeviceGetAttribute)(&known.shared_bytes, shared, id), "query the GPU");
        };
        known.id = -1;
        ask(OPDSL_GPU_ATTRIBUTES);
        known.id = id;
    }
    return known;
}

inline bool can_reach(const Device& device, const DLDevice& memory) {
    const int type = memory.device_type;
    const bool is_on_a_gpu = type == 2 || type == 10;
    const bool is_pinned_or_managed = type == 3 || type == 11 || type == 13;
    return is_pinned_or_managed || (is_on_a_gpu && memory.device_id == device.id);
}

inline void launch(const Kernel& kernel, const Grid& grid, void* arguments, void* stream) {
    const dim3 blocks(grid.blocks, grid.parts), threads(grid.threads);
    const auto queue = static_cast<OPDSL_GPU(Stream_t)>(stream);
#if defined(CUDART_VERSION)
    if (grid.shared_bytes > usual_shared_bytes) {
        const int most = current_device().shared_bytes;
        check(cudaFuncSetAttribute(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
              "get shared memory");
    }
#if CUDART_VERSION >= 12030
    if (kernel.may_start_early) {
        cudaLaunchAttribute early = {};
        early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        early.val.programmaticStreamSerializationAllowed = 1;
        const cudaLaunchConfig_t config = {blocks, threads, grid.shared_bytes, queue, &early, 1};
        return check(cudaLaunchKernelExC(&config, kernel.function, &arguments), "launch a kernel");
    }
#endif
#endif
    check(OPDSL_GPU(LaunchKernel)(kernel.function, blocks, threads, &arguments, grid.shared_bytes, queue),
          "launch a kernel");
}

}  // namespace opdsl

#endif
