// A stand-in for MIGraphX's C++ API that does, at its worst, what MIGraphX may: it merges equal allocations, aligns
// them to four elements only, drops each `contiguous` that it can, and on request narrows f64 inputs.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

enum migraphx_shape_datatype_t {
    migraphx_shape_bool_type, migraphx_shape_uint8_type, migraphx_shape_int8_type, migraphx_shape_fp8e4m3fn_type,
    migraphx_shape_fp8e4m3fnuz_type, migraphx_shape_fp8e5m2_type, migraphx_shape_fp8e5m2fnuz_type,
    migraphx_shape_half_type, migraphx_shape_bf16_type, migraphx_shape_int16_type,
    migraphx_shape_float_type, migraphx_shape_int32_type, migraphx_shape_double_type, migraphx_shape_int64_type,
};
using const_migraphx_instruction_t = struct Node*;
using migraphx_instructions_t = std::vector<Node*>*;
inline void migraphx_instructions_create(migraphx_instructions_t* list, Node* const* nodes, size_t count) {
    *list = new std::vector<Node*>(nodes, nodes + count);
}

namespace migraphx {

struct own {};
template <class F, class... Arguments> void call(F function, Arguments... arguments) { function(arguments...); }

struct shape {
    using Numbers = std::vector<size_t>;
    migraphx_shape_datatype_t kind;
    Numbers sizes, steps;

    shape(migraphx_shape_datatype_t type, Numbers lengths, Numbers strides = {}) : kind(type), sizes(lengths), steps(strides) {
        for (size_t d = sizes.size(), step = 1; strides.empty() && d--; step *= sizes[d]) steps.insert(steps.begin(), step);
    }
    migraphx_shape_datatype_t type() const { return kind; }
    Numbers lengths() const { return sizes; }
    Numbers strides() const { return steps; }
    bool dynamic() const { return false; }
    bool standard() const { return steps == shape(kind, sizes).steps; }
    size_t unit() const { return size_t(1) << ((kind >= 7) + (kind >= 10) + (kind >= 12)); }
    size_t elements() const { return shape(kind, sizes).steps[0] * sizes[0]; }
    size_t bytes() const { return (index(elements() - 1) + 1) * unit(); }
    size_t index(size_t flat) const {
        size_t offset = 0;
        for (size_t d = sizes.size(); d--; flat /= sizes[d]) offset += flat % sizes[d] * steps[d];
        return offset;
    }
};

struct argument {
    shape layout;
    char* start;

    argument(shape given, void* buffer) : layout(given), start(static_cast<char*>(buffer)) {}
    explicit argument(shape given) : argument(given, new char[given.bytes() + 4 * given.unit()]() + 4 * given.unit()) {}
    static argument generate(shape given) { return argument(given); }
    shape get_shape() const { return layout; }
    char* data() const { return start; }
};
using shapes = std::vector<shape>;
using arguments = std::vector<argument>;

struct context {
    template <class T> T get_queue() { return nullptr; }
};

struct experimental_custom_op_base {
    virtual ~experimental_custom_op_base() = default;
    virtual std::string name() const = 0;
    virtual argument compute(context, shape, arguments) const = 0;
    virtual shape compute_shape(shapes) const = 0;
    virtual std::vector<size_t> output_alias(shapes) const { return {}; }
    virtual bool runs_on_offload_target() const = 0;
};
inline std::map<std::string, std::shared_ptr<experimental_custom_op_base>> registry;
template <class T>
void register_experimental_custom_op(T& op) {
    static_assert(std::is_final_v<T>);
    registry[op.name()] = std::make_shared<T>(op);
}

}  // namespace migraphx

struct Node {
    std::string name;
    migraphx::shape shape;
    std::vector<Node*> inputs;

    migraphx::shape infer() const {
        migraphx::shapes shapes;
        for (const Node* input : inputs) shapes.push_back(input->shape);
        return name == "contiguous" ? migraphx::shape(shapes[0].kind, shapes[0].sizes) : migraphx::registry.at(name)->compute_shape(shapes);
    }
};

namespace migraphx {

struct operation {
    std::string name;
    operation(const char* given) : name(given) {}
};
using target = operation;

struct instruction {
    Node* node;
    Node* get_handle_ptr() const { return node; }
};

struct instructions {
    std::vector<Node*> nodes;
    instructions(std::initializer_list<instruction> given) { for (instruction each : given) nodes.push_back(each.node); }
    instructions(migraphx_instructions_t list, own) : nodes(*std::unique_ptr<std::vector<Node*>>(list)) {}
};

struct module {
    std::shared_ptr<std::vector<Node*>> nodes = std::make_shared<std::vector<Node*>>();

    instruction add(Node node) { return {nodes->emplace_back(new Node(node))}; }
    instruction add_parameter(const std::string& name, shape given) { return add({"@" + name, given, {}}); }
    instruction add_return(const instructions& given) { return add({"return", given.nodes[0]->shape, given.nodes}); }
    instruction add_allocation(const shape& given) {
        for (Node* node : *nodes) {
            if (node->name == "allocate" && node->shape.sizes == given.sizes) return {node};
        }
        return add({"allocate", given, {}});
    }
    instruction add_instruction(const operation& op, const instructions& given) {
        const Node node = {op.name, given.nodes[0]->shape, given.nodes};
        return add({op.name, node.infer(), given.nodes});
    }
};

struct compile_options {
    bool narrows = false;
    void set_offload_copy() {}
};

struct program_parameters : std::map<std::string, argument> {
    void add(const std::string& name, const argument& value) { emplace("@" + name, value); }
};

struct program {
    module main;
    module get_main_module() { return main; }

    void compile(const target&, const compile_options& options) {
        for (Node* node : *main.nodes) {
            if (options.narrows && node->shape.kind == migraphx_shape_double_type) node->shape.kind = migraphx_shape_float_type;
            if (!registry.count(node->name)) continue;
            for (Node*& input : node->inputs) {
                Node* const kept = input;
                if (kept->name != "contiguous") continue;
                try {
                    input = kept->inputs[0], node->infer();
                } catch (const std::exception&) {
                    input = kept;
                }
            }
            node->infer();
        }
    }

    arguments eval(const program_parameters& parameters) const {
        std::map<const Node*, argument> values;
        for (const Node* node : *main.nodes) {
            arguments inputs;
            for (const Node* input : node->inputs) inputs.push_back(values.at(input));
            if (node->name == "return") return inputs;
            values.emplace(node, node->name[0] == '@' ? parameters.at(node->name) : compute(*node, inputs));
        }
        return {};
    }

    static argument compute(const Node& node, const arguments& inputs) {
        if (registry.count(node.name)) return registry.at(node.name)->compute({}, node.shape, inputs);
        const argument result(node.shape);
        for (size_t at = 0, unit = node.shape.unit(); node.name == "contiguous" && at < node.shape.elements(); ++at)
            std::memcpy(result.start + at * unit, inputs[0].start + inputs[0].layout.index(at) * unit, unit);
        return result;
    }
};

}  // namespace migraphx
