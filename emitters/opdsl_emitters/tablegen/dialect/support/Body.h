// What an op's lowering is written in: one call for each term of its opdsl body.

#ifndef OPDSL_MLIR_BODY_H
#define OPDSL_MLIR_BODY_H

#include "mlir/IR/PatternMatch.h"
#include "opdsl/Extents.h"
#include "opdsl/Graph.h"

namespace mlir::opdsl {

struct LoweringOptions {
  /// Whether a dynamic leading dimension may be a 1 that stretches, as in NumPy.
  bool dynamicBroadcast = true;
};

/// `axis = position`.
struct Subscript {
  StringRef axis;
  Expr position;
};

/// `axis = position`, with a constant.
struct Fixed {
  StringRef axis;
  int64_t position;
};

/// Every value is of a compute type, and the operands of a function have been cast to its own.
class Body {
public:
  Body(ImplicitLocOpBuilder &builder, Call &call, LoweringOptions options);

  DType dtype(StringRef typeParameter) const { return call.getDType(typeParameter); }
  /// The row for this instance. The last type parameter varies fastest.
  template <typename T>
  T choose(Names typeParameters, ArrayRef<T> rows) const {
    return rows[call.getRow(SmallVector<StringRef>(typeParameters.begin(), typeParameters.end()))];
  }

  Expr constant(Number number, DType dtype);
  Expr attribute(StringRef name);
  Expr present(StringRef tensor);
  Expr size(Names axes);
  Expr index(StringRef axis);
  Expr slice(Expr value, Fixed fixed);
  Expr gather(Expr value, ArrayRef<Subscript> subscripts);
  Expr apply(StringRef function, ArrayRef<Expr> operands);
  Expr cast(Expr value, DType dtype);
  Expr toBits(Expr value, DType dtype);
  Expr fromBits(Expr value, DType dtype);

  // Reductions.cpp

  Expr reduce(StringRef function, ArrayRef<Expr> operands, Names over);
  /// A mean that is exact on a constant row, for two more values of state.
  Expr centeringMean(Expr value, Names over);
  Expr scan(StringRef function, ArrayRef<Expr> operands, StringRef along);

  // Selection.cpp

  Expr topK(Expr value, Names over, StringRef along);

  // Tensors.cpp

  /// An operand as it was on entry, or 0 if it is absent.
  Expr load(StringRef operand);
  /// Makes a result start as 0.
  void clear(StringRef result);
  /// Declares a local target.
  void zeros(StringRef name, DType dtype, Names axes);
  /// A target after the writes so far.
  Expr stored(StringRef target);
  void store(StringRef target, Expr value, ArrayRef<Fixed> fixed = {}, ArrayRef<Subscript> scattered = {});
  /// `+=`.
  void add(StringRef target, Expr value, ArrayRef<Fixed> fixed = {}, ArrayRef<Subscript> scattered = {});
  /// The values that replace the op's results.
  SmallVector<Value> finish();

private:
  /// The axes of each dimension of a tensor. One that has none has the extent 1.
  using Layout = SmallVector<Axes>;
  /// The positions of a write, with the axes of the target that they stand for.
  struct Places {
    Axes axes;
    SmallVector<Expr> positions;
  };

  Type getType(DType dtype) const { return opdsl::getType(dtype, call.context); }
  Axes getAxes(StringRef name) const { return axesByName.at(name); }
  Axes getAxes(Names names) const;
  Axis getAxis(StringRef name) const { return axesByName.at(name).front(); }
  Places getPlaces(ArrayRef<Fixed> fixed, ArrayRef<Subscript> subscripts);

  Expr reduceAxes(StringRef function, ArrayRef<Expr> operands, const Axes &over);
  /// A sum of one term is that term, even if it is -0.
  Expr sumKeepingZeros(Expr terms, const Axes &over);
  Expr scanAxes(StringRef function, ArrayRef<Expr> operands, const Axes &along);
  Expr flatten(Expr value, const Axes &axes, Axis flat);
  Expr sortPositions(Expr keys, Axis along);
  Expr cutoff(Expr value, Expr weight, Expr total, const Axes &over);

  /// Where `stretched` is given, a dimension that may stretch gets an axis of its own, listed there
  /// beside the one that it stretches to.
  Layout getLayout(const Parameter &tensor, SmallVector<std::pair<Axis, Axis>> *stretched = nullptr);
  View split(Value tensor, const Layout &layout);
  Value merge(const View &view, const Layout &layout, Type type);
  View stretch(const View &view, ArrayRef<std::pair<Axis, Axis>> stretched);
  bool isSummed(const Parameter &result);
  Value sumToShape(const Parameter &result);
  View &getTarget(StringRef name);
  using Update = function_ref<Scalar(Point &, ValueRange indices, Value tensor)>;
  /// Replaces each element of `into` that the places name, in row-major order of `value`'s axes.
  Value scatter(const View &into, const Places &places, Expr value, Update update);

  ImplicitLocOpBuilder &builder;
  Call &call;
  LoweringOptions options;
  Extents extents;
  Graph graph;
  llvm::StringMap<Axes> axesByName;
  llvm::StringMap<Expr> loads;
  llvm::StringMap<View> targets;
};

/// Adds the pattern that replaces each op of this name by what `build` makes.
void addLowering(RewritePatternSet &patterns, StringRef name, const Signature &signature,
                 void (*build)(Body &), LoweringOptions options);

template <typename Op>
void addLowering(RewritePatternSet &patterns, void (*build)(Body &), LoweringOptions options) {
  addLowering(patterns, Op::getOperationName(), Op::signature(), build, options);
}

} // namespace mlir::opdsl

#endif // OPDSL_MLIR_BODY_H
