"""Chooses the part of the suite that a back end claims, and runs it."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from attrs import evolve, field, frozen

from opdsl.api import Context, Emitter, Model, Op, SourceError
from opdsl.host import load_plugin
from opdsl.testing.conformance.topics import Topic, bodies, tables
from opdsl.testing.emitting import model_of, run_emitter
from opdsl.testing.kernels import check_kernel

if TYPE_CHECKING:
    from opdsl.verify.case import Case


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
        """As `check_kernel`. `elements` does not shorten a list of edge values."""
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
        cases = list(self._edge_cases())
        for case in cases:
            failure: Failure | None = narrowed(case, function, device, errors or {})
            if failure:
                raise AssertionError(failure.describe("function", device))
        return len(cases)

    def cases(self, elements: int | None = None) -> Iterator["Case"]:
        """The calls of `run`, for a back end that compiles for each."""
        from opdsl.verify.trial import Trial

        if self._edges:
            return self._edge_cases()
        trial = Trial(self.op, takes_negative_strides=False, sample=not self.full)
        return (case for _, case in trial.cases(self.op.instances(), elements))

    def _edge_cases(self) -> Iterator["Case"]:
        from opdsl.testing.conformance.edges import EDGES
        from opdsl.verify.case import dense_case

        assert self._edges
        (instance,) = self.op.instances()
        dtypes = {tensor.name: instance.resolve(tensor.element) for tensor in self.op.inputs}
        return (dense_case("edge values", self.op, instance, call) for call in EDGES[self._edges](dtypes))


def conformance_checks(backend: str | Emitter | None = None, *, full: bool = False) -> list[Check]:
    """The checks that need only what a back end declares, or all of them.

    The sample has every function, conversion and construct. A `full` run has more dtypes and more calls.
    """
    written = list(bodies())
    sources = {topic.name: topic.source for topic in written} | _row_ops()
    claimed = set(sources) if backend is None else _claimed(_emitter(backend), sources.values())
    topics: list[Topic | None] = [table.topic(claimed.__contains__) for table in tables()]
    topics += [topic for topic in written if topic.name in claimed]
    chosen = (topic for topic in topics if topic and (full or topic.in_sample))
    return [Check(topic.name, topic.source, full, topic.edges) for topic in chosen]


def check_tables(backend: str | Emitter, *, options: Mapping[str, object] | None = None) -> int:
    """Emits an op for each function, reduction and conversion that a back end claims. Gives their number.

    Raises `AssertionError`, naming those that it skips or fails on. It compiles and runs nothing.
    """
    __tracebackhide__ = True
    sources = _row_ops()
    claimed = _claimed(_emitter(backend), sources.values())

    def refusal(names: list[str]) -> str | None:
        try:
            run_emitter(backend, "".join(sources[name] for name in names), options=options, only=names)
        except SourceError as error:
            return error.diagnostics[0].message
        return None

    if together := refusal(names := [name for name in sources if name in claimed]):
        alone = [f"{name}: {reason}" for name in names if (reason := refusal([name]))]
        raise AssertionError("\n".join(["the back end claims what it cannot print", *(alone or [together])]))
    return len(claimed)


def _row_ops() -> dict[str, str]:
    return {name: source for table in tables() for name, source in table.row_ops().items()}


def _emitter(backend: str | Emitter) -> Emitter:
    return load_plugin(backend).emitter if isinstance(backend, str) else backend


def _claimed(emitter: Emitter, sources: Iterable[str]) -> set[str]:
    """The names of the ops that the host would hand to it."""
    names: set[str] = set()

    def record(context: Context) -> None:
        names.update(op.name for op in context.ops)

    run_emitter(evolve(emitter, emit=record, options=()), "".join(sources))
    return names
