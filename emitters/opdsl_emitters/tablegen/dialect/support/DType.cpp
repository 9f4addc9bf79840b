#include "opdsl/DType.h"

namespace mlir::opdsl {

Type getType(DType dtype, MLIRContext *context) {
  switch (dtype) {
  case i1: return IntegerType::get(context, 1);
  case i8: return IntegerType::get(context, 8);
  case i16: return IntegerType::get(context, 16);
  case i32: return IntegerType::get(context, 32);
  case i64: return IntegerType::get(context, 64);
  case ui8: return IntegerType::get(context, 8, IntegerType::Unsigned);
  case ui16: return IntegerType::get(context, 16, IntegerType::Unsigned);
  case ui32: return IntegerType::get(context, 32, IntegerType::Unsigned);
  case ui64: return IntegerType::get(context, 64, IntegerType::Unsigned);
  case f16: return Float16Type::get(context);
  case bf16: return BFloat16Type::get(context);
  case f32: return Float32Type::get(context);
  case f64: return Float64Type::get(context);
  case f8E4M3FN: return Float8E4M3FNType::get(context);
  case f8E4M3FNUZ: return Float8E4M3FNUZType::get(context);
  case f8E5M2: return Float8E5M2Type::get(context);
  case f8E5M2FNUZ: return Float8E5M2FNUZType::get(context);
  case f8E8M0FNU: return Float8E8M0FNUType::get(context);
  case f4E2M1FN: return Float4E2M1FNType::get(context);
  case complex_f32: return ComplexType::get(Float32Type::get(context));
  case complex_f64: return ComplexType::get(Float64Type::get(context));
  }
  llvm_unreachable("unknown dtype");
}

Type getComputeType(Type element) {
  if (element.isInteger(1) || element.getIntOrFloatBitWidth() >= 32)
    return element;
  return getType(isa<FloatType>(element) ? f32 : i32, element.getContext());
}

TypedAttr Number::getAs(Type type) const {
  APInt exact(64, integer, /*isSigned=*/true);
  if (type.isIndex())
    return IntegerAttr::get(type, exact);
  auto floatType = dyn_cast<FloatType>(type);
  if (!floatType)
    return IntegerAttr::get(type, exact.trunc(type.getIntOrFloatBitWidth()));
  if (real)
    return FloatAttr::get(type, *real);
  APFloat rounded(floatType.getFloatSemantics());
  rounded.convertFromAPInt(exact, /*IsSigned=*/true, APFloat::rmNearestTiesToEven);
  return FloatAttr::get(type, rounded);
}

static bool hasSign(Type integer) { return !integer.isInteger(1) && !integer.isUnsignedInteger(); }

Number getLeast(Type type) {
  if (isa<FloatType>(type))
    return -kInfinity;
  return hasSign(type) ? llvm::minIntN(type.getIntOrFloatBitWidth()) : 0;
}

Number getGreatest(Type type) {
  if (isa<FloatType>(type))
    return kInfinity;
  return llvm::maxUIntN(type.getIntOrFloatBitWidth() - hasSign(type));
}

} // namespace mlir::opdsl
