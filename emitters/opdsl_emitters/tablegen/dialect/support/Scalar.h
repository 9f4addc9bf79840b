// One element in a loop body, and the language's arithmetic on it.

#ifndef OPDSL_MLIR_SCALAR_H
#define OPDSL_MLIR_SCALAR_H

#include "mlir/IR/Builders.h"
#include "opdsl/DType.h"

namespace mlir::opdsl {

/// A value whose operators build `arith` ops. Integers are signed, and a number takes the type of
/// the scalar that it meets. No op has fast-math flags, so no pass may fuse or reorder them.
class Scalar : public Value {
public:
  class Operand;

  Scalar(ImplicitLocOpBuilder &builder, Value value) : Value(value), builder(&builder) {}
  static Scalar constant(ImplicitLocOpBuilder &builder, TypedAttr value);

  /// Builds any op of one result beside this scalar.
  template <typename Op, typename... Arguments>
  Scalar make(Arguments... arguments) const {
    return {*builder, Op::create(*builder, arguments...)->getResult(0)};
  }
  Scalar like(Number number) const { return constant(*builder, number.getAs(getType())); }
  Type typeOf(DType dtype) const { return opdsl::getType(dtype, getContext()); }
  bool isFloat() const { return isa<FloatType>(getType()); }
  unsigned getWidth() const { return getType().getIntOrFloatBitWidth(); }

  Scalar operator+(Operand other) const;
  Scalar operator-(Operand other) const;
  Scalar operator*(Operand other) const;
  /// For integers, these two truncate, and a zero divisor is undefined.
  Scalar operator/(Operand other) const;
  Scalar operator%(Operand other) const;
  Scalar operator&(Operand other) const;
  Scalar operator|(Operand other) const;
  Scalar operator^(Operand other) const;
  Scalar operator<<(Operand other) const;
  Scalar operator>>(Operand other) const;
  Scalar operator==(Operand other) const;
  Scalar operator!=(Operand other) const;
  Scalar operator<(Operand other) const;
  Scalar operator<=(Operand other) const;
  Scalar operator>(Operand other) const;
  Scalar operator>=(Operand other) const;
  Scalar operator-() const;
  Scalar operator~() const;

private:
  ImplicitLocOpBuilder *builder;
};

/// A scalar, or a number that is to meet one.
class Scalar::Operand {
public:
  Operand(Scalar scalar) : scalar(scalar) {}
  Operand(Number number) : number(number) {}
  template <typename T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Operand(T number) : number(number) {}

  Scalar meeting(Scalar other) const { return scalar ? *scalar : other.like(number); }

private:
  std::optional<Scalar> scalar;
  Number number = 0;
};

using Scalars = ArrayRef<Scalar>;

Scalar where(Scalar condition, Scalar::Operand chosen, Scalar otherwise);
/// These two propagate NaN, and put -0 below +0.
Scalar minimum(Scalar a, Scalar::Operand b);
Scalar maximum(Scalar a, Scalar::Operand b);
Scalar magnitude(Scalar x);
Scalar isNaN(Scalar x);
/// Whether 0 <= position < limit.
Scalar isBelow(Scalar position, Scalar::Operand limit);

// Functions.cpp

using ScalarFunction = Scalar (*)(Scalars);
/// A function of the language by its name, such as "floor_divide".
ScalarFunction getFunction(StringRef name);

// Conversions.cpp

/// A stored element, in its compute type.
Scalar widen(Scalar element);
/// A computed value, rounded once to be stored as a `type`.
Scalar narrow(Scalar value, Type type);
/// Rounds to `type`, and widens again.
Scalar roundTo(Scalar value, Type type);
Scalar toBits(Scalar value, Type type);
Scalar fromBits(Scalar bits, Type type);

} // namespace mlir::opdsl

#endif // OPDSL_MLIR_SCALAR_H
