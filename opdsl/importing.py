"""What an importer needs to read another framework's definitions and to write `.opdsl`."""

from opdsl import limits
from opdsl.check.constants import suits
from opdsl.formatting import format_source
from opdsl.yaml_nodes import Mapping, Node, Scalar, Sequence, parse_yaml

__all__ = ["Mapping", "Node", "Scalar", "Sequence", "format_source", "limits", "parse_yaml", "suits"]
