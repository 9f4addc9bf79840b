// Values over axes, and the loop nests that compute them.

#ifndef OPDSL_MLIR_GRAPH_H
#define OPDSL_MLIR_GRAPH_H

#include "mlir/IR/OpDefinition.h"
#include "opdsl/Scalar.h"

#include <deque>

namespace mlir::opdsl {

/// A loop. Every value that has the axis is indexed by it.
using Axis = unsigned;
using Axes = SmallVector<Axis>;

/// Both keep the order of `a`.
Axes join(Axes a, const Axes &b);
Axes without(Axes a, const Axes &b);

/// A tensor with one dimension for each axis.
struct View {
  Value tensor;
  Axes axes;

  Type getElementType() const { return cast<ShapedType>(tensor.getType()).getElementType(); }
};

class Point;

/// A recipe for one element. It builds nothing until a loop nest needs it, so a chain of pointwise
/// values becomes the body of one linalg.generic.
struct Node {
  size_t order;
  Axes axes;
  SmallVector<Node *> operands;
  std::function<Scalar(Point &, Scalars)> compute;
  /// Where the elements are held, if they are.
  std::optional<View> view;
};
using Expr = Node *;

/// One iteration of a loop nest.
class Point {
public:
  explicit Point(ImplicitLocOpBuilder builder) : builder(builder) {}
  virtual ~Point() = default;

  /// The position along an axis, of the type index.
  virtual Value getIndex(Axis axis) = 0;
  /// The element as it is stored.
  virtual Scalar getElement(const View &view) { return extract(view.tensor, getIndices(view.axes)); }

  Scalar evaluate(Expr expr);
  /// The indices along `axes`, with the i64 `positions` in place of those along `replaced`.
  SmallVector<Value> getIndices(const Axes &axes, const Axes &replaced = {}, Scalars positions = {});
  Scalar extract(Value tensor, ValueRange indices);

  ImplicitLocOpBuilder builder;

private:
  DenseMap<Expr, Value> known;
};

/// One value of a reduction's state: what each element brings, and where it starts.
struct Accumulator {
  Expr term;
  Number (*identity)(Type);
};

/// The axes and the values of one op's body.
class Graph {
public:
  explicit Graph(ImplicitLocOpBuilder &builder) : builder(builder) {}

  Axis addAxis(OpFoldResult extent);
  OpFoldResult getExtent(Axis axis) const { return extents[axis]; }
  SmallVector<OpFoldResult> getExtents(const Axes &axes) const;
  /// Whether the types alone show that the position is in range.
  bool contains(Axis axis, int64_t position) const;
  /// The product of the extents, of the type index.
  Scalar count(const Axes &axes);
  /// Whether each i64 position is in the range of its axis.
  Scalar areInside(Point &point, const Axes &axes, Scalars positions) const;
  RankedTensorType getTensorType(const Axes &axes, Type element) const;

  Expr constant(TypedAttr value);
  /// A value from outside the loops. An index becomes an i64.
  Expr invariant(Value value);
  /// The row-major position among `axes`, as an i64.
  Expr index(const Axes &axes);
  Expr read(const View &view);
  Expr map(ArrayRef<Expr> operands, std::function<Scalar(Scalars)> function);
  /// These two give 0 out of range.
  Expr slice(Expr from, Axis axis, int64_t position);
  Expr gather(Expr from, const Axes &axes, ArrayRef<Expr> positions);
  Expr add(Axes axes, ArrayRef<Expr> operands, std::function<Scalar(Point &, Scalars)> compute);

  // Nests.cpp

  View empty(const Axes &axes, Type element);
  View filled(const Axes &axes, TypedAttr element);
  /// A linalg.generic that computes the value at every point of `axes`.
  View tabulate(const Axes &axes, Expr value);
  /// Tabulates a value, unless that has been done.
  View hold(Expr value);
  using Combiner = function_ref<SmallVector<Scalar>(Scalars state, Scalars terms)>;
  /// A linalg.generic that reduces. Gives the final state.
  SmallVector<Expr> reduce(ArrayRef<Accumulator> state, const Axes &over, Combiner combine);
  using Step = function_ref<SmallVector<Value>(Point &, ValueRange carried)>;
  /// scf.for loops that visit the points in row-major order, inside those of `outer` if it is given.
  SmallVector<Value> iterate(const Axes &axes, ValueRange carried, Step step, Point *outer = nullptr);

  ImplicitLocOpBuilder &builder;

private:
  SmallVector<OpFoldResult> extents;
  std::deque<Node> nodes;
};

/// An scf.if of one result. Each branch builds with `builder`.
Value branch(ImplicitLocOpBuilder &builder, Value condition, function_ref<Value()> then,
             function_ref<Value()> otherwise);

} // namespace mlir::opdsl

#endif // OPDSL_MLIR_GRAPH_H
