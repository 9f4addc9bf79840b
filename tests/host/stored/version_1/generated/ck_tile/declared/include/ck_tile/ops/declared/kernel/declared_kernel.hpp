// A scaffold from opdsl, for you to edit: opdsl never replaces it after that.

#pragma once

#include "ck_tile/core.hpp"

#include <complex>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace ck_tile {

struct DeclaredHostArgs
{
    /// A view of device memory. Strides count elements; an absent tensor has no data.
    template <typename DataType>
    struct Tensor
    {
        static constexpr index_t kMaxRank = 8;

        DataType* data = nullptr;
        index_t rank   = 0;
        array<long_index_t, kMaxRank> lengths;
        array<long_index_t, kMaxRank> strides;

        template <typename Other>
        CK_TILE_HOST Tensor<Other> As() const
        {
            return {static_cast<Other*>(data), rank, lengths, strides};
        }

        /// The last dimension is number 1.
        CK_TILE_HOST_DEVICE long_index_t LengthFromEnd(index_t number) const
        {
            return number <= rank ? lengths[rank - number] : 1;
        }
    };

    Tensor<const void> x{}; // f32[n]
    Tensor<void> out{}; // f32[n]
};

template <typename Pipeline_>
struct DeclaredKernel
{
    using Pipeline = remove_cvref_t<Pipeline_>;
    using Problem  = remove_cvref_t<typename Pipeline::Problem>;

    static constexpr index_t kBlockSize = Problem::kBlockSize;

    template <typename DataType>
    using Tensor = DeclaredHostArgs::Tensor<DataType>;

    struct DeclaredKargs
    {
        Tensor<const float> x;
        Tensor<float> out;
        ck_tile::long_index_t n;
    };

    using Kargs = DeclaredKargs;
    using Hargs = DeclaredHostArgs;

    CK_TILE_HOST static bool IsSupportedArgument([[maybe_unused]] const Hargs& h)
    {
        // TODO: accept the shapes and strides that the pipeline serves. Offsets in a tensor view have
        // 32 bits, and the vector width must divide the rows and their strides.
        return false;
    }

    CK_TILE_HOST static Kargs MakeKargs([[maybe_unused]] const Hargs& h)
    {
        Kargs k{};
        k.x = h.x.template As<const float>();
        k.out = h.out.template As<float>();
        k.n = h.x.LengthFromEnd(1);
        return k;
    }

    CK_TILE_HOST static dim3 GridSize([[maybe_unused]] const Hargs& h)
    {
        // TODO: one block for each tile. get_warp_size() is 64 on the host, whatever the device has.
        return dim3(1);
    }

    CK_TILE_HOST static constexpr dim3 BlockSize() { return dim3(kBlockSize); }

    CK_TILE_DEVICE void operator()(Kargs kargs) const
    {
        // TODO: make tile windows for the pipeline. Pad their views, or a tail tile reads the next row.
        Pipeline{}(kargs);
    }
};

} // namespace ck_tile
