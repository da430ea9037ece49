"""Small scripts that come before a tool on PATH, for a build that ignores its environment.

A build script may fix its own flags, or name its job count. Compilers and builders all let the
last option win, so a wrapper that appends one changes the build without editing it.
"""

import os
import re
import shlex
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from buildmedic.findings.plan.build_plan import Plan
from buildmedic.findings.plan.flags import WRAPPED_VARIABLES
from buildmedic.host.state import store_files
from buildmedic.process.programs import which
from buildmedic.tools.shell import Assignment

_C_COMPILERS = ("cc", "gcc", "clang")
_CXX_COMPILERS = ("c++", "g++", "clang++")
_STANDARD = re.compile(r"-std=(?:c|gnu)\+\+(?:11|14|17|20)$")

_COMPILER = """\
#!/bin/sh
# Written by buildmedic: runs the compiler with these flags after the build's own.
c={c} cxx={cxx} link={link}
flags= input=
for word; do
  case $word in
    -c|-E|-S|-M|-MM) link= ;;
    *.c) flags=${default} input=yes ;;
    *.cc|*.cpp|*.cxx|*.c++|*.C|*.ii) flags=$cxx input=yes ;;
    *.o|*.a|@*) input=yes ;;
  esac
done
[ "$input" ] || link=
exec {program} "$@" $flags $link
"""
_BUILDER = """\
#!/bin/sh
# Written by buildmedic: limits the number of parallel jobs.
case " $* " in *" -t "*|*" --version "*|*" -- "*) exec {program} "$@" ;; esac
exec {program} "$@" -j{jobs}
"""
_BAZEL = """\
#!/bin/sh
# Written by buildmedic: limits the number of parallel jobs.
builds=
for word; do
  shift
  case $word in
    build|test|run|coverage) builds=${{builds:-yes}} ;;
    --) [ "$builds" = yes ] && set -- "$@" --jobs={jobs} && builds=done ;;
  esac
  set -- "$@" "$word"
done
[ "$builds" = yes ] && set -- "$@" --jobs={jobs}
exec {program} "$@"
"""
_CMAKE = """\
#!/bin/sh
# Written by buildmedic: adds these options when CMake configures.
case $1 in --build|--install|--open|--workflow|--help*|--version|-E|-P) exec {program} "$@" ;; esac
exec {program} "$@" {options}
"""
_BUILDERS = {"make": _BUILDER, "gmake": _BUILDER, "ninja": _BUILDER, "bazel": _BAZEL}

# Takes the compiler as its first argument, for a CMake cache that holds the compiler's full path.
_LAUNCHER = "launch-compiler"


def add_wrappers(plan: Plan, cwd: Path, state: Path, *, launcher: bool) -> Plan:
    """Write the plan's wrappers under `state`, and return the plan that puts them to use."""
    env = plan.env
    scripts = _write_scripts(plan.wrapped, env, cwd)
    directory = store_files(state, "wrappers", scripts, executable=True)
    assignments = [Assignment("PATH", str(directory), "prepend")]
    for name in ("CC", "CXX"):
        program, _, rest = env.get(name, "").partition(" ")
        if "/" in program and os.path.basename(program) in scripts:
            assignments.append(Assignment(name, f"{os.path.basename(program)} {rest}".strip()))
    standards = [
        flag for name, flag in plan.wrapped if name == "CXXFLAGS" and _STANDARD.match(flag)
    ]
    if standards and which("nvcc", env, cwd):
        # nvcc preprocesses with the wrapped compiler, and must then parse the same dialect.
        assignments.append(
            Assignment("NVCC_APPEND_FLAGS", f"-std=c++{standards[-1][-2:]}", "append")
        )
    for language in ("C", "CXX") if launcher and _LAUNCHER in scripts else ():
        entry = f"CMAKE_{language}_COMPILER_LAUNCHER"
        plan = plan.add_cmake_entry(entry, str(directory / _LAUNCHER))
    return plan._replace(wrapper_assignments=tuple(assignments))


def _write_scripts(
    wrapped: Sequence[tuple[str, str]], env: Mapping[str, str], cwd: Path
) -> dict[str, str]:
    """Return the text of each wrapper, by its name."""

    def flags(*names: str) -> str:
        return shlex.quote(" ".join(dict.fromkeys(flag for name, flag in wrapped if name in names)))

    scripts = {}
    if any(name in WRAPPED_VARIABLES for name, _ in wrapped):
        added = {
            "c": flags("CFLAGS", "CPPFLAGS"),
            "cxx": flags("CXXFLAGS", "CPPFLAGS"),
            "link": flags("LDFLAGS", "LDLIBS", "LIBS"),
        }
        for name, program in _find_compilers(env, cwd).items():
            default = "cxx" if "++" in name else "c"
            scripts[name] = _COMPILER.format(**added, default=default, program=shlex.quote(program))
        scripts[_LAUNCHER] = _COMPILER.format(**added, default="c", program="")
    if jobs := dict(wrapped).get("jobs"):
        for name, text in _BUILDERS.items():
            if found := which(name, env, cwd):
                scripts[name] = text.format(program=shlex.quote(str(found)), jobs=jobs)
    options = shlex.join(option for name, option in wrapped if name == "cmake")
    if options and (found := which("cmake", env, cwd)):
        scripts["cmake"] = _CMAKE.format(program=shlex.quote(str(found)), options=options)
    return scripts


def _find_compilers(env: Mapping[str, str], cwd: Path) -> dict[str, str]:
    names = [*_C_COMPILERS, *_CXX_COMPILERS]
    if triplet := sysconfig.get_config_var("MULTIARCH"):  # Debian's Python calls them so
        names += [f"{triplet}-gcc", f"{triplet}-g++"]
    names += [word for variable in ("CC", "CXX") for word in env.get(variable, "").split()[:1]]
    found = {os.path.basename(name): which(name, env, cwd) for name in names}
    return {name: str(program) for name, program in found.items() if program}
