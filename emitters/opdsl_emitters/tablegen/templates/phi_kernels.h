// A class for each kernel. @BANNER@

#pragma once

#include <cstdint>
#include <limits>

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#if __has_include("mlir/Bytecode/BytecodeOpInterface.h")
#include "mlir/Bytecode/BytecodeOpInterface.h"
#endif

#include "phi_dialects.h"

@OPS@
@EACH@

#define GET_OP_CLASSES
#include "@NAME@_kernels.h.inc"
@END@
