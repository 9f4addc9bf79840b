"""The checked model: frozen, with spans, and free of any back end's concerns."""

from opdsl.model import body
from opdsl.model.body import Body
from opdsl.model.dtypes import DType
from opdsl.model.functions import FUNCTIONS, REDUCTIONS
from opdsl.model.inference import Typing, infer_types
from opdsl.model.ops import (
    Annotation,
    AnnotationEntry,
    Axis,
    Extent,
    Formula,
    Model,
    Op,
    Parameter,
    TypeParameter,
)
from opdsl.model.spelling import spell_constant, spell_extent, spell_signature
from opdsl.model.types import (
    LEADING,
    Constant,
    Element,
    Floating,
    FrameworkKind,
    FrameworkType,
    Instance,
    ListType,
    Promoted,
    Record,
    ScalarType,
    Shape,
    TensorType,
    Type,
    TypeVariable,
    Verbatim,
)

__all__ = [
    "FUNCTIONS",
    "LEADING",
    "REDUCTIONS",
    "Annotation",
    "AnnotationEntry",
    "Axis",
    "Body",
    "Constant",
    "DType",
    "Element",
    "Extent",
    "Floating",
    "Formula",
    "FrameworkKind",
    "FrameworkType",
    "Instance",
    "ListType",
    "Model",
    "Op",
    "Parameter",
    "Promoted",
    "Record",
    "ScalarType",
    "Shape",
    "TensorType",
    "Type",
    "TypeParameter",
    "TypeVariable",
    "Typing",
    "Verbatim",
    "body",
    "infer_types",
    "spell_constant",
    "spell_extent",
    "spell_signature",
]
