// Builds a program of several calls, and prints `label = numbers` for what it gives.
#include <cstdio>

#include "ours_migraphx.hpp"

using namespace ours_migraphx;
using opdsl_migraphx::add_parameter;

template <class Work>
void print_refusal(const char* label, Work work) {
    try {
        migraphx::program program;
        migraphx::module module = program.get_main_module();
        work(program, module);
    } catch (const std::runtime_error& error) {
        std::printf("%s = %s\n", label, error.what());
    }
}

int main() {
    constexpr auto f32 = migraphx_shape_float_type;
    float numbers[] = {3, 1, 4, 1, 5, 9}, one = 1;
    const migraphx::shape transposed(f32, {2, 3}, {1, 2}), repeated(f32, {3}, {0});
    migraphx::program program;
    migraphx::module module = program.get_main_module();
    const Value x = add_parameter(module, "x", transposed), bias = add_parameter(module, "bias", repeated);
    const Value plain = add_shift(module, x), biased = add_shift(module, x, bias, 10), again = add_shift(module, plain);
    const Results_best best = add_best(module, again, x, 2, true);
    module.add_return({plain.instruction, biased.instruction, again.instruction, best.seen.instruction,
                       best.values.instruction, best.total->instruction, x.instruction});
    program.compile("gpu", {});
    migraphx::program_parameters parameters;
    parameters.add("x", {transposed, numbers}), parameters.add("bias", {repeated, &one});
    const char* labels[] = {"plain", "biased", "again", "seen", "values", "total", "x"};
    const char** label = labels;
    for (const migraphx::argument& result : program.eval(parameters)) {
        std::printf("%s =", *label++);
        for (size_t at = 0; at < result.get_shape().elements(); ++at)
            std::printf(" %g", reinterpret_cast<float*>(result.data())[result.get_shape().index(at)]);
        std::printf("\n");
    }

    print_refusal("shape", [&](auto&, auto& other) {
        add_shift(other, add_parameter(other, "x", transposed), add_parameter(other, "bias", {f32, {2}}));
    });
    print_refusal("dtype", [&](auto&, auto& other) {
        add_shift(other, add_parameter(other, "x", {migraphx_shape_int32_type, {2}}));
    });
    print_refusal("narrowed", [&](auto& whole, auto& other) {
        add_shift(other, add_parameter(other, "x", {migraphx_shape_double_type, {2}}));
        whole.compile("gpu", {true});
    });
}
