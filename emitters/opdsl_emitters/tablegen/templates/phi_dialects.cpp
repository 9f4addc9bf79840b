// @BANNER@

#include "phi_dialects.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/DialectImplementation.h"
#include "phi_kernels.h"

#include "phi_dialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "phi_types.cpp.inc"

void infrt::phi::PHIDialect::initialize() {
  addTypes<ContextType, DenseTensorType>();
}

@OPS@
@EACH@
#include "@NAME@_dialect.cpp.inc"
#define GET_OP_CLASSES
#include "@NAME@_kernels.cpp.inc"

void infrt::phi::@CLASS@::initialize() {
  addOperations<
#define GET_OP_LIST
#include "@NAME@_kernels.cpp.inc"
      >();
}

@END@
void infrt::phi::registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<PHIDialect>();
@EACH@
  registry.insert<@CLASS@>();
@END@
}
