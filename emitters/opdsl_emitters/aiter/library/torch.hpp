// ---- The entry point for torch::Tensor. A call that is not served throws, and writes nothing.

#include <ATen/core/Tensor.h>
#include <ATen/hip/HIPContext.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

namespace opdsl {
namespace {

DType dtype_of(const at::Tensor& tensor) {
    switch (tensor.scalar_type()) {
        case at::kBool: return DType::b8;
        case at::kByte: return DType::u8;
        case at::kChar: return DType::i8;
        case at::kShort: return DType::i16;
        case at::kInt: return DType::i32;
        case at::kLong: return DType::i64;
        case at::kHalf: return DType::f16;
        case at::kBFloat16: return DType::bf16;
        case at::kFloat: return DType::f32;
        case at::kDouble: return DType::f64;
        case at::kFloat8_e4m3fn: return DType::f8e4m3fn;
        case at::kFloat8_e4m3fnuz: return DType::f8e4m3fnuz;
        case at::kFloat8_e5m2: return DType::f8e5m2;
        case at::kFloat8_e5m2fnuz: return DType::f8e5m2fnuz;
        default: return DType::none;
    }
}

// PyTorch for ROCm calls its GPUs CUDA devices.
DLDevice place_of(const at::Tensor& tensor) {
    constexpr DLDevice host = {1, 0}, elsewhere = {0, 0};
    return tensor.is_cuda() ? on_gpu(tensor.get_device()) : tensor.is_cpu() ? host : elsewhere;
}

DLTensor dlpack_of(const at::Tensor& tensor, const Op& op, int number) {
    const auto name = [&] { return c10::str(op.name, ": `", op.tensors[number].name, "`"); };
    const DType dtype = dtype_of(tensor);
    TORCH_CHECK_TYPE(dtype != DType::none, name(), " has the unknown dtype ", tensor.scalar_type());
    TORCH_CHECK_VALUE(tensor.layout() == at::kStrided, name(), " is not a strided tensor");
    // Its memory holds other values than it shows.
    TORCH_CHECK_VALUE(!tensor.is_neg(), name(), " is a negated view; call resolve_neg() first");
    int64_t* const shape = const_cast<int64_t*>(tensor.sizes().data());
    int64_t* const strides = const_cast<int64_t*>(tensor.strides().data());
    return {tensor.data_ptr(), place_of(tensor), int(tensor.dim()), to_dlpack(dtype), shape, strides, 0};
}

}  // namespace
}  // namespace opdsl

void binary_op_dispatch(
    const std::string& op_type, at::Tensor& input, at::Tensor& other, at::Tensor& output) {
    using opdsl::dlpack_of;
    const opdsl::BinaryOp* found = opdsl::find_op(binary_ops, op_type);
    TORCH_CHECK_VALUE(found, "binary_op_dispatch was not generated for the op `", op_type, "`");
    const opdsl::Op& op = found->op;
    const DLTensor views[] = {dlpack_of(input, op, 0), dlpack_of(other, op, 1), dlpack_of(output, op, 2)};

    const c10::DeviceGuard guard(output.device());
    const hipStream_t stream = at::hip::getCurrentHIPStream();
    at::Tensor workspace;
    const auto allocate = [&](size_t bytes) {
        workspace = at::empty({int64_t(bytes)}, output.options().dtype(at::kByte));
        return workspace.data_ptr();
    };
    OpdslError error;
    const OpdslStatus status = found->run(views, stream, allocate, error);
    TORCH_CHECK_TYPE(status != OPDSL_TYPE_ERROR, error.message);
    TORCH_CHECK_VALUE(status != OPDSL_VALUE_ERROR, error.message);
    TORCH_CHECK(status == OPDSL_OK, error.message);
}
