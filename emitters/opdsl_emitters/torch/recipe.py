"""How `opdsl verify --backend torch` compiles the output."""

import sysconfig

from opdsl.api.recipes import Build, Request
from opdsl_emitters.hip import recipe as hip


def recipe(request: Request) -> Build:
    python, architectures = (
        sysconfig.get_path("include"),
        f'-DOPDSL_ARCHITECTURES="{hip.architecture_for(request)}"',
    )
    return hip.recipe(request, "-Icsrc", f"-I{python}", architectures)
