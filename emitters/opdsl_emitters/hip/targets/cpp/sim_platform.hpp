// The kernels' view of the simulated GPU: what `device/platform.hpp` gives them on a real one.
#pragma once

#define OPDSL_KERNEL(...) void
#define OPDSL_BY_VALUE(...) const __VA_ARGS__&
#define OPDSL_UNROLL
#define OPDSL_ROLLED
#define OPDSL_TRACING

namespace opdsl {

int thread_index();
unsigned block_index();
int part_index();
int wave_size();
void barrier();
unsigned shuffle_xor(unsigned word, int mask);
char* shared_memory();
void trace_read(const char* at, void* piece, int bytes, int alignment);
void trace_write(char* at, const void* piece, int bytes, int alignment);
void trace_prefetch(const char* first, unsigned bytes);
void trace_addition(char* at, long long value, int bytes);

inline bool moves_unaligned_vectors() { return wave_size() == 64; }
inline int leading_zeros(unsigned word) { return word ? __builtin_clz(word) : 32; }

using Lanes = unsigned long long;
Lanes ballot(bool flag);
inline int count_ones(Lanes lanes) { return __builtin_popcountll(lanes); }
inline bool any_in_wave(bool flag) { return ballot(flag) != 0; }

}  // namespace opdsl
