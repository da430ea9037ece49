"""Advisers for GPU architectures that a toolkit rejects, or that a binary lacks."""

import re
from collections.abc import Callable, Iterable

from buildmedic.catalog.tables import cuda_releases, torch_releases
from buildmedic.catalog.tables.cuda_releases import CudaRelease
from buildmedic.catalog.tables.table_format import parse_version, series
from buildmedic.checks.logs.advisers import Case
from buildmedic.model.parts import Parts
from buildmedic.tools.gpu_targets import (
    CMAKE_LIST,
    TORCH_LIST,
    GpuArch,
    list_from_log,
    parse_architecture,
    parse_command,
)

# These run their own ptxas at run time, so no build setting reaches them.
_RUN_TIME_COMPILER = re.compile(r"(?i)triton[/\\.]|\bxla\b|\bnvrtc: ")
_MINIMUM_FOR_FEATURE = {
    "double": "60",
    "half": "70",
    "half2": "60",
    "nv_bfloat16": "80",
    "nv_bfloat162": "80",
    "dp2a": "61",
    "dp4a": "61",
    "hadd": "53",
    "hsub": "53",
    "hmul": "53",
    "hfma": "53",
    "ldg": "35",
    "nanosleep": "70",
    "match": "70",
    "reduce": "80",
    "atomic": "60",
    "wgmma": "90a",
    "setmaxnreg": "90a",
    "tcgen05": "100a",
}


class _Parts(Parts):
    sm: str
    capability: str
    supported: str
    feature: str
    operand: str
    least: str
    culprit: bool


def unsupported(case: Case) -> Case:
    """Tell a dropped architecture from a too new one, and remove all that nvcc will reject.

    nvcc prints the same message for both, and names only the first one.
    """
    arch = parse_architecture(_Parts(case.values).sm)
    if not arch:
        return case
    toolkit = cuda_releases.find_release(case.situation.cuda)
    if toolkit and arch.number in toolkit.architectures:
        toolkit = None  # The log's version is not that of the nvcc that ran.
        case = case.with_confidence("likely")
    requested = _find_requested(case)
    dropping = _find_dropping_release(arch)
    if dropping and _is_too_old(arch, toolkit, dropping, case):
        rejecting = toolkit or dropping
        supporting = cuda_releases.releases_for(arch.number)
        case = case.with_values(
            direction="old",
            verb="can no longer build",
            dropped_in=dropping.version if supporting else None,
            last=f"{supporting[-1].version} or earlier" if supporting else "8",
            instead=f"sm_{max(75, rejecting.architectures[0])}",
        )
        rejected = [one for one in requested if _is_dropped_by(one, rejecting)]
    else:
        rejected = [one for one in requested if not _can_build(one, toolkit, arch)]
        fallback = _find_ptx_fallback(arch, toolkit)
        case = case.with_values(
            direction="new",
            verb="is too old to build",
            first=_find_first_release(arch),
            instead_torch=fallback.dotted,
            instead_cmake=fallback.undotted,
            bundled="yes" if _RUN_TIME_COMPILER.search(case.nearby) else None,
        )
    if arch not in rejected:
        rejected.insert(0, arch)
    return _keep_architectures(case, lambda one: one not in rejected, arch.undotted).with_values(
        drop=_join_names(rejected), asked=_join_names(requested) if len(requested) > 1 else None
    )


def too_low(case: Case) -> Case:
    """Find the oldest architecture that has a device feature, and remove the older ones."""
    parts = _Parts(case.values)
    name = (parts.operand or parts.feature).lstrip("_")
    feature = max(filter(name.startswith, _MINIMUM_FOR_FEATURE), key=len, default="")
    least = parse_architecture(parts.least or _MINIMUM_FOR_FEATURE.get(feature, ""))
    if not least:
        return case
    # The instructions of an "a" target exist on that one architecture, not on later ones.
    if least.suffix == "a" or all(one.number < least.number for one in _find_requested(case)):
        case = case.with_values(
            keep=least.name,
            keep_torch=least.dotted,
            keep_cmake=least.undotted,
            setting=_find_setting(case, ""),
        )
    else:
        case = _keep_architectures(case, lambda one: one.number >= least.number, "")
    return case.with_values(
        least=least.undotted,
        feature=f"atomicAdd on {parts.operand}" if parts.operand else None,
        bundled="yes" if _RUN_TIME_COMPILER.search(case.nearby) else None,
    )


def missing_code(case: Case) -> Case:
    """Name the GPU that a binary has no code for, and the first CUDA release that supports it."""
    parts = _Parts(case.values)
    named = parts.sm or parts.capability
    arch = parse_architecture(named) or _find_gpu(case.nearby)
    case = case.with_values(built=_join_names(_find_requested(case)))
    if not arch:
        return case
    if supported := re.findall(r"sm_(\d+)", parts.supported):
        too_old = arch.number < min(map(int, supported))
    else:
        too_old = _find_dropping_release(arch) is not None and arch.number < 75
    if "not compatible with the current PyTorch" in case.log:
        case = case.blame("torch")
    if parts.culprit or case.culprit:
        case = case.with_values(direction="old" if too_old else "new")
    first = _find_first_release(arch)
    build = first and _choose_torch_build(case.situation.torch, first)
    tag = build and "cu" + build.replace(".", "")
    return case.with_values(sm=arch.undotted, capability=arch.dotted, first=first, tag=tag)


def _choose_torch_build(torch: str, oldest_cuda: str) -> str | None:
    """Return the oldest CUDA that has the GPU, among the builds of this torch or a later one."""
    installed = parse_version(torch)[:2]
    for release in torch_releases.releases():
        if parse_version(release.version) < installed:
            continue
        for cuda in release.cuda_builds:
            if parse_version(cuda) >= parse_version(oldest_cuda):
                return cuda
    return None


def _keep_architectures(case: Case, wanted: Callable[[GpuArch], bool], rejected: str) -> Case:
    """Add the remaining list to the case's values, in torch's and CMake's notation."""
    for key, variable in (("keep_torch", TORCH_LIST), ("keep_cmake", CMAKE_LIST)):
        requested = list_from_log(variable, case.nearby, case.situation.cuda_archs)
        kept = requested.keep(wanted) if requested else None
        if not kept:
            return case
        names = _join_names(entry.arch for entry in kept.entries)
        case = case.with_values(keep=names, **{key: kept.value})
    return case.with_values(setting=_find_setting(case, rejected))


def _find_setting(case: Case, rejected: str) -> str:
    """Return where the list comes from: "torch", "cmake" or "flags"."""
    uses_torch = case.situation.uses_torch or TORCH_LIST in case.log
    # torch joins -gencode to its value with `=`; people seldom do.
    by_hand = f"-gencode arch=compute_{rejected}" in case.nearby
    uses_cmake = case.situation.builder == "cmake" or "--generate-code=arch" in case.nearby
    if uses_torch and (uses_cmake or not by_hand):
        return "torch"
    return "cmake" if uses_cmake and not by_hand else "flags"


def _find_requested(case: Case) -> list[GpuArch]:
    requested = list_from_log(TORCH_LIST, case.nearby, case.situation.cuda_archs)
    return [entry.arch for entry in requested.entries] if requested else []


def _find_dropping_release(arch: GpuArch) -> CudaRelease | None:
    releases, supporting = cuda_releases.releases(), cuda_releases.releases_for(arch.number)
    if not supporting:
        return releases[0] if arch.number < releases[0].architectures[0] else None
    last = parse_version(supporting[-1].version)
    return next((one for one in releases if parse_version(one.version) > last), None)


def _is_dropped_by(arch: GpuArch, release: CudaRelease) -> bool:
    dropping = _find_dropping_release(arch)
    return dropping is not None and parse_version(dropping.version) <= parse_version(
        release.version
    )


def _is_too_old(
    arch: GpuArch, toolkit: CudaRelease | None, dropping: CudaRelease, case: Case
) -> bool:
    if toolkit:
        return _is_dropped_by(arch, toolkit)
    # nvcc stops at the first target that it lacks, so it still supports those before it.
    in_order = [entry.arch for entry in parse_command(case.nearby)]
    accepted = in_order[: in_order.index(arch)] if arch in in_order else []
    return not any(_is_dropped_by(one, dropping) for one in accepted)


def _can_build(arch: GpuArch, toolkit: CudaRelease | None, rejected: GpuArch) -> bool:
    if toolkit:
        return arch.number in toolkit.architectures
    needed = _find_first_release(arch)
    lacking = _find_first_release(GpuArch(rejected.number)) or "99"
    return needed is not None and parse_version(needed) < parse_version(lacking)


def _find_ptx_fallback(arch: GpuArch, toolkit: CudaRelease | None) -> GpuArch:
    """Return the newest desktop or data-centre architecture whose PTX the wanted GPU can run."""
    common = map(GpuArch, (50, 60, 70, 75, 80, 86, 89, 90, 100, 120))
    usable = (one for one in common if one.number < arch.number and _can_build(one, toolkit, arch))
    return max(usable, default=GpuArch(50))


def _find_first_release(arch: GpuArch) -> str | None:
    supporting = cuda_releases.releases_for(arch.number)
    if not supporting:
        return None
    # Architecture-specific targets came with CUDA 12.0, and family-specific ones with 12.9.
    floor = {"a": "12.0", "f": "12.9"}.get(arch.suffix, "")
    return series(max(supporting[0].version, floor, key=parse_version))


def _find_gpu(text: str) -> GpuArch | None:
    for name in re.findall(r"\b(?:NVIDIA|Tesla|GeForce|Quadro) [\w -]{2,40}", text):
        if known := cuda_releases.find_gpu(name):
            return GpuArch(known.architecture)
    return None


def _join_names(archs: Iterable[GpuArch]) -> str:
    return ", ".join(arch.name for arch in archs)
