// A scaffold from opdsl, for you to edit: opdsl never replaces it after that.

#pragma once

#include "ck_tile/core.hpp"

namespace ck_tile {

template <index_t BlockSize_ = 256, index_t VectorSize_ = 1>
struct DeclaredProblem
{
    static constexpr index_t kBlockSize  = BlockSize_;
    static constexpr index_t kVectorSize = VectorSize_;
};

} // namespace ck_tile
