// The loop nests: linalg.generic for maps and reductions, and scf.for where the order matters.

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "opdsl/Graph.h"

namespace mlir::opdsl {
namespace {

/// The body of a linalg.generic. It is built first, and gains an input for each tensor that it reads.
class GenericBody : public Point {
public:
  GenericBody(Graph &graph, const Axes &parallel, const Axes &reduced)
      : Point({graph.builder.getLoc(), graph.builder.getContext()}), graph(graph), parallel(parallel),
        reduced(reduced), loops(join(parallel, reduced)) {
    builder.setInsertionPointToStart(block.get());
  }

  // linalg.index may not stand inside a branch.
  Value getIndex(Axis axis) override {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(block.get());
    return linalg::IndexOp::create(builder, getLoop(axis));
  }

  Scalar getElement(const View &view) override {
    for (auto [input, argument] : llvm::zip(inputs, block->getArguments()))
      if (input.tensor == view.tensor && input.axes == view.axes)
        return {builder, argument};
    inputs.push_back(view);
    return {builder, block->addArgument(view.getElementType(), builder.getLoc())};
  }

  /// Adds an output, after the last input, and gives its current element.
  Scalar addOutput(const View &initial) {
    // linalg takes the range of each loop from an operand, so one has to span it.
    Axes unspanned = reduced;
    for (const View &input : inputs)
      unspanned = without(unspanned, input.axes);
    if (!unspanned.empty())
      getElement(graph.empty(unspanned, builder.getI1Type()));
    outputs.push_back(initial.tensor);
    return {builder, block->addArgument(initial.getElementType(), builder.getLoc())};
  }

  ResultRange finish(Scalars yielded) {
    linalg::YieldOp::create(builder, SmallVector<Value>(yielded.begin(), yielded.end()));
    SmallVector<Value> tensors;
    SmallVector<AffineMap> maps;
    for (const View &input : inputs) {
      tensors.push_back(input.tensor);
      maps.push_back(getMap(input.axes));
    }
    maps.append(outputs.size(), getMap(parallel));
    SmallVector<utils::IteratorType> iterators(parallel.size(), utils::IteratorType::parallel);
    iterators.append(reduced.size(), utils::IteratorType::reduction);
    auto generic = linalg::GenericOp::create(graph.builder, ValueRange(outputs).getTypes(), tensors, outputs,
                                             maps, iterators);
    generic.getRegion().push_back(block.release());
    return generic.getResults();
  }

private:
  unsigned getLoop(Axis axis) const { return llvm::find(loops, axis) - loops.begin(); }

  AffineMap getMap(const Axes &axes) const {
    auto targets = llvm::map_to_vector(axes, [&](Axis axis) { return getLoop(axis); });
    return AffineMap::getMultiDimMapWithTargets(loops.size(), targets, builder.getContext());
  }

  Graph &graph;
  Axes parallel, reduced, loops;
  std::unique_ptr<Block> block = std::make_unique<Block>();
  SmallVector<View> inputs;
  SmallVector<Value> outputs;
};

/// The body of scf.for loops.
class LoopBody : public Point {
public:
  LoopBody(ImplicitLocOpBuilder builder, const Axes &axes, ValueRange indices, Point *outer)
      : Point(builder), axes(axes), indices(indices), outer(outer) {}

  Value getIndex(Axis axis) override {
    const Axis *found = llvm::find(axes, axis);
    return found == axes.end() ? outer->getIndex(axis) : indices[found - axes.begin()];
  }

private:
  const Axes &axes;
  ValueRange indices;
  Point *outer;
};

} // namespace

View Graph::empty(const Axes &axes, Type element) {
  return {tensor::EmptyOp::create(builder, getExtents(axes), element), axes};
}

View Graph::filled(const Axes &axes, TypedAttr element) {
  Value value = Scalar::constant(builder, element), tensor = empty(axes, element.getType()).tensor;
  return {linalg::FillOp::create(builder, value, tensor).getResult(0), axes};
}

View Graph::tabulate(const Axes &axes, Expr value) {
  GenericBody body(*this, axes, {});
  Scalar element = body.evaluate(value);
  body.addOutput(empty(axes, element.getType()));
  return {body.finish(element).front(), axes};
}

View Graph::hold(Expr value) {
  if (!value->view) {
    View view = tabulate(value->axes, value);
    value->operands.clear();
    value->compute = read(view)->compute;
    value->view = view;
  }
  return *value->view;
}

SmallVector<Expr> Graph::reduce(ArrayRef<Accumulator> state, const Axes &over, Combiner combine) {
  Axes kept;
  for (const Accumulator &each : state)
    kept = join(kept, without(each.term->axes, over));
  GenericBody body(*this, kept, over);
  SmallVector<Scalar> terms, current;
  for (const Accumulator &each : state)
    terms.push_back(body.evaluate(each.term));
  for (auto [each, term] : llvm::zip_equal(state, terms))
    current.push_back(body.addOutput(filled(kept, each.identity(term.getType()).getAs(term.getType()))));
  return llvm::map_to_vector(body.finish(combine(current, terms)),
                             [&](Value result) { return read({result, kept}); });
}

SmallVector<Value> Graph::iterate(const Axes &axes, ValueRange carried, Step step, Point *outer) {
  ImplicitLocOpBuilder &around = outer ? outer->builder : builder;
  auto toValues = [&](ArrayRef<OpFoldResult> each) {
    return getValueOrCreateConstantIndexOp(around, around.getLoc(), each);
  };
  SmallVector<OpFoldResult> zeros(axes.size(), around.getIndexAttr(0)),
      ones(axes.size(), around.getIndexAttr(1));
  auto buildBody = [&](OpBuilder &inside, Location location, ValueRange indices, ValueRange values) {
    LoopBody body({location, inside}, axes, indices, outer);
    return step(body, values);
  };
  return scf::buildLoopNest(around, around.getLoc(), toValues(zeros), toValues(getExtents(axes)),
                            toValues(ones), carried, buildBody)
      .results;
}

} // namespace mlir::opdsl
