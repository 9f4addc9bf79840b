// The arguments of one call, from Python's objects to what the runtime takes.
#pragma once

#include <cstring>

#include "function.hpp"

namespace opdsl::python {

struct Arguments {
    // Any tensor among them must be known for one before `describe` is called.
    Arguments(const Function& called, PyObject* positional, PyObject* keywords)
        : function(called), op(called.op) {
        std::fill_n(given, function.slot_count(), nullptr);
        const size_t count = checked_number(PyTuple_Size(positional));
        if (count > function.positions.size())
            refuse(OPDSL_TYPE_ERROR, "there are too many positional arguments");
        for (size_t at = 0; at < count; ++at) given[function.positions[at]] = PyTuple_GetItem(positional, at);
        PyObject *name, *value;
        for (Py_ssize_t at = 0; PyDict_Next(keywords, &at, &name, &value);) {
            PyObject* const slot = PyDict_GetItem(function.slots.get(), name);
            if (!slot || std::exchange(given[to_integer(slot)], value))
                refuse(OPDSL_TYPE_ERROR, "an argument is unknown, or passed twice");
        }
    }

    bool has(int slot) const { return given[slot] && given[slot] != Py_None; }

    void describe() {
        for (int t = 0; t < op.tensor_count; ++t) {
            tensors[t] = nullptr;
            if (has(t)) place(t, given[t]);
        }
        if (device < 0) device = int(to_integer(function.framework.current_device().get()));
    }

    void place(int t, PyObject* tensor) {
        function.framework.describe(tensor, op.tensors[t].name, descriptions[t]);
        tensors[t] = &descriptions[t];
        const int found = descriptions[t].device.device_id;
        if (device >= 0 && found != device)
            refuse(OPDSL_VALUE_ERROR, "`", op.tensors[t].name, "` is on GPU ", found, ", and not on ",
                   device);
        device = found;
    }

    // Defaults are those of `owner`.
    void read_types(const Function& owner) {
        u64 passed = 0;
        for (int t = 0; t < op.tensor_count; ++t) passed |= u64(has(t)) << t;
        for (int p = 0; p < op.type_parameter_count; ++p) {
            const int slot = function.first_type() + p;
            const TypeParameter& parameter = op.type_parameters[p];
            const bool is_left_to_tensors = !has(slot) && (parameter.tensors & passed);
            types[p] = is_left_to_tensors ? DLDataType{}
                                          : read_type(value(owner, slot, parameter.name), parameter.name);
        }
    }

    void read_attributes(const DType* dtypes) {
        for (int a = 0; a < op.attribute_count; ++a) {
            const int slot = op.tensor_count + a;
            // In a schema, None may stand for the default of a number, but not of a bool.
            if (dtypes[a] == DType::b8 && given[slot] == Py_None)
                refuse(OPDSL_TYPE_ERROR, "`", op.attributes[a], "` must have a value, and is None");
            attributes[a] = read_scalar(value(function, slot, op.attributes[a]), dtypes[a], op.attributes[a]);
        }
    }

    const Function& function;
    const Op& op;
    PyObject* given[max_arguments];
    const DLTensor* tensors[max_arguments];
    DLDataType types[max_arguments];
    OpdslScalar attributes[max_arguments];
    int device = -1;

private:
    PyObject* value(const Function& owner, int slot, const char* name) const {
        PyObject* const found =
            has(slot) ? given[slot] : checked(PyTuple_GetItem(owner.defaults.get(), slot));
        if (found == Py_None) refuse(OPDSL_TYPE_ERROR, "`", name, "` is required");
        return found;
    }

    DLDataType read_type(PyObject* dtype, const char* name) const {
        PyObject* const known = PyDict_GetItem(function.dtype_names.get(), dtype);
        for (int d = 0; known && d < int(DType::none); ++d) {
            const DTypeFacts& each = facts(DType(d));
            if (PyUnicode_CompareWithASCIIString(known, each.name) == 0)
                return {uint8_t(each.code), uint8_t(each.bits), 1};
        }
        refuse(OPDSL_TYPE_ERROR, "`", name, "` is no dtype that an op computes with");
    }

    static OpdslScalar read_scalar(PyObject* number, DType dtype, const char* name) {
        const bool is_real = !facts(dtype).is_integer();
        if (is_real && PyFloat_Check(number)) return {0, PyFloat_AsDouble(number)};
        if (dtype == DType::b8 ? !PyBool_Check(number) : !PyLong_Check(number)) {
            refuse(OPDSL_TYPE_ERROR, "`", name, "` must be ",
                   is_real              ? "a number"
                   : dtype == DType::b8 ? "a bool"
                                        : "an integer");
        }
        int overflow;
        const i64 integer = PyLong_AsLongLongAndOverflow(number, &overflow);
        if (overflow) refuse(OPDSL_VALUE_ERROR, "`", name, "` does not fit in 64 bits");
        return {integer, dtype == DType::f64 ? double(integer) : without_rounding_twice(integer)};
    }

    // The bits that a double would round away are gathered into the one above them.
    static double without_rounding_twice(i64 integer) {
        constexpr i64 exact = i64(1) << 53, low_bits = 1023;
        const bool fits = (-exact <= integer && integer <= exact) || !(integer & low_bits);
        return double(fits ? integer : (integer & ~low_bits) | (low_bits + 1));
    }

    DLTensor descriptions[max_arguments];
};

}  // namespace opdsl::python
