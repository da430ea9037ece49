"""Lower the number of parallel jobs, wherever this build takes it from."""

import re
import sys
from dataclasses import replace

from buildmedic.repair.change import Change, NotApplicable, Site
from buildmedic.repair.recipe import Recipe

# Read by torch, CMake, Cargo, NumPy's and gRPC's build scripts, and conda recipes.
_VARIABLES = (
    "MAX_JOBS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "CARGO_BUILD_JOBS",
    "NPY_NUM_BUILD_JOBS",
    "GRPC_PYTHON_BUILD_EXT_COMPILER_JOBS",
    "CPU_COUNT",
)
_OPTION_VARIABLES = ("MAKEFLAGS", "GNUMAKEFLAGS", "NINJAFLAGS", "SKBUILD_BUILD_OPTIONS")
_OPTION = re.compile(r"(-j|--jobs|--parallel)=?(\d*|auto|HOST_CPUS\S*)")
_OPTION_IN_TEXT = re.compile(r"(?<!\S)(?:-j|--jobs=?) ?(\d*)(?!\S)")
_SCRIPT_VARIABLE = re.compile(
    r"(?:\$\{|environ(?:\.get\(|\[)[\"']|getenv\([\"'])"
    r"([A-Z_]*(?:JOBS|N?PROCS?|PARALLEL\w*|THREADS|CORES|CPUS))\b(?::?[-=](\d+))?"
    r"|\$([A-Z_]*(?:JOBS|NPROCS?|PARALLEL\w*|CORES|CPUS))\b"
)
_FIXED_IN_SCRIPT = re.compile(r"(?:-j|--jobs|--parallel)[ =]?\"?(?:(\d+)|\$\(|`|$)", re.MULTILINE)
_TAKE_AN_OPTION = ("make", "ninja", "cargo", "bazel")


def limit_jobs(change: Change, wanted: str, site: Site, route: int) -> Change:
    """Each later route halves the count. The last is a single job, enforced by wrappers."""
    current = _current(change.recipe, site)
    first = int(wanted) if wanted.isdigit() and 0 < int(wanted) < current else current // 2
    counts = [first >> halvings for halvings in range(first.bit_length())]
    hidden = not site.line.tool or site.builds_python
    if route > len(counts) or (route == len(counts) and (not hidden or current == 1)):
        raise NotApplicable("the build already runs one job at a time" if not counts else "")
    jobs = counts[route] if route < len(counts) else 1
    recipe = _in_variables(_in_arguments(change.recipe, jobs, site), jobs, site)
    if sys.platform != "win32" and (route == len(counts) or _ignores_variables(site)):
        wrapped = tuple(pair for pair in recipe.wrapped if pair[0] != "jobs")
        recipe = replace(recipe, wrapped=(*wrapped, ("jobs", str(jobs))))
    if str(jobs) != wanted:
        count = "one job" if jobs == 1 else f"{jobs} jobs"
        change = replace(change, fix=replace(change.fix, summary=f"Run {count} at a time"))
    return change.to(replace(recipe, jobs=jobs))


def _script_variables(site: Site) -> dict[str, str]:
    """Those that the user's script reads for a job count, with their defaults."""
    found = _SCRIPT_VARIABLE.findall(site.script)
    return {braced or bare: default for braced, default, bare in found}


def _ignores_variables(site: Site) -> bool:
    if site.line.tool or _script_variables(site):
        return False
    bare_tool = re.search(r"(?m)(?:^|[;&] *|exec |-c )(?:ninja|bazel)\b", site.script)
    return bool(bare_tool or _FIXED_IN_SCRIPT.search(site.script))


def _current(recipe: Recipe, site: Site) -> int:
    if recipe.jobs:
        return recipe.jobs
    usage, from_script = site.attempt.usage, _script_variables(site)
    words = " ".join(site.line.arguments if site.line.tool else ())
    explicit = re.findall(r"(?:^| )(?:-j|--jobs|--parallel)[ =]?(\d+)", words)[-1:]
    explicit = explicit or [
        *(recipe.get(name) or from_script.get(name, "") for name in (*_VARIABLES, *from_script)),
        *(n for name in _OPTION_VARIABLES for n in _OPTION_IN_TEXT.findall(recipe.get(name))),
        *_FIXED_IN_SCRIPT.findall(site.script),
    ]
    if asked := [int(count) for count in explicit if count.isdigit() and int(count)]:
        return max(*asked, usage.jobs_asked, usage.most_compiles if max(asked) == 1 else 0)
    parallel = any(map(_OPTION.fullmatch, (*site.line.arguments, *recipe.get("MAKEFLAGS").split())))
    if site.line.tool == "make" and not parallel and usage.most_compiles <= 1:
        return 1
    # With no count given, builders start about one job a processor, and Ninja two more.
    return max(usage.jobs_asked, usage.most_compiles, usage.cpus + 2 * site.uses("ninja"), 2)


def _in_arguments(recipe: Recipe, jobs: int, site: Site) -> Recipe:
    line = recipe.line
    if line.tool in ("", "python", "pip", "uv", "build"):
        return recipe
    words, found = list(line.argv), False
    for at in reversed(range(line.start + 1, len(words))):
        if option := _OPTION.fullmatch(words[at]):
            apart = not option[2] and "".join(words[at + 1 : at + 2]).isdigit()
            joint = "" if option[1] == "-j" else "="
            spaced = apart or option[1] == "--parallel"
            new = [option[1], str(jobs)] if spaced else [f"{option[1]}{joint}{jobs}"]
            words[at : at + 1 + apart], found = new, True
    recipe = replace(recipe, argv=tuple(words))
    compiles = line.tool == "meson" and "compile" in line.arguments
    if found or not (compiles or line.tool in _TAKE_AN_OPTION):
        return recipe
    if line.tool == "cargo" or (line.tool == "make" and "-j" in recipe.get("MAKEFLAGS")):
        return recipe
    return recipe.with_arguments(f"--jobs={jobs}" if line.tool == "bazel" else f"-j{jobs}")


def _in_variables(recipe: Recipe, jobs: int, site: Site) -> Recipe:
    names = [name for name in _VARIABLES if recipe.get(name)] + list(_script_variables(site))
    in_arguments = any(map(_OPTION.fullmatch, recipe.line.arguments)) and bool(site.line.tool)
    if site.uses("cargo") or site.uses("maturin") or "cargo" in site.script:
        names += [] if in_arguments else ["CARGO_BUILD_JOBS"]
    elif site.line.tool == "cmake":
        names += [] if in_arguments else ["CMAKE_BUILD_PARALLEL_LEVEL"]
    elif site.builds_python or not (site.line.tool or names or _ignores_variables(site)):
        names += ["MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"]
    for name in names:
        old = recipe.get(name)
        recipe = recipe.with_variable(
            name, str(min(jobs, int(old)) if old.isdigit() and int(old) else jobs)
        )
    for name in _OPTION_VARIABLES:
        if _OPTION_IN_TEXT.search(old := recipe.get(name)):
            recipe = recipe.with_variable(name, _OPTION_IN_TEXT.sub(f"-j{jobs} ", old).strip())
    # Each of nvcc's threads compiles an architecture, with a job's worth of memory.
    if jobs == 1 and recipe.get("NVCC_THREADS") not in ("", "1"):
        recipe = recipe.with_variable("NVCC_THREADS", "1")
    return recipe
