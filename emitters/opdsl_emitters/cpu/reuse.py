"""Lets a loop write over an array that nothing needs afterwards, which keeps more of a tile in the cache."""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol


class Node(Protocol):
    """What matters here of a stage's node."""

    @property
    def operands(self) -> Sequence[int]: ...

    @property
    def reducing_pass(self) -> int:
        """0 unless it reduces."""

    @property
    def array(self) -> tuple[frozenset[str], int] | None:
        """The axes and the bytes of an element, if a plain loop fills it."""


def overwritten(nodes: Sequence[Node], all_axes: frozenset[str]) -> Iterator[tuple[int, int]]:
    """The numbers of a node, and of the operand whose memory it may take."""
    users: list[set[int]] = [set() for _ in nodes]
    for number, node in enumerate(nodes):
        for operand in node.operands:
            users[operand].add(number)
    first_pass = [math.inf] * len(nodes)
    for number, node in reversed(list(enumerate(nodes))):
        first_pass[number] = node.reducing_pass or min(
            (first_pass[each] for each in users[number]), default=math.inf
        )

    def is_done_with(user: int, number: int) -> bool:
        # An array over fewer axes serves the next rows too, and so all their passes.
        array = nodes[number].array
        return bool(array and array[0] == all_axes) and 0 < nodes[user].reducing_pass < first_pass[number]

    for number, node in enumerate(nodes):
        alike = (each for each in node.operands if node.array and nodes[each].array == node.array)
        for operand in alike:
            if all(is_done_with(user, number) for user in users[operand] - {number}):
                yield number, operand
                break
