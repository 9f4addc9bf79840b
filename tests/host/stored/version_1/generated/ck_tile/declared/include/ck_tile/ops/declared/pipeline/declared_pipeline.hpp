// A scaffold from opdsl, for you to edit: opdsl never replaces it after that.

#pragma once

#include "ck_tile/core.hpp"
#include "declared_policy.hpp"

namespace ck_tile {

template <typename Problem_, typename Policy_ = DeclaredPolicy>
struct DeclaredPipeline
{
    using Problem = remove_cvref_t<Problem_>;
    using Policy  = remove_cvref_t<Policy_>;

    template <typename Kargs>
    CK_TILE_DEVICE void operator()([[maybe_unused]] const Kargs& kargs) const
    {
        [[maybe_unused]] constexpr auto distribution = Policy::template MakeInputDistribution<Problem>();

        // TODO: load tiles, compute and store. type_convert truncates to bf16, unless the build defines
        // CK_TILE_FLOAT_TO_BFLOAT16_DEFAULT as 0.
    }
};

} // namespace ck_tile
