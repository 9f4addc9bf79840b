// Of aiter since June 2026, which is in no package: the names that the dispatcher uses, on the host's memory.
// It follows ROCm/aiter at e4048607a535ace3a2b51ded31b1c8c2d45c0879.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "aiter_stream.h"

enum AiterDtype {
    AITER_DTYPE_fp8 = 0,
    AITER_DTYPE_fp16 = 2,
    AITER_DTYPE_bf16 = 3,
    AITER_DTYPE_fp32 = 4,
    AITER_DTYPE_i32 = 8,
    AITER_DTYPE_i16 = 9,
    AITER_DTYPE_i8 = 10,
    AITER_DTYPE_u8 = 11,
    AITER_DTYPE_i64 = 12,
};

struct aiter_tensor_t {
    void* ptr;
    size_t numel_;
    int ndim;
    int64_t shape[8], strides[8];
    AiterDtype dtype_;
    int device_id;
};

struct AiterTensor : aiter_tensor_t {
    std::vector<char> bytes;

    static AiterTensor empty(std::initializer_list<int64_t> shape, AiterDtype, int, hipStream_t) {
        AiterTensor tensor{{}, std::vector<char>(*shape.begin(), 0x7b)};
        tensor.ptr = tensor.bytes.data();
        return tensor;
    }
};

struct HipDeviceGuard {
    const int before;

    explicit HipDeviceGuard(int id) : before(std::exchange(watched.current_gpu, id)) {}
    ~HipDeviceGuard() { watched.current_gpu = before; }
};
