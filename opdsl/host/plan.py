"""What writing into an output folder would change, worked out before anything is touched."""

import functools
import operator
import os
from collections.abc import Iterable
from pathlib import Path

from attrs import define, evolve, field, frozen

from opdsl.api.emitter import OutputFile
from opdsl.diagnostics import Reporter
from opdsl.host.atomic import real_path, saved_meanwhile, scaffold_kept, writing
from opdsl.host.manifest import Entry, Manifest, digest, read_manifest
from opdsl.host.running import Emission
from opdsl.host.scope import Narrowing, Scope, belongs_to, changed_lists, left_out, mentioned

_NAMES_SHOWN = 5


@frozen
class Output:
    """What one back end made, and where it goes."""

    folder: Path
    emission: Emission
    scope: Scope = field(factory=Scope)
    narrowing: Narrowing = field(factory=Narrowing)


@define
class Plan:
    """The changes to one folder."""

    folder: Path
    before: Manifest
    after: Manifest
    writes: dict[Path, bytes] = field(factory=dict)
    removals: list[Path] = field(factory=list)
    interrupted: list[Path] = field(factory=list)
    """Files that a killed run was replacing."""
    seen: dict[Path, str | None] = field(factory=dict)
    """The digest that each file had when this was planned."""


def plan_outputs(outputs: Iterable[Output], reporter: Reporter, force: bool) -> list[Plan]:
    """One plan for each folder. Raises `SourceError` if anything is in the way.

    `force` gives up edits, plain files that opdsl did not write, and the ops that a run leaves out.
    """
    by_folder: dict[Path, list[Output]] = {}
    for output in outputs:
        by_folder.setdefault(real_path(output.folder), []).append(output)
    _check_overlap(by_folder, reporter)
    plans = [_Planner(group, reporter, force).plan() for group in by_folder.values()]
    reporter.raise_errors()
    return plans


def confirm_plans(plans: Iterable[Plan]) -> None:
    """Raises `SourceError` if a file to replace or remove has been saved since it was looked at."""
    for plan in plans:
        for path in (*plan.writes, *plan.removals):
            with writing(path):
                if _digest_of(path) not in (None, plan.seen.get(path)):
                    raise saved_meanwhile(path)


def _check_overlap(by_folder: dict[Path, list[Output]], reporter: Reporter) -> None:
    writers: dict[str, Output] = {}
    texts: dict[str, str] = {}
    for folder, outputs in by_folder.items():
        for output in outputs:
            for name, file in output.emission.files.items():
                first = writers.setdefault(key := f"{folder}/{name}", output)
                if texts.setdefault(key, file.text) != file.text:
                    _collision(
                        output.folder / name, first.emission.backend, output.emission.backend, reporter
                    )


def _collision(path: Path, first: str, second: str, reporter: Reporter) -> None:
    message = f"the {first} and {second} back ends both write {path}"
    reporter.error(None, "name-collision", message, "give each back end its own folder")


class _Planner:
    def __init__(self, outputs: list[Output], reporter: Reporter, force: bool) -> None:
        self.outputs = outputs
        self.reporter = reporter
        self.folder = outputs[0].folder
        self.root = real_path(self.folder)
        with writing(self.folder):
            before = read_manifest(self.folder)
        running = {output.emission.backend for output in outputs}
        self.others = {backend: files for backend, files in before.files.items() if backend not in running}
        self.result = Plan(self.folder, before, Manifest(dict(self.others), dict(before.scopes)))
        self.force = force
        self.inside: dict[Path, bool] = {}

    def plan(self) -> Plan:
        before, after = self.result.before.files, self.result.after.files
        for output in self.outputs:
            backend = output.emission.backend
            after[backend] = {}
            for name, file in output.emission.files.items():
                with writing(self.folder / name):
                    after[backend][name] = self.place(backend, name, file)
            with writing(self.folder):
                self.result.after.scopes[backend] = self.keep_the_rest(output)
        for name in sorted(set().union(*before.values()).difference(*after.values())):
            with writing(self.folder / name):
                self.retire(name)
        return self.result

    def keep_the_rest(self, output: Output) -> Scope:
        """Keeps what the command line leaves out, or else refuses the run. Gives the scope to record."""
        backend, run, narrowing = output.emission.backend, output.scope, output.narrowing
        recorded, after = self.result.before.files.get(backend, {}), self.result.after.files[backend]
        present = [name for name in recorded if (self.folder / name).is_file()]
        stale = [name for name in present if name not in after]
        replaced = [name for name in present if self.folder / name in self.result.writes]
        held = self.result.before.scopes.get(backend)
        if held is None:
            if narrowing.omits_inputs and (stale or replaced):
                self.narrows(output, "the ops of the other inputs")
            held = Scope(self.named_only_in(stale + replaced, output), run.lists)
        if rest := left_out(held, run, narrowing):
            if all(belongs_to(name, run.ops) for name in replaced):
                after |= {name: recorded[name] for name in stale}
                return evolve(run, ops={**rest, **run.ops})
            self.narrows(output, some_names(list(rest)))
        elif stale and (keys := changed_lists(held, run, narrowing)):
            self.narrows(output, f"what was emitted for another value of {some_names(keys)}")
        return run

    def named_only_in(self, names: list[str], output: Output) -> dict[str, str]:
        """For a manifest with no scope: the ops that `--op` passes over, and that these files show."""
        if not (ops := output.narrowing.ops):
            return {}
        old = ((self.folder / name).read_text("utf-8", "replace") for name in names)
        new = (file.text for file in output.emission.files.values())
        return {name: ops[name] for name in sorted(mentioned(ops, old) - mentioned(ops, new))}

    def narrows(self, output: Output, lost: str) -> None:
        if not self.force:
            message = f"this run would drop {lost} from the {output.emission.backend} output in {self.folder}"
            hint = "emit it all, choose another folder with -o, or pass --prune to drop it"
            self.reporter.error(None, "partial-run", message, hint)

    def place(self, backend: str, name: str, file: OutputFile) -> Entry:
        """Plans one file, and gives what to record for it."""
        path, content = self.folder / name, file.data
        wanted, recorded = digest(content), self.recorded(name)
        if len(recorded.digests) > 1:
            self.result.interrupted.append(path)
        if not self.is_inside(path):
            self.refuse(f"{path} is behind a link that leads out of {self.folder}")
        elif not os.path.lexists(path):
            self.create(path, content)
        elif (present := self.look_at(path)) == wanted and (
            isinstance(file.content, str) or path.read_bytes() == content  # A digest ignores line ends.
        ):
            pass
        elif present in recorded.digests:
            self.overwrite(backend, name, content)
        elif file.scaffold:
            if wanted not in recorded.digests:
                self.reporter.add(scaffold_kept(path))
            return Entry(recorded.digests, scaffold=True)
        elif recorded.scaffold:
            self.refuse(f"{path} is an edited scaffold, and a generated file would replace it")
        elif present is None or not (recorded.digests or self.force):
            self.refuse(f"{path} is in the way, and opdsl did not write it")
        else:
            self.discard_edit(path, "replace")
            self.overwrite(backend, name, content)
        return Entry(frozenset([wanted]), file.scaffold)

    def create(self, path: Path, content: bytes) -> None:
        nearest = next(filter(os.path.lexists, path.parents), path.parent)
        if not nearest.is_dir():
            self.refuse(f"{nearest} is in the way of a folder")
        self.result.writes[path] = content

    def overwrite(self, backend: str, name: str, content: bytes) -> None:
        path = self.folder / name
        for other in (other for other, files in self.others.items() if name in files):
            if name in self.result.before.files.get(backend, ()):
                message = f"{path} has changed, and the {other} back end writes it too"
                self.reporter.note(None, "out-of-date", message, f"emit {other} again")
            else:
                _collision(path, other, backend, self.reporter)
        self.result.writes[path] = content

    def retire(self, name: str) -> None:
        path = self.folder / name
        if not self.is_inside(path):
            return
        recorded, present = self.recorded(name), self.look_at(path)
        if not os.path.lexists(path) or present in recorded.digests:
            self.result.removals.append(path)
        elif recorded.scaffold or present is None:
            self.reporter.warning(None, "output-edited", f"{path} is stale, but is kept since it was edited")
        else:
            self.discard_edit(path, "remove")
            self.result.removals.append(path)

    def discard_edit(self, path: Path, verb: str) -> None:
        if not self.force:
            hint = "move the edit into the source; then delete the file, or pass --force"
            self.reporter.error(
                None, "output-edited", f"{path} was edited, and this run would {verb} it", hint
            )

    def look_at(self, path: Path) -> str | None:
        return self.result.seen.setdefault(path, _digest_of(path))

    def refuse(self, message: str) -> None:
        self.reporter.error(None, "file-in-the-way", message, "move it, or choose another folder")

    def recorded(self, name: str) -> Entry:
        entries = (files[name] for files in self.result.before.files.values() if name in files)
        return functools.reduce(operator.or_, entries, Entry())

    def is_inside(self, path: Path) -> bool:
        if path.parent not in self.inside:
            self.inside[path.parent] = real_path(path.parent).is_relative_to(self.root)
        return self.inside[path.parent]


def _digest_of(path: Path) -> str | None:
    """None for a link or a folder, neither of which opdsl writes."""
    return digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else None


def some_names(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(f"`{name}`" for name in names[:_NAMES_SHOWN]) + more
