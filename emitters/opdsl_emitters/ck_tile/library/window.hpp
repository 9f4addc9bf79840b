// A block's place in the tiling, and its padded windows on the operands.
#pragma once

#include "../functions.hpp"
#include "tiling.hpp"

namespace opdsl::tile {

template <typename Shape_, typename Distribution_>
struct Block
{
    using Shape        = Shape_;
    using Distribution = ck_tile::remove_cvref_t<Distribution_>;

    template <typename DataType>
    using Tile = ck_tile::static_distributed_tensor<DataType, Distribution>;

    /// A thread's part of a tile. Loops over it compile several times as fast as `sweep_tile`.
    template <typename DataType>
    using Vector = ck_tile::thread_buffer<DataType, Shape::Vector_N>;

    long_index_t first_row, first_column, columns;
    index_t rows; // Those that the tile has inside the matrix.
    index_t thread_row, thread_column;
    std::uint32_t batch[kMaxBatchRank];

    CK_TILE_DEVICE static std::uint32_t id() { return blockIdx.y * gridDim.x + blockIdx.x; }

    CK_TILE_DEVICE explicit Block(const Tiling& tiling) : columns(tiling.columns)
    {
        require_ieee_arithmetic();
#if defined(__AMDGCN__) && !defined(__GFX9__)
        // ck_tile takes these GPUs' waves to have 32 lanes, and only such a wave has this built-in.
        static_cast<void>(__builtin_amdgcn_ballot_w32(true)); // Compile without -mwavefrontsize64.
#endif
        std::uint32_t rest = id();
        const auto take    = [&](std::uint32_t length) {
            const std::uint32_t position = rest % length;
            rest /= length;
            return position;
        };
        first_column = long_index_t{take(tiling.column_blocks)} * Shape::Block_N;
        first_row    = long_index_t{take(tiling.row_blocks)} * Shape::Block_M;
        rows         = opdsl::min<long_index_t>(tiling.rows - first_row, Shape::Block_M);
#pragma unroll
        for(index_t i = 0; i < kMaxBatchRank; ++i)
            batch[i] = i < tiling.batch_rank ? take(tiling.batch_lengths[i]) : 0;

        const auto origin = Distribution{}.calculate_index();
        thread_row        = origin[ck_tile::number<0>{}];
        thread_column     = origin[ck_tile::number<1>{}];
    }

    /// Whether this thread's vector, in the tile that starts at `column`, is data rather than padding.
    CK_TILE_DEVICE bool has_data(long_index_t column) const { return column + thread_column < columns; }

    /// In elements, to the start of the block's first row.
    CK_TILE_DEVICE long_index_t offset(const Operand& operand) const
    {
        long_index_t sum = first_row * operand.row_stride;
#pragma unroll
        for(index_t i = 0; i < kMaxBatchRank; ++i)
            sum += batch[i] * operand.batch_strides[i];
        return sum;
    }
};

namespace detail {

/// Moves elements of one size as they are. ck_tile loads only some dtypes, and its conversions are not the
/// language's: they truncate to bf16, and take the encoding of fp8 from the architecture.
template <typename Block, std::size_t Bytes>
struct RawWindow
{
    using Shape = typename Block::Shape;
    using Raw   = Choose<(Bytes < 4),
                         Choose<Bytes == 1, std::int8_t, ck_tile::fp16_t>,
                         Choose<Bytes == 4, std::int32_t, double>>;
    using Tile  = typename Block::template Tile<Raw>;

    const Block& block;
    Raw* data;
    index_t row_stride, column_stride;

    CK_TILE_DEVICE RawWindow(const Block& block_, const Operand& operand)
        : block(block_),
          data(operand.data ? static_cast<Raw*>(operand.data) + block_.offset(operand) : nullptr),
          row_stride(operand.row_stride),
          column_stride(operand.column_stride)
    {
    }

    CK_TILE_DEVICE bool has_row() const { return data && block.thread_row < block.rows; }

    CK_TILE_DEVICE Raw& first_of_row() const { return data[block.thread_row * row_stride]; }

    /// The view starts at the tile, so that its offsets stay small however large the tensor is.
    CK_TILE_DEVICE auto at(long_index_t column) const
    {
        using namespace ck_tile;
        constexpr auto lengths = make_tuple(number<Shape::Block_M>{}, number<Shape::Block_N>{});
        const index_t stride   = Shape::Vector_N > 1 ? 1 : column_stride;
        const index_t columns  = opdsl::min<long_index_t>(block.columns - column, Shape::Block_N);

        const auto view = make_naive_tensor_view<address_space_enum::global>(data + column * stride,
                                                                             make_tuple(block.rows, columns),
                                                                             make_tuple(row_stride, stride),
                                                                             number<Shape::Vector_N>{},
                                                                             number<1>{});
        const auto padded = pad_tensor_view(view, lengths, sequence<true, true>{});
        return make_tile_window(padded, lengths, {0, 0}, typename Block::Distribution{});
    }

    CK_TILE_DEVICE Tile load(long_index_t column) const
    {
        if(column_stride != 0)
            return ck_tile::load_tile(at(column));
        Tile repeated;
        ck_tile::set_tile(repeated, has_row() ? first_of_row() : Raw{});
        return repeated;
    }

    CK_TILE_DEVICE void store(long_index_t column, const Tile& tile) const
    {
        if(data)
        {
            auto window = at(column);
            ck_tile::store_tile(window, tile);
        }
    }
};

} // namespace detail

/// The block's rows of a tensor. Loads widen to the compute type, and stores round from it.
/// An absent tensor reads as 0, and is not written.
template <typename Block, typename DataType>
class Window
{
    using RawWindow = detail::RawWindow<Block, sizeof(DataType)>;
    using Raw       = typename RawWindow::Raw;

    public:
    using Value  = Compute<DataType>;
    using Vector = typename Block::template Vector<Value>;

    CK_TILE_DEVICE Window(const Block& block, const Operand& operand) : raw_(block, operand) {}

    /// Keeps the last tile, so a row that fits in one is read once, however many passes it takes.
    CK_TILE_DEVICE Vector load(long_index_t column)
    {
        if(column != kept_column_)
            kept_ = raw_.load(kept_column_ = column);
        Vector vector;
#pragma unroll
        for(index_t i = 0; i < Block::Shape::Vector_N; ++i)
            vector[i] = from_raw(kept_.get_thread_buffer()[i]);
        return vector;
    }

    CK_TILE_DEVICE void store(long_index_t column, const Vector& vector) const
    {
        typename RawWindow::Tile rounded;
#pragma unroll
        for(index_t i = 0; i < Block::Shape::Vector_N; ++i)
            rounded.get_thread_buffer()[i] = to_raw(vector[i]);
        raw_.store(column, rounded);
    }

    /// For a tensor with one element in each row.
    CK_TILE_DEVICE Value load_row() const { return from_raw(raw_.has_row() ? raw_.first_of_row() : Raw{}); }

    CK_TILE_DEVICE void store_row(Value value) const
    {
        if(raw_.has_row() && raw_.block.thread_column == 0)
            raw_.first_of_row() = to_raw(value);
    }

    private:
    CK_TILE_DEVICE static Value from_raw(Raw raw) { return widen(opdsl::bit_cast<DataType>(raw)); }
    CK_TILE_DEVICE static Raw to_raw(Value value) { return opdsl::bit_cast<Raw>(narrow<DataType>(value)); }

    RawWindow raw_;
    typename RawWindow::Tile kept_;
    long_index_t kept_column_ = -1;
};

/// Reads like a window on a tensor whose elements are their own positions along an axis.
template <typename Block>
class Positions
{
    public:
    CK_TILE_DEVICE Positions(const Block& block, const Operand& operand)
        : step_(operand.column_stride),
          first_(block.offset(operand) + block.thread_row * operand.row_stride + block.thread_column * step_)
    {
    }

    CK_TILE_DEVICE auto load(long_index_t column) const
    {
        typename Block::template Vector<i64> vector;
#pragma unroll
        for(index_t i = 0; i < Block::Shape::Vector_N; ++i)
            vector[i] = first_ + (column + i) * step_;
        return vector;
    }

    CK_TILE_DEVICE i64 load_row() const { return first_; }

    private:
    i64 step_, first_;
};

} // namespace opdsl::tile
