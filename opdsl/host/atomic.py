"""Replacing files so that each is whole at every moment."""

import contextlib
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from opdsl.api.emitter import OutputFile
from opdsl.diagnostics import Diagnostic, Severity, SourceError, fault


def read_present(path: Path) -> bytes | None:
    """What a file that is about to be replaced holds, if it exists."""
    with writing(path):
        if path.exists() and not path.is_file():
            raise fault(None, "unwritable-file", f"cannot write {path}: it is not a regular file")
        return path.read_bytes() if path.exists() else None


def edit_file(path: Path, text: str, confirm: Callable[[], None]) -> None:
    """Gives a person's file new text, and keeps its owner and links. `confirm` is as for `replace_all`."""
    read_present(path)
    path, content = real_path(path), text.encode()
    with locked([path.parent]), _drafted({path: content}), writing(path):
        old, draft = path.stat(), _draft_of(path).stat()
        confirm()
        if old.st_nlink == 1 and (old.st_uid, old.st_gid) == (draft.st_uid, draft.st_gid):
            _draft_of(path).replace(path)
        else:
            # No other file can take this one's place. The draft has shown that there is room.
            with path.open("r+b") as file:
                file.write(content)
                file.truncate()
            _draft_of(path).unlink()


def replace_files(files: Mapping[Path, OutputFile]) -> tuple[Diagnostic, ...]:
    """Writes files atomically.

    Writes those that differ, through any link, with no manifest. Gives a note for each scaffold kept.

    With no record of what was written before, every scaffold that exists and differs counts as edited.
    """
    changed: dict[Path, bytes] = {}
    notes = []
    for path, file in files.items():
        content = file.data
        present = read_present(path)
        if present is not None and present != content and file.scaffold:
            notes.append(scaffold_kept(path))
        elif present != content:
            changed[real_path(path)] = content
    with locked(path.parent for path in changed):
        replace_all(changed)
    return tuple(notes)


def scaffold_kept(path: Path) -> Diagnostic:
    message = f"{path} is kept, since it differs from the scaffold that opdsl would write"
    return Diagnostic(Severity.NOTE, "scaffold-kept", message, hint="delete it to get a new one")


def real_path(path: Path) -> Path:
    """Resolves a path.

    Unlike `Path.resolve`, leaves a loop of links for the next file operation to report.
    """
    return Path(os.path.realpath(path))


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise fault(None, "unwritable-file", f"cannot write {path}: {reason}") from error


@contextlib.contextmanager
def locked(folders: Iterable[Path]) -> Iterator[None]:
    """Makes the folders, and keeps other runs out of them. One order for all rules out a deadlock."""
    with contextlib.ExitStack() as stack:
        for folder in sorted(set(map(real_path, set(folders)))):
            with writing(folder):
                if not folder.exists():
                    folder.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _draft_of(path: Path) -> Path:
    """The same name on every run, so that the next one clears what a killed one left."""
    return path.with_name(f".opdsl-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.tmp")


def replace_all(contents: Mapping[Path, bytes], confirm: Callable[[], None] = lambda: None) -> None:
    """Drafts all files before it replaces one, so a full disk changes none. Needs the folders' locks.

    An editor takes no lock, so `confirm` gets the last moment to raise if a file was saved meanwhile.
    """
    with _drafted(contents):
        confirm()
        for path in contents:
            with writing(path):
                _draft_of(path).replace(path)


def saved_meanwhile(path: Path) -> SourceError:
    message = f"{path} changed while opdsl ran, and is left as it is"
    return fault(None, "unwritable-file", message, "run the command again")


@contextlib.contextmanager
def _drafted(contents: Mapping[Path, bytes]) -> Iterator[None]:
    try:
        for path, content in contents.items():
            with writing(path):
                _draft(path, content)
        yield
    except BaseException:
        discard_drafts(contents)
        raise


def discard_drafts(paths: Iterable[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError, UnicodeError):
            _draft_of(path).unlink()


def _draft(path: Path, content: bytes) -> None:
    draft = _draft_of(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    # The draft of a file that exists is private until it has that file's owner and permissions.
    mode = 0o600 if (exists := path.exists()) else 0o666
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
    if exists:
        old = path.stat()
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):  # Only root may give a file away.
                os.chown(draft, owner, group)
        shutil.copystat(path, draft)
        os.utime(draft)
