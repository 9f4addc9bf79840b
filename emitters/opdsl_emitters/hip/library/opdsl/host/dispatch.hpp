// Chooses the instance that has a call's dtypes.
#pragma once

#include "failure.hpp"

namespace opdsl {

struct DTypeFacts {
    const char* name;
    int code, bits;  // DLPack's.

    bool is_integer() const { return code <= 1 || code == 6; }
    i64 highest() const { return code == 6 ? 1 : i64(~u64(0) >> (64 - bits + (code == 0))); }
    i64 lowest() const { return code == 0 ? -highest() - 1 : 0; }
};

inline const DTypeFacts& facts(DType dtype) {
    static constexpr DTypeFacts table[] = {
        {"bool", 6, 8},      {"u8", 1, 8},          {"i8", 0, 8},      {"i16", 0, 16},        {"i32", 0, 32},
        {"i64", 0, 64},      {"f16", 2, 16},        {"bf16", 4, 16},   {"f32", 2, 32},        {"f64", 2, 64},
        {"f8e4m3fn", 10, 8}, {"f8e4m3fnuz", 11, 8}, {"f8e5m2", 12, 8}, {"f8e5m2fnuz", 13, 8},
    };
    return table[int(dtype)];
}

inline DType from_dlpack(const DLDataType& type, const char* name) {
    for (int known = 0; known < int(DType::none) && type.lanes == 1; ++known) {
        if (facts(DType(known)).code == type.code && facts(DType(known)).bits == type.bits)
            return DType(known);
    }
    refuse(OPDSL_TYPE_ERROR, "`", name, "` has an unknown dtype: code ", type.code, ", ", type.bits,
           " bits, ", type.lanes, " lanes");
}

struct Chosen {
    const Instance* instance;
    const DType* attribute_dtypes;
};

class Dispatch {
public:
    // A caller that allocates the results asks before they exist.
    explicit Dispatch(const Call& call, bool has_results = true)
        : op(call.op), count(op.type_parameter_count + op.tensor_count) {
        u64 passed = 0;
        for (int t = 0; t < op.tensor_count; ++t) {
            const OpdslTensor& parameter = op.tensors[t];
            const bool is_needed = !parameter.is_optional && (has_results || parameter.use != OPDSL_RESULT);
            if (!call.tensors[t] && is_needed) refuse(OPDSL_TYPE_ERROR, "`", parameter.name, "` is missing");
            wanted[op.type_parameter_count + t] =
                call.tensors[t] ? from_dlpack(call.tensors[t]->dtype, parameter.name) : DType::none;
            passed |= u64(call.tensors[t] != nullptr) << t;
        }
        for (int p = 0; p < op.type_parameter_count; ++p) {
            const TypeParameter& parameter = op.type_parameters[p];
            if (call.types[p].bits) wanted[p] = from_dlpack(call.types[p], parameter.name);
            else if (parameter.tensors & passed) wanted[p] = DType::none;
            else if (parameter.fallback != DType::none) wanted[p] = parameter.fallback;
            else refuse(OPDSL_TYPE_ERROR, "no argument gives the dtype `", parameter.name, "`");
        }
    }

    Chosen choose() const {
        int most = 0;
        for (int i = 0; i < op.instance_count; ++i) {
            const int agreed = agreement(i);
            if (agreed == count) return {op.instances[i](), dtypes(i) + count};
            most = agreed > most ? agreed : most;
        }
        refuse_argument(most);
    }

private:
    const DType* dtypes(int instance) const { return op.dtypes + instance * (count + op.attribute_count); }

    // How many arguments suit an instance, before the first that does not.
    int agreement(int instance) const {
        int at = 0;
        while (at < count && (wanted[at] == DType::none || wanted[at] == dtypes(instance)[at])) ++at;
        return at;
    }

    [[noreturn]] void refuse_argument(int at) const {
        std::string choices;
        unsigned listed = 0;
        for (int i = 0; i < op.instance_count; ++i) {
            const DType dtype = dtypes(i)[at];
            if (agreement(i) < at || (listed >> int(dtype) & 1)) continue;
            choices += join(listed ? " or " : "", facts(dtype).name);
            listed |= 1u << int(dtype);
        }
        const int tensor = at - op.type_parameter_count;
        const char* name = tensor < 0 ? op.type_parameters[at].name : op.tensors[tensor].name;
        refuse(OPDSL_TYPE_ERROR, "`", name, "` is ", facts(wanted[at]).name, ", where this build takes ",
               choices);
    }

    const Op& op;
    const int count;
    DType wanted[2 * max_tensors];
};

inline void check_attributes(const Call& call, const DType* dtypes) {
    for (int a = 0; a < call.op.attribute_count; ++a) {
        const DTypeFacts& dtype = facts(dtypes[a]);
        const i64 value = call.attributes[a].integer;
        if (dtype.is_integer() && (value < dtype.lowest() || value > dtype.highest())) {
            refuse(OPDSL_VALUE_ERROR, "`", call.op.attributes[a], "` is ", value, ", which does not fit in ",
                   dtype.name);
        }
    }
}

}  // namespace opdsl
