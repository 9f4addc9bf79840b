"""Chooses the instances, and writes the files of the hip back end."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from opdsl.api import (
    Context,
    Instance,
    Op,
    PublicNames,
    c_headers,
    check_headers,
    did_you_mean,
    fault,
    scalar_headers,
)
from opdsl_emitters.hip.abi import FUNCTION_SUFFIXES, USAGE, header_text
from opdsl_emitters.hip.dispatcher import dispatcher_text
from opdsl_emitters.hip.instance import instance_text
from opdsl_emitters.hip.limits import TooLargeError
from opdsl_emitters.hip.naming import USUAL_PREFIX, dtypes_suffix, instance_path, instance_symbol

_LIBRARY = Path(__file__).with_name("library")


class Kernels(NamedTuple):
    """What stands behind the C ABI. The cpu back end has its own."""

    suffix: str
    """Of an instance's file."""
    instance_text: Callable[[Op, Instance, str], str]
    """Takes the prefix too."""
    library_files: Callable[[], dict[str, str]]
    usage: str
    """The header's comment on the three functions of an op."""


_KERNELS = Kernels(".hip", instance_text, lambda: library_files(), USAGE)


def emit(context: Context, kernels: Kernels = _KERNELS) -> None:
    emit_instances(
        context, checked_prefix(context), choose_instances(context, context.options["instances"]), kernels
    )


def checked_prefix(context: Context) -> str:
    prefix: str = context.options["prefix"]
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", prefix):
        message = f"the {context.backend} option `prefix` must be a C identifier, and is {prefix!r}"
        raise fault(None, "bad-option", message)
    return prefix


def emit_instances(
    context: Context, prefix: str, chosen: Mapping[Op, Sequence[Instance]], kernels: Kernels = _KERNELS
) -> list[Op]:
    """Writes the instances, their dispatcher and the library. Gives the ops that could be served."""
    files = PublicNames(context.report, "file", fold_case=True)
    symbols = PublicNames(context.report, "C function")
    served = {}
    for op, instances in chosen.items():
        try:
            texts = [kernels.instance_text(op, instance, prefix) for instance in instances]
        except TooLargeError as error:
            context.skip(op, str(error))
            continue
        served[op] = instances
        errors = context.report.error_count
        for suffix in FUNCTION_SUFFIXES:
            symbols.claim(f"{prefix}_{op.name}{suffix}", op.span)
        for instance, text in zip(instances, texts, strict=True):
            symbols.claim(instance_symbol(prefix, op, instance), op.span)
            path = files.claim(instance_path(prefix, op, instance, kernels.suffix), op.span)
            if context.report.error_count > errors:
                break
            context.write(path, in_own_namespace(text, prefix))
    if served:
        context.write(f"{prefix}_ops.h", header_text(prefix, list(served), kernels.usage))
        context.write(f"{prefix}_ops.cpp", in_own_namespace(dispatcher_text(prefix, served), prefix))
        for path, text in kernels.library_files().items():
            if path == "opdsl_runtime.cpp":
                path, text = f"{prefix}_runtime.cpp", in_own_namespace(text, prefix)
            context.write(path, text)
    return list(served)


def in_own_namespace(source: str, prefix: str) -> str:
    """Libraries in one program may be for different GPUs or releases, so they share nothing."""
    if prefix == USUAL_PREFIX:
        return source
    first, rest = source.split("\n#", 1)
    return (
        f"{first}\n#define opdsl opdsl_for_{prefix}  // Each prefix has its own copy of the library.\n#{rest}"
    )


def library_files() -> dict[str, str]:
    """The files that are the same for every op."""
    paths = (path for path in _LIBRARY.rglob("*") if path.is_file())
    own = {path.relative_to(_LIBRARY).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    return own | shared_headers()


def shared_headers() -> dict[str, str]:
    headers = scalar_headers() | check_headers() | {"abi.h": c_headers()["abi.h"]}
    return {f"opdsl/{name}": text for name, text in headers.items()}


def choose_instances(context: Context, patterns: Sequence[str]) -> dict[Op, list[Instance]]:
    unused = dict.fromkeys(patterns)
    chosen = {}
    for op in context.ops:
        instances = []
        for instance in op.instances():
            matching = [pattern for pattern in patterns if _matches(pattern, op, instance)]
            for pattern in matching:
                unused.pop(pattern, None)
            # An op with no type parameters leaves nothing to choose.
            if matching or not instance:
                instances.append(instance)
        if instances:
            chosen[op] = instances
        else:
            context.skip(op, "the option `instances` matches none of its dtype combinations")
    for pattern in unused if context.ops else ():
        known = {
            f"{op.name}:" * (":" in pattern) + dtypes_suffix(instance)
            for op in context.ops
            for instance in op.instances()
        }
        message = f"no instance matches `{pattern}`, of the option `instances`"
        context.report.error(None, "bad-option", message, did_you_mean(pattern, known))
    return chosen


def _matches(pattern: str, op: Op, instance: Instance) -> bool:
    name, _, dtypes = pattern.rpartition(":")
    return fnmatchcase(op.name, name or "*") and fnmatchcase(dtypes_suffix(instance), dtypes)
