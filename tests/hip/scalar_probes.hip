// One kernel for each probe of the scalar library. A probe makes one word of two.
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#endif
#if defined(__HIP__) || defined(__CUDACC__)
#include "opdsl/device/wave.hpp"
#else
#include "opdsl/functions.hpp"
#endif

namespace opdsl {

struct Call {
    const u64 *first, *second;
    u64* out;
    i64 count;
};

template <class Probe>
OPDSL_DEVICE void probe_at(const Call& call, i64 at) {
    call.out[at] = Probe::of(call.first[at], call.second[at]);
}

#if defined(__HIP__) || defined(__CUDACC__)
template <class Probe>
__global__ void kernel(Call call) {
    for (i64 at = thread_index(); at < call.count; at += 64) probe_at<Probe>(call, at);
}
template <class Probe> void launch(const Call& call) { kernel<Probe><<<1, 64>>>(call); }
#else
template <class Probe> void launch(const Call& call) {
    for (i64 at = 0; at < call.count; ++at) probe_at<Probe>(call, at);
}
#endif

#define PROBE(name, ...)                                                                              \
    struct Probe_##name {                                                                             \
        OPDSL_DEVICE static u64 of([[maybe_unused]] u64 a, [[maybe_unused]] u64 b) { __VA_ARGS__; }   \
    };                                                                                                \
    extern "C" void probe_##name(const u64* first, const u64* second, u64* out, i64 count) {          \
        launch<Probe_##name>({first, second, out, count});                                            \
    }

OPDSL_DEVICE f32 number(u64 bits) { return bit_cast<f32>(u32(bits)); }
OPDSL_DEVICE u64 join(f32 low, f32 high) { return bit_cast<u32>(low) | u64(bit_cast<u32>(high)) << 32; }

#define NARROWING(T)                                                          \
    PROBE(to_bits_##T, return u32(to_bits<T>(number(a))))                     \
    PROBE(narrow_pair_##T, return narrow_pair<T>(number(a), number(b)))
#define WIDENING(T)                                                           \
    PROBE(from_bits_##T, return join(from_bits<T>(i64(a)), 0))                \
    PROBE(widen_pair_##T, const auto pair = widen_pair<T>(u32(a)); return join(pair.first, pair.second))
#define BOTH(T) NARROWING(T) WIDENING(T)

BOTH(f16) BOTH(bf16) BOTH(f8e4m3fn) BOTH(f8e4m3fnuz) BOTH(f8e5m2) BOTH(f8e5m2fnuz) BOTH(f4e2m1fn)
WIDENING(f8e8m0fnu)
PROBE(to_bits_u8, return to_bits<u8>(number(a)))
PROBE(to_bits_i8, return to_bits<i8>(number(a)))
PROBE(to_bits_i16, return to_bits<i16>(number(a)))
PROBE(to_bits_i32, return u32(to_bits<i32>(number(a))))

#define FUNCTION(name) PROBE(name, return join(name(number(a)), 0))
FUNCTION(log) FUNCTION(log1p) FUNCTION(sin) FUNCTION(cos) FUNCTION(tanh) FUNCTION(erf) FUNCTION(rsqrt)
FUNCTION(normal_cdf)

PROBE(power, return join(power(number(a), number(b)), 0))
PROBE(quotient, return join(CorrectedReciprocal::of(number(b)).times(number(a)), 0))
PROBE(divide_by_shared, return join(divide_by_shared(number(a), number(b)), 0))
PROBE(max_of_magnitudes, return join(max_of_magnitudes(abs(number(a)), abs(number(b))), 0))
PROBE(floor_divide, return floor_divide<i64>(a, b))
PROBE(remainder, return remainder<i64>(a, b))
PROBE(uniform, return join(uniform(a, b), 0))

// Steps forwards, in place, backwards and far away, and then under another seed.
PROBE(uniforms,
      Uniforms uniforms;
      u64 digest = 0, counter = b;
      const int steps[] = {0, 1, 1, 1, 1, 0, -1, 2, -3, 1000, 1};
      for (const int step : steps) digest = digest * 31 + u32(uniforms(a, counter += step) * 0x1p24f);
      return digest * 31 + u32(uniforms(a + 1, counter + 1) * 0x1p24f))

#if defined(__HIP__) || defined(__CUDACC__)
template <int Mask = 32>
OPDSL_DEVICE u32 exchange_by(int mask, u32 word) {
    if constexpr (Mask == 0) return word;
    else return mask == Mask ? exchange_xor<Mask>(word) : exchange_by<Mask - 1>(mask, word);
}
PROBE(exchange_xor, return exchange_by(int(b), u32(a)))
#endif

}  // namespace opdsl
