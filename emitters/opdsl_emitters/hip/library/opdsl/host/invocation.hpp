// A call that a framework's glue puts together piece by piece, and whose results it allocates.
#pragma once

#include <vector>

#include "dispatch.hpp"
#include "extents.hpp"

namespace opdsl {

inline DLDataType dlpack_type(DType dtype) { return {u8(facts(dtype).code), u8(facts(dtype).bits), 1}; }

class Invocation {
public:
    explicit Invocation(const Op& called)
        : op(called),
          types(size_t(op.type_parameter_count)),
          attributes(size_t(op.attribute_count)),
          tensors(size_t(op.tensor_count)),
          held(tensors.size()) {}

    Invocation(const Invocation&) = delete;

    // No strides mean row-major.
    void pass(int t, void* data, DLDevice device, DType dtype, std::vector<int64_t> shape,
              std::vector<int64_t> strides = {}) {
        Held& own = held[size_t(t)] = {{}, std::move(shape), std::move(strides)};
        int64_t* const steps = own.strides.empty() ? nullptr : own.strides.data();
        own.tensor = {data, device, int(own.shape.size()), dlpack_type(dtype), own.shape.data(), steps, 0};
        tensors[size_t(t)] = &own.tensor;
    }

    Call call() const { return {op, types.data(), tensors.data(), attributes.data()}; }

    // The rest need only the inputs.

    const DType* tensor_dtypes() const {
        const DType* const of_attributes = Dispatch(call(), false).choose().attribute_dtypes;
        check_attributes(call(), of_attributes);
        for (int a = 0; a < op.attribute_count; ++a) {
            const OpdslScalar value = attributes[size_t(a)];
            if (facts(of_attributes[a]).is_integer() && double(value.integer) != value.real)
                refuse(OPDSL_TYPE_ERROR, "`", op.attributes[a], "` must be an integer");
        }
        return of_attributes - op.tensor_count;
    }

    bool is_needed(int t) const {
        return op.tensors[t].like >= 0 ? tensors[size_t(op.tensors[t].like)] != nullptr
                                       : !op.tensors[t].is_optional;
    }

    std::vector<int64_t> shape_of(int t, const Extents& extents) const {
        i64 shape[max_rank];
        int rank;
        require(opdsl_shape_of, &op.tensors[t], +extents.views, &extents, +shape, &rank);
        return {shape, shape + rank};
    }

    // Takes a function that gives a status of the C ABI.
    template <class F>
    void checked(F function) const {
        OpdslError error;
        if (const OpdslStatus status = function(&error))
            refuse(status,
                   std::string(error.message)
                       .substr(std::min(std::string(op.name).size() + 2, std::string(error.message).size())));
    }

    const Op& op;
    std::vector<DLDataType> types;
    std::vector<OpdslScalar> attributes;  // An integer is given in both fields.
    std::vector<const DLTensor*> tensors;

private:
    struct Held {
        DLTensor tensor;
        std::vector<int64_t> shape, strides;
    };
    std::vector<Held> held;
};

}  // namespace opdsl
