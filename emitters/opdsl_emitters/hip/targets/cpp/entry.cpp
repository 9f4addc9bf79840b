// The emitted runtime, and a way in for ctypes that is the same for every op. A library holds one op.
#include "opdsl_runtime.cpp"

namespace opdsl_detail {
extern OPDSL_HIDDEN const opdsl::Op* const opdsl_ops[];
}

struct OpdslArguments {
    const DLDataType* types;
    const DLTensor* const* tensors;
    const OpdslScalar* attributes;

    opdsl::Call call() const { return {*opdsl_detail::opdsl_ops[0], types, tensors, attributes}; }
};

// In capitals, which keeps them apart from the functions of any op.
extern "C" {

// For `shortcut.cpp`.
OPDSL_EXPORT void OpdslAddresses(const void* addresses[3]) {
    addresses[0] = opdsl_detail::opdsl_ops[0];
    addresses[1] = reinterpret_cast<const void*>(opdsl::run);
    addresses[2] = reinterpret_cast<const void*>(opdsl::run_or_size);
}

OPDSL_EXPORT int OpdslRun(const OpdslArguments* given, void* workspace, size_t bytes, void* stream,
                          OpdslError* error) {
    return opdsl::run(given->call(), workspace, bytes, stream, error);
}

OPDSL_EXPORT int OpdslWorkspaceSize(const OpdslArguments* given, size_t* bytes, OpdslError* error) {
    return opdsl::workspace_size(given->call(), bytes, error);
}

OPDSL_EXPORT int OpdslExplain(const OpdslArguments* given, char* text, size_t capacity, OpdslError* error) {
    return opdsl::explain(given->call(), text, capacity, error);
}
}

#if defined(OPDSL_DRIVER)
#include "sim_trace.hpp"
#endif
