#include "opdsl/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::opdsl {

/// A function of two static sizes, unless it overflows.
static std::optional<int64_t> foldSizes(StringRef function, int64_t a, int64_t b) {
  bool isDivision = function == "floor_divide" || function == "remainder";
  if (isDivision && (b == 0 || b == -1))
    return llvm::checkedMul(a, function == "remainder" ? 0 : b);
  if (isDivision) {
    bool roundedUp = a % b != 0 && (a < 0) != (b < 0);
    return function == "remainder" ? a % b + b * roundedUp : a / b - roundedUp;
  }
  return llvm::StringSwitch<std::optional<int64_t>>(function)
      .Case("add", llvm::checkedAdd(a, b))
      .Case("subtract", llvm::checkedSub(a, b))
      .Case("multiply", llvm::checkedMul(a, b))
      .Case("min", std::min(a, b))
      .Case("max", std::max(a, b))
      .Case("equal", int64_t(a == b))
      .Case("greater_equal", int64_t(a >= b));
}

OpFoldResult Size::asIndex(Builder &builder) const {
  return known ? OpFoldResult(builder.getIndexAttr(*known)) : OpFoldResult(Value(*value));
}

raw_ostream &operator<<(raw_ostream &stream, const Size &size) {
  return size.known ? stream << *size.known : stream << '?';
}

Extents::Extents(Call &call, ImplicitLocOpBuilder *builder, Assertion assertion)
    : call(call), builder(builder), assertion(assertion) {
  for (const Parameter &tensor : call.signature.parameters)
    if (!call.hasFailed() && tensor.hasShape && call.getTensorType(tensor.name))
      measure(tensor);
  if (call.hasFailed())
    return;
  broadcast();
  for (const Signature::Step &step : call.signature.steps)
    waiting.push_back(&step);
  for (Stage stage : {Stage::Static, Stage::WithoutDynamicDivisors, Stage::Any})
    takeSteps(stage);
  if (call.signature.hasBody)
    settleUnfixedAxes();
  for (const Parameter &tensor : call.signature.parameters)
    if (!call.hasFailed() && !tensor.like.empty() && shapes.contains(tensor.name))
      checkLikeness(tensor);
}

Size Extents::apply(StringRef function, const Size &a, const Size &b) {
  if (a.known && b.known) {
    if (std::optional<int64_t> folded = foldSizes(function, *a.known, *b.known))
      return *folded;
    (void)call.fail("has an extent that overflows 64 bits");
    return 0;
  }
  if ((function == "multiply" || function == "floor_divide") && b.is(1))
    return a;
  if (function == "multiply" && a.is(1))
    return b;
  if ((!a.known && !a.value) || (!b.known && !b.value))
    return {};
  Scalar either = a.value ? *a.value : *b.value;
  return getFunction(function)(
      {a.value ? *a.value : either.like(*a.known), b.value ? *b.value : either.like(*b.known)});
}

void Extents::require(const Size &condition, function_ref<std::string()> getMessage) {
  if (condition.is(0))
    (void)call.fail(getMessage());
  else if (condition.value && assertion)
    assertion(*condition.value, getMessage());
}

static std::string spellSizes(ArrayRef<Size> sizes) {
  auto words = llvm::map_range(sizes, [](const Size &size) { return concatenate(size); });
  return "[" + llvm::join(words, ", ") + "]";
}

static std::string spellDimension(ArrayRef<StringRef> axes) {
  if (axes.size() > 1)
    return "(" + llvm::join(axes, ", ") + ")";
  return axes.empty() ? "1" : axes.front().str();
}

std::string Extents::misfit(const Parameter &tensor, const std::string &reason) const {
  SmallVector<std::string> declared(tensor.hasLeading, kLeading.str());
  llvm::append_range(declared, llvm::map_range(tensor.dimensions, spellDimension));
  return concatenate(describe(tensor), " has shape ", spellSizes(shapes.at(tensor.name)),
                     ", which does not fit [", llvm::join(declared, ", "), "]: ", reason);
}

std::string Extents::getFacts(ArrayRef<StringRef> axes) const {
  std::string facts;
  for (StringRef axis : axes) {
    if (ofAxes.contains(axis))
      facts += concatenate(facts.empty() ? ", since " : " and ", axis, " = ", ofAxes.at(axis));
    if (origins.contains(axis))
      facts += concatenate(" (from `", origins.at(axis), "`)");
  }
  return facts;
}

ArrayRef<Size> Extents::getLeading(const Parameter &tensor) const {
  return ArrayRef(shapes.at(tensor.name)).drop_back(tensor.dimensions.size());
}

Size Extents::getProduct(ArrayRef<StringRef> axes) {
  Size product = 1;
  for (StringRef axis : axes)
    product = apply("multiply", product, ofAxes.lookup(axis));
  return product;
}

Sizes Extents::getShape(const Parameter &tensor) {
  const Parameter &model = tensor.like.empty() ? tensor : call.signature.getParameter(tensor.like);
  Sizes shape;
  if (model.role == Role::Operand && !model.isMutable)
    llvm::append_range(shape, getLeading(model));
  else if (model.hasLeading)
    shape = leading;
  for (const auto &axes : model.dimensions)
    shape.push_back(getProduct(axes));
  // A static size may be all that is known of a dimension that is split into dynamic axes.
  for (auto [size, stated] : llvm::zip(shape, shapes.lookup(model.name)))
    if (stated.known)
      size = stated;
  return shape;
}

bool Extents::mayStretch(const Parameter &operand, size_t place) const {
  auto sizeOf = [&](const Parameter *tensor) {
    ArrayRef<Size> sizes = getLeading(*tensor);
    return place + sizes.size() < leading.size() ? Size(1) : sizes[place + sizes.size() - leading.size()];
  };
  auto mayBeLarger = [&](const Parameter *other) { return other != &operand && !sizeOf(other).is(1); };
  return !operand.isMutable && !sizeOf(&operand).known && !leading[place].is(1) &&
         llvm::any_of(sources, mayBeLarger);
}

void Extents::measure(const Parameter &tensor) {
  Sizes &shape = shapes[tensor.name];
  for (auto [dimension, size] : llvm::enumerate(call.getTensorType(tensor.name).getShape())) {
    Value operand = call.getOperand(tensor.name);
    if (ShapedType::isStatic(size))
      shape.push_back(size);
    else if (builder && operand)
      shape.push_back(Scalar(*builder, tensor::DimOp::create(*builder, operand, dimension)));
    else
      shape.emplace_back();
  }
  size_t rank = tensor.dimensions.size();
  if (shape.size() < rank || (shape.size() > rank && !tensor.hasLeading))
    (void)call.fail(
        misfit(tensor, concatenate("its rank must be ", tensor.hasLeading ? "at least " : "", rank)));
}

Size Extents::stretchesTo(const Size &size, const Size &whole) {
  if (size.is(1))
    return 1;
  Size isWhole = apply("equal", size, whole);
  return isWhole.value && size.value ? *isWhole.value | (*size.value == 1) : isWhole;
}

void Extents::broadcast() {
  SmallVector<const Parameter *> having;
  for (const Parameter &tensor : call.signature.parameters)
    if (tensor.hasLeading && tensor.like.empty() && shapes.contains(tensor.name))
      having.push_back(&tensor);
  for (const Parameter *tensor : having)
    if (tensor->role == Role::Operand || sources.empty())
      sources.push_back(tensor);

  for (const Parameter *tensor : sources) {
    ArrayRef<Size> own = getLeading(*tensor);
    Sizes before = leading;
    leading.insert(leading.begin(), std::max(own.size(), leading.size()) - leading.size(), 1);
    auto getMessage = [&] { return misfit(*tensor, "`...` does not broadcast with " + spellSizes(before)); };
    for (auto [joint, size] : llvm::zip(llvm::reverse(leading), llvm::reverse(own))) {
      Size other = joint;
      if (other.is(1) || size.is(1) || size.known)
        joint = size.is(1) ? other : size;
      else if (other.value && size.value)
        joint = where(*other.value == 1, *size.value, *other.value);
      require(stretchesTo(other, joint), getMessage);
      require(stretchesTo(size, joint), getMessage);
    }
    if (tensor->role == Role::Result && call.signature.hasBody &&
        llvm::any_of(own, [](const Size &size) { return !size.known; }))
      (void)call.fail(misfit(*tensor, "no operand fixes `...`, so it must be static"));
  }

  for (const Parameter *tensor : having)
    if (tensor->role == Role::Result || tensor->isMutable)
      requireWhole(*tensor);
}

void Extents::requireWhole(const Parameter &written) {
  ArrayRef<Size> own = getLeading(written);
  auto getMessage = [&, whole = leading] {
    return misfit(written, "it is written, so `...` must be all of " + spellSizes(whole));
  };
  require(own.size() == leading.size(), getMessage);
  for (auto [joint, size] : llvm::zip(leading, own)) {
    require(apply("equal", joint, size), getMessage);
    if (size.known)
      joint = size;
  }
}

void Extents::takeSteps(Stage stage) {
  for (size_t before = 0; before != waiting.size() && !call.hasFailed();) {
    before = waiting.size();
    llvm::erase_if(waiting, [&](const Signature::Step *step) {
      return step->formula ? compute(*step, stage) : fit(*step, stage);
    });
  }
}

bool Extents::fit(const Signature::Step &step, Stage stage) {
  if (!shapes.contains(step.name))
    return true;
  const Parameter &tensor = call.signature.getParameter(step.name);
  ArrayRef<StringRef> axes = tensor.dimensions[step.dimension];
  Size size = shapes[step.name][getLeading(tensor).size() + step.dimension];
  // A dynamic dimension of a result states nothing.
  if (!size.known && (tensor.role == Role::Result || stage == Stage::Static))
    return tensor.role == Role::Result;

  SmallVector<StringRef> solved, unknown;
  for (StringRef axis : axes)
    (ofAxes.contains(axis) ? solved : unknown).push_back(axis);
  Size product = getProduct(solved);
  auto mustBe = [&](StringRef relation, const Size &expected) {
    return misfit(tensor, concatenate(size, " must be ", relation, expected, getFacts(axes)));
  };
  if (unknown.empty()) {
    require(apply("equal", size, product), [&] { return mustBe("", product); });
    // Dynamic axes cannot hide that the static ones do not divide it.
    llvm::erase_if(solved, [&](StringRef axis) { return !ofAxes[axis].known; });
    if (Size factor = getProduct(solved); size.known)
      require(factor.is(0) ? size.is(0) : *size.known % *factor.known == 0,
              [&] { return mustBe("a multiple of ", factor); });
    return true;
  }
  if (unknown.size() > 1 || product.is(0) || (!product.known && stage != Stage::Any))
    return false;
  Size extent = apply("floor_divide", size, product);
  if (!product.is(1))
    require(apply("equal", size, apply("multiply", extent, product)),
            [&] { return mustBe("a multiple of ", product); });
  ofAxes[unknown.front()] = extent;
  origins[unknown.front()] = tensor.name;
  return true;
}

std::optional<Size> Extents::evaluate(const Formula &formula) {
  if (formula.kind == "constant")
    return Size(formula.constant);
  if (formula.kind == "attribute") {
    auto given = dyn_cast_if_present<IntegerAttr>(call.getAttribute(formula.name));
    if (!given)
      return Size();
    return given.getType().isUnsignedInteger() ? int64_t(given.getUInt()) : given.getValue().getSExtValue();
  }
  if (formula.kind == "size" && formula.name == kLeading) {
    Size product = 1;
    for (const Size &size : leading)
      product = apply("multiply", product, size);
    return product;
  }
  if (formula.kind == "size")
    return ofAxes.contains(formula.name) ? std::optional(ofAxes[formula.name]) : std::nullopt;
  std::optional<Size> a = evaluate(formula.operands[0]), b = evaluate(formula.operands[1]);
  return a && b ? std::optional(apply(formula.kind, *a, *b)) : std::nullopt;
}

bool Extents::compute(const Signature::Step &step, Stage stage) {
  std::optional<Size> extent = evaluate(*step.formula);
  if (!extent || (!extent->known && stage == Stage::Static))
    return false;
  if (hasEmptyAxes && !findHolder(step.name) && step.formula->kind != "attribute")
    extent = apply("max", *extent, 0);
  auto getMessage = [&](const std::string &demand) {
    return concatenate("computes the extent of `", step.name, "` as ", *extent, ", which must be ", demand);
  };
  require(apply("greater_equal", *extent, step.least),
          [&] { return getMessage(concatenate("at least ", step.least)); });
  // A tensor may have shown the extent already, while the formula had to wait for dynamic sizes.
  auto [entry, isNew] = ofAxes.try_emplace(step.name, *extent);
  if (!isNew)
    require(apply("equal", entry->second, *extent),
            [&, shown = entry->second] { return getMessage(concatenate(shown, getFacts(step.name))); });
  else if (step.formula->kind == "attribute")
    origins[step.name] = step.formula->name;
  return true;
}

/// The first tensor of the call that has the axis.
const Parameter *Extents::findHolder(StringRef axis) const {
  for (const Parameter &tensor : call.signature.parameters)
    for (const auto &axes : tensor.dimensions)
      if (call.count(tensor.name) && llvm::is_contained(axes, axis))
        return &tensor;
  return nullptr;
}

// An axis that only absent tensors have is empty. Any other must be known by now.
void Extents::settleUnfixedAxes() {
  SmallVector<StringRef> axes;
  for (const Parameter &tensor : call.signature.parameters)
    for (const auto &dimension : tensor.dimensions)
      llvm::append_range(axes, dimension);
  auto isComputed = [&](StringRef axis) {
    return llvm::any_of(waiting, [&](auto *step) { return step->formula && step->name == axis; });
  };
  for (StringRef axis : axes)
    if (!isComputed(axis) && !findHolder(axis))
      hasEmptyAxes |= ofAxes.try_emplace(axis, 0).second;
  takeSteps(Stage::Any);
  for (StringRef axis : axes)
    if (const Parameter *holder = findHolder(axis); holder && !ofAxes.contains(axis) && !isComputed(axis))
      (void)call.fail(concatenate("no operand fixes the extent of `", axis, "` in ", describe(*holder),
                                  holder->role == Role::Result ? ", so its size must be static" : ""));
  for (const Signature::Step *step : waiting)
    (void)call.fail(concatenate("no operand fixes the extents of `", step->name, "`"));
}

void Extents::checkLikeness(const Parameter &result) {
  Sizes expected = getShape(result);
  auto getMessage = [&] {
    return misfit(result, concatenate("`", result.like, "` has shape ", spellSizes(expected)));
  };
  require(shapes[result.name].size() == expected.size(), getMessage);
  for (auto [size, other] : llvm::zip(shapes[result.name], expected))
    require(apply("equal", size, other), getMessage);
}

} // namespace mlir::opdsl
