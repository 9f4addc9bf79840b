// A schedule is data: which loop is cut into chunks, in which order lanes take the loops, and how many
// work-items and workgroups share a row.
#pragma once

#include "patches.hpp"

namespace opdsl {

inline bool has_computed(const Operand& operand) {
    return std::any_of(operand.subscripts, operand.subscripts + operand.subscript_count,
                       [](const Subscript& each) { return each.kind == Subscript::computed; });
}

// From this `lead` on, the two fastest loops change places. A workgroup of a map then takes a block of both, and
// its cache serves what a window or a broadcast reads again.
constexpr int block_lead = 16;

// What a search decides.
struct Decision {
    Variant variant;
    int guide;  // The operand whose layout orders the loops.
    int along;  // The loop that is cut into chunks, or -1.
    Cut cut = Cut::adjacent;
    int lead = 1;     // The chunks of that loop which neighbouring lanes take before they turn to faster loops.
    int team = 1;     // The work-items of one workgroup that share a row.
    int abreast = 1;  // The rows, or chunks of rows, that neighbouring lanes take.
    int parts = 1;    // The workgroups that share a row.
    // If it is staged: the tile, the segments that the loop `along` makes in it, and the size of a workgroup.
    TileExtents tile = {};
    int ways = 1, size = 0;
    double time = 0;  // An estimate, in cycles.
};

// And what follows from that.
struct Schedule : Decision {
    const Kernel* kernel;
    u8 order[max_slots];  // Of the loops, the fastest first.
    bool has_repeats_near = false;  // Whether that is for the sake of a broadcast input.
    u32 access[max_views / 16] = {};  // Two bits for each view.

    i64 chunks = 1;  // Along that loop.
    int tile_bytes = 0, tile_rows = 0, segments = 0;
    int segment_length = 0;       // The most elements in one.
    bool slides = false;          // Whether they run along its windows.
    bool has_short_rows = false;  // Whether the segments of a tile run across its rows.
    struct {
        int rows, columns, ways;
        bool has_columns_abreast;
    } sums = {};  // How the work-items go down a tile's columns, for sums across rows.
    int sum_merges = 0;  // How often the teams of a workgroup add up such sums in pairs, if it has no tiles.
    i64 units = 0, length = 0;
    int threads = 0, stashed = 0;
    i64 part_length = 0;
    bool lists_all = false, merges_candidates = false;
    int short_row = 0;
    i64 candidates = 0;
    i64 units_per_block = 0, first_block = 0, blocks = 0;
    int board_bytes = 0, shared_bytes = 0;
    int tally_start = 0, tally_room = 0;  // In shared memory, for each store that adds atomically.
    i64 state_bytes = 0, list_bytes = 0;  // In the workspace.

    bool is_aligned() const { return variant <= Variant::resident; }
    bool is_resident() const { return variant == Variant::resident; }
    bool is_flat() const { return variant == Variant::flat; }
    bool is_staged() const { return variant == Variant::staged; }
    bool leaves_candidates() const { return candidates && parts > 1 && !lists_all; }
    i64 turn_length() const { return is_staged() ? 1 : team * kernel->batch; }  // In chunks, or in tiles.
    i64 turns() const { return divide_up(part_length, turn_length()); }
    i64 scratch_bytes() const { return state_bytes + list_bytes; }
    int teams() const { return spans_block(team, abreast) ? abreast : threads / team; }

    i64 blocks_at_once(const Device& device) const {
        return i64(occupancy(*kernel, threads, shared_bytes, device)) * device.compute_units;
    }

    // Whether the parts of a row are merged in a launch of their own, and not by each workgroup that needs them.
    bool merges_apart(const Stage& stage) const { return parts > (stage.across ? 1 : 2 * team); }

    // Those that a stage leaves for each element, if it sums across rows.
    i64 partial_sums(const Loops& loops) const { return is_staged() ? blocks : loops.count(Level::part) >> sum_merges; }

    // The units that a workgroup takes at once.
    int units_at_once(const Stage& stage) const {
        return is_staged() ? 1 : stage.inner ? teams() : threads * kernel->batch;
    }

    // Gives `visit` each digit of a flat position, the fastest first: its loop, extent and scale.
    template <class F>
    void for_each_digit(const Loops& loops, F visit) const {
        if (is_staged()) {
            for (int d = 0; d < loops.rank; ++d) {
                const int loop = order[d];
                if (tile[loop] < loops.extent(loop))
                    visit(loop, divide_up(loops.extent(loop), tile[loop]), i64(tile[loop]));
            }
            return;
        }
        const i64 scale = cut == Cut::spread || is_flat() ? 1 : kernel->width;
        if (lead > 1) visit(along, i64(lead), scale);
        for (int d = 0; d < loops.rank; ++d) {
            if (order[d] == along) visit(along, chunks / lead, scale * lead);
            else visit(int(order[d]), loops.extent(order[d]), i64(1));
        }
    }

    i64 step_scale() const { return cut != Cut::spread ? 1 : is_staged() ? ways : chunks; }

    int segment_takers() const { return tile_rows ? team : threads; }  // Those that share out the segments.
    int tile_start() const { return int(round_up(2 * board_bytes, 16)); }
    int rows_start() const { return tile_start() + tile_bytes; }
    int sums_start(const Stage& stage) const { return rows_start() + int(round_up(sums.rows * stage.row_bytes, 16)); }
    int sum_cells() const { return int(round_up(sums.ways * sums.columns, 4)); }

    // Whether an operand is held in chunks, and not one element to a row.
    bool is_chunked(const Operand& operand) const { return operand.is_per_element || kernel->is_across_rows; }

    bool stores_down(const Operand& operand) const { return operand.runs_down && kernel->transposes; }

    Access access_of(const Operand& operand) const {
        const bool is_one_record = is_aligned() && operand.members > 1;
        if (!is_chunked(operand) || (kernel->width == 1 && !is_one_record)) return Access::single;
        if (stores_down(operand)) return Access::vector;
        if (is_staged()) return slides && operand.weighs_taps ? Access::single : Access::each;
        const bool goes_singly = variant == Variant::strided || variant == Variant::lone;
        if (operand.update == Update::add_atomically || goes_singly) return Access::each;
        if (is_aligned() ? operand.motion == Motion::strided || operand.positions_vary : has_computed(operand))
            return Access::each;
        return Access(access[operand.view / 16] >> operand.view % 16 * 2 & 3);
    }
};

// Why a faster schedule was not taken: `operand` is the subject of `text`, if it is not negative.
struct Obstacle {
    const char* text = nullptr;
    int operand = -1;

    explicit operator bool() const { return text != nullptr; }
};

// Why an operand's chunks along a loop would not start on a boundary of `bytes`. With an `anchor`, chunks start
// where those of that operand do; across rows, where they do at the start of each row.
inline Obstacle hinders_alignment(const Loops& loops, int o, int along, i64 bytes, i64 shift = 0,
                                  int anchor = -1) {
    const Operand& operand = loops.operand(o);
    const auto is_off = [&](i64 own, i64 of_anchor) {
        const i64 group = operand.members * operand.bytes;
        if (of_anchor) of_anchor = wrapping_product(of_anchor / loops.operand(anchor).bytes, group);
        return (u64(own) - u64(of_anchor)) & (bytes - 1);
    };
    if (is_off(i64(u64(loops.address(o)) + shift), anchor < 0 ? 0 : loops.address(anchor)))
        return {"does not start on a vector boundary", o};
    const char* const apart = "has rows that are not a whole number of vectors apart";
    for (int l = 0; l < loops.rank; ++l) {
        const bool follows =
            anchor >= 0 && (loops.at[l].level != Level::inner || loops.at[along].level == Level::inner);
        const i64 of_anchor = follows ? loops.stride(loops.operand(anchor).view, l) : 0;
        if (l != along && is_off(loops.stride(operand.view, l), of_anchor)) return {apart, o};
    }
    for (int s = 0; s < operand.subscript_count; ++s) {
        const Subscript& each = operand.subscripts[s];
        if (each.kind == Subscript::computed &&
            is_off(loops.binding->stride(operand.source, each.axis) * operand.bytes, 0))
            return {apart, o};
    }
    return {};
}

inline int vector_bytes(const Operand& operand, int width) {
    const int bytes = width * operand.members * operand.bytes;
    return std::min(16, bytes & -bytes);
}

// Whether each chunk of a view along a loop starts at a multiple of the width.
inline bool counts_whole_chunks(const Loops& loops, int view, int along, i64 first, int width) {
    for (int l = 0; l < loops.rank; ++l) {
        if (l != along && loops.stride(view, l) % width) return false;
    }
    return first % width == 0;
}

// An aligned kernel tests an affine position once for each chunk.
inline bool has_whole_bounds(const Loops& loops, const Operand& operand, int along, int width) {
    return std::all_of(
        operand.subscripts, operand.subscripts + operand.subscript_count, [&](const Subscript& each) {
            const i64 step = each.kind == Subscript::affine ? loops.stride(each.view, along) : 0;
            // A window that takes longer steps also loads what lies between its taps, in range or not.
            const bool skips = operand.tap_step > 1 && each.along >> operand.tap_axis & 1;
            if (step == 0 && !skips) return true;
            const int length = width * operand.tap_step;
            return std::abs(step) <= operand.tap_step && loops.binding->sizes[slot_of(each.axis)] % length == 0 &&
                   counts_whole_chunks(loops, each.view, along,
                                       loops.first_position(each) + (step < 0) - operand.shift, length);
        });
}

// Why an operand does not move along a loop as its declaration suggests.
inline Obstacle hinders_motion(const Loops& loops, int o, int along, int width) {
    const Operand& operand = loops.operand(o);
    const i64 step = loops.stride(operand.view, along);
    const Obstacle elsewhere = {"is not laid out as it is declared", o};
    if (operand.motion == Motion::strided) return {};
    if (operand.tap_axis >= 0 && (along < 0 || loops.at[along].slot != slot_of(operand.tap_axis)))
        return elsewhere;
    if (operand.role == Role::index) {
        const bool counts =
            step == 1 && counts_whole_chunks(loops, operand.view, along, loops.starts[operand.view], width);
        return (operand.motion == Motion::none ? step == 0 : counts) ? Obstacle() : elsewhere;
    }
    if (!has_whole_bounds(loops, operand, along, width)) return {"ends within a vector", o};
    if (operand.motion == Motion::none) return step == 0 ? Obstacle() : elsewhere;
    if (operand.may_broadcast && step == 0) return {};
    const i64 group = operand.members * operand.bytes, is_reversed = operand.motion == Motion::reversed;
    if (step != (is_reversed ? -group : group * operand.tap_step) || !loops.has_members_in_order(o))
        return {"is not contiguous along the fastest dimension", o};
    return hinders_alignment(loops, o, along, vector_bytes(operand, width * operand.tap_step),
                             -(is_reversed * (width - 1) + operand.shift) * group);
}

// Why a work-item could not store its batch of each column as a vector.
inline Obstacle hinders_transposing(const Loops& loops, int o, int batch) {
    const Operand& operand = loops.operand(o);
    const Loop* const found =
        std::find_if(loops.at, loops.at + loops.rank, [](const Loop& loop) { return loop.level == Level::inner; });
    const int down = found == loops.at + loops.rank ? -1 : int(found - loops.at);
    if (loops.stride(operand.view, down) != operand.bytes) return {"is not laid out as it is declared", o};
    return hinders_alignment(loops, o, down, vector_bytes(operand, batch));
}

inline Obstacle hinders_aligned(const Loops& loops, const Kernel& kernel, int along) {
    for (int o = 0; o < loops.stage->operand_count; ++o) {
        const Operand& operand = loops.operand(o);
        if (!(operand.is_per_element || kernel.is_across_rows) ||
            !(operand.role == Role::index || loops.is_accessed(o)))
            continue;
        if (const Obstacle obstacle = hinders_motion(loops, o, along, kernel.width)) return obstacle;
        if (!operand.runs_down || !kernel.transposes) continue;
        if (const Obstacle obstacle = hinders_transposing(loops, o, kernel.batch)) return obstacle;
    }
    if (loops.extent(along) % kernel.width) return {"the fastest dimension is not a whole number of vectors"};
    if (kernel.transposes && loops.count(Level::inner) % kernel.batch)
        return {"the columns are not a whole number of vectors"};
    if (!loops.are_groups_whole(kernel.width)) return {"an index is divided into groups that are not whole vectors"};
    return {};
}

// The operand whose alignment decides where a peeled row is cut, or -1.
inline int anchor_of(const Loops& loops) {
    int found = -1;
    for (int o = loops.stage->operand_count - 1; o >= 0; --o) {
        if (!loops.is_accessed(o) || loops.operand(o).view != loops.stage->anchor) continue;
        if (found < 0 || loops.operand(o).role == Role::store || loops.operand(found).role != Role::store)
            found = o;
    }
    return found;
}

// Operands that share a view are all moved as the worst placed of them.
inline void find_access(const Loops& loops, Schedule& schedule) {
    Access of[max_views];
    std::fill_n(of, loops.views, Access::vector);
    const int width = schedule.kernel->width, anchor = schedule.cut == Cut::peeled ? anchor_of(loops) : -1;
    for (int o = 0; o < loops.stage->operand_count; ++o) {
        const Operand& operand = loops.operand(o);
        if (!loops.is_accessed(o) || !schedule.is_chunked(operand)) continue;
        const int along = schedule.along;
        const i64 step = wrapping_product(loops.stride(operand.view, along), schedule.step_scale());
        const bool is_run = step == operand.members * operand.bytes && loops.has_members_in_order(o);
        const bool are_aligned = schedule.is_aligned() || schedule.is_flat();
        const Access own = step == 0     ? Access::single
                           : are_aligned ? Access::vector
                           : !is_run     ? Access::each
                           : hinders_alignment(loops, o, along, vector_bytes(operand, width), 0, anchor)
                               ? Access::unaligned
                               : Access::vector;
        of[operand.view] = std::min(of[operand.view], own);
    }
    for (int view = 0; view < loops.views - 1; ++view)
        schedule.access[view / 16] |= u32(of[view]) << view % 16 * 2;
}

}  // namespace opdsl
