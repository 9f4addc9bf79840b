"""Changes to the helpers and sets that other files can import."""

from collections.abc import Iterator

from opdsl.check.modules import Module
from opdsl.diagnostics import Reporter
from opdsl.diff.parameters import Change
from opdsl.diff.project import Project
from opdsl.syntax import tree


def report_library_changes(old: Project, new: Project, reporter: Reporter) -> None:
    """An error for a file that is imported, or has no other use. For any other, a warning."""
    for path, before in old.modules.items():
        is_library = path in old.imported or not any(isinstance(item, tree.Op) for item in before.file.items)
        if (after := new.modules.get(path)) is None:
            is_gone = new.folder is not None and not (new.folder / path).exists()
            if is_gone and is_library and (before.types or before.functions):
                message = f"{path} is moved or removed, with the helpers and sets that other files import"
                reporter.error(before.file.source.start, "breaking-change", message)
            continue
        for span, message in _changes(before, after):
            if is_library:
                reporter.error(span, "breaking-change", message)
            else:
                reporter.warning(
                    span, "breaking-change", message, "this matters if another project imports the file"
                )


def _changes(old: Module, new: Module) -> Iterator[Change]:
    for name, (helper, owner) in old.functions.items():
        if owner is not old:
            continue
        if name not in new.functions:
            yield helper.name.span, f"the helper `{name}` is removed or renamed"
        elif len((successor := new.functions[name][0]).parameters) != len(helper.parameters):
            counts = f"{len(successor.parameters)} arguments, and took {len(helper.parameters)}"
            yield successor.name.span, f"the helper `{name}` takes {counts}"
    for name, (members, owner) in old.types.items():
        if owner is not old:
            continue
        if name not in new.types:
            yield members.name.span, f"the set `{name}` is removed or renamed"
            continue
        kept = new.dtypes((new_name := new.types[name][0].name,))
        if lost := [dtype for dtype in old.dtypes((members.name,)) if dtype not in kept]:
            yield new_name.span, f"the set `{name}` loses {', '.join(lost)}"
