"""Advisers for CUDA toolkits, their host compilers and the driver."""

import re

from buildmedic.catalog.tables import cuda_releases, removed_apis
from buildmedic.catalog.tables.table_format import parse_version, series
from buildmedic.checks.logs.advisers import Case
from buildmedic.model.parts import Parts

# What a header's or library's name starts with, and the toolkit's package that has it.
_PARTS = {
    "cublas": "libcublas-dev",
    "cusparse": "libcusparse-dev",
    "cusolver": "libcusolver-dev",
    "curand": "libcurand-dev",
    "cufft": "libcufft-dev",
    "cufile": "libcufile-dev",
    "cupti": "cuda-cupti-dev",
    "npp": "libnpp-dev",
    "nvjpeg": "libnvjpeg-dev",
    "nvJitLink": "libnvjitlink-dev",
    "nvrtc": "cuda-nvrtc-dev",
    "nvml": "cuda-nvml-dev",
    "cuda_profiler_api": "cuda-profiler-api",
    "cudaProfiler": "cuda-profiler-api",
    "crt/": "cuda-nvcc",
    "thrust/": "cuda-cccl",
    "cub/": "cuda-cccl",
    "cuda/std/": "cuda-cccl",
    "nv/target": "cuda-cccl",
}
_CONDA_TARGETS = {"aarch64": "sbsa-linux", "ppc64le": "ppc64le-linux"}
_NVCC_OPTIONS = re.compile(
    r"--?(?:threads|t\d*$|generate-dep|MD|MF|MT|MMD|compress|extended-lambda|expt-|forward-unknown"
    r"|allow-unsupported|static-global|split-compile|diag-|device-entity|dopt|dlto)"
)
_ROCM = re.compile(r"/opt/rocm|\+rocm\d|\bhipcc\b|\bHIPCC\b|__HIP_PLATFORM|\bgfx\d{3}")
# Names that the compiler's message spells differently from the table of removals.
_LISTED_AS = {"texture": "textureReference", "surface": "surfaceReference"}
_CHANGED = {
    "cuCtxCreate": ("13.0", "the form whose second argument is a CUctxCreateParams pointer"),
    "cudaMemLocation": ("13.0", "a cudaMemLocation in cudaMemAdvise and cudaMemPrefetchAsync"),
}
# Thrust's headers, with the names that each declares.
_THRUST = {
    "execution_policy": "device|host|seq|cuda",
    "sort": r"(?:stable_)?sort(?:_by_key)?",
    "unique": r"unique\w*",
    "remove": r"remove\w*",
    "reduce": r"reduce(?:_by_key)?",
    "scan": r"(?:in|ex)clusive_scan\w*",
    "copy": r"copy(?:_if|_n)?",
    "count": r"count(?:_if)?",
    "fill": r"fill(?:_n)?",
    "sequence": "sequence",
    "transform": r"transform(?:_if)?",
    "for_each": r"for_each(?:_n)?",
    "extrema": r"(?:min|max|minmax)_element",
    "binary_search": r"(?:lower|upper)_bound|binary_search",
    "tuple": r"(?:make_)?tuple|get|tie",
    "pair": r"(?:make_)?pair",
    "device_ptr": r"device_ptr|device_pointer_cast",
    "device_vector": "device_vector",
    "host_vector": "host_vector",
    "iterator/zip_iterator": r"(?:make_)?zip_iterator",
    "iterator/counting_iterator": r"(?:make_)?counting_iterator",
    "iterator/constant_iterator": r"(?:make_)?constant_iterator",
}


class _Parts(Parts):
    name: str
    found: str
    header: str
    library: str
    option: str
    cub: str
    thrust: str
    host: str
    cuda: str
    newest: str
    below: str
    driver_api: str


def missing_toolkit(case: Case) -> Case:
    torch_cuda = re.search(r"torch[\w. =-]{1,24}\+cu(\d\d)(\d)\b", case.log)
    return case.with_values(
        wanted=".".join(torch_cuda.groups()) if torch_cuda else None,
        rocm="yes" if _ROCM.search(case.log) else None,
    )


def torch_mismatch(case: Case) -> Case:
    return case.with_values(found_major=_Parts(case.values).found.partition(".")[0])


def missing_part(case: Case) -> Case:
    parts = _Parts(case.values)
    name = parts.header or parts.library
    part = next((_PARTS[start] for start in _PARTS if name.startswith(start)), "cuda-cudart-dev")
    toolkit = series(case.situation.cuda)
    moved = None
    if part == "cuda-cccl" and not toolkit:
        moved = "perhaps"
    elif part == "cuda-cccl" and parse_version(toolkit) >= (13,):
        moved = "yes"
    return case.with_values(
        conda_package=part,
        system_package=f"{part}-{toolkit.replace('.', '-')}" if toolkit else part,
        target=_CONDA_TARGETS.get(case.situation.arch, "x86_64-linux"),
        moved=moved,
        hpc_sdk="yes" if re.search(r"hpc_sdk|(?i:nvhpc)", case.log) else None,
        rocm="yes" if case.situation.gpu_vendor == "amd" or _ROCM.search(case.nearby) else None,
    )


def host_compiler(case: Case) -> Case:
    parts, situation = _Parts(case.values), case.situation
    if "less than the minimum" in "".join(case.messages):
        return case.with_values(too_old="yes")
    clang = parts.host == "clang" or "version of clang" in case.nearby
    toolkit = cuda_releases.find_release(parts.cuda or situation.cuda)
    newest = parts.newest or (parts.below and str(int(parts.below) - 1))
    if not newest and toolkit and parts.host in ("gcc", "clang"):
        newest = str(toolkit.newest_clang if clang else toolkit.newest_gcc)
    if not newest:
        return case
    used = parse_version(situation.compiler_version)[:1]
    first_for = cuda_releases.first_for_clang if clang else cuda_releases.first_for_gcc
    accepting = first_for(used[0]) if used and used[0] > int(newest) else None
    from_conda = not clang and re.search(r"-conda[\w-]*-linux-gnu-(?:cc|gcc|[cg]\+\+)", case.log)
    return case.with_values(
        host="clang" if clang else "gcc",
        newest=newest,
        cc=f"{'clang' if clang else 'gcc'}-{newest}",
        cxx=f"{'clang++' if clang else 'g++'}-{newest}",
        accepting=accepting.version if accepting else None,
        conda_compiler="yes" if from_conda else None,
    )


def old_driver(case: Case) -> Case:
    parts = _Parts(case.values)
    if api := parts.driver_api:  # 11040 is CUDA 11.4.
        case = case.with_values(supported=f"{int(api) // 1000}.{int(api) % 1000 // 10}")
    toolkit = cuda_releases.find_release(parts.cuda or case.situation.cuda)
    if toolkit is None:
        return case
    return case.with_values(least_driver=toolkit.least_driver, own_driver=toolkit.own_driver)


def unknown_option(case: Case) -> Case:
    for_nvcc = _NVCC_OPTIONS.match(_Parts(case.values).option)
    return case.with_values(meant_for="nvcc" if for_nvcc else "host")


def thrust_header(case: Case) -> Case:
    place = re.search(r"([^\s:(]{1,300})[:(]\d+", "".join(case.messages[:1]))
    name = _Parts(case.values).name
    header = next((h for h, names in _THRUST.items() if re.fullmatch(names, name)), None)
    return case.with_values(
        file=place[1] if place else "the source", header=header and f"thrust/{header}.h"
    )


def removed_api(case: Case) -> Case:
    parts = _Parts(case.values)
    name = parts.name
    if parts.cub or parts.thrust:
        name = f"cub::{parts.cub}" if parts.cub else f"thrust::{parts.thrust}"
    if name in ("shfl", "vote"):
        return case.with_values(
            name=f"{name} without .sync",
            replacement="the _sync forms, such as __shfl_sync(0xffffffff, ...) and __any_sync",
        )
    if name.lower().startswith("cudnn"):
        return case.with_values(
            replacement="the _v7 or _v8 form of the call", older="with the cuDNN before this one"
        )
    listed = _LISTED_AS.get(name, name)
    known = removed_apis.find_removal(listed, "CUDA") or removed_apis.find_removal(
        f"cudaDeviceProp.{name}", "CUDA"
    )
    if known:
        release, replacement = known.release, known.replacement
    elif name in _CHANGED:
        (release, replacement), name = _CHANGED[name], f"The old form of {_name_changed_call(name)}"
    else:
        return case.with_values(name=name)
    toolkit = parse_version(case.situation.cuda)
    if toolkit and toolkit[:2] < parse_version(release):
        # This toolkit still has it, so the build must lack its header or include directory.
        return case.with_values(name=name).with_confidence("possible")
    earlier = [
        one
        for one in cuda_releases.releases()
        if parse_version(one.version) < parse_version(release)
    ]
    return case.with_values(
        name=f"The {name} reference API" if name in ("texture", "surface") else name,
        removed_in=release,
        replacement=replacement,
        older=f"CUDA {earlier[-1].version} or earlier" if earlier else None,
    )


def _name_changed_call(name: str) -> str:
    return "cudaMemAdvise and cudaMemPrefetchAsync" if name == "cudaMemLocation" else name
