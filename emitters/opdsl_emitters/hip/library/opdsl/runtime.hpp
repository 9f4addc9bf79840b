// What the dispatcher tells the runtime about an op, and asks of it.
#pragma once

#include "abi.h"
#include "checks.h"
#include "instance.hpp"

namespace opdsl {

enum class DType : u8 {
    b8, u8, i8, i16, i32, i64, f16, bf16, f32, f64, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, none
};

constexpr int max_attributes = 256;

struct TypeParameter {
    const char* name;
    u64 tensors;     // Those declared with it, a bit each.
    DType fallback;  // Where neither they nor the caller say.
};

using InstanceGetter = const Instance* (*)();

struct Instances {
    const TypeParameter* type_parameters;
    int type_parameter_count;
    // For each instance, the dtypes of its type parameters, then of its tensors, then of its attributes.
    const DType* dtypes;
    const InstanceGetter* instances;
    int instance_count;
};

struct Op : OpdslPlan, Instances {};

struct Call {
    const Op& op;
    const DLDataType* types;  // One with no bits is left to the tensors.
    const DLTensor* const* tensors;
    const OpdslScalar* attributes;
};

// The arguments of a C function, gathered for a `Call`. Each array has one to spare, as none may be empty.
template <int Types, int Tensors, int Attributes>
struct Listed {
    DLDataType types[Types + 1];
    const DLTensor* tensors[Tensors + 1];
    OpdslScalar attributes[Attributes + 1];

    Call to(const Op& op) const { return {op, types, tensors, attributes}; }
};

OPDSL_HIDDEN OpdslStatus run(const Call&, void* /*workspace*/, size_t, void* /*stream*/, OpdslError*);
// Launches a call that needs no workspace, which most do not; of any other it only gives the bytes.
OPDSL_HIDDEN OpdslStatus run_or_size(const Call&, size_t* /*bytes*/, void* /*stream*/, OpdslError*);
OPDSL_HIDDEN OpdslStatus workspace_size(const Call&, size_t* /*bytes*/, OpdslError*);
OPDSL_HIDDEN OpdslStatus explain(const Call&, char* /*text*/, size_t /*capacity*/, OpdslError*);

}  // namespace opdsl
