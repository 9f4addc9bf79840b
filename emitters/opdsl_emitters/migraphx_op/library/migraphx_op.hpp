// An op as MIGraphX's custom ops.
//
// A custom op has one result and no attributes. So all that a call writes, and its workspace, lie in one
// allocation of bytes, of which further ops take views; and each call is registered under a name that tells
// its settings.
#pragma once

#include <hip/hip_runtime_api.h>

#include <stdexcept>
#include <utility>

#include "host/invocation.hpp"
#include "migraphx_value.hpp"

namespace opdsl::graph {

using opdsl_migraphx::Value;
using Type = migraphx_shape_datatype_t;
using Lengths = std::vector<size_t>;

#if !defined(OPDSL_MIGRAPHX_DEVICE)
#define OPDSL_MIGRAPHX_DEVICE 10  // DLPack's number for ROCm.
#endif

// By name, since their numbers differ between releases.
inline constexpr std::pair<DType, Type> types[] = {
    {DType::b8, migraphx_shape_bool_type},
    {DType::u8, migraphx_shape_uint8_type},
    {DType::i8, migraphx_shape_int8_type},
    {DType::i16, migraphx_shape_int16_type},
    {DType::i32, migraphx_shape_int32_type},
    {DType::i64, migraphx_shape_int64_type},
    {DType::f16, migraphx_shape_half_type},
    {DType::bf16, migraphx_shape_bf16_type},
    {DType::f32, migraphx_shape_float_type},
    {DType::f64, migraphx_shape_double_type},
    {DType::f8e4m3fn, migraphx_shape_fp8e4m3fn_type},
    {DType::f8e4m3fnuz, migraphx_shape_fp8e4m3fnuz_type},
    {DType::f8e5m2, migraphx_shape_fp8e5m2_type},
    {DType::f8e5m2fnuz, migraphx_shape_fp8e5m2fnuz_type},
};

inline DType dtype_of(Type type, const char* name) {
    for (const auto& [ours, theirs] : types) {
        if (theirs == type) return ours;
    }
    refuse(OPDSL_TYPE_ERROR, "`", name, "` has a dtype that no op computes with");
}

inline Type type_of(DType dtype) {
    return std::find_if(std::begin(types), std::end(types), [&](auto pair) { return pair.first == dtype; })
        ->second;
}

// An allocation is aligned only to a few of its elements.
constexpr size_t alignment = 256;
inline size_t aligned(size_t number) { return (number + alignment - 1) / alignment * alignment; }
inline char* start_of(const migraphx::argument& allocation) {
    return reinterpret_cast<char*>(aligned(reinterpret_cast<uintptr_t>(allocation.data())));
}

inline std::string describe(const migraphx::shape& shape) {
    const Lengths lengths = shape.lengths();
    return facts(dtype_of(shape.type(), "a tensor")).name +
           show_shape(std::vector<i64>(lengths.begin(), lengths.end()).data(), int(lengths.size()));
}

// One tensor inside a call's allocation.
struct View final : migraphx::experimental_custom_op_base {
    View(const migraphx::shape& given, size_t start) : shape(given), offset(start) {}

    std::string name() const override {
        return join("opdsl::view(", describe(shape), " at ", i64(offset), ")");
    }
    bool runs_on_offload_target() const override { return true; }
    std::vector<size_t> output_alias(migraphx::shapes) const override { return {0}; }
    migraphx::shape compute_shape(migraphx::shapes) const override { return shape; }
    migraphx::argument compute(migraphx::context, migraphx::shape,
                               migraphx::arguments inputs) const override {
        return {shape, start_of(inputs[0]) + offset};
    }

    migraphx::shape shape;
    size_t offset;
};

struct Settings {
    std::vector<std::optional<Value>> inputs;
    std::vector<OpdslScalar> attributes;
    std::vector<std::optional<Type>> types;
    std::vector<bool> wanted;  // By result: whether to compute an optional one.
};

// It takes the inputs that are present, and then its allocation.
class CustomOp : public migraphx::experimental_custom_op_base {
public:
    CustomOp(const char* prefix, const Op& called, const Settings& settings)
        : op(&called), attributes(settings.attributes) {
        if (migraphx::shape(migraphx_shape_half_type, {1}).bytes() != 2)
            throw std::runtime_error(
                "this program was compiled against the headers of another release of MIGraphX");
        guarded([&] { lay_out(settings); });
        full_name = join(prefix, "::", op->name, "(");
        for (const Slot& slot : slots) full_name += slot.shape ? describe(*slot.shape) + " " : "none ";
        for (const OpdslScalar& each : attributes)
            full_name += join(i64(each.integer), "/", bit_cast<i64>(each.real), " ");
        for (const DLDataType& each : chosen_types) full_name += join(each.code, "/", each.bits, " ");
        full_name += join(i64(workspace_bytes), ")");
    }

    std::string name() const override { return full_name; }
    bool runs_on_offload_target() const override { return true; }
    std::vector<size_t> output_alias(migraphx::shapes inputs) const override { return {inputs.size() - 1}; }

    // MIGraphX drops the `contiguous` before an input unless this throws.
    migraphx::shape compute_shape(migraphx::shapes inputs) const override {
        guarded([&] {
            std::vector<migraphx::shape> shapes;
            for (size_t at = 0; at + 1 < inputs.size(); ++at) shapes.push_back(inputs[at]);
            check_inputs(shapes);
            if (inputs[inputs.size() - 1].bytes() < bytes())
                refuse(OPDSL_VALUE_ERROR, "its allocation is too small");
            if (workspace_for(shapes) > workspace_bytes)
                refuse(OPDSL_VALUE_ERROR, "these strides need a larger workspace");
        });
        return inputs[inputs.size() - 1];
    }

    migraphx::argument compute(migraphx::context context, migraphx::shape,
                               migraphx::arguments inputs) const override {
        const hipStream_t queue = context.get_queue<hipStream_t>();
        char* const start = start_of(inputs[inputs.size() - 1]);
        std::vector<migraphx::shape> shapes;
        std::vector<char*> data;
        for (size_t at = 0; at + 1 < inputs.size(); ++at)
            shapes.push_back(inputs[at].get_shape()), data.push_back(inputs[at].data());
        guarded([&] {
            check_inputs(shapes);
            // Other instructions may read a `mut` input, so the call writes a copy.
            for_each_input([&](int t, size_t at) {
                const Slot& slot = slots[size_t(t)];
                if (op->tensors[t].use != OPDSL_MUTATED) return;
                if (hipMemcpyAsync(start + slot.offset, data[at], slot.shape->bytes(),
                                   hipMemcpyDeviceToDevice, queue) != hipSuccess)
                    refuse(OPDSL_DEVICE_ERROR, "cannot copy `", op->tensors[t].name, "`");
            });
            Invocation invocation(*op);
            pass_all(invocation, shapes, data, start);
            invocation.checked([&](OpdslError* error) {
                return run(invocation.call(), start + workspace_offset, workspace_bytes, queue, error);
            });
        });
        return inputs[inputs.size() - 1];
    }

    // Of the allocation.
    size_t bytes() const { return workspace_offset + workspace_bytes + alignment; }

    // Of the `mut` inputs and then of the results.
    std::vector<std::optional<Value>> add_views(migraphx::module& module,
                                                const migraphx::instruction& call) const {
        std::vector<std::optional<Value>> values;
        for (int t = 0; t < op->tensor_count; ++t) {
            const Slot& slot = slots[size_t(t)];
            if (op->tensors[t].use == OPDSL_INPUT) continue;
            values.emplace_back();
            if (!slot.shape) continue;
            View view(*slot.shape, slot.offset);
            migraphx::register_experimental_custom_op(view);
            values.back().emplace(
                Value{module.add_instruction(migraphx::operation(view.name().c_str()), {call}), view.shape});
        }
        return values;
    }

private:
    // A tensor of the call, row-major.
    struct Slot {
        std::optional<migraphx::shape> shape;
        std::vector<int64_t> lengths;  // Unlike MIGraphX's, they are empty for a 0-d tensor.
        size_t offset = 0;
    };

    template <class Work>
    void guarded(Work work) const {
        try {
            work();
        } catch (const Failure& failure) {
            throw std::runtime_error(join(op->name, ": ", failure.message));
        }
    }

    // With each one's place among the present inputs.
    template <class Visit>
    size_t for_each_input(Visit visit) const {
        size_t at = 0;
        for (int t = 0; t < op->tensor_count && op->tensors[t].use != OPDSL_RESULT; ++t) {
            if (slots[size_t(t)].shape) visit(t, at++);
        }
        return at;
    }

    void place(Slot& slot, DType dtype, std::vector<int64_t> lengths, bool is_written) {
        slot.shape.emplace(type_of(dtype),
                           lengths.empty() ? Lengths{1} : Lengths(lengths.begin(), lengths.end()));
        slot.lengths = std::move(lengths);
        if (is_written)
            slot.offset = std::exchange(workspace_offset, aligned(workspace_offset + slot.shape->bytes()));
    }

    void lay_out(const Settings& settings) {
        Invocation invocation(*op);
        for (const std::optional<Type>& type : settings.types)
            chosen_types.push_back(type ? dlpack_type(dtype_of(*type, "a type parameter")) : DLDataType{});
        invocation.attributes = attributes, invocation.types = chosen_types;
        slots.resize(size_t(op->tensor_count));
        std::vector<migraphx::shape> given, packed;
        int t = 0;
        for (const std::optional<Value>& input : settings.inputs) {
            const OpdslTensor& tensor = op->tensors[t];
            Slot& slot = slots[size_t(t++)];
            if (!input) continue;
            if (input->shape.dynamic()) refuse(OPDSL_VALUE_ERROR, "`", tensor.name, "` has a dynamic shape");
            Lengths lengths = input->shape.lengths();
            if (lengths == Lengths{1} && tensor.rank == 0 && !tensor.has_leading) lengths.clear();
            const DType dtype = dtype_of(input->shape.type(), tensor.name);
            place(slot, dtype, {lengths.begin(), lengths.end()}, tensor.use == OPDSL_MUTATED);
            invocation.pass(t - 1, nullptr, {}, dtype, slot.lengths);
            given.push_back(input->shape), packed.push_back(*slot.shape);
        }
        const DType* const dtypes = invocation.tensor_dtypes();
        const Extents extents(invocation.call());
        for (const bool is_wanted : settings.wanted) {
            if (is_wanted || invocation.is_needed(t))
                place(slots[size_t(t)], dtypes[t], invocation.shape_of(t, extents), true);
            ++t;
        }
        workspace_bytes = std::max(workspace_for(given), workspace_for(packed));
    }

    void check_inputs(const std::vector<migraphx::shape>& shapes) const {
        if (for_each_input([](int, size_t) {}) != shapes.size())
            refuse(OPDSL_TYPE_ERROR, "it has a wrong number of inputs");
        for_each_input([&](int t, size_t at) {
            const migraphx::shape &declared = *slots[size_t(t)].shape, &found = shapes[at];
            // Some releases narrow i64 and f64 to f32, for which there may be an instance too.
            if (found.type() != declared.type() || found.lengths() != declared.lengths())
                refuse(OPDSL_TYPE_ERROR, "`", op->tensors[t].name, "` was added as ", describe(declared),
                       ", and arrives as ", describe(found));
            if (op->tensors[t].use == OPDSL_MUTATED && !found.standard())
                refuse(OPDSL_VALUE_ERROR, "`", op->tensors[t].name,
                       "` is written, and so must be contiguous");
        });
    }

    void pass_all(Invocation& invocation, const std::vector<migraphx::shape>& shapes,
                  const std::vector<char*>& data, char* start) const {
        DLDevice device = {OPDSL_MIGRAPHX_DEVICE, 0};
        if (hipGetDevice(&device.device_id) != hipSuccess)
            refuse(OPDSL_DEVICE_ERROR, "cannot find the current GPU");
        invocation.attributes = attributes, invocation.types = chosen_types;
        const auto pass = [&](int t, char* place, const Lengths& strides) {
            const Slot& slot = slots[size_t(t)];
            invocation.pass(t, place, device, dtype_of(slot.shape->type(), ""), slot.lengths,
                            {strides.begin(), strides.end()});
        };
        for_each_input([&](int t, size_t at) { pass(t, data[at], shapes[at].strides()); });
        for (int t = 0; t < op->tensor_count; ++t) {
            if (op->tensors[t].use != OPDSL_INPUT && slots[size_t(t)].shape)
                pass(t, start + slots[size_t(t)].offset, {});
        }
    }

    // The plan may depend on how the inputs are aligned, which is not known yet. Nothing reads these
    // addresses.
    size_t workspace_for(const std::vector<migraphx::shape>& shapes) const {
        size_t most = 0;
        for (const size_t elements : {0, 4, 1}) {
            const auto address = [](size_t number) { return reinterpret_cast<char*>((number + 1) << 44); };
            std::vector<char*> data;
            for (const migraphx::shape& shape : shapes)
                data.push_back(address(data.size()) +
                               elements * size_t(facts(dtype_of(shape.type(), "")).bits / 8));
            Invocation invocation(*op);
            pass_all(invocation, shapes, data, address(data.size()));
            size_t needed = 0;
            invocation.checked(
                [&](OpdslError* error) { return workspace_size(invocation.call(), &needed, error); });
            most = std::max(most, needed);
        }
        return most;
    }

    const Op* op;
    std::vector<OpdslScalar> attributes;
    std::vector<DLDataType> chosen_types;
    std::vector<Slot> slots;
    size_t workspace_offset = 0, workspace_bytes = 0;
    std::string full_name;
};

// Registers the call, adds it to the module, and gives the `mut` inputs as it leaves them and then its
// results.
template <class Custom>
std::vector<std::optional<Value>> add_call(migraphx::module& module, const Op& op, const Settings& settings) {
    Custom custom(settings);
    migraphx::register_experimental_custom_op(custom);
    std::vector<migraphx::instruction> inputs;
    for (size_t t = 0; t < settings.inputs.size(); ++t) {
        if (!settings.inputs[t]) continue;
        const migraphx::instruction& input = settings.inputs[t]->instruction;
        inputs.push_back(op.tensors[t].use == OPDSL_MUTATED
                             ? module.add_instruction(migraphx::operation("contiguous"), {input})
                             : input);
    }
    inputs.push_back(module.add_allocation(
        {migraphx_shape_uint8_type, Lengths{opdsl_migraphx::unused_size(custom.bytes())}}));
    // The C++ API makes such a list only from a number of instructions that is known when it is compiled.
    std::vector<const_migraphx_instruction_t> handles;
    for (const migraphx::instruction& input : inputs) handles.push_back(input.get_handle_ptr());
    migraphx_instructions_t list;
    migraphx::call(&migraphx_instructions_create, &list, handles.data(), handles.size());
    const migraphx::instructions owned(list, migraphx::own{});
    return custom.add_views(module,
                            module.add_instruction(migraphx::operation(custom.name().c_str()), owned));
}

}  // namespace opdsl::graph
