"""The `args` and `output` of an entry, and the keys that mark their items."""

import re

from attrs import evolve

from opdsl.api import (
    Instance,
    ListType,
    Namer,
    Parameter,
    SourceError,
    Span,
    Type,
    Verbatim,
    did_you_mean,
    fault,
)
from opdsl.importing import Scalar, limits, suits
from opdsl_emitters.paddle import notation
from opdsl_emitters.paddle.declaration import STRING_SUFFIX, name_in_marks
from opdsl_grammar import RESERVED

_NAME = r"[A-Za-z_]\w*+"
_ARGUMENT = re.compile(
    rf"(?P<type>[^\s=]++(?:\s*+\[\s*+\]|\s*+\(\s*+\w++\s*+\))?)\s*+(?P<name>{_NAME})\s*+(?:=\s*+(?P<default>.+))?",
    re.ASCII | re.DOTALL,
)
_RESULT = re.compile(
    rf"(?P<type>\w++(?:\s*+\[\s*+\])?)\s*+(?:\(\s*+(?P<name>{_NAME}(?:@\w++)?)\s*+\))?\s*+(?:\{{(?P<size>.*)\}})?",
    re.ASCII | re.DOTALL,
)
_MARKS = re.compile(rf"[\s(]*+{notation.MARK.pattern}(?:[\s)]*+,[\s(]*+{notation.MARK.pattern})*+[\s)]*+")
_MAX_CHARACTERS = 50_000


def malformed(span: Span, message: str, hint: str | None = None) -> SourceError:
    return fault(span, "bad-entry", message, hint)


class Signature:
    """Parameters and results, with the YAML's spellings where they are not the canonical ones."""

    def __init__(self, args: Scalar, output: Scalar) -> None:
        self.spelled: dict[str, dict[str, str]] = {"defaults": {}, "types": {}, "names": {}}
        self._namer = Namer(RESERVED)
        self._names_in_marks: dict[str, str] = {}
        inner = args.text.strip()
        if not (inner.startswith("(") and inner.endswith(")")):
            raise malformed(args.span, "`args` must be in parentheses", "as in `(Tensor x, int axis = 0)`")
        arguments = _items(args, inner[1:-1])
        outputs = [] if output.kind == "null" else _items(output, output.text)
        if len(arguments) + len(outputs) > limits.PARAMETERS:
            raise fault(
                args.span, "limit", f"this op has more than {limits.PARAMETERS} arguments and outputs"
            )
        self.parameters: list[Parameter] = []
        for item in arguments:
            self.parameters.append(self._argument(item, args.locate(item)))
        self.results = [self._result(item, output.locate(item)) for item in outputs]

    def mark(self, key: str, node: Scalar) -> None:
        _items(node, node.text)
        if node.kind == "null" or not _MARKS.fullmatch(node.text):
            raise malformed(node.span, f"`{key}` must list names, separated by commas")
        for item in {match[0]: match for match in notation.MARK.finditer(node.text)}.values():
            span = node.locate(item[0])
            if (key in ("inplace", "view")) != (item[2] is not None):
                form = "a name" if item[2] else "a pair, `(x -> out)`"
                raise malformed(span, f"an item of `{key}` is {form}")
            if item[2] is not None:
                self._pair(key, item[1], item[2], span)
            elif key == "intermediate":
                names = self._find(item[1], self.results, "output", span)
                self.results = [evolve(r, intermediate=True) if r.name in names else r for r in self.results]
            else:
                names = self._find(item[1], self.parameters + self.results, "argument or output", span)
                for listed in (self.parameters, self.results):
                    listed[:] = [evolve(p, optional=True) if p.name in names else p for p in listed]

    def _pair(self, key: str, source: str, target: str, span: Span) -> None:
        tensors = [parameter for parameter in self.parameters if parameter.holds_tensors]
        source = self._find(source, tensors, "tensor argument", span)[0]
        name = self._find(target, self.results, "output", span)[0]
        index, result = next((i, result) for i, result in enumerate(self.results) if result.name == name)
        if getattr(result, key) not in (None, source):
            raise malformed(span, f"`{key}` gives the output `{target}` two sources")
        self.results[index] = (
            evolve(result, inplace=source) if key == "inplace" else evolve(result, view=source)
        )

    def _find(self, name: str, among: list[Parameter], what: str, span: Span) -> list[str]:
        """Several outputs, and an argument too, may have one name in the YAML."""
        known = {parameter.name: self._names_in_marks[parameter.name] for parameter in among}
        if name not in known.values():
            raise fault(
                span, "unknown-name", f"there is no {what} `{name}`", did_you_mean(name, known.values())
            )
        return [ours for ours, theirs in known.items() if theirs == name]

    def _argument(self, item: str, span: Span) -> Parameter:
        if (match := _ARGUMENT.fullmatch(item)) is None:
            raise malformed(span, f"expected `type name` or `type name = default`, found `{item[:60]}`")
        if match["name"] in self._names_in_marks.values():
            raise fault(span, "duplicate-name", f"there are two arguments named `{match['name']}`")
        parameter = self._parameter(match["type"], match["name"], span)
        if parameter.holds_tensors and self.parameters and not self.parameters[-1].holds_tensors:
            raise malformed(span, "Paddle needs the tensors before the attributes")
        if (text := match["default"]) is None:
            return parameter
        if parameter.holds_tensors:
            raise fault(span, "bad-default", "a tensor has no default", "list it under `optional`")
        default = notation.read_default(text, parameter.type)
        if not suits(default, parameter.type, Instance()):
            default = Verbatim(text)
        if notation.tokens(notation.spell_default(default, parameter.type)) != notation.tokens(text):
            self.spelled["defaults"][parameter.name] = text
        return evolve(parameter, default=default)

    def _result(self, item: str, span: Span) -> Parameter:
        if (match := _RESULT.fullmatch(item)) is None:
            raise malformed(span, f"expected `Tensor(name)` or `Tensor[](name){{size}}`, found `{item[:60]}`")
        result = self._parameter(match["type"], match["name"] or "", span)
        if not result.holds_tensors:
            raise fault(span, "bad-type", f"an output is a `Tensor` or a `Tensor[]`, not `{match['type']}`")
        return evolve(result, size=match["size"])

    def _parameter(self, type_name: str, label: str, span: Span) -> Parameter:
        type_name = "".join(type_name.split())
        declared: Type | None = notation.TYPES.get(type_name)
        if declared is None:
            hint = did_you_mean(type_name[:60], notation.TYPES)
            raise fault(span, "unknown-type", f"unknown type `{type_name[:60]}`", hint)
        wanted = name_in_marks(label)
        name = self._namer.fresh(f"{wanted}_" if wanted in RESERVED else wanted)
        self._names_in_marks[name] = wanted
        if type_name != notation.spell_type(declared):
            self.spelled["types"][name] = type_name
        if label.removesuffix(STRING_SUFFIX) != name:
            self.spelled["names"][name] = label
        if label.endswith(STRING_SUFFIX) and declared in (notation.TENSOR, ListType(notation.TENSOR)):
            is_list = isinstance(declared, ListType)
            declared = ListType(notation.STRING_TENSOR) if is_list else notation.STRING_TENSOR
        return Parameter(name, declared, span)


def _items(node: Scalar, text: str) -> list[str]:
    if len(text) > _MAX_CHARACTERS:
        raise fault(node.span, "limit", f"this is longer than {_MAX_CHARACTERS} characters")
    if (items := notation.split_list(text)) is None:
        raise malformed(node.span, "the brackets or quotes here do not match")
    if "" in items:
        raise malformed(node.span, "there is a comma too many here")
    return items
