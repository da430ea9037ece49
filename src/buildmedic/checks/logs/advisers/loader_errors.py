"""Explain the dynamic loader's errors about a library, a symbol or a version."""

import re

from buildmedic.catalog.tables import system_packages
from buildmedic.catalog.tables.glibc import find_origin
from buildmedic.catalog.tables.removed_apis import find_removal
from buildmedic.checks.logs.advisers import Case
from buildmedic.checks.logs.advisers.symbol_names import SymbolName, read_unicode_width
from buildmedic.checks.logs.advisers.undefined_references import report_not_linked
from buildmedic.model.parts import Parts

_GLIBC_ONLY = re.compile(r"__\w+_chk|gnu_get_libc_version|__strftime_l|\w+64|mallinfo|__isoc\w+")
_PYTHON_API = re.compile(r"_?Py[A-Z_]\w+")
_INSTALLED = re.compile(r"(?:site|dist)-packages|lib-dynload")
_SYSTEM_LIBRARY = re.compile(r"(?<![\w/.])(?:/usr)?/lib(?:64)?/(?:[\w-]+/)?lib[^/\s]+: undefined")
# auditwheel adds a hash to the name of each library that it copies into a wheel.
_VENDORED_NAME = re.compile(r"-(?=[a-f]*\d)[0-9a-f]{8}(?:\.\d+)*\.so")
_HOMEBREW = r"/opt/homebrew/|/usr/local/(?:opt|Cellar|lib/gcc)/"
_VERSIONED_BY = {"openssl": "OpenSSL", "krb": "Kerberos"}
_C_SOURCE = re.compile(r"\w\.c\b")


class _Parts(Parts):
    library: str
    symbol: str
    version: str
    family: str
    path: str
    file: str
    needer: str
    musl: bool
    apple: bool
    opened: bool


def advise_missing_library(case: Case) -> Case:
    parts = _Parts(case.values)
    path = parts.library
    name = path.rpartition("/")[2]
    if name.startswith("ld-linux") and parts.musl:
        return case.as_problem("glibc-binary-on-musl")
    if "/" in path and re.search(r"\.(?:cpython-[\w-]+|abi3)\.so$", name):
        # Python opens only files that it has found, and glibc reports a foreign one as absent.
        return case.as_problem("wrong-architecture", file=path).with_confidence("likely")
    provider = system_packages.find_provider("runtime-library", name)
    brew = provider.on("homebrew") if provider and parts.apple else None
    python = re.match(r"lib(python\d\.\d+)", name)
    own = path.startswith(("/", "./", "../")) and not parts.apple
    own = own or ("/" in path and parts.opened)
    linked = not (provider or own) and _was_linked(case, name)
    return case.with_values(
        library=path if own else name,
        packaged="yes" if provider else None,
        brew=brew.name if brew else None,
        libpython=python[1] if python else None,
        own="yes" if own else None,
        origin=None if provider or linked else _guess_origin(case, path),
        linked="yes" if linked else None,
        brewed="yes" if re.match(_HOMEBREW, path) and not brew else None,
    )


def _was_linked(case: Case, name: str) -> bool:
    """Return whether the log shows a link that made or used this library, which thus existed."""
    stem = re.escape(name.partition(".")[0].removeprefix("lib"))
    return bool(re.search(rf"(?:shared library \S*lib|-o \S*lib|\s-l){stem}(?![\w+-])", case.log))


def _guess_origin(case: Case, path: str) -> str | None:
    """Recognise a library that a wheel or the project itself brings, and no system package."""
    name = path.rpartition("/")[2]
    # macOS looks for these next to the binary that needs them.
    relative = path.startswith(("@rpath/", "@loader_path/")) and "Python" not in path
    by_path = relative or ("/" in path and _Parts(case.values).opened)
    in_package = by_path and _INSTALLED.search(case.nearby)
    if _VENDORED_NAME.search(name) or "-packages/" in path or in_package:
        return "wheel"
    if "/" not in path and name.endswith(".so") and not name.startswith("lib"):
        return "project"
    return None


def advise_missing_symbol(case: Case) -> Case:
    parts = _Parts(case.values)
    printed = parts.symbol
    wanted = SymbolName.read(printed)
    installed = _INSTALLED.search(case.message)
    case = case.with_values(symbol=wanted.short, installed="yes" if installed else None)
    if re.search(r"\s-shared\s|Linking \w+ shared ", case.log):
        case = case.with_values(just_built="yes")
    if exact := _check_platform(case, wanted):
        return exact
    if width := read_unicode_width(printed):
        return case.as_problem("built-for-other-python", width=width)
    if _PYTHON_API.fullmatch(printed):
        removed = find_removal(printed, "Python")
        return case.as_problem(
            "built-for-other-python", release=removed.release if removed else None
        )
    if wanted.owner and wanted.owner.name == "torch":
        return case.as_problem("torch-abi-mismatch", symbol=printed)
    if parts.version or wanted.in_cxx_runtime:
        return _classify_runtime_symbol(case, wanted)
    if wanted.is_free_cxx_function and wanted.owner:
        return case.as_problem("c-linkage-mismatch", name=wanted.name).with_confidence("likely")
    if wanted.owner and not installed:
        return report_not_linked(case, [wanted.owner])
    if wanted.of_class and not installed:
        return case.as_problem("vtable-missing", owner=wanted.of_class).with_confidence("likely")
    if wanted.is_free_cxx_function and not installed and not _C_SOURCE.search(case.log):
        # With no C in sight, a source that was left out is likelier than a missing extern "C".
        return case.with_values(lesser_advice=_choose_advice(wanted))
    return case.with_values(advice=_choose_advice(wanted))


def _check_platform(case: Case, wanted: SymbolName) -> Case | None:
    parts = _Parts(case.values)
    if wanted.needs_libatomic:
        return case.as_problem("libatomic-missing", loading="yes")
    if parts.musl and _GLIBC_ONLY.fullmatch(wanted.text):
        return case.as_problem("glibc-binary-on-musl")
    if parts.apple:
        if wanted.string_abi or "__gnu_cxx" in wanted.text:
            return case.as_problem("macos-gnu-stdlib")
        # Accelerate has had these names since macOS 13.3.
        if "$NEWLAPACK" in wanted.text or re.search(
            r"Expected in:[^\n]{0,60}(?:/usr/lib/lib(?:System|c\+\+)|/System/)", case.nearby
        ):
            return case.as_problem("macos-too-old").with_confidence("likely")
    return None


def _classify_runtime_symbol(case: Case, wanted: SymbolName) -> Case:
    parts = _Parts(case.values)
    # These are as old as libstdc++.so.6, so no copy of it can be too old for them.
    basic = re.match(r"__gxx_pers|__cxxabiv1|std::ios_base::Init|std::cout|operator", wanted.name)
    if basic and not parts.version:
        return case.as_problem("cxx-runtime-not-linked").with_confidence("likely")
    needed = parts.version or wanted.short
    family = re.split(r"[_\d]", needed)[0].lower()
    of_system = _SYSTEM_LIBRARY.search(case.message)
    if of_system and parts.version and family not in ("glibc", "glibcxx", "cxxabi"):
        # A distribution's libraries fit each other, so the one that was loaded is not its own.
        return case.as_problem(
            "system-library-shadowed",
            needer=parts.file,
            library=_VERSIONED_BY.get(family, family),
        )
    return case.as_problem(
        "symbol-version-missing",
        version=needed,
        needer=parts.file,
        family="GLIBCXX" if wanted.in_cxx_runtime else needed.partition("_")[0],
    ).with_confidence("likely")


def _choose_advice(wanted: SymbolName) -> str | None:
    if wanted.owner:
        return (
            f"{wanted.name} belongs to {wanted.owner.name}: have the version that the module was "
            "built against loaded (check with ldd and LD_LIBRARY_PATH), or rebuild the module from "
            f"source so that it links {wanted.owner.link}"
        )
    if abi := wanted.string_abi:
        return (
            f"The name is of code built with _GLIBCXX_USE_CXX11_ABI={abi}. If its library is "
            f"linked, rebuild with -D_GLIBCXX_USE_CXX11_ABI={1 - int(abi)} to match it"
        )
    if wanted.is_free_cxx_function:
        return f'If {wanted.name} is defined in C, wrap its declaration in extern "C" {{ }}'
    return None


def advise_missing_version(case: Case) -> Case:
    parts = _Parts(case.values)
    family, path = parts.family, parts.path
    runtime = "c" if family.startswith("GLIBC") else None
    if family in ("GLIBCXX", "CXXABI"):
        runtime = "c++"
    known = find_origin(parts.version)
    # Debian keeps its own under /lib and /usr/lib; with no path, the log's facts decide.
    in_conda = re.search(r"conda|mamba|miniforge|/envs/", path) if path else case.situation.conda
    return case.with_values(
        runtime=runtime,
        provider_file=path or ("libstdc++" if runtime == "c++" else None),
        needer=parts.needer or "a binary",
        gcc=known.gcc if known else None,
        systems=", ".join(known.distributions) if known else None,
        in_conda="yes" if in_conda else None,
    )
