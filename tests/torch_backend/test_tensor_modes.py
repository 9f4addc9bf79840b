"""What PyTorch keeps beside a call's values: autocast, lazy views, memory formats and traced attributes."""

import math

import pytest
import torch
from torch._subclasses import FakeTensorMode

from tests.torch_backend.calls import INDUCTOR, assert_close, outcome
from tests.torch_backend.targets import built_for


@pytest.fixture
def new(device):
    torch.manual_seed(0)
    torch.compiler.reset()
    return lambda *shape, dtype=torch.float32: torch.randn(shape).to(device, dtype)


def compiled(function, backend, **options):
    options |= {"options": INDUCTOR} if backend == "inductor" else {}
    return torch.compile(function, backend=backend, fullgraph=True, **options) if backend else function


def signed(tensor):
    return [(value, math.copysign(1, value)) for value in tensor.tolist()]


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_each_compiled_call_has_its_own_attribute(package, new, backend, dynamic):
    def block(x, by):
        return package.times(x, by), package.scale(x, by), package.times(x, by * 2), package.times(x + by, by)

    function, x = compiled(block, backend, dynamic=dynamic), new(3)
    for by in (0.5, 1.5, 2.5, 0.5):
        assert_close(function(x, by), [x * by, x * by, x * by * 2, (x + by) * by])


def test_each_compiled_call_of_a_built_op_has_its_own_attribute(device, new):
    ops, x = built_for(device), new(3)
    function = torch.compile(lambda x, by: ops.times(x + 1, by), backend="aot_eager")
    for by in (0.5, 1.5, 2.5, 3.5):
        assert_close([function(x, by)], [(x + 1) * by])


@pytest.mark.parametrize("backend", [None, "inductor"])
def test_a_zero_keeps_its_sign(package, ops, new, backend):
    def block(x):
        return torch.cat([package.times(x, -0.0), ops.times(x, -0.0), package.times(x, 0.0), ops.times(x)])

    assert signed(compiled(block, backend)(new(1).abs())) == [(0, -1), (0, -1), (0, 1), (0, 1)]


def test_none_is_no_attribute(package, ops, device, new):
    x, built = new(3), built_for(device)
    built.times(x)
    for function in (package.times, ops.times, built.times):
        with pytest.raises(TypeError, match="times: `twice`"):
            function(x, 1, None)
    for function in (package.times, built.times):
        with pytest.raises(TypeError, match="times: `by`"):
            function(x, None)
    with pytest.raises(TypeError, match=r"lambda_?: `NoneType_?`"):
        ops.lambda_(x, x, NoneType_=None)
    with FakeTensorMode(), pytest.raises(TypeError, match="times: `twice`"):
        ops.times(torch.empty(3, device=device), 1, None)


LAZY_VIEWS = {
    "negated": lambda x: x._neg_view(),
    "conjugated": lambda x: torch.complex(x, x).conj().imag,
    "zero": lambda x: torch._efficientzerotensor(x.shape, device=x.device),
}


@pytest.mark.parametrize("lazy", LAZY_VIEWS.values(), ids=LAZY_VIEWS)
def test_a_lazy_view_is_read_right_or_refused_with_nothing_written(package, device, new, lazy):
    x, weight, total, out, built = new(2, 3), new(3), new(2, 3), new(2, 3), built_for(device)
    view = lazy(new(2, 3))
    product, before = view.clone() * weight, total.clone()
    assert_close([package.weigh(view, weight, total), total], [product, before + product])

    built.weigh(x, weight, total, out=out)
    before = [each.clone() for each in (view, total, out)]
    for function in (package.weigh, built.weigh):
        for written in ({"total": view, "out": out}, {"total": total, "out": view}):
            with pytest.raises((ValueError, RuntimeError), match=r"negated view|plain strided|immutable"):
                function(x, weight, **written)
    with pytest.raises(ValueError, match="`x` must be a plain strided tensor"):
        built.weigh(view, weight, total, out=out)
    assert_close([view.clone(), total, out], before, tolerance=0)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_negated_views_in_a_compiled_function(package, new, backend):
    x, weight = new(2, 3), new(3)
    read = compiled(lambda x: package.weigh(x._neg_view(), weight), backend)
    assert_close([read(x)], [-x * weight])
    with pytest.raises(RuntimeError, match="`total` is written, but is a negated view"):
        compiled(lambda x, total: package.weigh(x, weight, total._neg_view()), backend)(x, new(2, 3))


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_writes_to_inputs_that_start_within_their_storage(package, new, backend, dynamic):
    def block(x, weight, first, second, third):
        package.weigh(x, weight, second, out=first)
        package.weigh(x, weight, third[1:3])
        return first + second

    x, weight, cache, spare = new(2, 4), new(4), new(2, 2, 4), new(5, 4)
    wanted, wanted_spare = cache.clone(), spare.clone()
    total = block(x, weight, *wanted, wanted_spare[1:])
    found = compiled(block, backend, dynamic=dynamic)(x, weight, *cache, spare[1:])
    assert_close([found, cache, spare], [total, wanted, wanted_spare])


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_autocast_widens_inputs_unless_a_written_tensor_is_narrow(package, device, new, backend):
    def block(x, weight, narrow, wide, out):
        with torch.autocast(device, torch.bfloat16):
            return (
                package.weigh(x, weight),
                package.weigh(x, weight, narrow),
                package.weigh(x, weight, wide),
                package.weigh(x, weight, out=out),
                package.weigh(x, x[0]),
            )

    x, narrow, out = (new(2, 3, dtype=torch.bfloat16) for _ in range(3))
    weight, wide = new(3), new(2, 3)
    exact, rounded = x * weight, x.float() * weight.bfloat16()
    results = [exact, rounded.bfloat16(), exact, rounded.bfloat16(), x * x[0]]
    after = [x, weight, (narrow + rounded).bfloat16(), wide + exact, rounded.bfloat16()]
    assert_close(outcome(compiled(block, backend), [x, weight, narrow, wide, out]), results + after)


def test_autocast_converts_no_written_tensor_and_no_f64(package, device, new):
    x, residual = new(2, 3, dtype=torch.bfloat16), new(2, 3)
    with torch.autocast(device, torch.bfloat16):
        with pytest.raises(TypeError, match="`x` is bf16"):
            package.add_rms_norm(x, residual, new(3))
        with pytest.raises(TypeError, match="`weight` is f64"):
            package.weigh(residual, new(3, dtype=torch.float64))
        assert package.weigh(x, torch.nn.Parameter(new(3))).requires_grad
    with pytest.raises(TypeError, match="`weight` is f32"):
        package.weigh(x, new(3))


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


OPERANDS = {
    "channels last": lambda new: (channels_last(new(2, 3, 4, 5)), new(3, 1, 1)),
    "the second": lambda new: (new(3, 1, 1), channels_last(new(2, 3, 4, 5))),
    "the first of two": lambda new: (new(2, 3, 4, 5), channels_last(new(2, 3, 4, 5))),
    "after an expanded one": lambda new: (new().expand(2, 3, 4, 5), channels_last(new(2, 3, 4, 5))),
    "with gaps": lambda new: (new(4, 6, 8).permute(2, 0, 1)[::2, 1:], new()),
    "row-major with gaps": lambda new: (new(4, 6, 8)[:, ::2, 1:], new()),
    "narrower": lambda new: (new(3, 4, dtype=torch.bfloat16).T, new(3)),
}


@pytest.mark.parametrize("operands", OPERANDS.values(), ids=OPERANDS)
def test_a_pointwise_result_is_laid_out_as_pytorchs(package, device, new, operands):
    x, y = operands(new)
    out = package.add(x, y)
    assert_close([out], [x + y])
    assert out.stride() == (x + y).stride()
    with FakeTensorMode() as mode:
        assert package.add(mode.from_tensor(x), mode.from_tensor(y)).stride() == out.stride()
    built = built_for(device)
    assert built.add(x, y).is_contiguous()
    assert built.add(x, y).is_contiguous()


def test_inductor_follows_the_layout_at_every_size(package, new):
    function = compiled(lambda x: (package.times(x + 1, 2) + 1, package.softmax(x)), "inductor", dynamic=True)
    for shape in [(2, 3, 4, 5), (6, 7, 8, 9)]:
        x = channels_last(new(*shape))
        pointwise, reduced = function(x)
        assert_close([pointwise, reduced], [x * 2 + 3, x.softmax(-1)])
        assert pointwise.stride() == x.stride()
        assert reduced.is_contiguous()
