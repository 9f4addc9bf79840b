// PyTorch, through DLPack's C exchange API and a few Python callables: see `framework.py`.
#pragma once

#include "opdsl/host/dispatch.hpp"
#include "opdsl/host/extents.hpp"
#include "python.hpp"

namespace opdsl::python {

// The layout of `DLPackExchangeAPI`, in major version 1.
struct ExchangeApi {
    uint32_t major_version, minor_version;
    void* earlier_version;
    void* managed_tensor_functions[3];
    int (*describe)(void* tensor, DLTensor* description);
    int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

// The language holds power-of-two scales and pairs of 4-bit floats in tensors of u8.
inline void view_as_bytes(DLDataType& type) {
    constexpr int f8e8m0fnu = 14, f4e2m1fn = 17;
    if ((type.code == f8e8m0fnu || type.code == f4e2m1fn) && type.bits * type.lanes == 8) type = {1, 8, 1};
}

class Framework {
public:
    explicit Framework(PyObject* given)
        : device_type(int(to_integer(field(given, "device_type").get()))),
          tensor_class(field(given, "tensor_class")),
          empty_strided(field(given, "empty_strided")),
          empty_like(field(given, "empty_like")),
          current_device(field(given, "current_device")),
          enter_device(field(given, "enter_device")),
          leave_device(field(given, "leave_device")),
          mark_written(field(given, "mark_written")),
          thread_count(field(given, "thread_count")) {
        const Object capsule = field(tensor_class.get(), "__dlpack_c_exchange_api__");
        api = static_cast<const ExchangeApi*>(
            checked(PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api")));
        if (api->major_version != 1 || !api->describe)
            refuse(OPDSL_DEVICE_ERROR, "this PyTorch has an unknown version of DLPack");
        const Object by_name = field(given, "dtypes");
        for (int d = 0; d < int(DType::none); ++d)
            dtypes[d] = Object(PyMapping_GetItemString(by_name.get(), facts(DType(d)).name));
    }

    // The description is good for as long as the tensor lives.
    void describe(PyObject* tensor, const char* name, DLTensor& description) const {
        if (api->describe(tensor, &description))
            PyErr_Clear();
        else if (description.device.device_type == device_type)
            return view_as_bytes(description.dtype);
        refuse(OPDSL_VALUE_ERROR, "`", name, "` must be a strided tensor on ", is_cpu() ? "the CPU" : "a GPU");
    }

    // Row-major, on the current device. DLPack's own allocator would not do: PyTorch takes that memory
    // for someone else's, and so would ignore `record_stream` on it.
    Object allocate(DType dtype, const i64* shape, int rank) const {
        i64 strides[max_rank], stride = 1;
        for (int d = rank - 1; d >= 0; --d)
            strides[d] = std::exchange(stride, product(stride, std::max(shape[d], i64(1))));
        const auto tuple = [&](const i64* numbers) {
            return make_tuple(rank, [&](int d) { return to_python(numbers[d]); });
        };
        return empty_strided(tuple(shape).get(), tuple(strides).get(), dtypes[int(dtype)].get());
    }

    Object allocate_like(PyObject* model, DType dtype) const {
        return empty_like(model, dtypes[int(dtype)].get());
    }

    bool is_cpu() const { return device_type == 1; }

    // On the CPU, a number of threads takes the stream's place.
    void* current_stream(int device, int& threads) const {
        if (is_cpu()) return &(threads = int(to_integer(thread_count().get())));
        void* stream = nullptr;
        if (api->current_stream(device_type, device, &stream)) throw Raised{};
        return stream;
    }

    const int device_type;
    const Object tensor_class, empty_strided, empty_like, current_device, enter_device, leave_device,
        mark_written, thread_count;

private:
    const ExchangeApi* api;
    Object dtypes[int(DType::none)];
};

// Makes a device the current one for a while.
class OnDevice {
public:
    OnDevice(const Framework& given, int wanted) : framework(given) {
        Object found = framework.enter_device(to_python(wanted).get());
        if (to_integer(found.get()) != wanted) previous = std::move(found);
    }

    ~OnDevice() {
        if (!previous.get()) return;
        PyObject *kind, *error, *traceback;
        PyErr_Fetch(&kind, &error, &traceback);
        Py_XDECREF(PyObject_CallFunctionObjArgs(framework.leave_device.get(), previous.get(), nullptr));
        if (PyErr_Occurred()) PyErr_WriteUnraisable(nullptr);
        PyErr_Restore(kind, error, traceback);
    }

private:
    const Framework& framework;
    Object previous;
};

}  // namespace opdsl::python
