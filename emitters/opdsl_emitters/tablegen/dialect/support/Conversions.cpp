// Rounding and widening. Floats of 8 bits or fewer are converted by integer arithmetic:
// arith.truncf does not saturate, and most targets cannot lower it for them.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinOps.h"
#include "opdsl/Scalar.h"

#include <cmath>

namespace mlir::opdsl {
namespace {

bool isSmallFloat(Type type) { return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 8; }

Type getBitsType(Type type) { return IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth()); }

/// arith has no unsigned types. The cast between ui8 and i8 vanishes on the way to LLVM.
Scalar reinterpret(Scalar x, Type type) {
  if (x.getType() == type)
    return x;
  if (x.getType().isUnsignedInteger() || type.isUnsignedInteger())
    return x.make<UnrealizedConversionCastOp>(TypeRange(type), ValueRange(x));
  return x.make<arith::BitcastOp>(type, x);
}

Scalar bitsOf(Scalar x) { return reinterpret(x, getBitsType(x.getType())); }

Scalar resize(Scalar x, Type type, bool isSigned) {
  if (x.getType() == type)
    return x;
  if (x.getWidth() > type.getIntOrFloatBitWidth())
    return x.make<arith::TruncIOp>(type, x);
  return isSigned && x.getWidth() > 1 ? x.make<arith::ExtSIOp>(type, x) : x.make<arith::ExtUIOp>(type, x);
}

Scalar convertFloat(Scalar x, Type type) {
  if (x.getType() == type)
    return x;
  if (!x.isFloat())
    return x.getWidth() == 1 ? x.make<arith::UIToFPOp>(type, x) : x.make<arith::SIToFPOp>(type, x);
  return x.getWidth() > type.getIntOrFloatBitWidth() ? x.make<arith::TruncFOp>(type, x)
                                                     : x.make<arith::ExtFOp>(type, x);
}

/// Rounds to odd: what is lost marks the last bit, so that a further rounding is the only one.
Scalar toOddF32(Scalar x) {
  if (x.getType().isF32() || x.getWidth() == 1)
    return convertFloat(x, x.typeOf(f32));
  if (x.getType().isInteger(64)) {
    Scalar sticky = where((x & 0x7ff) != 0, (x & ~0x7ff) | 0x800, x);
    x = where((x >= int64_t{1} << 53) | (x <= -(int64_t{1} << 53)), sticky, x);
  }
  Scalar exact = convertFloat(x, x.typeOf(f64)), nearest = convertFloat(exact, x.typeOf(f32));
  Scalar kept = magnitude(convertFloat(nearest, x.typeOf(f64))), wanted = magnitude(exact);
  Scalar bits = bitsOf(nearest);
  return reinterpret(where(kept > wanted, (bits - 1) | 1, where(kept < wanted, bits | 1, bits)),
                     x.typeOf(f32));
}

/// Truncates and saturates; NaN gives 0.
Scalar saturate(Scalar x, Type type) {
  unsigned digits = type.getIntOrFloatBitWidth() - !type.isUnsignedInteger();
  double limit = std::ldexp(1, digits), least = type.isUnsignedInteger() ? 0 : -limit;
  Scalar inside = x.make<arith::FPToSIOp>(getComputeType(type), x);
  return where(isNaN(x), 0, where(x >= limit, getGreatest(type), where(x <= least, getLeast(type), inside)));
}

int64_t codeOf(const APFloat &value) { return value.bitcastToAPInt().getZExtValue(); }

/// The layout of a small float, as it relates to that of f32.
struct SmallFloat {
  explicit SmallFloat(Type type)
      : semantics(cast<FloatType>(type).getFloatSemantics()),
        signBit(1 << (type.getIntOrFloatBitWidth() - 1)) {}

  const llvm::fltSemantics &semantics;
  int signBit;
  int fractionBits = APFloat::semanticsPrecision(semantics) - 1;
  int minExponent = APFloat::semanticsMinExponent(semantics);
  int droppedBits = 23 - fractionBits;
  int biasDifference = (126 + minExponent) << fractionBits;
  double leastPositive = std::ldexp(1, minExponent - fractionBits);
  APFloat largest = APFloat::getLargest(semantics);
  bool hasNegativeZero = APFloat::getZero(semantics, /*Negative=*/true).isNegative();
  int64_t nanCode = APFloat::semanticsHasNaN(semantics) ? codeOf(APFloat::getQNaN(semantics)) : 0;

  /// From f32 to the code in an i32: to nearest even, and saturating.
  Scalar encode(Scalar x) const {
    Scalar size = minimum(magnitude(x), largest.convertToDouble()), bits = bitsOf(size);
    Scalar half = ((bits >> droppedBits) & 1) + ((1 << (droppedBits - 1)) - 1);
    Scalar normal = ((bits + half) >> droppedBits) - biasDifference;
    // Floats near this one are one subnormal step apart, so the addition does the rounding.
    Scalar anchor = x.like(leastPositive * 0x1p23);
    Scalar subnormal = bitsOf(size + anchor) - bitsOf(anchor);
    Scalar code = where(size < std::ldexp(1, minExponent), subnormal, normal);
    Scalar isNegative = hasNegativeZero ? bitsOf(x) < 0 : (x < 0) & (code != 0);
    return where(isNaN(x), nanCode, where(isNegative, code | signBit, code));
  }

  Scalar decode(Scalar code) const {
    Type type = code.typeOf(f32);
    if (!APFloat::semanticsHasSignedRepr(semantics)) // A bare exponent.
      return where(code == 255, kNaN, where(code == 0, 0x1p-127, reinterpret(code << 23, type)));
    Scalar rest = code & (signBit - 1);
    Scalar size = where(rest < (1 << fractionBits), convertFloat(rest, type) * leastPositive,
                        reinterpret((rest + biasDifference) << droppedBits, type));
    size = where(hasNegativeZero ? rest > codeOf(largest) : code == signBit, kNaN, size);
    if (APFloat::semanticsHasInf(semantics))
      size = where(rest == codeOf(APFloat::getInf(semantics)), kInfinity, size);
    return where(code >= signBit, -size, size);
  }
};

} // namespace

Scalar widen(Scalar element) {
  Type type = element.getType(), wide = getComputeType(type);
  if (isSmallFloat(type))
    return SmallFloat(type).decode(resize(bitsOf(element), element.typeOf(i32), /*isSigned=*/false));
  if (element.isFloat())
    return convertFloat(element, wide);
  return resize(bitsOf(element), wide, /*isSigned=*/!type.isUnsignedInteger());
}

Scalar narrow(Scalar value, Type type) {
  if (value.getType() == type)
    return value;
  if (type.isInteger(1))
    return value != 0;
  if (isSmallFloat(type))
    return reinterpret(resize(toBits(value, type), getBitsType(type), /*isSigned=*/false), type);
  if (isa<FloatType>(type))
    return convertFloat(type == getComputeType(type) ? value : toOddF32(value), type);
  Scalar whole = value.isFloat() ? saturate(value, type) : value;
  return reinterpret(resize(whole, getBitsType(type), /*isSigned=*/true), type);
}

Scalar roundTo(Scalar value, Type type) {
  return isSmallFloat(type) ? SmallFloat(type).decode(toBits(value, type)) : widen(narrow(value, type));
}

Scalar toBits(Scalar value, Type type) {
  if (isSmallFloat(type))
    return SmallFloat(type).encode(toOddF32(value));
  Type holder = value.typeOf(type.getIntOrFloatBitWidth() == 64 ? i64 : i32);
  Scalar bits = resize(bitsOf(narrow(value, type)), holder, /*isSigned=*/false);
  if (auto floatType = dyn_cast<FloatType>(type))
    return where(isNaN(value), codeOf(APFloat::getQNaN(floatType.getFloatSemantics())), bits);
  return bits;
}

Scalar fromBits(Scalar bits, Type type) {
  if (type.isInteger(1)) // A bool is stored as a byte.
    return (bits & 255) != 0;
  if (!isSmallFloat(type))
    return widen(reinterpret(resize(bits, getBitsType(type), /*isSigned=*/true), type));
  SmallFloat format(type);
  return format.decode(resize(bits, bits.typeOf(i32), /*isSigned=*/true) & (2 * format.signBit - 1));
}

} // namespace mlir::opdsl
