// Runs an op's kernels on Paddle's tensors.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "opdsl/abi.h"
#include "paddle/phi/api/include/tensor.h"

#pragma GCC visibility push(hidden)
namespace opdsl_paddle {

struct Request {
  int op;                              // Its place in the dispatcher.
  std::vector<paddle::Tensor> inputs;  // An undefined one is absent.
  std::vector<OpdslScalar> attributes;
  std::vector<std::string> types = {};  // By type parameter. An empty name leaves it to the tensors.
  std::vector<bool> wanted = {};        // By result: whether to compute an optional one.
  bool copies = false;                  // Whether it writes copies of the `mut` inputs.
};

// Gives the `mut` inputs and then the results, of which the absent ones are undefined. It throws Paddle's
// errors.
std::vector<paddle::Tensor> run(const Request& request);

// For an in-place form.
inline paddle::Tensor& assign(paddle::Tensor& target, const paddle::Tensor& value) {
  if (target.impl() != value.impl()) target.copy_(value, target.place(), true);
  return target;
}

template <class Optional>
Optional& assign(Optional& target, const paddle::Tensor& value) {
  if (target) assign(*target, value);
  return target;
}

}  // namespace opdsl_paddle
#pragma GCC visibility pop
