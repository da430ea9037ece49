"""The tools that an environment takes from conda-forge, and the variables that select all tools."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from buildmedic.catalog.tables import cuda_releases
from buildmedic.checks.planning.records import Tool
from buildmedic.environment.commands import Commands
from buildmedic.host.conda_prefix import SEARCH_PATHS
from buildmedic.host.gpu import read_gpu_info

# Without a GPU to ask: code for these runs on every card from Turing on.
_USUAL_ARCHITECTURES = (75, 80, 90)
# torch's headers include those of these libraries, which its own wheels bring.
_NVIDIA_HEADERS = ("cublas", "cusparse", "cusolver", "curand", "cu13")


class Toolchain:
    def __init__(self, environment: Path, commands: Commands) -> None:
        self._environment, self._commands = environment, commands
        self.prefix = environment / "toolchain"
        self.tools: list[Tool] = []
        self.serves_imports = False
        """A wheel needs one of its libraries, which only LD_LIBRARY_PATH can show to it."""

    @property
    def packages(self) -> list[str]:
        return list(dict.fromkeys(name for tool in self.tools for name in tool.packages))

    def add(self, tools: Iterable[Tool]) -> bool:
        """Install these too, and return whether any is new. Raises `StepFailed`."""
        before, known = self.packages, {tool.title for tool in self.tools}
        new = [tool for tool in tools if tool.title not in known]
        # A plan that was tightened may choose another release of a compiler or toolkit.
        kept = (old for old in self.tools if not any(tool.replaces(old) for tool in new))
        self.tools = [*kept, *new]
        if self.packages != before:
            shutil.rmtree(self.prefix, ignore_errors=True)
            if self.packages:
                self._commands.create_conda_prefix(self.prefix, self.packages)
        return bool(new)

    def list_settings(self) -> dict[str, str]:
        """Return the variables that builds need set."""
        found = {name: value for tool in self.tools for name, value in tool.variables.items()}
        for name, program in (("CC", "gcc"), ("CXX", "g++")):
            for path in self.prefix.glob(f"bin/*-conda-linux-gnu-{program}"):
                found[name] = str(path)
        if (self.prefix / "bin/nvcc").exists():
            found["CUDA_HOME"] = str(self.prefix)
        env = self._commands.env
        for tool in (tool for tool in self.tools if tool.cuda):
            # Many build scripts leave CUDA out unless they see a GPU or this variable.
            found["FORCE_CUDA"] = env.get("FORCE_CUDA", "1")
            release = cuda_releases.find_release(tool.cuda)
            if "TORCH_CUDA_ARCH_LIST" in env:
                found["TORCH_CUDA_ARCH_LIST"] = env["TORCH_CUDA_ARCH_LIST"]
            elif release:
                own = [
                    min(g.arch, release.architectures[-1])
                    for g in read_gpu_info(env).gpus
                    if g.arch
                ]
                usable = sorted({*(own or _USUAL_ARCHITECTURES)} & {*release.architectures})
                listed = ";".join(f"{each // 10}.{each % 10}" for each in usable)
                found |= {"TORCH_CUDA_ARCH_LIST": f"{listed}+PTX"} if listed else {}
        return found

    def list_additions(self) -> dict[str, str]:
        """Return what goes in front of each search path or list of flags."""
        paths: dict[str, list[Path]] = {}
        if self.packages:
            roots = [self.prefix, *self.prefix.glob("targets/*")]
            paths = {name: [root / part for root in roots] for name, part in SEARCH_PATHS.items()}
            paths["PATH"] = [self.prefix / "bin"]
        if home := self.list_settings().get("CUDA_HOME"):
            paths.setdefault("PATH", []).append(Path(home, "bin"))
            for name in _NVIDIA_HEADERS:
                found = self._environment.glob(f"lib/*/site-packages/nvidia/{name}/include")
                paths["CPATH"] = [*paths.get("CPATH", ()), *found]
        if self.serves_imports:
            paths["LD_LIBRARY_PATH"] = [self.prefix / "lib"]
        added = {n: os.pathsep.join(dict.fromkeys(map(str, p))) for n, p in paths.items() if p}
        if self.packages:
            added["LDFLAGS"] = f"-L{self.prefix}/lib -Wl,-rpath,{self.prefix}/lib"
        return added

    def apply(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return `env` as the activation script would leave it."""
        result = {**env, **self.list_settings()}
        for name, value in (*self.list_additions().items(), ("PATH", f"{self._environment}/bin")):
            result[name] = get_separator(name).join(filter(None, (value, result.get(name))))
        return result


def get_separator(variable: str) -> str:
    return " " if variable.endswith("FLAGS") else os.pathsep
