"""Rules, in the form that Make, Ninja and CMake all read, that say what a run's output depends on."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from opdsl.diagnostics import fault
from opdsl.host.atomic import read_present

_UNSPELLABLE = re.compile(r"""[\x00-\x1f\x7f=;|'^`<>*&"?%\[\\]|^~|[ :)]$""")
"""What Make or Ninja misreads, and has no escape that the other reads too."""
_PATH = rb"(?:\\.|[^\s\\:#])++"
_RULES = re.compile(rb"%b(?: \\\n%b)*:(?: \\\n  %b)+\n(?:%b:\n)*" % ((_PATH,) * 4))


def spell_depfile(depfile: Path, targets: Sequence[Path], sources: Iterable[Path]) -> str:
    """A rule needs a target, so the depfile stands in when there is no output."""
    needed = list(dict.fromkeys(map(_escaped, sources)))
    rule = " \\\n".join(map(_escaped, targets or [depfile])) + ":" + "".join(f" \\\n  {s}" for s in needed)
    # With an empty rule for each source, Make runs the command again when one is renamed, and does not stop.
    return rule + "\n" + "".join(f"{source}:\n" for source in needed)


def require_depfile(path: Path) -> None:
    """Ninja allows no comment in a depfile, so it is by its layout that one is known as opdsl's."""
    if (present := read_present(path)) and not _RULES.fullmatch(present):
        message = f"{path} is in the way, and is no depfile of opdsl's"
        raise fault(None, "file-in-the-way", message, "choose another name, or pass --force to replace it")


def _escaped(path: Path) -> str:
    if found := _UNSPELLABLE.search(str(path)):
        message = f"Make or Ninja would misread the {found[0]!r} of {str(path)!r} in a depfile"
        raise fault(None, "unwritable-file", message, "rename it, or give a relative path that avoids it")
    return re.sub(r"[ #:]", r"\\\g<0>", str(path)).replace("$", "$$")
