// ---- The entry point for aiter_tensor_t. A call that is not served gives false, and writes nothing.

#include <optional>
#include <stdexcept>

#include "aiter_stream.h"
#include "aiter_tensor.h"

namespace opdsl {
namespace {

DType dtype_of(const aiter_tensor_t& tensor) {
    switch (tensor.dtype_) {
        case AITER_DTYPE_u8: return DType::u8;
        case AITER_DTYPE_i8: return DType::i8;
        case AITER_DTYPE_i16: return DType::i16;
        case AITER_DTYPE_i32: return DType::i32;
        case AITER_DTYPE_i64: return DType::i64;
        case AITER_DTYPE_fp16: return DType::f16;
        case AITER_DTYPE_bf16: return DType::bf16;
        case AITER_DTYPE_fp32: return DType::f32;
        default: return DType::none;
    }
}

bool can_view(const aiter_tensor_t& tensor) {
    return dtype_of(tensor) != DType::none && tensor.device_id >= 0;
}

DLTensor dlpack_of(aiter_tensor_t& tensor) {
    const DLDataType dtype = to_dlpack(dtype_of(tensor));
    return {tensor.ptr, on_gpu(tensor.device_id), tensor.ndim, dtype, tensor.shape, tensor.strides, 0};
}

}  // namespace
}  // namespace opdsl

bool binary_op_dispatch(
    const std::string& op_type, aiter_tensor_t& input, aiter_tensor_t& other, aiter_tensor_t& output) {
    using opdsl::can_view, opdsl::dlpack_of;
    const opdsl::BinaryOp* found = opdsl::find_op(binary_ops, op_type);
    if (!found || !can_view(input) || !can_view(other) || !can_view(output)) return false;
    const DLTensor views[] = {dlpack_of(input), dlpack_of(other), dlpack_of(output)};

    const HipDeviceGuard guard(output.device_id);
    const hipStream_t stream = aiter::getCurrentHIPStream();
    std::optional<AiterTensor> workspace;
    const auto allocate = [&](size_t bytes) {
        workspace.emplace(AiterTensor::empty({int64_t(bytes)}, AITER_DTYPE_u8, output.device_id, stream));
        return workspace->ptr;
    };
    OpdslError error;
    const OpdslStatus status = found->run(views, stream, allocate, error);
    // The caller must not fall back on an output that may be half written.
    if (status == OPDSL_DEVICE_ERROR) throw std::runtime_error(error.message);
    return status == OPDSL_OK;
}
