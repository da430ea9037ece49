"""Make a change take effect despite what earlier builds left.

make compares only dates, so a new flag rebuilds nothing, and a CMake cache no longer reads the
environment.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from buildmedic.findings.plan.build_plan import Plan
from buildmedic.findings.plan.build_tree import OBJECTS, BuildTree, is_rebuilt_by_builder
from buildmedic.findings.plan.context import Change
from buildmedic.findings.plan.flags import CMAKE_FLAGS, WRAPPED_VARIABLES, changes_code
from buildmedic.findings.plan.local_build import LocalBuild
from buildmedic.findings.plan.operations import DiscardProducts, RenewCMakeCache, UpdateCMakeCache
from buildmedic.host import cmake_cache
from buildmedic.host.build_files import walk

_CHOOSES_A_COMPILER = r"CC|CXX|FC|CUDACXX|CUDAHOSTCXX|NVCC_CCBIN|CUDA_(?:HOME|PATH)"


def plan_cleanup(change: Change) -> None:
    """Add the operations that bring the tree from the failed attempt to this change."""
    build = cast(LocalBuild, change.context)
    old, new, tree = build.plan, change.plan, build.tree
    names = {name for name, _ in old.variables.items() ^ new.variables.items()}
    wrapped = {pair for pair in {*new.wrapped} - {*old.wrapped} if pair[0] in WRAPPED_VARIABLES}
    flags = wrapped | ({*new.flags} - {*old.flags})
    new_compiler = bool(wrapped) or any(re.fullmatch(_CHOOSES_A_COMPILER, name) for name in names)
    new_tools = old.constraints != new.constraints
    stale = change.rebuilds or new_tools or any(changes_code(flag) for _, flag in flags)
    stale |= any(re.fullmatch(rf"{_CHOOSES_A_COMPILER}|\w*ARCH\w*", name) for name in names)
    if not (stale or flags or new.cmake_entries != old.cmake_entries):
        return
    files = list(walk(tree.directories))
    renewed = [each.cache for each in change.operations if isinstance(each, RenewCMakeCache)]
    for cache in (path for path in files if path.name == cmake_cache.NAME):
        if not tree.is_cache_in_use(cache):
            continue
        if new_compiler and tree.is_new(cache):
            # A cache never changes its compiler. The command made this one, and will again.
            probes = walk(cmake_cache.list_compiler_probes(cache))
            change.add(DiscardProducts((cache, *filter(tree.is_new, probes)), (cache,)))
        elif values := tuple(_list_cache_values(cache, old, new)):
            place = _locate_cache(cache, tree, build.directory, cache in renewed)
            change.add(UpdateCMakeCache(cache, values, place))
    if stale and (products := tree.find_products(files, generated=new_tools)):
        objects = {path.name.partition(".")[0] for path in products if path.suffix in OBJECTS}
        by_hand = tuple(path for path in products if not is_rebuilt_by_builder(path, objects))
        change.add(DiscardProducts(tuple(products), by_hand))


def _list_cache_values(cache: Path, old: Plan, new: Plan) -> Iterator[tuple[str, str]]:
    present = cmake_cache.read_entries(cache)
    values = dict(present)
    for name, flag in (pair for pair in new.flags if pair not in old.flags):
        for entry in (entry for entry in CMAKE_FLAGS.get(name, ()) if entry in present):
            others = f" {values[entry]} ".replace(f" {flag} ", " ").strip()
            values[entry] = f"{others} {flag}".strip()
    for name, value in (pair for pair in new.cmake_entries if pair not in old.cmake_entries):
        # The user's own launcher, such as ccache, stays behind ours.
        theirs = (
            present.get(name, "").removeprefix(dict(old.cmake_entries).get(name, "")).strip(";")
        )
        values[name] = f"{value};{theirs}" if theirs and name.endswith("LAUNCHER") else value
    return (pair for pair in values.items() if pair not in present.items())


def _locate_cache(cache: Path, tree: BuildTree, cwd: Path, renewed: bool) -> tuple[str, ...]:
    """Return the arguments that name a build directory which the user had configured."""
    if tree.is_new(cache):
        return ()
    directory = os.path.relpath(cache.parent, cwd)
    if not (renewed or any(cache.parent.glob(f"{cache.name}.stale*"))):
        return (directory,)
    # A renewed cache has forgotten its sources and generator.
    entries = cmake_cache.read_entries(cache)
    sources = os.path.relpath(entries.get("CMAKE_HOME_DIRECTORY", cwd), cwd)
    return ("-S", sources, "-B", directory, "-G", entries.get("CMAKE_GENERATOR", ""))
