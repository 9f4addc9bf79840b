// Checks a call's arguments against the op's plan, and finds the extent of every axis.
#pragma once

#include "../dtypes.hpp"
#include "../overlaps.h"
#include "tensor.hpp"

#include <cmath>
#include <limits>
#include <string_view>

namespace opdsl::tile {

using Axes = std::vector<std::string_view>;

/// The name of the axis that stands for all leading dimensions.
inline constexpr std::string_view kLeading = "...";

/// A tensor that was passed.
struct Argument
{
    std::string_view name;
    const char* data; // Null if it has no elements.
    index_t element_size;
    long long strides[OPDSL_MAX_SLOTS]; // 0 along an axis that it lacks, or along which it is broadcast.

    [[noreturn]] void refuse(const std::string& reason) const
    {
        throw Refusal("`" + std::string(name) + "` " + reason);
    }
};

template <typename DataType, typename... Types>
constexpr int position_among()
{
    int position = 0;
    (void)((same<DataType, Types> || (++position, false)) || ...);
    return position;
}

/// It points into the tensor.
template <typename DataType, typename Void>
OpdslView view_of(const Tensor<Void>& tensor)
{
    return {tensor.is_present(),
            reinterpret_cast<std::uintptr_t>(tensor.data),
            tensor.rank,
            sizeof(DataType),
            position_among<DataType, b8, u8, i8, i16, i32, i64, f16, bf16, f32, f64, f8e4m3fn, f8e4m3fnuz, f8e5m2>(),
            tensor.lengths.data,
            tensor.strides.data};
}

/// For an attribute whose member is wider than its dtype.
template <typename DataType, typename Member>
void require_fits(std::string_view name, Member value)
{
    using Integer = Choose<same<DataType, b8>, bool, DataType>;
    if constexpr(std::is_integral_v<Integer>)
    {
        const long double exact = value;
        if(exact != std::trunc(exact) || exact < std::numeric_limits<Integer>::lowest() ||
           exact > std::numeric_limits<Integer>::max())
            throw Refusal("`" + std::string(name) + "` does not fit its dtype");
    }
}

class Binding
{
    public:
    /// Takes a view for each tensor, and a value for each attribute, which counts only if it gives an extent.
    Binding(const OpdslPlan& plan, const std::vector<OpdslView>& views, const std::vector<long long>& attributes)
        : plan_(&plan)
    {
        OpdslRefusal refusal;
        const auto require = [&](bool holds) {
            if(!holds)
                throw Refusal(refusal.message);
        };
        for(std::size_t t = 0; t < views.size(); ++t)
        {
            const Argument named{plan.tensors[t].name, nullptr, 0, {}};
            if(!views[t].is_passed && !plan.tensors[t].is_optional)
                named.refuse("is missing");
            if(views[t].rank < 0)
                named.refuse("needs a rank from 0 to 8, and one stride for each length");
        }
        require(opdsl_solve(&plan, views.data(), attributes.data(), &extents_, &refusal));
        std::vector<OpdslFootprint> footprints(views.size());
        for(std::size_t t = 0; t < views.size(); ++t)
        {
            if(!views[t].is_passed)
                continue;
            require(opdsl_locate(plan.tensors[t].name, &views[t], &footprints[t], &refusal));
            const auto* data = footprints[t].is_empty ? nullptr : reinterpret_cast<const char*>(views[t].address);
            arguments_.push_back({plan.tensors[t].name, data, views[t].element_bytes, {}});
            opdsl_strides(&plan.tensors[t], &footprints[t], &extents_, arguments_.back().strides);
        }
        require(opdsl_check_overlaps(&plan, views.data(), footprints.data(), &refusal));
    }

    /// Null if it is absent.
    const Argument* find(std::string_view name) const
    {
        for(const Argument& argument : arguments_)
            if(argument.name == name)
                return &argument;
        return nullptr;
    }

    /// One for a named axis, and one for each dimension of `...`.
    std::vector<int> slots(std::string_view axis) const
    {
        std::vector<int> found;
        for(int slot = OPDSL_MAX_RANK - extents_.leading_rank; axis == kLeading && slot < OPDSL_MAX_RANK; ++slot)
            found.push_back(slot);
        for(int number = 1; number <= plan_->axis_count; ++number)
            if(axis == plan_->axes[number - 1].name)
                found.push_back(OPDSL_SLOT(number));
        return found;
    }

    long_index_t extent(int slot) const { return extents_.of[slot]; }

    /// The product of their extents.
    long_index_t size(const Axes& axes) const
    {
        long_index_t product = 1;
        for(std::string_view axis : axes)
            for(int slot : slots(axis))
                product = checked_product(product, extent(slot));
        return product;
    }

    private:
    const OpdslPlan* plan_;
    OpdslExtents extents_;
    std::vector<Argument> arguments_;
};

} // namespace opdsl::tile
