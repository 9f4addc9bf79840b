// The element types of opdsl, and numbers that have yet to get one.

#ifndef OPDSL_MLIR_DTYPE_H
#define OPDSL_MLIR_DTYPE_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"

#include <limits>

namespace mlir::opdsl {

/// The builtin types by their own names, so that a table can list them without a context.
enum DType {
  i1, i8, i16, i32, i64, ui8, ui16, ui32, ui64,
  f16, bf16, f32, f64, f8E4M3FN, f8E4M3FNUZ, f8E5M2, f8E5M2FNUZ, f8E8M0FNU, f4E2M1FN,
  complex_f32, complex_f64,
};

Type getType(DType dtype, MLIRContext *context);

/// The type that elements widen to when they are read: i1, i32, i64, f32 or f64.
Type getComputeType(Type element);

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// An exact integer, or a double.
class Number {
public:
  template <typename T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Number(T value) : integer(value) {}
  Number(double value) : real(value) {}

  /// The number as an attribute of `type`. A float type rounds it once.
  TypedAttr getAs(Type type) const;

private:
  int64_t integer = 0;
  std::optional<double> real;
};

/// The least and the greatest value of a type. For a float, they are the infinities.
Number getLeast(Type type);
Number getGreatest(Type type);

} // namespace mlir::opdsl

#endif // OPDSL_MLIR_DTYPE_H
