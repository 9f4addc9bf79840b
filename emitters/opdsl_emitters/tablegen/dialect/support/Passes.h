// The work of a dialect's passes.

#ifndef OPDSL_MLIR_PASSES_H
#define OPDSL_MLIR_PASSES_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::opdsl {

/// It is an error if an op that has a pattern is left.
LogicalResult applyLowerings(Operation *root, RewritePatternSet &&patterns);

/// Refines the results of a dialect's ops from first to last. Other ops keep their types, through casts.
LogicalResult refineTypesOf(StringRef dialect, Operation *root);

} // namespace mlir::opdsl

#endif // OPDSL_MLIR_PASSES_H
