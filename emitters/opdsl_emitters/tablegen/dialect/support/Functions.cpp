// The language's functions, on operands of the type that they work in.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "opdsl/Scalar.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::opdsl {
namespace {

template <typename Op>
Scalar unary(Scalars x) {
  return x[0].make<Op>(x[0]);
}

template <typename Op>
Scalar toWhole(Scalars x) {
  return x[0].isFloat() ? unary<Op>(x) : x[0];
}

Scalar zeroWithSignOf(Scalar x) {
  Type bits = IntegerType::get(x.getContext(), x.getWidth());
  return where(x.make<arith::BitcastOp>(bits, x) < 0, -0.0, x.like(0));
}

/// Whether a division that truncated, and left `rest`, has to go one lower to round down.
Scalar roundedUp(Scalar rest, Scalar divisor) { return (rest != 0) & ((rest < 0) != (divisor < 0)); }

/// The divisors 0 and -1 can trap, so 1 stands in for them.
Scalar safeDivisor(Scalar b) { return where((b == 0) | (b == -1), 1, b); }

Scalar floorDivide(Scalars x) {
  Scalar a = x[0], b = x[1];
  if (!a.isFloat()) {
    Scalar safe = safeDivisor(b), quotient = a / safe;
    return where(b != safe, a * b, where(roundedUp(a % safe, b), quotient - 1, quotient));
  }
  // The floor of the rounded a / b can be one too high, so the remainder is taken off first.
  Scalar rest = a % b, multiple = (a - rest) / b;
  Scalar quotient = where(roundedUp(rest, b), multiple - 1, multiple);
  Scalar below = unary<math::FloorOp>(quotient);
  Scalar nearest = where(quotient - below > 0.5, below + 1, below);
  return where(b == 0, a / b, where(quotient == 0, zeroWithSignOf(a / b), nearest));
}

Scalar floorRemainder(Scalars x) {
  Scalar a = x[0], b = x[1];
  Scalar rest = a % (a.isFloat() ? b : safeDivisor(b));
  Scalar result = where(roundedUp(rest, b), rest + b, rest);
  return a.isFloat() ? where(rest == 0, zeroWithSignOf(b), result) : result;
}

Scalar power(Scalars x) {
  Scalar base = x[0], exponent = x[1];
  if (base.isFloat())
    return base.make<math::PowFOp>(base, exponent);
  Scalar result = base.make<math::IPowIOp>(base, where(exponent < 0, exponent & 1, exponent));
  return where((exponent < 0) & (magnitude(base) != 1), 0, result);
}

Scalar shiftLeft(Scalars x) { return where(~isBelow(x[1], x[0].getWidth()), 0, x[0] << x[1]); }

Scalar shiftRight(Scalars x) {
  return x[0] >> where(~isBelow(x[1], x[0].getWidth()), x[0].getWidth() - 1, x[1]);
}

Scalar multiplyAdd(Scalars x) {
  return x[0].isFloat() ? x[0].make<math::FmaOp>(x[0], x[1], x[2]) : x[0] * x[1] + x[2];
}

Scalar signum(Scalars x) { return where(x[0] > 0, 1, where(x[0] < 0, -1, magnitude(x[0]))); }

Scalar sigmoid(Scalars x) {
  Scalar small = unary<math::ExpOp>(-magnitude(x[0]));
  return where(x[0] >= 0, 1, small) / (small + 1);
}

/// Philox4x32-10, with each 32-bit word in the low half of an i64.
Scalar uniform(Scalars x) {
  constexpr int64_t kWord = 0xffffffff;
  auto high = [&](Scalar both) { return (both >> 32) & kWord; };
  Scalar seed = x[0], block = x[1] >> 2, which = x[1] & 3;
  std::array key = {seed & kWord, high(seed)};
  std::array words = {block & kWord, high(block), seed.like(0), seed.like(0)};
  for (int round = 0; round < 10; ++round) {
    Scalar first = words[0] * 0xD2511F53, second = words[2] * 0xCD9E8D57;
    words = {high(second) ^ words[1] ^ key[0], second & kWord, high(first) ^ words[3] ^ key[1],
             first & kWord};
    key = {(key[0] + 0x9E3779B9) & kWord, (key[1] + 0xBB67AE85) & kWord};
  }
  Scalar word =
      where(which < 2, where(which == 0, words[0], words[1]), where(which == 2, words[2], words[3]));
  return roundTo(word >> 8, seed.typeOf(f32)) * 0x1p-24;
}

} // namespace

ScalarFunction getFunction(StringRef name) {
  static const llvm::StringMap<ScalarFunction> functions = {
      {"add", [](Scalars x) { return x[0] + x[1]; }},
      {"subtract", [](Scalars x) { return x[0] - x[1]; }},
      {"multiply", [](Scalars x) { return x[0] * x[1]; }},
      {"divide", [](Scalars x) { return x[0] / x[1]; }},
      {"floor_divide", floorDivide},
      {"remainder", floorRemainder},
      {"power", power},
      {"negative", [](Scalars x) { return -x[0]; }},
      {"equal", [](Scalars x) { return x[0] == x[1]; }},
      {"not_equal", [](Scalars x) { return x[0] != x[1]; }},
      {"less", [](Scalars x) { return x[0] < x[1]; }},
      {"less_equal", [](Scalars x) { return x[0] <= x[1]; }},
      {"greater", [](Scalars x) { return x[0] > x[1]; }},
      {"greater_equal", [](Scalars x) { return x[0] >= x[1]; }},
      {"logical_and", [](Scalars x) { return x[0] & x[1]; }},
      {"logical_or", [](Scalars x) { return x[0] | x[1]; }},
      {"logical_not", [](Scalars x) { return ~x[0]; }},
      {"bitwise_and", [](Scalars x) { return x[0] & x[1]; }},
      {"bitwise_or", [](Scalars x) { return x[0] | x[1]; }},
      {"bitwise_xor", [](Scalars x) { return x[0] ^ x[1]; }},
      {"invert", [](Scalars x) { return ~x[0]; }},
      {"left_shift", shiftLeft},
      {"right_shift", shiftRight},
      {"fma", multiplyAdd},
      {"where", [](Scalars x) { return where(x[0], x[1], x[2]); }},
      {"min", [](Scalars x) { return minimum(x[0], x[1]); }},
      {"max", [](Scalars x) { return maximum(x[0], x[1]); }},
      {"abs", [](Scalars x) { return magnitude(x[0]); }},
      {"sign", signum},
      {"floor", toWhole<math::FloorOp>},
      {"ceil", toWhole<math::CeilOp>},
      {"round", toWhole<math::RoundEvenOp>},
      {"exp", unary<math::ExpOp>},
      {"exp2", unary<math::Exp2Op>},
      {"expm1", unary<math::ExpM1Op>},
      {"log", unary<math::LogOp>},
      {"log2", unary<math::Log2Op>},
      {"log1p", unary<math::Log1pOp>},
      {"sqrt", unary<math::SqrtOp>},
      // math.rsqrt can become a call of rsqrtf, which few C libraries have.
      {"rsqrt", [](Scalars x) { return x[0].like(1) / unary<math::SqrtOp>(x); }},
      {"sin", unary<math::SinOp>},
      {"cos", unary<math::CosOp>},
      {"tanh", unary<math::TanhOp>},
      {"erf", unary<math::ErfOp>},
      {"atan2", [](Scalars x) { return x[0].make<math::Atan2Op>(x[0], x[1]); }},
      {"sigmoid", sigmoid},
      {"isnan", [](Scalars x) { return isNaN(x[0]); }},
      {"isinf", [](Scalars x) { return magnitude(x[0]) == kInfinity; }},
      {"uniform", uniform},
  };
  return functions.at(name);
}

} // namespace mlir::opdsl
