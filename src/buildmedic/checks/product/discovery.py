"""Find what a command installed or built, from the dates of files."""

import contextlib
import os
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.binaries.extension_module import is_python_api
from buildmedic.binaries.file_formats import detect_format_of_head
from buildmedic.checks.product.products import Origin, PythonProduct
from buildmedic.host.build_files import walk
from buildmedic.host.declared_extensions import Declarations, read_declarations
from buildmedic.host.file_trees import is_library_name
from buildmedic.host.files import list_directory, read_text_file
from buildmedic.host.interpreters import Interpreter
from buildmedic.host.package_code import LOADS_BY_PATH
from buildmedic.host.project import read_project
from buildmedic.host.search_path import InstalledDistribution, SearchPath
from buildmedic.model import InputError
from buildmedic.tools.extension_names import parse_module_name
from buildmedic.tools.operating_systems import get_host_system

FindDeclarations = Callable[[str, str], Declarations | None]
"""Return what the sources of this name and version declare, if they were seen."""

NOT_THE_PRODUCT = re.compile(r"_.*|tests?|testing|docs?|examples?|benchmarks?|scripts?|setup")
_INSTALLERS = ("pip", "setuptools", "wheel")
# The products of configuration tests, and objects on their way into something else.
_SCRATCH = re.compile(r"/(?:CMakeFiles|meson-private|temp\.[^/]+|\.libs/lt-[^/]+|conftest)(?:/|$)")


def find_installed(
    python: Interpreter,
    since: int | None,
    find_declarations: FindDeclarations = lambda name, version: None,
    *,
    named: Collection[str] = (),
    target: Path | None = None,
) -> list[PythonProduct]:
    """Return what was installed since that time in ns, what is `named`, and what requires either.

    `since` is 0 for the whole environment, and None for what is named alone.
    `target` replaces the interpreter's site directories.
    """
    sites = [str(target)] if target else filter(None, (*python.site_folders, python.user_site))
    search = SearchPath((), ())
    real = dict.fromkeys(map(os.path.realpath, sites))
    installed = [each for site in real for each in search.distributions(site)]
    changed = [each for each in installed if _is_newer(each, since)]
    asked = [each for each in installed if _get_name(each) in named and each not in changed]
    products = []
    for each in (*changed, *asked):
        if _get_name(each) not in _INSTALLERS:
            declared = None
            if not each.is_portable_binary:
                declared = read_directory(Path(each.source)) if each.source else None
                declared = declared or find_declarations(each.name, each.version)
            origin: Origin = "built" if declared or each.editable else "downloaded"
            products.append(_describe_distribution(each, python, origin, declared, target))
    names = set(map(_get_name, changed))
    rest = [each for each in installed if each not in changed and each not in asked]
    while dependents := [each for each in rest if names and _requires(each, names)]:
        products += [
            _describe_distribution(d, python, "dependent", None, target) for d in dependents
        ]
        names = set(map(_get_name, dependents))
        rest = [each for each in rest if each not in dependents]
    return products


def read_directory(directory: Path) -> Declarations | None:
    """Return what the project in a directory declares, or None if there is none."""
    try:
        project = read_project(directory) if directory.is_dir() else None
    except InputError:
        return None
    return read_declarations(project) if project and project.backend else None


def unpack_wheel(
    wheel: Path, directory: Path, python: Interpreter, declarations: Declarations | None
) -> PythonProduct:
    """Unpack a wheel into an empty directory. Raises OSError or `zipfile.BadZipFile`."""
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            member.filename = re.sub(r"^[^/]+\.data/(?:pure|plat)lib/(?=.)", "", member.filename)
            archive.extract(member, directory)
    files = [
        path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()
    ]
    name, version = wheel.name.split("-")[:2]
    binaries = tuple(_select_compiled(directory, files))
    packages = _choose_packages(name, files)
    return PythonProduct(
        name,
        python,
        "built",
        packages,
        _name_modules(binaries, directory, python),
        binaries,
        directory,
        declarations,
        version,
        has_dependencies=False,
        directories=_find_directories(packages, [directory]),
        other_code=_find_other_code(files, packages, directory),
        for_one_platform=not wheel.name.endswith("-any.whl"),
        files=tuple(directory / name for name in files),
    )


def group_built_modules(files: Iterable[Path], python: Interpreter) -> list[PythonProduct]:
    """Return the extension modules among these files, by the directory that imports them."""
    by_root: dict[Path, list[Path]] = {}
    for file in files:
        by_root.setdefault(_find_import_root(file), []).append(file)
    products, seen = [], set[str]()
    # setuptools copies a module from build/lib.* into the sources, where it has its package.
    for root in sorted(by_root, key=lambda each: each.name.startswith("lib.")):
        found = _name_modules(by_root[root], root, python)
        if modules := {name: file for name, file in found.items() if file.name not in seen}:
            seen.update(file.name for file in modules.values())
            label = next(iter(modules)).partition(".")[0]
            binaries = tuple(modules.values())
            whole = not root.name.startswith("lib.")
            product = PythonProduct(label, python, "built", (), modules, binaries, root)
            directories = _find_directories([label], [root] if whole else [])
            products.append(replace(product, has_dependencies=whole, directories=directories))
    return products


def select_binaries(files: Iterable[Path]) -> list[Path]:
    """Return the shared libraries and programs among the files of a tree."""
    named = (
        f for f in files if is_library_name(f.name) or f.suffix in ("", ".out", ".bin", ".exe")
    )
    return [file for file in named if not _SCRATCH.search(file.as_posix()) and _is_native(file)]


def is_extension(file: Path) -> bool:
    name = parse_module_name(str(file))
    if not name:
        return False
    # Cheaper than parsing the symbol table, which lies near the start of the file.
    with contextlib.suppress(OSError), file.open("rb") as stream:
        head = stream.read(1 << 20)
        if any(function.encode() in head for function in name.init_functions):
            return True
    return bool(name.tag) and not _is_loaded_by_path(file)


def _is_loaded_by_path(file: Path) -> bool:
    """setuptools names every library like a module, even one for ctypes or torch's operators."""
    scripts = (each for each in list_directory(file.parent) if each.endswith(".py"))
    if not any(LOADS_BY_PATH.search(read_text_file(file.parent / script)) for script in scripts):
        return False
    with contextlib.suppress(InputError):
        return not any(is_python_api(each.name) for each in Dynamic(read_elf(file)).imports)
    return False


def _get_name(distribution: InstalledDistribution) -> str:
    return canonicalize_name(
        os.path.basename(distribution.directory).split("-")[0].removesuffix(".egg")
    )


def _is_newer(distribution: InstalledDistribution, since: int | None) -> bool:
    return since is not None and os.lstat(distribution.directory).st_ctime_ns >= since


def _requires(distribution: InstalledDistribution, names: Collection[str]) -> bool:
    return any(canonicalize_name(name) in names for name in distribution.required_names)


def _describe_distribution(
    installed: InstalledDistribution,
    python: Interpreter,
    origin: Origin,
    declarations: Declarations | None,
    root: Path | None,
) -> PythonProduct:
    site = Path(installed.directory).parent
    binaries = tuple(_select_compiled(site, installed.files or _list_unrecorded(installed, site)))
    modules = _name_modules(binaries, site, python)
    listed = [f"{top}.py" for top in installed.top_modules]
    files = listed if installed.editable or not installed.files else installed.files
    if installed.editable and installed.source:
        # The modules stay in the source tree, and must import through the installed link.
        in_tree = select_binaries(walk([Path(installed.source)]))
        binaries += tuple(f for f in in_tree if f.name.endswith(python.extension_suffixes))
        for built in group_built_modules(in_tree, python):
            if built.root and "build" not in built.root.parts[len(Path(installed.source).parts) :]:
                modules = {**built.modules, **modules}
    if origin == "downloaded" and modules and not installed.is_portable_binary:
        origin = "built"
    packages = _choose_packages(installed.name, files)
    source = Path(installed.source) if os.path.isdir(installed.source) else None
    roots = [site]
    if installed.editable and source:
        roots = [source, *(source / name for name in ("src", "python", "lib"))]
        packages = packages or _guess_editable_packages(installed.name, roots)
    return PythonProduct(
        installed.name,
        python,
        origin,
        packages,
        modules,
        binaries,
        root,
        declarations,
        installed.version,
        directories=_find_directories(packages, roots),
        other_code=_find_other_code(installed.files, packages, site),
        source=source,
        editable=installed.editable,
        entry_points=installed.entry_points if modules else (),
        for_one_platform=installed.is_for_one_platform,
        files=tuple(site / name for name in installed.files) if modules else (),
    )


def _list_unrecorded(installed: InstalledDistribution, site: Path) -> list[str]:
    """From setuptools 80, `setup.py install` records only the top-level names."""
    tops = sorted(installed.top_modules)
    modules = (file for top in tops for file in site.glob(f"{top}.*"))
    return [os.path.relpath(f, site) for f in (*modules, *walk([site / top for top in tops]))]


def _find_directories(packages: Iterable[str], roots: Sequence[Path]) -> tuple[Path, ...]:
    found = ([root / name for root in roots if (root / name).is_dir()] for name in packages)
    return tuple(each[0] for each in found if each)


def _find_other_code(
    files: Iterable[str], packages: Collection[str], root: Path
) -> tuple[Path, ...]:
    tops = sorted({file.partition("/")[0] for file in files if file.endswith(".py")} - {*packages})
    public = (top for top in tops if not NOT_THE_PRODUCT.fullmatch(top.removesuffix(".py")))
    return tuple(root / top for top in public if top.removesuffix(".py").isidentifier())


def _guess_editable_packages(distribution: str, roots: Sequence[Path]) -> tuple[str, ...]:
    """Some backends record only their import hook. Return the package named like the project."""
    name = re.sub(r"\W+", "_", distribution)
    return (name,) if any((root / name / "__init__.py").is_file() for root in roots) else ()


def _select_compiled(site: Path, files: Sequence[str]) -> Iterator[Path]:
    for file in files:
        name = file.rpartition("/")[2]
        if is_library_name(name) or (
            "." not in name and "-info/" not in file and _is_native(site / file)
        ):
            yield site / file


def _name_modules(files: Iterable[Path], root: Path, python: Interpreter) -> dict[str, Path]:
    modules = {}
    for file in files:
        name, parts = parse_module_name(str(file)), list(file.relative_to(root).parts[:-1])
        if name and name.python in ("", python.short_version) and is_extension(file):
            parts += [] if file.name.startswith("__init__.") else [name.module]
            if all(f"_{part}".isidentifier() for part in parts):
                modules[".".join(parts)] = file
    return modules


def _choose_packages(distribution: str, files: Sequence[str]) -> tuple[str, ...]:
    """Return the package that is named like the distribution, or else all public ones."""
    found = (re.fullmatch(r"(\w+)(?:/__init__)?\.py", file) for file in files)
    tops = sorted({match[1] for match in found if match})
    own = [top for top in tops if canonicalize_name(top) == canonicalize_name(distribution)]
    compiled = (re.fullmatch(r"(\w+)\.(?:[\w-]+\.)?(?:so|pyd)", file) for file in files)
    if canonicalize_name(distribution) in (canonicalize_name(m[1]) for m in compiled if m):
        return tuple(own)  # The product is that module. find_packages() may have added strays.
    return tuple(own or (top for top in tops if not NOT_THE_PRODUCT.fullmatch(top)))


def _find_import_root(file: Path) -> Path:
    for parent in file.parents:
        if parent.name.startswith("lib.") and parent.parent.name == "build":
            return parent
    packages = [parent for parent in file.parents[:4] if (parent / "__init__.py").is_file()]
    root = packages[0] if packages else file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    return root


def _is_native(file: Path) -> bool:
    """Return whether the file is a binary in this system's format."""
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return detect_format_of_head(stream.read(8)) == get_host_system().binary_format
    return False
