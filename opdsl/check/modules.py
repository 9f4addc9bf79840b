"""Files and their imports: which types and functions each one sees."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from attrs import define, field

from opdsl import limits
from opdsl.check.faults import AlreadyReportedError, defined_twice, reporting
from opdsl.diagnostics import Reporter, Source, SourceError, Span, did_you_mean, fault
from opdsl.model import DType
from opdsl.syntax import parse, require_text, tree

DTYPES = {dtype.value: dtype for dtype in DType if not dtype.is_packed}
PACKED_DTYPES = {dtype.value: dtype for dtype in DType if dtype.is_packed}
"""Only expressions know these, and a set of the same name hides one."""
_Item = TypeVar("_Item", tree.TypeSet, tree.Fn)
_UNKNOWN_CODES = {"name": "unknown-name", "type": "unknown-type", "function": "unknown-function"}
_FOREIGN_NAMES = {
    "function": {
        "pow": "a ** b",
        "maximum": "max",
        "minimum": "min",
        "clip": "clamp",
        "relu": "max(v, 0)",
        "arctan2": "atan2",
        "arange": "index(d)",
        "bitcast": "from_bits(to_bits(v, A), B)",
        "topk": "v[d = argtopk(v, d, k)]",
        "sort": "v[d = argtopk(v, d, d)]",
        "argsort": "argtopk(v, d, d)",
        "gather": "v[d = positions]",
        "scatter": "out[d = positions] = v",
        "scatter_add": "out[d = positions] += v",
        "rand": "uniform(seed, counter)",
        "random": "uniform(seed, counter)",
        "stop_gradient": "detach",
    },
    "type": {
        "half": "f16",
        "bfloat16": "bf16",
        "float": "f32",
        "double": "f64",
        "int": "i32",
        "long": "i64",
        "uint8": "u8",
        "Tensor": "f32[...]",
    },
}
"""Our spellings for those of PyTorch, NumPy and C++."""
_IN_NN = ("silu", "gelu", "gelu_tanh", "softmax", "log_softmax", "log_sigmoid")
_LIBRARY = Path(__file__).with_name("library")


@define(eq=False)
class Module:
    """A file, with the sets and helpers that it sees."""

    file: tree.File
    types: dict[str, tuple[tree.TypeSet, "Module"]] = field(factory=dict)
    functions: dict[str, tuple[tree.Fn, "Module"]] = field(factory=dict)
    """Both hold the imported items too, each with the module that defines it."""
    rivals: dict[tuple[type, str], tree.Name] = field(factory=dict)
    """By kind of item and name, a second definition that another import brings."""
    broken: set[str] = field(factory=set)
    may_lack_names: bool = False
    resolved: dict[str, tuple[DType, ...]] = field(factory=dict)
    """The dtypes of its own sets; none for a set that has a fault."""

    @property
    def is_shipped(self) -> bool:
        """Whether it comes with opdsl."""
        return Path(self.file.source.path).parent == _LIBRARY

    def helper(self, name: tree.Name) -> tuple[tree.Fn, "Module"]:
        """One of `functions`, at a use."""
        self._require_one(self.functions[name.text][0], name)
        return self.functions[name.text]

    def _require_one(self, item: tree.TypeSet | tree.Fn, use: tree.Name) -> None:
        if rival := self.rivals.get((type(item), use.text)):
            message = f"two imports define `{use.text}`: at {item.name.span}, and at {rival.span}"
            raise fault(use.span, "ambiguous-name", message, "define it in this file, which hides both")

    def defines(self, function: str) -> bool:
        """Whether a helper hides the built-in function of that name."""
        return function in self.functions or function in self.broken

    def unknown(
        self, name: tree.Name, kind: str, known: list[str], advice: str | None = None
    ) -> SourceError | AlreadyReportedError:
        """`kind` is name, type or function. The advice is for when no known name is close."""
        if self.may_lack_names or name.text in self.broken:
            return AlreadyReportedError()
        if kind == "type" and name.text in PACKED_DTYPES:
            reading = f"declare `u8`, and read it with `from_bits(…, {name.text})`"
            return fault(name.span, "bad-type", f"no parameter holds {name.text}", reading)
        ours = _FOREIGN_NAMES.get(kind, {}).get(name.text)
        if kind == "function" and name.text in _IN_NN:
            advice, known = 'it comes with `import "opdsl:nn"`', []
        hint = f"write `{ours}`" if ours else did_you_mean(name.text, known) or advice
        return fault(name.span, _UNKNOWN_CODES[kind], f"unknown {kind} `{name.text}`", hint)

    def dtypes(
        self, members: tuple[tree.Name, ...], inside: tuple[tree.TypeSet, ...] = ()
    ) -> tuple[DType, ...]:
        """The dtypes of a union of dtypes and sets, each once, in the order written."""
        return tuple(dict.fromkeys(dtype for name in members for dtype in self._member(name, inside)))

    def _member(self, name: tree.Name, inside: tuple[tree.TypeSet, ...]) -> tuple[DType, ...]:
        if name.text in DTYPES:
            return (DTYPES[name.text],)
        if name.text not in self.types:
            raise self.unknown(name, "type", [*DTYPES, *self.types])
        item, owner = self.types[name.text]
        self._require_one(item, name)
        if any(item is outer for outer in inside):
            raise fault(name.span, "recursion", f"the set `{name.text}` contains itself")
        if name.text not in owner.resolved:
            if len(inside) >= limits.NESTING:
                raise fault(name.span, "limit", f"sets nest more than {limits.NESTING} levels deep")
            owner.resolved[name.text] = ()
            owner.resolved[name.text] = owner.dtypes(item.members, (*inside, item))
        if not owner.resolved[name.text]:
            raise AlreadyReportedError
        return owner.resolved[name.text]

    def dtype(self, name: tree.Name) -> DType:
        """A dtype, or the one member of a set."""
        first, *others = self.dtypes((name,))
        if others:
            hint = f"declare a type parameter, `<T: {name.text}>`, and use `T`"
            raise fault(name.span, "bad-type", f"`{name.text}` is a set of dtypes, not one dtype", hint)
        return first


class Files:
    """The disk, but for the `texts` that stand in for some of its files."""

    def __init__(self, texts: Mapping[Path, str] | None = None) -> None:
        self.texts = {os.path.realpath(path): text for path, text in (texts or {}).items()}

    def read(self, path: Path, named_at: Span | None) -> Source:
        text = self.texts.get(os.path.realpath(path))
        return Source.read(path, named_at) if text is None else Source(str(path), text)


class Loader:
    """Reads each file once."""

    def __init__(self, reporter: Reporter, files: Files) -> None:
        self.reporter = reporter
        self.files = files
        self.modules: dict[str, Module] = {}
        self.importing: dict[str, Path] = {}

    def load(self, path: Path, named_at: Span | None = None) -> Module:
        if "\0" in str(path):
            raise fault(named_at, "unreadable-file", "a path cannot hold a NUL character")
        key = os.path.realpath(path)
        if key in self.importing:
            cycle = [*list(self.importing.values())[list(self.importing).index(key) :], path]
            raise fault(named_at, "import-cycle", f"import cycle: {' imports '.join(map(str, cycle))}")
        if key not in self.modules:
            if len(self.importing) > limits.NESTING:
                raise fault(named_at, "limit", f"imports nest more than {limits.NESTING} levels deep")
            source = self.files.read(path, named_at)
            require_text(source)
            file = self.parse(source)
            self.importing[key] = path
            self.modules[key] = self.link(file, path)
            del self.importing[key]
        return self.modules[key]

    def parse(self, source: Source) -> tree.File:
        return parse(source, self.reporter)

    def link(self, file: tree.File, path: Path) -> Module:
        """Its own items come first, so that they hide those of its imports."""
        module = Module(file, broken=set(file.broken), may_lack_names=file.may_lack_names)
        for item in file.items:
            if isinstance(item, tree.TypeSet | tree.Fn):
                with reporting(self.reporter):
                    _define(module, item)
        own = {*module.types, *module.functions}
        for item in file.items:
            if isinstance(item, tree.Import):
                with reporting(self.reporter) as outcome:
                    imported = self.load(_imported_path(item, path), item.path.span)
                    _bring(module, module.types, imported, imported.types)
                    _bring(module, module.functions, imported, imported.functions)
                    module.broken |= imported.broken - own
                    module.may_lack_names |= imported.may_lack_names
                module.may_lack_names |= outcome.failed
        return module


def _imported_path(item: tree.Import, importer: Path) -> Path:
    if not (name := str(item.path.value)).startswith("opdsl:"):
        return importer.parent / name
    shipped = {f"opdsl:{path.stem}": path for path in sorted(_LIBRARY.glob("*.opdsl"))}
    if name not in shipped:
        hint = f"it has {', '.join(f'`{each}`' for each in shipped)}"
        raise fault(item.path.span, "unreadable-file", f"opdsl ships no library `{name}`", hint)
    return shipped[name]


def _define(module: Module, item: tree.TypeSet | tree.Fn) -> None:
    name = item.name
    if isinstance(item, tree.Fn):
        first: tree.TypeSet | tree.Fn = module.functions.setdefault(name.text, (item, module))[0]
    elif name.text in DTYPES:
        raise fault(name.span, "duplicate-name", f"`{name.text}` is a built-in dtype")
    else:
        first = module.types.setdefault(name.text, (item, module))[0]
    if first is not item:
        raise defined_twice(name, first.name.span)


def _bring(
    module: Module,
    known: dict[str, tuple[_Item, Module]],
    source: Module,
    items: Mapping[str, tuple[_Item, Module]],
) -> None:
    for name, (item, owner) in items.items():
        first, first_owner = known.setdefault(name, (item, owner))
        rival = source.rivals.get((type(item), name)) if first is item else item.name
        if rival and first_owner is not module:
            module.rivals.setdefault((type(item), name), rival)
