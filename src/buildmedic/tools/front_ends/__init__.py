"""The tools that people run to build and install Python packages, with one class for each."""

from collections.abc import Callable

from buildmedic.tools.front_ends.base import FrontEnd
from buildmedic.tools.front_ends.conda import CondaFile
from buildmedic.tools.front_ends.pdm import Pdm
from buildmedic.tools.front_ends.pip import Pip
from buildmedic.tools.front_ends.pipx import Pipx
from buildmedic.tools.front_ends.pixi import Pixi
from buildmedic.tools.front_ends.poetry import Poetry
from buildmedic.tools.front_ends.tox import Tox
from buildmedic.tools.front_ends.uv import UvPip, UvProject
from buildmedic.tools.front_ends.wheel_builders import BuildmedicBuild, PypaBuild, SetupScript

# A tool comes before those that it runs, since its log also holds their output.
FRONT_ENDS: dict[str, type[FrontEnd]] = {
    front_end.name: front_end
    for front_end in (
        Tox,
        Pipx,
        CondaFile,
        Pixi,
        Poetry,
        Pdm,
        PypaBuild,
        BuildmedicBuild,
        UvProject,
        UvPip,
        Pip,
        SetupScript,
    )
}


def choose_front_end(name: str, is_used: Callable[[str], bool]) -> type[FrontEnd]:
    """Return the named front end, or else the pip-like one whose installer is in use."""
    pip_like = (each for each in FRONT_ENDS.values() if each.install_verb)
    return FRONT_ENDS.get(name) or next((e for e in pip_like if is_used(e.own_installer)), Pip)
