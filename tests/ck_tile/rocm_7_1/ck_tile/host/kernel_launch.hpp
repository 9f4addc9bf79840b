// Stands in for ck_tile's launcher up to ROCm 7.1.1, whose first template argument limits a block's threads.
#pragma once

#include "ck_tile/host/stream_config.hpp"

namespace ck_tile {

template <int MostThreads, int LeastBlocks, typename Kernel, typename Kargs>
__global__ __launch_bounds__(MostThreads, LeastBlocks) void entry_up_to_rocm_7_1(Kargs kargs) {
    Kernel{}(kargs);
}

template <int MostThreads = 256, int LeastBlocks = 2, typename Kernel, typename Kargs>
auto make_kernel(Kernel, dim3 grid, dim3 block, size_t shared, Kargs kargs) {
    return [=](hipStream_t stream) {
        entry_up_to_rocm_7_1<MostThreads, LeastBlocks, Kernel><<<grid, block, shared, stream>>>(kargs);
    };
}

template <typename Launch>
float launch_kernel(const stream_config& config, Launch launch) {
    launch(config.stream_id_);
    return 0;
}

}  // namespace ck_tile
