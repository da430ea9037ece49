"""Find the Python interpreters on this machine, and ask one to describe itself.

buildmedic is usually installed apart from the environment that it examines, so `sys.executable`
is almost never the interpreter that the user means.
"""

import glob
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from buildmedic.model import StrPath, UsageError
from buildmedic.model.debug import debug
from buildmedic.process import capture
from buildmedic.process.programs import is_program, split_search_path, which
from buildmedic.tools.operating_systems import get_host_system

Environment = Mapping[str, str]

_PROGRAM_NAME = re.compile(r"(?:python|pypy)(?:[23](?:\.\d+t?)?)?(?:\.exe)?")
_VERSION = re.compile(r"([23](?:\.\d+){0,2})(t?)")
_MARK = "buildmedic-interpreter:"
_SECONDS = 30

# Runs on 2.7 too. It drops the current directory first, where a json.py or sysconfig.py may be.
_DESCRIBE = f"""
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, os, site, sysconfig
try:
    from _imp import extension_suffixes
    suffixes = extension_suffixes()
except ImportError:
    import imp
    suffixes = [s for s, _, kind in imp.get_suffixes() if kind == imp.C_EXTENSION]
paths = sysconfig.get_paths()
names = '''CC CXX CFLAGS CCSHARED CPPFLAGS LDFLAGS LDSHARED LDCXXSHARED OPT EXT_SUFFIX SO SOABI
    LIBDIR LDLIBRARY MULTIARCH INCLUDEPY Py_GIL_DISABLED Py_ENABLE_SHARED Py_DEBUG'''.split()
config = dict((name, sysconfig.get_config_var(name)) for name in names)
sites = list(getattr(site, "getsitepackages", list)()) + [paths["purelib"], paths["platlib"]]
print("\\n{_MARK}" + json.dumps(dict(
    executable=sys.executable,
    version=list(sys.version_info[:3]),
    implementation=getattr(getattr(sys, "implementation", None), "name", "cpython"),
    prefix=sys.prefix,
    base_prefix=getattr(sys, "real_prefix", getattr(sys, "base_prefix", sys.prefix)),
    site_folders=[folder for folder in sites if os.path.isdir(folder)],
    user_site=site.ENABLE_USER_SITE and site.USER_SITE or None,
    path=sys.path,
    stdlib=paths["stdlib"],
    extension_suffixes=suffixes,
    include=config["INCLUDEPY"] or paths["include"],
    platform=sysconfig.get_platform(),
    config=dict((name, str(value)) for name, value in config.items() if value is not None),
)))
"""


@dataclass(frozen=True, slots=True)
class Interpreter:
    executable: str
    """Its own `sys.executable`: a pyenv shim is resolved, a virtual environment's link is not."""
    version: tuple[int, int, int]
    implementation: str
    prefix: str
    base_prefix: str
    site_folders: tuple[str, ...]
    user_site: str | None
    """None where the user site is turned off, as in most virtual environments."""
    path: tuple[str, ...]
    """`sys.path` without the current directory."""
    stdlib: str
    extension_suffixes: tuple[str, ...]
    include: str
    """Where Python.h belongs, whether or not it is there."""
    platform: str
    config: Mapping[str, str] = field(hash=False)
    """From sysconfig: CC, CXX, CFLAGS, CCSHARED, LDSHARED, LDFLAGS, EXT_SUFFIX and a few more."""

    @property
    def short_version(self) -> str:
        return f"{self.version[0]}.{self.version[1]}"

    @property
    def full_version(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def package_folders(self) -> tuple[str, ...]:
        """Its own site folders, then those that a .pth file, PYTHONPATH or the user site adds."""
        added = (each for each in self.path if each.endswith(("site-packages", "dist-packages")))
        return tuple(dict.fromkeys((*self.site_folders, *added)))

    @property
    def free_threaded(self) -> bool:
        return self.config.get("Py_GIL_DISABLED") == "1"

    @property
    def is_virtual(self) -> bool:
        return self.prefix != self.base_prefix

    @property
    def is_conda(self) -> bool:
        return os.path.isdir(os.path.join(self.prefix, "conda-meta"))


def describe_python(
    python: StrPath, *, env: Environment | None = None, cwd: StrPath | None = None
) -> Interpreter:
    """Run an interpreter to read its settings. Raises `UsageError` if it does not work."""
    done = capture([python, "-B", "-c", _DESCRIBE], env=env, cwd=cwd, timeout=_SECONDS)
    _, marked, answer = done.stdout.rpartition(_MARK)
    try:
        record = json.loads(answer.partition("\n")[0] if marked else "")
    except ValueError:
        said = next((line for line in done.stderr.splitlines() if line.strip()), "")
        reason = f"it gave no answer in {_SECONDS} s" if done.timed_out else said
        raise UsageError(
            f"{os.fspath(python)} is not a working Python" + (f": {reason}" if reason else "")
        ) from None
    record["executable"] = record["executable"] or os.fspath(python)
    for name in ("site_folders", "path", "extension_suffixes"):
        record[name] = tuple(dict.fromkeys(record[name]))
    return Interpreter(**{**record, "version": tuple(record["version"])})


def find_python(
    request: StrPath | None = None, *, env: Environment | None = None, cwd: StrPath | None = None
) -> str:
    """Return the interpreter for a path, prefix, name on PATH, or version such as "3.13t".

    With no request, return the `python` that the user's shell would run. Raises `UsageError`.
    """
    env = os.environ if env is None else env
    cwd = Path(os.path.abspath(cwd or "."))
    if request is None:
        if found := which("python", env, cwd) or which("python3", env, cwd):
            return str(found)
        raise UsageError("there is no python or python3 on PATH; name one with --python")
    wanted = os.fspath(request)
    if version := _VERSION.fullmatch(wanted):
        return _find_version(version[1], bool(version[2]), env, cwd)
    path = os.path.normpath(cwd / os.path.expanduser(wanted))
    # An environment here comes before a program of its name: many are called `env`.
    on_path = which(wanted, env, cwd) if os.sep not in wanted else None
    inside = (os.path.normpath(f"{path}/{name}") for name in get_host_system().python_programs)
    for program in (*inside, str(on_path or which(path, env, cwd) or path)):
        if wanted and is_program(program):
            return program
    raise UsageError(f"there is no Python interpreter at {wanted!r}")


def resolve_python(
    request: StrPath | None = None, *, env: Environment | None = None, cwd: StrPath | None = None
) -> Interpreter:
    """Find an interpreter with `find_python`, and read its settings."""
    return describe_python(find_python(request, env=env, cwd=cwd), env=env, cwd=cwd)


def list_pythons(env: Environment | None = None, cwd: StrPath | None = None) -> list[str]:
    """Return one interpreter for each environment, those on PATH first. None of them is run."""
    env = os.environ if env is None else env
    found: dict[tuple[str, str], str] = {}
    for directory in _list_bin_directories(env, Path(os.path.abspath(cwd or "."))):
        try:
            names = sorted(filter(_PROGRAM_NAME.fullmatch, os.listdir(directory)), key=len)
        except OSError:
            continue
        for program in (os.path.join(directory, name) for name in names):
            if is_program(program):
                # A virtual environment links to its base, yet has packages of its own.
                prefix = os.path.dirname(os.path.realpath(directory))
                own = prefix if os.path.exists(os.path.join(prefix, "pyvenv.cfg")) else ""
                found.setdefault((os.path.realpath(program), own), program)
    return list(found.values())


def _list_bin_directories(env: Environment, cwd: Path) -> Iterator[str]:
    on_path = split_search_path("PATH", env, cwd)
    # A shim stands for whichever version is selected; the versions themselves are listed below.
    yield from (str(directory) for directory in on_path if directory.name != "shims")
    home = env.get("HOME") or os.path.expanduser("~")
    data = env.get("XDG_DATA_HOME") or f"{home}/.local/share"
    prefixes = [env.get("VIRTUAL_ENV"), env.get("CONDA_PREFIX")]
    prefixes += [str(cwd / name) for name in (".venv", "venv", "env")]
    condas = [f"{home}/{name}" for name in ("miniconda3", "anaconda3", "miniforge3", "mambaforge")]
    condas += [env.get("MAMBA_ROOT_PREFIX") or f"{home}/micromamba", f"{home}/.conda", "/opt/conda"]
    prefixes += condas + _read_conda_environments(home)
    collections = [
        f"{env.get('PYENV_ROOT') or home + '/.pyenv'}/versions",
        *(f"{directory.parent}/versions" for directory in on_path if directory.name == "shims"),
        env.get("UV_PYTHON_INSTALL_DIR") or f"{data}/uv/python",
        *(f"{conda}/envs" for conda in condas),
        env.get("WORKON_HOME") or f"{home}/.virtualenvs",
        "/opt/python",  # manylinux images
        f"{env.get('LOCALAPPDATA') or home}/Programs/Python",  # python.org's, for Windows
        "/Library/Frameworks/Python.framework/Versions",  # and for macOS
    ]
    for collection in dict.fromkeys(collections):
        members = glob.glob(os.path.join(glob.escape(collection), "*"))
        prefixes += sorted(members, key=_parse_numbers, reverse=True)
    places = dict.fromkeys(map(os.path.dirname, get_host_system().python_programs))
    yield from (os.path.join(prefix, place) for prefix in prefixes if prefix for place in places)


def _read_conda_environments(home: str) -> list[str]:
    try:
        return Path(home, ".conda/environments.txt").read_text(errors="replace").splitlines()
    except OSError:
        return []


def _parse_numbers(path: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", os.path.basename(path))]


def _find_version(version: str, free_threaded: bool, env: Environment, cwd: Path) -> str:
    wanted = tuple(map(int, version.split(".")))
    short = ".".join(version.split(".")[:2])
    names = ("python", f"python{short}{'t' if free_threaded else ''}")
    on_path = [str(path) for name in names if (path := which(name, env, cwd))]
    # Starting each interpreter is slow: first try those whose real path shows the version.
    others = sorted(list_pythons(env, cwd), key=lambda p: short not in os.path.realpath(p))
    seen = set()
    for program in dict.fromkeys(on_path + others):
        try:
            found = describe_python(program, env=env, cwd=cwd)
        except UsageError:  # a pyenv shim for a version that is not selected
            continue
        debug(__name__, "searching for Python %s: %s is %s", version, program, found.full_version)
        if found.version[: len(wanted)] == wanted and found.free_threaded == free_threaded:
            return found.executable
        seen.add(found.version[:2])
    there = ", ".join(f"{major}.{minor}" for major, minor in sorted(seen)) or "none"
    raise UsageError(f"found no Python {version}{'t' if free_threaded else ''} (found: {there})")


def find_base_python(
    short: str, env: Environment, cwd: StrPath | None = None, *, headers: bool = True
) -> Interpreter | None:
    """Return an installed CPython such as "3.8" that is no virtual environment.

    Only those whose path shows that version are started.
    """
    for program in list_pythons(env, cwd):
        if not re.search(rf"(?<![\d.]){re.escape(short)}(?!\d)", os.path.realpath(program)):
            continue
        try:
            found = describe_python(program, env=env, cwd=cwd)
        except UsageError:
            continue
        is_plain = found.implementation == "cpython" and not found.free_threaded
        has_headers = os.path.isfile(f"{found.include}/Python.h") or not headers
        if found.short_version == short and is_plain and not found.is_virtual and has_headers:
            return found
    return None
