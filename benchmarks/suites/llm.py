"""The maps, norms and sums of a language model."""

from torch.nn import functional

from benchmarks.suites.case import EXAMPLES, F16, F32, FP8, HERE, Suite, rand, shaped

SOURCES = (HERE / "llm.opdsl", EXAMPLES / "binary.opdsl", EXAMPLES / "llm.opdsl")
N, K = 1024, 2048
FULL = (..., N, K)
_suite = Suite(*SOURCES)
add, cases = _suite.add, _suite.cases


def plus(x, y):
    return x + y


def silu_and_mul(x):
    gate, up = x.chunk(2, -1)
    return functional.silu(gate) * up


def bias_gelu(x, bias):
    return functional.gelu(x + bias, approximate="tanh")


def sum_rows(x):
    return x.sum(-1)


def sum_columns(x):
    return x.sum(0)


def rms_norm(x, weight):
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def add_rms_norm(x, residual, weight):
    total = x + residual
    return rms_norm(total, weight), total


def layer_norm(x, weight, bias):
    return functional.layer_norm(x, weight.shape, weight, bias, 1e-5)


def softmax(x):
    return x.softmax(-1)


def quantize_per_token(x):
    scale = x.abs().amax(-1, keepdim=True).float().clamp(min=1e-10) / 448
    return (x / scale).clamp(-448, 448).to(FP8), scale[..., 0]


def channels_last(n, c, h, w):
    return rand(n, h, w, c, dtype=F16).permute(0, 3, 1, 2)


def _add(name, make, rows=32):
    add(f"add {name}", plus, rows, make, tiny=1)


_add("contiguous f32", shaped(FULL, FULL, dtype=F32))
_add("contiguous", shaped(FULL, FULL))
_add("transposed", lambda m: (rand(m, N, K), rand(m, K, N).transpose(1, 2)))
_add("(1,n,k)", shaped(FULL, (1, N, K)))
_add("(m,1,k)", shaped(FULL, (..., 1, K)))
_add("(m,n,1)", shaped(FULL, (..., N, 1)))
_add("(n,1)", shaped(FULL, (N, 1)))
_add("(m,1,1)", shaped(FULL, (..., 1, 1)))
_add("(k)", shaped(FULL, (K,)))
_add("(k) odd width", shaped((..., N, K + 1), (K + 1,)))
_add("bf16+f32", lambda m: (rand(m, N, K), rand(m, N, K, dtype=F32)))
_add("unaligned", lambda m: (rand(m * N * K + 1)[1:], rand(m * N * K)))
_add("row slice", lambda m: (rand(m * N, 3 * K)[:, K : 2 * K], rand(m * N, K)))
_add("nchw+nhwc", lambda n: (rand(n, 256, 56, 56, dtype=F16), channels_last(n, 256, 56, 56)), 64)
add("silu_and_mul", silu_and_mul, 4096, shaped((..., 2 * 14336)))
add("bias_gelu", bias_gelu, 8192, shaped((..., 8192), (8192,)))
add("sum rows", sum_rows, 16384, shaped((..., 4096)), op="sum_rows")
add("sum columns", sum_columns, 16384, shaped((..., 4096)), op="sum_columns")
add("sum short rows", sum_rows, 1 << 21, shaped((..., 32)), op="sum_rows")
add(
    "sum all",
    lambda x: x.sum(),
    1 << 26,
    shaped((...,)),
    op="sum_all",
    precise_peer=lambda x: x.double().sum().to(x.dtype),
)
add("rms_norm", rms_norm, 16384, shaped((..., 4096), (4096,)))
add("rms_norm heads", rms_norm, 16384, shaped((..., 32, 128), (128,)))
add("add_rms_norm", add_rms_norm, 8192, shaped((..., 8192), (..., 8192), (8192,)))
add("layer_norm", layer_norm, 65536, shaped((..., 768), (768,), (768,)))
add("softmax", softmax, 16384, shaped((..., 4096)))
add("softmax vocabulary", softmax, 512, shaped((..., 128256)))
add("quantize_per_token", quantize_per_token, 8192, shaped((..., 7168)))
add("decode silu_and_mul", silu_and_mul, 16, shaped((..., 2 * 14336)))
add("decode add_rms_norm", add_rms_norm, 16, shaped((..., 8192), (..., 8192), (8192,)))
add("decode softmax vocabulary", softmax, 16, shaped((..., 128256), dtype=F32))
