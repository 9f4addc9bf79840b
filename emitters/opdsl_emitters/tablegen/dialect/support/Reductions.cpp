// Reductions and scans.

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "opdsl/Body.h"

namespace mlir::opdsl {
namespace {

/// A function of two values that may be regrouped, and where it starts.
struct Monoid {
  StringRef function;
  Number (*identity)(Type);
};

Number zero(Type) { return 0; }
Number one(Type) { return 1; }
Number nowhere(Type) { return -1; }
/// Unlike +0, it leaves a first term of -0 as it is.
Number negativeZero(Type type) { return isa<FloatType>(type) ? Number(-0.0) : Number(0); }

Monoid getMonoid(StringRef name) {
  static const llvm::StringMap<Monoid> monoids = {
      {"sum", {"add", zero}},         {"cumsum", {"add", negativeZero}}, {"prod", {"multiply", one}},
      {"cumprod", {"multiply", one}}, {"amax", {"max", getLeast}},       {"cummax", {"max", getLeast}},
      {"amin", {"min", getGreatest}}, {"cummin", {"min", getGreatest}},  {"any", {"logical_or", zero}},
      {"all", {"logical_and", one}},
  };
  return monoids.at(name);
}

Scalar divideByCount(Scalars x) { return x[0] / roundTo(x[1], x[0].getType()); }

/// The state is the best value and its position. The result does not depend on the order of the terms.
Expr findExtreme(Graph &graph, Expr value, const Axes &over, bool isLargest) {
  auto combine = [&](Scalars best, Scalars next) {
    Scalar a = next[0], b = best[0];
    Scalar wins = (isLargest ? a > b : a < b) | (isNaN(a) & ~isNaN(b));
    Scalar ties = (a == b) | (isNaN(a) & isNaN(b));
    Scalar takes = (best[1] < 0) | wins | (ties & isBelow(next[1], best[1]));
    return SmallVector<Scalar>{where(takes, a, b), where(takes, next[1], best[1])};
  };
  return graph.reduce({{value, isLargest ? getLeast : getGreatest}, {graph.index(over), nowhere}}, over,
                      combine)[1];
}

} // namespace

Expr Body::reduce(StringRef function, ArrayRef<Expr> operands, Names over) {
  return reduceAxes(function, operands, getAxes(over));
}

Expr Body::reduceAxes(StringRef function, ArrayRef<Expr> operands, const Axes &over) {
  if (function == "mean")
    return graph.map({reduceAxes("sum", operands, over), graph.invariant(graph.count(over))}, divideByCount);
  if (function == "argmax" || function == "argmin")
    return findExtreme(graph, operands[0], over, function == "argmax");
  if (function == "cutoff")
    return cutoff(operands[0], operands[1], operands[2], over);
  Monoid monoid = getMonoid(function);
  auto combine = [&](Scalars total, Scalars term) {
    return SmallVector<Scalar>{getFunction(monoid.function)({total[0], term[0]})};
  };
  return graph.reduce({{operands[0], monoid.identity}}, over, combine)[0];
}

Expr Body::sumKeepingZeros(Expr terms, const Axes &over) {
  auto combine = [](Scalars total, Scalars term) { return SmallVector<Scalar>{total[0] + term[0]}; };
  Expr sum = graph.reduce({{terms, negativeZero}}, over, combine)[0];
  return graph.map({sum, graph.invariant(graph.count(over))},
                   [](Scalars x) { return where(x[1] == 0, 0, x[0]); });
}

Expr Body::centeringMean(Expr value, Names over) {
  auto combine = [](Scalars state, Scalars x) {
    return SmallVector<Scalar>{state[0] + x[0], minimum(state[1], x[1]), maximum(state[2], x[2])};
  };
  auto state = graph.reduce({{value, zero}, {value, getGreatest}, {value, getLeast}}, getAxes(over), combine);
  return graph.map({state[0], size(over), state[1], state[2]},
                   [](Scalars x) { return where(x[2] == x[3], x[3], divideByCount(x)); });
}

Expr Body::scan(StringRef function, ArrayRef<Expr> operands, StringRef along) {
  return scanAxes(function, operands, getAxes(along));
}

Expr Body::scanAxes(StringRef function, ArrayRef<Expr> operands, const Axes &along) {
  bool isLinear = function == "linear_scan";
  auto advance = [&](Scalar previous, Point &point) {
    Scalar term = point.evaluate(operands.back());
    if (!isLinear)
      return getFunction(getMonoid(function).function)({previous, term});
    Scalar factor = point.evaluate(operands.front());
    return where(factor == 0, term, factor * previous + term);
  };

  Type type = getComputeType(graph.hold(operands.back()).getElementType());
  Number start = isLinear ? 0 : getMonoid(function).identity(type);
  Axes axes = join(join(operands.front()->axes, operands.back()->axes), along);
  llvm::sort(axes);
  auto scanRow = [&](Point &row, ValueRange output) {
    auto step = [&](Point &point, ValueRange carried) {
      Value next = advance({point.builder, carried[1]}, point);
      Value written = tensor::InsertOp::create(point.builder, next, carried[0], point.getIndices(axes));
      return SmallVector<Value>{written, next};
    };
    Value first = Scalar::constant(row.builder, start.getAs(type));
    return SmallVector<Value>{graph.iterate(along, {output[0], first}, step, &row)[0]};
  };
  return graph.read({graph.iterate(without(axes, along), graph.empty(axes, type).tensor, scanRow)[0], axes});
}

} // namespace mlir::opdsl
