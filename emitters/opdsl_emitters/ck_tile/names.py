"""The C++ names of an op and of its parts."""

import re

from attrs import frozen

from opdsl.api import (
    DType,
    Element,
    Namer,
    Op,
    PublicNames,
    Reporter,
    TypeVariable,
    cpp_identifier,
    pascal_case,
)

# What the headers under ck_tile define, beyond what `cpp_identifier` knows of.
_MACROS = re.compile(
    r"[LP]_(ctermid|cuserid|tmpnam|tmpdir)|sched_priority|assert_perror|issubnormal|strn?dupa|make_str_literal"
    r"|[bl]e\d\dtoh|hto[bl]e\d\d|launch_bounds_impl\d|select_impl_|pthread_cleanup_\w+"
)
_GLOBALS = re.compile(
    r"\w+_t|u?(char|short|int|long|longlong)[1-4]?|(float|double|half)[1-4]?|u_(char|short|int|long)|ullong"
    r"|dim3|texture|va_list|fd_set|fd_mask|daylight|timezone|tzname|signgam|getdate_err|as3_uint32_ptr"
    r"|program_invocation_\w+|hip_impl|hip_Memcpy2D|ck_tile|opdsl|main"
)
_STRUCTS = ("BlockReduce2d",)
_TYPES_IN_ARGS = ("Tensor", "Problem", "Pipeline_")


def local_name(name: str) -> str:
    """For a member or a variable."""
    return f"{name}_" if _MACROS.fullmatch(name) else cpp_identifier(name, _TYPES_IN_ARGS)


@frozen
class OpNames:
    """What the files and the C++ of one op are called."""

    file: str
    """Its folder, and the start of its files' names."""
    function: str
    """The host API."""
    stem: str
    """Of its traits and arguments, as in `rms_norm_traits`."""
    struct: str
    """The start of its names in namespace `ck_tile`, as in `RmsNormKernel`."""
    data_types: dict[Element, str]
    """The problem's parameters: one for each type parameter, and for each dtype derived from those."""

    @classmethod
    def of(cls, op: Op, prefix: str = "") -> "OpNames":
        start = prefix and f"{prefix}_"
        function = local_name(start + op.name)
        word = op.name if op.name[0].isalpha() else local_name(op.name)
        # The last underscore is all that tells an in-place op from its twin. The prefix stays as it is,
        # or the linker would merge the kernels of `a_b` with those of `aB`.
        struct = start + pascal_case(word) + "_" * word.endswith("_")
        owners: dict[Element, str] = {TypeVariable(each.name): each.name for each in op.type_parameters}
        for parameter in op.parameters + op.results:
            try:
                if not isinstance(parameter.element, DType):
                    owners.setdefault(parameter.element, parameter.name)
            except TypeError:
                continue  # A framework's type has no dtype.
        namer = Namer()
        return cls(
            start + op.name,
            function + "_" * bool(_GLOBALS.fullmatch(function)),
            start + word,
            struct + "_" * (struct in _STRUCTS),
            {element: namer.fresh(_data_type(owner)) for element, owner in owners.items()},
        )


def source_names(op: Op) -> set[str]:
    """All that the op's author chose, as C++ spells them. Any may be a macro where the output is compiled."""
    names = [op.name, *(each.name for each in op.type_parameters), *(axis.name for axis in op.axes)]
    names += [each.name for each in op.parameters + op.results]
    lets = (value.name for value in op.body.values) if op.body else ()
    return {local_name(name) for name in (*names, *lets) if name}


def _data_type(owner: str) -> str:
    return f"{pascal_case(owner if owner[0].isalpha() else f'v{owner}')}DataType"


class NameClaims:
    """Reports the public names that collide, among the ops of a run and inside each."""

    def __init__(self, report: Reporter) -> None:
        self._report = report
        self._folders = PublicNames(report, "folder", fold_case=True)
        self._globals = PublicNames(report, "C++ name")

    def admit(self, op: Op, names: OpNames) -> bool:
        before = self._report.error_count
        self._folders.claim(names.file, op.span)
        for name in (
            names.function,
            f"{names.stem}_traits",
            f"{names.stem}_kargs",
            f"{names.struct}Kernel",
        ):
            if self._report.error_count == before:
                self._globals.claim(name, op.span)
        for scope in (op.type_parameters, op.parameters + op.results):
            members = PublicNames(self._report, "C++ member")
            for item in scope:
                members.claim(local_name(item.name), item.span)
        return self._report.error_count == before
