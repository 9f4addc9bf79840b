"""The paddle back end's output, linked to Paddle 3.3.1 and run."""

import re
import shutil

import pytest

from opdsl.cli import main
from opdsl.testing import run_emitter
from tests.paddle.wheel import (
    HEADERS,
    HERE,
    JANUARY_2025,
    PADDLE,
    SOURCES,
    compile_objects,
    compiler,
    drive,
    generated_sources,
    link,
    needs_data,
    virtual_methods,
)
from tests.support.toolchains import EXAMPLES, run

DRIVERS = HERE / "drivers"
RELEASED_METHODS = virtual_methods((PADDLE / "include" / HEADERS / "operants_base.h").read_text())
# For x = [6, 2, 3], y = [3, 4, 3], i = 12, j = 10, and rows and places that name 2 and 0.
EXPECTED = {
    "x + y": "9 6 6",
    "x - y": "3 -2 0",
    "x * y": "18 8 9",
    "x / y": "2 0.5 1",
    "x + 4": "10 6 7",
    "x - 4": "2 -2 -1",
    "x * 4": "24 8 12",
    "x / 4": "1.5 0.5 0.75",
    "12 + x": "18 14 15",
    "12 - x": "6 10 9",
    "12 * x": "72 24 36",
    "12 / x": "2 6 4",
    "x < y": "0 1 0",
    "x <= y": "0 1 1",
    "x == y": "0 0 1",
    "x != y": "1 1 0",
    "x > y": "1 0 0",
    "x >= y": "1 0 1",
    "i & j": "8",
    "i | j": "14",
    "i ^ j": "6",
    "~i": "-13",
    "-x": "-6 -2 -3",
    "x.pow(y)": "216 16 27",
    "x.pow(2)": "36 4 9",
    "y.elementwise_pow(x)": "729 16 27",
    "of({-2, 1}).abs()": "2 1",
    "of({1}).exp()": "2.71828",
    "of({2}).log()": "0.693147",
    "of({-1.5}).floor()": "-2",
    "x.assign()": "6 2 3",
    "x.maximum(y)": "6 4 3",
    "x.minimum(y)": "3 2 3",
    "x.matmul(y)": "35",
    "x.max()": "6",
    "x.sum()": "11",
    "x.scale(2, 1, false)": "14 6 8",
    "x.roll({1}, {0})": "3 6 2",
    "i.expand({2})": "12 12",
    "x.tile({2})": "6 2 3 6 2 3",
    "x.gather_nd(places)": "3 6",
    "x.scatter(rows, of({7, 8}))": "8 2 7",
    "x.scatter_nd_add(places, of({7, 8}))": "14 2 10",
}


def differences(report):
    return {call: report[call] for call, expected in EXPECTED.items() if report[call] != expected}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """What one driver reports with all our files, with a fault in them, and with Paddle's own manager."""
    emitted = run_emitter("paddle", HERE / "released.opdsl")
    folder = emitted.write_to(tmp_path_factory.mktemp("released"))
    source = emitted.files[f"{SOURCES}/tensor_operants.cc"]
    (folder / "faulty.cc").write_text(source.replace("::subtract(x, y)", "::subtract(y, x)"))
    objects = compile_objects(folder, DRIVERS / "released.cc", "faulty.cc", *generated_sources(folder))
    builds = {
        "ours": ("released", "tensor_operants", "operants_manager", "tensor_api"),
        "faulty": ("released", "faulty", "operants_manager", "tensor_api"),
        "handed over": ("released", "tensor_operants"),
    }
    libraries = [link(folder / f"{name}.so", map(objects.get, parts)) for name, parts in builds.items()]
    return dict(zip(builds, drive(*libraries), strict=True))


def test_the_interface_is_the_wheels():
    header = run_emitter("paddle", HERE / "released.opdsl").files[f"{HEADERS}/operants_base.h"]
    assert len(RELEASED_METHODS) == 42
    assert virtual_methods(header) == RELEASED_METHODS
    assert "inline namespace" not in header


def test_every_method_and_operator_of_tensor(released):
    assert differences(released["ours"]) == {}


def test_a_planted_fault_shows(released):
    assert differences(released["faulty"]) == {"x - y": "-3 2 0"}


def test_the_wheels_manager_can_call_our_operants(released):
    assert differences(released["handed over"]) == {}


def test_the_mode_picks_the_operants(released):
    assert [released["ours"][f"set '{mode}'"] for mode in ("eager", "static", "phi")] == ["100", "200", "9"]


@pytest.mark.parametrize("mode", ["eager", "static", "phi"])
def test_an_unset_pointer_throws(released, mode):
    pattern = f"threw .*Unavailable.*OperantsManager::{mode}_operants is not initialized"
    assert re.match(pattern, released["ours"][f"unset '{mode}'"])


@pytest.mark.parametrize("mode", ["", "lazy"])
def test_an_unset_or_unknown_mode_throws(released, mode):
    pattern = f"threw .*Unimplemented.*FLAGS_tensor_operants_mode is '{mode}'"
    assert re.match(pattern, released["ours"][f"set '{mode}'"])


def test_the_binary_example_works_by_itself_however_it_is_linked(tmp_path):
    arguments = [str(EXAMPLES / "binary.opdsl"), "--option", "instances=f32_f32", "-o", str(tmp_path)]
    assert main(["emit", "--backend", "paddle", *arguments]) == 0
    objects = compile_objects(tmp_path, DRIVERS / "binary.cc", *generated_sources(tmp_path)).values()
    libraries = [link(tmp_path / f"{kind}.so", objects, symbolic=kind) for kind in (True, False)]
    for report in drive(*libraries):
        assert list(report.values()) == ["9", "3", "18", "2", "3", "1.5", "-5", "6"]

    # With 12 methods for the wheel's 42, one shared symbol could send a call through the wrong table.
    def class_symbols(library):
        lines = run("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
        return {symbol for symbol in lines if "Operants" in symbol}

    ours, wheels = class_symbols(libraries[0]), class_symbols(PADDLE / "libs" / "libphi_core.so")
    assert ours and wheels and not ours & wheels


def test_phi_mode_runs_an_ops_own_body_unless_it_is_mapped(tmp_path):
    source = """
        op add(x: f32[...], y: f32[...]) -> (out: f32[...]) { out = x + 2 * y }
        @paddle(name = "subtract")
        op sub(x: f32[...], y: f32[...]) -> (out: f32[...]) { out = x - 2 * y }
        op scale(x: f32[...], by: scalar = 3) -> (out: f32[...] inplace(x)) { out = x * by + 1 }
        op halve(mut x: f32[n], bias: f32[n]?) { x = x / 2 + (bias ?? 0) }
    """
    run_emitter("paddle", source, options={"inplace": True}).write_to(tmp_path)
    objects = compile_objects(tmp_path, DRIVERS / "bodies.cc", *generated_sources(tmp_path)).values()
    (report,) = drive(link(tmp_path / "bodies.so", objects))
    *numbers, refusal = report.values()
    assert numbers == ["12", "8", "3", "19", "13", "13", "9.5"]
    assert "add: `y` has shape [3], which does not fit" in refusal

    (warning,) = run_emitter("paddle", source, options={"interface": "2023-02"}, only=["add"]).diagnostics
    assert "calls Paddle's `add` and not this body" in warning.message


def test_every_form_of_signature(tmp_path):
    emitted = run_emitter("paddle", HERE / "forms.opdsl", options={"inplace": True})
    assert emitted.diagnostics == ()
    folder = emitted.write_to(tmp_path)
    shutil.copytree(DRIVERS, folder, dirs_exist_ok=True)
    parts = [folder / "forms.cc", *generated_sources(folder)]
    (folder / "all.cc").write_text("".join(f'#include "{part}"\n' for part in parts))
    (report,) = drive(link(folder / "forms.so", compile_objects(folder, "all.cc").values()))
    texts = bytes(map(int, report.pop("m.texts()").split())).decode()
    assert texts == 'a, "b" {c} */ }] ${HOME} ??/ é\\|a\0b|x,y|}|set'
    assert report == {
        "m.full({2}, 7)": "7 7",
        "(m.add_(t, of({10})), t)": "11 12",
        "(m.fill_(t), t)": "5 5",
        "(m.full_(t, {2}, 4), t)": "4 4",
        "(m.sgd_(t, of({0.5}), of({2, 4}), absent), t)": "3 2",
        "returns its input": "1",
        "std::get<0>(m.topk(x, 2))": "6 3",
        "std::get<1>(m.topk(x, 2))": "0 2",
        "m.concat({x, x})": "6 -2 3 6 -2 3",
        "m.split(x, {1, 2}, 0).at(1)": "-2 3",
        "dropout": "3 -1 1.5",
        "m.scale(x)": "15 -5 7.5",
        "m.sparse_values(m.sparse_abs(m.sparse_to_sparse_coo(of({0, -2, 3}), 1)))": "2 3",
        "m.names(x, 1, 2, 3, 4, 5, 6)": "1 2 3 4 5 6",
        "m.numbers(x, 9, 1.5)": "9 1.5 255 0.5 -inf 0.25 2.5 1",
        "nothing()": "called",
    }


EXTREME_DEFAULTS = {
    "f16": ["65504", "-0.0"],
    "f32": ["16777217", "-9223372036854775808", "1" + "0" * 30, "3.4028235e38", "1e-45", "nan"],
    "f64": ["9007199254740993", "18446744073709551615", "5e-324", "-inf"],
    "i32": ["-2147483648", "0"],
    "u32": ["4294967295"],
    "i64": ["-9223372036854775808", "9223372036854775807"],
    "scalar": ["0", "18446744073709551615", "-9223372036854775808", "1" + "0" * 30, "true", '"1"', "nan"],
    "str": ['"a"', '""'],
}


def test_the_headers_compile_with_extreme_defaults_and_with_macros_for_names(tmp_path):
    declared = [
        form.format(type=kind, value=value)
        for kind, values in EXTREME_DEFAULTS.items()
        for value in values
        for form in (
            "{type} = {value}",
            "{type}? = {value}",
            "list({type}) = [{value}]",
            "list({type})? = [{value}, {value}]",
        )
    ]
    declared += ["int_array = [0]", "int_array? = [0]", "int_array? = []", 'place? = "cpu"', "dtype? = f16"]
    source = "".join(f"op f{index}(a: {text})\n" for index, text in enumerate(declared))
    source += '@paddle(spelled_defaults = {a = "{1000000001}", b = "1LL"})'
    source += "op kept(a: list(f32) = [1000000001], b: scalar = 1)"
    emitted = run_emitter("paddle", f"{source} op B0(x: f32[*], mine: i32)")
    assert emitted.diagnostics == ()
    folder = emitted.write_to(tmp_path)
    parts = (f"{HEADERS}/tensor_operants.h", f"{SOURCES}/operants_manager.cc")
    includes = "".join(f'#include "{part}"\n' for part in parts)
    (folder / "all.cc").write_text(
        f"#include <termios.h>\n#define mine 7\n{includes}static_assert(B0 + mine == 7);"
    )
    run(*compiler(folder), "-fsyntax-only", folder / "all.cc")


def test_further_members_compile_with_a_tensor_h_that_declares_them(tmp_path):
    source = "op sin(x: any[*]) -> (out: any[*] inplace(x))"
    run_emitter("paddle", source, options={"members": "sin,sin_", "inplace": True}).write_to(tmp_path)
    header = (PADDLE / "include" / HEADERS / "tensor.h").read_text()
    members = "Tensor exp() const; Tensor sin() const; Tensor& sin_();"
    (tmp_path / HEADERS / "tensor.h").write_text(header.replace("Tensor exp() const;", members))
    (compiled,) = compile_objects(tmp_path, tmp_path / SOURCES / "tensor_api.cc").values()
    defined = run("nm", "-C", "--defined-only", compiled)
    assert "paddle::Tensor::sin() const" in defined and "paddle::Tensor::sin_()" in defined


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    output = tmp_path_factory.mktemp("imported") / "ops.opdsl"
    files = [
        str(JANUARY_2025 / f"{kind}ops.yaml") for kind in ("", "dygraph_", "fused_", "sparse_", "strings_")
    ]
    assert main(["import", "paddle-yaml", *files, "-o", str(output)]) == 0
    return output


@needs_data
def test_paddles_own_files_give_the_very_files_that_were_run(imported):
    emitted = run_emitter("paddle", imported, options={"operants": JANUARY_2025 / "tensor_operants.yaml"})
    assert virtual_methods(emitted.files[f"{HEADERS}/operants_base.h"]) == RELEASED_METHODS
    assert emitted.files == run_emitter("paddle", HERE / "released.opdsl").files


@needs_data
def test_every_forward_op_of_paddle_has_a_method_that_compiles(imported, tmp_path):
    """Not tensor_operants.cc, since many of these ops had changed by 3.3."""
    emitted = run_emitter("paddle", imported, options={"inplace": True})
    assert all("only for static graphs" in warning.message for warning in emitted.diagnostics)
    assert (len(emitted.model.ops), len(emitted.diagnostics)) == (640, 56)
    assert len(virtual_methods(emitted.files[f"{HEADERS}/operants_base.h"])) > 640 - 56
    folder = emitted.write_to(tmp_path)
    parts = (f"{HEADERS}/tensor_operants.h", f"{SOURCES}/operants_manager.cc", f"{SOURCES}/tensor_api.cc")
    (folder / "all.cc").write_text("".join(f'#include "{part}"\n' for part in parts))
    run(*compiler(folder), "-fsyntax-only", folder / "all.cc")
