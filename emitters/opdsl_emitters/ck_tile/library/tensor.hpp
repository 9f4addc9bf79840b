// A tensor as the host API takes it.
#pragma once

#include "ck_tile/core.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace opdsl::tile {

using ck_tile::index_t;
using ck_tile::long_index_t;

/// Says why a call is not served.
struct Refusal : std::invalid_argument
{
    using std::invalid_argument::invalid_argument;
};

inline long_index_t checked_product(long_index_t a, long_index_t b)
{
    constexpr long_index_t kLargest = long_index_t{1} << 58;
    long_index_t product;
    if(__builtin_mul_overflow(a, b, &product) || product > kLargest || product < -kLargest)
        throw Refusal("a length or a stride is too large");
    return product;
}

/// A view of device memory; `Void` is `void` or `const void`. Strides count elements.
template <typename Void>
struct Tensor
{
    static constexpr index_t kMaxRank = 8;

    Void* data   = nullptr;
    index_t rank = 0;
    ck_tile::array<long_index_t, kMaxRank> lengths;
    ck_tile::array<long_index_t, kMaxRank> strides;

    /// An absent tensor.
    Tensor() = default;

    /// Row-major, unless strides are given.
    Tensor(Void* data_,
           const std::vector<long_index_t>& lengths_,
           const std::vector<long_index_t>& strides_ = {})
        : data(data_), rank(lengths_.size())
    {
        if(rank > kMaxRank || (!strides_.empty() && strides_.size() != lengths_.size()))
            rank = -1; // Which the call refuses, by the argument's name.
        std::uint64_t packed = 1;
        for(index_t i = rank - 1; i >= 0; packed *= lengths[i--])
        {
            lengths[i] = lengths_[i];
            strides[i] = strides_.empty() ? packed : strides_[i];
        }
    }

    bool is_present() const { return data != nullptr || rank != 0; }
};

} // namespace opdsl::tile
