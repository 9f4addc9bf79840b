"""An op as Paddle sees it. Both Paddle back ends start here, so that their signatures agree."""

import re
from pathlib import PurePosixPath

from attrs import evolve, frozen

from opdsl.api import Constant, DType, Namer, Op, Parameter, Record, fault
from opdsl_emitters.paddle import notation

DEFAULT_FILE = "ops.yaml"
STRING_SUFFIX = "@StringTensor"
UNNAMED_RESULT = "out"
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SPELLED_NAME = re.compile(rf"(?:{IDENTIFIER.pattern}(?:@\w+)?)?", re.ASCII)


@frozen
class Declaration:
    """The `spelled_…` annotations hold only as long as they mean what the op declares."""

    op: Op
    name: str
    file: str
    arguments: tuple[Parameter, ...]
    """The tensors, then the attributes."""
    results: tuple[Parameter, ...]
    """With one for each `mut` tensor, which is how Paddle declares a write in place."""
    annotation: dict[str, Constant]

    @classmethod
    def of(cls, op: Op) -> "Declaration":
        annotation = op.annotation("paddle")
        name = str(annotation.get("name", op.name))
        if not IDENTIFIER.fullmatch(name):
            raise notation.UnsupportedError(f"its name in Paddle, `{name}`, is no identifier")
        namer = Namer(parameter.name for parameter in op.parameters + op.results)
        reused = {result.inplace for result in op.results}
        mutated = tuple(
            evolve(
                tensor,
                name=namer.fresh(f"{tensor.name}_out"),
                mutable=False,
                inplace=tensor.name,
                size=None if tensor.is_tensor else f"{tensor.name}.size()",
            )
            for tensor in op.inputs
            if tensor.mutable and tensor.name not in reused
        )
        if any(tensor.mutable for tensor in op.inputs) and not name.endswith("_"):
            name += "_"
        file = str(annotation.get("file", DEFAULT_FILE))
        return cls(op, name, file, op.inputs + op.attributes, mutated + op.results, annotation)

    @property
    def family(self) -> str | None:
        """Which of Paddle's other APIs the op belongs to; Paddle tells by the file that holds it."""
        word = PurePosixPath(self.file).stem.partition("_")[0]
        return word if word in ("sparse", "strings", "fused", "static") else None

    @property
    def is_backward(self) -> bool:
        return bool(self.annotation.get("backward_op", "forward" in self.annotation))

    def record(self, key: str) -> dict[str, Constant]:
        value = self.annotation.get(key, Record(()))
        if not isinstance(value, Record):
            entries = (e for a in self.op.annotations if a.backend == "paddle" for e in a.entries)
            span = next(entry.span for entry in entries if entry.key == key)
            raise fault(span, "bad-annotation", f"`{key}` of `@paddle` must be a record, {{key = value}}")
        return dict(value.entries)

    def spelled(self, key: str, name: str) -> str | None:
        text = self.record(f"spelled_{key}").get(name)
        return text if isinstance(text, str) else None

    def type_of(self, parameter: Parameter) -> str:
        canonical = notation.spell_type(parameter.declared_type)
        kept = self.spelled("types", parameter.name)
        return kept if kept and notation.TYPES.get(kept) == notation.TYPES[canonical] else canonical

    def default_of(self, parameter: Parameter) -> str | None:
        if parameter.default is None:
            return None
        declared = notation.nearest_type(parameter.declared_type)
        canonical = notation.spell_default(parameter.default, declared)
        kept = self.spelled("defaults", parameter.name)
        if kept and notation.spell_default(notation.read_default(kept, declared), declared) == canonical:
            return kept
        return canonical

    def label_of(self, parameter: Parameter) -> str:
        """Its name in the YAML: a result's may be empty, or end in the class of the tensor."""
        is_result = any(result is parameter for result in self.results)
        holds_strings = is_result and parameter.element is DType.STR
        kept = self.spelled("names", parameter.name)
        is_valid = kept is not None and _SPELLED_NAME.fullmatch(kept) and (kept or is_result)
        if kept is not None and is_valid and kept.endswith(STRING_SUFFIX) == holds_strings:
            return kept
        return parameter.name + STRING_SUFFIX * holds_strings


def name_in_marks(label: str) -> str:
    return label.partition("@")[0] or UNNAMED_RESULT
