"""Registry JSON to .opdsl to TableGen: every kernel arrives as it left."""

import itertools
import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from opdsl.testing import run_emitter
from tests.support.cli import opdsl
from tests.support.kernel_registry import (
    ANY,
    MADE_UP,
    MLIR_ATTRIBUTES,
    REAL_REGISTRY,
    SHARED,
    kernel,
    needs_paddle_data,
    saved,
)
from tests.support.mlir import MLIR, build_dialects, defs, generated_ops, tblgen


def registered(registry):
    """Each kernel's inputs, attributes and outputs, by its name in MLIR; straight from the JSON."""

    def words(triple):
        return triple.replace(ANY, "ANY").upper().strip("()").split(", ")

    def tensor(triple):
        return 'DenseTensor<"{0}","{2}","{1}">'.format(*words(triple))

    return {
        "phi_{1}.{0}.{2}.{3}".format(name, *words(key)).lower(): [
            *map(tensor, signature["input"]),
            *(MLIR_ATTRIBUTES[attribute] for attribute in signature["attribute"]),
            "->",
            *map(tensor, signature["output"]),
        ]
        for name, entries in registry.items()
        for entry in entries
        for key, signature in entry.items()
    }


def defined(files):
    """The same, from the text of the kernel files."""
    found = {}
    for path, text in files.items():
        for tokens in defs(text).values():
            arguments, _, results = "".join(tokens).partition("Context:$dev_ctx")[2].partition("(outs")
            unmarked = (re.sub(r"(?:Optional|Variadic)<(Dense.*?>)>", r"\1", p) for p in (arguments, results))
            before, after = (re.findall(r",?(.+?):\$\w+", part) for part in unmarked)
            name = path.removesuffix("_kernels.td") + "." + tokens[5].strip('"')
            assert name not in found
            found[name] = [*before, "->", *after]
    return found


def imported(registry_file, folder, *flags):
    outcome = opdsl("import", "phi-kernels", registry_file, *flags, "-o", folder / "kernels.opdsl")
    assert (outcome.status, outcome.err) == (0, "")
    return folder / "kernels.opdsl"


def assert_survives(registry, folder):
    emitted = run_emitter("tablegen", imported(saved(folder, registry), folder))
    assert defined(emitted.files) == registered(registry)


def test_a_made_up_registry(tmp_path):
    assert_survives(MADE_UP, tmp_path)


WORDS = st.tuples(
    st.sampled_from(["float32", "int64", "Undefined"]),
    st.sampled_from(["CPU", "GPU", "Undefined"]),
    st.sampled_from([ANY, "NCHW", "STRIDED"]),
)
TENSORS = st.integers(0, 2) | st.lists(WORDS.map(lambda words: "{1}, {2}, {0}".format(*words)), max_size=2)
SIGNATURES = st.tuples(TENSORS, TENSORS, st.lists(st.sampled_from(["int", "Scalar"]), max_size=1))


@st.composite
def kernel_lists(draw):
    """Few signatures among many keys, so that kernels are nearly alike and tempt a wrong grouping."""
    signatures = st.sampled_from(draw(st.lists(SIGNATURES, min_size=1, max_size=2)))
    keys = draw(st.lists(WORDS, min_size=1, max_size=10, unique=True))
    return [kernel(*key, *draw(signatures)) for key in keys]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(["f", "f_", "f_gpu", "f_i64", "or"]), kernel_lists(), min_size=1))
def test_random_registries(tmp_path_factory, registry):
    assert_survives(registry, tmp_path_factory.mktemp("registry"))


def covering_sample(ops):
    """Few ops that between them have every target, layout and attribute type, and none of each part."""

    def forms(op):
        words = re.findall(r"'([A-Z_]{3,})'", str(op.annotation("tablegen")))
        return {*words, *(str(a.type) for a in op.attributes), (bool(op.inputs), bool(op.results))}

    def cost(op):
        return len(op.type_parameters[0].dtypes) * len(op.annotation("tablegen")["targets"])

    remaining = {op: forms(op) for op in ops}
    while any(remaining.values()):
        best = max(remaining, key=lambda op: len(remaining[op]) / cost(op))
        remaining = {op: left - remaining[best] for op, left in remaining.items()}
        yield best.name


@needs_paddle_data
def test_all_of_paddles_kernels(tmp_path):
    names = [path for path in sorted(SHARED.glob("data/paddle-2025*/*.yaml")) if "operants" not in path.name]
    source = imported(REAL_REGISTRY, tmp_path, "--names", *names)
    emitted = run_emitter("tablegen", source)
    expected = registered(json.loads(REAL_REGISTRY.read_text()))
    assert len(expected) == 7475
    assert defined(emitted.files) == expected
    assert [p.name for p in emitted.model.op("trace").parameters] == ["x", "offset", "axis1", "axis2"]
    assert str(emitted.model.op("concat").parameter("x").type) == "list(T[*])"
    assert emitted.model.op("layer_norm").parameter("scale").optional

    files = sorted(emitted.write_to(tmp_path / "all").glob("*_kernels.td"))
    # Each release reads every file: one for its declarations, and the other for its definitions.
    releases = list(zip(files, itertools.cycle(itertools.permutations(MLIR))))
    generated = [generated_ops(version, file) for file, (version, _) in releases]
    assert len({name for classes, _ in generated for name in classes}) == 7475
    assert sorted(name for _, mnemonics in generated for name in mnemonics) == sorted(expected)
    definitions = (tblgen(version, file, "-gen-op-defs") for file, (_, version) in releases)
    assert sum(text.count("::verifyInvariantsImpl() {") for text in definitions) == 7475

    sample = run_emitter(
        "tablegen", source, options={"dialect": True}, only=covering_sample(emitted.model.ops)
    )
    build_dialects(22, sample.write_to(tmp_path / "sample"), "phi_dialects")
