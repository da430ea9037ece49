"""Plan moving a stale lock, cache or list of headers out of a build's way."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from buildmedic.findings.plan.context import Change
from buildmedic.findings.plan.operations import RenewCMakeCache, SetAside
from buildmedic.host import cmake_cache
from buildmedic.host.build_files import find_header_lists, walk
from buildmedic.host.locks import find_lock_holder, find_named_locks
from buildmedic.model import Finding
from buildmedic.model.parts import Parts
from buildmedic.tools.front_ends.base import NotApplicable

_LOCK_PROBLEMS = ("stale-lock", "lock-held", "torch-jit-lock-stale")


class _Parts(Parts):
    lock: str


def plan_stale_files(change: Change, cwd: Path, directories: Sequence[Path]) -> None:
    finding = change.finding
    if not finding:
        change.rebuilds = True
        return
    message = " ".join(evidence.text for evidence in finding.evidence)
    if finding.problem in _LOCK_PROBLEMS:
        change.add(_plan_lock(finding, message, [cwd, *directories], change.plan.env))
        return
    if _is_configure_error(finding) and "cmake" in (message + " ".join(finding.trail)).lower():
        caches = [path for path in walk(directories) if path.name == cmake_cache.NAME]
        if stale := [cache for cache in caches if _is_stale_cache(cache, message, len(caches))]:
            change.add(*(_plan_renewal(cache, change) for cache in stale))
            return
    change.add(*(SetAside(path, find_free_name(path)) for path in _records(message, directories)))
    change.rebuilds = True


def _is_configure_error(finding: Finding) -> bool:
    """A compiler or linker error has a command, or names a compiled file."""
    names_product = any(
        re.search(r"\.(?:o|a|so|obj)\b", each.text) for each in finding.evidence[:1]
    )
    return not finding.command and not names_product


def find_free_name(path: Path) -> Path:
    names = (f"{path.name}.stale{number or ''}" for number in itertools.count())
    return next(new for new in map(path.with_name, names) if not os.path.lexists(new))


def require_dead_holder(lock: Path) -> None:
    if (holder := find_lock_holder(lock)) != "":
        reason = f"{holder} holds it" if holder else "its holder may be alive elsewhere"
        raise NotApplicable(f"{lock} stays: {reason}")


def _plan_lock(
    finding: Finding, message: str, directories: Sequence[Path], env: Mapping[str, str]
) -> SetAside:
    text = f"'{_Parts(finding.values).lock}' {message}"
    lock = next(find_named_locks(text, directories, env), None)
    if lock is None:
        raise NotApplicable("no lock file of this build was found where the message says")
    require_dead_holder(lock)
    return SetAside(lock, find_free_name(lock), is_lock=True)


def _is_stale_cache(cache: Path, message: str, caches: int) -> bool:
    home = cmake_cache.read_entries(cache).get("CMAKE_CACHEFILE_DIR", "")
    moved = Path(home).resolve() != cache.parent.resolve()
    nested = any((directory / cmake_cache.NAME).exists() for directory in cache.parents[1:])
    return caches == 1 or str(cache.parent) in message or moved or not (nested or "/" in message)


def _plan_renewal(cache: Path, change: Change) -> RenewCMakeCache:
    line = change.plan.line
    configure: list[str] = []
    if line.tool in ("make", "ninja") or line.has("--build"):
        sources = (each for each in cache.parents if (each / "CMakeLists.txt").is_file())
        if not (source := next(sources, None)):
            raise NotApplicable("the command does not configure, and its sources were not found")
        configure = ["cmake", "-S", str(source), "-B", str(cache.parent)]
        if generator := cmake_cache.read_entries(cache).get("CMAKE_GENERATOR"):
            configure += ["-G", generator]
    return RenewCMakeCache(cache, find_free_name(cache), tuple(configure))


def _records(message: str, directories: Sequence[Path]) -> list[Path]:
    if gone := re.search(r"No rule to make target [`'‘](.+?)['’]", message):
        return find_header_lists(gone[1], directories)
    if re.search("cache|previous run|changes in the environment", message):
        return [path for path in walk(directories) if path.name == "config.cache"]
    return []
