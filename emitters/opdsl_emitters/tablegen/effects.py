"""What MLIR may assume about an op. Of one that lists no effects, it assumes the worst."""

from opdsl.api import Op


def mutated(op: Op) -> set[str]:
    """Other ops than those named `…_` keep their `inplace` marks for a second, in-place form."""
    marked = {result.inplace for result in op.results if result.inplace and op.name.endswith("_")}
    return marked | {tensor.name for tensor in op.inputs if tensor.mutable}


def has_known_effects(op: Op) -> bool:
    """A body shows all that an op does. A declaration may hide a random draw or a message to a peer."""
    return not op.annotation("tablegen").get("side_effects", op.body is None)


def is_pure(op: Op) -> bool:
    """Whether it does nothing but compute new tensors from its inputs."""
    makes_tensors = bool(op.results) and not any(result.view for result in op.results)
    return has_known_effects(op) and makes_tensors and not mutated(op)


def operand_effects(op: Op) -> dict[str, str]:
    """Those of an op that works in place, by the name of each input."""
    written = mutated(op)
    if not written or not has_known_effects(op):
        return {}
    return {x.name: "MemRead, MemWrite" if x.name in written else "MemRead" for x in op.inputs}
