"""A project as it was at a git revision."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from attrs import evolve, frozen

from opdsl.check.modules import Files
from opdsl.diagnostics import Diagnostic, Source, Span, fault

_SUFFIXES = (b".opdsl", b".yaml", b".yml")
_LINK, _SUBMODULE = b"120000", b"160000"


@frozen
class Checkout:
    """The sources of a revision, in a scratch folder under which the repository has its own absolute path."""

    revision: str
    repository: Path
    scratch: Path

    def copy_of(self, path: Path) -> Path:
        return self.scratch / os.path.realpath(path).lstrip("/")

    def relabelled(self, diagnostic: Diagnostic) -> Diagnostic:
        """Calls each file `REVISION:PATH`, as git does."""

        def spelled(text: str) -> str:
            top = str(self.copy_of(self.repository))
            return text.replace(f"{top}/", f"{self.revision}:").replace(top, f"{self.revision}:.")

        span = diagnostic.span
        span = span and evolve(
            span, source=Source(spelled(os.path.normpath(span.source.path)), span.source.text)
        )
        hint = diagnostic.hint and spelled(diagnostic.hint)
        return evolve(diagnostic, span=span, message=spelled(diagnostic.message), hint=hint)


class CheckoutFiles(Files):
    """An import from outside the repository has no history, so it is read as it is today."""

    def __init__(self, checkout: Checkout) -> None:
        super().__init__()
        self.scratch, self.top = checkout.scratch, checkout.copy_of(checkout.repository)

    def read(self, path: Path, named_at: Span | None) -> Source:
        plain = Path(os.path.normpath(path))
        if plain.is_relative_to(self.scratch) and not plain.is_relative_to(self.top):
            path = "/" / plain.relative_to(self.scratch)
        return super().read(path, named_at)


@contextlib.contextmanager
def checked_out(revision: str, beside: Path) -> Iterator[Checkout]:
    """From the repository that holds the path `beside`. Its index and its work tree are left alone."""
    folder = next(
        each for each in (Path(os.path.realpath(beside)), *beside.absolute().parents) if each.is_dir()
    )
    with tempfile.TemporaryDirectory(prefix="opdsl-diff-") as scratch:
        try:
            # A hook is told where its repository is in a way that holds only in the hook's own folder.
            environment = {
                name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")
            }
            environment["GIT_INDEX_FILE"] = f"{scratch}/.index"

            def git(*words: str | Path, feed: bytes = b"") -> bytes:
                return subprocess.run(
                    ["git", *words], cwd=folder, env=environment, input=feed, capture_output=True, check=True
                ).stdout

            folder = Path(os.fsdecode(git("rev-parse", "--show-toplevel").removesuffix(b"\n")))
            tree = git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}").decode().strip()
            checkout = Checkout(revision, folder, Path(os.path.realpath(scratch)))
            (top := checkout.copy_of(folder)).mkdir(parents=True)
            git("read-tree", tree)
            entries = [(line[:6], line.partition(b"\t")[2]) for line in git("ls-files", "-sz").split(b"\0")]
            wanted = (name for mode, name in entries if mode == _LINK or name.lower().endswith(_SUFFIXES))
            git("checkout-index", "-z", "--stdin", f"--prefix={top}/", feed=b"\0".join(wanted))
        except (OSError, subprocess.CalledProcessError) as error:
            reason = os.fsdecode(getattr(error, "stderr", b"")).strip() or str(error)
            message = f"there is no file, folder or git revision `{revision}`"
            raise fault(None, "unreadable-file", message, f"git says: {reason}") from None
        for name in (os.fsdecode(name) for mode, name in entries if mode == _SUBMODULE):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).symlink_to(folder / name)
        yield checkout
