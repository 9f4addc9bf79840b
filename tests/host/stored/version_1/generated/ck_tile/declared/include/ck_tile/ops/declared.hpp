// A scaffold from opdsl, for you to edit: opdsl never replaces it after that.

#pragma once

// Relative paths, since ck_tile may have an op of the same name.
#include "declared/kernel/declared_kernel.hpp"
#include "declared/pipeline/declared_pipeline.hpp"
#include "declared/pipeline/declared_policy.hpp"
#include "declared/pipeline/declared_problem.hpp"
