// A serial model of the part of MIGraphX's kernel interface that the output calls: one work-item does all.
// It must offer nothing that MIGraphX 6.4, the oldest supported release, lacks.
// It follows ROCm/AMDMIGraphX at f729a52fafa209a094eb8c6df3433e94423577fe.
// Vectors are real, and abort if misaligned. Tiles and preloads, which only move data, are left out.
// Every inner value is lazy, as in MIGraphX's `lane` and `block_large`: the worst case for work in place.
#pragma once

#include <cstdint>
#include <cstdio>  // for its macros, which HIP's headers bring too
#include <cstdlib>
#include <utility>

#define __device__
#define MIGRAPHX_GLOBAL
#define MIGRAPHX_LIFT(function) [](auto&&... lifted) { return function(lifted...); }

namespace migraphx {

struct half { uint16_t bits; };
struct bf16 { uint16_t bits; };
template <int N> constexpr std::integral_constant<int, N> _c{};

template <int At, class T> struct slot { T value; };
template <class Positions, class... Ts> struct slots;
template <int... At, class... Ts>
struct slots<std::integer_sequence<int, At...>, Ts...> : slot<At, Ts>... {
    template <class F> auto operator()(F f) const { return f(slot<At, Ts>::value...); }
};
template <class... Ts>
struct tuple : slots<std::make_integer_sequence<int, sizeof...(Ts)>, Ts...> {
    template <int At, class T> static T get(const slot<At, T>& one) { return one.value; }
    template <int At> auto operator[](std::integral_constant<int, At>) const { return get<At>(*this); }
    static auto size() { return std::make_integer_sequence<int, sizeof...(Ts)>{}; }
};
template <class... Ts> tuple<Ts...> make_tuple(Ts... xs) { return {{{xs}...}}; }
template <int... At, class F> auto sequence(std::integer_sequence<int, At...>, F f) { return f(_c<At>...); }

template <class T, int N>
struct vec {
    T lanes[N];
    void operator=(T all) { for (T& lane : lanes) lane = all; }
};
template <class T> constexpr int width = 0;
template <class T, int N> constexpr int width<vec<T, N>> = N;
template <class T> std::integral_constant<int, width<T>> vec_size();
template <class T> T vec_at(T x, int) { return x; }
template <class T, int N> T vec_at(vec<T, N> x, int at) { return x.lanes[at]; }
template <class... Ts> auto vec_transform(Ts... xs) {
    return [=](auto f) {
        vec<decltype(f(vec_at(xs, 0)...)), (width<Ts> | ...)> result;
        int at = 0;
        for (auto& lane : result.lanes) lane = f(vec_at(xs, at)...), ++at;
        return result;
    };
}

struct dims { int rank; uint32_t at[12]; };
template <uint32_t... Ns> struct index_ints { static constexpr dims value{sizeof...(Ns), {Ns...}}; };
template <class Lens, class Strides>
struct shape { static constexpr dims lens = Lens::value, strides = Strides::value; };
template <class Lens, class Strides> shape<Lens, Strides> make_shape(Lens, Strides) { return {}; }
template <class T, class Shape> struct typed { T* data; };
template <class T, class Shape> typed<T, Shape> make_tensor_view(T* data, Shape) { return {data}; }

inline uint32_t product(const dims& lens) {
    uint32_t total = 1;
    for (int d = 0; d < lens.rank; ++d) total *= lens.at[d];
    return total;
}

// The position of an element, counted row-major in `lens`.
struct point { const dims& lens; uint32_t number; };

template <class T>
struct view {
    T* data;
    dims lens, strides;
    T& operator[](point p) const {
        T* element = data;
        for (int d = lens.rank; d-- > 0; p.number /= p.lens.at[d])
            element += p.number % p.lens.at[d] * strides.at[d];
        return *element;
    }
    T& operator()(uint32_t number) const { return (*this)[{lens, number}]; }
    uint32_t size() const { return product(lens); }
};

template <int N, int Axis>
struct vectorize {
    template <class T, class Shape> auto operator()(typed<T, Shape> x) const {
        dims lens = Shape::lens, strides = Shape::strides;
        if (lens.at[Axis] > 1 && lens.at[Axis] % N) std::abort();
        if (lens.at[Axis] > 1) lens.at[Axis] /= N;
        if constexpr (N == 1 || Shape::lens.at[Axis] == 1 || Shape::strides.at[Axis] == 0) {
            return view<T>{x.data, lens, strides};
        } else {
            if (strides.at[Axis] != 1 || reinterpret_cast<uintptr_t>(x.data) % (N * sizeof(T))) std::abort();
            for (int d = 0; d < lens.rank; ++d) {
                if (d != Axis && strides.at[d] % N) std::abort();
                if (d != Axis) strides.at[d] /= N;
            }
            return view<vec<T, N>>{reinterpret_cast<vec<T, N>*>(x.data), lens, strides};
        }
    }
};

enum class tile { none, load, store };
template <tile...> vectorize<1, 0> auto_tile(...) { return {}; }
template <bool...> int auto_preload(int) { return 0; }
inline int make_index() { return 0; }
template <int Outputs> struct rotate_and_pack_last {};

// Calls f(outputs, inputs...).
template <int Outputs, class All, class F, int... In, int... Out>
void split(All all, F f, std::integer_sequence<int, In...>, std::integer_sequence<int, Out...>) {
    f(make_tuple(all[_c<int(sizeof...(In)) + Out>]...), all[_c<In>]...);
}

template <class Tensors, class Vectorize, int Outputs>
auto transform_args(Tensors tensors, Vectorize vectors, rotate_and_pack_last<Outputs>) {
    return [=](auto*... ps) {
        auto all = tensors(std::make_integer_sequence<int, sizeof...(ps)>{}, vectors, ps...);
        using inputs = std::make_integer_sequence<int, int(sizeof...(ps)) - Outputs>;
        return [=](auto f) { split<Outputs>(all, f, inputs{}, std::make_integer_sequence<int, Outputs>{}); };
    };
}

template <template <int> class MakeTensor>
struct tensors {
    template <int... At, class Vectorize, class... Ps>
    auto operator()(std::integer_sequence<int, At...>, Vectorize vectors, Ps*... ps) const {
        return make_tuple(vectors(MakeTensor<At>::apply(ps))...);
    }
};

template <int Outputs, class Tensors, class Vectorize>
auto run_pointwise(Tensors tensors, Vectorize vectors) {
    return [=](auto f, auto*... ps) {
        transform_args(tensors, vectors, rotate_and_pack_last<Outputs>{})(ps...)(
            [&](auto ys, auto x, auto... xs) {
                for (uint32_t at = 0; at < x.size(); ++at)
                    f(x(at), xs(at)...)([&](auto... vs) { ys([&](auto... y) { ((y(at) = vs), ...); }); });
            });
    };
}

// Each kernel gets a namespace of its own, which starts with this.
#define OPEN_KERNEL                                              \
    template <int> struct make_tensor;                           \
    inline tensors<make_tensor> make_tensors() { return {}; }    \
    template <int Outputs, bool, class Vectorize>                \
    auto pointwise(int, Vectorize vectors, ...) { return run_pointwise<Outputs>(make_tensors(), vectors); }

template <class F>
struct lazy {
    uint32_t count;
    F f;
    auto operator()(uint32_t at) const { return f(at); }
    uint32_t size() const { return count; }
};
template <class F> lazy(uint32_t, F) -> lazy<F>;

struct reducer {
    point row;

    template <class F> lazy<F> along(lazy<F> x) const { return x; }
    template <class T> view<T> along(view<T> x) const {
        x.data = &x[row];
        for (int d = 0; d < x.lens.rank; ++d) x.lens.at[d] /= row.lens.at[d];
        return x;
    }
    template <class F, class X, class... Xs> static auto apply(F f, X x, Xs... xs) {
        if constexpr (std::is_void_v<decltype(f(x(0), xs(0)...))>)
            for (uint32_t at = 0; at < x.size(); ++at) f(x(at), xs(at)...);
        else
            return lazy{x.size(), [=](uint32_t at) { return f(x(at), xs(at)...); }};
    }
    template <class F> auto inner(F f) const { return [=](auto... xs) { return apply(f, along(xs)...); }; }
    template <class F> auto lazy_inner(F f) const { return inner(f); }
    template <class Op, class T, class Read> auto reduce(Op op, T start, Read read) const {
        return [=](auto... xs) {
            static_assert(std::is_trivially_default_constructible_v<T>, "MIGraphX declares it __shared__");
            T total = start;
            inner([&](auto step) { total = op(total, step); })(inner(read)(xs...));
            return total;
        };
    }
    template <class T, class V> void write(view<T> y, V value) const { y[row] = value; }
    template <class T, class F> void write(view<T> y, lazy<F> values) const {
        inner([](T& to, auto from) { to = from; })(y, values);
    }
};

namespace op { struct id { template <class T> T operator()(T x) const { return x; } }; }
namespace reduce { struct lane; struct block; struct block_large; template <int> struct subwave; }
struct assign_none {};

template <class F> auto partial(F f) {
    return [=](auto... xs) { return [=](reducer r, point row) { return f(xs..., r, row); }; };
}

template <class Algorithm, class Rows, class Outputs, class F>
void fused_reduce(Outputs ys, assign_none, F f) {
    for (uint32_t at = 0; at < product(Rows::lens); ++at) {
        const reducer r{{Rows::lens, at}};
        f(r, r.row)([&](auto... values) { ys([&](auto... y) { (r.write(y, values), ...); }); });
    }
}

}  // namespace migraphx
