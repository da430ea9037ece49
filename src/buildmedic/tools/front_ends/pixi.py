"""pixi. It builds PyPI packages with uv's code, but has no build constraints."""

from collections.abc import Sequence

from buildmedic.tools.front_ends.base import Edit, FrontEnd, split_requirement
from buildmedic.tools.settings_file import Setting

_CONDA_NAMES = {"torch": "pytorch"}


class Pixi(FrontEnd):
    name = "pixi"
    programs = r"pixi"
    default_command = ("pixi", "install")
    own_installer = "pixi"
    always_isolates = True
    settings_files = ("pixi.toml", "pyproject.toml")
    signs = ("pixi install", "the pypi requirements of environment", "/rattler/cache/uv-cache/")
    # pixi may wrap the path of the build's environment at any hyphen or slash.
    isolation_signs = ("builds-v0/", "v0/.tmp")

    @property
    def pythons(self) -> list[str]:
        return [f"./.pixi/envs/{self.line.option('-e', '--environment') or 'default'}"]

    @property
    def runner(self) -> tuple[str, ...]:
        return (*self.program, "run")

    def pin(self, requirements: Sequence[str]) -> list[tuple[str, ...]]:
        return [(*self.program, "add", "--pypi", *requirements)]

    def constrain(self, requirement: str) -> list[Edit]:
        return self.supply([requirement], ("setuptools", "wheel"))

    def supply(self, requirements: Sequence[str], backend: Sequence[str]) -> list[Edit]:
        """Only conda packages are installed before the PyPI ones are built."""
        file, package = self.settings_file, self.situation.package
        root = ("tool", "pixi") if file == "pyproject.toml" else ()
        unisolated = [package] if package else True
        edits: list[Edit] = [
            Setting(file, (*root, "pypi-options"), "no-build-isolation", unisolated)
        ]
        wanted = dict(map(split_requirement, (*backend, *requirements)))
        for name, specifier in wanted.items():
            name = _CONDA_NAMES.get(name, name)
            command = (*self.program, "add", name + specifier)
            edits.append(Setting(file, (*root, "dependencies"), name, specifier or "*", command))
        return edits
