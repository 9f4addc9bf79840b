"""Chooses the part of the suite that a back end claims, and runs it."""

import fnmatch
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve, field, frozen

from opdsl.api import Context, Emitter, Model, Op, SourceError
from opdsl.host import Plugin, load_plugin, run_backend
from opdsl.testing.conformance.topics import Topic, bodies, tables
from opdsl.testing.emitting import model_of
from opdsl.testing.kernels import check_kernel

if TYPE_CHECKING:
    from opdsl.verify.case import Case

Options = Mapping[str, object]

_FEW_ELEMENTS = 4096
_THINNING = 29
"""It is odd, so every 8-bit pattern is still met."""


@frozen(slots=False)
class Check:
    """An op of the suite, which has one instance, and its calls."""

    name: str
    source: str = field(repr=False)
    full: bool = field(repr=False)
    _edges: str | None = field(repr=False)

    def __str__(self) -> str:
        return self.name

    @functools.cached_property
    def model(self) -> Model:
        return model_of(self.source)

    @property
    def op(self) -> Op:
        return self.model.op(self.name)

    def run(
        self,
        function: Callable[..., Any],
        *,
        device: str | None = None,
        elements: int | None = None,
        errors: Mapping[str, float] | None = None,
        negative_strides: bool = True,
    ) -> int:
        """As `check_kernel`. With few `elements`, the long lists of edge values are thinned."""
        from opdsl.verify.trial import Failure, narrowed

        __tracebackhide__ = True
        if self._edges is None:
            return check_kernel(
                self.op,
                function,
                device=device,
                elements=elements,
                errors=errors,
                negative_strides=negative_strides,
                sample=not self.full,
            )
        cases = list(self._edge_cases(elements))
        for case in cases:
            failure: Failure | None = narrowed(case, function, device, errors or {})
            if failure:
                raise AssertionError(failure.describe("function", device))
        return len(cases)

    def cases(self, elements: int | None = None) -> Iterator["Case"]:
        """The calls of `run`, for a back end that compiles for each."""
        from opdsl.verify.trial import Trial

        if self._edges:
            return self._edge_cases(elements)
        trial = Trial(self.op, takes_negative_strides=False, sample=not self.full)
        return (case for _, case in trial.cases(self.op.instances(), elements))

    def _edge_cases(self, elements: int | None) -> Iterator["Case"]:
        from opdsl.testing.conformance.edges import EDGES
        from opdsl.verify.case import dense_case

        assert self._edges
        (instance,) = self.op.instances()
        dtypes = {tensor.name: instance.resolve(tensor.element) for tensor in self.op.inputs}
        step = _THINNING if elements and elements < _FEW_ELEMENTS else 1
        calls = EDGES[self._edges](dtypes, step)
        return (dense_case("edge values", self.op, instance, call) for call in calls)


def conformance_checks(
    backend: str | Emitter | None = None, *, full: bool = False, without: Iterable[str] = ()
) -> list[Check]:
    """The checks that need only what a back end declares, or all of them.

    The sample has every function, conversion and construct. A `full` run has more dtypes and more calls.
    `without` names checks or rows that the back end is known to refuse, by patterns such as "*_f64_power".
    """
    ops = _kept(without, *_row_model().ops, *_body_model().ops)
    claimed = {op.name for op in (ops if backend is None else _claimed(_plugin(backend), ops))}
    topics: list[Topic | None] = [table.topic(claimed.__contains__) for table in tables()]
    topics += [topic for topic in bodies() if topic.name in claimed]
    chosen = (topic for topic in topics if topic and (full or topic.in_sample))
    return [Check(topic.name, topic.source, full, topic.edges) for topic in chosen]


def check_tables(
    backend: str | Emitter,
    *,
    options: Options | Callable[[Op], Options] | None = None,
    without: Iterable[str] = (),
) -> int:
    """Emits an op for each function, reduction and conversion that a back end claims. Gives their number.

    Raises `AssertionError`, naming those that it skips or fails on. It compiles and runs nothing.
    `options` may be a function of the op, for a back end that must be told of each op's call.
    """
    __tracebackhide__ = True
    plugin = _plugin(backend)
    ops = _claimed(plugin, _kept(without, *_row_model().ops))

    def refusal(*some: Op) -> str | None:
        chosen = options(*some) if callable(options) else options
        try:
            run_backend(plugin, some, chosen, [op.name for op in some])
        except SourceError as error:
            return error.diagnostics[0].message
        return None

    if callable(options) or refusal(*ops):
        faults = [f"{op.name}: {reason}" for op in ops if (reason := refusal(op))]
        if faults or not callable(options):
            listed = faults or [str(refusal(*ops))]
            raise AssertionError("\n".join(["the back end claims what it cannot print", *listed]))
    return len(ops)


@functools.cache
def _row_model() -> Model:
    return model_of("".join(source for table in tables() for source in table.row_ops().values()))


@functools.cache
def _body_model() -> Model:
    return model_of("".join(topic.source for topic in bodies()))


def _kept(without: Iterable[str], *ops: Op) -> list[Op]:
    dropped = {name for pattern in without for name in fnmatch.filter((op.name for op in ops), pattern)}
    return [op for op in ops if op.name not in dropped]


def _plugin(backend: str | Emitter) -> Plugin:
    return load_plugin(backend) if isinstance(backend, str) else Plugin("test", "under test", backend)


def _claimed(plugin: Plugin, ops: Sequence[Op]) -> list[Op]:
    """The ops that the host would hand to it."""
    names: set[str] = set()

    def record(context: Context) -> None:
        names.update(op.name for op in context.ops)

    run_backend(evolve(plugin, emitter=evolve(plugin.emitter, emit=record, options=())), ops)
    return [op for op in ops if op.name in names]
