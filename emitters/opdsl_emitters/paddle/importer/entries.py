"""The entries of one file. Their spans point into the YAML."""

import bisect
import math
import re

from attrs import evolve, frozen

from opdsl.api import (
    Annotation,
    AnnotationEntry,
    Constant,
    Op,
    Record,
    Reporter,
    Source,
    SourceError,
    Verbatim,
    did_you_mean,
    printable,
)
from opdsl.importing import Mapping, Node, Scalar, Sequence, limits, parse_yaml
from opdsl_emitters.paddle.annotation import ENTRY_KEYS
from opdsl_emitters.paddle.declaration import IDENTIFIER, Declaration
from opdsl_emitters.paddle.importer.forms import in_todays_form
from opdsl_emitters.paddle.importer.signatures import Signature, malformed
from opdsl_emitters.paddle.marks import MARK_KEYS, spell_marks
from opdsl_emitters.paddle.notation import tokens

_EXAMPLE = "an op file is a list of entries, each with `op`, `args` and `output`"
_COMMENT = re.compile(r"^[ \t]*+#+ ?(.*)", re.MULTILINE)
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,18})")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]*([eE][+-][0-9]+)?")


@frozen
class Entry:
    """One op of a YAML file."""

    op: Op
    """A declaration. The keys particular to Paddle, such as `kernel`, are in its `paddle` annotation."""
    comments: tuple[str, ...]
    """The comment lines above and inside the entry, other than those that became its doc comment."""


def read_entries(source: Source, reporter: Reporter) -> list[Entry]:
    """The entries that are well formed; the others are reported, as is a file of the wrong kind."""
    try:
        root = parse_yaml(source, repeats=reporter)
    except SourceError as error:
        reporter.add(*error.diagnostics)
        return []
    if root is None or (isinstance(root, Sequence) and not root.items):
        return []
    if not isinstance(root, Sequence) or not any(map(_has_signature, root.items)):
        reporter.error(root.span, "wrong-kind", "this is not one of Paddle's op files", _EXAMPLE)
        return []
    entries = []
    for node, (doc, comments) in zip(root.items, _comments(source, root), strict=True):
        try:
            entries.append(Entry(evolve(_op(node, reporter), doc=doc), comments))
        except SourceError as error:
            reporter.add(*error.diagnostics)
            if reporter.error_count >= limits.ERRORS:
                break
    return entries


def annotated(op: Op, keys: dict[str, Constant]) -> Op:
    """The op with these keys, and no others, as its annotation."""
    entries = tuple(AnnotationEntry(key, value, op.span) for key, value in keys.items())
    return evolve(op, annotations=(Annotation("paddle", entries, op.span),) if entries else ())


def _has_signature(node: Node) -> bool:
    return isinstance(node, Mapping) and (
        "args" in node.keys or "output" in node.keys or {"name", "inputs"} <= node.keys.keys()
    )


def _comments(source: Source, root: Sequence) -> list[tuple[str, tuple[str, ...]]]:
    """For each entry, the comment right above it, and the other comment lines that belong to it."""
    matches = list(_COMMENT.finditer(source.text))
    texts = {source.position(match.start())[0]: printable(match[1]).rstrip() for match in matches}
    indented = {source.position(match.start())[0] for match in matches if not match[0].startswith("#")}
    starts = [item.span.line for item in root.items]
    docs = []
    for start in starts:
        above = start
        while above - 1 in texts and above - 1 not in indented:
            above -= 1
        docs.append("\n".join(texts.pop(line) for line in range(above, start)))
    others: list[list[str]] = [[] for _ in starts]
    for line, text in texts.items():
        following = bisect.bisect(starts, line)
        others[max(following - 1, 0) if line in indented else min(following, len(starts) - 1)].append(text)
    return list(zip(docs, map(tuple, others), strict=True))


def _op(node: Node, reporter: Reporter) -> Op:
    if not isinstance(node, Mapping):
        raise malformed(node.span, "this is not an entry", _EXAMPLE)
    node = in_todays_form(node)
    kind = "backward_op" if "backward_op" in node.keys else "op"
    if kind == "backward_op" and "op" in node.keys:
        raise malformed(node.keys["op"].span, "an entry has `op` or `backward_op`, not both")
    name, args, output = (_text(node, key) for key in (kind, "args", "output"))
    if not IDENTIFIER.fullmatch(name.text):
        raise malformed(name.span, f"`{name.text[:60]}` cannot be the name of an op")
    signature = Signature(args, output)
    marks = {key: _text(node, key) for key in MARK_KEYS if key in node.keys}
    for key, text in marks.items():
        signature.mark(key, text)
    op = Op(name.text, "", (), tuple(signature.parameters), tuple(signature.results), (), None, (), name.span)

    read = {kind, "args", "output", *marks}
    carried = {key: _constant(value) for key, value in node.values.items() if key not in read}
    keys = {key: value for key, value in carried.items() if key in ENTRY_KEYS}
    if (kind == "backward_op") != ("forward" in keys):
        keys["backward_op"] = kind == "backward_op"
    records = {"other": {key: value for key, value in carried.items() if key not in ENTRY_KEYS}}
    for key in records["other"]:
        if hint := did_you_mean(key, MARK_KEYS + ENTRY_KEYS):
            reporter.warning(
                node.keys[key].span, "unknown-key", f"the key `{key}` is kept, but not read", hint
            )
    records |= {f"spelled_{what}": dict(texts) for what, texts in signature.spelled.items()}
    keys |= {key: Record(tuple(entries.items())) for key, entries in records.items() if entries}
    canonical = spell_marks(Declaration.of(annotated(op, keys)))
    if kept := [(k, mark.text) for k, mark in marks.items() if tokens(mark.text) != tokens(canonical[k])]:
        keys["spelled_marks"] = Record(tuple(kept))
    return annotated(op, keys)


def _text(entry: Mapping, key: str) -> Scalar:
    if (node := entry.values.get(key)) is None:
        first = next((key.span for key in entry.keys.values()), entry.span)
        raise malformed(first, f"this entry has no `{key}`", _EXAMPLE)
    if not isinstance(node, Scalar):
        raise malformed(node.span, f"`{key}` must be text")
    return node


def _constant(node: Node) -> Constant:
    """A value that opdsl has no constant for, such as null or a date, stays verbatim."""
    match node:
        case Mapping(_, _, values):
            return Record(tuple((key, _constant(value)) for key, value in values.items()))
        case Sequence(_, items):
            return tuple(map(_constant, items))
        case Scalar(_, text, "str"):
            return text
        case Scalar(_, "true" | "false" as text):
            return text == "true"
        case Scalar(_, text, "int") if _DECIMAL.fullmatch(text):
            return int(text)
        case Scalar(_, text, "float") if _FRACTION.fullmatch(text) and math.isfinite(float(text)):
            return float(text)
    return Verbatim(node.text)
