"""One operand, as the struct that `operands.hpp` wants."""

from attrs import define, field

from opdsl.api import c_string
from opdsl.api import kernel as k
from opdsl_emitters.hip.vectors import Motion


@define(eq=False)
class Operand:
    """One input or output of a stage, which becomes a struct."""

    origins: dict[int, k.Step | k.Store]
    """By member. Most have only the member 0."""
    name: str
    """As the source would spell it."""
    variable: str
    """A name for its value, yet to be made safe and distinct."""
    base: str
    """Its kind in `operands.hpp`."""
    value_type: str | None
    """None for a gather, a draw or a carried value, which is something to call."""
    is_per_element: bool
    members: int = 1
    struct: str = ""
    numbers: dict[str, int] = field(factory=dict)
    axis_sets: dict[str, str] = field(factory=dict)
    flags: list[str] = field(factory=list)
    motion: Motion = Motion.VECTOR
    update: str | None = None
    subscripts: list[str] = field(factory=list)
    member_axes: list[str] = field(factory=list)

    @property
    def origin(self) -> k.Step | k.Store:
        return next(iter(self.origins.values()))

    @property
    def follows(self) -> bool:
        """Whether it is a tap that another loads for."""
        return "leader" in self.numbers and self.numbers["leader"] != self.numbers["argument"]

    def fields(self) -> list[str]:
        """The members of its struct."""
        groups = {
            "auto": [f"name = {c_string(self.name)}"],
            "int": [f"{key} = {value}" for key, value in self.numbers.items()],
            "opdsl::AxisSet": [f"{key} = {value}" for key, value in self.axis_sets.items()],
            "bool": [f"{flag} = true" for flag in self.flags],
            "opdsl::Motion": [f"motion = opdsl::Motion::{self.motion}"] * (self.motion is not Motion.VECTOR),
            "opdsl::Update": [f"update = opdsl::Update::{self.update}"] * bool(self.update),
        }
        lines = [f"static constexpr {kind} {', '.join(each)};" for kind, each in groups.items() if each]
        lists = {"Subscripts": self.subscripts, "MemberAxes": self.member_axes}
        return lines + [
            f"using {name} = opdsl::List<{', '.join(each)}>;" for name, each in lists.items() if each
        ]
