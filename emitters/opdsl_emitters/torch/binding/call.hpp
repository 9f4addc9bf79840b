// Allocates the results and the workspace of a call, and launches it on the current stream.
#pragma once

#include "arguments.hpp"

namespace opdsl::python {

// Whether it has this shape without being broadcast or expanded.
inline bool fills(const DLTensor& tensor, const i64* shape, int rank) {
    if (tensor.ndim != rank) return false;
    for (int d = 0; d < rank; ++d) {
        if (tensor.shape[d] != shape[d] || (shape[d] > 1 && tensor.strides[d] == 0)) return false;
    }
    return true;
}

inline bool has_falling_strides(const DLTensor& tensor) {
    i64 outer = INT64_MAX;
    for (int d = 0; d < tensor.ndim; ++d) {
        if (tensor.shape[d] > 1 && tensor.strides[d] >= std::exchange(outer, tensor.strides[d])) return false;
    }
    return true;
}

// In the layout of the first input that may give it one, and otherwise row-major.
inline Object allocate_shaped(const Arguments& arguments, int t, DType dtype, const i64* shape, int rank) {
    const Function& function = arguments.function;
    for (int input = 0; input < t; ++input) {
        const DLTensor* const model = function.models[t] >> input & 1 ? arguments.tensors[input] : nullptr;
        if (!model || !fills(*model, shape, rank)) continue;
        if (has_falling_strides(*model)) break;  // That gives row-major too, which is quicker to allocate.
        return function.framework.allocate_like(arguments.given[input], dtype);
    }
    return function.framework.allocate(dtype, shape, rank);
}

inline Object allocate_result(const Arguments& arguments, int t, DType dtype, const Extents& extents) {
    i64 shape[max_rank];
    int rank;
    require(opdsl_shape_of, &arguments.op.tensors[t], +extents.views, &extents, +shape, &rank);
    return allocate_shaped(arguments, t, dtype, shape, rank);
}

// A launch waits if the stream's queue is full, and other threads may run meanwhile.
template <class Launch>
void without_the_lock(const Op& op, Launch launch) {
    OpdslError error;
    PyThreadState* const state = PyEval_SaveThread();
    const OpdslStatus status = launch(&error);
    PyEval_RestoreThread(state);
    if (status)
        refuse(status, error.message +
                           std::min(std::strlen(error.message), std::strlen(op.name) + std::strlen(": ")));
}

inline void launch(const Function& function, const Call& call, int device) {
    int threads = 0;
    void* const stream = function.framework.current_stream(device, threads);
    size_t bytes = 0;
    without_the_lock(
        call.op, [&](OpdslError* error) { return function.callee.run_or_size(call, &bytes, stream, error); });
    if (bytes == 0) return;
    // PyTorch lends it again only to later work of the same stream.
    const i64 length = i64(bytes);
    const Object workspace = function.framework.allocate(DType::u8, &length, 1);
    DLTensor memory;
    function.framework.describe(workspace.get(), "workspace", memory);
    void* const start = static_cast<char*>(memory.data) + memory.byte_offset;
    without_the_lock(
        call.op, [&](OpdslError* error) { return function.callee.run(call, start, bytes, stream, error); });
}

// Autograd must learn that a tensor which it has saved is no longer the same.
inline void mark_written(const Arguments& arguments) {
    int written[max_arguments], count = 0;
    for (int t = 0; t < arguments.op.tensor_count; ++t) {
        if (arguments.has(t) && arguments.op.tensors[t].use != OPDSL_INPUT) written[count++] = t;
    }
    if (count == 0) return;
    const Object tensors =
        make_tuple(count, [&](int at) { return Object::share(arguments.given[written[at]]); });
    arguments.function.framework.mark_written(tensors.get());
}

// Runs described arguments through `function`, which may be another instance of their op.
// Gives None, the one result or a tuple: of all results, or only of those that were allocated.
inline Object run_call(const Function& function, Arguments& arguments, bool gives_all_results) {
    const Op& op = function.op;
    const Call call = {op, arguments.types, arguments.tensors, arguments.attributes};
    arguments.read_types(function);
    const DType* const attribute_dtypes = Dispatch(call, false).choose().attribute_dtypes;
    const DType* const tensor_dtypes = attribute_dtypes - op.tensor_count;
    arguments.read_attributes(attribute_dtypes);
    check_attributes(call, attribute_dtypes);
    const Extents extents(call);

    const OnDevice on_device(function.framework, arguments.device);
    Object results[max_arguments];
    int count = 0;
    for (int t = 0; t < op.tensor_count; ++t) {
        if (op.tensors[t].use != OPDSL_RESULT) continue;
        if (!arguments.has(t) && opdsl_is_needed(&op.tensors[t], extents.views)) {
            results[count] = allocate_result(arguments, t, tensor_dtypes[t], extents);
            arguments.place(t, results[count++].get());
        } else if (gives_all_results) {
            results[count++] = Object::share(arguments.has(t) ? arguments.given[t] : Py_None);
        } else if (!arguments.has(t) && op.tensors[t].like >= 0) {
            // PyTorch cannot functionalize an op that may return None, so an empty tensor stands for it.
            const i64 no_elements = 0;
            results[count++] = function.framework.allocate(tensor_dtypes[t], &no_elements, 1);
        }
    }
    launch(function, call, arguments.device);
    mark_written(arguments);
    if (count <= 1) return count ? std::move(results[0]) : Object::share(Py_None);
    return make_tuple(count, [&](int at) { return std::move(results[at]); });
}

}  // namespace opdsl::python
