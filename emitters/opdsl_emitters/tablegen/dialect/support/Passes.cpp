#include "opdsl/Passes.h"

#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::opdsl {

LogicalResult applyLowerings(Operation *root, RewritePatternSet &&patterns) {
  DenseSet<OperationName> lowered;
  for (const auto &pattern : patterns.getNativePatterns())
    lowered.insert(*pattern->getRootKind());
  // A tensor.dim of one op's result would keep it from being fused into the next.
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  // It folds too, which removes what absent tensors and static sizes have made dead.
  (void)applyPatternsGreedily(root, std::move(patterns), GreedyRewriteConfig().setUseTopDownTraversal());
  WalkResult found = root->walk([&](Operation *op) {
    if (!lowered.contains(op->getName()))
      return WalkResult::advance();
    if (succeeded(op->getName().verifyInvariants(op)))
      op->emitOpError("cannot be lowered, since a tensor has an encoding");
    return WalkResult::interrupt();
  });
  return failure(found.wasInterrupted());
}

static LogicalResult refineResults(InferTypeOpInterface op) {
  for (OpOperand &operand : op->getOpOperands())
    if (auto cast = operand.get().getDefiningOp<tensor::CastOp>(); tensor::canFoldIntoConsumerOp(cast))
      operand.set(cast.getSource());
  SmallVector<Type> types(op->getResultTypes());
  if (failed(op.refineReturnTypes(op->getContext(), op->getLoc(), op->getOperands(),
                                  op->getRawDictionaryAttrs(), op->getPropertiesStorage(), op->getRegions(),
                                  types)))
    return failure();
  OpBuilder builder(op->getContext());
  builder.setInsertionPointAfter(op);
  for (auto [result, type] : llvm::zip(op->getResults(), types)) {
    if (result.getType() == type)
      continue;
    auto cast = tensor::CastOp::create(builder, op->getLoc(), result.getType(), result);
    result.replaceAllUsesExcept(cast, cast);
    result.setType(type);
  }
  return success();
}

LogicalResult refineTypesOf(StringRef dialect, Operation *root) {
  WalkResult walked = root->walk([&](InferTypeOpInterface op) {
    bool isWrong = op->getName().getDialectNamespace() == dialect && failed(refineResults(op));
    return isWrong ? WalkResult::interrupt() : WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

} // namespace mlir::opdsl
