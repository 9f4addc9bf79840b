#include "opdsl/Body.h"

namespace mlir::opdsl {
namespace {

struct Lowering : RewritePattern {
  Lowering(MLIRContext *context, StringRef name, const Signature &signature, void (*build)(Body &),
           LoweringOptions options)
      : RewritePattern(name, /*benefit=*/1, context), signature(signature), build(build), options(options) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    auto hasEncoding = [](Type type) { return cast<RankedTensorType>(type).getEncoding() != nullptr; };
    if (llvm::any_of(op->getOperandTypes(), hasEncoding) || llvm::any_of(op->getResultTypes(), hasEncoding))
      return rewriter.notifyMatchFailure(op, "a tensor has an encoding");
    // Folding may have made sizes static since the op was verified.
    Call call(signature, op);
    if (Extents{call}; call.hasFailed())
      return rewriter.notifyMatchFailure(op, call.fault);

    ImplicitLocOpBuilder builder(op->getLoc(), rewriter);
    Body body(builder, call, options);
    build(body);
    rewriter.replaceOp(op, body.finish());
    return success();
  }

  const Signature &signature;
  void (*build)(Body &);
  LoweringOptions options;
};

} // namespace

void addLowering(RewritePatternSet &patterns, StringRef name, const Signature &signature,
                 void (*build)(Body &), LoweringOptions options) {
  patterns.add<Lowering>(patterns.getContext(), name, signature, build, options);
}

Body::Body(ImplicitLocOpBuilder &builder, Call &call, LoweringOptions options)
    : builder(builder), call(call), options(options), extents(call, &builder), graph(builder) {
  Axes &leading = axesByName[kLeading];
  for (const Size &size : extents.leading)
    leading.push_back(graph.addAxis(size.asIndex(builder)));
  // The order of their declaration is that of the loops, and of the writes of a scatter.
  auto declare = [&](StringRef axis) {
    if (!axesByName.contains(axis))
      axesByName[axis] = {graph.addAxis(extents.ofAxes.at(axis).asIndex(builder))};
  };
  for (const Parameter &tensor : call.signature.parameters)
    for (const auto &axes : tensor.dimensions)
      llvm::for_each(axes, declare);
  for (const Signature::Step &step : call.signature.steps)
    if (step.formula)
      declare(step.name);
}

Axes Body::getAxes(Names names) const {
  Axes axes;
  for (StringRef name : names)
    llvm::append_range(axes, getAxes(name));
  return axes;
}

Body::Places Body::getPlaces(ArrayRef<Fixed> fixed, ArrayRef<Subscript> subscripts) {
  Places places;
  for (auto [axis, position] : fixed) {
    places.axes.push_back(getAxis(axis));
    places.positions.push_back(constant(position, i64));
  }
  for (auto [axis, position] : subscripts) {
    places.axes.push_back(getAxis(axis));
    places.positions.push_back(position);
  }
  return places;
}

Expr Body::constant(Number number, DType dtype) { return graph.constant(number.getAs(getType(dtype))); }

Expr Body::attribute(StringRef name) {
  TypedAttr value = call.getAttribute(name);
  Type wide = getComputeType(value.getType());
  if (auto real = dyn_cast<FloatAttr>(value))
    return graph.constant(Number(real.getValueAsDouble()).getAs(wide));
  APInt bits = llvm::cast<IntegerAttr>(value).getValue();
  bool isUnsigned = value.getType().isUnsignedInteger();
  return graph.constant(Number(isUnsigned ? bits.getZExtValue() : bits.getSExtValue()).getAs(wide));
}

Expr Body::present(StringRef tensor) { return constant(call.count(tensor), i1); }

Expr Body::size(Names axes) { return graph.invariant(graph.count(getAxes(axes))); }

Expr Body::index(StringRef axis) { return graph.index(getAxes(axis)); }

Expr Body::slice(Expr value, Fixed fixed) { return graph.slice(value, getAxis(fixed.axis), fixed.position); }

Expr Body::gather(Expr value, ArrayRef<Subscript> subscripts) {
  Places places = getPlaces({}, subscripts);
  return graph.gather(value, places.axes, places.positions);
}

Expr Body::apply(StringRef function, ArrayRef<Expr> operands) {
  return graph.map(operands, getFunction(function));
}

Expr Body::cast(Expr value, DType dtype) {
  return graph.map(value, [type = getType(dtype)](Scalars x) { return roundTo(x[0], type); });
}

Expr Body::toBits(Expr value, DType dtype) {
  return graph.map(value, [type = getType(dtype)](Scalars x) { return opdsl::toBits(x[0], type); });
}

Expr Body::fromBits(Expr value, DType dtype) {
  return graph.map(value, [type = getType(dtype)](Scalars x) { return opdsl::fromBits(x[0], type); });
}

} // namespace mlir::opdsl
