"""Reading `opdsl.yaml`."""

import os
from collections.abc import Collection
from pathlib import Path

from attrs import frozen

from opdsl import __version__
from opdsl.diagnostics import Reporter, Source, Span, did_you_mean, fault
from opdsl.host.config import BackendConfig, Config, Setting, user_path
from opdsl.host.options import split_list
from opdsl.yaml_nodes import Mapping, Node, Scalar, Sequence, parse_yaml

VERSION = "1"


def read_config(path: Path, *, checks_version: bool = True) -> Config:
    """Raises `SourceError` with every fault found."""
    source = Source.read(path)
    if (root := parse_yaml(source)) is None:
        raise fault(source.start, "empty-file", f"{path} is empty")
    reader = _Reader(path, Reporter(), checks_version)
    config = reader.config(root)
    reader.reporter.raise_errors()
    return config


@frozen
class _Reader:
    file: Path
    reporter: Reporter
    checks_version: bool

    def config(self, root: Node) -> Config:
        version = root.values.get("version") if isinstance(root, Mapping) else None
        if version and self.text(version) != VERSION:
            raise fault(version.span, "bad-config", f"this opdsl reads only version {VERSION} of this file")
        if isinstance(root, Mapping) and "requires" in root.values:
            self.require(root.values["requires"])  # First, since a later version may know more keys.
        keys = self.keyed(root, ("version", "requires", "inputs", "backends"))
        inputs = self.inputs(keys["inputs"]) if "inputs" in keys else {}
        return Config(
            self.file,
            tuple(self.input(name, span) for name, span in inputs.items()),
            {key.text: self.backend(key.span, node) for key, node in self.entries(keys.get("backends"))},
        )

    def require(self, node: Node) -> None:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        if not (text := self.text(node).strip()):
            raise fault(node.span, "bad-config", "`requires` is empty")
        try:
            wanted = SpecifierSet(f"=={text}" if text[0].isdigit() else text, prereleases=True)
        except InvalidSpecifier:
            raise fault(
                node.span, "bad-config", f"`{text}` is no range of versions", 'write it as ">=0.2, <0.3"'
            ) from None
        if self.checks_version and __version__ not in wanted:
            message = f"this project requires opdsl {wanted}, and this is opdsl {__version__}"
            raise fault(node.span, "wrong-version", message, "install such a version, or change `requires`")

    def inputs(self, node: Node) -> dict[str, Span]:
        if isinstance(node, Scalar) and "," in node.text and os.path.lexists(self.path(node.text)):
            return {node.text: node.span}
        return self.names(node)

    def path(self, name: str) -> Path:
        return self.file.parent / user_path(name)

    def input(self, name: str, span: Span) -> Path:
        if not os.path.lexists(path := self.path(name)):
            self.reporter.error(span, "unreadable-file", f"there is no file or folder {path}")
        return path

    def backend(self, span: Span, node: Node) -> BackendConfig:
        keys = self.keyed(node, ("output", "ops", "instances", "options"))
        listed = self.entries(keys.get("options"))
        options = {key.text: Setting(self.setting(value), key.span) for key, value in listed}
        if instances := keys.get("instances"):
            if "instances" in options:
                self.reporter.error(instances.span, "duplicate-name", "`instances` is under `options` too")
            options["instances"] = Setting(tuple(self.names(instances)), instances.span)
        return BackendConfig(
            span,
            self.path(self.text(keys["output"])) if "output" in keys else None,
            self.names(keys["ops"]) if "ops" in keys else None,
            options,
        )

    def keyed(self, node: Node, known: Collection[str]) -> dict[str, Node]:
        entries = self.entries(node)
        for key, _ in entries:
            if key.text not in known:
                hint = did_you_mean(key.text, known) or f"known: {', '.join(known)}"
                self.reporter.error(key.span, "unknown-key", f"unknown key `{key.text}`", hint)
        return {key.text: value for key, value in entries}

    def entries(self, node: Node | None) -> list[tuple[Scalar, Node]]:
        if isinstance(node, Mapping):
            return [(key, node.values[name]) for name, key in node.keys.items()]
        if node and not (isinstance(node, Scalar) and node.kind == "null"):
            self.reporter.error(node.span, "bad-config", "expected `key: value` pairs")
        return []

    def names(self, node: Node) -> dict[str, Span]:
        """A list that is not empty, with its brackets or without them."""
        if isinstance(node, Scalar) and (names := split_list(self.text(node))):
            return {name: node.locate(name) for name in names}
        items = node.items if isinstance(node, Sequence) else (node,)
        if not items:
            self.reporter.error(node.span, "bad-config", "this list is empty", "leave the key out to get all")
        return {self.text(item): item.span for item in items}

    def setting(self, node: Node) -> str | tuple[str, ...]:
        return tuple(map(self.text, node.items)) if isinstance(node, Sequence) else self.text(node)

    def text(self, node: Node) -> str:
        if isinstance(node, Scalar) and node.kind != "null" and "\0" not in node.text:
            return node.text
        self.reporter.error(node.span, "bad-config", "expected a word, a number or a string")
        return ""
