"""Plan a build from a patched copy of a project, or of a dependency's sources."""

import os
import re
from pathlib import Path

from packaging.utils import canonicalize_name

from buildmedic.findings.plan.build_plan import Plan
from buildmedic.findings.plan.context import Change
from buildmedic.findings.plan.operations import Origin, PatchSources
from buildmedic.tools.front_ends import FRONT_ENDS
from buildmedic.tools.front_ends.base import FrontEnd, NotApplicable

_TAKE_A_VALUE = re.compile(
    r"-[cCdfioprtw]|--(?:\w+-?dir|out|dest|target|prefix|root|src|find-links|python|config-\w+"
    r"|(?:no|only)-binary|[\w-]+-package|(?:extra-|default-)?index(?:-url)?|constraints?|requirements?)"
)
_EXTRAS = re.compile(r"\[[\w, .-]*\]")


def plan_patch(change: Change, origin: Origin, patch: PatchSources, cwd: Path) -> None:
    """Raises `NotApplicable` if the command cannot be pointed at a copy."""
    if patch.copy != patch.source:
        change.plan = redirect(change.plan, origin, patch.copy, cwd)
    change.add(patch)


def redirect(plan: Plan, origin: Origin, copy: Path, cwd: Path) -> Plan:
    """Return the plan with a command that builds `copy`. Raises `NotApplicable`."""
    line = plan.line
    if line.tool == "setup.py":
        return _run_in_copy(plan, copy, cwd)
    front_end = FRONT_ENDS.get(line.tool, FrontEnd)
    if not front_end.takes_directory or line.has("sync", "download"):
        raise NotApplicable("this command cannot be pointed at a copy of the sources")
    argv, makes_wheel = list(plan.argv), line.tool == "build" or line.has("build")
    operands = [
        at
        for at in range(line.body, len(argv))
        if not (_takes_value(argv[at - 1], line.tool) or argv[at].startswith("-"))
    ]
    at = _find_dependency(argv, operands, origin.package) if origin.package else None
    if not origin.package:
        paths = {at: (cwd / _EXTRAS.sub("", argv[at])).resolve() for at in operands}
        at = next((at for at, path in paths.items() if path == origin.directory), None)
    if at is not None and argv[at - 1] in ("-e", "--editable"):
        raise NotApplicable("an editable install builds in your own tree")
    if origin.package and (makes_wheel or not front_end.install_verb) and at is None:
        raise NotApplicable(f"this command cannot be given other sources for {origin.package}")
    if at is not None:
        argv[at] = f"{copy}{''.join(_EXTRAS.findall(argv[at])[:1])}"
    elif origin.package or makes_wheel:
        argv = list(line.add(str(copy)))
    else:
        raise NotApplicable("the command does not name the directory of the sources")
    if makes_wheel and not line.option("-o", "--outdir", "--out-dir"):
        argv += ["-o", str(origin.directory / "dist")]
    return plan._replace(argv=tuple(argv))


def _takes_value(option: str, tool: str) -> bool:
    return bool(_TAKE_A_VALUE.fullmatch(option)) and (option, tool) != ("-w", "build")


def _find_dependency(argv: list[str], operands: list[int], package: str) -> int | None:
    """Return where the command names the package, its archive or its repository."""
    name = canonicalize_name(package)
    for at in operands:
        requirement = re.match(r"([\w.-]+) ?(?:$|[\[<>=!~@;])", argv[at])
        archive = re.search(r"([\w.-]+?)(?:-\d[^/]*\.(?:tar\.\w+|tgz|zip))$", argv[at])
        if any(found and canonicalize_name(found[1]) == name for found in (requirement, archive)):
            return at
    urls = [at for at in operands if "://" in argv[at] and not argv[at].endswith(".whl")]
    named = [at for at in urls if name in canonicalize_name(argv[at])]
    is_alone = len(urls) == 1 and not {"-r", "--requirement"}.intersection(argv)
    return next(iter(named or (urls if is_alone else ())), None)


def _run_in_copy(plan: Plan, copy: Path, cwd: Path) -> Plan:
    line, argv = plan.line, list(plan.argv)
    if line.has("--inplace", "-i", "develop") or not line.has("install", "bdist_wheel"):
        raise NotApplicable("this command leaves what it builds in your own tree")
    if any(os.sep in word or "=" in word for word in line.arguments):
        raise NotApplicable("the command's paths would be wrong in a copy of the sources")
    if os.sep in argv[line.start]:
        argv[line.start] = os.path.abspath(cwd / argv[line.start])
    argv[line.body - 1] = "setup.py"
    if line.has("bdist_wheel") and not line.option("-d", "--dist-dir"):
        argv.insert(argv.index("bdist_wheel") + 1, f"--dist-dir={cwd / 'dist'}")
    return plan._replace(argv=("env", "-C", str(copy), *argv))
