// Builds ops without giving their result types, and prints those of each that verifies.

#include "Toy/ToyOps.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

int main() {
  MLIRContext context;
  context.loadDialect<toy::ToyDialect>();
  ImplicitLocOpBuilder builder(UnknownLoc::get(&context), &context);
  Block block;
  auto tensor = [&](ArrayRef<int64_t> shape, Type element) -> Value {
    return block.addArgument(RankedTensorType::get(shape, element), builder.getLoc());
  };
  auto show = [](Operation *op) {
    if (succeeded(verify(op)))
      llvm::interleaveComma(op->getResultTypes(), llvm::outs());
    llvm::outs() << "\n";
    op->erase();
  };
  Type f16 = builder.getF16Type(), f32 = builder.getF32Type(), i64 = builder.getI64Type();
  Value x = tensor({ShapedType::kDynamic, 8}, f32);
  show(toy::RmsNormOp::create(builder, x, Value(), FloatAttr()));
  show(toy::QuantizeOp::create(builder, x, IntegerAttr(), TypeAttr()));
  show(toy::QuantizeOp::create(builder, x, 2, TypeAttr::get(builder.getType<Float8E4M3FNType>())));
  show(toy::MomentsOp::create(builder, x, tensor({5}, i64), Value(), TypeAttr::get(f16)));
}
