"""What a package's command needs: shared arguments, loading, running back ends and writing files."""

from opdsl.cli.arguments import add_force, add_format, add_imported_file, load_model, require_apart
from opdsl.cli.calls import add_call, parse_call
from opdsl.cli.commands import UsageError
from opdsl.cli.jobs import wrong_call
from opdsl.host import load, replace_files, run_backend, select_ops
from opdsl.host.atomic import real_path
from opdsl.host.seals import write_imported, write_standing_in

__all__ = [
    "UsageError",
    "add_call",
    "add_force",
    "add_format",
    "add_imported_file",
    "load",
    "load_model",
    "parse_call",
    "real_path",
    "replace_files",
    "require_apart",
    "run_backend",
    "select_ops",
    "write_imported",
    "write_standing_in",
    "wrong_call",
]
