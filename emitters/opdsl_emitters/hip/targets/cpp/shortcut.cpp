// An extension module that repeats the kinds of call that the Python binder has accepted. It leaves all
// others to that binder, with every mistake.
#include "binding/call.hpp"

namespace opdsl::python {
namespace {

// What DLPack does not tell of a tensor.
struct Tests {
    explicit Tests(PyObject* given)
        : parameter_class(PyTuple_GetItem(given, 0)),
          is_negated(PyTuple_GetItem(given, 1)),
          is_grad_enabled(PyTuple_GetItem(given, 2)),
          forward_ad(PyTuple_GetItem(given, 3)) {}

    bool tracks_tangents() const {
        static PyObject* const level = PyUnicode_InternFromString("_current_level");
        return to_integer(Object(PyObject_GetAttr(forward_ad, level)).get()) >= 0;
    }

    bool is_plain(PyObject* tensor, const Framework& framework) const {
        static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
        PyObject* const kind = reinterpret_cast<PyObject*>(Py_TYPE(tensor));
        if (kind != framework.tensor_class.get() && kind != parameter_class) return false;
        if (Object::share(is_negated)(tensor).get() == Py_True) return false;
        return Object(PyObject_GetAttr(tensor, requires_grad)).get() == Py_False ||
               Object::share(is_grad_enabled)().get() == Py_False;
    }

    PyObject *parameter_class, *is_negated, *is_grad_enabled, *forward_ad;
};

// All that chooses a library: the device, and the dtypes that were passed. Empty if the call is out of the
// ordinary.
Object kind_of(Arguments& arguments, const Tests& tests) {
    const Function& function = arguments.function;
    if (tests.tracks_tangents()) return {};
    for (int slot = 0; slot < function.first_type(); ++slot) {
        const bool is_tensor = slot < function.op.tensor_count;
        if (is_tensor ? arguments.has(slot) && !tests.is_plain(arguments.given[slot], function.framework)
                      : arguments.given[slot] == Py_None)
            return {};
    }
    arguments.describe();
    arguments.read_types(function);
    DLDataType kind[max_arguments + 1], *end = kind;
    *end++ = {0, 0, uint16_t(arguments.device)};
    for (int t = 0; t < function.op.tensor_count; ++t)
        *end++ = arguments.has(t) ? arguments.tensors[t]->dtype : DLDataType{};
    for (int p = 0; p < function.op.type_parameter_count; ++p)
        *end++ = arguments.has(function.first_type() + p) ? arguments.types[p] : DLDataType{};
    return Object(
        PyBytes_FromStringAndSize(reinterpret_cast<const char*>(kind), (end - kind) * sizeof *kind));
}

// Gives NotImplemented where the binder must take over. Nothing has been written then.
template <class Work>
Object with_kind(PyObject* const* given, Work work) {
    try {
        Arguments arguments(Function::inside(given[0]), given[3], given[4]);
        if (const Object kind = kind_of(arguments, Tests(given[1])); kind.get()) {
            if (Object result = work(arguments, kind.get()); result.get()) return result;
        }
    } catch (const Failure& failure) {
        if (failure.status == OPDSL_DEVICE_ERROR) throw;
    }
    return Object::share(Py_NotImplemented);
}

// prepare(the addresses that make a `Callee`, a `Framework`, a `Layout`)
Object prepare(PyObject* const* given) {
    const auto address = [&](int at) {
        return checked(PyLong_AsVoidPtr(checked(PyTuple_GetItem(given[0], at))));
    };
    const Callee callee = {static_cast<const Op*>(address(0)),
                           reinterpret_cast<decltype(Callee::run)>(address(1)),
                           reinterpret_cast<decltype(Callee::run_or_size)>(address(2))};
    return make_function(callee, given[1], given[2]);
}

// These two take a prepared instance, the tests, the prepared instances by kind of call, positional arguments
// and keywords.

Object learn(PyObject* const* given) {
    return with_kind(given, [&](Arguments&, PyObject* kind) {
        checked_number(PyDict_SetItem(given[2], kind, given[0]));
        return Object::share(Py_None);
    });
}

Object repeat(PyObject* const* given) {
    return with_kind(given, [&](Arguments& arguments, PyObject* kind) {
        PyObject* const known = PyDict_GetItem(given[2], kind);
        if (!known) return Object();
        const Object held = Object::share(known);
        return run_call(Function::inside(known), arguments, true);
    });
}

PyMethodDef methods[] = {
    method<3, prepare>("prepare"), method<5, learn>("learn"), method<5, repeat>("repeat"), {}};
PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "shortcut", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace opdsl::python

PyMODINIT_FUNC PyInit_shortcut() { return PyModuleDef_Init(&opdsl::python::definition); }
