"""An emitted package holds the whole of this module here, as `opdsl.api.check_module` gives it."""

from opdsl.model.checks import *  # noqa: F403
