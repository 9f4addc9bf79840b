// argtopk and cutoff, both by sorting.

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "opdsl/Body.h"

namespace mlir::opdsl {

/// The value with the one axis `flat` in place of `axes`.
Expr Body::flatten(Expr value, const Axes &axes, Axis flat) {
  SmallVector<Expr> positions(axes.size());
  Expr rest = graph.index({flat});
  for (size_t place = axes.size(); place-- > 0;) {
    Expr extent = graph.invariant(graph.count({axes[place]}));
    positions[place] = place ? apply("remainder", {rest, extent}) : rest;
    rest = apply("floor_divide", {rest, extent});
  }
  return graph.gather(value, axes, positions);
}

/// Larger keys go first, NaN before all, and equal ones in the order of their positions.
static Scalar precedes(Scalar key, Scalar position, Scalar otherKey, Scalar otherPosition) {
  Scalar ties = (key == otherKey) | (isNaN(key) & isNaN(otherKey));
  return where(ties, position < otherPosition, (key > otherKey) | isNaN(key));
}

/// The positions of the keys, largest first. It is a bitonic network, with one parallel linalg.generic
/// for each stage. Every exchange goes the same way, so the extent need not be a power of two.
Expr Body::sortPositions(Expr keys, Axis along) {
  graph.hold(keys);
  Axes axes = join(keys->axes, {along});
  Expr here = graph.index({along}), extent = graph.invariant(graph.count({along}));
  Scalar count = graph.count({along});
  // The loop carries the order, the size of the blocks being merged, and the mask that gives a partner.
  SmallVector<Value> start = {graph.tabulate(axes, here).tensor, count.like(2), count.like(1)};

  auto goesOn = [&](OpBuilder &, Location, ValueRange carried) {
    scf::ConditionOp::create(builder, (Scalar(builder, carried[1]) >> 1) < count, carried);
  };
  auto exchange = [&](OpBuilder &, Location, ValueRange carried) {
    Expr mine = graph.read({carried[0], axes});
    Expr partner = apply("bitwise_xor", {here, graph.invariant(carried[2])});
    Expr theirs = graph.gather(mine, {along}, partner);
    Expr myKey = graph.gather(keys, {along}, mine), theirKey = graph.gather(keys, {along}, theirs);
    Expr theirsIsFirst = graph.map({theirKey, theirs, myKey, mine},
                                   [](Scalars x) { return precedes(x[0], x[1], x[2], x[3]); });
    Expr isMisplaced = apply("equal", {theirsIsFirst, apply("less", {here, partner})});
    Expr swaps = apply("logical_and", {isMisplaced, apply("less", {partner, extent})});
    Expr next = apply("where", {swaps, theirs, mine});
    // Writing back into the carried tensor lets the loop bufferize without an allocation that escapes.
    Value order = linalg::CopyOp::create(builder, graph.tabulate(axes, next).tensor, carried[0]).getResult(0);

    Scalar block(builder, carried[1]), mask(builder, carried[2]);
    Scalar finer = where(mask == block - 1, block >> 2, mask >> 1), isMerged = finer == 0;
    scf::YieldOp::create(
        builder, ValueRange{order, where(isMerged, block * 2, block), where(isMerged, block * 2 - 1, finer)});
  };
  auto loop = scf::WhileOp::create(builder, ValueRange(start).getTypes(), start, goesOn, exchange);
  return graph.read({loop.getResult(0), axes});
}

Expr Body::topK(Expr value, Names over, StringRef along) {
  Axis flat = graph.addAxis(getAsOpFoldResult(graph.count(getAxes(over))));
  Expr order = sortPositions(flatten(value, getAxes(over), flat), flat), rank = index(along);
  return graph.map({graph.gather(order, {flat}, rank), rank, size(over)},
                   [](Scalars x) { return where(x[1] >= x[2], -1, x[0]); });
}

Expr Body::cutoff(Expr value, Expr weight, Expr total, const Axes &over) {
  Axis flat = graph.addAxis(getAsOpFoldResult(graph.count(over)));
  Expr keys = flatten(value, over, flat), order = sortPositions(keys, flat);
  Expr sorted = graph.gather(keys, {flat}, order);
  Expr counted = graph.map({sorted, graph.gather(flatten(weight, over, flat), {flat}, order)},
                           [](Scalars x) { return where(isNaN(x[0]), 0, x[1]); });
  Expr qualifies = graph.map({sorted, scanAxes("cumsum", counted, {flat}), total},
                             [](Scalars x) { return ~isNaN(x[0]) & (x[1] >= x[2]); });
  auto greatestWhere = [&](Expr condition) {
    auto orLeast = [](Scalars x) { return where(~x[0], getLeast(x[1].getType()), x[1]); };
    return reduceAxes("amax", graph.map({condition, sorted}, orLeast), {flat});
  };
  // Equal elements qualify together, and +0 is the greater of the zeros.
  Expr found = greatestWhere(apply("equal", {sorted, greatestWhere(qualifies)}));
  return apply("where", {reduceAxes("any", qualifies, {flat}), found, reduceAxes("amin", value, over)});
}

} // namespace mlir::opdsl
