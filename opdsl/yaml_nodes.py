"""YAML as a tree with spans. It refuses what PyYAML lets through: equal keys, and input built to explode."""

import contextlib
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from attrs import define, frozen

from opdsl.diagnostics import Reporter, Source, SourceError, Span, fault

MAX_DEPTH = 32
MAX_VALUES = 300_000
"""In one file, with its aliases expanded. A long text counts as several."""
_CHARACTERS_PER_VALUE = 64
_TABBED_BLANK = re.compile(r"^ *+\t[ \t]*+(?=#|$)", re.MULTILINE)
_ODD_SPACE = re.compile(r"[\xa0\u1680\u2000-\u200b\u202f\u205f\u3000]")
_COMMENT_OR_ODD_SPACE = re.compile(rf"#.*|({_ODD_SPACE.pattern})")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_RESOLVER: Any = yaml.resolver.Resolver()


@frozen
class Scalar:
    """A word, a number or a string."""

    span: Span
    text: str
    kind: str
    """What YAML takes the text for: "str", "int", "float", "bool", "null" and so on."""

    def locate(self, part: str) -> Span:
        """The place of a part of the text; of all of it, if YAML folded or escaped that part."""
        start = self.span.source.text.find(part, self.span.start, self.span.end)
        return self.span if start < 0 else Span(self.span.source, start, start + len(part))


@frozen
class Sequence:
    """A list."""

    span: Span
    items: "tuple[Node, ...]"


@frozen
class Mapping:
    """`key: value` pairs."""

    span: Span
    keys: dict[str, Scalar]
    values: "dict[str, Node]"


Node = Scalar | Sequence | Mapping


def parse_yaml(source: Source, repeats: Reporter | None = None) -> Node | None:
    """Parses YAML into nodes with spans.

    None if the file holds nothing but comments. Raises `SourceError` at the first fault.

    With `repeats`, a key that stands twice is only a warning there, and its last value holds, as in PyYAML.
    """
    # YAML allows a tab on a blank line and before a comment, and PyYAML does not.
    text = _TABBED_BLANK.sub(lambda blank: " " * len(blank[0]), source.text)
    if span := _misplaced_space(source, text):
        character = f"U+{ord(span.text):04X} {unicodedata.name(span.text)}"
        raise fault(span, "syntax", f"YAML does not take {character} for a space", "type a plain space")
    try:
        return _Composer(source, yaml.parse(text, _LOADER), repeats).document()
    except yaml.MarkedYAMLError as error:
        span = _span(source, error.problem_mark, error.problem_mark)
        if "nesting depth" in str(error.problem):
            raise _too_deep(span) from None
        is_tab = source.line(span.line)[span.column - 1 :].startswith("\t")
        message = " ".join(filter(None, ["this is not YAML:", error.problem, error.context]))
        raise fault(span, "syntax", message, "YAML is indented with spaces" if is_tab else None) from None
    except yaml.reader.ReaderError:
        control = yaml.reader.Reader.NON_PRINTABLE.search(source.text)
        span = Span(source, *control.span()) if control else source.start
        raise fault(span, "syntax", f"this is not YAML: it holds the character {span.text!r}") from None


def read_list(path: Path) -> dict[str, Span]:
    """The strings that a file lists, each with the place where it first stands."""
    source = Source.read(path)
    root = parse_yaml(source)
    if root is None or (isinstance(root, Sequence) and not root.items):
        raise fault(source.start, "empty-file", f"{path} is empty: it lists no names")
    listed: dict[str, Span] = {}
    for item in root.items if isinstance(root, Sequence) else (root,):
        if item is root or not isinstance(item, Scalar):
            raise fault(item.span, "wrong-kind", "expected a list of names, with `- name` on each line")
        listed.setdefault(item.text, item.span)
    return listed


def _misplaced_space(source: Source, text: str) -> Span | None:
    """The first look-alike of a space outside the values and comments. YAML would blame a later line."""
    if not _ODD_SPACE.search(text):
        return None
    gaps, start = [], 0
    with contextlib.suppress(yaml.YAMLError):
        for token in yaml.scan(_ODD_SPACE.sub(" ", text), _LOADER):
            if isinstance(token, yaml.ScalarToken | yaml.StreamEndToken):
                scalar = _span(source, token.start_mark, token.end_mark)
                gaps.append((start, scalar.start))
                start = scalar.end
    found = (match for gap in gaps for match in _COMMENT_OR_ODD_SPACE.finditer(text, *gap) if match[1])
    return next((Span(source, *match.span()) for match in found), None)


def _too_deep(span: Span) -> SourceError:
    return fault(span, "limit", f"this nests more than {MAX_DEPTH} levels deep")


def _span(source: Source, start: Any, end: Any) -> Span:
    return Span(source, min(start.index, len(source.text)), min(end.index, len(source.text)))


@define
class _Anchored:
    node: Node
    values: int
    height: int


class _Composer:
    def __init__(self, source: Source, events: Iterator[Any], repeats: Reporter | None) -> None:
        self.repeats = repeats
        self.source = source
        self.events = events
        self.anchors: dict[str, _Anchored] = {}
        self.values = 0
        self.deepest = 0

    def document(self) -> Node | None:
        root = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                if root is not None:
                    span = _span(self.source, event.start_mark, event.end_mark)
                    raise fault(span, "syntax", "a second YAML document starts here, and only one is read")
                root = self.node(next(self.events), 0)
        return None if isinstance(root, Scalar) and root.kind == "null" else root

    def node(self, event: Any, depth: int) -> Node:
        span = _span(self.source, event.start_mark, event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            if (anchored := self.anchors.get(event.anchor or "")) is None:
                raise fault(span, "unknown-name", f"no complete value above has the anchor `{event.anchor}`")
            self.count(span, anchored.values, depth + anchored.height)
            return anchored.node
        if event.tag is not None:
            raise fault(span, "syntax", f"the YAML tag `{event.tag}` is not supported")
        before, outer_deepest, self.deepest = self.values, self.deepest, depth
        node = self.content(event, span, depth)
        if event.anchor is not None:
            self.anchors[event.anchor] = _Anchored(node, self.values - before, self.deepest - depth)
        self.deepest = max(self.deepest, outer_deepest)
        return node

    def content(self, event: Any, span: Span, depth: int) -> Node:
        if isinstance(event, yaml.ScalarEvent):
            self.count(span, 1 + len(event.value) // _CHARACTERS_PER_VALUE, depth)
            tag = _RESOLVER.resolve(yaml.ScalarNode, event.value, event.implicit)
            return Scalar(span, event.value, tag.rpartition(":")[2])
        self.count(span, 1, depth)
        children = []
        while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
            children.append(self.node(child, depth + 1))
        if isinstance(event, yaml.SequenceStartEvent):
            return Sequence(span, tuple(children))
        return _mapping(span, children, self.repeats)

    def count(self, span: Span, values: int, depth: int) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise _too_deep(span)
        if self.values > MAX_VALUES:
            raise fault(span, "limit", f"the file has more than {MAX_VALUES} values, with aliases expanded")


def _mapping(span: Span, children: list[Node], repeats: Reporter | None) -> Mapping:
    mapping = Mapping(span, {}, {})
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key, Scalar) or key.kind != "str":
            raise fault(key.span, "syntax", "a key must be text", "if it is meant as text, put it in quotes")
        if first := mapping.keys.get(key.text):
            message = f"the key `{key.text}` stands twice"
            if repeats is None:
                raise fault(key.span, "duplicate-name", message, f"the first is at {first.span}")
            repeats.warning(first.span, "duplicate-name", message, f"only the one at {key.span} is read")
        mapping.keys[key.text], mapping.values[key.text] = key, value
    return mapping
