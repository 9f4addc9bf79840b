"""One suite of semantic cases, for any back end or target."""

from opdsl.testing.conformance.checks import Check, check_tables, conformance_checks

__all__ = ["Check", "check_tables", "conformance_checks"]
