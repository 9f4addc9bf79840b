"""Names in generated code: reserved words, case styles and collisions."""

import functools
import keyword
import re
from collections.abc import Iterable

from opdsl.diagnostics import Reporter, Span

_CPP_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename
    typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_C_LIBRARY_NAMES = """
    assert errno stdin stdout stderr offsetof linux unix i386 major minor makedev complex imaginary noreturn
    math_errhandling alloca setjmp va_arg va_start va_end va_copy std size_t int8_t int16_t int32_t int64_t
    uint8_t uint16_t uint32_t uint64_t threadIdx blockIdx blockDim gridDim warpSize
    L_ctermid L_cuserid L_tmpnam P_tmpdir
"""
CPP_RESERVED = frozenset(_CPP_KEYWORDS.split() + _C_LIBRARY_NAMES.split())
"""The keywords of C and C++, and the lower-case macros and types that their libraries define."""
PYTHON_RESERVED = frozenset([*keyword.kwlist, "__debug__"])
_MACRO_LIKE = re.compile("[A-Z][A-Z0-9_][A-Z0-9_]|(hip|cuda)[A-Z]|I$")


def cpp_identifier(name: str, reserved: Iterable[str] = ()) -> str:
    """Makes a name that C++ accepts. It avoids reserved words, and names in capitals, which may be macros."""
    if name.startswith("_") or "__" in name:
        name = re.sub("_+", "_", f"v{name}" if name.startswith("_") else name)
    is_macro_like = bool(_MACRO_LIKE.match(name)) and name[-1] != "_"
    return f"{name}_" if is_macro_like or name in CPP_RESERVED or name in reserved else name


def cpp_names(code: str) -> set[str]:
    """Finds the names in some C++ that `cpp_identifier` may have given. Those after a `::` do not count."""
    words = re.findall(r'//.*|"(?:\\.|[^"\\])*"|::\w+|\d[\w.]*|([A-Za-z_]\w*)', code)
    return set(filter(_is_usable, set(words)))


@functools.lru_cache(1 << 12)  # Most words are in every file.
def _is_usable(word: str) -> bool:
    return bool(word) and cpp_identifier(word) == word


def without_macros(code: str, names: Iterable[str]) -> str:
    """C or C++ in which the names mean themselves, whatever macros there are. Those come back after it."""
    hidden = sorted(set(names) - {"defined"})  # No macro can have that name, and `#undef` refuses it.
    if not hidden:
        return code
    before = "".join(f'#pragma push_macro("{name}")\n#undef {name}\n' for name in hidden)
    after = "".join(f'#pragma pop_macro("{name}")\n' for name in hidden)
    return f"// Any of these names may be a macro.\n{before}\n{code.strip()}\n\n{after}"


def pascal_case(name: str) -> str:
    """Turns `rms_norm` into `RmsNorm`."""
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


class Namer:
    """Hands out distinct names in one scope, each as close to the one wanted as it can be."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)
        self._counts: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._counts[wanted] = self._counts.get(wanted, 1) + 1
            name = f"{wanted.rstrip('_')}_{self._counts[wanted]}"
        self._taken.add(name)
        return name


class PublicNames:
    """Names that users' code refers to. Renaming one could break that code, so a collision is an error."""

    def __init__(self, report: Reporter, kind: str, *, fold_case: bool = False) -> None:
        """`kind` says what they name, such as "file"; some file systems ignore case."""
        self._report = report
        self._kind = kind
        self._fold_case = fold_case
        self._owners: dict[str, Span] = {}

    def claim(self, name: str, span: Span) -> str:
        first = self._owners.setdefault(name.casefold() if self._fold_case else name, span)
        if first != span:
            message = f"`{span.text}` and `{first.text}` both give the {self._kind} `{name}`"
            self._report.error(span, "name-collision", message, f"rename one; the other is at {first}")
        return name
