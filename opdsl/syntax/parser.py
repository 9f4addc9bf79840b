"""Text to syntax tree. After an error, parsing starts again at the next item."""

import contextlib
from collections import deque
from collections.abc import Iterable
from pathlib import PurePath

from lark import Token, UnexpectedToken

from opdsl import limits
from opdsl.diagnostics import Diagnostic, Reporter, Source, SourceError, Span, fault
from opdsl.syntax import messages, tree
from opdsl.syntax.builder import span_of
from opdsl.syntax.precedence import too_deep
from opdsl.syntax.tokens import CLOSERS, END, Tokens, lex, starts_line, tables


def require_text(source: Source) -> None:
    if not source.text.strip():
        raise fault(source.start, "empty-file", f"{source.path} is empty")


def parse(source: Source, reporter: Reporter, lexed: Iterable[Token] | None = None) -> tree.File:
    """The items that parse; the others are reported. Past a limit, raises `SourceError` as well."""
    tokens = Tokens(source, lexed or lex(source))
    items: list[tree.Item] = []
    heads: list[list[Token]] = []
    unfinished: list[tuple[Span, Span]] = []
    faults: list[Diagnostic] = []
    is_lost = False
    while not is_lost and len(faults) < limits.ERRORS and tokens.peek()[0].type != END:
        attempt = _Attempt(tokens)
        try:
            attempt.run()
        except SourceError as error:
            faults += error.diagnostics
            if faults[-1].code == "limit":
                reporter.add(*faults)
                raise
            is_lost = not tokens.skip_item()
            if attempt.head:
                heads.append(attempt.head)
                following = tokens.peek()[0]
                end = len(source.text) if following.type == END else span_of(following).start
                whole = Span(source, span_of(attempt.head[0]).start, end)
                unfinished.append((whole, faults[-1].span or whole))
        items += attempt.items
    if faults and not items and PurePath(source.path).suffix.lower() not in (".opdsl", ""):
        hint = "Paddle's YAML and JSON files are converted with `opdsl import`"
        faults = [
            *fault(source.start, "wrong-kind", f"{source.path} is not an .opdsl file", hint).diagnostics
        ]
    reporter.add(*faults)
    broken = {str(head[1]) for head in heads if len(head) == 2 and head[0] in ("fn", "type")}
    broken -= {item.name.text for item in items if isinstance(item, tree.Fn | tree.TypeSet)}
    may_lack_names = is_lost or any(head[0] == "import" for head in heads)
    return tree.File(source, tuple(items), tokens.docs, frozenset(broken), may_lack_names, tuple(unfinished))


class _Attempt:
    """Parses to the end of the file, or to an error."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.parser = tables().parse_interactive(start="items")
        self.stack = self.parser.parser_state.value_stack
        """The list of the finished items, then the parts of the current one."""
        self.items: list[tree.Item] = []
        self.head: list[Token] = []
        """The first two tokens of the current item."""
        self.length = 0
        self.brackets: list[Token] = []
        self.recent: deque[Token] = deque(maxlen=2)
        """The last tokens of the current item."""

    def run(self) -> None:
        try:
            while (token := self.tokens.take()).type != END:
                self.parser.parser_state.feed_token(token)
                self.follow(token)
            self.items = self.parser.feed_token(token)
        except (UnexpectedToken, SourceError) as error:
            self.items = self.stack[0] if self.stack else []
            self.tokens.put_back(token)
            raise (error if isinstance(error, SourceError) else self.explain(token)) from None

    def follow(self, token: Token) -> None:
        """Keeps track of the current item and its brackets, and holds both to the limits."""
        text = str(token)
        # An op's keyword comes after its annotations, even if there are none.
        if len(self.stack) == 2 or (
            text == "op" and len(self.stack) == 3 and isinstance(self.stack[1], tuple)
        ):
            self.head, self.length = [], 0
            self.recent.clear()
        self.length += 1
        self.recent.append(token)
        if self.length <= 2:
            self.head.append(token)
        if self.length > limits.ITEM_TOKENS:
            raise fault(span_of(token), "limit", f"this item has more than {limits.ITEM_TOKENS} tokens")
        if text in CLOSERS:
            self.brackets.append(token)
            if len(self.brackets) > limits.NESTING + 1:
                raise too_deep(span_of(token))
        elif text in ")]}":
            self.brackets.pop()

    def explain(self, refused: Token) -> SourceError:
        if swallowed := self.take_back_keyword():
            incomplete = fault(span_of(swallowed), "syntax", "the item before this one is not complete")
            return messages.never_closed(self.brackets[-1]) if self.brackets else incomplete
        if self.brackets and self.tokens.at_boundary():
            return messages.never_closed(self.brackets[-1])
        accepted = self.parser.accepts()  # type: ignore[no-untyped-call]
        if END in accepted and self.recent and (self.recent[-1] in ("}", ";") or starts_line(refused)):
            with contextlib.suppress(SourceError):
                self.items = self.parser.feed_eof(refused)  # type: ignore[no-untyped-call]
                self.head = []
        opener = str(self.brackets[-1]) if self.brackets else ""
        return messages.unexpected(refused, accepted - {END}, self.recent, opener)

    def take_back_keyword(self) -> Token | None:
        """The words that start an item are names too, so an unfinished item may have taken the next one's."""
        for count in (2, 1):
            if count < self.length and (taken := list(self.recent)[-count:])[0] in messages.ITEM_WORDS:
                self.tokens.put_back(*taken)
                if self.tokens.at_boundary():
                    return taken[0]
                for _ in taken:
                    self.tokens.take()
        return None
