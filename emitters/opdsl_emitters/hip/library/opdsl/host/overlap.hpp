// Where the tensors of a call lie. `overlaps.h` refuses a written one that may share memory.
#pragma once

#include "../overlaps.h"
#include "extents.hpp"

namespace opdsl {

using Footprint = OpdslFootprint;

// Fills in the footprints of the passed tensors, and checks their data, alignment and overlaps.
inline void locate(const Op& op, const Extents& extents, Footprint* footprints) {
    for (int t = 0; t < op.tensor_count; ++t) {
        if (extents.views[t].is_passed)
            require(opdsl_locate, op.tensors[t].name, &extents.views[t], &footprints[t]);
    }
    require(opdsl_check_overlaps, &op, +extents.views, footprints);
}

}  // namespace opdsl
