// A scaffold from opdsl, for you to edit: opdsl never replaces it after that.

#pragma once

#include "ck_tile/core.hpp"

namespace ck_tile {

struct DeclaredPolicy
{
    /// A tile with one row for each warp, in which each lane holds one vector.
    template <typename Problem>
    CK_TILE_DEVICE static constexpr auto MakeInputDistribution()
    {
        constexpr index_t kLanes = get_warp_size();
        constexpr index_t kWarps = Problem::kBlockSize / kLanes;

        return make_static_tile_distribution(
            tile_distribution_encoding<sequence<>,
                                       tuple<sequence<1, kWarps>, sequence<kLanes, Problem::kVectorSize>>,
                                       tuple<sequence<1>, sequence<2>>,
                                       tuple<sequence<1>, sequence<0>>,
                                       sequence<1, 2>,
                                       sequence<0, 1>>{});
    }
};

} // namespace ck_tile
