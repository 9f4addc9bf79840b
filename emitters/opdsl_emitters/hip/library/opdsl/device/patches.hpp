// Moves the patches of a tile between the GPU's memory and shared memory, in aligned vectors. An element lies at
// the same place within a vector in both, whatever the strides are.
#pragma once

#include "memory.hpp"

namespace opdsl {

// Some vectors that lie evenly apart, in the GPU's memory and in shared memory.
struct Vectors {
    int count;
    u32 stride, pitch;
};

// Starts to copy them to shared memory. They have arrived after `await_vectors` and a barrier.
#if OPDSL_PTX >= 800 && !defined(OPDSL_PLATFORM)
OPDSL_DEVICE void fetch_vectors(char* at, u32 shared, Vectors vectors) {
    shared += u32(__cvta_generic_to_shared(shared_memory()));
    OPDSL_ROLLED
    for (; vectors.count > 0; --vectors.count, at += vectors.stride, shared += vectors.pitch)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(at) : "memory");
}
OPDSL_DEVICE void await_vectors() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
OPDSL_DEVICE void fetch_vectors(char* at, u32 shared, Vectors vectors) {
    constexpr int batch = 4;
    OPDSL_ROLLED
    for (; vectors.count > 0; vectors.count -= batch) {
        Piece<16> arriving[batch] = {};
        OPDSL_UNROLL
        for (int k = 0; k < batch; ++k, at += vectors.stride) {
            if (k < vectors.count) arriving[k] = read<16>(at);
        }
        OPDSL_UNROLL
        for (int k = 0; k < batch; ++k, shared += vectors.pitch) {
            if (k < vectors.count) shared_piece<16>(shared) = arriving[k];
        }
    }
}
OPDSL_DEVICE void await_vectors() {}
#endif

// The part of a patch that exists, for one tile.
class PlacedPatch {
public:
    OPDSL_DEVICE PlacedPatch(const Patch& given, u32 view_offset, int all_threads)
        : patch(given), threads(all_threads), offset(view_offset), start(given.start + offset % 16) {
        OPDSL_UNROLL
        for (int d = 0; d < 3; ++d) low[d] = patch.low[d], high[d] = patch.high[d];
    }

    // For a tile at the end of a loop.
    OPDSL_DEVICE void clip(const int (&positions)[tile_sides]) {
        OPDSL_UNROLL
        for (int d = 0; d < 3; ++d) {
            const PatchBounds& each = patch.bounds[d];
            const int beside = where(each.side == 1, positions[1], positions[2]);
            const int moved = each.sign * where(each.side == 0, positions[0], beside);
            low[d] = min(max(each.low - moved, 0), each.count) * each.unit;
            high[d] = min(max(each.high - moved, 0), each.count) * each.unit;
        }
        high[0] -= patch.gap;
    }

    // A vector may hold more than the patch, but nothing from before the tensor or after it.
    OPDSL_DEVICE void load() const {
        if (high[0] <= low[0]) return;
        const bool is_at_an_end = offset - patch.lowest >= patch.safe_offsets;
        if (is_at_an_end) move_ends</*Stores=*/false>();
        for_all_vectors(/*are_whole=*/is_at_an_end, [](char* at, u32 shared, Vectors vectors) {
            fetch_vectors(at, shared, vectors);
        });
    }

    OPDSL_DEVICE void store() const {
        if (high[0] <= low[0]) return;
        for_all_vectors(/*are_whole=*/true, [](char* at, u32 shared, Vectors vectors) {
            OPDSL_ROLLED
            for (; vectors.count > 0; --vectors.count, at += vectors.stride, shared += vectors.pitch)
                write(at, shared_piece<16>(shared));
        });
        const u32 all_offsets = (start + low[0]) | (start + high[0]) | patch.pitches[0] | patch.pitches[1];
        if (all_offsets % 16) move_ends</*Stores=*/true>();
    }

    // Sets all that does not exist to 0.
    OPDSL_DEVICE void pad() const {
        const int none[3] = {};
        int all[3];
        OPDSL_UNROLL
        for (int d = 0; d < 3; ++d) all[d] = patch.bounds[d].count * patch.bounds[d].unit;
        all[0] -= patch.gap;
        for_each_line(none, all, patch.vector_bits, [&](int number, int plane, int lane) {
            const bool exists = number >= low[1] && number < high[1] && plane >= low[2] && plane < high[2];
            const int skipped = exists ? max(high[0] - low[0], 0) : 0;
            OPDSL_ROLLED
            for (int byte = lane; byte < all[0] - skipped; byte += 1 << patch.vector_bits)
                shared_piece<1>(shared_line(number, plane) + byte + (byte >= low[0] ? skipped : 0)) = {};
        });
    }

private:
    OPDSL_DEVICE char* line(u32 number, u32 plane) const {
        return patch.first + offset + u64(plane) * patch.strides[1] + u64(number) * patch.strides[0];
    }
    OPDSL_DEVICE u32 shared_line(u32 number, u32 plane) const {
        return start + plane * patch.pitches[1] + number * patch.pitches[0];
    }

    // `1 << lane_bits` work-items share each line.
    template <class F>
    OPDSL_DEVICE void for_each_line(const int (&from)[3], const int (&to)[3], int lane_bits, F visit) const {
        const int thread = thread_index(), below_plane = patch.vector_bits + patch.line_bits;
        const int own = (thread & ((1 << below_plane) - 1)) >> lane_bits;
        OPDSL_ROLLED
        for (int plane = from[2] + (thread >> below_plane); plane < to[2]; plane += threads >> below_plane) {
            OPDSL_ROLLED
            for (int number = from[1] + own; number < to[1]; number += 1 << (below_plane - lane_bits))
                visit(number, plane, thread & ((1 << lane_bits) - 1));
        }
    }

    // Gives `visit` this work-item's vectors: those that lie within lines, or all that meet them. The lines that
    // it has of a plane all start at the same place within a vector.
    template <class F>
    OPDSL_DEVICE void for_all_vectors(bool are_whole, F visit) const {
        const int thread = thread_index(), below_plane = patch.vector_bits + patch.line_bits;
        const int number = low[1] + ((thread & ((1 << below_plane) - 1)) >> patch.vector_bits);
        const int lane = thread & ((1 << patch.vector_bits) - 1), margin = are_whole ? 15 : 0;
        const Vectors down = {((high[1] - 1 - number) >> patch.line_bits) + 1, patch.strides[0] << patch.line_bits,
                              patch.pitches[0] << patch.line_bits};
        if (down.count <= 0) return;
        OPDSL_ROLLED
        for (int plane = low[2] + (thread >> below_plane); plane < high[2]; plane += threads >> below_plane) {
            u32 shared = shared_line(number, plane);
            const int byte = int(((shared + low[0] + margin) & ~15u) - shared) + 16 * lane;
            const u32 step = 16 << patch.vector_bits;
            const Vectors along = {((high[0] - margin - 1 - byte) >> (4 + patch.vector_bits)) + 1, step, step};
            char* at = line(number, plane) + byte;
            shared += byte;
            const bool is_down = patch.goes_down;
            const Vectors inner = {where(is_down, down.count, along.count), where(is_down, down.stride, step),
                                   where(is_down, down.pitch, step)};
            OPDSL_ROLLED
            for (int left = where(is_down, along.count, down.count); left > 0; --left) {
                visit(at, shared, inner);
                at += where(is_down, step, down.stride), shared += where(is_down, step, down.pitch);
            }
        }
    }

    // What lies before the first whole vector of each line, and after the last.
    template <bool Stores>
    OPDSL_DEVICE void move_ends() const {
        for_each_line(low, high, 0, [&](int number, int plane, int) {
            char* const at = line(number, plane);
            const u32 shared = shared_line(number, plane);
            int byte = low[0];
            if constexpr (Stores) {
                const auto is_off = [&](int bytes) { return (shared + byte) & bytes; };
                store_if<1>(is_off(1), at, shared, byte), store_if<2>(is_off(2), at, shared, byte);
                store_if<4>(is_off(4), at, shared, byte), store_if<8>(is_off(8), at, shared, byte);
                byte += (high[0] - byte) & ~15;
                store_if<8>(true, at, shared, byte), store_if<4>(true, at, shared, byte);
                store_if<2>(true, at, shared, byte), store_if<1>(true, at, shared, byte);
            } else {
                OPDSL_ROLLED
                for (; byte < high[0]; ++byte) {
                    if ((shared + byte) % 16 == 0) byte += (high[0] - byte) & ~15;
                    if (byte < high[0]) shared_piece<1>(shared + byte) = read<1>(at + byte);
                }
            }
        });
    }

    template <int Bytes>
    OPDSL_DEVICE void store_if(bool is_wanted, char* at, u32 shared, int& byte) const {
        if (is_wanted && byte + Bytes <= high[0])
            write(at + byte, shared_piece<Bytes>(shared + byte)), byte += Bytes;
    }

    const Patch& patch;
    const int threads;
    const u32 offset, start;
    int low[3], high[3];
};

}  // namespace opdsl
