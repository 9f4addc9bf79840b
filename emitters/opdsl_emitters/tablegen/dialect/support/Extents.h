// Carries out a signature's plan of checks, on sizes that may be static or dynamic.

#ifndef OPDSL_MLIR_EXTENTS_H
#define OPDSL_MLIR_EXTENTS_H

#include "mlir/IR/OpDefinition.h"
#include "opdsl/Call.h"
#include "opdsl/Scalar.h"

namespace mlir::opdsl {

/// A size, or a condition on sizes. One that is dynamic has a value only while IR is being built.
struct Size {
  Size() = default;
  Size(int64_t known) : known(known) {}
  Size(Scalar value) : value(value) {}

  bool is(int64_t number) const { return known == number; }
  OpFoldResult asIndex(Builder &builder) const;

  std::optional<int64_t> known;
  std::optional<Scalar> value;
};
using Sizes = SmallVector<Size>;

raw_ostream &operator<<(raw_ostream &stream, const Size &size);

/// The shape of `...` and the extent of every axis. What does not fit becomes the call's fault.
class Extents {
public:
  /// Takes each condition that only a run can decide.
  using Assertion = function_ref<void(Value condition, const std::string &message)>;

  /// With a builder, the dynamic extents are computed from the operands.
  explicit Extents(Call &call, ImplicitLocOpBuilder *builder = nullptr, Assertion assertion = {});

  /// The shape of a result, or the most that is known about that of an operand.
  Sizes getShape(const Parameter &tensor);
  /// Whether the size of an operand at this place of `leading` may turn out to be a 1 that stretches.
  bool mayStretch(const Parameter &operand, size_t place) const;

  Sizes leading;
  llvm::StringMap<Size> ofAxes;

private:
  /// Each stage solves what the ones before it could not.
  enum class Stage { Static, WithoutDynamicDivisors, Any };

  Size apply(StringRef function, const Size &a, const Size &b);
  void require(const Size &condition, function_ref<std::string()> getMessage);
  std::string misfit(const Parameter &tensor, const std::string &reason) const;
  std::string getFacts(ArrayRef<StringRef> axes) const;
  ArrayRef<Size> getLeading(const Parameter &tensor) const;
  Size getProduct(ArrayRef<StringRef> axes);

  void measure(const Parameter &tensor);
  Size stretchesTo(const Size &size, const Size &whole);
  void broadcast();
  void requireWhole(const Parameter &written);
  void takeSteps(Stage stage);
  /// These two give false while they have to wait for other extents.
  bool fit(const Signature::Step &step, Stage stage);
  bool compute(const Signature::Step &step, Stage stage);
  std::optional<Size> evaluate(const Formula &formula);
  const Parameter *findHolder(StringRef axis) const;
  void settleUnfixedAxes();
  void checkLikeness(const Parameter &result);

  Call &call;
  ImplicitLocOpBuilder *builder;
  Assertion assertion;
  /// Those of the tensors whose types are known.
  llvm::StringMap<Sizes> shapes;
  SmallVector<const Parameter *> sources;
  SmallVector<const Signature::Step *> waiting;
  llvm::StringMap<StringRef> origins;
  bool hasEmptyAxes = false;
};

} // namespace mlir::opdsl

#endif // OPDSL_MLIR_EXTENTS_H
