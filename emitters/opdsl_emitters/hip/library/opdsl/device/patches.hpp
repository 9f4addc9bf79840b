// Moves the patches of a tile between the GPU's memory and shared memory, in aligned vectors. An element lies at
// the same place within a vector in both, whatever the strides are.
#pragma once

#include "memory.hpp"

namespace opdsl {

// One vector, in the GPU's memory and in shared memory.
struct Transfer {
    char* at;
    u32 shared;
    bool is_wanted;
    bool is_common = false;  // To many workgroups, which would queue for it unless each unit's own cache kept it.
};

// Starts to copy to shared memory what `next` gives for each `flat` below `end`. It has arrived after
// `await_copies` and a barrier.
#if OPDSL_PTX >= 800 && !defined(OPDSL_PLATFORM)
template <class F>
OPDSL_DEVICE void start_copies(u32 flat, u32 step, u32 end, F next) {
    u32 base = shared_address(0);
    asm("" : "+r"(base));  // Or the compiler would work it out again for each vector.
    OPDSL_ROLLED
    for (; flat < end; flat += step) {
        const Transfer each = next(flat);
        const u32 to = base + each.shared;
        if (each.is_wanted && each.is_common)
            asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(to), "l"(each.at) : "memory");
        else if (each.is_wanted)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(each.at) : "memory");
    }
}
// The same for the first bytes of one vector. False if the GPU cannot.
OPDSL_DEVICE bool start_short_copy(const char* at, u32 shared, int bytes) {
    const u32 to = shared_address(shared);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(at), "r"(bytes) : "memory");
    return true;
}
OPDSL_DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
#else
template <class F>
OPDSL_DEVICE void start_copies(u32 flat, u32 step, u32 end, F next) {
    constexpr int batch = 4;
    OPDSL_ROLLED
    while (flat < end) {
        Transfer transfers[batch];
        Piece<16> arriving[batch] = {};
        OPDSL_UNROLL
        for (int k = 0; k < batch; ++k, flat += step) {
            transfers[k] = next(flat), transfers[k].is_wanted &= flat < end;
            if (transfers[k].is_wanted) arriving[k] = read<16>(transfers[k].at);
        }
        OPDSL_UNROLL
        for (int k = 0; k < batch; ++k) {
            if (transfers[k].is_wanted) shared_piece<16>(transfers[k].shared) = arriving[k];
        }
    }
}
OPDSL_DEVICE bool start_short_copy(const char*, u32, int) { return false; }
OPDSL_DEVICE void await_copies() {}
#endif

// The part of a patch that exists, for one tile. Work-items take its vectors in turn, line after line.
class PlacedPatch {
public:
    OPDSL_DEVICE PlacedPatch(const Patch& given, u32 view_offset, int all_threads)
        : patch(given), threads(all_threads), offset(view_offset), box(given.of_inner_tile) {}

    // For a tile at the end of a loop.
    OPDSL_DEVICE void clip(const int (&positions)[tile_sides]) {
        OPDSL_UNROLL
        for (int d = 0; d < 3; ++d) {
            const PatchBounds& each = patch.bounds[d];
            const int beside = where(each.side == 1, positions[1], positions[2]);
            const int moved = each.pace * where(each.side == 0, positions[0], beside);
            box.low[d] = min(max(each.low - moved, 0), each.count) * each.unit;
            const int high = min(max(each.high - moved, 0), each.count) * each.unit - (d == 0) * patch.gap;
            box.length[d] = max(high - box.low[d], 0);
        }
        patch.find_start(box);
    }

    // A vector may hold more than the patch, but nothing from before the tensor or after it.
    OPDSL_DEVICE void load() const {
        const bool is_at_an_end = offset - patch.lowest >= patch.safe_offsets;
        if (patch.turn && !is_at_an_end)
            return transfer_evenly</*AreWhole=*/false>([](auto... range) { start_copies(range...); });
        const u32 first = is_at_an_end ? patch.ends[0] : no_vector,
                  last = is_at_an_end ? patch.ends[1] : no_vector;
        const auto is_an_end = [&](const char* at) { return low_bits(at) == first || low_bits(at) == last; };
        start_copies(16 * thread_index(), 16 * threads, flat_end(), [&](u32 flat) {
            const Vector vector = vector_at</*AreWhole=*/false>({patch, flat});
            char* const at = address(vector.distance);
            return Transfer{at, vector.shared, bool(vector.exists & !is_an_end(at)), patch.is_common};
        });
        if (!is_at_an_end) return;
        for_each_vector</*AreWhole=*/false>([&](const Vector& vector) {
            if (is_an_end(address(vector.distance))) load_bytes(vector);
        });
    }

    // Sets to 0 the cells that do not exist, in the vectors that `load` has filled.
    OPDSL_DEVICE void clear_margins() const {
        if (!patch.padded_bytes) return;
        for_each_line([&](char*, u32 line) {
            const u32 first_cell = line - box.low[0];
            OPDSL_ROLLED
            for (u32 at = line; at > first_cell && at % 16;) shared_piece<1>(--at) = {};
            OPDSL_ROLLED
            for (u32 at = line + box.length[0]; at < first_cell + patch.line_bytes && at % 16;)
                shared_piece<1>(at++) = {};
        });
    }

    OPDSL_DEVICE void store() const {
        if (patch.turn) {
            transfer_evenly</*AreWhole=*/true>([](u32 shared, u32 step, u32 end, auto next) {
                OPDSL_ROLLED
                for (; shared < end; shared += step) write(next(shared).at, shared_piece<16>(shared));
            });
        } else {
            for_each_vector</*AreWhole=*/true>(
                [&](const Vector& vector) { write(address(vector.distance), shared_piece<16>(vector.shared)); });
        }
        const u32 all_offsets = start() | box.length[0] | patch.pitches[0] | patch.pitches[1];
        if (all_offsets % 16) for_each_line([&](char* at, u32 shared) { store_ends(at, shared); });
    }

private:
    // A flat position, taken apart.
    struct Flat {
        u32 plane, line, within;

        OPDSL_DEVICE Flat(const Patch& patch, u32 flat, bool has_planes = true) {
            const u32 number = u32(u64(flat) * patch.line_inverse >> 32);
            plane = has_planes ? u32(u64(flat) * patch.plane_inverse >> 32) : 0;
            line = number - plane * patch.lines, within = flat - number * patch.flat_line;
        }
        OPDSL_DEVICE u32 times(const u32 (&steps)[2]) const { return line * steps[0] + plane * steps[1]; }
    };

    struct Vector {
        u32 shared, distance;
        int byte;  // Where it starts in its line, which is up to 15 before that does.
        bool exists;
    };

    OPDSL_DEVICE u32 start() const { return box.start + offset % 16; }
    OPDSL_DEVICE char* address(u32 distance) const { return patch.before + offset + distance; }
    OPDSL_DEVICE u32 flat_end() const { return box.length[0] ? patch.flat_plane * box.length[2] : 0; }

    // Among the vectors that lie within lines, or among all that meet them.
    template <bool AreWhole>
    OPDSL_DEVICE Vector vector_at(const Flat& at) const {
        const u32 line = start() + at.times(patch.pitches), shared = ((line + 15 * AreWhole) & ~15u) + at.within;
        const int byte = int(shared - line);
        const bool exists = (at.line < u32(box.length[1])) & (byte + 15 * AreWhole < box.length[0]);
        return {shared, box.distance + at.times(patch.strides) + byte, byte, exists};
    }

    // Gives `visit` the arguments of `start_copies`. A work-item goes along the only line, or down lines that all
    // start at the same place within a vector.
    template <bool AreWhole, class F>
    OPDSL_DEVICE void transfer_evenly(F visit) const {
        const u32 own = 16 * thread_index();
        const Vector first = vector_at<AreWhole>({patch, own, /*has_planes=*/false});
        const u32 end = start() + (box.length[1] - 1) * patch.pitches[0] + box.length[0] - 15 * AreWhole;
        const bool takes_any = first.exists & (own < patch.turn) & (box.length[0] * box.length[2] > 0);
        visit(first.shared, patch.turn_pitch, takes_any ? end : 0, [&, next = first.distance](u32 shared) mutable {
            const Transfer each = {address(next), shared, true};
            return next += patch.turn_stride, each;
        });
    }

    template <bool AreWhole, class F>
    OPDSL_DEVICE void for_each_vector(F visit) const {
        OPDSL_ROLLED
        for (u32 flat = 16 * thread_index(); flat < flat_end(); flat += 16 * threads) {
            if (const Vector vector = vector_at<AreWhole>({patch, flat}); vector.exists) visit(vector);
        }
    }

    // Gives `visit` where each line starts, in the GPU's memory and in shared memory.
    template <class F>
    OPDSL_DEVICE void for_each_line(F visit) const {
        OPDSL_ROLLED
        for (u32 flat = thread_index() * patch.flat_line; flat < flat_end(); flat += threads * patch.flat_line) {
            if (const Flat at(patch, flat); at.line < u32(box.length[1]))
                visit(address(box.distance + at.times(patch.strides)), start() + at.times(patch.pitches));
        }
    }

    // Many are under way together, since each tile of a call may have the whole of a small tensor.
    OPDSL_DEVICE void load_bytes(const Vector& vector) const {
        const char* const at = address(vector.distance);
        if (vector.byte >= 0 && start_short_copy(at, vector.shared, min(box.length[0] - vector.byte, 16))) return;
        OPDSL_ROLLED
        for (int half = 0; half < 16; half += 8) {
            u32 bytes[8] = {};
            OPDSL_UNROLL
            for (int i = 0; i < 8; ++i) {
                if (u32(vector.byte + half + i) < u32(box.length[0])) bytes[i] = read<1>(at + half + i).words[0];
            }
            shared_piece<8>(vector.shared + half) = Pack<u8, 8>::of_bits([&](int i) { return bytes[i]; }).at[0];
        }
    }

    // What lies before the first whole vector of a line, and after the last.
    OPDSL_DEVICE void store_ends(char* at, u32 shared) const {
        int byte = 0;
        const auto is_off = [&](int bytes) { return (shared + byte) & bytes; };
        store_if<1>(is_off(1), at, shared, byte), store_if<2>(is_off(2), at, shared, byte);
        store_if<4>(is_off(4), at, shared, byte), store_if<8>(is_off(8), at, shared, byte);
        byte += (box.length[0] - byte) & ~15;
        store_if<8>(true, at, shared, byte), store_if<4>(true, at, shared, byte);
        store_if<2>(true, at, shared, byte), store_if<1>(true, at, shared, byte);
    }

    template <int Bytes>
    OPDSL_DEVICE void store_if(bool is_wanted, char* at, u32 shared, int& byte) const {
        if (is_wanted && byte + Bytes <= box.length[0])
            write(at + byte, shared_piece<Bytes>(shared + byte)), byte += Bytes;
    }

    const Patch& patch;
    const int threads;
    const u32 offset;
    PatchBox box;
};

}  // namespace opdsl
