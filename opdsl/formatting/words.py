"""A file's tokens without its commas and semicolons, each with the comments around it."""

from collections.abc import Iterable

from attrs import define, field
from lark import Token


@define
class Word:
    """A token, with the comments and the blank line around it."""

    text: str
    after_blank: bool
    """Whether an empty line comes just before it."""
    above: list["Word"] = field(factory=list)
    """The comments that have lines of their own."""
    remark: str = ""
    """The comment that ends its line."""
    before_comma: bool = False


def read_words(tokens: Iterable[Token]) -> list[Word]:
    """The last word is empty, and holds the comments at the end of the file."""
    words: list[Word] = []
    above: list[Word] = []
    last_line = 0
    for token in tokens:
        assert token.line is not None
        text, lines_apart, last_line = str(token), token.line - last_line, token.line
        if text in (",", ";"):
            words[-1].before_comma = text == ","
        elif token.type != "COMMENT":
            words.append(Word(text, lines_apart > 1, above))
            above = []
        elif lines_apart:
            above.append(Word(text.rstrip(), lines_apart > 1))
        else:
            words[-1].remark = f"{words[-1].remark} {text}".strip()
    return [*words, Word("", False, above)]
