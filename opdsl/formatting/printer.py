"""Syntax tree to document.

The tree gives only the structure. Every word comes from the file, in its order and with its comments,
so literals keep their spelling and no comment changes what it documents.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from opdsl.formatting.layout import Break, Document, Group, Indent, Remark
from opdsl.formatting.words import Word
from opdsl.syntax import tree
from opdsl.syntax.precedence import LEVELS

_N = TypeVar("_N")


class Printer:
    """Takes the file's words in order, as it walks the tree."""

    def __init__(self, words: list[Word]) -> None:
        self.words = words
        self.next = 0
        self.last_forced = -1
        """The last word that cannot share a line with the one before it."""

    def comments(self) -> list[Document]:
        """Takes the comments above the next word."""
        word = self.words[self.next]
        if word.above or self.words[self.next - 1].remark:
            self.last_forced = self.next
        parts: list[Document] = []
        for comment in word.above:
            parts += [Break.PARAGRAPH if parts and comment.after_blank else Break.LINE, comment.text]
        word.above = []
        return parts

    def word(self) -> Document:
        word, comments = self.words[self.next], self.comments()
        self.next += 1
        text: Document = [word.text, Remark(word.remark)] if word.remark else word.text
        return [comments, Break.PARAGRAPH if word.after_blank else Break.LINE, text] if comments else text

    def group(self, start: int, content: Document) -> Group:
        return Group(content, broken=self.last_forced > start)

    def gap(self) -> Break:
        """A new line, after an empty one if the author left any."""
        word = self.words[self.next]
        return Break.PARAGRAPH if [*word.above, word][0].after_blank else Break.LINE

    def start(self) -> list[Document]:
        """The comments above a construct, to be kept outside its group."""
        comments = self.comments()
        return comments and [comments, self.gap()]

    def closing_comments(self) -> list[Document]:
        return [self.gap(), self.comments()] if self.words[self.next].above else self.comments()

    def bracketed(self, items: Sequence[_N], each: Callable[[_N], Document], comma: bool = True) -> Document:
        """A list for a group to hold. A trailing comma keeps it one item to a line."""
        opener = self.word()
        inner: list[Document] = []
        for item in items:
            inner += [[",", Break.SPACE] if inner else Break.SOFT, self.start(), each(item)]
        if items and comma:
            inner.append(Break.COMMA)
            if self.words[self.next - 1].before_comma:
                self.last_forced = self.next
        inner += self.closing_comments()
        return [opener, Indent(inner), Break.SOFT if inner else "", self.word()]

    def file(self, file: tree.File) -> Document:
        parts: list[Document] = []
        after_op = False
        for item in file.items:
            is_op = isinstance(item, tree.Op | tree.DerivedOp)
            parts += [Break.PARAGRAPH if is_op or after_op else self.gap(), self.start(), self.item(item)]
            after_op = is_op
        return [parts, self.closing_comments()]

    def item(self, item: tree.Item) -> Document:
        match item:
            case tree.Import():
                return [self.word(), " ", self.word()]
            case tree.TypeSet():
                return [self.word(), " ", self.word(), " ", self.word(), " ", self.union(item.members)]
            case tree.Fn():
                head = [self.word(), " ", self.word()]
                names = self.group(self.next, self.bracketed(item.parameters, self.node))
                return [head, names, self.assigned(item.value)]
        return self.op(item)

    def union(self, members: tuple[tree.Name, ...]) -> Document:
        first = self.word()
        rest: list[Document] = [
            self.group(self.next - 1, [Break.SPACE, self.word(), " ", self.word()]) for _ in members[1:]
        ]
        return [first, Indent(rest)]

    def op(self, op: tree.Op | tree.DerivedOp) -> Document:
        parts: list[Document] = []
        for annotation in op.annotations:
            parts += [self.word(), self.word()]
            if self.words[self.next].text == "(":
                parts.append(self.group(self.next, self.bracketed(annotation.entries, self.node)))
            parts.append(Break.LINE)
        parts += [self.word(), " ", self.word()]
        if isinstance(op, tree.DerivedOp):
            return [parts, self.assigned(op.call)]
        if op.type_parameters:
            parts.append(self.group(self.next, self.bracketed(op.type_parameters, self.type_parameter)))
        # The parameters' group holds the results, so that the parameters are the first to break.
        start = self.next
        lists = [self.bracketed(op.parameters, self.parameter)]
        if self.words[self.next].text == "->":
            lists += [
                " ",
                self.word(),
                " ",
                self.group(self.next, self.bracketed(op.results, self.parameter)),
            ]
        parts.append(self.group(start, lists))
        return parts if op.body is None else [parts, " ", self.body(op.body)]

    def type_parameter(self, variable: tree.TypeParameter) -> Document:
        head = [self.word(), self.word(), " ", self.union(variable.members)]
        return [head, self.assigned(variable.default)]

    def parameter(self, parameter: tree.Parameter) -> Document:
        parts: list[Document] = [self.word(), " "] if parameter.mutable else []
        parts += [self.word(), self.word(), " ", self.node(parameter.type)]
        if parameter.optional:
            parts.append(self.word())
        for mark in parameter.marks:
            parts += [" ", self.word()]
            if mark.argument is not None:
                parts += [self.word(), self.node(mark.argument), self.word()]
        return [parts, self.assigned(parameter.default)]

    def body(self, body: tree.Body) -> Document:
        opener = self.word()
        inner: list[Document] = []
        for statement in body.statements:
            inner += [self.gap() if inner else Break.LINE, self.start(), self.word()]
            if isinstance(statement, tree.Let):
                inner += [" ", self.word()]
            elif statement.subscripts:
                inner.append(self.group(self.next, self.bracketed(statement.subscripts, self.node)))
            inner.append(self.assigned(statement.value))
        inner += self.closing_comments()
        return [opener, Indent(inner), Break.LINE if inner else "", self.word()]

    def assigned(self, value: tree.Expr | None) -> Document:
        return "" if value is None else [" ", self.word(), " ", self.start(), self.node(value)]

    def node(self, node: tree.Node) -> Document:
        """An expression, a type or a part of one."""
        head: Document = ""
        items: Sequence[tree.Node]
        match node:
            case tree.Entry(_, _, value):
                return [self.word(), " ", self.word(), " ", self.node(value)]
            case tree.Axis(_, _, extent) if extent is not None:
                return [self.word(), self.word(), " ", self.node(extent)]
            case tree.Unary(_, operator, operand):
                return [self.word(), " " * (operator == "not"), self.node(operand)]
            case tree.Binary():
                return self.chain(node)
            case tree.Parenthesised(_, inner):
                return self.group(self.next, self.bracketed([inner], self.node, comma=False))
            case tree.Tuple(_, (only,)):
                return [self.word(), self.node(only), ",", self.word()]
            case tree.Call(_, _, items) | tree.TypeCall(_, _, items):
                head = self.word()
            case tree.Subscripted(_, base, items) | tree.TensorType(_, base, items):
                head = self.node(base)
            case tree.Tuple(_, items) | tree.List(_, items) | tree.Record(_, items) | tree.Split(_, items):
                pass
            case _:
                return self.word()
        return [head, self.group(self.next, self.bracketed(items, self.node))]

    def chain(self, last: tree.Binary) -> Document:
        """Operators of one precedence break together, each at the start of a line."""
        rights: list[tree.Expr] = []
        first: tree.Expr = last
        while isinstance(first, tree.Binary) and LEVELS[first.operator] == LEVELS[last.operator]:
            rights.append(first.right)
            first = first.left
        start, head = self.next, self.node(first)
        if isinstance(first, tree.Binary):
            head = Indent(head)  # Tighter operators break further in.
        rest: list[Document] = []
        for right in reversed(rights):
            rest += [Break.SPACE, self.word(), " ", self.node(right)]
        return self.group(start, [head, Indent(rest)])
