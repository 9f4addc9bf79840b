// The package's extension module. PyTorch's dispatcher has checked the arguments against the op's schema.
#include "call.hpp"

#if defined(OPDSL_FOR_CPU)
#define OPDSL_MODULE_NAME "_cpu"
#define OPDSL_MODULE_START PyInit__cpu
#else
#define OPDSL_MODULE_NAME "_native"
#define OPDSL_MODULE_START PyInit__native
#endif

#if defined(__NVCC__)
#define OPDSL_PLATFORM_NAME "CUDA"
#elif defined(OPDSL_FOR_CPU) || defined(OPDSL_DRIVER)
#define OPDSL_PLATFORM_NAME "CPU"
#else
#include <hip/hip_version.h>
#define OPDSL_TEXT(number) #number
#define OPDSL_ROCM(major) "ROCm " OPDSL_TEXT(major)
#define OPDSL_PLATFORM_NAME OPDSL_ROCM(HIP_VERSION_MAJOR)
#endif

namespace opdsl_detail {
extern OPDSL_HIDDEN const opdsl::Op* const opdsl_ops[];
}

namespace opdsl::python {
namespace {

// prepare(the op's place in the dispatcher, a `Framework`, a `Layout`)
Object prepare(PyObject* const* given) {
    const Op* const op = opdsl_detail::opdsl_ops[to_integer(given[0])];
    return make_function({op, run, run_or_size}, given[1], given[2]);
}

// call(a prepared op, a function that checks a device, the devices checked, positional arguments, keywords)
Object call(PyObject* const* given) {
    const Function& function = Function::inside(given[0]);
    try {
        Arguments arguments(function, given[3], given[4]);
        arguments.describe();
        const Object device = to_python(arguments.device);
        if (!checked_number(PySet_Contains(given[2], device.get()))) Object::share(given[1])(device.get());
        return run_call(function, arguments, false);
    } catch (const Failure& failure) {
        refuse(failure.status, function.op.name, ": ", failure.message);
    }
}

PyMethodDef methods[] = {method<3, prepare>("prepare"), method<5, call>("call"), {}};
PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, OPDSL_MODULE_NAME, nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace opdsl::python

PyMODINIT_FUNC OPDSL_MODULE_START() {
    using namespace opdsl::python;
    return to_caller([] {
        Object module(PyModule_Create(&definition));
        checked_number(PyModule_AddStringConstant(module.get(), "PLATFORM", OPDSL_PLATFORM_NAME));
        // The build defines this, as the names of the GPUs that it compiles for.
        checked_number(PyModule_AddStringConstant(module.get(), "ARCHITECTURES", OPDSL_ARCHITECTURES));
        return module;
    });
}
