"""Chooses pointwise values that are better kept in a temporary than computed where they are used."""

from opdsl.lower import kernel as k
from opdsl.lower.rewriting import axes_of_users, following, preceded, reached, rewrite
from opdsl.lower.rows import Rows, rows_of
from opdsl.lower.scanned_reductions import final_reductions
from opdsl.lower.temporaries import Temporaries, fits_a_tensor, in_order, reloaded
from opdsl.model import DType, Op

_SLOW_FUNCTIONS = ("sin", "cos", "atan2", "power")
"""Each takes a GPU longer than it takes to move an element."""
_FEWEST_REPEATS = 4
_MOST_TABLES = 4
"""To load more for each element would take longer than to compute them."""


def save_slow_values(
    steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries
) -> tuple[list[k.Step], list[k.Store]]:
    return _save(_slow_and_repeated(temporaries.op, steps, stores), steps, stores, temporaries)


def save_tests_of_scans(
    steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries
) -> tuple[list[k.Step], list[k.Store]]:
    return _save(_tests_of_scans(steps, stores), steps, stores, temporaries)


def _save(
    chosen: set[k.Step], steps: list[k.Step], stores: list[k.Store], temporaries: Temporaries
) -> tuple[list[k.Step], list[k.Store]]:
    op = temporaries.op
    if not chosen:
        return steps, stores
    largest = _largest_layout(op)
    saves: dict[k.Step, k.Store] = {}

    def change(step: k.Step, copy: k.Step) -> k.Step:
        if step not in chosen:
            return copy
        order = (*in_order(op, step.axes.difference(largest)), *largest)
        save = k.Store(temporaries.add(step.dtype, step.axes, order), copy)
        saves[load := reloaded(step, save.access)] = save
        return load

    steps, stores = rewrite(steps, stores, change)
    values = {load: save.value for load, save in saves.items()}
    return preceded(steps, values), [*saves.values(), *stores]


def _slow_and_repeated(op: Op, steps: list[k.Step], stores: list[k.Store]) -> set[k.Step]:
    """Such as the sine and the cosine of a rotary embedding, which all heads share."""
    waiting = following(steps, rows_of)
    slow: set[k.Step] = set()
    for step in steps:
        follows = any(each in slow and each.axes == step.axes for each in step.operands)
        if step not in waiting and (follows or _is_slow(op, step)):
            slow.add(step)
    if not slow:
        return set()

    used_along = axes_of_users(steps, stores)
    within_rows = {axis for step in steps if (rows := rows_of(step)) for axis in rows.inner}

    def is_repeated(step: k.Step) -> bool:
        if within_rows and within_rows.isdisjoint(step.axes):
            return False  # A row computes it only once.
        if not fits_a_tensor(op, step.axes):
            return False  # Its table could be far larger than the call, as that of a Fourier transform is.
        others = used_along[step] - step.axes - within_rows
        return op.constant_size(others, _FEWEST_REPEATS) >= _FEWEST_REPEATS

    repeated = set(filter(is_repeated, slow))
    last = reached(stores, repeated) & repeated
    return last if len(last) <= _MOST_TABLES else set()


def _is_slow(op: Op, step: k.Step) -> bool:
    match step:
        case k.Apply(function="power", operands=(_, k.Immediate())):
            return False  # Mostly a few products.
        case k.Gather():
            # It then takes its elements one by one.
            computed = (at for at, affine in zip(step.operands, step.affine, strict=True) if not affine)
            return any(axis in at.axes for at in computed for axis in _largest_layout(op)[-1:])
    return isinstance(step, k.Apply) and step.function in _SLOW_FUNCTIONS


def _largest_layout(op: Op) -> tuple[str, ...]:
    return max((tensor.shape.axes for tensor in op.tensors), key=len)


def _tests_of_scans(steps: list[k.Step], stores: list[k.Store]) -> set[k.Step]:
    """Another sweep takes a scan from memory. If it needs just a comparison of it, a byte is enough."""
    users: dict[k.Step, list[k.Step | k.Store]] = {step: [] for step in steps}
    for user in (*steps, *stores):
        for operand in set(user.operands):
            users[operand].append(user)
    final = final_reductions(steps, stores)

    def is_taken_later(test: k.Step, rows: Rows | None) -> bool:
        at_once = {step for step in final if final[step] == rows}
        return test in reached((step for step in steps if rows_of(step) and step not in at_once), at_once)

    def test_of(step: k.Step) -> k.Step | None:
        match users[step]:
            case [k.Apply() | k.Cast() as user] if user.axes == step.axes:
                return user if user.dtype is DType.BOOL else test_of(user)
        return None

    tests = ((test_of(step), rows_of(step)) for step in steps if isinstance(step, k.Scan))
    # A cutoff seldom splits its rows, so what the test waits for is better done in a later stage.
    unsplit = following(steps, lambda step: isinstance(step, k.Reduce) and step.function == "cutoff")
    return {test for test, rows in tests if test and test not in unsplit and is_taken_later(test, rows)}
