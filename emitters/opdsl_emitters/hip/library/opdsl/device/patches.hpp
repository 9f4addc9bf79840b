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
        if (const Transfer each = next(flat); each.is_wanted)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(base + each.shared), "l"(each.at)
                         : "memory");
    }
}
// The same for the first bytes of one vector. False if the GPU cannot.
OPDSL_DEVICE bool start_short_copy(const char* at, u32 shared, int bytes) {
    const u32 to = shared_address(shared);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(at), "r"(bytes) : "memory");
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
        : patch(given), threads(all_threads), offset(view_offset), start(given.start + offset % 16),
          before(given.first - 16 + offset) {
        OPDSL_UNROLL
        for (int d = 0; d < 3; ++d) low[d] = patch.low[d], length[d] = patch.length[d];
    }

    // For a tile at the end of a loop.
    OPDSL_DEVICE void clip(const int (&positions)[tile_sides]) {
        OPDSL_UNROLL
        for (int d = 0; d < 3; ++d) {
            const PatchBounds& each = patch.bounds[d];
            const int beside = where(each.side == 1, positions[1], positions[2]);
            const int moved = each.sign * where(each.side == 0, positions[0], beside);
            low[d] = min(max(each.low - moved, 0), each.count) * each.unit;
            const int high = min(max(each.high - moved, 0), each.count) * each.unit - (d == 0) * patch.gap;
            length[d] = max(high - low[d], 0);
        }
    }

    // A vector may hold more than the patch, but nothing from before the tensor or after it.
    OPDSL_DEVICE void load() const {
        if (length[0] == 0) return;
        const bool is_at_an_end = offset - patch.lowest >= patch.safe_offsets;
        if (patch.turn && !is_at_an_end)
            return transfer_evenly</*AreWhole=*/false>([](auto... range) { start_copies(range...); });
        const u32 first = is_at_an_end ? patch.ends[0] : no_vector,
                  last = is_at_an_end ? patch.ends[1] : no_vector;
        const auto is_an_end = [&](const char* at) { return low_bits(at) == first || low_bits(at) == last; };
        start_copies(16 * thread_index(), 16 * threads, patch.flat_end, [&](u32 flat) {
            const Vector vector = vector_at(flat);
            char* const at = before + distance(vector);
            const bool is_within = !is_an_end(at);
            return Transfer{at, vector.shared, bool(has_some(vector) & is_within)};
        });
        if (!is_at_an_end) return;
        for_each_vector([&](const Vector& vector) {
            if (has_some(vector) && is_an_end(before + distance(vector))) load_bytes(vector);
        });
    }

    // These two set all that does not exist to 0: the vectors that `load` leaves alone, and then the rest of those
    // that it has filled.
    OPDSL_DEVICE void clear_absent() const {
        for_each_vector([&](const Vector& vector) {
            const bool is_absent = length[0] == 0 || !has_some(vector);
            if (is_absent && vector.byte < patch.line_bytes) shared_piece<16>(vector.shared) = {};
        });
    }

    OPDSL_DEVICE void clear_margins() const {
        if (length[0] == 0) return;
        for_each_line([&](char*, u32 line) {
            OPDSL_ROLLED
            for (u32 at = line + low[0]; at > line && at % 16;) shared_piece<1>(--at) = {};
            OPDSL_ROLLED
            for (u32 at = line + low[0] + length[0]; at < line + patch.line_bytes && at % 16;)
                shared_piece<1>(at++) = {};
        });
    }

    OPDSL_DEVICE bool is_padded() const { return patch.is_padded; }

    OPDSL_DEVICE void store() const {
        if (patch.turn) {
            transfer_evenly</*AreWhole=*/true>([](u32 flat, u32 step, u32 end, auto next) {
                OPDSL_ROLLED
                for (; flat < end; flat += step) {
                    const Transfer each = next(flat);
                    write(each.at, shared_piece<16>(each.shared));
                }
            });
        } else {
            for_each_vector([&](const Vector& vector) {
                if (has_all(vector)) write(before + distance(vector), shared_piece<16>(vector.shared));
            });
        }
        const u32 all_offsets = (start + low[0]) | length[0] | patch.pitches[0] | patch.pitches[1];
        if (all_offsets % 16) for_each_line([&](char* at, u32 shared) { store_ends(at, shared); });
    }

private:
    struct Vector {
        u32 line, plane, shared;
        int byte;  // Where it starts in its line, which is up to 15 before that does.
    };

    OPDSL_DEVICE Vector vector_at(u32 flat) const {
        const u32 number = u32(u64(flat) * patch.line_inverse >> 32),
                  plane = u32(u64(flat) * patch.plane_inverse >> 32);
        const u32 line = number - plane * patch.lines;
        const u32 line_start = start + plane * patch.pitches[1] + line * patch.pitches[0];
        const u32 shared = (line_start & ~15u) + (flat - number * patch.flat_line);
        return {line, plane, shared, int(shared - line_start)};
    }

    // Gives `visit` the arguments of `start_copies`, for the vectors that lie within lines, or all that meet them.
    // A work-item goes along the only line, or down lines that all start at the same place within a vector.
    template <bool AreWhole, class F>
    OPDSL_DEVICE void transfer_evenly(F visit) const {
        const u32 own = 16 * thread_index();
        const int from = start % 16 + low[0], margin = 15 * AreWhole;
        const u32 first = own + (patch.lines == 1 ? (from + margin) & ~15 : low[1] * patch.flat_line);
        const u32 end = patch.lines == 1 ? from + length[0] - margin : (low[1] + length[1]) * patch.flat_line;
        const Vector vector = vector_at(first);
        if (own >= patch.turn || !(AreWhole ? has_all(vector) : has_some(vector))) return;
        visit(first, patch.turn, end, [&, far = distance(vector), shared = vector.shared](u32) mutable {
            const Transfer each = {before + far, shared, true};
            far += patch.turn_stride, shared += patch.turn_pitch;
            return each;
        });
    }

    template <class F>
    OPDSL_DEVICE void for_each_vector(F visit) const {
        OPDSL_ROLLED
        for (u32 flat = 16 * thread_index(); flat < patch.flat_end; flat += 16 * threads) visit(vector_at(flat));
    }

    // Gives `visit` where each line that exists starts, in the GPU's memory and in shared memory.
    template <class F>
    OPDSL_DEVICE void for_each_line(F visit) const {
        const u32 step = threads * patch.flat_line;
        OPDSL_ROLLED
        for (u32 flat = thread_index() * patch.flat_line; flat < patch.flat_end; flat += step) {
            const Vector first = vector_at(flat);
            if (has_line(first)) visit(before + (distance(first) - first.byte), first.shared - first.byte);
        }
    }

    OPDSL_DEVICE u32 distance(const Vector& vector) const {
        return vector.plane * patch.strides[1] + vector.line * patch.strides[0] + vector.byte + 16;
    }

    OPDSL_DEVICE bool has_line(const Vector& vector) const {
        return (vector.line - low[1] < u32(length[1])) & (vector.plane - low[2] < u32(length[2]));
    }
    OPDSL_DEVICE bool has_some(const Vector& vector) const {
        return has_line(vector) & (u32(vector.byte + 15 - low[0]) < u32(length[0] + 15));
    }
    OPDSL_DEVICE bool has_all(const Vector& vector) const {
        const u32 starts = max(length[0] - 15, 0);
        return has_line(vector) & (u32(vector.byte - low[0]) < starts);
    }

    // Many are under way together, since each tile of a call may have the whole of a small tensor.
    OPDSL_DEVICE void load_bytes(const Vector& vector) const {
        const char* const at = before + distance(vector);
        const int left = low[0] + length[0] - vector.byte;
        if (vector.byte >= low[0] && start_short_copy(at, vector.shared, min(left, 16))) return;
        OPDSL_ROLLED
        for (int half = 0; half < 16; half += 8) {
            u32 bytes[8] = {};
            OPDSL_UNROLL
            for (int i = 0; i < 8; ++i) {
                if (u32(vector.byte + half + i - low[0]) < u32(length[0]))
                    bytes[i] = read<1>(at + half + i).words[0];
            }
            shared_piece<8>(vector.shared + half) = Pack<u8, 8>::of_bits([&](int i) { return bytes[i]; }).at[0];
        }
    }

    // What lies before the first whole vector of a line, and after the last.
    OPDSL_DEVICE void store_ends(char* at, u32 shared) const {
        int byte = low[0];
        const auto is_off = [&](int bytes) { return (shared + byte) & bytes; };
        store_if<1>(is_off(1), at, shared, byte), store_if<2>(is_off(2), at, shared, byte);
        store_if<4>(is_off(4), at, shared, byte), store_if<8>(is_off(8), at, shared, byte);
        byte += (low[0] + length[0] - byte) & ~15;
        store_if<8>(true, at, shared, byte), store_if<4>(true, at, shared, byte);
        store_if<2>(true, at, shared, byte), store_if<1>(true, at, shared, byte);
    }

    template <int Bytes>
    OPDSL_DEVICE void store_if(bool is_wanted, char* at, u32 shared, int& byte) const {
        if (is_wanted && byte + Bytes <= low[0] + length[0])
            write(at + byte, shared_piece<Bytes>(shared + byte)), byte += Bytes;
    }

    const Patch& patch;
    const int threads;
    const u32 offset, start;
    char* const before;  // A vector before its first byte, so that no offset from there is negative.
    int low[3], length[3];
};

}  // namespace opdsl
