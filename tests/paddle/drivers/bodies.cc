#include "report.h"

extern "C" void drive() {
  auto& manager = in_phi_mode();
  Tensor x = of({6}), y = of({3});
  REPORT(manager.add(x, y));
  REPORT(x + 1);
  REPORT(manager.subtract(x, y));
  REPORT(manager.scale(x));
  REPORT(manager.scale_(x, 2));
  REPORT(x);
  REPORT(manager.halve_(x, y));
  REPORT(manager.add(of({1, 2}), of({1, 2, 3})));
}
