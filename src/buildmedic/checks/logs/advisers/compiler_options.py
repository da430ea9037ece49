"""Why a compiler refuses an option: another CPU's, another compiler's, or newer than it."""

import re

from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.catalog.tables.toolchain_features import first_gcc
from buildmedic.checks.logs.advisers import Case
from buildmedic.model.parts import Parts

_X86_FLAG = re.compile(
    r"-m(?:no-)?(?:s?sse[\d.a]*|avx[\w.]*|amx-\w+|fma4?|f16c|mmx|bmi2?|popcnt|lzcnt|aes|pclmul"
    r"|fpmath=sse|32|64)"
)
# Every x86 compiler of the last ten years takes these, so one that refuses them is not for x86.
_OLD_X86_FLAG = re.compile(r"-m(?:s?sse[\d.]*|avx2?|fma|f16c|mmx|popcnt|aes|fpmath=sse|32|64)")
_X86_CPU = re.compile(r"x86-64.*|nocona|core.*|nehalem|\w+well|\w+lake.*|\w+bridge|znver\d")
_OTHER_TARGET = re.compile(
    r"\b(aarch64|arm64|arm|powerpc64le|ppc64le|riscv64|s390x)-(?:\w+-)?(?:linux|apple)"
)
_MEANT_FOR = (
    (r"-mfpu=.*|-mfloat-abi=.*|-marm|-mthumb", "32-bit ARM"),
    (r"-maltivec|-mvsx", "POWER"),
    (r"-arch|-mmacosx.*|-framework|-bundle|-dynamiclib", "Apple's clang"),
    (
        r"-stdlib=.*|-fcolor-diagnostics|-Qunused.*|-ferror-limit.*|-Xclang|-Weverything|-flto=thin"
        r"|-Wshorten-64-to-32|-Wthread-safety|--?target.*|-Werror=unguarded.*",
        "clang",
    ),
    (r"-xHost|-qopenmp|-fp-model.*|-mkl|-ipo", "Intel's compilers"),
    (r"-gencode.*|-Xcompiler|--expt-.*|--use_fast_math|-ccbin", "nvcc"),
)
_DRAFT_NAMES = {"11": "0x", "14": "1y", "17": "1z", "20": "2a", "23": "2b"}
_INTRINSIC_FLAGS = (
    (r"_mm\d*_(?:fn?m(?:add|sub))_p[sd]", "-mfma"),
    (r"_mm\d*_cvt(?:ph_ps|ps_ph)", "-mf16c"),
    (r"_mm_aes.*", "-maes"),
    (r"_mm_clmul.*", "-mpclmul"),
    (r"_mm_(?:crc32|popcnt).*", "-msse4.2"),
    (r"_mm256_\w+_p[sd]", "-mavx"),
    (r"_mm256_\w+_(?:ep[iu]\d+|si256)", "-mavx2"),
    (r"vdot\w+|[su]dot", "-march=armv8.2-a+dotprod"),
    (r"v\w+_f16", "-march=armv8.2-a+fp16"),
    (r"_*crc32\w*", "-march=armv8-a+crc"),
    (r"v?aes[ed]\w*|v?sha256\w+", "-march=armv8-a+crypto"),
)
_HEADER_FLAGS = {"smm": "sse4.2", "tmm": "ssse3", "pmm": "sse3", "avx": "avx", "avx2": "avx2"}


class _Parts(Parts):
    flag: str
    cpu: str
    option: str
    feature: str
    intrinsic: str


def advise_unknown_option(case: Case) -> Case:
    flag = _Parts(case.values).flag
    flags = list(dict.fromkeys([flag, *(_Parts(each).flag for each in case.all_values)]))
    target = _find_other_target(case)
    if _OLD_X86_FLAG.fullmatch(flag) or (target and _X86_FLAG.fullmatch(flag)):
        named = " ".join(one for one in flags if _X86_FLAG.fullmatch(one))
        return case.as_problem("x86-code-on-other-cpu", what=flag, target=target, flags_named=named)
    if flag.startswith(("-march=", "-mcpu=")):
        option, _, name = flag.partition("=")
        return case.as_problem("cpu-name-unknown", option=option, cpu=name)
    if flag == "-fopenmp":
        return case.as_problem("openmp-unavailable")
    for pattern, compiler in _MEANT_FOR:
        if re.fullmatch(pattern, flag):
            return case.with_values(meant_for=compiler)
    message = case.message
    if "clang" in message and not flag.startswith(("-std=", "-mavx", "-mamx")):
        return case.with_values(meant_for="gcc" if flag.startswith("-f") else None)
    return _check_compiler_age(case, flag, message)


def _check_compiler_age(case: Case, flag: str, message: str) -> Case:
    gcc = first_gcc(flag)
    have = case.situation.compiler_version if case.situation.compiler == "gcc" else ""
    if not gcc or parse_version(have) >= parse_version(gcc):
        return case
    suggested = re.search(r"did you mean .(-m[\w.-]+)", message)
    draft = _DRAFT_NAMES.get(flag[-2:]) if "++" in flag else None
    return case.as_problem(
        "compiler-too-old",
        feature=flag,
        gcc=None if "unrecognized" not in message and "error: " in message else gcc,
        suggested=suggested[1] if suggested else None,
        draft=flag[:-2] + draft if draft else None,
    )


def _find_other_target(case: Case) -> str | None:
    if named := _OTHER_TARGET.search(case.message):
        return named[1]
    arch = case.situation.arch
    return arch if arch != "x86_64" else None


def advise_cpu_name(case: Case) -> Case:
    parts = _Parts(case.values)
    name, target = parts.cpu, _find_other_target(case)
    if target and _X86_CPU.fullmatch(name):
        flag = f"{parts.option or '-march'}={name}"
        return case.as_problem("x86-code-on-other-cpu", what=flag, target=target, flags_named=flag)
    return case.with_values(gcc=first_gcc(name))


def advise_intrinsic(case: Case) -> Case:
    """Add the flag that enables an intrinsic. gcc names its header, and clang its feature."""
    parts = _Parts(case.values)
    header = re.search(r"\b([a-z0-9]{1,20})intrin\.h", case.message)
    name = parts.feature or (header[1] if header else "")
    flag = f"-m{_HEADER_FLAGS.get(name, name)}"
    if not _X86_FLAG.fullmatch(flag) or flag == "-maes":
        intrinsic = parts.intrinsic
        flag = next((f for pattern, f in _INTRINSIC_FLAGS if re.fullmatch(pattern, intrinsic)), "")
    if flag.startswith("-march=armv8") and case.situation.arch == "armv7":
        flag = ""
    return case.with_values(enable=flag)
