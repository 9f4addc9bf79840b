// The little of HIP that the glue calls, for the simulated GPU.
#pragma once

#include <cstring>

#define OPDSL_MIGRAPHX_DEVICE 1

using hipStream_t = struct Stream*;
enum { hipSuccess, hipMemcpyDeviceToDevice };

inline int hipGetDevice(int* device) { return *device = 0; }
inline int hipMemcpyAsync(void* to, const void* from, size_t bytes, int, hipStream_t) {
    return std::memcpy(to, from, bytes), hipSuccess;
}
