"""The table of commands: ours, and those that the installed packages offer."""

from collections.abc import Mapping

from attrs import field, frozen

from opdsl.api import Command
from opdsl.host.entry_points import EntryPoints


class UsageError(Exception):
    """The call is wrong, whatever the input holds."""


@frozen
class Group:
    """The commands that may follow a word. A package cannot replace one of our own."""

    summary: str
    offered: EntryPoints
    own: "Mapping[str, Command | Group]" = field(factory=dict)

    def words(self) -> list[str]:
        return list(dict.fromkeys([*self.own, *self.offered.names()]))

    def __contains__(self, word: str) -> bool:
        return word in self.own or word in self.offered.names()

    def __getitem__(self, word: str) -> "Command | Group":
        """Raises `SourceError` if a package's command is unfit."""
        return self.own.get(word) or self.offered.load(word, Command)


COMMANDS = Group(
    "A small language for tensor ops, and its compiler.",
    EntryPoints("opdsl.commands", "command"),
    {
        "emit": Command("opdsl.cli.emit", "generate code with one or more back ends"),
        "check": Command("opdsl.cli.check", "report the faults in .opdsl files"),
        "backends": Command("opdsl.cli.backends", "list the installed back ends, with their options"),
        "codes": Command("opdsl.cli.codes", "list the codes of diagnostics, with their causes"),
        "import": Group(
            "turn a framework's op definitions into .opdsl", EntryPoints("opdsl.importers", "importer")
        ),
        "compat": Group(
            "stand in for an existing generator, with its own arguments",
            EntryPoints("opdsl.compat", "compat command"),
        ),
        "fmt": Command("opdsl.cli.fmt", "lay out .opdsl files in the one style"),
        "grad": Command("opdsl.cli.grad", "print the derivative of an op, as a file to read and edit"),
        "diff": Command("opdsl.cli.diff", "report the changes that break the callers of ops"),
        "lsp": Command("opdsl.cli.lsp", "serve an editor, over standard input and output", runs_long=True),
        "verify": Command(
            "opdsl.cli.verify", "test kernels against the reference, or compile the output", runs_long=True
        ),
        "bench": Command("opdsl.cli.bench", "time an op against the memory floor", runs_long=True),
        "new-plugin": Command("opdsl.cli.new_plugin", "write the package of a new back end"),
    },
)
