"""Paddle's op files: the way back from `opdsl import paddle-yaml`, and the way in for new ops."""

from opdsl.api import Construct, Emitter
from opdsl_emitters.paddle_yaml.files import emit

EMITTER = Emitter(
    api_version=1,
    summary="Paddle's YAML op definitions",
    emit=emit,
    constructs=frozenset({Construct.COMPUTED_EXTENTS, Construct.LIKE_RESULTS}),
    reads_bodies=False,
    keeps_order=True,
)
