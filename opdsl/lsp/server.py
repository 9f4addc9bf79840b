"""The Language Server Protocol, over standard input and output."""

import asyncio
import contextlib
import os
import re
import sys
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from opdsl import __version__
from opdsl.check.modules import Module
from opdsl.diagnostics import Diagnostic, Reporter, Severity, Source, SourceError, Span
from opdsl.formatting import format_source
from opdsl.host import check_sources
from opdsl.lsp.completion import complete
from opdsl.lsp.hover import hover
from opdsl.lsp.recovery import load_with_recovery
from opdsl.lsp.symbols import Role, Symbol, item_at, item_symbol, members, symbol_at
from opdsl.lsp.watching import WatchedFiles
from opdsl.syntax import tree

_PAUSE_SECONDS = 0.1
"""Checking waits for this pause in the typing."""
_POLL_SECONDS = 0.5
"""How often imports are looked at on disk. Not every editor can watch files for us."""
_SEVERITIES = {
    Severity.ERROR: lsp.DiagnosticSeverity.Error,
    Severity.WARNING: lsp.DiagnosticSeverity.Warning,
    Severity.NOTE: lsp.DiagnosticSeverity.Information,
}
_KINDS = {Role.OP: "Class", Role.HELPER: "Function", Role.SET: "Enum", Role.TYPE_PARAMETER: "TypeParameter"}
"""Names that symbols and completions have in common; the other roles are variables."""


class Server(LanguageServer):
    """The language server."""

    def __init__(self) -> None:
        # Whole texts, since pygls would also take a form feed or U+2028 for the end of a line.
        super().__init__("opdsl", __version__, lsp.TextDocumentSyncKind.Full)
        self.sources: dict[str, Source] = {}
        """The open files, by URI."""
        self.modules: dict[str, tuple[WatchedFiles, Module | None]] = {}
        self.checked: dict[str, WatchedFiles] = {}
        """What the diagnostics of each open file rest on."""
        self.pending: asyncio.TimerHandle | None = None
        self.was_shut_down = self.was_told_to_exit = False

    def update(self, uri: str) -> None:
        text = self.workspace.get_text_document(uri).source
        self.sources[uri] = Source(
            to_fs_path(uri) or uri, re.sub("\r\n?", "\n", re.sub("^\ufeff", " ", text))
        )
        self.checked.pop(uri, None)
        self.publish_after(_PAUSE_SECONDS)

    def forget(self, uri: str) -> None:
        for known in (self.sources, self.modules, self.checked):
            known.pop(uri, None)
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))
        self.publish_after(_PAUSE_SECONDS)

    def publish_after(self, seconds: float) -> None:
        if self.pending:
            self.pending.cancel()
        self.pending = asyncio.get_running_loop().call_later(seconds, self.publish)

    def files(self) -> WatchedFiles:
        return WatchedFiles({Path(source.path): source.text for source in self.sources.values()})

    def source(self, uri: str) -> Source:
        """A file that is not open is read from disk, and counts as empty if that fails."""
        path = to_fs_path(uri) or uri
        with contextlib.suppress(SourceError):
            return self.sources.get(uri) or Source.read(Path(path))
        return Source(path, "")

    def module(self, uri: str) -> Module | None:
        files = self.files()
        if uri not in self.modules or self.modules[uri][0].differ_from(files):
            self.modules[uri] = files, load_with_recovery(Path(to_fs_path(uri) or uri), files)
        return self.modules[uri][1]

    def publish(self) -> None:
        """Checks the open files that have changed, or whose imports have."""
        now = self.files()
        for uri, source in self.sources.items():
            if uri in self.checked and not self.checked[uri].differ_from(now):
                continue
            reporter = Reporter()
            self.checked[uri] = self.files()
            if source.text.strip():
                check_sources([Path(source.path)], reporter, self.checked[uri])
            found = [self.diagnostic(each, source) for each in reporter.diagnostics]
            version = self.workspace.get_text_document(uri).version
            self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, found, version))
        self.publish_after(_POLL_SECONDS)

    def diagnostic(self, found: Diagnostic, source: Source) -> lsp.Diagnostic:
        """One that lies in another file is shown at this file's first import."""
        span, message, related = found.span or source.start, found.message, None
        if Path(span.source.path) != Path(source.path):
            related = [lsp.DiagnosticRelatedInformation(self.location(span), message)]
            first = re.search(r'(?m)^[ \t]*import\s*".*"', source.text)
            span, message = Span(source, *first.span()) if first else source.start, f"{span}: {message}"
        return lsp.Diagnostic(
            self.range(span),
            f"{message}\n{found.hint}" if found.hint else message,
            severity=_SEVERITIES[found.severity],
            code=found.code,
            source="opdsl",
            related_information=related,
        )

    def offset(self, uri: str, position: lsp.Position) -> int:
        source = self.source(uri)
        if position.line >= len(source.line_starts):
            return len(source.text)
        offset, units = source.line_starts[position.line], position.character
        for character in source.line(position.line + 1):
            if (units := units - self.workspace.position_codec.client_num_units(character)) < 0:
                break
            offset += 1
        return offset

    def position(self, source: Source, offset: int) -> lsp.Position:
        line, column = source.position(offset)
        before = source.text[offset - column + 1 : offset]
        return lsp.Position(line - 1, self.workspace.position_codec.client_num_units(before))

    def range(self, span: Span) -> lsp.Range:
        return lsp.Range(self.position(span.source, span.start), self.position(span.source, span.end))

    def location(self, span: Span) -> lsp.Location:
        path = Path(span.source.path)
        opened = (uri for uri, source in self.sources.items() if Path(source.path) == path)
        return lsp.Location(next(opened, None) or path.resolve().as_uri(), self.range(span))

    def outline_entry(self, symbol: Symbol, children: list[Symbol]) -> lsp.DocumentSymbol:
        return lsp.DocumentSymbol(
            symbol.name.text,
            lsp.SymbolKind[_KINDS.get(symbol.role, "Variable")],
            self.range(symbol.whole),
            self.range(symbol.name.span),
            detail=symbol.role,
            children=[self.outline_entry(child, []) for child in children],
        )


server = Server()


def serve() -> int:
    """Gives the exit status."""
    # pygls closes the stream that it gets. A plugin that prints must not write into the protocol.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as output, contextlib.redirect_stdout(sys.stderr):
        server.start_io(sys.stdin.buffer, output)
    return int(server.was_told_to_exit and not server.was_shut_down)


@server.feature(lsp.SHUTDOWN)
def on_shutdown(_: None) -> None:
    server.was_shut_down = True


@server.feature(lsp.EXIT)
def on_exit(_: None) -> None:
    server.was_told_to_exit = True


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
def did_open(params: lsp.DidOpenTextDocumentParams) -> None:
    server.update(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
def did_change(params: lsp.DidChangeTextDocumentParams) -> None:
    server.update(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
def did_save(params: lsp.DidSaveTextDocumentParams) -> None:
    server.publish_after(_PAUSE_SECONDS)


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def did_close(params: lsp.DidCloseTextDocumentParams) -> None:
    server.forget(params.text_document.uri)


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def on_hover(params: lsp.HoverParams) -> lsp.Hover | None:
    uri = params.text_document.uri
    if (module := server.module(uri)) and (found := hover(module, server.offset(uri, params.position))):
        return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, found[1]), server.range(found[0]))
    return None


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def on_definition(params: lsp.DefinitionParams) -> lsp.Location | None:
    uri = params.text_document.uri
    if (module := server.module(uri)) is None:
        return None
    offset = server.offset(uri, params.position)
    if isinstance(item := item_at(module, offset), tree.Import):
        path = Path(module.file.source.path).parent / str(item.path.value)
        return server.location(Source(str(path), "").start) if path.is_file() else None
    symbol = symbol_at(module, offset)
    return server.location(symbol.name.span) if symbol else None


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=["@"]))
def on_completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    uri = params.text_document.uri
    return [
        lsp.CompletionItem(
            text,
            kind=lsp.CompletionItemKind[_KINDS.get(role, "Variable") if role else "Keyword"],
            detail=detail or None,
            documentation=doc or None,
        )
        for text, role, detail, doc in complete(
            server.source(uri), server.module(uri), server.offset(uri, params.position)
        )
    ]


@server.feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def on_outline(params: lsp.DocumentSymbolParams) -> list[lsp.DocumentSymbol]:
    if (module := server.module(params.text_document.uri)) is None:
        return []
    items = [item for item in module.file.items if not isinstance(item, tree.Import)]
    return [server.outline_entry(item_symbol(item, module), members(item, module)) for item in items]


@server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def on_formatting(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
    source = server.source(params.text_document.uri)
    try:
        formatted = format_source(source)
    except SourceError:
        return None
    whole = server.range(Span(source, 0, len(source.text)))
    return [] if formatted == source.text else [lsp.TextEdit(whole, formatted)]
