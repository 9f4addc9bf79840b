// Allocates a call's results and its workspace through Paddle, and runs it where its inputs are.
#include "paddle/common/ddim.h"
#include "paddle/phi/api/include/api.h"
#include "paddle_types.h"

#if defined(OPDSL_WITH_GPU)
// Without a workspace, it launches a call that needs none, and of any other it only gives the bytes.
extern "C" OpdslStatus opdsl_run_on_gpu(int op, const DLDataType*, const DLTensor* const*, const OpdslScalar*,
                                        void* workspace, size_t* bytes, void* stream, OpdslError*);
#endif

namespace opdsl_paddle {
namespace {

using opdsl::Invocation;
using paddle::Tensor;

void pass(Invocation& invocation, int t, const Tensor& tensor, const phi::Place& place) {
  const char* const name = invocation.op.tensors[t].name;
  if (!tensor.is_dense_tensor()) opdsl::refuse(OPDSL_VALUE_ERROR, "`", name, "` must be a dense tensor");
  if (tensor.place() != place)
    opdsl::refuse(OPDSL_VALUE_ERROR, "`", name, "` is on ", tensor.place().DebugString(), ", and not on ",
                  place.DebugString());
#if defined(PADDLE_WITH_HIP)
  const DLDevice gpu = {10, place.GetDeviceId()};
#else
  const DLDevice gpu = {2, place.GetDeviceId()};
#endif
  void* const data = tensor.numel() ? const_cast<void*>(tensor.data()) : nullptr;
  const auto strides = tensor.strides().size() == tensor.dims().size() ? common::vectorize(tensor.strides())
                                                                       : std::vector<int64_t>();
  invocation.pass(t, data, tensor.is_gpu() ? gpu : DLDevice{1, 0}, from_paddle(tensor.dtype(), name),
                  tensor.shape(), strides);
}

void launch(const Invocation& invocation, [[maybe_unused]] int op, const phi::Place& place,
            [[maybe_unused]] const Tensor& beside) {
  const opdsl::Call call = invocation.call();
  size_t bytes = 0;
  const auto attempt = [&](void* workspace) {
    invocation.checked([&](OpdslError* error) {
#if defined(OPDSL_WITH_GPU)
      if (place.GetType() == phi::AllocationType::GPU)
        return opdsl_run_on_gpu(op, call.types, call.tensors, call.attributes, workspace, &bytes,
                                beside.stream(), error);
#endif
      return workspace ? opdsl::run(call, workspace, bytes, nullptr, error)
                       : opdsl::run_or_size(call, &bytes, nullptr, error);
    });
  };
  attempt(nullptr);
  // Paddle lends it again only to later work of the same stream.
  if (bytes) attempt(paddle::experimental::empty({int64_t(bytes)}, DataType::UINT8, place).data());
}

std::vector<Tensor> run(const opdsl::Op& op, const Request& request) {
  const auto is_defined = [](const Tensor& tensor) { return tensor.defined(); };
  const auto first = std::find_if(request.inputs.begin(), request.inputs.end(), is_defined);
  const Tensor beside = first == request.inputs.end() ? Tensor() : *first;
  const phi::Place place = beside.defined() ? beside.place() : phi::CPUPlace();
#if defined(OPDSL_WITH_GPU)
  const bool is_served = !beside.defined() || beside.is_cpu() || beside.is_gpu();
#else
  const bool is_served = !beside.defined() || beside.is_cpu();
#endif
  if (!is_served) opdsl::refuse(OPDSL_VALUE_ERROR, "this build has no kernels for ", place.DebugString());

  Invocation invocation(op);
  configure(invocation, request);
  std::vector<Tensor> outputs;
  int t = 0;
  for (Tensor input : request.inputs) {
    const bool is_written = op.tensors[t].use == OPDSL_MUTATED;
    if (input.defined() && is_written && request.copies) input = paddle::experimental::assign(input);
    if (input.defined()) pass(invocation, t, input, place);
    if (is_written) outputs.push_back(input);
    ++t;
  }
  const DType* const dtypes = invocation.tensor_dtypes();
  const opdsl::Extents extents(invocation.call());
  for (; t < op.tensor_count; ++t) {
    outputs.emplace_back();
    if (!is_computed(invocation, request, t)) continue;
    const DataType dtype = to_paddle(dtypes[t], op.tensors[t].name);
    outputs.back() = paddle::experimental::empty(invocation.shape_of(t, extents), dtype, place);
    pass(invocation, t, outputs.back(), place);
  }
  launch(invocation, request.op, place, beside);
  return outputs;
}

}  // namespace

std::vector<Tensor> run(const Request& request) {
  const opdsl::Op& op = *opdsl_detail::paddle_ops[request.op];
  return with_paddles_errors(op, [&] { return run(op, request); });
}

}  // namespace opdsl_paddle
