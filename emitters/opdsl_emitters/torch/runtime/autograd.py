"""An emitted package holds the whole of this module here, as `opdsl.api.training.runtime_files` gives it."""

from opdsl.grad.autograd import *  # noqa: F403
