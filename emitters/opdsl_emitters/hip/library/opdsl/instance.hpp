// What an instance file tells the runtime, and what the runtime passes to its kernels.
#pragma once

#include "dtypes.hpp"

#define OPDSL_HIDDEN __attribute__((visibility("hidden")))
#if defined(__CUDACC__) && !defined(__HIP__)
#define OPDSL_EVERYWHERE __host__ __device__ constexpr
#else
#define OPDSL_EVERYWHERE constexpr
#endif

namespace opdsl {

// Bit 0 is `...`. The named axes follow in the order of their declaration, and then the derived ones.
using AxisSet = u64;

// The emitter refuses an op that exceeds one of these.
constexpr int max_axes = 32, max_tensors = 64, max_operands = 128, max_formulas = 256, max_phases = 8;
constexpr int max_views = 65;  // The last view of a stage has no strides of its own, and no bit in a mask.
constexpr int max_argument_bytes = 4096, max_member_rank = 5;

enum class Role { load, store, index, attribute, size, presence, state, carried, position_type };
enum class Update { replace, add, add_atomically };

// How an operand moves along the axis that the declared layouts make the fastest.
enum class Motion { none, vector, reversed, strided };

struct Subscript {
    enum Kind { fixed, affine, computed } kind;
    int axis;
    i64 position = 0;  // If it is fixed.
    AxisSet along = 0;  // Otherwise, the axes that it moves along.
    // If it is affine: the view that follows it, and where its offset and factors are among the formulas.
    int view = 0, formula = 0;
    bool is_orderly = false;  // If it is computed: from indices alone, so that neighbours mostly have neighbours.
};

struct MemberExtent { int axis, extent; };

struct Operand {
    const char* name;
    Role role;
    int source;    // A tensor (temporaries follow the op's own), or an attribute.
    AxisSet axes;  // Those that it moves along, or that a size counts.
    int view;      // Operands with the same strides share their offsets.
    int argument;  // Where its own arguments start: see `operands.hpp`.
    int bytes;
    int members;  // Slices that are declared side by side, and so share their vectors.
    const MemberExtent* member_axes;  // The innermost first.
    int member_rank;
    Motion motion;
    Update update;
    bool is_per_element, may_broadcast, positions_vary, needs_whole;
    bool is_staged, is_sum;  // Whether a tile has a patch of it, and whether it takes partial sums.
    // An aligned kernel loads a window along this axis as one: this is so far from its middle, and may follow
    // another operand that loads for it. It moves by a step for each element. Otherwise the axis is -1.
    int tap_axis, shift, tap_step;
    bool follows, weighs_taps;
    bool runs_down;  // Whether it is a result that is contiguous down the columns of an aligned kernel.
    const Subscript* subscripts;  // Of an index, its axes, outermost first.
    int subscript_count;
};

// Each is a way for a work-item to hold its chunks in registers. All else about a schedule is an argument.
enum class Variant {
    aligned,           // Whole, aligned vectors along the declared fastest axis.
    resident,          // The same, and a row stays in registers.
    ragged,            // Rows of neighbours that start and end anywhere. Their ends go one element at a time.
    strided,           // Any strides, one element at a time. It serves partial sums, and a map's many taps.
    flexible,          // Any layout. A chunk lies along the row, if there are rows.
    flexible_columns,  // Any layout. A chunk holds one element of several rows.
    staged,            // Any layout. A workgroup moves tiles through shared memory, and computes on them there.
    wide,              // Offsets of 64 bits, one element at a time.
    pooled,            // As `flexible`, for a `cutoff` whose rows are split. No other variant splits those.
    lone,              // Any layout. One work-item has all of a tiny row of a selection.
    flat,              // Aligned vectors of a map's dense tensors, which may run on from one row into the next.
};
constexpr int variant_count = 11;

struct Kernel {
    const void* function;  // Null if the stage has no kernel of this variant.
    Variant variant;
    int width;             // Elements per chunk, which a work-item moves at once.
    int batch;             // Chunks that a work-item has in flight.
    int max_threads;
    int registers;         // Of a work-item, roughly.
    int kept_bytes;        // Of one chunk of the inputs that a row keeps between its sweeps.
    int sum_bytes;         // The partial sums that a work-item has in registers.
    int board_bytes;       // What a work-item passes through shared memory at once.
    int column_bytes;      // Its slot there, if it scans a chunk of rows.
    bool is_across_rows;   // Whether a chunk lies along an outer axis.
    bool transposes;       // Whether a batch then holds neighbours down each column, to store them as a vector.
    bool loads_next_turn;  // Whether a turn's loads are under way during the turn before it.
    bool may_start_early;  // It waits for the kernel before it, and so the launch need not.
    bool can_read_ahead;   // Whether its GPU can fetch a range into the cache.
    // A kernel may hold several stages. This is where the arguments of this one are, among all.
    int argument_offset, argument_bytes;
    int choice;  // If it runs only one of them at a time, which.
};

enum class Collective { none, reduces, repeats, scans, selects, sorts_terms };

// Integers that wrap, as the body's do.
struct Integer {
    i64 value;

    constexpr Integer(i64 given = 0) : value(given) {}
    friend constexpr Integer operator+(Integer a, Integer b) { return i64(u64(a.value) + u64(b.value)); }
    friend constexpr Integer operator-(Integer a, Integer b) { return i64(u64(a.value) - u64(b.value)); }
    friend constexpr Integer operator*(Integer a, Integer b) { return i64(u64(a.value) * u64(b.value)); }
    constexpr Integer floor_divide(Integer by) const {
        if (by.value == 0 || by.value == -1) return *this * by;
        return value / by.value - (value % by.value != 0 && (value < 0) != (by.value < 0));
    }
    constexpr Integer remainder(Integer by) const { return by.value ? *this - floor_divide(by) * by : 0; }
    constexpr Integer min(Integer other) const { return value < other.value ? *this : other; }
    constexpr Integer max(Integer other) const { return value < other.value ? other : *this; }
};

// Gives the offsets and factors of a stage's affine positions, from the sizes of the axes and the attributes.
using Formulas = void (*)(const Integer* size, const Integer* attribute, Integer* formula);

struct Stage {
    AxisSet outer, inner;
    AxisSet across;  // The outer axes along which it leaves partial sums.
    int parts_axis;
    int broadcast;  // The `like` result whose broadcast dimensions it sums, or -1.
    const Operand* operands;
    Formulas formulas;
    int group_count;  // The first formulas are the lengths of groups, whose number an aligned chunk finds only once.
    int operand_count, view_count, argument_count, inner_rank, outer_rank, across_rank;
    int patch_room;      // The most patches that a tile can have.
    int work, row_work;  // The instructions that it computes for an element, and for a row, roughly.
    int repeated_work;   // Those that an element takes again, unless its row is resident and carries a value.
    AxisSet short_axes;  // It computes positions in 32 bits if none of these is longer than that.
    int longest_extent;
    int anchor;  // Rows may be cut into chunks where this view is aligned.
    Collective collective;
    int pass_count;      // Chained reductions. A scan's totals count as one.
    int sweeps;          // Over a row that is not split.
    bool scans;          // One with a `cutoff` may too.
    bool reduces_scans;  // Whether its last pass takes their values as they come.
    bool counts_few;     // Whether its `cutoff` is likely to be among the few largest elements.
    bool stores_last;    // Whether elements are stored after the last pass.
    int state_bytes;     // What a workgroup leaves for the next launch, per row and pass.
    int row_bytes;       // What it knows of a row.
    int key_bytes;       // For a selection or a `cutoff`.
    AxisSet selected;    // The axis along which a selection gives the best.
    int (*cutoffs_before)(int pass);
    Kernel kernels[variant_count];
    Kernel fused[3];      // These hold all stages of its launch. The last serves any layout.
    const void* sort[2];  // If it sorts: with offsets of 32 and of 64 bits.
};

// Consecutive stages that one kernel holds.
struct Launch {
    int stage_count;
    bool is_dependent;
    AxisSet shared;  // If so, a workgroup may run them all in turn, on its own points of these axes.
};

struct Temporary {
    const int* axes;  // Outermost first.
    int rank, bytes;
    // A copy of that tensor is needed if one of `apart_from` is in its memory.
    int copy_of = -1;
    u64 apart_from = 0;
    // Of a packed copy: the axes that are read at computed positions, and those that it has innermost.
    AxisSet picked = 0, together = 0;
};

struct Instance {
    const Stage* stages;
    int stage_count;
    const Launch* launches;
    int launch_count;
    const Temporary* temporaries;
    int temporary_count;
    const AxisSet* derived_axes;  // Each is as long as those together. The parts of partial sums have none.
    int derived_axis_count;
};

// How a loop is cut into chunks.
enum class Cut {
    adjacent,  // A chunk holds neighbours.
    peeled,    // The same, but a row's first chunk is short, so that the others are aligned.
    spread,    // Neighbours go to neighbouring lanes, and a chunk's elements lie far apart.
};

constexpr int most_span_threads = 512;
constexpr unsigned spare_tally_slots = 32;

// A workgroup sorts a tile in shared memory. In a radix sort, it has a work-item for two values of a digit.
constexpr int selection_digit_bits = 8, most_digit_bits = 10, sort_threads = 1 << (most_digit_bits - 1);
constexpr int sort_bytes_per_thread = 64, sort_tile_bytes = sort_threads * sort_bytes_per_thread;
constexpr int key_range_bytes = 32, sort_board_bytes = sort_threads / 32 * key_range_bytes;
constexpr int radix_shared_bytes = sort_tile_bytes + sort_board_bytes;  // And then two words for each bin.

// How the chunks of an operand lie.
enum class Access {
    each,       // Its elements are apart.
    single,     // One element serves the whole chunk.
    unaligned,  // They are neighbours,
    vector,     // and start on a boundary.
};

// A work-item's share of the shared memory of a `cutoff`: some bins, a part of the list, and its length.
constexpr int bins_per_lane = 4, cutoff_list_bytes = 64;
constexpr int cutoff_bytes = bins_per_lane * 8 + cutoff_list_bytes + 8;

// The chunks that a work-item holds of a short row, whose best it draws or whose `cutoff` it bisects.
OPDSL_EVERYWHERE int short_row_chunks(Collective collective, int width, int batch) {
    const int elements = collective == Collective::selects ? 16 : 32;
    return width * batch <= elements ? batch : elements / width;
}

// In shared memory, after each run of the totals of a scan down columns.
constexpr int column_gap_bytes = 16;

// A row that several workgroups share for a `cutoff` has a pool of these for each round: its bins, and what
// else each part has found.
constexpr int pooled_bin_bytes = 16, findings_bytes = 32;
OPDSL_EVERYWHERE u64 bytes_of_pool(int bins, int parts) {
    return bins * u64(pooled_bin_bytes) + (parts + 1) * findings_bytes;
}

// The entries in the list of a team that sifts a row, and those in all of its shared memory.
OPDSL_EVERYWHERE int sieve_capacity(int wanted, int team) {
    return 8 * wanted + 64 > team ? 8 * wanted + 64 : team;
}
OPDSL_EVERYWHERE int sieve_entries(int wanted, int team) { return sieve_capacity(wanted, team) + wanted + 1; }

// The inputs that the workgroups of a launch go through from start to end, so that each has a slice of them.
struct Readahead {
    static constexpr int most = 3, fraction_bits = 8;
    struct {
        const char* first;
        u32 slice, whole_bytes;  // With that fraction, and in whole vectors.
    } inputs[most];
    int count;
    u32 early;   // The workgroups that have the cache fetch their own slices, while earlier kernels end.
    u32 ahead;   // Each has it fetch those of the one so much later,
    u32 scouts;  // if it is among the first so many.
};

// The schedule of one stage of one launch. `Word` holds any offset, in bytes, and any count.
template <class Word>
struct Geometry {
    u32 first_block, blocks;  // The workgroups that run this stage.
    int choice, threads;
    Word units, units_per_block;  // Chunks of a map, rows, chunks of rows, or tiles.

    u32 phase, peel_mask;  // If it is peeled: where in its chunk the anchor starts, and the width less 1.
    Word last_whole;       // A chunk at position `p` of its loop lacks its last `p - last_whole` elements,
    int fewest, most;      // but within these bounds.
    u32 access[max_views / 16];  // Two bits for each view.

    int team;                    // Work-items that share a row.
    int team_shift, rows_shift;  // Its bits of a work-item's number, and those below them.
    int teams;                   // In a workgroup.
    int board_bytes;             // Of each half of the shared memory that teams reduce through.
    Word length, part_length;    // Chunks in a row, and in the part of it that one workgroup takes.
    Word turns;                  // The batches that this takes.
    int parts, pass;             // With several parts, each pass is a launch. With one, this is past the last.
    int first_part;              // That of this launch's first workgroups.
    int swept, merged;           // The passes whose parts have left their states, and those that have a total.
    short round, rounds;         // A pass with a `cutoff` takes so many more launches.
    int stashed;                 // Batches of a row that wait in shared memory for the next sweep.
    int inner_rank, outer_rank, across_rank;
    short is_merging;        // Whether it only merges what the parts of its rows have left.
    short lists_all;         // In a selection: whether it leaves the choice to a sort.
    short short_row;         // Or else the elements of a row, if it goes over them in rounds, in registers.
    short sum_merges;        // How often teams add up their partial sums in pairs.
    Word across, sum_parts;  // Rows under one partial sum's axis, and the parts that they are dealt to.
    Word candidates;         // In a selection: those that each row leaves for the sort.
    i64 wanted;              // And those that it gives.
    char* scratch;           // The states that the parts of a split row leave.
    char* listed;            // The candidates for a sort, or the pools of a `cutoff`.
    Choose<sizeof(Word) == 4, Readahead, bool> readahead;  // A wide kernel needs the room for its strides.
};

// One digit of a flat position. Division by `extent` is a multiplication by `magic` and a shift.
template <class Word, int Views>
struct Digit {
    Word extent, magic, shift;
    Word strides[Views];
};

union Argument {
    char* pointer;
    i64 number;
};

// An array without items still takes a word.
template <class Word, class Item, int Count> using Array = Choose<Count == 0, Word, Item[Count + !Count]>;

// The runtime writes this word by word. The outermost digit of each list comes first, and then the others from
// the innermost on. The last view is the position along the loop that is cut into chunks.
template <class Word, int Count, int Views, int InnerRank, int OuterRank, int AcrossRank>
struct Arguments {
    Geometry<Word> geometry;
    Argument of[Count];
    Word starts[Views];
    // Between the elements of a chunk. That of a wide kernel has only one element.
    Array<Word, Word, (sizeof(Word) == 4) * Views> steps;
    Array<Word, Digit<Word, Views>, InnerRank> inner;
    Array<Word, Digit<Word, Views>, OuterRank> outer;
    Array<Word, Digit<Word, Views>, AcrossRank> across;
};

// A tile is a box of a stage's loops. Its *sides* are the loop that work-items run along, and those that it has
// only a part of. The position along each is a view, from the stage's last on, and then comes a row's number.
constexpr int tile_sides = 3, tile_views = tile_sides, tile_rank = 3, max_patches = 12, tile_chunk = 4;
constexpr int sliding_chunk = 8;

// With the tile at position `p` of one of its sides, the cells that exist along a dimension of a patch are those
// from `low - pace * p` to below `high - pace * p`.
struct PatchBounds {
    int count, unit;  // It has so many cells, of so many bytes, lines or planes.
    int side, pace, low, high;
};

constexpr u32 no_vector = 1;  // No vector starts there.

// The part of a patch that exists.
struct PatchBox {
    u32 start, distance;  // Of its first byte: in shared memory, and from `before` in the GPU's.
    int length[3], low[3];  // So many bytes, lines and planes, after so many that do not exist.
};

// What a tile has of one tensor: planes of lines of bytes. A *flat* position counts bytes as if each line met as many
// vectors as any does, with nothing between lines.
struct Patch {
    char* before;  // A vector before its first byte, if the offset of its view is 0. No distance is then negative.
    int view;
    u32 flat_end;
    PatchBox of_inner_tile;
    u32 lowest, safe_offsets;  // At so many offsets from that one on, all its vectors lie within the tensor.
    // If a work-item's vectors lie evenly apart, how far: as flat positions, in memory and in shared memory.
    u32 turn, turn_stride, turn_pitch;
    u32 flat_line, flat_plane;
    u32 line_inverse, plane_inverse;  // They divide by those, in units of 2^-32.
    int lines;                        // Of a plane.
    u32 strides[2], pitches[2];       // Of lines and planes, in memory and in shared memory. They agree modulo 16.

    u32 start;      // Its place in shared memory.
    u32 ends[2];    // The low bits of the vectors that the tensor's ends cut, or `no_vector`.
    int line_bytes;
    short gap;       // The bytes at the end of a line's last cell that are no part of it.
    bool is_common;  // Whether many tiles load the same few bytes. It then has no `turn`.
    u32 padded_bytes;  // All that it takes, if the cells that do not exist are read, and so must be 0.
    PatchBounds bounds[3];

    OPDSL_EVERYWHERE void find_start(PatchBox& box) const {
        box.start = start + box.low[0] + box.low[1] * pitches[0] + box.low[2] * pitches[1];
        box.distance = 16 + box.low[0] + box.low[1] * strides[0] + box.low[2] * strides[1];
    }
};

// The order of a tile's patches.
enum PatchKind { row_loads, element_loads, element_stores, row_stores, patch_kinds };

struct alignas(8) TileGeometry {
    int sides[tile_sides], limits[tile_sides];  // The extents of the tile, and those of the loops.
    u32 first_inner[tile_sides], inner_count[tile_sides];  // The positions at which no loop's end cuts it.
    int rows, row_rank;
    int segments, segment_rank;  // Of a row, or of a map's whole tile. A work-item runs along one.
    int segment_step;            // If a work-item's segments differ only in their slowest digit, by how much.
    int step_bits, span;  // The positions from one element of a segment to the next, as a shift, and in all.
    int starts[patch_kinds + 1];  // Of the patches of each kind.
    int has_short_rows;  // Segments then run across the rows, and the digits of rows count within one.
    // For sums across rows: where shared memory has the rows' values, and so many cells for each sum.
    int rows_start, sums_start, sum_cells;
    int has_columns_abreast;  // Whether neighbouring work-items take columns, or else the ways of one.
    int slides;  // Whether segments run along its windows, whose taps then share their loads.
    short pads_inner, pads_outer;  // Whether inner tiles, and the others, have cells to set to 0.
};

// The digits of `Arguments` then count tiles, and these count within one.
template <int Views, int Patches>
struct Tiling : TileGeometry {
    Patch patches[Patches];
    u32 kept[Views];  // The bits of the tile's own offsets that carry over to those within it.
    // Of a chunk's elements from its first, along a segment and down a column. A sum would cost an instruction.
    u32 distances[2][tile_chunk][Views];
    Digit<u32, Views> row_digits[tile_rank], segment_digits[tile_rank + 1];
    Digit<u32, Views> column_digits[2];  // The ways down a column, and the columns.
};

template <class Base, int Views, int Patches>
struct TiledArguments : Base {
    Tiling<Views, Patches> tiling;
};

// One launch of a sort. In a selection, it follows the arguments of the stage.
struct SortStep {
    i64 rows, count, pitch, covered;  // As in `SortJob`.
    i64 tasks, blocks;  // Each workgroup has a task. They go on in the grid's next line after so many.
    const char* keys;  // In the order of their positions, unless the first list has the entries already.
    char* lists[2];
    int threads;
    int segment;  // A power of two that holds a row that is sorted in shared memory. Longer ones use the rest.

    i64 part_length;
    int taken;  // The entries of a tile that one work-item takes.
    int parts, tasks_per_row, counts_per_row;
    int bits, passes;
    // A pass has two phases: it counts, and then moves. A launch without any scans the counts for a move.
    int first_phase, end_phase;
    bool has_scans;      // Whether each move has such a launch.
    bool counts_ahead;   // Whether each move makes the counts of the next pass.
    u8 place_bits;       // Those that tell positions apart, while it narrows a row down.
    int narrowed;        // If it does not sort yet, the best entries that it keeps of each part.
    u64 highest;         // Of the keys of a scatter.
    char *digit_counts, *ranges;
};

// One launch of a sorted scatter, after its sort. It follows the arguments of the stage.
struct SpanStep {
    const char* sorted;
    char* partial_sums;
    i64 count, pitch;      // Entries in a row of the sorted list, and from one row to the next.
    i64 units;             // Chunks of columns, in all rows.
    i64 tasks, blocks;     // As in `SortStep`.
    i64 length, sections;  // Of a span, and in a row.
    i64 seams, stride;     // If it adds up seams, those of a row and the entries between two. Otherwise 0 and 1.
    int threads, spans, abreast;  // A workgroup has so many spans of so many units.
};

}  // namespace opdsl
