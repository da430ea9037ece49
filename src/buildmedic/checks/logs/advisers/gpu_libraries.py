"""Read a CUDA or cuDNN version out of a library's name, and name the wheel that has it."""

import re

from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.checks.logs.advisers import Case
from buildmedic.model.parts import Parts

_WHEELS = {
    "cudart": "cuda-runtime",
    "cublas": "cublas",
    "cublasLt": "cublas",
    "cusparse": "cusparse",
    "cusparseLt": "cusparselt",
    "cusolver": "cusolver",
    "curand": "curand",
    "cufft": "cufft",
    "cupti": "cuda-cupti",
    "nvrtc": "cuda-nvrtc",
    "nvJitLink": "nvjitlink",
}
# These libraries carry the toolkit's version. The others (cuFFT, cuRAND, ...) count on their own.
_NAMED_FOR_TOOLKIT = frozenset({"cudart", "cublas", "cublasLt", "cupti", "nvrtc", "nvJitLink"})
_JETSON = re.compile(r"(?i)jetson|jetpack|\btegra|\bl4t\b|\.nv2\d\.\d")
_PACKAGE_DIRECTORY = re.compile(r"(?:site|dist)-packages[/\\]([A-Za-z]\w{1,40})")


class _Parts(Parts):
    library: str
    found: str
    wanted: str


def advise_runtime_library(case: Case) -> Case:
    library = _Parts(case.values).library
    parts = re.match(r"(?:lib)?([A-Za-z]+)(?:\.so\.([\d.]+)|64_(\d+))?", library)
    name, wanted = (parts[1], parts[2] or _parse_dll_version(parts[3] or "")) if parts else ("", "")
    if name not in _NAMED_FOR_TOOLKIT:
        wanted = ""
    elif parse_version(wanted) >= (
        11,
    ):  # From CUDA 11 on, one soname serves a whole major version.
        wanted = wanted.partition(".")[0]
    case = case.with_values(
        wanted=wanted,
        wheel=f"nvidia-{_WHEELS[name]}-cu{wanted}" if wanted in ("11", "12") else None,
        dll="yes" if library.endswith(".dll") else None,
        owner=importing_package(case),
    )
    return case.as_problem("jetson-wheel-mismatch") if on_jetson(case) else case


def advise_cudnn_library(case: Case) -> Case:
    library = _Parts(case.values).library
    if on_jetson(case):
        values = {"library": library}  # `wanted` is cuDNN's version here, and CUDA's there.
        return Case("jetson-wheel-mismatch", values, case.situation, case.messages, log=case.log)
    case = case.with_values(dll="yes" if library.endswith(".dll") else None)
    has_wheel = parse_version(_Parts(case.values).wanted) >= (8,)
    return add_cuda_major(case) if has_wheel else case


def advise_cudnn_version(case: Case) -> Case:
    parts = _Parts(case.values)
    found, wanted = parts.found.replace(", ", "."), parts.wanted.replace(", ", ".")
    if not wanted:
        return case
    # cuDNN had no build for CUDA 12 before 8.8.
    major = "11" if parse_version(wanted) < (8, 8) else _choose_cuda_major(case)
    series = parse_version(wanted)[0]
    return case.with_values(
        found=found,
        wanted=wanted,
        major=major,
        series=str(series),
        requirement=f"nvidia-cudnn-cu{major}>={wanted},<{series + 1}" if series >= 8 else None,
    )


def add_cuda_major(case: Case) -> Case:
    return case.with_values(major=_choose_cuda_major(case))


def _choose_cuda_major(case: Case) -> str:
    """Return the CUDA major version for NVIDIA's wheel names. The default is 12."""
    major = case.situation.cuda.partition(".")[0]
    return major if major in ("11", "12", "13") else "12"


def on_jetson(case: Case) -> bool:
    """Detect a Jetson. Before CUDA 11, it was the only aarch64 machine with CUDA."""
    old_cuda = re.search(r"libcu(?:dart|blas)\.so\.(?:9|10)\b", "".join(case.messages))
    return bool(_JETSON.search(case.log) or (old_cuda and "aarch64" in case.log))


def importing_package(case: Case) -> str | None:
    """The last installed package that the traceback passes through on its way to the message."""
    first = case.message
    before = case.nearby.partition(first)[0] + first if first else case.nearby
    directories: list[str] = _PACKAGE_DIRECTORY.findall(before)
    return directories[-1] if directories else None


def _parse_dll_version(digits: str) -> str:
    """cudart64_110.dll is CUDA 11.0, and cudart64_12.dll CUDA 12."""
    return f"{digits[:-1]}.{digits[-1]}" if len(digits) == 3 or digits > "2" else digits
