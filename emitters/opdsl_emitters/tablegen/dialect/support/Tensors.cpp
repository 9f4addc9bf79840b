// From operands to values over axes, and from writes to results.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "opdsl/Body.h"

namespace mlir::opdsl {
namespace {

using Groups = SmallVector<ReassociationIndices>;

/// Between the dimensions that have axes, and those axes.
Groups groupAxes(ArrayRef<Axes> layout) {
  Groups groups;
  int64_t next = 0;
  for (const Axes &axes : layout) {
    if (!axes.empty())
      groups.push_back(llvm::to_vector<2>(llvm::seq<int64_t>(next, next + axes.size())));
    next += axes.size();
  }
  return groups;
}

/// Between the dimensions that have axes, and all of them. The others join a neighbour.
Groups groupUnits(ArrayRef<Axes> layout) {
  Groups groups;
  ReassociationIndices pending;
  for (auto [dimension, axes] : llvm::enumerate(layout)) {
    pending.push_back(dimension);
    if (!axes.empty())
      groups.push_back(std::exchange(pending, {}));
  }
  if (!groups.empty())
    groups.back().append(pending);
  return groups;
}

Axes listAxes(ArrayRef<Axes> layout) {
  Axes all;
  for (const Axes &axes : layout)
    all.append(axes);
  return all;
}

Value castTensor(ImplicitLocOpBuilder &builder, Value tensor, Type type) {
  return tensor.getType() == type ? tensor : tensor::CastOp::create(builder, type, tensor);
}

Value collapse(ImplicitLocOpBuilder &builder, Value tensor, const Groups &groups) {
  bool isSame = cast<ShapedType>(tensor.getType()).getRank() == int64_t(groups.size());
  return isSame ? tensor : tensor::CollapseShapeOp::create(builder, tensor, groups);
}

Value expand(ImplicitLocOpBuilder &builder, Value tensor, const Groups &groups,
             ArrayRef<OpFoldResult> sizes) {
  if (sizes.size() == groups.size())
    return tensor;
  auto type = cast<RankedTensorType>(tensor.getType()).clone(decomposeMixedValues(sizes).first);
  return tensor::ExpandShapeOp::create(builder, type, tensor, groups, sizes);
}

View copyByAxes(Graph &graph, Value tensor, ArrayRef<Axes> layout) {
  auto positions = llvm::map_to_vector(layout, [&](const Axes &axes) { return graph.index(axes); });
  Expr element = graph.add({}, positions, [=](Point &point, Scalars at) {
    auto toIndex = [&](Scalar each) -> Value {
      return each.make<arith::IndexCastOp>(point.builder.getIndexType(), each);
    };
    return point.extract(tensor, llvm::map_to_vector(at, toIndex));
  });
  return graph.tabulate(listAxes(layout), element);
}

} // namespace

Body::Layout Body::getLayout(const Parameter &tensor, SmallVector<std::pair<Axis, Axis>> *stretched) {
  Layout layout;
  Axes leading = tensor.hasLeading ? getAxes(kLeading) : Axes();
  Sizes own = stretched ? extents.getShape(tensor) : Sizes();
  size_t lacking = stretched ? leading.size() + tensor.dimensions.size() - own.size() : 0;
  for (size_t place = lacking; place < leading.size(); ++place) {
    Axes &axes = layout.emplace_back(1, leading[place]);
    if (stretched && own[place - lacking].is(1) && !extents.leading[place].is(1)) {
      axes.clear();
    } else if (stretched && options.dynamicBroadcast && extents.mayStretch(tensor, place)) {
      axes[0] = graph.addAxis(own[place - lacking].asIndex(builder));
      stretched->emplace_back(axes[0], leading[place]);
    }
  }
  for (const auto &names : tensor.dimensions)
    layout.push_back(llvm::map_to_vector(names, [&](StringRef name) { return getAxis(name); }));
  return layout;
}

View Body::split(Value tensor, const Layout &layout) {
  Axes axes = listAxes(layout);
  // On the way to LLVM, expand_shape finds a dynamic extent by dividing by the others of its dimension.
  auto isExpandable = [&](const Axes &each) {
    ArrayRef<int64_t> shape = graph.getTensorType(each, builder.getI1Type()).getShape();
    return llvm::count(shape, ShapedType::kDynamic) + llvm::is_contained(shape, 0) < 2;
  };
  if (!llvm::all_of(layout, isExpandable))
    return copyByAxes(graph, tensor, layout);
  // expand_shape needs a dimension to be dynamic exactly if one of its axes is.
  auto sizes = llvm::map_to_vector(layout, [&](const Axes &each) {
    RankedTensorType type = graph.getTensorType(each, builder.getI1Type());
    return type.hasStaticShape() ? type.getNumElements() : ShapedType::kDynamic;
  });
  tensor = castTensor(builder, tensor, llvm::cast<RankedTensorType>(tensor.getType()).clone(sizes));
  tensor = collapse(builder, tensor, groupUnits(layout));
  return {expand(builder, tensor, groupAxes(layout), graph.getExtents(axes)), axes};
}

Value Body::merge(const View &view, const Layout &layout, Type type) {
  Value tensor = collapse(builder, view.tensor, groupAxes(layout));
  SmallVector<OpFoldResult> sizes;
  for (const Axes &axes : layout) {
    Value size = graph.count(axes);
    bool isStatic = graph.getTensorType(axes, builder.getI1Type()).hasStaticShape();
    sizes.push_back(isStatic ? getAsOpFoldResult(size) : OpFoldResult(size));
  }
  return castTensor(builder, expand(builder, tensor, groupUnits(layout), sizes), type);
}

/// Copies the operand only if it does stretch, so that its users keep their indexing maps.
View Body::stretch(const View &view, ArrayRef<std::pair<Axis, Axis>> stretched) {
  Axes axes = view.axes, replaced;
  SmallVector<Expr> positions;
  Scalar isWhole = Scalar::constant(builder, builder.getBoolAttr(true));
  for (auto [own, whole] : stretched) {
    llvm::replace(axes, own, whole);
    replaced.push_back(own);
    isWhole = isWhole & (graph.count({own}) == graph.count({whole}));
    positions.push_back(graph.map({graph.index({whole}), graph.invariant(graph.count({own}))},
                                  [](Scalars x) { return where(x[1] == 1, 0, x[0]); }));
  }
  Expr element = graph.add(axes, positions, [&](Point &point, Scalars at) {
    return point.extract(view.tensor, point.getIndices(view.axes, replaced, at));
  });
  Type type = graph.getTensorType(axes, view.getElementType());
  return {branch(
              builder, isWhole, [&] { return castTensor(builder, view.tensor, type); },
              [&] { return graph.tabulate(axes, element).tensor; }),
          axes};
}

Expr Body::load(StringRef operand) {
  Expr &value = loads[operand];
  if (value)
    return value;
  const Parameter &tensor = call.signature.getParameter(operand);
  if (!call.count(operand))
    return value = graph.constant(Number(0).getAs(getComputeType(call.getElementType(tensor.element))));
  SmallVector<std::pair<Axis, Axis>> stretched;
  View view = split(call.getOperand(operand), getLayout(tensor, &stretched));
  return value = graph.read(stretched.empty() ? view : stretch(view, stretched));
}

/// Whether it is like an operand that may have been broadcast.
bool Body::isSummed(const Parameter &result) {
  if (result.like.empty() || !call.count(result.like))
    return false;
  SmallVector<std::pair<Axis, Axis>> stretched;
  return getLayout(call.signature.getParameter(result.like), &stretched) != getLayout(result);
}

View &Body::getTarget(StringRef name) {
  if (targets.contains(name))
    return targets[name];
  const Parameter &tensor = call.signature.getParameter(name);
  if (tensor.isMutable && call.count(name))
    return targets[name] = *load(name)->view;
  // The terms of a sum are not rounded.
  Type element = call.getElementType(tensor.element);
  return targets[name] =
             graph.empty(listAxes(getLayout(tensor)), isSummed(tensor) ? getComputeType(element) : element);
}

void Body::clear(StringRef result) {
  View &target = getTarget(result);
  Type element = target.getElementType();
  Scalar zero = Scalar::constant(builder, Number(0).getAs(getComputeType(element)));
  target = graph.tabulate(target.axes, graph.invariant(narrow(zero, element)));
}

void Body::zeros(StringRef name, DType dtype, Names axes) {
  targets[name] = graph.empty(getAxes(axes), getType(dtype));
  clear(name);
}

Expr Body::stored(StringRef target) { return graph.read(getTarget(target)); }

Value Body::scatter(const View &into, const Places &places, Expr value, Update update) {
  Axes loops = join(without(into.axes, places.axes), value->axes);
  for (Expr position : places.positions)
    loops = join(loops, position->axes);
  llvm::sort(loops);
  auto step = [&](Point &point, ValueRange carried) {
    auto at = llvm::map_to_vector(places.positions, [&](Expr each) { return point.evaluate(each); });
    point.evaluate(value); // Outside the branch, since the point remembers it.
    auto write = [&] {
      SmallVector<Value> indices = point.getIndices(into.axes, places.axes, at);
      return tensor::InsertOp::create(point.builder, update(point, indices, carried[0]), carried[0], indices);
    };
    Value inside = graph.areInside(point, places.axes, at);
    return SmallVector<Value>{branch(point.builder, inside, write, [&] { return carried[0]; })};
  };
  return graph.iterate(loops, into.tensor, step)[0];
}

void Body::store(StringRef name, Expr value, ArrayRef<Fixed> fixed, ArrayRef<Subscript> scattered) {
  View &target = getTarget(name);
  Type element = target.getElementType();
  Expr rounded = graph.map(value, [=](Scalars x) { return narrow(x[0], element); });
  Places places = getPlaces(fixed, scattered);
  auto isInside = [&](Fixed each) { return graph.contains(getAxis(each.axis), each.position); };
  if (!scattered.empty() || !llvm::all_of(fixed, isInside)) {
    auto update = [&](Point &point, ValueRange, Value) { return point.evaluate(rounded); };
    target.tensor = scatter(target, places, rounded, update);
    return;
  }

  Value part = graph.tabulate(without(target.axes, places.axes), rounded).tensor;
  SmallVector<OpFoldResult> sizes = graph.getExtents(target.axes);
  SmallVector<OpFoldResult> offsets(sizes.size(), builder.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(sizes.size(), builder.getIndexAttr(1));
  for (auto [axis, position] : fixed) {
    size_t dimension = llvm::find(target.axes, getAxis(axis)) - target.axes.begin();
    offsets[dimension] = builder.getIndexAttr(position);
    sizes[dimension] = builder.getIndexAttr(1);
  }
  target.tensor = fixed.empty()
                      ? part
                      : tensor::InsertSliceOp::create(builder, part, target.tensor, offsets, sizes, strides);
}

void Body::add(StringRef name, Expr value, ArrayRef<Fixed> fixed, ArrayRef<Subscript> scattered) {
  View &target = getTarget(name);
  Places places = getPlaces(fixed, scattered);
  Type element = target.getElementType(), wide = getComputeType(graph.hold(value).getElementType());
  auto accumulate = [&](Point &point, ValueRange indices, Value sums) {
    return point.extract(sums, indices) + point.evaluate(value);
  };
  if (element == wide) {
    target.tensor = scatter(target, places, value, accumulate);
    return;
  }
  // Three passes, which touch only the elements that are named: widen them, add, and round once.
  View sums = graph.empty(target.axes, wide);
  sums.tensor = scatter(sums, places, value, [&](Point &point, ValueRange indices, Value) {
    return roundTo(widen(point.extract(target.tensor, indices)), wide);
  });
  sums.tensor = scatter(sums, places, value, accumulate);
  target.tensor = scatter(target, places, value, [&](Point &point, ValueRange indices, Value) {
    return narrow(point.extract(sums.tensor, indices), element);
  });
}

Value Body::sumToShape(const Parameter &result) {
  SmallVector<std::pair<Axis, Axis>> stretched;
  Layout layout = getLayout(call.signature.getParameter(result.like), &stretched);
  Axes kept = listAxes(layout);
  Expr terms = stored(result.name);
  // Either the operand's own axis or the repeats span the whole, and the other has the extent 1.
  for (auto [own, whole] : stretched) {
    Scalar repeats = where(graph.count({own}) != 1, 1, graph.count({whole}));
    Expr position = apply("add", {graph.index({own}), graph.index({graph.addAxis(Value(repeats))})});
    terms = graph.gather(terms, {whole}, position);
  }
  Type element = call.getElementType(result.element);
  Axes over = without(terms->axes, kept);
  Expr sum = element.isInteger(1) ? reduceAxes("any", terms, over) : sumKeepingZeros(terms, over);
  Expr rounded = graph.map(sum, [=](Scalars x) { return narrow(x[0], element); });
  return merge(graph.tabulate(kept, rounded), layout, call.getTensorType(result.name));
}

SmallVector<Value> Body::finish() {
  SmallVector<Value> results;
  for (const Parameter &result : call.signature.parameters) {
    if (result.role != Role::Result || !call.count(result.name))
      continue;
    const View &written = getTarget(result.isMutable ? result.like : result.name);
    Type type = call.getTensorType(result.name);
    results.push_back(isSummed(result) ? sumToShape(result) : merge(written, getLayout(result), type));
  }
  return results;
}

} // namespace mlir::opdsl
