"""The checked model: frozen, with spans, and free of any back end's concerns."""

from opdsl.model import body
from opdsl.model.body import Body
from opdsl.model.builder import BodyBuilder
from opdsl.model.definitions import expand_definitions
from opdsl.model.dtypes import DType
from opdsl.model.functions import FUNCTIONS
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
from opdsl.model.reductions import REDUCTIONS, SCANS
from opdsl.model.spelling import spell_constant, spell_extent, spell_signature
from opdsl.model.terms import Term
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
    "SCANS",
    "Annotation",
    "AnnotationEntry",
    "Axis",
    "Body",
    "BodyBuilder",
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
    "Term",
    "Type",
    "TypeParameter",
    "TypeVariable",
    "Typing",
    "Verbatim",
    "body",
    "expand_definitions",
    "infer_types",
    "spell_constant",
    "spell_extent",
    "spell_signature",
]
