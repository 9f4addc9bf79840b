#include <termios.h>  // For its macro `B0`.

#include "own_api.h"
#include "report.h"

namespace paddle::experimental {

Tensor texts(const std::string& plain, const std::string& nul, const std::vector<std::string>& many,
             const paddle::optional<std::string>& maybe) {
  std::vector<double> bytes;
  for (unsigned char byte : plain + '|' + nul + '|' + many.at(0) + '|' + many.at(1) + '|' + *maybe) {
    bytes.push_back(byte);
  }
  return of(bytes);
}

Tensor names(const Tensor&, int a, int b, int c, int d, int e, int f) {
  return of({1. * a, 1. * b, 1. * c, 1. * d, 1. * e, 1. * f});
}

Tensor numbers(const Tensor&, int early, const Scalar& required, int narrow, float half, int64_t least,
               size_t most, float bound, float third, const paddle::optional<std::vector<int>>& pair,
               const std::vector<double>& weights, const std::vector<float>& large,
               const std::vector<bool>& flags, const std::vector<phi::Scalar>& scalars, DataLayout order) {
  const bool exact = least == INT64_MIN && most == SIZE_MAX && weights == std::vector<double>{0.1, 2} &&
                     *pair == std::vector<int>{2, 7} && flags.at(0) && order == DataLayout::NHWC &&
                     large == std::vector<float>{0, 1e9f};
  return of({1. * early, required.to<double>(), 1. * narrow, half, bound, third, scalars.at(1).to<double>(),
             1. * exact}, DataType::FLOAT64);
}

void nothing() { std::cout << "nothing() = called" << std::endl; }

}  // namespace paddle::experimental

extern "C" void drive() {
  auto& m = in_phi_mode();
  const Tensor x = of({6, -2, 3});
  Tensor t = of({1, 2});
  paddle::optional<Tensor> absent;
  REPORT(m.full({2}, 7));
  REPORT((m.add_(t, of({10})), t));
  REPORT((m.fill_(t), t));
  REPORT((m.full_(t, {2}, 4), t));
  REPORT((m.sgd_(t, of({0.5}), of({2, 4}), absent), t));
  report("returns its input", [&] { return of({1. * (&m.add_(t, of({0})) == &t)}); });
  REPORT(std::get<0>(m.topk(x, 2)));
  REPORT(std::get<1>(m.topk(x, 2)));
  REPORT(m.concat({x, x}));
  REPORT(m.split(x, {1, 2}, 0).at(1));
  report("dropout", [&] { return m.dropout(paddle::experimental::reshape(x, {1, 3}), paddle::none); });
  REPORT(m.scale(x));
  REPORT(m.sparse_values(m.sparse_abs(m.sparse_to_sparse_coo(of({0, -2, 3}), 1))));
  REPORT(m.texts());
  REPORT(m.names(x, 1, 2, 3, 4, 5, 6));
  REPORT(m.numbers(x, 9, 1.5));
  m.nothing();
}
