// The verifier and the interfaces of an op, from its signature.

#ifndef OPDSL_MLIR_INTERFACES_H
#define OPDSL_MLIR_INTERFACES_H

#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/RuntimeVerifiableOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "opdsl/Signature.h"

namespace mlir::opdsl {

LogicalResult verify(const Signature &signature, Operation *op);

/// Sizes that do not fit are undefined behaviour, and only static ones are known to fit.
Speculation::Speculatability getSpeculatability(Operation *op);

/// Whether the types differ only in which dimensions are static.
bool areCompatible(TypeRange left, TypeRange right);

/// Gives each result the most precise type that the operands and its own type allow. If `results` is
/// empty, the op gets those that it must have, and `segments` says which they are.
LogicalResult refineTypes(const Signature &signature, MLIRContext *context, std::optional<Location> location,
                          ValueRange operands, DictionaryAttr attributes, SmallVectorImpl<Type> &results,
                          SmallVectorImpl<int32_t> &segments);

template <typename Op>
LogicalResult refineTypes(MLIRContext *context, std::optional<Location> location, ValueRange operands,
                          DictionaryAttr attributes, OpaqueProperties properties,
                          SmallVectorImpl<Type> &results) {
  NamedAttrList all(attributes);
  auto *own = properties.as<typename Op::template InferredProperties<Op> *>();
  if constexpr (Op::hasProperties())
    if (own)
      Op::populateInherentAttrs(context, *own, all);
  // A builder may pass an attribute both ways.
  NamedAttrList distinct;
  for (NamedAttribute each : all)
    distinct.set(each.getName(), each.getValue());
  SmallVector<int32_t> segments;
  if (failed(refineTypes(Op::signature(), context, location, operands, distinct.getDictionary(context),
                         results, segments)))
    return failure();
  // The builders that ODS generates infer the result types, but leave their segments at 0.
  if constexpr (Op::template hasTrait<OpTrait::AttrSizedResultSegments>())
    if (own && !llvm::equal(segments, own->resultSegmentSizes))
      llvm::copy(segments, own->resultSegmentSizes.begin());
  return success();
}

LogicalResult reifyShapes(const Signature &signature, Operation *op, OpBuilder &builder,
                          ReifiedRankedShapedTypeDims &shapes);

/// Builds a cf.assert for each check that depends on a dynamic size.
void assertShapes(const Signature &signature, Operation *op, OpBuilder &builder, Location location,
                  function_ref<std::string(Operation *, StringRef)> spellMessage);

} // namespace mlir::opdsl

#endif // OPDSL_MLIR_INTERFACES_H
