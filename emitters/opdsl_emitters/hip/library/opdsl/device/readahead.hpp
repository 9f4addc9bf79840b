// Keeps memory busy where a kernel has too few loads under way for that: the cache fetches a launch's inputs a
// little before their workgroups start.
#pragma once

#include "memory.hpp"

namespace opdsl {

// Both are multiples of 16. It changes no value, and so need not wait for earlier kernels.
OPDSL_DEVICE void prefetch_range([[maybe_unused]] const char* first, [[maybe_unused]] u32 bytes) {
#if defined(OPDSL_TRACING)
    trace_prefetch(first, bytes);
#elif OPDSL_PTX >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#endif
}

OPDSL_DEVICE void read_ahead(const Readahead& readahead, u32 block) {
    if (thread_index() > 0 || block >= max(readahead.early, readahead.scouts)) return;
    OPDSL_ROLLED
    for (int number = 0; number < readahead.count; ++number) {
        const auto fetch_slice = [&input = readahead.inputs[number]](u64 of) {
            const u64 start = (of * input.slice >> Readahead::fraction_bits) / 16 * 16;
            prefetch_range(input.first + start, input.whole_bytes);
        };
        if (block < readahead.early) fetch_slice(block);
        if (block < readahead.scouts) fetch_slice(block + readahead.ahead);
    }
}

}  // namespace opdsl
