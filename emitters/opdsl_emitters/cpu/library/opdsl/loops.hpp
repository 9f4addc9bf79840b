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

// Clang's flags that loosen arithmetic define no macro, and -ffp-contract=fast overrides the pragma. On these
// numbers, which the optimiser cannot see, each of its liberties gives a wrong answer.
static inline bool loosens_arithmetic() {
    static const volatile u32 hidden[] = {0x3f800800, 0x40a00000, 0x80000000, 0x7fc00000, 0x7f800000};
    const auto number = [](int at) { return bit_cast<f32>(u32(hidden[at])); };
    const f32 near_one = number(0), five = number(1), negative_zero = number(2), nan = number(3);
    return near_one * number(0) - (1 + 0x1p-11f) != 0 || bit_cast<u32>(five / 3) != 0x3fd55555 ||
           (five + 0x1p30f) - 0x1p30f != 0 || bit_cast<u32>(negative_zero + 0.0f) != 0 || !isnan(nan) ||
           !isinf(number(4));
}

}  // namespace opdsl::cpu
