"""Sources of ops that repeat one step many times."""


def _repeated(signature, lets, write="out"):
    """Each of `lets` is a format for the next value, with `{v}` for the last."""
    names = ["x", *(f"v{number}" for number in range(len(lets)))]
    lines = [
        f"let {new} = {let.format(v=old)}" for let, old, new in zip(lets, names, names[1:], strict=False)
    ]
    return "\n".join([f"op long{signature} {{", *lines, f"{write} = {names[-1]}", "}"])


def sinkhorn(rounds):
    lets = ["{v} / sum({v}, n)", "{v} / sum({v}, m)"] * rounds
    return _repeated("(x: f32[..., m, n]) -> (out: f32[..., m, n])", lets)


def hadamard(steps, dtype="f32"):
    """Of 2 ** steps elements, in place."""
    shape = ", ".join(f"h{n}: 2" for n in range(steps))
    halves = ((n, f"{{v}}[h{n} = 0]", f"{{v}}[h{n} = 1]") for n in range(steps))
    lets = [f"where(index(h{n}) == 0, {low} + {high}, {low} - {high})" for n, low, high in halves]
    return _repeated(f"(mut x: {dtype}[..., ({shape})])", lets, "x")


def chained_reductions(count, dtype="f32", let="{v} - amax({v} * x, d)"):
    return _repeated(f"(x: {dtype}[..., d]) -> (out: {dtype}[..., d])", [let] * count)
