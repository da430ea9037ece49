"""Say why an import cannot show that a package is whole.

The other checks look for signs of a fault. This one looks for the ways of building and loading that
would hide one, and calls the product checked only if it has none. A test that passes settles them.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from buildmedic.checks.product.build_outputs import find_failed_probe, read_compile_commands
from buildmedic.checks.product.products import CheckSettings, PythonProduct
from buildmedic.checks.product.unbuilt_sources import SourceAccount
from buildmedic.host.distributions import find_module
from buildmedic.host.package_code import LOADS_BY_PATH, PackageFile, read_package
from buildmedic.sources.build_targets import get_stem
from buildmedic.sources.defined_modules import is_for_others
from buildmedic.sources.intent import Intent
from buildmedic.sources.switches import Switch

_COMPILES_LATER = re.compile(
    r"cpp_extension|\b(?:Raw(?:Kernel|Module)|SourceModule|pyximport|load_extension)\b"
)
_FOR_DEVELOPERS = re.compile(r"(?:build|dist|target|tools|scripts|ci|cmake|requirements|src)/")
_NOT_FOR_USERS = re.compile(
    r"(?i).*\.(?:md|rst|txt|py[cio]|pyx|px[di]|pyf|i|in|tp|[oad]|so[.\d]*|log|orig|bak|cmake|lock"
    r"|c|cc|cpp|cxx|h|hh|hpp|cu|cuh|in[cl]|f|f90|rs|sh|ipynb|typed)|\..*|(?-i:[A-Z]+)|Makefile.*"
    r"|meson\.build|Cargo\.toml|(?:setup|conftest|test_\w*|\w*build\w*)\.py"
)


def list_open_questions(
    product: PythonProduct, intent: Intent | None, account: SourceAccount, settings: CheckSettings
) -> Iterator[str]:
    """`intent` is None if the product's sources were not seen."""
    files = [f for top in (*product.directories, *product.other_code) for f in read_package(top)]
    if intent:
        yield from _list_unmet_targets(intent, account)
        yield from _list_unpackaged(product, intent, files)
        yield from _list_unused_code(intent, account, settings)
    if not (product.binaries or (intent and (intent.modules or intent.own_build_step))):
        return
    if intent and product.files and not product.editable:
        yield from _list_unused_data(product, intent)
    if probe := find_failed_probe(settings.logs[-1:]):
        yield f"the build went on without something: {probe}"
    for file in (each for each in files if not each.is_for_some_systems):
        if LOADS_BY_PATH.search(file.text):
            yield f"{file.name} loads a library whose functions are found only when they are called"
        elif _COMPILES_LATER.search(file.text):
            yield f"{file.name} compiles or loads code when it runs"
        for name in file.requires if product.has_dependencies else ():
            is_extra = intent and name.lower() in intent.build_words
            is_own = product.editable and intent and any(name in path for path in intent.paths)
            if not (is_extra or is_own or find_module(product.python, name)):
                yield f"{file.name} needs {name}, which is not installed"
    if not (intent and intent.is_complete):
        yield f"the sources of {product.label} were not all read, so a part may be missing"
        return
    for path, call in intent.late_loads:
        yield f"{path} calls {call} when it runs"
    if intent.own_build_step:
        yield f"{intent.own_build_step} runs a build of its own, and does not list what that makes"


def _list_unmet_targets(intent: Intent, account: SourceAccount) -> Iterator[str]:
    held = set(map(get_stem, account.stems))
    for script, name in intent.targets:
        if not name:
            yield f"{script} computes the names of its targets"
        elif name not in held and account.is_possible(name):
            yield f"{script} declares {name}, which the product does not have"
    for function, sign in intent.generators:
        if not account.holds(sign):
            yield f"the build calls {function}, and no compiled file came from it"


def _list_unpackaged(
    product: PythonProduct, intent: Intent, files: Sequence[PackageFile]
) -> Iterator[str]:
    """A source or a document counts only if the package's code names it."""
    for directory in () if product.editable else product.directories:
        inside = re.compile(rf"(?:(?!build/)\w+/)?{re.escape(directory.name)}/(.+)")
        for found in filter(None, map(inside.fullmatch, intent.paths)):
            path, name = found[0], posixpath.basename(found[0])
            if is_for_others(found[1]) or _is_there(directory / found[1]):
                continue
            quoted = re.compile(rf"""["'/]{re.escape(name)}["']""")
            if not _NOT_FOR_USERS.fullmatch(name) or any(quoted.search(f.text) for f in files):
                yield f"{path} is in the sources, and was not installed"


def _list_unused_data(product: PythonProduct, intent: Intent) -> Iterator[str]:
    """Find data outside the package whose directory or name the build files mention."""
    held = {file.name.partition(".")[0] for file in product.files}
    for path in intent.paths:
        directory, name = posixpath.split(path)
        if name.partition(".")[0] in held or _FOR_DEVELOPERS.match(path) or is_for_others(path):
            continue
        is_data = directory and not (_NOT_FOR_USERS.fullmatch(name) or name.endswith(".py"))
        is_named = {name.lower(), posixpath.basename(directory).lower()} & intent.build_words
        if is_data and is_named:
            yield f"{path} is in the sources, and was not installed"


def _is_there(file: Path) -> bool:
    """A Python module may have been compiled."""
    return file.exists() or (file.suffix == ".py" and any(file.parent.glob(f"{file.stem}.*")))


def _list_unused_code(
    intent: Intent, account: SourceAccount, settings: CheckSettings
) -> Iterator[str]:
    for path, name in intent.uncalled:
        yield f"nothing calls {name} of {path}, which adds to a module"
    for path in intent.droppable:
        if posixpath.basename(path) not in account.linked:
            yield f"a linker may leave what {path} defines in its archive"
    commands = read_compile_commands(settings.logs) if intent.switches else []
    for switch in intent.switches:
        if account.is_possible(f"{switch.path} {switch.name}") and account.has_binaries:
            if switch.turns_off and _is_given(switch, commands):
                yield f"{switch.name} turns off code in {switch.path}"
            elif not (switch.turns_off or _is_on(switch, commands, account)):
                yield f"nothing shows that the code under {switch.name} in {switch.path} was built"


def _is_given(switch: Switch, commands: Sequence[str]) -> bool:
    """The last command that compiles a file decides. Any may have included a header."""
    own = [line for line in commands if re.search(rf"{re.escape(switch.path)}(?![\w.])", line)]
    return any(re.search(switch.shown_by, line) for line in own[-1:] or commands)


def _is_on(switch: Switch, commands: Sequence[str], account: SourceAccount) -> bool:
    return _is_given(switch, commands) or any(map(account.holds, switch.texts))
