// A scaffold from opdsl, for you to edit: opdsl never replaces it after that.

#include "declared_api.hpp"

#include "ck_tile/host/kernel_launch.hpp"

namespace ck_tile::DeclaredDispatch {

template <typename Problem>
float run(const declared_kargs& a, const ck_tile::stream_config& s)
{
    using Pipeline = ck_tile::DeclaredPipeline<Problem>;
    using Kernel   = ck_tile::DeclaredKernel<Pipeline>;

    if(!Kernel::IsSupportedArgument(a))
        return -1;

    constexpr int kMinBlockPerCu = 1;
    return ck_tile::launch_kernel(
        s,
        ck_tile::make_kernel<kMinBlockPerCu>(
            Kernel{}, Kernel::GridSize(a), Kernel::BlockSize(), 0, Kernel::MakeKargs(a)));
}

} // namespace ck_tile::DeclaredDispatch

float declared(declared_traits t, declared_kargs a, ck_tile::stream_config s)
{
    using ck_tile::DeclaredDispatch::run;

    static_cast<void>(t);
    return run<ck_tile::DeclaredProblem<>>(a, s);
}
