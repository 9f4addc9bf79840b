td/phi_base.td \
td/phi_cpu_kernels.td \
generated/paddle_yaml/ops.yaml \
generated/ck_tile/declared/declared_api.cpp \
generated/ck_tile/declared/declared_api.hpp \
generated/ck_tile/declared/include/ck_tile/ops/declared.hpp \
generated/ck_tile/declared/include/ck_tile/ops/declared/kernel/declared_kernel.hpp \
generated/ck_tile/declared/include/ck_tile/ops/declared/pipeline/declared_pipeline.hpp \
generated/ck_tile/declared/include/ck_tile/ops/declared/pipeline/declared_policy.hpp \
generated/ck_tile/declared/include/ck_tile/ops/declared/pipeline/declared_problem.hpp: \
  ops/scale.opdsl \
  extra.opdsl \
  opdsl.yaml
