// Checks a call's arguments against the op's signature, and finds the extent of every axis.
#pragma once

#include "../dtypes.hpp"
#include "tensor.hpp"

#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <string_view>

namespace opdsl::tile {

using Axes = std::vector<std::string_view>;

/// The name of the axis that stands for all leading dimensions.
inline constexpr std::string_view kLeading = "...";

enum class Role { input, in_place, result };
enum class Presence { required, optional };

struct Argument
{
    std::string_view name;
    Tensor<const void> tensor;
    index_t element_size;
    Role role;
    bool has_leading;
    std::vector<Axes> dimensions; // Those after the leading ones, each as its axes, outermost first.

    index_t leading_rank() const { return tensor.rank - static_cast<index_t>(dimensions.size()); }
    Footprint footprint() const { return {tensor, element_size}; }

    [[noreturn]] void refuse(const std::string& reason) const
    {
        throw Refusal("`" + std::string(name) + "` " + reason);
    }
};

class Call
{
    public:
    /// Declares a tensor. `shape` lists the axes of each dimension, after `{kLeading}` if it has that.
    template <typename DataType, typename Void>
    void add(std::string_view name,
             const Tensor<Void>& tensor,
             Role role,
             std::vector<Axes> shape,
             Presence presence = Presence::required)
    {
        const bool has_leading = !shape.empty() && shape.front() == Axes{kLeading};
        shape.erase(shape.begin(), shape.begin() + has_leading);
        for(const Axes& axes : shape)
            if(axes.size() > 1)
                splitting_.insert(axes.begin(), axes.end());
        Argument argument{name, {}, sizeof(DataType), role, has_leading, std::move(shape)};
        argument.tensor.data    = tensor.data;
        argument.tensor.rank    = tensor.rank;
        argument.tensor.lengths = tensor.lengths;
        argument.tensor.strides = tensor.strides;
        if(tensor.is_present())
            arguments_.push_back(checked(std::move(argument)));
        else if(presence == Presence::required)
            argument.refuse("is missing");
    }

    /// Gives an axis its extent, from a constant or from the attribute named `source`.
    /// It comes after the tensors, since an axis that splits one of their dimensions may not be empty.
    void fix(std::string_view axis, long_index_t extent, std::string_view source = "")
    {
        if(extent < 0 || (extent == 0 && splitting_.count(axis)))
            throw Refusal("`" + std::string(source) + "` is an extent, and must be positive");
        extents_[axis] = extent;
    }

    /// For an attribute whose member is wider than its dtype.
    template <typename DataType, typename Member>
    static void require_fits(std::string_view name, Member value)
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

    /// Lets a result be the very same view as an input.
    void may_share(std::string_view result, std::string_view input) { shareable_.insert({result, input}); }

    void solve()
    {
        broadcast();
        find_extents();
        check_overlaps();
    }

    /// Null if it is absent.
    const Argument* find(std::string_view name) const
    {
        for(const Argument& argument : arguments_)
            if(argument.name == name)
                return &argument;
        return nullptr;
    }

    const std::vector<long_index_t>& leading() const { return leading_; }

    /// The product of their extents. An axis that only absent tensors have is empty.
    long_index_t size(const Axes& axes) const
    {
        long_index_t product = 1;
        for(std::string_view axis : axes)
            product = checked_product(product, extents_.count(axis) ? extents_.at(axis) : 0);
        return product;
    }

    private:
    static Argument checked(Argument argument)
    {
        const auto& tensor = argument.tensor;
        if(tensor.rank < 0 || tensor.rank > tensor.kMaxRank)
            argument.refuse("needs a rank from 0 to 8, and one stride for each length");
        if(argument.leading_rank() < 0 || (argument.leading_rank() > 0 && !argument.has_leading))
            argument.refuse("has rank " + std::to_string(tensor.rank) + ", and needs " +
                            (argument.has_leading ? "at least " : "") +
                            std::to_string(argument.dimensions.size()));
        if(std::any_of(tensor.lengths.data, tensor.lengths.data + tensor.rank, [](auto n) { return n < 0; }))
            argument.refuse("has a negative length");
        if(tensor.data == nullptr && !argument.footprint().is_empty())
            argument.refuse("has elements, and no data");
        if(reinterpret_cast<std::uintptr_t>(tensor.data) % argument.element_size != 0)
            argument.refuse("is not aligned to its dtype");
        return argument;
    }

    void broadcast()
    {
        bool is_known = false;
        for(const Argument& argument : arguments_)
        {
            // Inputs come first. A result decides only where no input has `...`.
            if(!argument.has_leading || (argument.role == Role::result && is_known))
                continue;
            is_known           = true;
            const index_t rank = argument.leading_rank();
            leading_.insert(leading_.begin(), std::max<index_t>(0, rank - leading_.size()), 1);
            for(index_t i = 0; i < rank; ++i)
            {
                const long_index_t length = argument.tensor.lengths[i];
                long_index_t& common      = leading_[leading_.size() - rank + i];
                if(common == 1)
                    common = length;
                else if(length != 1 && length != common)
                    argument.refuse("does not broadcast with the inputs before it");
            }
        }
        for(const Argument& argument : arguments_)
        {
            const long_index_t* lengths = argument.tensor.lengths.data;
            if(argument.has_leading && argument.role != Role::input &&
               !std::equal(leading_.begin(), leading_.end(), lengths, lengths + argument.leading_rank()))
                argument.refuse("is written, and so needs the whole broadcast shape");
        }
        extents_[kLeading] = 1;
        for(long_index_t length : leading_)
            extents_[kLeading] = checked_product(extents_[kLeading], length);
    }

    void find_extents()
    {
        const Argument* unsettled = nullptr;
        for(std::size_t known = 0; known != extents_.size();)
        {
            known     = extents_.size();
            unsettled = nullptr;
            for(const Argument& argument : arguments_)
                for(std::size_t i = 0; i < argument.dimensions.size(); ++i)
                    if(!settle(argument, i))
                        unsettled = &argument;
        }
        if(unsettled)
            unsettled->refuse("has axes whose extents the arguments do not fix");
    }

    /// Checks a dimension, and solves for its unknown axis. False if that has to wait for other extents.
    bool settle(const Argument& argument, std::size_t dimension)
    {
        const long_index_t length = argument.tensor.lengths[argument.leading_rank() + dimension];
        Axes known, unknown;
        for(std::string_view axis : argument.dimensions[dimension])
            (extents_.count(axis) ? known : unknown).push_back(axis);
        const long_index_t product = size(known);
        if(unknown.size() > 1 || (unknown.size() == 1 && product == 0))
            return false;
        if(unknown.empty() ? length != product : length % product != 0)
            argument.refuse("has a dimension of " + std::to_string(length) + ", which must be " +
                            (unknown.empty() ? "" : "a multiple of ") + std::to_string(product));
        if(!unknown.empty())
            extents_[unknown.front()] = length / product;
        return true;
    }

    void check_overlaps() const
    {
        for(const Argument& written : arguments_)
        {
            if(written.role == Role::input)
                continue;
            const Footprint footprint = written.footprint();
            if(footprint.may_overlap_itself())
                written.refuse("is written, and may overlap itself");
            for(const Argument& other : arguments_)
            {
                const bool is_shared =
                    shareable_.count({written.name, other.name}) && footprint.is_same_view(other.footprint());
                if(&other != &written && !is_shared && footprint.may_overlap(other.footprint()))
                    written.refuse("is written, and may overlap `" + std::string(other.name) + "`");
            }
        }
    }

    std::vector<Argument> arguments_;
    std::vector<long_index_t> leading_;
    std::map<std::string_view, long_index_t> extents_;
    std::set<std::string_view> splitting_;
    std::set<std::pair<std::string_view, std::string_view>> shareable_;
};

} // namespace opdsl::tile
