// The kernels' view of the simulated GPU: what `device/platform.hpp` gives them on a real one.
#pragma once

#define OPDSL_KERNEL(threads) void
#define OPDSL_BY_VALUE(...) const __VA_ARGS__&
#define OPDSL_UNROLL
#define OPDSL_ROLLED

namespace opdsl {

int thread_index();
unsigned block_index();
int part_index();
int wave_size();
void barrier();
unsigned shuffle_xor(unsigned word, int mask);
char* shared_memory();

}  // namespace opdsl
