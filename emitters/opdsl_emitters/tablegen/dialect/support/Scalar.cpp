#include "opdsl/Scalar.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::opdsl {
namespace {

using IntegerTest = arith::CmpIPredicate;
using FloatTest = arith::CmpFPredicate;

template <typename IntegerOp, typename FloatOp = IntegerOp>
Scalar binary(Scalar a, Scalar::Operand other) {
  Scalar b = other.meeting(a);
  return a.isFloat() ? a.make<FloatOp>(a, b) : a.make<IntegerOp>(a, b);
}

/// A signed comparison of i1 would put true below false.
Scalar compare(Scalar a, Scalar::Operand other, FloatTest floats, IntegerTest integers, IntegerTest bools) {
  Scalar b = other.meeting(a);
  if (a.isFloat())
    return a.make<arith::CmpFOp>(floats, a, b);
  return a.make<arith::CmpIOp>(a.getType().isInteger(1) ? bools : integers, a, b);
}

} // namespace

Scalar Scalar::constant(ImplicitLocOpBuilder &builder, TypedAttr value) {
  return {builder, arith::ConstantOp::create(builder, value)};
}

Scalar Scalar::operator+(Operand b) const { return binary<arith::AddIOp, arith::AddFOp>(*this, b); }
Scalar Scalar::operator-(Operand b) const { return binary<arith::SubIOp, arith::SubFOp>(*this, b); }
Scalar Scalar::operator*(Operand b) const { return binary<arith::MulIOp, arith::MulFOp>(*this, b); }
Scalar Scalar::operator/(Operand b) const { return binary<arith::DivSIOp, arith::DivFOp>(*this, b); }
Scalar Scalar::operator%(Operand b) const { return binary<arith::RemSIOp, arith::RemFOp>(*this, b); }
Scalar Scalar::operator&(Operand b) const { return binary<arith::AndIOp>(*this, b); }
Scalar Scalar::operator|(Operand b) const { return binary<arith::OrIOp>(*this, b); }
Scalar Scalar::operator^(Operand b) const { return binary<arith::XOrIOp>(*this, b); }
Scalar Scalar::operator<<(Operand b) const { return binary<arith::ShLIOp>(*this, b); }
Scalar Scalar::operator>>(Operand b) const { return binary<arith::ShRSIOp>(*this, b); }

Scalar Scalar::operator==(Operand b) const {
  return compare(*this, b, FloatTest::OEQ, IntegerTest::eq, IntegerTest::eq);
}
Scalar Scalar::operator!=(Operand b) const {
  return compare(*this, b, FloatTest::UNE, IntegerTest::ne, IntegerTest::ne);
}
Scalar Scalar::operator<(Operand b) const {
  return compare(*this, b, FloatTest::OLT, IntegerTest::slt, IntegerTest::ult);
}
Scalar Scalar::operator<=(Operand b) const {
  return compare(*this, b, FloatTest::OLE, IntegerTest::sle, IntegerTest::ule);
}
Scalar Scalar::operator>(Operand b) const {
  return compare(*this, b, FloatTest::OGT, IntegerTest::sgt, IntegerTest::ugt);
}
Scalar Scalar::operator>=(Operand b) const {
  return compare(*this, b, FloatTest::OGE, IntegerTest::sge, IntegerTest::uge);
}

Scalar Scalar::operator-() const { return isFloat() ? make<arith::NegFOp>(*this) : like(0) - *this; }
Scalar Scalar::operator~() const { return *this ^ -1; }

Scalar where(Scalar condition, Scalar::Operand chosen, Scalar otherwise) {
  return condition.make<arith::SelectOp>(condition, chosen.meeting(otherwise), otherwise);
}

Scalar minimum(Scalar a, Scalar::Operand b) {
  return a.getType().isInteger(1) ? a & b : binary<arith::MinSIOp, arith::MinimumFOp>(a, b);
}

Scalar maximum(Scalar a, Scalar::Operand b) {
  return a.getType().isInteger(1) ? a | b : binary<arith::MaxSIOp, arith::MaximumFOp>(a, b);
}

Scalar magnitude(Scalar x) { return x.isFloat() ? x.make<math::AbsFOp>(x) : maximum(x, -x); }

Scalar isNaN(Scalar x) { return x != x; }

Scalar isBelow(Scalar position, Scalar::Operand limit) {
  return position.make<arith::CmpIOp>(IntegerTest::ult, position, limit.meeting(position));
}

} // namespace mlir::opdsl
