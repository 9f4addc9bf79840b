"""What one back end is to do, as `opdsl.yaml` says."""

from collections.abc import Mapping
from pathlib import Path

from attrs import define, field

from opdsl.api.emitter import Kind
from opdsl.diagnostics import Reporter, SourceError, Span
from opdsl.host.config import BackendConfig, Config, user_path
from opdsl.host.options import option_value
from opdsl.host.plugins import Plugin, load_plugin


@define
class Job:
    """A back end, with its folder, its ops and its options."""

    plugin: Plugin
    folder: Path
    ops: Mapping[str, Span | None] | None
    """None for all of them."""
    options: dict[str, object]
    flagged: set[str] = field(factory=set)
    """The options that the command line sets."""

    def unconfigured_lists(self, config: Config) -> frozenset[str]:
        """The list options that `opdsl.yaml` has no say in."""
        keys = frozenset(option.name for option in self.plugin.emitter.options if option.kind is Kind.LIST)
        return keys & self.flagged if config.file else keys

    def option_files(self) -> dict[str, Path]:
        """The options that name a file to read."""
        keys = (option.name for option in self.plugin.emitter.options if option.kind is Kind.LIST_FILE)
        return {key: user_path(str(self.options[key])) for key in keys if key in self.options}


def configured_job(name: str, config: Config) -> Job:
    settings = config.backends.get(name, BackendConfig())
    plugin = load_plugin(name, settings.span)
    job = Job(plugin, settings.output or config.folder / "generated" / name, settings.ops, {})
    reporter = Reporter()
    for key, setting in settings.options.items():
        try:
            job.options[key] = option_value(plugin, key, setting.value, setting.span)
        except SourceError as error:
            reporter.add(*error.diagnostics)
    reporter.raise_errors()
    job.options |= {key: config.folder / path for key, path in job.option_files().items()}
    return job
