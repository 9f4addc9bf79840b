"""How `opdsl verify --backend torch` compiles the output."""

import sysconfig

from attrs import evolve

from opdsl.api.recipes import Build, Request
from opdsl_emitters.cpu import recipe as cpu
from opdsl_emitters.hip import recipe as hip


def recipe(request: Request) -> Build:
    python, architectures = (
        sysconfig.get_path("include"),
        f'-DOPDSL_ARCHITECTURES="{hip.architecture_for(request)}"',
    )
    for_cpu = [path for path in request.files if path.startswith("csrc/cpu/")]
    others = [path for path in request.files if not path.startswith("csrc/cpu/")]
    build = hip.recipe(evolve(request, files=others), "-Icsrc", f"-I{python}", architectures)
    return evolve(build, commands={**build.commands, **cpu.recipe(evolve(request, files=for_cpu)).commands})
