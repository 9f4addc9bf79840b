// The tile that a workgroup has in shared memory, and the walk of a stage without rows over it.
//
// Memory is read and written in the order that suits each tensor, and work-items compute in the order that suits
// the stage. So short rows, odd strides and transposes all cost the same.
#pragma once

#include "batch.hpp"
#include "maps.hpp"
#include "patches.hpp"

namespace opdsl {

template <class... Operands>
constexpr bool share_taps(List<Operands...>) {
    return (false || ... || Addressing<Operands>::follows);
}
template <class S> constexpr bool may_slide = (!S::inner || S::is_vector_across_rows) && share_taps(Tiled<S>{});

template <class... Operands>
constexpr bool store_staged(List<Operands...>) {
    return (true && ... && (Operands::role != Role::store || Addressing<Operands>::is_staged));
}
template <class S> constexpr bool may_store_twice = store_staged(Tiled<S>{});

// Gives `take` the chunks that there are among the elements that are `left` of a segment. A last one that slides
// may go over some again, which costs less than to take a few with all their taps.
template <class S, class C, bool IsReversed, class P, class A, class F>
OPDSL_DEVICE void take_chunks(P& spot, int& left, const A& arguments, F take) {
    constexpr bool may_overlap = C::lie == Lie::sliding && may_store_twice<S>;
    OPDSL_ROLLED
    for (int least = C::width; left >= least; left -= C::width, least = may_overlap ? 2 : C::width) {
        if (may_overlap && left < C::width) spot.move(arguments.steps, left - C::width), left = C::width;
        if constexpr (IsReversed) spot.move(arguments.steps, -u32(C::width));
        auto chunk = spot.template as<C>();
        chunk.mask.bits = Mask<C>::all;
        take(chunk);
        if constexpr (!IsReversed) spot.move(arguments.steps, C::width);
    }
}

template <class S, class K>
class Tile {
public:
    using C = typename K::C;
    using Spot = Place<C, K::views>;
    static constexpr int first_side = S::view_count - 1, row_number = K::views - 1;

    OPDSL_DEVICE explicit Tile(const typename K::Arguments& given) : arguments(given), tiling(given.tiling) {}

    OPDSL_DEVICE void place(const Spot& at) {
        corner = at, is_inner = true;
        OPDSL_UNROLL
        for (int s = 0; s < tile_sides; ++s) {
            const u32 position = at.at[first_side + s];
            room[s] = min(tiling.sides[s], tiling.limits[s] - int(position));
            is_inner &= position - tiling.first_inner[s] < tiling.inner_count[s];
        }
    }

    // Its first element, as the work-items that compute see it.
    OPDSL_DEVICE Spot start() const {
        const auto& kept = afresh(tiling.kept);
        Spot spot = corner;
        OPDSL_UNROLL
        for (int view = 0; view < K::views; ++view) spot.at[view] &= kept[view];
        return spot;
    }

    // And as the GPU's memory has it.
    OPDSL_DEVICE const Spot& start_in_memory() const { return corner; }

    // In a stage that sums across rows, these are its first two sides.
    OPDSL_DEVICE int rows() const { return where(tiling.has_short_rows, room[0], room[1]); }
    OPDSL_DEVICE int columns() const { return where(tiling.has_short_rows, room[1], room[0]); }

    OPDSL_DEVICE bool has(const Spot& spot) const {
        return (int(spot.at[first_side + 1]) < room[1]) & (int(spot.at[first_side + 2]) < room[2]);
    }

    // These two take its patches from one kind on. Nothing may be using them, and the whole workgroup must call.
    OPDSL_DEVICE void load(PatchKind first) const {
        const bool pads = has_windows && (is_inner ? tiling.pads_inner : tiling.pads_outer);
        if (pads) clear(first), barrier();
        for_each_patch(first, element_stores, [](const PlacedPatch& patch) { patch.load(); });
        await_copies(), barrier();
        if (!pads) return;
        for_each_patch(first, element_stores, [](const PlacedPatch& patch) { patch.clear_margins(); });
        barrier();
    }

    OPDSL_DEVICE void store(PatchKind first, PatchKind end) const {
        for_each_patch(first, end, [](const PlacedPatch& patch) { patch.store(); });
    }

    OPDSL_DEVICE Spot segment(const Spot& from, u32 number) const {
        return located(from, number, afresh(tiling.segment_digits), tiling.segment_rank);
    }

    // In elements. It is at most 0 for one that lies outside.
    OPDSL_DEVICE int length_of(const Spot& segment) const {
        const int positions = min(room[0] - int(segment.at[first_side]), tiling.span);
        return has(segment) ? ((positions - 1) >> tiling.step_bits) + 1 : 0;
    }

    // Gives `visit` the elements of a segment in batches: whole chunks, and then the rest one by one. If
    // elements take little work, double chunks come first, or the loop would cost more than they do.
    template <bool IsLight, class F>
    OPDSL_DEVICE void walk(Spot spot, F visit) const {
        int left = length_of(spot);
        if constexpr (S::is_reversed) spot.move(arguments.steps, left);
        if constexpr (may_slide<S> && !K::has_rows) {
            if (tiling.slides) walk_chunks<Chunk<u32, sliding_chunk, Lie::sliding>>(spot, left, visit);
        }
        if constexpr (IsLight) walk_chunks<Chunk<u32, 2 * C::width, Lie::staged>>(spot, left, visit);
        walk_chunks<C>(spot, left, visit);
        walk_chunks<Chunk<u32, 1, Lie::staged>>(spot, left, visit);
    }

    // The same for each segment that one of `size` work-items has. `own` is its first.
    template <bool IsLight, class F>
    OPDSL_DEVICE void walk(const Spot& from, Spot own, int lane, int size, F visit) const {
        if (lane >= tiling.segments) return;
        OPDSL_ROLLED
        while (true) {
            walk<IsLight>(own, visit);
            if ((lane += size) >= tiling.segments) return;
            if (tiling.segment_step) own.move(afresh(tiling.segment_digits)[0].strides, tiling.segment_step);
            else own = segment(from, lane);
        }
    }

private:
    template <class... Operands>
    static constexpr bool has_affine(List<Operands...>) {
        return (false || ... || (Addressing<Operands>::affine > 0));
    }
    static constexpr bool has_windows = has_affine(typename S::Inputs{}) || has_affine(typename S::RowInputs{});

    OPDSL_DEVICE void clear(PatchKind first) const {
        OPDSL_ROLLED
        for (int number = tiling.starts[first]; number < tiling.starts[element_stores]; ++number) {
            const Patch& patch = tiling.patches[number];
            OPDSL_ROLLED
            for (u32 at = 16 * thread_index(); at < patch.padded_bytes; at += 16 * arguments.geometry.threads)
                shared_piece<16>((patch.start & ~15u) + at) = {};
        }
    }

    template <class Of, class F>
    OPDSL_DEVICE void walk_chunks(Spot& spot, int& left, F visit) const {
        take_chunks<S, Of, S::is_reversed>(spot, left, arguments, [&](const auto& chunk) {
            Batch<S, Of, 1> batch;
            batch.places[0] = chunk;
            batch.template start<Which::all>(arguments);
            visit(batch);
        });
    }

    template <class F>
    OPDSL_DEVICE void for_each_patch(PatchKind first, PatchKind end, F visit) const {
        const int positions[] = {int(corner.at[first_side]), int(corner.at[first_side + 1]),
                                 int(corner.at[first_side + 2])};
        OPDSL_ROLLED
        for (int number = tiling.starts[first]; number < tiling.starts[end]; ++number) {
            const Patch& patch = tiling.patches[number];
            if (16 * u32(thread_index()) >= patch.flat_end) continue;
            u32 offset = 0;
            OPDSL_UNROLL
            for (int view = 0; view < first_side; ++view)
                offset = where(view == patch.view, corner.at[view], offset);
            PlacedPatch placed(patch, offset, arguments.geometry.threads);
            if (!is_inner) placed.clip(positions);
            visit(placed);
        }
    }

    const typename K::Arguments& arguments;
    const decltype(K::Arguments::tiling)& tiling;
    Spot corner;
    int room[tile_sides];  // Its extents, which are less at the end of a loop.
    bool is_inner;
};

template <class S, class C, class A>
OPDSL_DEVICE void map_batch(Batch<S, C, 1>& batch, const A& arguments) {
    Outputs<typename S::Outputs, C> outputs;
    OPDSL_UNROLL
    for (int i = 0; i < C::width; ++i) compute_element<S>(batch.chunks[0], outputs, i);
    outputs.store(arguments, batch.places[0]);
}

template <class S, class K>
OPDSL_DEVICE void walk_tiled_map(const typename K::Arguments& arguments, u32 first, u32 end) {
    using Spot = typename Tile<S, K>::Spot;
    const auto& geometry = arguments.geometry;
    Tile<S, K> tile(arguments);
    const auto compute = [&](auto& batch) { map_batch(batch, arguments); };
    OPDSL_ROLLED
    for (; first < end; ++first) {
        tile.place(
            located(Spot::start(afresh(arguments), true), first, afresh(arguments.outer), geometry.outer_rank));
        await_earlier_kernels();
        tile.load(row_loads);
        const Spot own = tile.segment(tile.start(), thread_index());
        tile.template walk<K::is_light>(tile.start(), own, thread_index(), geometry.threads, compute);
        barrier();
        tile.store(element_stores, row_stores);
    }
}

}  // namespace opdsl
