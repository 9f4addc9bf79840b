// The kernel and the inference of a custom op, from a description of it.
//
// Paddle cannot give an optional input a gradient, and its inference takes an absent tensor for a 0-d one. So
// a stand-in of one f32 takes the place of an absent tensor, and a bool attribute says which it is.
#pragma once

#include <cstdlib>
#include <utility>

#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/api/include/api.h"
#include "paddle_types.h"

#pragma GCC visibility push(hidden)
namespace opdsl_paddle {

using Shape = std::vector<int64_t>;
using Attributes = std::vector<paddle::any>;

// Its attributes are the op's own, then a dtype's name for each type parameter, and then the flags.
struct CustomOp {
  int op;
  std::vector<int> flags;  // By tensor: the attribute that says whether it is there, or -1.
  bool is_in_place = false;
  // Paddle leaves the gradient of an unused output undefined. So a gradient op, whose first inputs are those
  // gradients, may take this many outputs last, for the shapes of zeros.
  size_t saved_outputs = 0;

  const opdsl::Op& called() const { return *opdsl_detail::paddle_ops[op]; }

  bool has(const Attributes& given, size_t t) const {
    return flags[t] < 0 || paddle::any_cast<bool>(given[size_t(flags[t])]);
  }

  // With every input undefined.
  Request request(const Attributes& given, size_t input_count) const {
    Request request = {op, std::vector<paddle::Tensor>(input_count), {}};
    auto next = given.begin();
    for (int a = 0; a < called().attribute_count; ++a) request.attributes.push_back(scalar(*next++));
    for (int p = 0; p < called().type_parameter_count; ++p)
      request.types.push_back(paddle::any_cast<std::string>(*next++));
    for (size_t t = input_count; t < flags.size(); ++t)
      request.wanted.push_back(flags[t] >= 0 && has(given, t));
    request.copies = !is_in_place;
    return request;
  }

  // A number travels as text, which a saved program keeps exactly: the integer, and the bits of the double.
  static OpdslScalar scalar(const paddle::any& given) {
    const std::string text = paddle::any_cast<std::string>(given);
    char* end;
    const int64_t integer = std::strtoll(text.c_str(), &end, 10);
    return {integer, opdsl::bit_cast<double>(std::strtoull(end, nullptr, 16))};
  }

  // What Paddle asks about: not the tensors that are written in place.
  bool is_plain_output(int t) const {
    const OpdslUse use = called().tensors[t].use;
    return use == OPDSL_RESULT || (use == OPDSL_MUTATED && !is_in_place);
  }
};

template <const CustomOp& Op>
void kernel(paddle::CustomOpKernelContext* context) {
  Request request = Op.request(context->Attrs(), context->InputRange().size() - Op.saved_outputs);
  const auto input = [&](size_t t) { return context->InputAt(context->InputRangeAt(t).first); };
  phi::Place place = phi::CPUPlace();
  for (size_t t = 0; t < request.inputs.size(); ++t) {
    if (!Op.has(context->Attrs(), t)) continue;
    const bool is_zero = t < Op.saved_outputs && !input(t).has_allocation();
    request.inputs[t] =
        is_zero ? paddle::experimental::full_like(input(request.inputs.size() + t), 0) : input(t);
    if (request.inputs[t].defined()) place = request.inputs[t].place();
  }
  std::vector<paddle::Tensor> outputs = run(request), plain;
  auto output = outputs.begin();
  for (int t = 0; t < Op.called().tensor_count; ++t) {
    if (Op.called().tensors[t].use == OPDSL_INPUT) continue;
    paddle::Tensor& tensor = *output++;
    if (Op.is_plain_output(t))
      plain.push_back(tensor.defined() ? tensor
                                       : paddle::experimental::full({1}, 0, DataType::FLOAT32, place));
    else if (tensor.defined()) tensor.bump_inplace_version();
  }
  if (!plain.empty()) context->ValidateAndAssignOutputs(plain);
}

// For an op that has no derivative, whose gradient Paddle would otherwise drop in silence.
template <const char* Reason>
void refuse_gradient(paddle::CustomOpKernelContext*) {
  PADDLE_THROW(common::errors::PreconditionNotMet("%s", Reason));
}

inline long long partial_product(long long a, long long b) {
  return a < 0 || b < 0 ? -1 : opdsl::product(a, b);
}

// As opdsl_solve, but a dimension of -1 is not known yet, and neither is any extent that needs it.
inline OpdslExtents solve_partly(const opdsl::Invocation& invocation) {
  const opdsl::Op& op = invocation.op;
  OpdslView views[opdsl::max_tensors];
  OpdslExtents extents = {{}, 0};
  OpdslRefusal refusal;
  std::vector<long long> attributes;
  for (const OpdslScalar& each : invocation.attributes) attributes.push_back(each.integer);
  OpdslSolver solver = {&op, views, attributes.data(), &extents, &refusal, 1, 0, false, {}};
  std::fill(std::fill_n(extents.of, OPDSL_MAX_RANK, 1), std::end(extents.of), OPDSL_UNKNOWN);
  for (int t = 0; t < op.tensor_count; ++t) {
    if (!(views[t] = opdsl::view_of(invocation.tensors[size_t(t)])).is_passed) continue;
    const std::vector<int64_t> ones(size_t(views[t].rank), 1);
    const int64_t* const shape = std::exchange(views[t].shape, ones.data());
    if (!opdsl_check_rank(&solver, t))
      opdsl::refuse(OPDSL_VALUE_ERROR, "`", op.tensors[t].name, "` has rank ", views[t].rank,
                    ", which does not fit ", op.tensors[t].declared);
    views[t].shape = shape;
    const int rank = views[t].rank - op.tensors[t].rank;
    extents.leading_rank = std::max(extents.leading_rank, rank);
    for (int d = 0; d < rank; ++d) {
      long long& known = extents.of[OPDSL_MAX_RANK - rank + d];
      if (shape[d] != 1 && (known == 1 || known == OPDSL_UNKNOWN)) known = shape[d];
    }
  }
  for (int slot = 0; slot < OPDSL_MAX_RANK; ++slot)
    solver.leading_size = partial_product(solver.leading_size, extents.of[slot]);
  for (int known = -1; std::exchange(known, solver.known_count) != solver.known_count;) {
    for (const OpdslStep* step = op.steps; step != op.steps + op.step_count; ++step) {
      const OpdslView& view = views[step->tensor];
      if (!step->axis && view.is_passed &&
          view.shape[view.rank - op.tensors[step->tensor].rank + step->dimension] < 0)
        continue;
      if ((step->axis ? opdsl_compute(&solver, step->axis)
                      : opdsl_fit(&solver, step->tensor, step->dimension)) == OPDSL_REFUSED)
        opdsl::refuse(OPDSL_VALUE_ERROR, refusal.message);
    }
  }
  return extents;
}

inline Shape partial_shape(const OpdslTensor& result, const OpdslExtents& extents) {
  const long long* const named = extents.of + OPDSL_MAX_RANK;
  Shape shape(named - (result.has_leading ? extents.leading_rank : 0), named);
  for (int d = 0; d < result.rank; ++d) {
    shape.push_back(1);
    for (const int* axis = opdsl_axes_of(&result, d); *axis; ++axis)
      shape.back() = partial_product(shape.back(), extents.of[OPDSL_SLOT(*axis)]);
  }
  return shape;
}

template <const CustomOp& Op>
std::vector<Shape> infer_shapes(const std::vector<Shape>& inputs, const std::vector<std::vector<Shape>>&,
                                const Attributes& given) {
  return with_paddles_errors(Op.called(), [&] {
    const Request request = Op.request(given, inputs.size());
    opdsl::Invocation invocation(Op.called());
    configure(invocation, request);
    for (size_t t = 0; t < inputs.size(); ++t) {
      if (Op.has(given, t)) invocation.pass(int(t), nullptr, {}, DType::f32, inputs[t]);
    }
    const OpdslExtents extents = solve_partly(invocation);
    std::vector<Shape> shapes;
    for (int t = 0; t < invocation.op.tensor_count; ++t) {
      const OpdslTensor& tensor = invocation.op.tensors[t];
      const int source = tensor.use == OPDSL_MUTATED ? t : tensor.like;
      if (!Op.is_plain_output(t)) continue;
      if (source >= 0) shapes.push_back(inputs[size_t(source)]);
      else shapes.push_back(is_computed(invocation, request, t) ? partial_shape(tensor, extents) : Shape{1});
    }
    return shapes;
  });
}

template <const CustomOp& Op>
std::vector<Shape> infer_gradient_shapes(const std::vector<Shape>& inputs,
                                         const std::vector<std::vector<Shape>>&, const Attributes&) {
  std::vector<Shape> shapes;
  for (int t = 0; t < Op.called().tensor_count; ++t) {
    if (const int source = Op.called().tensors[t].like; source >= 0) shapes.push_back(inputs[size_t(source)]);
  }
  return shapes;
}

template <const CustomOp& Op>
std::vector<DataType> infer_dtypes(const std::vector<DataType>& inputs,
                                   const std::vector<std::vector<DataType>>&, const Attributes& given) {
  return with_paddles_errors(Op.called(), [&] {
    const Request request = Op.request(given, inputs.size());
    opdsl::Invocation invocation(Op.called());
    configure(invocation, request);
    for (size_t t = 0; t < inputs.size(); ++t) {
      if (Op.has(given, t))
        invocation.pass(int(t), nullptr, {}, from_paddle(inputs[t], invocation.op.tensors[t].name), {});
    }
    const DType* const chosen = invocation.tensor_dtypes();
    std::vector<DataType> found;
    for (int t = 0; t < invocation.op.tensor_count; ++t) {
      const bool is_there =
          size_t(t) < inputs.size() ? Op.has(given, size_t(t)) : is_computed(invocation, request, t);
      if (Op.is_plain_output(t))
        found.push_back(is_there ? to_paddle(chosen[t], invocation.op.tensors[t].name) : DataType::FLOAT32);
    }
    return found;
  });
}

}  // namespace opdsl_paddle
#pragma GCC visibility pop
