// What an instance file tells the runtime: for each stage, a graph of nodes.
//
// The runtime cuts a stage into tiles that fit the cache. On a tile, each node is a small array over its own
// axes, which is computed again only when the tile moves along one of those.
#pragma once

#include <initializer_list>

#include "dtypes.hpp"

#define OPDSL_HIDDEN __attribute__((visibility("hidden")))

namespace opdsl {

using AxisSet = u64;  // Bit 0 is `...`.
constexpr int max_axes = 55, max_tensors = 64;

template <class T> using List = std::initializer_list<T>;

struct Fixed {
    int axis;
    i64 position;
};

// A strided view of a tensor. The temporaries are numbered after the tensors.
struct Access {
    int tensor = 0;
    int bytes = 0;
    AxisSet axes = 0;
    List<Fixed> fixed = {};
    List<int> indexed = {};  // The axes whose positions are computed.
    bool is_whole = false;   // A store that is skipped if its tensor is broadcast.
};

enum class Kind {
    load,
    integer,
    real,
    present,
    size,
    index,  // These have no operands.
    map,
    gather,
    scan,
    reduce,
    best,
    top_k,
    cutoff,  // These take a pass over the row.
    store,
    scatter,
};

// Evenly spaced runs of neighbouring elements, for each operand of a loop and then for each result.
struct Runs {
    i64 count;
    char* const* starts;
    const i64* steps;  // In bytes.

    char* start(int port, i64 run) const { return starts[port] + run * steps[port]; }
};

// An operand with no axes has one element, whatever the length. Structures are passed by reference, since a
// processor that copies one whose fields it has just set waits for all its earlier stores.
using Loop = void (*)(i64 length, const Runs& runs);

// An array whose middle dimension is to be reduced or scanned. Only the terms of a fold may have gaps.
struct Block {
    i64 outer, length, inner;
    i64 apart = length * inner;  // From one outer position to the next.
    const i64* lines = nullptr;  // Where each line of `inner` terms starts.

    i64 line(i64 at) const { return lines ? lines[at] : at * inner; }
};

// A fold with no `first_fold` is as quick on rows of up to this length as it is on columns.
constexpr i64 longest_short_row = 4;

// The offset of a position that a gather or a scatter skips.
constexpr i64 out_of_range = lowest_integer<i64>;

// Evenly spaced elements, each of which `offsets` may move further. Both count bytes.
struct Line {
    char* data;
    i64 stride;
    const i64* offsets = nullptr;
};

using Fold = void (*)(const char* terms, const Block&, char* results, bool is_first);
using Scan = void (*)(const char* const* terms, Block, char* results, char* carried, bool is_first);
using Add = void (*)(i64 count, const Line& totals, const Line& terms);

struct Cutoff {
    i64 top = 0;  // The key of the highest value.
    bool has_float_values = false, has_float_weights = false;
};

struct Node {
    Kind kind;
    AxisSet axes = 0;
    bool varies = false;      // Along a row.
    int bytes = 0;            // Of each element that it gives.
    List<int> operands = {};  // Earlier nodes. The positions of a gather or a scatter come first.
    List<Access> accesses = {};
    List<int> of = {};  // The axes of a size or an index; the attribute; the tensor; the axis of a top_k.
    int pass = 0;       // The one over the row in which it is reduced, counting from 1.
    Loop loop = nullptr;
    List<int> steady = {};       // The operands, by their place, that are likely to be constant along a run.
    Loop steady_loop = nullptr;  // The same, for runs in which each of those has one element.
    Fold fold = nullptr;
    Fold first_fold = nullptr;  // For the operand, if that is yet to be widened or squared.
    Scan scan = nullptr;
    Add add = nullptr;
    Cutoff cutoff = {};
    int overwrites = -1;      // An operand that nothing needs afterwards, and whose memory it takes.
    bool may_repeat = false;  // Of a scatter: whether two points may name one element.
};

struct Stage {
    List<int> outer, inner;
    int pass_count = 0;
    bool is_reversed = false;  // Whether its scans start from the end.
    int broadcast = -1;        // The result that it sums into, along the dimensions that this lacks.
    List<Node> nodes = {};
};

struct Temporary {
    int bytes;
    List<int> axes;
    int copy_of = -1;           // The tensor that stands in for it,
    List<int> apart_from = {};  // unless one of these is in that memory.
};

struct Instance {
    List<AxisSet> derived_axes;  // Each has the product of those extents, and follows the op's own axes.
    List<Temporary> temporaries;
    List<const Stage*> stages;
    bool (*loosens_arithmetic)();
};

}  // namespace opdsl
