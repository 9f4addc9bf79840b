"""The ops of the llm suite on rows that are no whole number of vectors."""

from benchmarks.suites import llm
from benchmarks.suites.case import Suite, shaped

_suite = Suite(*llm.SOURCES)
add, cases = _suite.add, _suite.cases

add("rms_norm of 4099", llm.rms_norm, 16384, shaped((..., 4099), (4099,)))
add("rms_norm of 127", llm.rms_norm, 500000, shaped((..., 127), (127,)))
add("layer_norm of 1500", llm.layer_norm, 32768, shaped((..., 1500), (1500,), (1500,)))
add("softmax of 50257", llm.softmax, 1024, shaped((..., 50257)))
add("sum rows of 4099", llm.sum_rows, 16384, shaped((..., 4099)), op="sum_rows")
add("sum rows of 197", llm.sum_rows, 262144, shaped((..., 197)), op="sum_rows")
add("sum columns of 4099", llm.sum_columns, 16384, shaped((..., 4099)), op="sum_columns")
