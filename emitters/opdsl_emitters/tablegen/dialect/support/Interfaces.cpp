#include "opdsl/Interfaces.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "opdsl/Extents.h"

namespace mlir::opdsl {

LogicalResult verify(const Signature &signature, Operation *op) {
  Call call(signature, op);
  Extents extents(call);
  return call.hasFailed() ? op->emitOpError(call.fault) : success();
}

Speculation::Speculatability getSpeculatability(Operation *op) {
  auto isStatic = [](Type type) { return cast<ShapedType>(type).hasStaticShape(); };
  return llvm::all_of(op->getOperandTypes(), isStatic) ? Speculation::Speculatable
                                                       : Speculation::NotSpeculatable;
}

bool areCompatible(TypeRange left, TypeRange right) {
  return llvm::equal(left, right, [](Type a, Type b) {
    return getElementTypeOrSelf(a) == getElementTypeOrSelf(b) && succeeded(verifyCompatibleShape(a, b));
  });
}

LogicalResult refineTypes(const Signature &signature, MLIRContext *context, std::optional<Location> location,
                          ValueRange operands, DictionaryAttr attributes, SmallVectorImpl<Type> &results,
                          SmallVectorImpl<int32_t> &segments) {
  Call call(signature, context, operands, attributes,
            results.empty() ? std::nullopt : std::optional<ArrayRef<Type>>(results));
  Extents extents(call);
  SmallVector<Type> refined;
  for (const Parameter &result : signature.parameters) {
    if (result.role != Role::Result || call.hasFailed())
      continue;
    segments.push_back(call.count(result.name));
    if (!segments.back())
      continue;
    auto given = cast_if_present<RankedTensorType>(call.getTensorType(result.name));
    SmallVector<int64_t> shape;
    for (const Size &size : extents.getShape(result)) {
      int64_t stated = given ? given.getDimSize(shape.size()) : ShapedType::kDynamic;
      shape.push_back(size.known.value_or(stated));
    }
    refined.push_back(RankedTensorType::get(shape, call.getElementType(result.element),
                                            given ? given.getEncoding() : Attribute()));
  }
  if (call.hasFailed())
    return emitOptionalError(location, call.fault);
  results.assign(refined);
  return success();
}

LogicalResult reifyShapes(const Signature &signature, Operation *op, OpBuilder &outer,
                          ReifiedRankedShapedTypeDims &shapes) {
  ImplicitLocOpBuilder builder(op->getLoc(), outer);
  Call call(signature, op);
  Extents extents(call, &builder);
  for (const Parameter &result : signature.parameters) {
    if (result.role != Role::Result || !call.count(result.name))
      continue;
    SmallVector<OpFoldResult> &shape = shapes.emplace_back();
    for (const Size &size : extents.getShape(result)) {
      int64_t stated = call.getTensorType(result.name).getDimSize(shape.size());
      shape.push_back((ShapedType::isStatic(stated) ? Size(stated) : size).asIndex(builder));
    }
  }
  return success();
}

void assertShapes(const Signature &signature, Operation *op, OpBuilder &outer, Location location,
                  function_ref<std::string(Operation *, StringRef)> spellMessage) {
  ImplicitLocOpBuilder builder(location, outer);
  Call call(signature, op);
  Extents extents(call, &builder, [&](Value condition, const std::string &message) {
    cf::AssertOp::create(builder, condition, spellMessage(op, message));
  });
}

} // namespace mlir::opdsl
