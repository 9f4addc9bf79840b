"""What to say about a token that the parser refuses."""

from collections.abc import Sequence

from lark import Token

from opdsl.diagnostics import SourceError, did_you_mean, fault
from opdsl.syntax.builder import span_of
from opdsl.syntax.tokens import CLOSERS, END, tables
from opdsl_grammar import RESERVED

ITEM_WORDS = ("op", "fn", "type", "import")
_CHOICE = "write `where(condition, a, b)`"
_COMMENT = "a comment starts with `#`"
_HABITS = {
    "'": "strings take double quotes",
    "!": "write `not`",
    "&&": "write `and`",
    "||": "write `or`",
    "//": _COMMENT,
    "/*": _COMMENT,
    "?": _CHOICE,
    "if": _CHOICE,
    "@": "a matrix product is written `sum(a * b, k)`",
    "-=": "write `+= -…`",
    "*=": "only `+=` combines with what is there; name the steps with `let`",
    "return": "assign to a result: `out = …`",
}
"""The spellings of other languages."""


def never_closed(opener: Token) -> SourceError:
    return fault(
        span_of(opener), "syntax", f"this `{opener}` is never closed", f"add `{CLOSERS[str(opener)]}`"
    )


def unexpected(token: Token, accepted: set[str], recent: Sequence[Token], opener: str) -> SourceError:
    """`recent` are the tokens just before it, and `opener` is the innermost open bracket."""
    before, previous = ["", "", *map(str, recent)][-2:]
    if (
        token == ":"
        and opener == "("
        and "COMMA" in accepted
        and previous.isidentifier()
        and before not in ":(,="
    ):
        # A result's marks are names, so the parser took the next parameter's name for one.
        return fault(span_of(recent[-1]), "syntax", f"expected `,` before `{previous}`")
    hint = _hint(token, accepted, previous, opener)
    if token.type == "STRAY":
        return fault(span_of(token), "syntax", f"unexpected character {str(token)!r}", hint)
    found = "the end of the file" if token.type == END else f"`{token[:40]}`"
    return fault(span_of(token), "syntax", f"expected {_describe(accepted)}, found {found}", hint)


def _describe(accepted: set[str]) -> str:
    if "TILDE" in accepted:
        return "an expression"
    if "SEMICOLON" in accepted and "RBRACE" in accepted:
        return "an operator, a statement or `}`"
    if {"AT", "FN"} <= accepted:
        return "`op`, `fn`, `type` or `import`"
    if "LET" in accepted:
        return "a statement or `}`"
    if "INFIX" in accepted:
        accepted = accepted & {"RPAR", "RSQB", "RBRACE", "COMMA", "INFIX"}
    if "NAME" in accepted:
        accepted = accepted - {word.upper() for word in ITEM_WORDS}
    words = {"NAME": "a name", "NUMBER": "a number", "STRING": "a string", "INFIX": "an operator"}
    *others, last = sorted(
        words.get(name) or f"`{tables().get_terminal(name).pattern.value}`" for name in accepted
    )
    return f"{', '.join(others)} or {last}" if others else last


def _hint(token: Token, accepted: set[str], previous: str, opener: str) -> str | None:
    text, span = str(token), span_of(token)
    # `if` and `return` are names, so it is the token after them that is refused.
    word = previous if previous.isidentifier() else ""
    for spelling in (previous + text, span.source.text[span.start : span.start + 2], text, word):
        if spelling in _HABITS:
            return _HABITS[spelling]
    if text in RESERVED and "NAME" in accepted:
        return f"`{text}` is a reserved word"
    if {"AT", "FN"} <= accepted:
        return did_you_mean(text, ITEM_WORDS)
    if opener == "[" and (accepted == {"EQUAL"} or (previous in "[," and "NUMBER" not in accepted)):
        return "a subscript names its axis: `x[half = 0]`"
    if previous == "->":
        return "results have names, and parentheses: `-> (out: f32[d])`"
    if previous + text == "list<":
        return "write `list(i32)`"
    if text == "=" and opener == "(" and "INFIX" in accepted:
        return "arguments are passed by position, and equality is `==`"
    if "COMMA" in accepted and token.type in ("NAME", "NUMBER", "STRING", "MUT"):
        return "is a `,` missing before it?"
    return None
