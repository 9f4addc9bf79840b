import json
import math

import jsonschema
import pytest

from opdsl.testing import run_emitter
from tests.support.toolchains import EXAMPLES

RARE = r"""
## Ends */ in }] "quotes", ${x}, 漢字 and \
@absent(record = {"a key" = [1, -inf, nan, f32, "f32", true]})
op declared<T: f32 | c64 = f32>(
    xs: list(T[*])?, s: scalar(i64) = verbatim("1L"), axes: list(i32) = [1, 2], text: str = "a\"b\\",
    kinds: list(scalar), mut x: any[*], flag: bool = false,
) -> (out: T[*] inplace(x), extra: list(T[*]) intermediate size("2"))

op computed(x: f16[(p: 2, d), 1], w: f32[d]?) -> (out: f32[d]) {
    let v = x * 2
    out = where(present(w), v[p = 1], lowest(f16)) + index(d) / size(d)
}

op scattered(x: f32[..., d], by: scalar = 2) -> (out: like(x), n: i32[e: size(d) * 2]) {
    let z = zeros(i32, d)
    let k = axis(2)
    z[d = argtopk(x, d, k)] += 1
    n = cumsum(z, d)[d = index(e)]
    out = from_bits(to_bits(softplus(x * by), f4e2m1fn), f8e8m0fnu) + cutoff(x, 1, d, 3)
}
"""
SOURCES = [RARE, *(EXAMPLES / f"{name}.opdsl" for name in ("binary", "declarations", "llm"))]


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def dump(source, **keywords):
    files = run_emitter("json", source, **keywords).files
    return [json.loads(files[name], parse_constant=refuse) for name in ("model.json", "model.schema.json")]


def kinds_in(data):
    if isinstance(data, dict) and "kind" in data:
        yield data["kind"]["const"] if isinstance(data["kind"], dict) else data["kind"]
    for child in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from kinds_in(child)


def test_every_kind_in_the_schema_is_dumped_and_valid():
    seen = set()
    for source in SOURCES:
        model, schema = dump(source, options={"resolve": source is not SOURCES[-1]})
        jsonschema.validate(model, schema)
        seen.update(kinds_in(model))
    assert seen == set(kinds_in(schema))


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model.update(version=2),
        lambda model: model["ops"][0].pop("results"),
        lambda model: model["ops"][1]["body"]["values"][0].update(kind="call"),
        lambda model: model["ops"][0]["type_parameters"][0].update(dtypes=["f33"]),
    ],
)
def test_the_schema_refuses_a_damaged_model(damage):
    model, schema = dump(RARE)
    damage(model)
    assert not jsonschema.Draft202012Validator(schema).is_valid(model)


def test_text_and_constants_keep_their_values_and_kinds():
    op = dump(RARE)[0]["ops"][0]
    assert op["doc"] == 'Ends */ in }] "quotes", ${x}, 漢字 and \\'
    defaults = {each["name"]: each["default"] for each in op["parameters"]}
    assert defaults["text"] == {"kind": "string", "value": 'a"b\\'}
    assert defaults["flag"] == {"kind": "bool", "value": False}
    items = op["annotations"]["absent"]["record"]["value"]["a key"]["value"]
    assert [tuple(item.values()) for item in items] == [
        *[("int", 1), ("float", "-inf"), ("float", "nan")],
        *[("dtype", "f32"), ("string", "f32"), ("bool", True)],
    ]


def test_a_tool_can_evaluate_a_body_from_the_dump_alone():
    (op,) = dump(EXAMPLES / "llm.opdsl", only=["silu_and_mul"])[0]["ops"]
    functions = {"multiply": math.prod, "sigmoid": lambda operands: 1 / (1 + math.exp(-operands[0]))}
    values = []
    for value in op["body"]["values"]:
        if value["kind"] == "read":
            values.append((2.0, 5.0)[value["fixed"]["half"]])
        else:
            values.append(functions[value["function"]]([values[at] for at in value["operands"]]))
    assert values[op["body"]["writes"][0]["value"]] == pytest.approx(8.80797078)


def test_resolve_gives_each_instances_dtypes():
    (op,) = dump(EXAMPLES / "binary.opdsl", only=["add"], options={"resolve": True})[0]["ops"]
    (mixed,) = [each for each in op["instances"] if each["bindings"] == {"A": "i32", "B": "f16"}]
    assert len(op["instances"]) == 16
    assert mixed["dtypes"] == {"x": "i32", "y": "f16", "out": "f16"}
    assert mixed["values"][-1] == {"result": "f32", "operands": ["f32", "f32"], "constant": None}


def test_new_constructs_are_dumped_as_written():
    op = dump(RARE)[0]["ops"][2]
    twice = {"kind": "formula", "function": "multiply", "operands": [{"kind": "size", "of": ["d"]}, 2]}
    assert [tuple(axis.values()) for axis in op["axes"]] == [
        ("d", None, False),
        ("e", twice, False),
        ("k", 2, True),
    ]
    values, write = op["body"]["values"], op["body"]["writes"][0]
    assert (write["tensor"], write["adds"], values[write["scattered"]["d"]]["along"]) == ("z", True, "k")
    assert "softplus" in [value.get("function") for value in values]
    assert op["results"][0]["like"] == "x"


def test_the_format(snapshot):
    assert dump("op half(x: f16[d]) -> (out: f16[d]) { out = x / 2 }")[0] == snapshot
