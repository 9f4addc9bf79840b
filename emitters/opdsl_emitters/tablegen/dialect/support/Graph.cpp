#include "opdsl/Graph.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::opdsl {

static Scalar asI64(ImplicitLocOpBuilder &builder, OpFoldResult index) {
  if (auto constant = getConstantIntValue(index))
    return Scalar::constant(builder, builder.getI64IntegerAttr(*constant));
  return {builder, arith::IndexCastOp::create(builder, builder.getI64Type(), cast<Value>(index))};
}

Axes join(Axes a, const Axes &b) {
  llvm::append_range(a, without(b, a));
  return a;
}

Axes without(Axes a, const Axes &b) {
  llvm::erase_if(a, [&](Axis axis) { return llvm::is_contained(b, axis); });
  return a;
}

Value branch(ImplicitLocOpBuilder &builder, Value condition, function_ref<Value()> then,
             function_ref<Value()> otherwise) {
  auto yielding = [&](function_ref<Value()> body) {
    return [&builder, body](OpBuilder &, Location) { scf::YieldOp::create(builder, body()); };
  };
  return scf::IfOp::create(builder, condition, yielding(then), yielding(otherwise)).getResult(0);
}

// A body may be too long for recursion, so the missing values are listed first.
Scalar Point::evaluate(Expr expr) {
  llvm::SetVector<Expr> missing;
  if (!known.contains(expr))
    missing.insert(expr);
  for (size_t next = 0; next < missing.size(); ++next)
    for (Expr operand : missing[next]->operands)
      if (!known.contains(operand))
        missing.insert(operand);

  auto ordered = missing.takeVector();
  llvm::sort(ordered, [](Expr a, Expr b) { return a->order < b->order; });
  for (Expr each : ordered) {
    SmallVector<Scalar> operands;
    for (Expr operand : each->operands)
      operands.emplace_back(builder, known.at(operand));
    known[each] = each->compute(*this, operands);
  }
  return {builder, known.at(expr)};
}

SmallVector<Value> Point::getIndices(const Axes &axes, const Axes &replaced, Scalars positions) {
  return llvm::map_to_vector(axes, [&](Axis axis) -> Value {
    const Axis *found = llvm::find(replaced, axis);
    if (found == replaced.end())
      return getIndex(axis);
    return arith::IndexCastOp::create(builder, builder.getIndexType(), positions[found - replaced.begin()]);
  });
}

Scalar Point::extract(Value tensor, ValueRange indices) {
  return {builder, tensor::ExtractOp::create(builder, tensor, indices)};
}

Axis Graph::addAxis(OpFoldResult extent) {
  extents.push_back(extent);
  return extents.size() - 1;
}

SmallVector<OpFoldResult> Graph::getExtents(const Axes &axes) const {
  return llvm::map_to_vector(axes, [&](Axis axis) { return extents[axis]; });
}

bool Graph::contains(Axis axis, int64_t position) const {
  return position >= 0 && position < getConstantIntValue(extents[axis]).value_or(0);
}

Scalar Graph::count(const Axes &axes) {
  Value product = arith::ConstantIndexOp::create(builder, 1);
  for (OpFoldResult extent : getExtents(axes))
    product = builder.createOrFold<arith::MulIOp>(
        getValueOrCreateConstantIndexOp(builder, builder.getLoc(), extent), product);
  return {builder, product};
}

Scalar Graph::areInside(Point &point, const Axes &axes, Scalars positions) const {
  Scalar inside = Scalar::constant(point.builder, point.builder.getBoolAttr(true));
  for (auto [axis, position] : llvm::zip_equal(axes, positions))
    inside = inside & isBelow(position, asI64(point.builder, extents[axis]));
  return inside;
}

RankedTensorType Graph::getTensorType(const Axes &axes, Type element) const {
  return RankedTensorType::get(decomposeMixedValues(getExtents(axes)).first, element);
}

Expr Graph::add(Axes axes, ArrayRef<Expr> operands, std::function<Scalar(Point &, Scalars)> compute) {
  for (Expr operand : operands)
    axes = join(axes, operand->axes);
  llvm::sort(axes);
  return &nodes.emplace_back(Node{nodes.size(), axes, to_vector(operands), std::move(compute), {}});
}

Expr Graph::constant(TypedAttr value) {
  return add({}, {}, [=](Point &point, Scalars) { return Scalar::constant(point.builder, value); });
}

Expr Graph::invariant(Value value) {
  Value wide = value.getType().isIndex() ? asI64(builder, value) : value;
  return add({}, {}, [=](Point &point, Scalars) { return Scalar(point.builder, wide); });
}

Expr Graph::index(const Axes &axes) {
  return add(axes, {}, [this, axes](Point &point, Scalars) {
    Scalar flat = Scalar::constant(point.builder, point.builder.getI64IntegerAttr(0));
    for (Axis axis : axes)
      flat = flat * asI64(point.builder, extents[axis]) + asI64(point.builder, point.getIndex(axis));
    return flat;
  });
}

Expr Graph::read(const View &view) {
  Expr value = add(view.axes, {}, [=](Point &point, Scalars) { return widen(point.getElement(view)); });
  value->view = view;
  return value;
}

Expr Graph::map(ArrayRef<Expr> operands, std::function<Scalar(Scalars)> function) {
  return add({}, operands, [=](Point &, Scalars values) { return function(values); });
}

Expr Graph::slice(Expr from, Axis axis, int64_t position) {
  if (!contains(axis, position))
    return gather(from, {axis}, constant(builder.getI64IntegerAttr(position)));
  if (!llvm::is_contained(from->axes, axis))
    return from;
  View whole = hold(from);
  Axes rest = without(whole.axes, {axis});
  size_t rank = whole.axes.size(), dimension = llvm::find(whole.axes, axis) - whole.axes.begin();
  SmallVector<OpFoldResult> offsets(rank, builder.getIndexAttr(0)), sizes = getExtents(whole.axes),
                                                                    strides(rank, builder.getIndexAttr(1));
  offsets[dimension] = builder.getIndexAttr(position);
  sizes[dimension] = builder.getIndexAttr(1);
  RankedTensorType type = getTensorType(rest, whole.getElementType());
  return read({tensor::ExtractSliceOp::create(builder, type, whole.tensor, offsets, sizes, strides), rest});
}

Expr Graph::gather(Expr from, const Axes &axes, ArrayRef<Expr> positions) {
  View view = hold(from);
  TypedAttr zero = Number(0).getAs(getComputeType(view.getElementType()));
  return add(without(view.axes, axes), positions, [this, view, zero, axes](Point &point, Scalars at) {
    auto load = [&](Scalars where) {
      return widen(point.extract(view.tensor, point.getIndices(view.axes, axes, where)));
    };
    Scalar inside = areInside(point, axes, at), nothing = Scalar::constant(point.builder, zero);
    // Without a branch the loop can be vectorized, but that needs an element that is safe to read.
    if (!llvm::all_of(axes, [&](Axis axis) { return contains(axis, 0); }))
      return Scalar(point.builder,
                    branch(point.builder, inside, [&] { return load(at); }, [&] { return nothing; }));
    auto safe = llvm::map_to_vector(at, [&](Scalar each) { return where(inside, each, each.like(0)); });
    return where(inside, load(safe), nothing);
  });
}

} // namespace mlir::opdsl
