// The functions that Paddle's build would generate for the made-up ops. Each returns what it was given.
#pragma once

#include "paddle/phi/api/include/api.h"

namespace paddle::experimental {

Tensor texts(const std::string&, const std::string&, const std::vector<std::string>&,
             const paddle::optional<std::string>&);
Tensor names(const Tensor&, int, int, int, int, int, int);
Tensor numbers(const Tensor&, int, const Scalar&, int, float, int64_t, size_t, float, float,
               const paddle::optional<std::vector<int>>&, const std::vector<double>&,
               const std::vector<float>&, const std::vector<bool>&, const std::vector<phi::Scalar>&,
               DataLayout);
void nothing();

}  // namespace paddle::experimental
