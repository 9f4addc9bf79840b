// All that an instance file includes. It must come first, since it sets how the compiler treats floats.
#pragma once

#if defined(__clang__)
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off", "no-trapping-math", "no-thread-jumps", "no-tree-pre", "no-tree-sink")
#endif

#define OPDSL_VECTORIZE 1

#include "loops/elements.hpp"
#include "loops/folds.hpp"
#include "loops/scans.hpp"
#include "loops/whole_loops.hpp"

namespace opdsl::cpu {

// Clang's -ffp-contract=fast overrides the pragma, and defines no macro.
static inline bool fuses_products() {
    volatile f32 factor = 1 + 0x1p-12f;
    const f32 a = factor, b = factor;
    return a * b - (1 + 0x1p-11f) != 0;
}

}  // namespace opdsl::cpu
