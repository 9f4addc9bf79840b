// An op's signature as data: its tensors, how their dtypes relate, and the plan that solves its extents.

#ifndef OPDSL_MLIR_SIGNATURE_H
#define OPDSL_MLIR_SIGNATURE_H

#include "opdsl/DType.h"

#include <vector>

namespace mlir::opdsl {

using Names = std::initializer_list<const char *>;

/// The name of the axis that stands for all leading dimensions.
constexpr StringLiteral kLeading = "...";

/// The rule that gives a dtype. By default, any will do.
struct Element {
  Element() = default;
  Element(DType dtype);
  Element(const char *typeParameter);
  /// One row for each combination of the type parameters, of which the last varies fastest.
  Element(const char *spelling, Names typeParameters, ArrayRef<DType> rows);

  bool isAny() const { return rows.empty() && typeParameters.empty(); }
  bool isTypeParameter() const { return rows.empty() && !typeParameters.empty(); }

  StringRef spelling;
  std::vector<StringRef> typeParameters;
  std::vector<DType> rows;
};

/// A computed extent: a constant, "attribute", "size", or a function of two formulas.
struct Formula {
  Formula(int64_t constant);
  Formula(const char *kind, const char *name);
  Formula(const char *function, Formula left, Formula right);

  StringRef kind, name;
  int64_t constant = 0;
  std::vector<Formula> operands;
};

/// A signature is written as a chain of calls. Those that take no name describe what was added last.
class Signature {
public:
  enum class Role { Operand, Result, Attribute };

  /// An operand, a result or a scalar attribute.
  struct Parameter {
    StringRef name;
    Role role;
    Element element;
    bool isOptional = false, isList = false, isMutable = false, hasShape = false, hasLeading = false;
    /// The axes of each dimension after the leading ones. One that has none has the extent 1.
    std::vector<std::vector<StringRef>> dimensions = {};
    /// The operand whose type and presence a result has.
    StringRef like = {};
    std::optional<Number> fallback = {};
  };

  struct TypeParameter {
    StringRef name;
    std::vector<DType> dtypes;
    std::optional<DType> fallback;
    /// The type attribute that may give it, if the op has one.
    StringRef attribute = {};
  };

  /// Computes the axis `name` by `formula`, or else fits one dimension of the tensor `name`.
  struct Step {
    StringRef name;
    unsigned dimension = 0;
    std::optional<Formula> formula = {};
    int64_t least = 0;
  };

  /// An op with a body needs every extent. One without is only checked.
  explicit Signature(bool hasBody);
  Signature(const Signature &);
  ~Signature();

  Signature &typeParameter(StringRef name, ArrayRef<DType> dtypes, std::optional<DType> fallback = {});
  Signature &givenBy(StringRef attribute);
  Signature &operand(StringRef name, const Element &element = {});
  Signature &result(StringRef name, const Element &element = {});
  Signature &attribute(StringRef name, const Element &element, std::optional<Number> fallback = {});
  Signature &shape(std::initializer_list<Names> dimensions);
  Signature &optional();
  Signature &list();
  Signature &written();
  /// Adds a result that has the type of an operand.
  Signature &resultLike(StringRef name, StringRef operand);
  Signature &compute(StringRef axis, const Formula &formula, int64_t least = 0);
  Signature &fit(StringRef tensor, unsigned dimension);

  const Parameter &getParameter(StringRef name) const;
  unsigned findTypeParameter(StringRef name) const;

  bool hasBody;
  std::vector<TypeParameter> typeParameters;
  std::vector<Parameter> parameters;
  std::vector<Step> steps;
};

} // namespace mlir::opdsl

#endif // OPDSL_MLIR_SIGNATURE_H
