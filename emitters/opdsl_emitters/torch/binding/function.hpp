// An op as Python calls it.
#pragma once

#include <memory>
#include <vector>

#include "framework.hpp"

namespace opdsl::python {

// As many as PyTorch's dispatcher takes.
constexpr int max_arguments = 64;

// An op, and the runtime of the library that holds it.
struct Callee {
    const Op* op;
    decltype(&opdsl::run) run;
    decltype(&opdsl::run_or_size) run_or_size;
};

// Each argument has a slot: first the tensors, then the attributes, then the type parameters.
struct Function {
    Function(const Callee& given, PyObject* tensors, PyObject* layout)
        : callee(given),
          op(*given.op),
          framework(tensors),
          slots(field(layout, "slots")),
          defaults(field(layout, "defaults")),
          dtype_names(field(layout, "dtype_names")) {
        const Object listed = field(layout, "positions");
        for (int at = 0; at < checked_number(PyTuple_Size(listed.get())); ++at) {
            positions.push_back(int(to_integer(PyTuple_GetItem(listed.get(), at))));
        }
        const Object by_slot = field(layout, "models");
        PyObject *slot, *inputs;
        for (Py_ssize_t at = 0; PyDict_Next(by_slot.get(), &at, &slot, &inputs);)
            models[to_integer(slot)] = u64(to_integer(inputs));
    }

    static const Function& inside(PyObject* capsule) {
        return *static_cast<Function*>(checked(PyCapsule_GetPointer(capsule, "opdsl")));
    }

    int first_type() const { return op.tensor_count + op.attribute_count; }
    int slot_count() const { return first_type() + op.type_parameter_count; }

    const Callee callee;
    const Op& op;
    const Framework framework;
    const Object slots, defaults, dtype_names;
    std::vector<int> positions;
    // For each result, a bit for each input that may give it its layout.
    u64 models[max_arguments] = {};
};

// Takes a `Framework` and a `Layout` of Python's.
inline Object make_function(const Callee& callee, PyObject* framework, PyObject* layout) {
    auto function = std::make_unique<Function>(callee, framework, layout);
    Object capsule(
        PyCapsule_New(function.get(), "opdsl", [](PyObject* self) { delete &Function::inside(self); }));
    function.release();
    return capsule;
}

}  // namespace opdsl::python
