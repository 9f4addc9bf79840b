"""`check_positions`: looks for a stray position before a call, on the call's own target."""

from opdsl.model import DType, Op
from opdsl.model.positions import NO_POSITION, computed_subscripts, position_check
from opdsl.runtime.target import Call, Target


class PositionCheck:
    """For the calls of one op."""

    def __init__(self, op: Op, target: Target) -> None:
        self.subscripts = computed_subscripts(op)
        self.op = position_check(op)
        self.target = target

    def fault(self, call: Call) -> str | None:
        """Waits for the device, and writes none of the call's tensors."""
        if not self.subscripts:
            return None
        beside = next(iter(call.tensors.values()), None)
        strays = {result.name: self.target.allocate(DType.I64, (), beside) for result in self.op.results}
        tensors = {**call.tensors, **strays}
        self.target.run(Call(self.op, call.instance, call.attributes, tensors, call.leading, call.extents))
        for subscript, stray in zip(self.subscripts, strays.values(), strict=True):
            if (position := int(stray)) != NO_POSITION:
                subject = f"`{subscript.subject}`" if subscript.subject else "a computed value"
                axis = f"`{subscript.axis}`, of extent {call.extents[subscript.axis]}"
                return f"the position {position} in {subject} is outside {axis} (at {subscript.span})"
        return None
