// One use of an op: its operands, results and attributes by name, and the dtypes that they choose.

#ifndef OPDSL_MLIR_CALL_H
#define OPDSL_MLIR_CALL_H

#include "mlir/IR/Operation.h"
#include "opdsl/Signature.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::opdsl {

using Parameter = Signature::Parameter;
using Role = Signature::Role;

/// Messages are put together from anything that can be printed.
template <typename... Parts>
std::string concatenate(const Parts &...parts) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  (stream << ... << parts);
  return text;
}

/// Such as "operand `x`".
std::string describe(const Parameter &parameter);

/// Only the first fault is kept, since later ones may follow from it.
class Call {
public:
  /// A null result type is one that is present, but yet to be inferred. With no `results` at all, the
  /// op has those that it must have, and those that `resultSegmentSizes` asks for.
  Call(const Signature &signature, MLIRContext *context, ValueRange operands, DictionaryAttr attributes,
       std::optional<ArrayRef<Type>> results);
  Call(const Signature &signature, Operation *op);

  LogicalResult fail(const std::string &message);
  bool hasFailed() const { return !fault.empty(); }

  /// How many values an operand or a result stands for.
  size_t count(StringRef name) const { return types.lookup(name).size(); }
  /// Both are null if the tensor is absent.
  Value getOperand(StringRef name) const { return operands.lookup(name); }
  ShapedType getTensorType(StringRef name) const;
  /// A scalar attribute, or else its default.
  TypedAttr getAttribute(StringRef name) const;

  DType getDType(StringRef typeParameter) const;
  Type getElementType(const Element &element) const;
  /// The row of a table that has one for each combination of these type parameters.
  unsigned getRow(ArrayRef<StringRef> typeParameters) const;

  const Signature &signature;
  MLIRContext *context;
  std::string fault;

private:
  SmallVector<int32_t> getSegments(Role role, std::optional<size_t> total);
  void checkPresence();
  /// The element types that the call shows for a parameter.
  SmallVector<Type> getFoundTypes(const Parameter &parameter) const;
  void chooseInstance();
  bool matters(StringRef typeParameter) const;

  DictionaryAttr attributes;
  llvm::StringMap<Value> operands;
  llvm::StringMap<SmallVector<Type>> types;
  /// For each type parameter, the position of its dtype.
  SmallVector<unsigned> instance;
};

} // namespace mlir::opdsl

#endif // OPDSL_MLIR_CALL_H
