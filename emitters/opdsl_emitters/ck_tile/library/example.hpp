// Device tensors for the examples: filled with a pattern, and printed.
#pragma once

#include "../conversions.hpp"
#include "tensor.hpp"

#include "ck_tile/host/kernel_launch.hpp"

#include <cstdio>
#include <memory>

namespace opdsl::tile {

/// Row-major, and filled with 1, 2, ..., 7, 1, 2, ...
template <typename DataType>
class ExampleTensor
{
    public:
    ExampleTensor(std::initializer_list<long_index_t> lengths) : lengths_(lengths)
    {
        for(long_index_t length : lengths_)
            size_ *= length;
        memory_ = allocate<DataType>(size_);
        run<Fill>({memory_.get(), size_, nullptr});
    }

    template <typename Void>
    operator Tensor<Void>() const
    {
        return {memory_.get(), lengths_};
    }

    void print(const char* name) const
    {
        std::vector<double> first(std::min<long_index_t>(size_, 8));
        const auto widened = allocate<double>(first.size());
        run<Widen>({memory_.get(), static_cast<long_index_t>(first.size()), widened.get()});
        HIP_CHECK_ERROR(
            hipMemcpy(first.data(), widened.get(), first.size() * sizeof(double), hipMemcpyDeviceToHost));
        std::printf("%s:", name);
        for(double value : first)
            std::printf(" %g", value);
        std::puts(size_ > 8 ? " ..." : "");
    }

    struct Kargs
    {
        DataType* data;
        long_index_t count;
        double* widened;
    };

    struct Fill
    {
        static constexpr index_t kBlockSize = 256;

        CK_TILE_DEVICE void operator()(Kargs kargs) const
        {
            for(long_index_t i = threadIdx.x; i < kargs.count; i += kBlockSize)
                kargs.data[i] = narrow<DataType>(static_cast<int>(i % 7) + 1);
        }
    };

    struct Widen
    {
        static constexpr index_t kBlockSize = 64;

        CK_TILE_DEVICE void operator()(Kargs kargs) const
        {
            if(threadIdx.x < kargs.count)
                kargs.widened[threadIdx.x] = widen(kargs.data[threadIdx.x]);
        }
    };

    private:
    template <typename T>
    static std::shared_ptr<T> allocate(std::size_t count)
    {
        void* memory = nullptr;
        HIP_CHECK_ERROR(hipMalloc(&memory, count * sizeof(T)));
        return {static_cast<T*>(memory), hipFree};
    }

    template <typename Kernel>
    static void run(Kargs kargs)
    {
        const dim3 one_block(1), threads(Kernel::kBlockSize);
        ck_tile::launch_kernel({}, ck_tile::make_kernel(Kernel{}, one_block, threads, 0, kargs));
    }

    std::vector<long_index_t> lengths_;
    long_index_t size_ = 1;
    std::shared_ptr<DataType> memory_;
};

} // namespace opdsl::tile
