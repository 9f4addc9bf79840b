"""Op files in the other forms that Paddle has read give the same ops as today's form."""

import pytest

from tests.paddle.entries import imported
from tests.support.cli import opdsl

TODAY = """
- op : pool
  args : (Tensor[] x, Tensor bias, IntArray shape, int64_t[] axes = {1, 2}, str mode = "const a& std::string")
  output : Tensor[](out){x.size()}, Tensor(mask)
  kernel : {func : "pool, pool_sr", data_type : bias > x}
  inplace : (bias -> mask)
  optional : bias
  intermediate : mask
- backward_op : pool_grad
  forward : pool (Tensor x, int axis) -> Tensor(out)
  args : (Tensor out_grad)
  output : Tensor(x_grad)
  invoke : scale(out_grad, 2)
"""
PARSED = """
- name: pool
  inputs:
  - {typename: 'Tensor[]', name: x, optional: false}
  - {typename: Tensor, name: bias, optional: true}
  attrs:
  - {typename: IntArray, name: shape}
  - {typename: 'int64_t[]', name: axes, default_value: '{1, 2}'}
  - {typename: str, name: mode, default_value: '"const a& std::string"'}
  outputs:
  - {typename: 'Tensor[]', name: out, size: x.size(), intermediate: false}
  - {typename: Tensor, name: mask, intermediate: true}
  kernel:
    func: [pool, pool_sr]
    backend: null
    data_type: {ordered: true, candidates: [bias, x]}
  inplace: {mask: bias}
  backward: null
- name: pool_grad
  inputs: [{typename: Tensor, name: out_grad}]
  attrs: []
  outputs: [{typename: Tensor, name: x_grad}]
  forward:
    name: pool
    inputs: [{name: x, typename: Tensor}]
    attrs: [{name: axis, typename: int}]
    outputs: [{name: out, typename: Tensor}]
  invoke: {func: scale, args: 'out_grad, 2'}
"""
API = TODAY.replace("op :", "api :")
FORMS = {
    "name": TODAY.replace("- op :", "- name:").replace("backward_op :", "name:"),
    "api": API,
    "C++ types": API.replace(
        "Tensor[] x, Tensor bias, IntArray shape, int64_t[] axes = {1, 2}, str mode",
        "const std::vector<Tensor>& x, paddle::optional<const Tensor&> bias, const ScalarArray &shape, "
        "const std::vector<int64_t>& axes = {1, 2}, const std::string& mode",
    ).replace("Tensor[](out)", "std::vector<Tensor>(out)"),
    "parsed": PARSED,
    "a repeated key": TODAY.replace("  args : (Tensor out", "  args : (int lost)\n  args : (Tensor out"),
    "a repeated inner key": TODAY.replace("{func :", "{func : lost, func :"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_ops(form, tmp_path):
    (file := tmp_path / "ops.yaml").write_text(TODAY)
    expected = imported(file)
    assert FORMS[form] != TODAY
    file.write_text(FORMS[form])
    assert imported(file) == expected


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        (FORMS["a repeated key"], 0, "11:3: warning[duplicate-name]: the key `args` stands twice"),
        (
            PARSED.replace("typename: IntArray, ", ""),
            1,
            "7:5: error[bad-entry]: expected text for `typename`",
        ),
        (
            PARSED.replace("attrs: []", "attrs: [x]"),
            1,
            "21:10: error[bad-entry]: expected a list of mappings",
        ),
    ],
)
def test_messages_have_their_line(text, status, message, tmp_path):
    (file := tmp_path / "ops.yaml").write_text(text)
    outcome = opdsl("import", "paddle-yaml", file, "-o", tmp_path / "out.opdsl")
    assert outcome.status == status
    assert outcome.err.startswith(f"{file}:{message}")
