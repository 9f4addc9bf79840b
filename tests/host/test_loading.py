import gc
import sys
from pathlib import Path

import pytest
from attrs import evolve

import opdsl
from opdsl.api import BASIC_FUNCTIONS, Construct, Emitter, Feature
from opdsl.syntax import tree
from opdsl.testing import run_emitter
from tests.support.toolchains import EXAMPLES, run


def load(text):
    Path("ops.opdsl").write_text(text)
    return opdsl.load("ops.opdsl")


def test_load_takes_files_and_folders(project):
    assert [op.name for op in opdsl.load(project).ops] == ["add", "sub"]
    assert opdsl.load("ops.opdsl") == opdsl.load(project)


def test_importing_the_package_imports_nothing_else():
    modules = run(sys.executable, "-c", "import sys, opdsl; print(*sys.modules)").split()
    assert [name for name in modules if name.startswith(("opdsl", "numpy", "lark", "attr"))] == ["opdsl"]


def test_a_good_annotation_loads_its_plugin_and_no_other(project):
    model = load('@toy(label = "x", rank = 2, tags = ["a"], extra = {k = [1.5]}) op a(x: f32[])')
    assert model.warnings == ()
    assert "acme_toy" in sys.modules
    assert "acme_twin" not in sys.modules


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('lable = "x"', "has no key `lable`"),
        ("label = 1", "must be a string"),
        ("rank = true", "must be an integer"),
        ('rank = "2"', "must be an integer"),
        ('tags = "a"', "must be a list of strings"),
        ('tags = ["a", "c"]', "cannot be `c`"),
    ],
)
def test_an_annotation_is_held_against_its_schema(project, entry, message):
    with pytest.raises(opdsl.SourceError, match=rf"ops.opdsl:1:6: error\[bad-annotation\]: .*{message}"):
        load(f"@toy({entry}) op a(x: f32[])")


@pytest.mark.parametrize("name", ["onnx", "cutlass", "torch_xla", "paddle_lite", "jax", "npu"])
def test_an_annotation_with_no_plugin_is_one_warning(project, name):
    (warning,) = load(f"@{name}(a = 1) op a(x: f32[])\n@{name}(a = 1) op b(x: f32[])").warnings
    assert str(warning).startswith("ops.opdsl:1:")
    assert (warning.severity, warning.code) == ("warning", "unknown-backend")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *((written, "tablegen") for written in ("tablgen", "tblgen", "TableGen", "table_gen", "tabelgen")),
        ("tyo", "toy"),
        ("cktile", "ck_tile"),
        ("migrafx", "migraphx"),
        ("padle", "paddle"),
    ],
)
def test_a_near_miss_of_an_installed_back_end_is_an_error(project, written, meant):
    with pytest.raises(opdsl.SourceError, match=r"ops.opdsl:1:\d+: error\[unknown-backend\]") as raised:
        load(f"@{written}(a = 1) op a(x: f32[])")
    assert raised.value.diagnostics[0].hint == f"did you mean `{meant}`?"


@pytest.mark.parametrize(
    ("annotation", "right", "wrong"),
    [
        ('@tablegen(tensor_targets = {NAME = "CPU"})', "out", "eps"),
        ('@tablegen(tensor_layouts = {NAME = "NHWC"})', "x", "y"),
        ("@migraphx(shapes = {NAME = [8]})", "x", "y"),
        ("@migraphx(dtypes = {NAME = f32})", "T", "x"),
        ("@migraphx(attributes = {NAME = 1.0})", "eps", "x"),
        ('@paddle(spelled_defaults = {NAME = "1"})', "eps", "y"),
        ('@paddle(spelled_types = {NAME = "float"})', "eps", "y"),
        ('@paddle(spelled_names = {NAME = ""})', "out", "y"),
        (
            '@paddle(kernel = {func = "g", param = ["x", "NAME"], data_type = "DataType::FLOAT32"})',
            "eps",
            "y",
        ),
        ('@paddle(kernel = {backend = "x > NAME"}, spelled_names = {x = "type"})', "type", "y"),
        ('@paddle(infer_meta = {func = "G", param = ["NAME", false]})', "x", "y"),
        ('@paddle(data_transform = {skip_transform = "NAME"})', "x", "y"),
        ('@paddle(no_need_buffer = "x, NAME")', "out", "y"),
        ('@paddle(support_tensor = ["NAME"])', "eps", "y"),
    ],
)
def test_an_annotation_names_only_what_the_op_has(project, annotation, right, wrong):
    source = f"{annotation}\nop f<T: f32>(x: T[n], eps: f32 = 1.0) -> (out: T[n])"
    assert load(source.replace("NAME", right)).warnings == ()
    with pytest.raises(
        opdsl.SourceError, match=rf"^ops.opdsl:1:\d+: error\[bad-annotation\]: `f` has no .* `{wrong}`$"
    ):
        load(source.replace("NAME", wrong))


def test_a_folder_stands_for_its_sources_in_either_case(project):
    (project / "B.OPDSL").write_text("op shouted()")
    assert [op.name for op in opdsl.load(project).ops] == ["shouted", "add", "sub"]


def lacking(feature):
    def emit(context):
        for op in context.ops:
            context.write(op.name, "")

    return Emitter(api_version=1, summary="", emit=emit, features=frozenset(Feature) - {feature})


@pytest.mark.parametrize(
    ("feature", "file", "op", "construct"),
    [
        (Feature.DECLARATIONS, "declarations", "sign", "sign"),
        (Feature.REDUCTIONS, "llm", "softmax", "amax(x, d)"),
        (Feature.GATHERS, "llm", "rope", "positions"),
        (Feature.SLICE_WRITES, "llm", "rope", "q[half = 0]"),
        (Feature.OPTIONAL_TENSORS, "llm", "rms_norm", "weight"),
        (Feature.MUT_TENSORS, "llm", "rope", "q"),
    ],
)
def test_an_op_that_needs_a_missing_feature_is_named_at_the_construct(feature, file, op, construct):
    source = EXAMPLES / f"{file}.opdsl"
    emitted = run_emitter(lacking(feature), source)
    (warning,) = [each for each in emitted.diagnostics if f"`{op}`" in each.message]
    assert warning.span.text.startswith(construct)
    assert op not in emitted.files
    assert len(emitted.files) + len(emitted.diagnostics) == len(emitted.model.ops)
    with pytest.raises(opdsl.SourceError, match=r"error\[unsupported\]"):
        run_emitter(lacking(feature), source, only=[op])


@pytest.mark.parametrize(
    ("needs", "results", "body", "place"),
    [
        (Construct.COMPUTED_EXTENTS, "y: f32[e: 2 * size(d)]", "y = 0", "e"),
        (Construct.LOCAL_AXES, "y: i64[]", "let i = axis(2) y = size(i)", "i"),
        (Construct.VALUE_GATHERS, "y: f32[d]", "y = (-x)[d = p]", "(-x)[d = p]"),
        (Construct.RACING_READS, "y: f32[d]", "y = m[d = p]", "m"),
        (Construct.SCATTERS, "y: f32[d]", "y += x", "y += x"),
        (Construct.TOP_K, "y: i64[d]", "y = argtopk(x, d, d)", "argtopk(x, d, d)"),
        (Construct.SCANS, "y: f32[d]", "y = cumsum(x, d)", "cumsum(x, d)"),
        (Construct.BITS, "y: f32[d]", "y = cast(x, f4e2m1fn)", "cast(x, f4e2m1fn)"),
        (Construct.LIKE_RESULTS, "y: like(x)", "y = x", "y"),
        ("argmax", "y: i64[]", "y = argmax(x, d)", "argmax(x, d)"),
        ("uniform", "y: f32[d]", "y = uniform(0, p)", "uniform(0, p)"),
    ],
)
def test_a_back_end_gets_what_is_new_only_if_it_asks(needs, results, body, place):
    source = f"op f(x: f32[d], p: i32[d], mut m: f32[d]) -> ({results}) {{ {body} m = 0 }}"
    released = lacking(None)
    (warning,) = run_emitter(released, source).diagnostics
    assert (warning.code, warning.span.text, needs in warning.message) == ("unsupported", place, True)
    asked = (
        {"constructs": {needs}} if isinstance(needs, Construct) else {"functions": BASIC_FUNCTIONS | {needs}}
    )
    assert [*run_emitter(evolve(released, **asked), source).files] == ["f"]
    is_in_signature = needs in (Construct.COMPUTED_EXTENTS, Construct.LIKE_RESULTS)
    assert bool(run_emitter(evolve(released, reads_bodies=False), source).diagnostics) == is_in_signature


@pytest.mark.parametrize(("listed", "seen"), [(set(), "log1p"), ({"softplus"}, "softplus")])
def test_a_back_end_gets_the_definition_of_a_function_that_it_does_not_list(listed, seen):
    def emit(context):
        for value in context.ops[0].body.values:
            context.write(getattr(value.node, "function", "other"), "")

    emitter = Emitter(api_version=1, summary="", emit=emit, functions=BASIC_FUNCTIONS | listed)
    files = run_emitter(emitter, "op f(x: f32[d]) -> (y: f32[d]) { y = softplus(x) }").files
    assert files.keys() & {"log1p", "softplus"} == {seen}


def test_run_emitter_takes_typed_options_and_writes_on_request(project):
    options = {"scaffold": True, "instances": ["a"], "width": "3"}
    emitted = run_emitter("toy", "## Doc.\nop a(x: f32[]) op b(x: f32[])", options=options, only=["a"])
    assert emitted.scaffolds == {"ops/a.txt"}
    assert "'width': 3, 'instances': ('a',)" in emitted.files["toy.txt"]
    assert (emitted.write_to("out") / "ops/a.txt").read_text() == "Doc.\n"
    with pytest.raises(opdsl.SourceError, match="unknown-option"):
        run_emitter("toy", "op a(x: f32[])", options={"height": 1})


def test_no_cycle_keeps_a_syntax_tree_in_memory():
    """Most commands run without the garbage collector."""

    def trees():
        return sum(type(each) is tree.File for each in gc.get_objects())

    gc.disable()
    try:
        before = trees()
        model = opdsl.load(EXAMPLES / "variants.opdsl")
        assert (bool(model.ops), trees()) == (True, before)
    finally:
        gc.enable()
