#include "opdsl/Call.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

#include <numeric>

namespace mlir::opdsl {

std::string describe(const Parameter &parameter) {
  const char *roles[] = {"operand", "result", "attribute"};
  return concatenate(roles[static_cast<int>(parameter.role)], " `", parameter.name, "`");
}

Call::Call(const Signature &signature, MLIRContext *context, ValueRange values, DictionaryAttr attributes,
           std::optional<ArrayRef<Type>> results)
    : signature(signature), context(context), attributes(attributes) {
  auto having = [&](Role role) {
    return llvm::make_filter_range(signature.parameters,
                                   [role](const Parameter &each) { return each.role == role; });
  };
  for (auto [operand, size] : llvm::zip(having(Role::Operand), getSegments(Role::Operand, values.size()))) {
    types[operand.name] = llvm::to_vector(values.take_front(size).getTypes());
    operands[operand.name] = size ? values.front() : Value();
    values = values.drop_front(size);
  }
  auto total = results ? std::optional(results->size()) : std::nullopt;
  for (auto [result, size] : llvm::zip(having(Role::Result), getSegments(Role::Result, total))) {
    types[result.name] = results ? llvm::to_vector(results->take_front(size)) : SmallVector<Type>(size);
    if (results)
      results = results->drop_front(size);
  }
  checkPresence();
  chooseInstance();
}

Call::Call(const Signature &signature, Operation *op)
    : Call(signature, op->getContext(), op->getOperands(), op->getAttrDictionary(),
           llvm::to_vector(op->getResultTypes())) {}

LogicalResult Call::fail(const std::string &message) {
  if (fault.empty())
    fault = message;
  return failure();
}

SmallVector<int32_t> Call::getSegments(Role role, std::optional<size_t> total) {
  bool isOperand = role == Role::Operand;
  auto stated = attributes.getAs<DenseI32ArrayAttr>(isOperand ? "operandSegmentSizes" : "resultSegmentSizes");
  SmallVector<int32_t> sizes;
  std::optional<size_t> variable;
  for (const Parameter &each : signature.parameters) {
    if (each.role != role)
      continue;
    if (each.isOptional || each.isList)
      variable = sizes.size();
    int32_t size = stated && stated.size() > int64_t(sizes.size()) ? stated[sizes.size()] : 0;
    if (!total && !each.like.empty())
      size = count(each.like);
    sizes.push_back(each.isOptional || each.isList ? std::max(size, 0) : 1);
  }
  if (total && variable && !stated && *total + 1 >= sizes.size())
    sizes[*variable] = *total + 1 - sizes.size();
  if (total && std::accumulate(sizes.begin(), sizes.end(), size_t(0)) != *total) {
    (void)fail(concatenate("cannot have ", *total, isOperand ? " operands" : " results"));
    sizes.clear();
  }
  return sizes;
}

void Call::checkPresence() {
  for (const Parameter &each : signature.parameters) {
    if (!each.like.empty() && count(each.name) != count(each.like))
      (void)fail(concatenate(describe(each), " must be present exactly when `", each.like, "` is"));
    for (Type type : types.lookup(each.name))
      if (each.hasShape && type && !isa<RankedTensorType>(type))
        (void)fail(concatenate(describe(each), " must be a ranked tensor, and is ", type));
  }
}

ShapedType Call::getTensorType(StringRef name) const {
  return count(name) ? dyn_cast_if_present<ShapedType>(types.at(name).front()) : ShapedType();
}

TypedAttr Call::getAttribute(StringRef name) const {
  if (auto given = attributes.getAs<TypedAttr>(name))
    return given;
  const Parameter &parameter = signature.getParameter(name);
  return parameter.fallback ? parameter.fallback->getAs(getElementType(parameter.element)) : TypedAttr();
}

DType Call::getDType(StringRef typeParameter) const {
  unsigned which = signature.findTypeParameter(typeParameter);
  return signature.typeParameters[which].dtypes[instance[which]];
}

unsigned Call::getRow(ArrayRef<StringRef> typeParameters) const {
  unsigned row = 0;
  for (StringRef name : typeParameters) {
    unsigned which = signature.findTypeParameter(name);
    row = row * signature.typeParameters[which].dtypes.size() + instance[which];
  }
  return row;
}

Type Call::getElementType(const Element &element) const {
  return getType(element.isTypeParameter() ? getDType(element.spelling)
                                           : element.rows[getRow(element.typeParameters)],
                 context);
}

SmallVector<Type> Call::getFoundTypes(const Parameter &parameter) const {
  SmallVector<Type> found;
  for (Type type : types.lookup(parameter.name))
    if (type)
      found.push_back(getElementTypeOrSelf(type));
  if (auto given = attributes.getAs<TypedAttr>(parameter.name); given && parameter.role == Role::Attribute)
    found.push_back(given.getType());
  return found;
}

/// False if only absent tensors name it.
bool Call::matters(StringRef typeParameter) const {
  auto users = llvm::make_filter_range(signature.parameters, [&](const Parameter &each) {
    return llvm::is_contained(each.element.typeParameters, typeParameter);
  });
  auto isThere = [&](const Parameter &each) { return each.role == Role::Attribute || count(each.name); };
  return users.empty() || llvm::any_of(users, isThere);
}

// Starts from every instance, the defaults first, and keeps those that agree with each argument in turn.
void Call::chooseInstance() {
  std::vector<SmallVector<unsigned>> candidates(1);
  llvm::StringMap<std::string> reasons;
  instance.assign(signature.typeParameters.size(), 0);
  for (const Signature::TypeParameter &variable : signature.typeParameters) {
    auto given = attributes.getAs<TypeAttr>(variable.attribute);
    SmallVector<unsigned> choices;
    for (auto [position, dtype] : llvm::enumerate(variable.dtypes))
      if (!given || given.getValue() == getType(dtype, context))
        choices.insert(dtype == variable.fallback ? choices.begin() : choices.end(), position);
    if (given)
      reasons[variable.name] = concatenate("`", variable.name, "` is ", given.getValue());
    if (choices.empty())
      return (void)fail(concatenate("attribute `", variable.attribute, "` cannot be ", given.getValue()));
    for (const SmallVector<unsigned> &start : std::exchange(candidates, {}))
      for (unsigned choice : choices)
        candidates.emplace_back(start).push_back(choice);
  }

  auto keepAgreeing = [&](const Parameter &parameter, Type found) {
    llvm::SetVector<Type> possible;
    llvm::erase_if(candidates, [&](const SmallVector<unsigned> &candidate) {
      instance = candidate;
      Type expected = getElementType(parameter.element);
      possible.insert(expected);
      return expected != found;
    });
    if (!candidates.empty())
      return success();
    std::string message = concatenate(describe(parameter), " is of ", found, ", and must be of ");
    message += llvm::join(llvm::map_range(possible, [](Type type) { return concatenate(type); }), " or ");
    llvm::ListSeparator separator(" and ", ", since ");
    for (StringRef name : parameter.element.typeParameters)
      if (reasons.contains(name))
        message += concatenate(StringRef(separator), reasons[name]);
    return fail(message);
  };
  for (bool isDirect : {true, false})
    for (const Parameter &each : signature.parameters) {
      if (each.element.isAny() || each.element.isTypeParameter() != isDirect)
        continue;
      for (Type found : getFoundTypes(each)) {
        if (failed(keepAgreeing(each, found)))
          return;
        if (isDirect)
          reasons.try_emplace(each.element.spelling, concatenate("`", each.name, "` is of ", found));
      }
    }

  instance = candidates.front();
  for (size_t which = 0; which < instance.size(); ++which) {
    const Signature::TypeParameter &variable = signature.typeParameters[which];
    bool isOpen = llvm::any_of(candidates, [&](auto &other) { return other[which] != instance[which]; });
    if (isOpen && !variable.attribute.empty() && variable.fallback != getDType(variable.name) &&
        matters(variable.name))
      (void)fail(concatenate("nothing fixes `", variable.name, "`; give it as an attribute, as in {",
                             variable.attribute, " = ", getType(variable.dtypes[0], context), "}"));
  }
}

} // namespace mlir::opdsl
