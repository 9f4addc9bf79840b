// The way into the GPU's kernels, whose runtime shares no name with the CPU's.
#define opdsl opdsl_for_gpu
#include "opdsl/runtime.hpp"

namespace opdsl_detail {
extern OPDSL_HIDDEN const opdsl::Op* const gpu_ops[];
}

extern "C" OpdslStatus opdsl_run_on_gpu(int op, const DLDataType* types, const DLTensor* const* tensors,
                                        const OpdslScalar* attributes, void* workspace, size_t* bytes,
                                        void* stream, OpdslError* error) {
  const opdsl::Call call = {*opdsl_detail::gpu_ops[op], types, tensors, attributes};
  return workspace ? opdsl::run(call, workspace, *bytes, stream, error)
                   : opdsl::run_or_size(call, bytes, stream, error);
}
