"""Reads an AMD kernel's assembly: its resources, and how many instructions its waves have run."""

import re
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

_BLOCK = re.compile(r"(?:(\.LBB\w+):|; %bb\.\d+:)(?:\s+; %(\S+))?")
_ENDS = ("s_branch", "s_endpgm", "s_setpc_b64")


@dataclass(eq=False)
class _Block:
    label: str | None
    origin: str | None
    """The label of the IR's block that it came from."""
    instructions: list[list[str]] = field(default_factory=list)


_Edges = dict[_Block, list[_Block]]


def resource(assembly: str, name: str) -> int:
    """Such as "TotalNumVgprs", "Occupancy" or "ScratchSize"."""
    (value,) = re.findall(rf"^; {name}: (\d+)", assembly, re.MULTILINE)
    return int(value)


def instructions_run(assembly: str, runs: Mapping[str, int]) -> Counter[str]:
    """By mnemonic, given how often each block of the IR was run.

    A block that the back end added counts as often as its neighbours allow, which may be too often.
    """
    blocks = _blocks(assembly)
    successors = _successors(blocks)
    predecessors: _Edges = {block: [] for block in blocks}
    for block in blocks:
        for successor in successors[block]:
            predecessors[successor].append(block)
    known = {block: runs[block.origin] for block in blocks if block.origin in runs}
    known[blocks[0]] = next(iter(runs.values()))
    counts = {block: sum(known[each] for each in _nearest(block, predecessors, known)) for block in blocks}

    def left_for(block: _Block, neighbour: _Block, forth: _Edges, back: _Edges) -> int:
        """The neighbour's runs, less those that must have come from or gone to another block."""
        others = (each for each in back[neighbour] if each is not block and forth[each] == [neighbour])
        return max(counts[neighbour] - sum(known.get(each, 0) for each in others), 0)

    is_changing = True
    while is_changing:
        is_changing = False
        for block in (block for block in blocks if block not in known):
            for forth, back in ((successors, predecessors), (predecessors, successors)):
                bound = sum(left_for(block, each, forth, back) for each in forth[block])
                if forth[block] and bound < counts[block]:
                    counts[block], is_changing = bound, True
    total: Counter[str] = Counter()
    for block in blocks:
        for mnemonic, *_ in block.instructions:
            total[mnemonic] += counts[block]
    return +total


def _nearest(start: _Block, edges: _Edges, wanted: Container[_Block]) -> set[_Block]:
    """Those of `wanted` that a path reaches without passing through another."""
    seen, waiting = {start}, [start] * (start not in wanted)
    while waiting:
        for block in set(edges[waiting.pop()]) - seen:
            seen.add(block)
            waiting += [block] * (block not in wanted)
    return {block for block in seen if block in wanted}


def _blocks(assembly: str) -> list[_Block]:
    blocks: list[_Block] = []
    for line in assembly.partition(".Lfunc_end")[0].splitlines():
        if start := _BLOCK.match(line):
            blocks.append(_Block(*start.groups()))
        elif blocks and re.match(r"\t[a-z]", line):
            blocks[-1].instructions.append(line.partition(";")[0].split())
    return blocks


def _successors(blocks: list[_Block]) -> _Edges:
    labelled = {block.label: block for block in blocks}
    found = {}
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        labels = (label for words in block.instructions for label in re.findall(r"\.LBB\w+", " ".join(words)))
        falls_through = following and not (block.instructions and block.instructions[-1][0] in _ENDS)
        found[block] = list({*(labelled[label] for label in labels), *([following] if falls_through else [])})
    return found
