"""Doc comments in any script reach each back end's output as they were written."""

import pytest

from opdsl.testing import run_emitter
from tests.paddle.entries import imported

# Joiners, a variation selector, a flag's tags, a soft hyphen, a direction mark, wide and no-break spaces,
# and an emoji that is newer than Python 3.11's Unicode.
KEPT = "a\u200db\u200cc\ufe0f\U000e0067d\xade\u200ff\u3000g\xa0h\U0001fae8"
SOURCE = f"## {KEPT} x\u202ey\nop f(x: f32[n]) -> (y: f32[n]) {{ y = x }}"
OPTIONS = {"migraphx": {"shapes": "x:8"}}


@pytest.mark.parametrize(
    "backend",
    ["hip", "torch", "ck_tile", "migraphx", "paddle", "paddle_yaml", "tablegen", "markdown", "triton"],
)
def test_only_controls_are_spelled_out(backend):
    output = "".join(run_emitter(backend, SOURCE, options=OPTIONS.get(backend, {})).files.values())
    assert f"{KEPT} xU+202Ey" in output
    assert "\u202e" not in output


def test_a_comment_in_paddles_yaml(tmp_path):
    (file := tmp_path / "ops.yaml").write_text(f"# {KEPT}\n- {{op: f, args: (), output: Tensor}}", "utf-8")
    assert imported(file).startswith(f"## {KEPT}\n")
