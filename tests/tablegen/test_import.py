"""`opdsl import phi-kernels` on made-up registries."""

import json
import re

import pytest

from opdsl import load
from opdsl.diagnostics import Source
from opdsl.formatting import format_source
from opdsl.model import spell_signature
from opdsl.testing import run_emitter
from tests.support.cli import opdsl, opdsl_process
from tests.support.kernel_registry import MADE_UP, kernel, saved

STRING = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
ENTRY = '{"(CPU, NCHW, float32)": {"input": [], "output": [], "attribute": []}}'


def imported(folder, registry, yaml=None):
    names = []
    if yaml:
        (folder / "ops.yaml").write_text(yaml)
        names = ["--names", folder / "ops.yaml"]
    outcome = opdsl("import", "phi-kernels", saved(folder, registry), *names, "-o", folder / "out.opdsl")
    assert (outcome.status, outcome.err) == (0, "")
    return load(folder / "out.opdsl").ops


def parameter_names(op):
    return " ".join(parameter.name for parameter in op.parameters + op.results)


def test_the_file_is_formatted(tmp_path, snapshot):
    imported(tmp_path, MADE_UP)
    source = Source.read(tmp_path / "out.opdsl")
    assert format_source(source) == source.text == snapshot


def test_kernels_that_differ_in_dtype_and_target_are_one_op(tmp_path):
    kernels = [
        kernel(dtype, target, outputs=[f"{target}, NCHW, int64"])
        for target in ("CPU", "GPU")
        for dtype in ("float32", "int64")
    ]
    (op,) = imported(tmp_path, {"argmax": kernels})
    assert spell_signature(op) == "op argmax<T: f32 | i64>(in0: T[*]) -> (out0: i64[*])"
    assert op.annotation("tablegen") == {"targets": ("CPU", "GPU")}


def test_a_variant_never_takes_the_name_of_another_kernel(tmp_path):
    ops = imported(tmp_path, {"f": [kernel(), kernel("int8", "GPU")], "f_gpu": [kernel()]})
    names = [(op.name, op.annotation("tablegen").get("name")) for op in ops]
    assert names == [("f", None), ("f_gpu_2", "f"), ("f_gpu", None)]


def test_mangled_attribute_types(tmp_path):
    spellings = {
        "b": "bool",
        "i": "i32",
        "l": "i64",
        "f": "f32",
        "d": "f64",
        STRING: "str",
        "N3phi5dtype7float16E": "f16",
        "N3phi5dtype8bfloat16E": "bf16",
        "St6vectorIiSaIiEE": "list(i32)",
        "St6vectorIlSaIlEE": "list(i64)",
        f"St6vectorI{STRING}SaIS5_EE": "list(str)",
        "N6paddle12experimental8DataTypeE": "dtype",
        "N6paddle12experimental10DataLayoutE": "layout",
        "N3phi5PlaceE": "place",
        "N6paddle12experimental10ScalarBaseIN3phi11DenseTensorEEE": "scalar",
        "N6paddle12experimental15ScalarArrayBaseIN4pten11DenseTensorEEE": "int_array",
        "N6paddle12experimental12IntArrayBaseIN3phi11DenseTensorEEE": "int_array",
    }
    (op,) = imported(tmp_path, {"f": [kernel(attributes=spellings)]})
    assert [str(attribute.type) for attribute in op.attributes] == list(spellings.values())


@pytest.mark.parametrize(
    ("args", "keys", "names"),
    [
        ("Tensor x, int axis, Scalar by", "func: f", "x axis by y"),
        ("Tensor x, int axis, float by", 'func: "g{dense -> dense}, f {sparse_coo -> dense}"', "x axis by y"),
        ("Tensor x, float by, Place p, int axis", "func: f, param: [x, axis, by]", "x axis by y"),
        ("Tensor x, float by", "func: f, param: [x, 0, by]", "x attr0 by y"),
        ("Tensor T, int not, float in0", "func: f, param: [T, not, in0]", "T_2 not_ in0 y"),
        ("Tensor x, Tensor w, int axis, float in0", "func: f", "in0_2 axis in0 y"),
        ("Tensor x, int axis", "func: f", "x attr0 attr1 y"),
        ("Tensor x, bool keep, float by", "func: f", "x attr0 attr1 y"),
        ("Tensor x, int axis, float by", "func: g", "in0 attr0 attr1 out0"),
    ],
)
def test_names_come_from_an_op_that_fits(tmp_path, args, keys, names):
    yaml = f"- op: caller\n  args: ({args})\n  output: Tensor(y)\n  kernel: {{{keys}}}\n"
    (op,) = imported(tmp_path, {"f": [kernel(attributes=["int", "float"])]}, yaml)
    assert parameter_names(op) == names


def test_marks_come_from_the_op_that_gives_the_names(tmp_path):
    yaml = """- op: f
  args: (Tensor[] xs, Tensor bias, Tensor[] more)
  output: Tensor[](parts){xs.size()}, Tensor(mask)
  optional: bias, more, mask
  kernel: {func: f}
"""
    (op,) = imported(tmp_path, {"f": [kernel(inputs=3, outputs=2)]}, yaml)
    assert spell_signature(op) == (
        "op f<T: f32>(xs: list(T[*]), bias: T[*]?, more: list(T[*])?) -> (parts: list(T[*]), mask: T[*]?)"
    )


def test_no_imported_op_is_taken_for_pure(tmp_path):
    yaml = "- {op: bernoulli, args: (Tensor x), output: Tensor(out), kernel: {func: bernoulli}}"
    imported(tmp_path, {"bernoulli": [kernel()], "randperm": [kernel(inputs=0)]}, yaml)
    assert opdsl("import", "paddle-yaml", tmp_path / "ops.yaml", "-o", tmp_path / "yaml.opdsl").status == 0
    for source, count in ("out.opdsl", 2), ("yaml.opdsl", 1):
        text = run_emitter("tablegen", tmp_path / source).files["phi_cpu_kernels.td"]
        assert re.findall(r"_Kernel<.*, (.*)> \{", text) == ["[]"] * count


def test_stray_spaces_change_nothing(tmp_path):
    first, second = kernel(attributes=["int"]), kernel("int64", attributes=["int"])
    clean = imported(tmp_path, {"f": [first, second]})
    (tmp_path / "out.opdsl").unlink()
    assert imported(tmp_path, {" f": [first], "f\t": [kernel("int64", attributes=[" int "])]}) == clean


def test_json_as_people_save_it(tmp_path):
    imported(tmp_path, MADE_UP)
    text = json.dumps(MADE_UP, indent="\t").replace("abs", "\\u0061bs").replace("CPU, ", "CPU,")
    messy = tmp_path / "my kernels é.json"
    messy.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    environment = {"LC_ALL": "C", "PYTHONHASHSEED": "7"}
    outcome = opdsl_process("import", "phi-kernels", messy, "-o", "b c.opdsl", env=environment, cwd=tmp_path)
    assert (outcome.status, outcome.err) == (0, "")
    assert (tmp_path / "b c.opdsl").read_bytes() == (tmp_path / "out.opdsl").read_bytes()


def one(entry):
    return f'{{"f": [\n{entry}]}}'


FAULTS = {
    "empty": (" \n", "1:1: error[empty-file]"),
    "no kernels": ("{}", "1:1: error[no-input]"),
    "not UTF-8": ("{}".encode("utf-16"), "1:1: error[not-utf8]"),
    "YAML": ("- op: abs\n", "1:1: error[wrong-kind]"),
    "other JSON": ('{"name": "left-pad"}', "1:10: error[wrong-kind]"),
    "cut short": (one(ENTRY)[:-2], "2:71: error[syntax]: expected `,` or `]`, found the end of the file"),
    "open string": ('{"f', "1:2: error[syntax]: unterminated string"),
    "bad escape": ('{"\\q": []}', "1:3: error[syntax]: invalid \\escape"),
    "trailing comma": (one(ENTRY + ","), "2:72: error[syntax]"),
    "two documents": (one(ENTRY) + "\n{}", "3:1: error[syntax]: expected the end"),
    "deep arrays": ('{"f": ' + "[" * 100_000, "1:8: error[syntax]"),
    "deep objects": (one('{"a": {"input": ' * 100_000), "2:17: error[syntax]"),
    "name twice": (f'{{"f": [{ENTRY}],\n"f ": [{ENTRY}]}}', "2:9: error[duplicate-name]"),
    "kernel twice": (one(f"{ENTRY},\n{ENTRY}"), "3:2: error[duplicate-name]"),
    "part twice": (one(ENTRY.replace("output", "input")), "2:40: error[duplicate-name]"),
    "part missing": (
        one(ENTRY.replace('"input": [], ', "")),
        '2:2: error[bad-entry]: this kernel has no "in',
    ),
    "unknown part": (one(ENTRY.replace("input", "inputs")), "2:27: error[bad-entry]"),
    "null": (one(ENTRY.replace("[]", "[null]")), "2:37: error[syntax]: expected an input in double quotes"),
    "short key": (one(ENTRY.replace("NCHW, ", "")), "2:2: error[bad-entry]"),
    "code in a key": (one(ENTRY.replace("NCHW", "N}]")), "2:2: error[bad-entry]"),
    "code in a name": (one(ENTRY).replace('"f"', '"f*/\\ud800"'), "1:2: error[bad-entry]"),
    "dtype": (one(ENTRY.replace("32", "31")), "2:2: error[unknown-type]: unknown dtype `float31`"),
    "too wide to check": (one(ENTRY.replace("[]}", json.dumps(["int"] * 257) + "}")), "2:2: error[limit]"),
    "attribute": (one(ENTRY.replace("[]}", '["vector<T>"]}')), "2:68: error[unknown-type]"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_gets_one_located_message_and_the_old_output_stays(tmp_path, fault):
    text, message = FAULTS[fault]
    path, output = tmp_path / "k.json", tmp_path / "out.opdsl"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    output.write_text("op old()")
    outcome = opdsl("import", "phi-kernels", path, "-o", output, "--format", "concise")
    assert outcome.status == 1
    assert outcome.err.startswith(f"{path}:{message}")
    assert outcome.err.count("\n") == 1
    assert output.read_text() == "op old()"


def test_several_faults_in_one_run(tmp_path):
    path = saved(tmp_path, {"f": [kernel("float31")], "g": [], "h": [kernel(attributes=["Foo"])]})
    outcome = opdsl("import", "phi-kernels", path, "-o", tmp_path / "out.opdsl")
    assert outcome.err.count("error[unknown-type]") == 2
    assert 'warning[no-input]: "g" has no kernels' in outcome.err


def test_files_that_cannot_be_used(tmp_path):
    path, output = saved(tmp_path, MADE_UP), tmp_path / "out.opdsl"
    before = path.read_text()
    assert "error[unreadable-file]" in opdsl("import", "phi-kernels", tmp_path / "no", "-o", output).err
    assert "error[wrong-kind]" in opdsl("import", "phi-kernels", path, "--names", path, "-o", output).err
    assert "error[unwritable-file]" in opdsl("import", "phi-kernels", path, "-o", tmp_path).err
    assert opdsl("import", "phi-kernels", path, "-o", path).status == 2
    assert path.read_text() == before
    assert not output.exists()
