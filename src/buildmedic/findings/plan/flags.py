"""Append a compiler or linker flag so that it arrives, and so that nothing else is lost.

Most builders use their own flags only while the variable is unset: setuptools' -O3, configure's
-g -O2, a makefile's `CFLAGS ?=`. An unset variable therefore starts from those defaults.
"""

import re

from buildmedic.findings.plan.context import BuildContext, Change
from buildmedic.tools.front_ends.base import NotApplicable

CMAKE_FLAGS = {
    "CFLAGS": ("CMAKE_C_FLAGS",),
    "CXXFLAGS": ("CMAKE_CXX_FLAGS",),
    "CPPFLAGS": ("CMAKE_C_FLAGS", "CMAKE_CXX_FLAGS"),
    "CUDAFLAGS": ("CMAKE_CUDA_FLAGS",),
    "FFLAGS": ("CMAKE_Fortran_FLAGS",),
    "LDFLAGS": tuple(f"CMAKE_{kind}_LINKER_FLAGS" for kind in ("EXE", "SHARED", "MODULE")),
}
WRAPPED_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDLIBS", "LIBS")

_BAZEL_OPTIONS = {
    "CFLAGS": "--conlyopt",
    "CXXFLAGS": "--cxxopt",
    "CPPFLAGS": "--copt",
    "LDFLAGS": "--linkopt",
}
_COMPILE_FLAGS = ("CFLAGS", "CXXFLAGS")
_CONFIGURE_DEFAULT = "-g -O2"
_KEPT_LIBRARY = r"-Wl,--push-state,--no-as-needed (-l\S+) -Wl,--pop-state"
# These change which errors a compile gives or what a link finds, never an object that was made.
_SAME_CODE = r"-(?:W|l|L|I|isystem|fpermissive)"
# Before this release, setuptools gives C++ files CFLAGS and never reads CXXFLAGS.
_CXXFLAGS_SINCE = (72, 2)


def changes_code(flag: str) -> bool:
    return not re.match(_SAME_CODE, flag)


def assume_builder(change: Change) -> None:
    """Use the usual command of the builder that a log shows, unless a Python build ran it."""
    situation = change.context.situation
    directory = situation.build_dir or "build"
    commands = {
        "make": ("make",),
        "ninja": ("ninja",),
        "cmake": ("cmake", "--build", directory),
        "meson": ("meson", "compile", "-C", directory),
        "cargo": ("cargo", "build"),
        "bazel": ("bazel", "build", "//..."),
    }
    if not change.context.builds_python:
        change.assume_command(*commands.get(situation.builder, ()))


def append_flag(change: Change, name: str, flag: str, *, wrap: bool) -> None:
    """Use the builder's own means, or with `wrap` a wrapper around the compiler."""
    context = change.context
    flag = re.sub(_KEPT_LIBRARY, r"\1", flag)
    if name in CMAKE_FLAGS and context.situation.os != "windows":
        assume_builder(change)
    tool = change.plan.line.tool
    if wrap and name in WRAPPED_VARIABLES:
        if context.situation.os == "windows" or tool == "bazel":
            raise NotApplicable
        change.plan = change.plan.wrap(name, flag)
    elif tool == "bazel" and name in _BAZEL_OPTIONS:
        options = (f"{_BAZEL_OPTIONS[name]}={word}" for word in flag.split())
        change.plan = change.plan.add_arguments(*options)
    else:
        if name == "LDFLAGS" and re.fullmatch(r"-l[\w+.-]+", flag):
            name, flag = _place_library(flag, tool, context)
        for variable in _find_variables(name, change):
            before = change.plan
            _append(change, variable, flag)
            if change.plan != before:
                change.plan = change.plan._replace(flags=(*before.flags, (variable, flag)))


def _place_library(flag: str, tool: str, context: BuildContext) -> tuple[str, str]:
    """LDFLAGS comes before the objects, where the linker drops a library as not yet needed."""
    for name in ("LDLIBS", "LIBS") if tool == "make" else ():
        if re.search(rf"\$[({{]{name}[)}}]", context.makefile or ""):
            return name, flag
    if context.situation.os not in ("", "linux"):
        return "LDFLAGS", flag
    return "LDFLAGS", f"-Wl,--push-state,--no-as-needed {flag} -Wl,--pop-state"


def _find_variables(name: str, change: Change) -> tuple[str, ...]:
    """Return the variables through which a flag reaches the files that `name` is meant for."""
    context, situation = change.context, change.context.situation
    if name != "CXXFLAGS" or situation.os == "windows" or not _compiles_with_setuptools(context):
        return (name,)
    if situation.uses_torch:  # Its Ninja files hold only the C compiler's flags.
        return (name, "CFLAGS")
    if situation.driver:
        return (name,) if "++" in situation.driver else (name, "CFLAGS")
    release = situation.setuptools
    if not release and not context.is_isolated(change.plan):
        release = (context.list_installed() or {}).get("setuptools", "")
    version = tuple(map(int, re.findall(r"\d+", release)[:2]))
    return (name, "CFLAGS") if () < version < _CXXFLAGS_SINCE else (name,)


def _compiles_with_setuptools(context: BuildContext) -> bool:
    """CMake and Meson add the variable to the flags of their build type."""
    other = context.uses("cmake") or context.uses("meson")
    return context.builds_python and (context.uses("setuptools") or not other)


def _append(change: Change, name: str, flag: str) -> None:
    context, plan = change.context, change.plan
    tool, entries = plan.line.tool, CMAKE_FLAGS.get(name, ())
    if not context.is_local:
        if tool == "cmake" and entries and plan.line.has("--build"):
            from buildmedic.findings.plan.operations import AppendToCMakeCache

            directory = plan.line.option("--build") or "."
            change.add(AppendToCMakeCache(f"{directory}/CMakeCache.txt", entries, flag))
            return
        if tool == "meson" and plan.line.has("compile"):  # It reads variables only in a new setup.
            plan = plan._replace(argv=("meson", "setup", "--wipe", plan.line.option("-C") or "."))
        change.rebuilds |= tool == "make" and changes_code(flag)
    if tool == "cmake" and entries:
        # A -D on the command line hides the environment.
        options = tuple(f"-D{entry}{end}" for entry in entries for end in "=:")
        argv = (f"{w} {flag}" if w.startswith(options) and flag not in w else w for w in plan.argv)
        plan = plan._replace(argv=tuple(argv))
    if tool == "make" and not plan.sets_inline(name) and _needs_eval(name, context):
        # A pattern's own variable is appended to when a recipe runs, after the makefile's.
        change.plan = plan.add_arguments(f"--eval=%: private {name} += {flag}")
    else:
        change.plan = plan.append_word(name, flag, _find_defaults(name, tool, context))


def _needs_eval(name: str, context: BuildContext) -> bool:
    """Whether the makefile may ignore the environment's value, or has a default we cannot copy."""
    text = context.makefile
    if text is None:
        return context.situation.os != "macos"  # Its make 3.81 has no --eval.
    fixed = rf"(?m)^\s*(?:export\s+|override\s+)?{name}\s*:{{0,2}}=(?!.*\$[({{]{name}[)}}])"
    computed = rf"^\s*(?:(?:export\s+)?{name}\s*\?=.*[$\\]|ifn?(?:def|eq).*\b{name}\b)"
    several = len(re.findall(rf"\b{name}\s*\?=", text)) > 1
    included = re.search(r"(?m)^-?include\s+(?!.*(?:\.d\b|DEP))", text)
    return bool(re.search(f"{fixed}|{computed}", text) or several or included)


def _find_defaults(name: str, tool: str, context: BuildContext) -> str:
    default = rf"(?m)^\s*(?:export\s+)?{name}\s*\?=[ \t]*([^#$\n]*?)[ \t]*(?:#.*)?$"
    if context.makefile and (written := re.search(default, context.makefile)):
        return written[1]
    in_script = rf"\$\{{{name}:?[-=][\"']?([^}}$`\"']*)[\"']?\}}"
    if context.script and (written := re.search(in_script, context.script)):
        return written[1]
    if name not in _COMPILE_FLAGS or tool in ("cmake", "ninja", "meson", "cargo"):
        return ""
    if context.builds_python and tool != "make":
        return context.get_python_cflags() if _compiles_with_setuptools(context) else ""
    if tool == "configure" or re.search(r"configure\b", context.script):
        return _CONFIGURE_DEFAULT
    if context.uses("cmake") or context.uses("meson") or context.makefile:
        return ""
    return context.get_logged_optimisation()
