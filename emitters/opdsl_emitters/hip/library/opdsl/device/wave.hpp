// Exchanges between the lanes of a wave, in the cheapest instructions that each GPU has.
#pragma once

#include "platform.hpp"

namespace opdsl {

#if defined(__AMDGCN__) && !defined(OPDSL_PLATFORM)
namespace detail {

// DPP moves a word within a row of 16 lanes as part of the instruction that uses it.
template <int Control>
OPDSL_DEVICE u32 within_row(u32 word) {
    constexpr int all = 0xf;
    return __builtin_amdgcn_update_dpp(0, int(word), Control, all, all, true);
}

template <int Mask>
OPDSL_DEVICE u32 xor_within_row(u32 word) {
#if defined(__GFX8__) || defined(__GFX9__)
    constexpr int permute_quad = 0b11'10'01'00 ^ 0b01'01'01'01 * Mask;
    constexpr int rotate_by_8 = 0x128, mirror_row = 0x140, mirror_half_row = 0x141;
    if constexpr (Mask == 0) return word;
    else if constexpr (Mask < 4) return within_row<permute_quad>(word);
    else if constexpr (Mask < 8) return xor_within_row<Mask ^ 7>(within_row<mirror_half_row>(word));
    else if constexpr (Mask < 12) return xor_within_row<Mask ^ 8>(within_row<rotate_by_8>(word));
    else return xor_within_row<Mask ^ 15>(within_row<mirror_row>(word));
#else
    constexpr int row_xmask = 0x160;
    return within_row<row_xmask + Mask>(word);
#endif
}

template <int Mask>
OPDSL_DEVICE u32 xor_across_rows(u32 word) {
#if defined(__gfx950__)
    // Of the two results, one is the lane's own word and one its partner's.
    const auto both = Mask == 32 ? __builtin_amdgcn_permlane32_swap(word, word, false, false)
                                 : __builtin_amdgcn_permlane16_swap(word, word, false, false);
    return xor_within_row<Mask % 16>(both[0] ^ both[1] ^ word);
#elif defined(__GFX8__) || defined(__GFX9__)
    constexpr int keep_lane = 0x1f, xor_lane = Mask % 32 << 10;
    return Mask == 32 ? shuffle_xor(word, Mask) : __builtin_amdgcn_ds_swizzle(word, keep_lane | xor_lane);
#else
    constexpr u64 sources = 0xfedcba9876543210 ^ 0x1111111111111111u * (Mask % 16);
    return __builtin_amdgcn_permlanex16(word, word, u32(sources), u32(sources >> 32), false, false);
#endif
}

}  // namespace detail
#endif

// The word of lane `lane ^ Mask`, which must be active. Mask is less than the size of the wave where this runs.
// On CDNA, a mask of 7 takes one instruction and 4 takes two, so a butterfly is best made of 1, 2, 7, 8, 16, 32.
template <int Mask>
OPDSL_DEVICE u32 exchange_xor(u32 word) {
    static_assert(Mask >= 1 && Mask <= 32);
#if defined(__AMDGCN__) && !defined(OPDSL_PLATFORM)
    if constexpr (Mask < 16) return detail::xor_within_row<Mask>(word);
    else return detail::xor_across_rows<Mask>(word);
#else
    return shuffle_xor(word, Mask);
#endif
}

}  // namespace opdsl
