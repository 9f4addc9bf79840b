// Lays a call's axes out as a batch of matrices.
#pragma once

#include "call.hpp"
#include "tiling.hpp"

namespace opdsl::tile {

/// What the kernel reads or writes: a tensor with some of its axes fixed, or the positions along an axis.
struct Access
{
    std::string_view tensor;
    std::vector<std::pair<std::string_view, long_index_t>> fixed = {};
    std::string_view axis                                        = {};

    static Access positions(std::string_view axis) { return {{}, {}, axis}; }

    bool fixes(std::string_view name) const
    {
        return std::any_of(fixed.begin(), fixed.end(), [&](const auto& at) { return at.first == name; });
    }
};

class Plan
{
    public:
    /// Each row, a point of `outer`, is reduced along `inner`, if there is one. The last access is written.
    Plan(Binding call, const Axes& outer, std::string_view inner, const std::vector<Access>& accesses)
        : call_(std::move(call)), reduces_(!inner.empty()), is_empty_(call_.size(outer) == 0)
    {
        if(is_empty_)
            return;
        for(const Access& access : accesses)
            views_.push_back(view_of(access));
        for(std::string_view axis : outer)
            for(int slot : call_.slots(axis))
                if(Dimension dimension = along(axis, slot, accesses); dimension.length > 1)
                    batch_.push_back(std::move(dimension));
        order_and_merge();

        // Any stride but 0 or 1 means scalar accesses, and so tiles no wider than this.
        constexpr index_t kColumns = WideShape<1>::Block_N;
        columns_                   = reduces_ ? along(inner, call_.slots(inner)[0], accesses) : take_innermost(kColumns);
        if(const View* view = first_beyond_tile(columns_, kColumns))
            view->argument->refuse("has a stride along `" + std::string(inner) +
                                   "` that is negative, or more than 4 MiB");
        rows_ = take_innermost(NarrowShape<1>::Block_M);
        if(batch_.size() > kMaxBatchRank)
            throw Refusal("the strides leave too many dimensions that do not merge");
    }

    // Its views point into its call.
    Plan(const Plan&)            = delete;
    Plan& operator=(const Plan&) = delete;

    const Binding& call() const { return call_; }

    /// Whether there is nothing to launch.
    bool is_empty() const { return is_empty_; }

    /// Whether every row is made of whole, aligned vectors of that many elements, or repeats one element.
    bool allows_vectors(index_t size) const
    {
        bool allows = columns_.length % size == 0;
        for(std::size_t i = 0; i < views_.size(); ++i)
            if(views_[i].argument && columns_.strides[i] != 0 && size > 1)
            {
                const auto address = reinterpret_cast<std::uintptr_t>(views_[i].data);
                allows &= address % (size * views_[i].element_size()) == 0;
                allows &= columns_.strides[i] == 1 && rows_.strides[i] % size == 0;
                for(const Dimension& dimension : batch_)
                    allows &= dimension.strides[i] % size == 0;
            }
        return allows;
    }

    /// Whether a row would leave at least half of this shape's threads idle.
    template <typename Shape>
    bool is_short_for() const
    {
        return columns_.length <= Shape::Block_N / 2;
    }

    template <typename Shape>
    Tiling tiling() const
    {
        const long_index_t row_blocks    = (rows_.length - 1) / Shape::Block_M + 1;
        const long_index_t column_blocks = reduces_ ? 1 : (columns_.length - 1) / Shape::Block_N + 1;
        long_index_t blocks              = row_blocks * column_blocks;
        Tiling tiling{};
        for(const Dimension& dimension : batch_)
        {
            blocks *= dimension.length;
            tiling.batch_lengths[tiling.batch_rank++] = dimension.length;
        }
        if(blocks > INT32_MAX)
            throw Refusal("the call needs 2^31 blocks or more");
        tiling.rows          = rows_.length;
        tiling.columns       = columns_.length;
        tiling.blocks        = blocks;
        tiling.row_blocks    = row_blocks;
        tiling.column_blocks = column_blocks;
        return tiling;
    }

    template <typename Shape>
    dim3 grid() const
    {
        // HIP counts the threads along one dimension of a grid in 32 bits.
        constexpr std::uint32_t kWidest = (std::uint32_t{1} << 31) / Shape::BlockSize;
        const std::uint32_t blocks      = tiling<Shape>().blocks;
        const std::uint32_t height      = (blocks - 1) / kWidest + 1;
        return dim3((blocks - 1) / height + 1, height);
    }

    /// For the access with that number.
    Operand operand(std::size_t number) const
    {
        Operand operand{};
        operand.data          = const_cast<char*>(views_[number].data);
        operand.row_stride    = rows_.strides[number];
        operand.column_stride = columns_.strides[number];
        for(std::size_t i = 0; i < batch_.size(); ++i)
            operand.batch_strides[i] = batch_[i].strides[number];
        return operand;
    }

    private:
    struct View
    {
        const Argument* argument;
        const char* data;

        index_t element_size() const { return argument ? argument->element_size : 1; }
    };

    struct Dimension
    {
        long_index_t length;
        std::vector<long_index_t> strides; // One for each view.
    };

    View view_of(const Access& access) const
    {
        View view{call_.find(access.tensor), nullptr};
        if(view.argument && view.argument->data)
        {
            view.data = view.argument->data;
            for(const auto& [axis, position] : access.fixed)
                view.data += position * view.argument->strides[call_.slots(axis)[0]] * view.element_size();
        }
        return view;
    }

    Dimension along(std::string_view axis, int slot, const std::vector<Access>& accesses) const
    {
        Dimension dimension{call_.extent(slot), {}};
        for(std::size_t i = 0; i < views_.size(); ++i)
        {
            if(dimension.length <= 1 || accesses[i].fixes(axis))
                dimension.strides.push_back(0);
            else if(views_[i].argument)
                dimension.strides.push_back(views_[i].argument->strides[slot]);
            else
                dimension.strides.push_back(accesses[i].axis == axis ? 1 : 0);
        }
        return dimension;
    }

    /// Innermost first, as the written tensor lies in memory. Neighbours merge if every view allows it.
    void order_and_merge()
    {
        std::reverse(batch_.begin(), batch_.end());
        std::sort(batch_.begin(), batch_.end(), [](const Dimension& a, const Dimension& b) {
            return std::abs(a.strides.back()) < std::abs(b.strides.back());
        });
        for(std::size_t i = batch_.size(); i-- > 1;)
        {
            Dimension& inner  = batch_[i - 1];
            const auto starts = [&](long_index_t a, long_index_t b) {
                return __int128{a} * inner.length == b;
            };
            if(std::equal(inner.strides.begin(), inner.strides.end(), batch_[i].strides.begin(), starts))
            {
                inner.length *= batch_[i].length;
                batch_.erase(batch_.begin() + i);
            }
        }
    }

    /// Each of a tile's two dimensions may use half of the 2 GiB that ck_tile's offsets reach.
    const View* first_beyond_tile(const Dimension& dimension, index_t tile_length) const
    {
        const index_t most_bytes = (1 << 30) / tile_length;
        for(std::size_t i = 0; i < views_.size(); ++i)
            if(dimension.strides[i] < 0 || dimension.strides[i] > most_bytes / views_[i].element_size())
                return &views_[i];
        return nullptr;
    }

    /// The innermost dimension of the batch that tiles of this length can run along, or else one of length 1.
    Dimension take_innermost(index_t tile_length)
    {
        for(auto dimension = batch_.begin(); dimension != batch_.end(); ++dimension)
            if(!first_beyond_tile(*dimension, tile_length))
            {
                Dimension taken = std::move(*dimension);
                batch_.erase(dimension);
                return taken;
            }
        return {1, std::vector<long_index_t>(views_.size())};
    }

    Binding call_;
    bool reduces_, is_empty_;
    std::vector<View> views_;
    Dimension columns_{}, rows_{};
    std::vector<Dimension> batch_;
};

} // namespace opdsl::tile
