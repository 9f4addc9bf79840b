#include "opdsl/Signature.h"

namespace mlir::opdsl {

Element::Element(DType dtype) : rows{dtype} {}
Element::Element(const char *typeParameter) : spelling(typeParameter), typeParameters{typeParameter} {}
Element::Element(const char *spelling, Names typeParameters, ArrayRef<DType> rows)
    : spelling(spelling), typeParameters(typeParameters.begin(), typeParameters.end()), rows(rows) {}

Formula::Formula(int64_t constant) : kind("constant"), constant(constant) {}
Formula::Formula(const char *kind, const char *name) : kind(kind), name(name) {}
Formula::Formula(const char *function, Formula left, Formula right)
    : kind(function), operands{std::move(left), std::move(right)} {}

Signature::Signature(bool hasBody) : hasBody(hasBody) {}
Signature::Signature(const Signature &) = default;
Signature::~Signature() = default;

Signature &Signature::typeParameter(StringRef name, ArrayRef<DType> dtypes, std::optional<DType> fallback) {
  typeParameters.push_back({name, dtypes, fallback});
  return *this;
}

Signature &Signature::givenBy(StringRef attribute) {
  typeParameters.back().attribute = attribute;
  return *this;
}

Signature &Signature::operand(StringRef name, const Element &element) {
  parameters.push_back({name, Role::Operand, element});
  return *this;
}

Signature &Signature::result(StringRef name, const Element &element) {
  parameters.push_back({name, Role::Result, element});
  return *this;
}

Signature &Signature::attribute(StringRef name, const Element &element, std::optional<Number> fallback) {
  parameters.push_back({name, Role::Attribute, element});
  parameters.back().fallback = fallback;
  return *this;
}

Signature &Signature::shape(std::initializer_list<Names> dimensions) {
  Parameter &tensor = parameters.back();
  tensor.hasShape = true;
  for (Names axes : dimensions) {
    if (axes.size() && *axes.begin() == kLeading)
      tensor.hasLeading = true;
    else
      tensor.dimensions.emplace_back(axes.begin(), axes.end());
  }
  return *this;
}

Signature &Signature::optional() {
  parameters.back().isOptional = true;
  return *this;
}

Signature &Signature::list() {
  parameters.back().isList = true;
  return *this;
}

Signature &Signature::written() {
  parameters.back().isMutable = true;
  return *this;
}

Signature &Signature::resultLike(StringRef name, StringRef operand) {
  Parameter result = getParameter(operand);
  result.name = name;
  result.role = Role::Result;
  result.like = operand;
  parameters.push_back(result);
  return *this;
}

Signature &Signature::compute(StringRef axis, const Formula &formula, int64_t least) {
  steps.push_back({axis, 0, formula, least});
  return *this;
}

Signature &Signature::fit(StringRef tensor, unsigned dimension) {
  steps.push_back({tensor, dimension});
  return *this;
}

const Signature::Parameter &Signature::getParameter(StringRef name) const {
  return *llvm::find_if(parameters, [&](const Parameter &each) { return each.name == name; });
}

unsigned Signature::findTypeParameter(StringRef name) const {
  auto hasName = [&](const TypeParameter &each) { return each.name == name; };
  return llvm::find_if(typeParameters, hasName) - typeParameters.begin();
}

} // namespace mlir::opdsl
