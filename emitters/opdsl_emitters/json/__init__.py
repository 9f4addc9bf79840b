"""The checked model as JSON, with its schema, for tools in other languages."""

import json

from opdsl.api import FUNCTIONS, REDUCTIONS, Construct, Context, Emitter, Kind, Option
from opdsl_emitters.json.description import SCHEMA, VERSION, encode_op

SCHEMA_FILE = "model.schema.json"


def emit(context: Context) -> None:
    ops = [encode_op(op, resolve=context.options["resolve"]) for op in context.ops]
    # An op to a line keeps a large model quick to write, and a diff to the ops that changed.
    lines = ",\n".join(json.dumps(op, ensure_ascii=True, allow_nan=False) for op in ops)
    context.write(
        "model.json", f'{{"$schema": "{SCHEMA_FILE}", "version": {VERSION}, "ops": [\n{lines}\n]}}\n'
    )
    context.write(SCHEMA_FILE, json.dumps(SCHEMA, indent=2) + "\n")


EMITTER = Emitter(
    api_version=1,
    summary="the checked model as JSON, with its schema",
    emit=emit,
    constructs=frozenset(Construct),
    functions=frozenset(FUNCTIONS.keys() | REDUCTIONS.keys())
    - {"clamp"},  # Readers know its `min` and `max`.
    options=(Option("resolve", Kind.FLAG, "list each op's instances, with every dtype worked out", False),),
)
