"""Reads the plans that `explain` prints, and the kernels that a compiler has made."""

import re
from typing import NamedTuple

from opdsl_emitters.hip.output import library_files
from tests.support.toolchains import run


def enumerators(name):
    declaration = re.search(rf"enum class {name} \{{([^}}]*)", library_files()["opdsl/instance.hpp"])[1]
    return re.findall(r"\w+", re.sub("//.*", "", declaration))


class Way(NamedTuple):
    """Something that is true of how a stage runs."""

    stage: int
    variant: str
    is_fused: bool
    trait: str


def launch_count(plan):
    return len(re.findall(r"^launch \d+:", plan, re.MULTILINE))


def ways(plan):
    """Each line that describes a stage is a trait, with its numbers blurred; and so are a few facts more."""
    found = set()
    for launches, text in re.findall(r"((?:^launch .*\n)+)((?:^ .*\n)+)", plan, re.MULTILINE):
        stages = re.findall(r"^  stage (\d+).*\n +kernel: (\w+)\n((?:    .*\n)*)", text, re.MULTILINE)
        for number, variant, lines in stages:
            traits = {_blurred(line.strip()) for line in lines.splitlines() if "why not" not in line}
            traits = {trait for trait in traits if not trait.startswith(("rows:", "loops:"))}
            traits |= {f"launches: {min(launch_count(launches), 5)}", *_facts(lines)}
            found.update(Way(int(number), variant, len(stages) > 1, trait) for trait in traits)
    return found


def _blurred(line):
    return re.sub(r"\b(?![01]\b)\d+\b", "N", line)


def _facts(lines):
    if team := re.search(r"per row: (\d+)", lines):
        yield "a team spans waves" if int(team[1]) > 64 else "a team is within a wave"
    if row := re.search(r"of (\d+) elements\n.*\n +sweeps: \d+, with (\d+)", lines):
        readers = "several workgroups" if " in each of " in lines else "one workgroup"
        yield f"a row is read again by {readers}" if int(row[2]) < int(row[1]) else "a row is kept"


def compiled_kernels(library):
    """For each kernel of a library that was built for sim, its stages by number, each with its variant."""
    variants = enumerators("Variant")
    symbols = re.findall(r" void opdsl::\w*kernel<(.*)>\(", run("nm", "-C", library.functions._name))
    return [
        {
            int(stage): variants[int(variant)] if variant else None
            for stage, variant in re.findall(r"_stage(\d+)(?:, \(opdsl::Variant\)(\d+))?", symbol)
        }
        for symbol in symbols
    ]


def assert_lean(assembly):
    """AMD's kernels use no scratch memory, and none of the slower flat accesses."""
    sizes = re.findall(r"\.amdhsa_kernel (\w+)\n(?:.*\n)*?.*private_segment_fixed_size (\d+)", assembly)
    assert len(sizes) >= 2
    assert not (reserving := {kernel: size for kernel, size in sizes if int(size)}), reserving
    assert not (spills := set(re.findall(r"\b(?:scratch|buffer)_(?:load|store)\w+", assembly))), spills
    assert not (flat := set(re.findall(r"\bflat_(?:load|store|atomic)\w+", assembly))), flat
