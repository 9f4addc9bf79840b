"""The fixed sizes of `instance.hpp`, and how much of them a stage takes."""

from collections import Counter

from opdsl.api import kernel as k
from opdsl_emitters.hip.operand import Operand
from opdsl_emitters.hip.operands import StageOperands
from opdsl_emitters.hip.vectors import Memory

MAX_AXES, MAX_TENSORS, MAX_OPERANDS, MAX_VIEWS, MAX_FORMULAS, MAX_PHASES = 32, 64, 128, 65, 256, 8
MAX_ARGUMENT_BYTES = 4096
GEOMETRY_BYTES = {4: 244, 8: 224}
"""By the bytes of an offset."""
SORT_STEP_BYTES = 160
TILE_VIEWS, TILE_DIGITS, MAX_PATCHES, PATCH_BYTES, TILE_GEOMETRY_BYTES = 3, 9, 12, 200, 144


class TooLargeError(Exception):
    """An op exceeds a fixed size of the library."""


def argument_bytes(operands: StageOperands, word: int) -> int:
    views = operands.view_count
    steps = views if word == 4 else 1
    words = views + steps + _digit_words(operands, views)
    return GEOMETRY_BYTES[word] + 8 * operands.argument_count + word * words


def fits_tiles(operands: StageOperands) -> bool:
    """Whether the arguments of the staged kernel have room."""
    views = operands.view_count + TILE_VIEWS
    patches = sum(map(_needs_patch, operands.inputs + operands.outputs))
    words = 11 * views + _digit_words(operands, views) + TILE_DIGITS * (3 + views)
    fixed = GEOMETRY_BYTES[4] + TILE_GEOMETRY_BYTES + PATCH_BYTES * min(MAX_PATCHES, patches)
    return views < MAX_VIEWS and fixed + 8 * operands.argument_count + 4 * words <= MAX_ARGUMENT_BYTES


def check_limits(operands: StageOperands) -> None:
    names = [each.name for each in operands.inputs + operands.outputs]
    _require(len(operands.axes.names) - 1, MAX_AXES, "axes")
    _require(len(operands.op.type_parameters), MAX_TENSORS, "type parameters")
    waiting = len(operands.temporaries)
    cause = f"{waiting} values wait in memory for a later kernel" if waiting else ""
    _require(len(operands.sources), MAX_TENSORS, "tensors and temporaries", cause)
    ((tensor, slices),) = Counter(name.partition("[")[0] for name in names).most_common(1)
    cause = f"{slices} are slices of `{tensor}`" if slices > 1 else "each tensor and attribute is one"
    _require(len(names), MAX_OPERANDS, "operands in one kernel", cause)
    formulas = len(operands.formulas.expressions)
    _require(formulas, MAX_FORMULAS, "offsets and factors of positions in one kernel")
    may_sort = bool(operands.selection) or isinstance(operands.stage.stores[0], k.SortedScatter)
    needed = argument_bytes(operands, 8) + may_sort * SORT_STEP_BYTES
    cause = f"one kernel has {len(names)} operands, with {operands.view_count} sets of strides"
    _require(needed, MAX_ARGUMENT_BYTES, "bytes of kernel arguments", cause)
    _require(operands.view_count, MAX_VIEWS, "sets of strides in one kernel")


def _needs_patch(operand: Operand) -> bool:
    """The taps of a window share that of their leader."""
    return isinstance(operand.origin, Memory) and not operand.follows and "weighs_taps" not in operand.flags


def _digit_words(operands: StageOperands, views: int) -> int:
    """Each of the three lists takes at least one."""
    return sum(operands.ranks.values()) * (3 + views) + 3 - len(operands.ranks)


def _require(count: int, limit: int, what: str, cause: str = "") -> None:
    if count > limit:
        raise TooLargeError(f"it needs {count} {what}, and the limit is {limit}{cause and ': '}{cause}")
