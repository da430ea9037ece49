"""Check which CUDA toolkit a build gets, and whether it suits the compiler, torch and driver."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from buildmedic.catalog.tables import cuda_releases as cuda_table
from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.checks.machine.outcome import MachineOutcome, make_contradiction, quote_log
from buildmedic.checks.machine.path_steps import make_path_steps
from buildmedic.findings.fix_templates import make_fix
from buildmedic.formats.quantities import format_list
from buildmedic.host import compilers, cuda_toolkits
from buildmedic.host.compilers import Compiler
from buildmedic.host.cuda_toolkits import Toolkit
from buildmedic.host.machine import Machine
from buildmedic.host.scratch_dir import TrialBuild
from buildmedic.model import Finding, Fix, Step
from buildmedic.process.programs import split_search_path
from buildmedic.tools.shell import split_words

_TOOLKIT_GUESSES = (*cuda_toolkits.HOME_VARIABLES, "CUDACXX", "PATH")

_HOST_GUESSES = ("CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN")
_MOST_HOST_TRIALS = 4
_FIRST_WITH_FLAG_VARIABLES = (11, 5)


def suggest_toolkit(toolkit: Toolkit, machine: Machine, reason: str = "") -> Fix:
    """Return a fix that points every variable at this toolkit, as a build may read several."""
    env, chosen = machine.env, machine.toolkits.chosen
    steps = [Step("set", "CUDA_HOME", str(toolkit.home))]
    for name in cuda_toolkits.HOME_VARIABLES[1:]:
        if env.get(name) and Path(env[name]) != toolkit.home:
            steps.append(Step("set", name, str(toolkit.home)))
    if env.get("CUDACXX") and chosen.get("CUDACXX") != toolkit:
        steps.append(Step("set", "CUDACXX", str(toolkit.nvcc)))
    if chosen.get("PATH") != toolkit or find_launcher(toolkit, machine):
        onto_path = make_path_steps(toolkit.nvcc.parent, machine)
        # A directory that must stay at the end of PATH cannot displace the nvcc that is there.
        if onto_path[0].action == "set" and "PATH" in chosen:
            onto_path = [Step("set", "CUDACXX", str(toolkit.nvcc))]
        steps += onto_path
    return make_fix(f"Use {toolkit.title}{reason}", tuple(dict.fromkeys(steps)), machine.situation)


def find_launcher(toolkit: Toolkit, machine: Machine) -> Path | None:
    """Return the nvcc on PATH if it is a link or script for this toolkit, outside its directory.

    torch, CMake's FindCUDA and many scripts take the directory above nvcc's for the toolkit.
    """
    nvcc = machine.which("nvcc") if machine.toolkits.chosen.get("PATH") == toolkit else None
    if not nvcc or nvcc.parents[1] == toolkit.home:
        return None
    return None if os.path.isfile(nvcc.parents[1] / "include/cuda_runtime.h") else nvcc


def rank_toolkits(machine: Machine, suits: Callable[[Toolkit], object] = bool) -> list[Toolkit]:
    """Return the complete toolkits that suit: torch's own release first, then the selected one."""
    wanted = machine.torch.cuda if machine.torch else None
    chosen = list(machine.toolkits.chosen.values())

    def rank(toolkit: Toolkit) -> tuple[bool, bool, int]:
        other_major = wanted is not None and toolkit.version[0] != wanted[0]
        place = chosen.index(toolkit) if toolkit in chosen else len(chosen)
        return other_major, wanted is not None and toolkit.version != wanted, place

    return sorted((k for k in machine.toolkits.found if k.has_runtime and suits(k)), key=rank)


def find_logged_toolkit(machine: Machine) -> Toolkit | None:
    """Return the selected toolkit that has the log's release, or else the first selected one."""
    chosen = list(machine.toolkits.chosen.values())
    logged = (toolkit for toolkit in chosen if toolkit.release == machine.situation.cuda)
    return next(logged, machine.toolkits.winner)


def describe_stale_variables(machine: Machine) -> str:
    def describe(name: str, value: str) -> str:
        if not os.path.exists(machine.cwd / value):
            return "does not exist"
        return "is not a working nvcc" if name == "CUDACXX" else "has no working bin/nvcc"

    stale = machine.toolkits.stale.items()
    return "; ".join(f"{name} is {value}, which {describe(name, value)}" for name, value in stale)


def check_missing_toolkit(finding: Finding, machine: Machine) -> MachineOutcome | None:
    toolkits, stale = machine.toolkits, describe_stale_variables(machine)
    usable = rank_toolkits(machine)
    if not usable:
        partial = [f"{toolkit.title} has nvcc but no cuda_runtime.h" for toolkit in toolkits.found]
        seen = "; ".join(filter(None, [stale, *partial])) or "there is no nvcc in any usual place"
        return MachineOutcome("confirmed", seen, settles=_TOOLKIT_GUESSES)
    best = usable[0]
    if not stale and (launcher := find_launcher(best, machine)):
        seen = f"{launcher} only starts the nvcc in {best.home}, and has no toolkit beside it"
        fixes: tuple[Fix, ...] = (suggest_toolkit(best, machine),)
        return MachineOutcome("narrowed", seen, "", fixes, _TOOLKIT_GUESSES, confidence="confirmed")
    if not stale and toolkits.chosen.get("CUDA_HOME") == toolkits.chosen.get("PATH") == best:
        return make_contradiction(
            f"CUDA_HOME and PATH both point to {best.title}", situation=machine.situation
        )
    lacking = "PATH" if "PATH" not in toolkits.chosen else "CUDA_HOME"
    summary = stale or f"{best.title} is installed, but {lacking} does not point to it"
    seen = "; ".join(filter(None, [stale, f"found {format_list(kit.title for kit in usable)}"]))
    fixes = tuple(suggest_toolkit(toolkit, machine) for toolkit in usable[:2])
    names_home = re.search("CUDA_(?:HOME|PATH)", quote_log(finding))
    if not stale and lacking == "CUDA_HOME" and not names_home:
        seen = f"{best.title} is on PATH, and CUDA_HOME is not set to it"
        return MachineOutcome("noted", seen, fixes=fixes)
    return MachineOutcome(
        "narrowed", seen, summary, fixes, _TOOLKIT_GUESSES, confidence="confirmed"
    )


def list_host_choices(machine: Machine) -> dict[str, str | None]:
    """Return the -ccbin that each builder gives nvcc, by its variable. None is nvcc's default."""
    env = machine.env
    named = {name: split_words(env.get(name, "")) for name in ("CUDAHOSTCXX", "CC")}
    # `ccache gcc` cannot be a -ccbin, and nvcc's own variables override the builder's choice.
    single = {name: words[0] for name, words in named.items() if len(words) == 1}
    return {"nvcc": None} if cuda_toolkits.find_flagged_host(env) else {"nvcc": None, **single}


def identify_host_compiler(choice: str | None, machine: Machine) -> Compiler:
    named = choice or cuda_toolkits.find_flagged_host(machine.env) or "gcc"
    named = f"{named}/gcc" if os.path.isdir(named) else named
    return compilers.identify("c++", [named], machine.env, machine.cwd)


def suggest_working_host(toolkit: Toolkit, machine: Machine) -> Fix | None:
    """Return a fix that selects the newest installed compiler that can compile a kernel."""
    candidates = [
        compiler
        for compiler in machine.installed_compilers("c++")
        if compiler.version[0] <= (toolkit.newest_host(compiler.family) or compiler.version[0])
    ]
    for compiler in candidates[:_MOST_HOST_TRIALS]:
        assert compiler.path
        steps = _make_host_steps(compiler.path, toolkit, machine)
        appended = f"{machine.env.get('NVCC_APPEND_FLAGS', '')} -ccbin={compiler.path}"
        env = (
            {"NVCC_APPEND_FLAGS": appended} if cuda_toolkits.find_flagged_host(machine.env) else {}
        )
        if cuda_toolkits.try_kernel(machine.scratch, toolkit, host=compiler.path, env=env).ok:
            summary = f"Give nvcc {compiler.title} ({compiler.path}), which it accepts"
            return make_fix(summary, steps, machine.situation, confirmed=True)
    return None


def _make_host_steps(cxx: Path, toolkit: Toolkit, machine: Machine) -> list[Step]:
    """Return steps for every builder: torch gives nvcc $CC, CMake $CUDAHOSTCXX, Make nothing."""
    twin = compilers.find_c_compiler(cxx)
    steps = [Step("set", "CC", str(twin))] if twin else []
    steps += [Step("set", name, str(cxx)) for name in ("CXX", "CUDAHOSTCXX")]
    if toolkit.version >= _FIRST_WITH_FLAG_VARIABLES and not re.search(r"\s", str(cxx)):
        steps.append(Step("append-flag", "NVCC_APPEND_FLAGS", f"-ccbin={cxx}"))
    return steps


def diagnose_host_failure(
    toolkit: Toolkit, host: Compiler, trial: TrialBuild, machine: Machine
) -> MachineOutcome:
    """Return the outcome for a host compiler that failed to compile the trial kernel."""
    newest = toolkit.newest_host(host.family)
    limit = f", only up to {host.family} {newest}" if newest and host.version[0] > newest else ""

    def accepts_host(other: Toolkit) -> bool:
        if machine.torch and machine.torch.cuda and other.version[0] != machine.torch.cuda[0]:
            return False
        if other == toolkit or not host.family:
            return False
        return (other.newest_host(host.family) or 0) >= host.version[0]

    fixes = [suggest_working_host(toolkit, machine)]
    for other in rank_toolkits(machine, accepts_host)[:1]:
        fixes.append(suggest_toolkit(other, machine, f", which supports {host.title}"))
    if not fixes[0]:
        fixes.append(_suggest_older_compiler(toolkit, machine))
    summary = f"nvcc's host compiler, {host.argv[0]}, is not installed"
    if host.path:
        summary = f"CUDA {toolkit.release} does not work with {host.title}{limit}"
    seen = f"a one-line kernel fails with {host.path or host.argv[0]}: {trial.error_line}"
    found = tuple(filter(None, fixes))
    return MachineOutcome("confirmed", seen, summary, found, _HOST_GUESSES, confidence="confirmed")


def _suggest_older_compiler(toolkit: Toolkit, machine: Machine) -> Fix:
    reason = "no compiler here works with this nvcc"
    newest = toolkit.newest_host("gcc")
    if not newest:
        return Fix(f"Install an older g++; {reason}")
    summary = f"Install g++ {newest} or older; {reason}"
    situation = machine.situation
    if situation.conda or situation.distro != "debian":
        situation = situation._replace(installer="conda", conda=True)
    # Without steps: a distribution's release has only a few versions of g++, and may lack this one.
    steps = [Step("provide", "program", f"g++-{newest}")]
    return Fix(summary, make_fix(summary, steps, situation).command)


def check_host_compiler(machine: Machine) -> MachineOutcome | None:
    toolkit = find_logged_toolkit(machine)
    if not toolkit:
        return MachineOutcome("noted", "there is no CUDA toolkit to try")
    if (machine.situation.cuda or toolkit.release) != toolkit.release:
        return MachineOutcome("noted", f"the toolkit is {toolkit.title}, not the log's")
    for choice in dict.fromkeys(list_host_choices(machine).values()):
        trial = cuda_toolkits.try_kernel(machine.scratch, toolkit, host=choice)
        if cuda_toolkits.is_architecture_failure(trial):
            return MachineOutcome(
                "noted", "nvcc rejects an architecture before it runs the host compiler"
            )
        if not trial.ok and not trial.timed_out:
            return diagnose_host_failure(
                toolkit, identify_host_compiler(choice, machine), trial, machine
            )
    # The build's own files may name a compiler, and NVCC_APPEND_FLAGS overrides even that.
    fix = suggest_working_host(toolkit, machine)
    seen = f"{toolkit.title} compiles a kernel with {identify_host_compiler(None, machine).title}"
    seen += "; the build chose another compiler, or the log is from elsewhere"
    return MachineOutcome("noted", seen, fixes=(fix,) if fix else (), settles=_HOST_GUESSES)


def check_compiler_test(finding: Finding, machine: Machine) -> MachineOutcome | None:
    """Repeat a builder's own CUDA test, which failed without giving a reason."""
    found = check_missing_toolkit(finding, machine)
    if machine.toolkits.stale or "PATH" not in machine.toolkits.chosen:
        return found
    host = check_host_compiler(machine)
    return host if host and host.verdict == "confirmed" else found


def check_torch_release(machine: Machine) -> MachineOutcome | None:
    torch, chosen = machine.torch, machine.toolkits.chosen
    toolkit = next((kit for name, kit in chosen.items() if name != "CUDACXX"), None)
    if not torch or not torch.cuda or not toolkit:
        return None
    major = torch.cuda[0]
    seen = f"torch {torch.version} has CUDA {torch.cuda_release}; the build gets {toolkit.title}"
    if toolkit.version[0] == major:
        if machine.situation.isolated:
            step = Step("add-argument", "pip", "--no-build-isolation")
            fix = make_fix("Build against this torch, not a fetched one", [step], machine.situation)
            return MachineOutcome("narrowed", seen, fixes=(fix,))
        return make_contradiction(seen, situation=machine.situation)
    matching = rank_toolkits(machine, lambda other: other.version[0] == major)
    fixes = [suggest_toolkit(other, machine, ", which matches torch") for other in matching[:1]]
    if not fixes:
        command = f"conda install -c conda-forge cuda-toolkit={torch.cuda_release}"
        fixes = [
            Fix(f"Install a CUDA {torch.cuda_release} toolkit and point CUDA_HOME at it", command),
            Fix(f"Install a build of torch for CUDA {toolkit.version[0]}"),
        ]
    summary = f"torch is built for CUDA {torch.cuda_release}, but the toolkit is {toolkit.release}"
    return MachineOutcome("confirmed", seen, summary, tuple(fixes), _TOOLKIT_GUESSES)


def _find_minimum_driver(release: str) -> str | None:
    """Return the oldest driver for a release. One driver serves all minor releases of a major."""
    major = release.partition(".")[0]
    known = cuda_table.find_release(release) or cuda_table.find_release(f"{major}.0")
    return known.least_driver if known else None


def is_too_new_for_driver(release: str, machine: Machine) -> bool:
    gpu_info, least = machine.gpu_info, _find_minimum_driver(release)
    if gpu_info.driver_cuda:  # It counts a forward-compatibility package too.
        return parse_version(gpu_info.driver_cuda)[:1] < parse_version(release)[:1]
    return bool(gpu_info.driver and least and parse_version(gpu_info.driver) < parse_version(least))


def suggest_driver_fixes(release: str, machine: Machine) -> tuple[Fix, ...]:
    older = rank_toolkits(
        machine, lambda toolkit: not is_too_new_for_driver(toolkit.release, machine)
    )
    older = [toolkit for toolkit in older if toolkit.release != release]
    least = _find_minimum_driver(release)
    upgrade = Fix(f"Upgrade the NVIDIA driver{f' to {least} or later' if least else ''}")
    if machine.gpu_info.is_jetson:
        upgrade = Fix(f"Upgrade to a JetPack with CUDA {release}; a Jetson's driver comes with it")
    ceiling = machine.gpu_info.driver_cuda
    fixes = [suggest_toolkit(toolkit, machine, ", which this driver runs") for toolkit in older[:1]]
    fixes.append(upgrade)
    if ceiling and not older:
        fixes.append(Fix(f"Use a toolkit and packages built for CUDA {ceiling} or older"))
    return tuple(fixes)


def check_driver(machine: Machine) -> MachineOutcome | None:
    gpu_info = machine.gpu_info
    if outcome := check_driver_stubs(machine):
        return outcome
    if not gpu_info.driver:
        return MachineOutcome("noted", gpu_info.error or "there is no NVIDIA driver")
    seen = f"the driver is {gpu_info.driver_title}"
    torch, toolkit = machine.torch, machine.toolkits.winner
    releases = [machine.situation.cuda, torch.cuda_release if torch else None]
    releases.append(toolkit.release if toolkit else None)
    if release := next((r for r in releases if r and is_too_new_for_driver(r, machine)), None):
        summary = f"The driver {gpu_info.driver} is too old for CUDA {release}"
        return MachineOutcome("confirmed", seen, summary, suggest_driver_fixes(release, machine))
    return MachineOutcome("noted", seen)


def check_driver_stubs(machine: Machine) -> MachineOutcome | None:
    directories = cuda_toolkits.find_stub_directories(machine.env, machine.cwd)
    if not directories:
        return None
    entries = split_search_path("LD_LIBRARY_PATH", machine.env, machine.cwd)
    rest = os.pathsep.join(str(entry) for entry in entries if entry not in directories)
    step = Step("set", "LD_LIBRARY_PATH", rest) if rest else Step("unset", "LD_LIBRARY_PATH")
    steps = [step, Step("prepend-path", "LIBRARY_PATH", str(directories[0]))]
    fix = make_fix("Move the stubs from LD_LIBRARY_PATH to LIBRARY_PATH", steps, machine.situation)
    return MachineOutcome(
        "confirmed",
        f"LD_LIBRARY_PATH holds {format_list(directories)}",
        f"The driver's stub in {directories[0]} is on LD_LIBRARY_PATH",
        (fix,),
        ("LD_LIBRARY_PATH",),
        why="The stub is only for linking. A program that loads it sees no GPU.",
    )
