// Fresh memory takes a fault for each page, which for a large result costs several times as much as the op.
#pragma once

#include <cstdint>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "../dtypes.hpp"

namespace opdsl {

// For memory that is about to be written whole. NumPy asks the same for its own arrays.
inline void prefer_huge_pages([[maybe_unused]] const void* data, [[maybe_unused]] i64 bytes) {
#if defined(MADV_HUGEPAGE)
    constexpr uintptr_t huge_page = 1 << 21;
    const uintptr_t start = reinterpret_cast<uintptr_t>(data), first = (start + huge_page - 1) & -huge_page;
    const uintptr_t end = (start + uintptr_t(bytes)) & -huge_page;
    // It is only advice, so a refusal is no error.
    if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

}  // namespace opdsl
