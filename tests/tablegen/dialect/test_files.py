"""What `style=dialect` writes, short of compiling it."""

import re

import pytest

from opdsl.api import FUNCTIONS, REDUCTIONS, SourceError
from opdsl.testing import check_tables, run_emitter
from opdsl_emitters.tablegen import EMITTER
from tests.paddle.wheel import JANUARY_2025, needs_data
from tests.support.cli import opdsl
from tests.support.mlir import tblgen

OPTIONS = {"style": "dialect", "name": "toy"}
FLAGS = ("--backend", "tablegen", "--option", "style=dialect", "--option", "name=toy")


def test_every_function_is_lowered_or_defined_by_others():
    assert check_tables("tablegen", options=OPTIONS)
    assert all(name in EMITTER.functions or row.definition for name, row in (FUNCTIONS | REDUCTIONS).items())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"style": "dialect"}, "needs a `name`"),
        ({"name": "toy"}, "only `style=dialect` takes a `name`"),
        (OPTIONS | {"dialect": True}, "has its own"),
        *((OPTIONS | {"name": name}, "cannot be the name") for name in ("Toy", "a-b", "a__b", "../a", "")),
        *((OPTIONS | {"name": name}, "already uses") for name in ("linalg", "class", "std", "opdsl")),
    ],
)
def test_wrong_options_are_errors(options, message):
    with pytest.raises(SourceError) as raised:
        run_emitter("tablegen", "op f(x: f32[*])", options=options)
    assert message in raised.value.diagnostics[0].message


def test_ops_that_would_share_a_class_are_an_error():
    with pytest.raises(SourceError) as raised:
        run_emitter("tablegen", "op a_b(x: f32[*])\nop aB(x: f32[*])", options=OPTIONS)
    assert "both give the C++ class `ABOp`" in raised.value.diagnostics[0].message


def test_one_def_and_one_lowering_serve_every_instance():
    source = """type N = i8 | i32 | f16 | f64
        op f<A: N, B: N, C: N>(a: A[n], b: B[n], c: C[n]) -> (y: f64[n]) { y = a * b + c }"""
    files = run_emitter("tablegen", source, options=OPTIONS).files
    assert len(re.findall(r"(?m)^def ", files["include/Toy/ToyOps.td"])) == 1
    assert re.findall(r"choose<DType>\(({.*?})", files["lib/Toy/ToyToLinalg.cpp"]) == [
        '{"A", "B"}',
        '{"A", "B", "C"}',
    ]


@needs_data
def test_paddles_ops_pass_tblgen(tmp_path):
    files = [JANUARY_2025 / f"{name}.yaml" for name in ("ops", "dygraph_ops", "backward")]
    assert opdsl("import", "paddle-yaml", *files, "-o", source := tmp_path / "paddle.opdsl").status == 0
    assert opdsl("emit", *FLAGS, source, "-o", tmp_path / "toy").status == 0
    ops, include = tmp_path / "toy/include/Toy/ToyOps.td", f"-I{tmp_path}/toy/include"
    names = re.findall(
        r'return ::llvm::StringLiteral\("toy\.(.*)"\)', tblgen(22, ops, include, "-gen-op-decls")
    )
    assert sorted(names) == sorted(re.findall(r"(?m)^op (\w+)", source.read_text()))
    for generator in ("-gen-op-defs", "-gen-op-doc"):
        tblgen(22, ops, include, generator, "-o", tmp_path / "generated")
