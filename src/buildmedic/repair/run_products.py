"""Find the products of a run, over all its attempts."""

import contextlib
import filecmp
import itertools
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from buildmedic.checks.product import discovery
from buildmedic.checks.product.build_outputs import find_passed_failure, shows_copying
from buildmedic.checks.product.products import PythonProduct
from buildmedic.findings.plan.context import BuildContext
from buildmedic.host.build_files import walk
from buildmedic.host.declared_extensions import Declarations
from buildmedic.host.files import read_text_file
from buildmedic.host.interpreters import Interpreter, resolve_python
from buildmedic.model import BuildmedicError
from buildmedic.model.scrubbing import shorten
from buildmedic.repair.attempt import Attempt, Runner

_OUTPUT_OPTIONS = ("-w", "--wheel-dir", "-o", "--outdir", "--out-dir", "--out", "-d", "--dist-dir")
_FRAMEWORKS = ("torch/lib", "tensorflow")
_COPIES = re.compile(r"(?m)(?:^|[;&|] *|\b(?:do|then) )\s*(?:cp|install|rsync) ")
_QUIET = re.compile(r"(?m)^\t-?@-?(.*)")
_SECOND = 1_000_000_000
_ENVIRONMENTS = ("*/pyvenv.cfg", ".tox/[!.]*/pyvenv.cfg", ".nox/*/pyvenv.cfg")


class RunProducts:
    def __init__(self, runner: Runner, attempt: Attempt, scratch: Path) -> None:
        """Wheels are unpacked into `scratch`."""
        self._runner, self._line, self._scratch = runner, attempt.plan.line, scratch
        self._cwd, self._since = runner.settings.cwd, runner.tree.started
        self._python = runner.find_interpreter(attempt)
        self._seen = [each for tried in runner.attempts for each in tried.sdists.declarations]
        front_end = BuildContext(attempt.report.situation, attempt.plan).get_front_end(attempt.plan)
        self._is_direct = front_end.direct
        self._is_setup_py = front_end.direct and front_end.name == "setup.py"
        self.installs = (
            front_end.direct and front_end.installs and not self._line.has("build", "run")
        )
        self.installs |= self._is_setup_py and self._line.has("install", "develop")
        self.unchecked: list[str] = []
        self.binaries: list[Path] = []
        self.neighbours: list[Path] = []
        self._wheels: list[Path] = []
        self.packages = list(self._find_installed())
        if "--no-deps" in runner.command:
            self.packages = [replace(each, has_dependencies=False) for each in self.packages]
        # An editable install by an old pip leaves only a link, and no record of its files.
        self._develops = self._line.has("-e", "--editable") and any(
            map(self._is_linked, self._list_sites())
        )
        if self._develops or not (self.installs and self.packages):
            self._add_built_files()
            is_compared = any(
                (s / p.name).is_dir() for s in self._list_sites() for p in self.packages
            )
            has_copies = self.binaries or not (self._is_direct or is_compared or self._wheels)
            if has_copies and self.neighbours and self._copies_files(attempt):
                self.unchecked.append(
                    "the copies that the command made or installed were not examined"
                )
        self.unchecked += self._list_kept_files()
        if not self._is_direct and (failure := find_passed_failure([attempt.log])):
            self.unchecked.append(f"the command went on after this: {shorten(failure, 120)}")
        self._remember_sdists()

    @property
    def host_libraries(self) -> tuple[Path, ...]:
        places = (
            Path(site, name)
            for site in (self._python.package_folders if self._python else ())
            for name in _FRAMEWORKS
        )
        return tuple(filter(Path.is_dir, places))

    def list_untested(self) -> Iterator[str]:
        """Only an installer's project says what it builds, and only an import runs the product."""
        imported = any(each.modules or each.packages for each in self.packages)
        for file in () if imported else self.binaries:
            yield f"{file.name} was read, and not run; test it with --check"
        if not self._is_direct and any(each.origin == "built" for each in self.packages):
            name = os.path.basename(self._runner.command[0])
            yield f"nothing lists all that {name} should have built; test it with --check"

    def _copies_files(self, attempt: Attempt) -> bool:
        build = self._runner.describe_build(attempt)
        commands = "\n".join(
            [*self._line.argv, build.script, *_QUIET.findall(build.makefile or "")]
        )
        is_asked = not self._is_direct and self._line.has("install", "--install")
        return is_asked or bool(_COPIES.search(commands)) or shows_copying([attempt.log])

    def _list_kept_files(self) -> Iterator[str]:
        """`pip install --target` records a new release, and keeps the files of an old one."""
        for package in self.packages if self._line.option("--target", "-t") else ():
            for file in package.binaries:
                with contextlib.suppress(OSError):
                    if file.stat().st_ctime_ns < self._since:
                        yield f"{file} is from an earlier install"

    def _list_sites(self) -> list[Path]:
        return list(map(Path, self._python.site_folders)) if self._python else []

    def _is_linked(self, site: Path) -> bool:
        return any(map(self._is_recent, site.glob("*.egg-link")))

    def _find_installed(self) -> Iterator[PythonProduct]:
        words = (re.split(r"[^\w.-]", word)[0] for word in self._line.arguments)
        # What is already there is not installed again, yet the command stands for it.
        named = {canonicalize_name(word) for word in words} if self.installs else set()
        if self._python:
            option = self._line.option("--target", "-t") if self.installs else None
            target = (self._cwd / option).resolve() if option else None
            yield from discovery.find_installed(
                self._python, self._since, self._find_declarations, named=named, target=target
            )
        for python in self._list_other_pythons() if not self._line.tool or not self._python else ():
            yield from discovery.find_installed(python, self._since, self._find_declarations)

    def _list_other_pythons(self) -> Iterator[Interpreter]:
        """A script may install into an environment that it keeps in the working directory."""
        known = self._python and os.path.realpath(self._python.prefix)
        for prefix in (
            found.parent for pattern in _ENVIRONMENTS for found in self._cwd.glob(pattern)
        ):
            sites = [*prefix.glob("lib/*/site-packages"), prefix / "Lib/site-packages"]
            changed = any(map(self._is_recent, sites))
            if changed and os.path.realpath(prefix) != known:
                with contextlib.suppress(BuildmedicError):
                    yield resolve_python(prefix, env=self._runner.settings.env)

    def _add_built_files(self) -> None:
        named = filter(None, map(self._line.option, _OUTPUT_OPTIONS))
        outputs = [file for name in named for file in (self._cwd / name).glob("*.whl")]
        files = list(walk(self._runner.tree.directories))
        if self._line.has("wheel"):
            outputs += self._cwd.glob("*.whl")
        wheels = {file.resolve() for file in (*files, *outputs) if file.suffix == ".whl"}
        self._wheels = sorted(filter(self._is_recent, wheels))
        self._add_wheels(self._wheels)
        self.neighbours = discovery.select_binaries(files)
        builds = self._is_setup_py and self._line.has("build", "build_ext", "develop", "install")
        builds |= self._develops
        # setuptools leaves a module that is up to date as it is.
        recent = [
            f
            for f in self.neighbours
            if self._is_recent(f) or (builds and discovery.is_extension(f))
        ]
        packaged = {file.name for package in self.packages for file in package.binaries}
        recent = [file for file in recent if file.name not in packaged]
        # A copy in the build directory is whatever the copy beside the Python code is.
        libraries = {file.name for file in recent if not discovery.is_extension(file)}
        extensions = [file for file in recent if file.name not in libraries]
        self.binaries = [file for file in recent if file not in extensions]
        built = discovery.group_built_modules(extensions, self._python) if self._python else []
        built = [replace(each, source=self._cwd, editable=True) for each in built]
        if not self._is_direct:
            self.unchecked += self._list_missed_copies(built)
        imported = {file.name for each in built for file in each.binaries}
        if others := [file.name for file in extensions if file.name not in imported and not builds]:
            self.unchecked.append(f"{others[0]} is for another Python; name it with --python")
        # A script or a Makefile may have run setup.py.
        ran_setup = builds or (built and self._seen and not self.packages)
        if ran_setup and self._python and (declared := discovery.read_directory(self._cwd)):
            name, whole = declared.name or self._cwd.name, tuple(recent)
            built.append(
                PythonProduct(name, self._python, "built", binaries=whole, declarations=declared)
            )
        self.packages += built

    def _list_missed_copies(self, built: list[PythonProduct]) -> Iterator[str]:
        """A Makefile or a script may install by copying files, which leaves no record."""
        for product, site in itertools.product(built, self._list_sites()):
            if not product.root or not (site / product.name).is_dir():
                continue
            for module, file in product.modules.items():
                copy = site / file.relative_to(product.root)
                if not (copy.is_file() and filecmp.cmp(copy, file, shallow=False)):
                    yield f"{site / product.name} does not have the {module} that was built"

    def _add_wheels(self, wheels: list[Path]) -> None:
        installed = {canonicalize_name(package.name): package for package in self.packages}
        for number, wheel in enumerate(wheel for wheel in wheels if wheel.name.count("-") >= 4):
            name, version = wheel.name.split("-")[:2]
            declared = self._find_declarations(name, version)
            if package := installed.get(canonicalize_name(name)):
                own = [each for each in wheels if each.name.startswith(f"{name}-")]
                if wheel == own[0] and not any(_is_installed(each, package) for each in own):
                    self.unchecked.append(f"the {package.label} that was installed is not {wheel}")
                continue
            if not self._python or not (declared or "-linux_" in wheel.name or len(wheels) == 1):
                self.unchecked.append(f"{wheel.name} was not installed")
                continue
            try:
                directory = self._scratch / str(number)
                package = discovery.unpack_wheel(wheel, directory, self._python, declared)
                self.packages.append(replace(package, source=self._find_source(name)))
            except (OSError, zipfile.BadZipFile) as error:
                self.unchecked.append(f"{wheel.name} cannot be unpacked: {error}")

    def _find_source(self, name: str) -> Path | None:
        for directory in self._runner.tree.directories:
            declared = discovery.read_directory(directory)
            if declared and canonicalize_name(declared.name) == canonicalize_name(name):
                return directory
        return None

    def _is_recent(self, path: Path) -> bool:
        with contextlib.suppress(OSError):
            # setuptools gives a copy its original's date, rounded down to the second.
            status = path.stat()
            rounding = 0 if status.st_mtime_ns % _SECOND else _SECOND
            return min(status.st_ctime_ns, status.st_mtime_ns + rounding) >= self._since
        return False

    def _find_declarations(self, name: str, version: str) -> Declarations | None:
        local = map(discovery.read_directory, self._runner.tree.directories)
        for source in (reversed(self._seen), local):
            for each in filter(None, source):
                same = canonicalize_name(each.name) == canonicalize_name(name)
                if same and each.version in ("", version):
                    return each
        with contextlib.suppress(ValueError, TypeError):
            script, *requires = json.loads(read_text_file(self._locate_sdist(name, version)))
            return Declarations(name, version, str(script), tuple(map(str, requires)))
        return None

    def _remember_sdists(self) -> None:
        """The next run may install a cached wheel, and never see the sources."""
        for each in self._seen:
            if each.version and each.setup_py:
                with contextlib.suppress(OSError):
                    file = self._locate_sdist(each.name, each.version)
                    file.parent.mkdir(exist_ok=True)
                    file.write_text(json.dumps([each.setup_py, *each.requires]))

    def _locate_sdist(self, name: str, version: str) -> Path:
        stem = re.sub(r"[^\w.-]", "_", f"{canonicalize_name(name)}-{version}")
        return self._runner.state / "sdists" / f"{stem}.json"


def _is_installed(wheel: Path, package: PythonProduct) -> bool:
    """Return whether the package has the compiled files of this wheel."""
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
        sums = {os.path.basename(member.filename): member.CRC for member in archive.infolist()}
        files = (file for file in package.binaries if file.name in sums)
        return all(zlib.crc32(file.read_bytes()) == sums[file.name] for file in files)
    return True
