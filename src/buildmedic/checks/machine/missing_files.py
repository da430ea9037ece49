"""Search this machine for a header, library or program that a build did not find."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from buildmedic.catalog.tables.system_packages import find_provider
from buildmedic.checks.binaries.library_search import LibrarySearch
from buildmedic.checks.machine import path_steps
from buildmedic.checks.machine.outcome import FailureContext, MachineOutcome, make_contradiction
from buildmedic.checks.machine.path_steps import find_first_file, is_native
from buildmedic.findings.fix_templates import make_fix
from buildmedic.formats.quantities import format_list
from buildmedic.host import compilers, file_search
from buildmedic.host.compilers import Compiler, CompilerLanguage
from buildmedic.host.file_search import FoundFile
from buildmedic.host.files import list_directory, read_text_file
from buildmedic.host.machine import Machine
from buildmedic.host.prefixes import Prefix
from buildmedic.model import Fix, Step
from buildmedic.model.debug import debug
from buildmedic.process.programs import split_search_path
from buildmedic.tools.shell import split_words

GUESSED_PATHS = ("CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH")

_MOST_COPIES = 2
_INCLUDE_OPTIONS = ("-I", "-isystem", "-idirafter", "-iquote")
# With any of these the system's directories are out of reach on purpose.
_OWN_SYSROOT = re.compile(
    r"--sysroot|-nostdinc|-nostdlib|-m32\b|--?target[= ]"
    r"|\b(?!x86_64-linux-gnu)\w+-(?:\w+-)?(?:linux|none|w64)-\w+-(?:gcc|g\+\+|cc|c\+\+|clang|ld)"
)
_LIBRARY_FILE = re.compile(r"lib([\w+.-]+?)\.(?:so|a)")


def locate_header(name: str, context: FailureContext, machine: Machine) -> MachineOutcome | None:
    if not file_search.is_plain(name):
        return None
    env, cwd = machine.env, machine.cwd
    language = _guess_language(context)
    searched = compilers.read_include_path(_choose_compiler(language, machine), env, cwd)
    flagged = compilers.parse_flag_directories(
        compilers.read_flags(language, env), _INCLUDE_OPTIONS, cwd
    )
    forwarding = [
        directory for directory in searched if _is_forwarding_header(directory / name, name)
    ]
    searched = [directory for directory in searched if directory not in forwarding]
    if found := find_first_file(searched, name):
        if language == "c" or "c++" not in found.parts:
            return _report_on_path(name, found, "include", context, machine)
        return None  # The log may be of a C compile, which does not see C++'s own headers.
    copies = file_search.find_headers(name, machine.prefixes.members)
    foreign = [copy for copy in copies if copy.directory == Path("/usr/include")]
    if forwarding and not foreign:  # Another header of that name cannot replace it.
        seen = f"{forwarding[0] / name} only includes the C library's {name}, and there is none"
        summary = f"The C library's headers are not installed: {name} is not found"
        return MachineOutcome("confirmed", seen, summary, settles=GUESSED_PATHS)
    copies = [copy for copy in copies if copy not in foreign]
    if found := find_first_file(flagged, name):
        seen = f"the flags in this environment name {found.parent}; the build may not use them"
        steps = path_steps.make_prepend_steps("CPATH", found.parents[name.count("/")], machine)
        fix = make_fix(
            f"Give the compiler {steps[0].value} through CPATH", steps, machine.situation
        )
        return MachineOutcome(
            "narrowed", seen, f"{name} is in {steps[0].value}", (fix,), GUESSED_PATHS
        )
    if foreign and searched and not copies:
        seen = f"{foreign[0].file} exists, but this compiler has its own sysroot"
        return MachineOutcome(
            "narrowed", seen, f"{name} is installed for the system's compiler only"
        )

    def steps_for(copy: FoundFile) -> list[Step]:
        steps = path_steps.make_prepend_steps("CPATH", copy.directory, machine)
        # The header of one copy must not be linked with the library of another.
        library = _find_library_beside(name, copy)
        steps += path_steps.make_link_steps(library, machine) if library else []
        # A Makefile continues when pkg-config fails, and then lacks the -l flags as well.
        directories = (
            top / "pkgconfig" for top in file_search.list_library_directories(copy.prefix.path)
        )
        stems = (Path(name).stem, name.split("/")[0], library.stem if library else "")
        names = (f"{start}{stem.removeprefix('lib')}.pc" for stem in stems for start in ("", "lib"))
        if copy.prefix.path != Path("/usr") and (described := find_first_file(directories, *names)):
            steps += path_steps.make_prepend_steps("PKG_CONFIG_PATH", described.parent, machine)
        return steps

    return report_off_path(name, copies, "include path", steps_for, machine) or report_absent(
        name, machine
    )


def _is_forwarding_header(file: Path, name: str) -> bool:
    """Return whether this is a compiler's own header that only includes the C library's."""
    return bool(re.search(rf"include_next\s*<{re.escape(name)}>", read_text_file(file)))


def _guess_language(context: FailureContext) -> CompilerLanguage:
    return "c" if context.source.endswith(".c") else "c++"


def _choose_compiler(language: CompilerLanguage, machine: Machine) -> Compiler:
    wanted = machine.compiler(language)
    return wanted if wanted.family else machine.compiler("c")


def _find_library_beside(name: str, copy: FoundFile) -> Path | None:
    if copy.prefix.path == Path("/usr") or copy.prefix.origin == "package":
        return None
    stems = {Path(name).stem.lower().removeprefix("lib"), name.split("/")[0].lower()}
    package = find_provider("header", name)
    for directory in file_search.list_library_directories(copy.prefix.path):
        for file in sorted(list_directory(directory), key=lambda file: file.endswith(".a")):
            match = _LIBRARY_FILE.fullmatch(file)
            if match and (
                match[1] in stems or (package and package == find_provider("library", file))
            ):
                return directory / file
    return None


def locate_link_library(
    name: str, context: FailureContext, machine: Machine
) -> MachineOutcome | None:
    name = name.removeprefix("-l")
    if name.startswith(":") or re.search(r"\.(?:a|so[.\d]*)$", name):
        files = [name.removeprefix(":")]
    elif "-static" in context.command.split():
        files = [f"lib{name}.a"]
    else:
        files = [f"lib{name}.so", f"lib{name}.a"]
    if not file_search.is_plain(files[0]) or "/" in files[0]:
        return None
    env, cwd, search = machine.env, machine.cwd, _make_search(machine)
    searched = compilers.read_link_path(_choose_compiler("c++", machine), env, cwd)
    found = find_first_file(searched, *files)
    if found and is_native(found):
        return _report_on_path(found.name, found, "link", context, machine)

    copies = search.find_for_linker(files)
    flagged = compilers.parse_flag_directories(split_words(env.get("LDFLAGS", "")), ("-L",), cwd)
    if named := find_first_file(flagged, *files):
        copies.insert(0, FoundFile(named, named.parent, Prefix(named.parent, "environment")))
    usable = [copy for copy in copies if is_native(copy.file) and copy.directory not in searched]
    usable = [copy for copy in usable if copy.prefix.path != Path("/usr") or _is_below_lib(copy)]
    title = usable[0].file.name if usable else files[0]

    def steps_for(copy: FoundFile) -> list[Step]:
        return path_steps.make_link_steps(copy.file, machine)

    if outcome := report_off_path(title, usable, "link path", steps_for, machine):
        return outcome
    if alien := next((copy for copy in copies if not is_native(copy.file)), None):
        return MachineOutcome("narrowed", f"{alien.file} is built for another architecture")
    if copies:
        return MachineOutcome(
            "narrowed", f"{copies[0].file} exists, but this compiler has its own sysroot"
        )
    if versions := [Path(path) for path in search.find_other_versions(f"lib{name}.so")]:
        lacking = f"Only the runtime files of lib{name} are installed: {files[0]} is missing"
        seen = f"there is {versions[0]}, but no {' or '.join(files)} for the linker"
        if "nvidia" not in versions[0].parts:
            return MachineOutcome("narrowed", seen, lacking, settles=GUESSED_PATHS)
        # The linker names every library that it lacks, and each would cost another attempt.
        others = re.findall(r"(?<!\S)-l(\w+)", f"{context.command} {context.nearby}")
        beside = (
            file
            for other in others
            if not find_first_file(searched, f"lib{other}.so") and other != "cudart"
            for file in sorted(versions[0].parents[2].glob(f"*/lib/lib{other}.so.*"))[:1]
        )
        steps = path_steps.make_unversioned_steps([versions[0], *beside])
        summary = f"Give the linker {versions[0].name} from NVIDIA's pip package, as {files[0]}"
        advice = f"In the build script, use -l:{versions[0].name} for -l{name}"
        fixes = (
            make_fix(summary, steps, machine.situation),
            Fix(f"{advice}, with -L{versions[0].parent}"),
        )
        return MachineOutcome("narrowed", seen, lacking, fixes, GUESSED_PATHS)
    return report_absent(" or ".join(files), machine)


def _is_below_lib(copy: FoundFile) -> bool:
    return copy.directory not in file_search.list_library_directories(copy.prefix.path)


def locate_shared_library(
    name: str, context: FailureContext, machine: Machine
) -> MachineOutcome | None:
    if "/" in name or not file_search.is_plain(name):
        return None
    system = path_steps.read_loader_paths()
    searched = [
        *split_search_path("LD_LIBRARY_PATH", machine.env, machine.cwd),
        *map(Path, system.defaults),
    ]
    known = [*(directory / name for directory in searched), *map(Path, system.cache.get(name, ()))]
    if found := next((file for file in known if os.path.isfile(file) and is_native(file)), None):
        return _report_on_path(name, found, "library", context, machine)
    search = _make_search(machine)
    files = (Path(library.path) for library in search.find(name))
    copies = [FoundFile(file, file.parent, _find_prefix(file, machine)) for file in files]

    def steps_for(copy: FoundFile) -> list[Step]:
        return path_steps.make_prepend_steps("LD_LIBRARY_PATH", copy.directory, machine)

    if outcome := report_off_path(name, copies, "loader's path", steps_for, machine):
        return outcome
    if others := search.find_other_versions(name):
        shortest = os.path.basename(others[0])
        seen = f"there is no {name}, only {format_list(others, 3)}"
        fix = Fix(
            f"Rebuild what needs {name} against the {shortest} here; a symbolic link does not work"
        )
        return MachineOutcome(
            "narrowed", seen, f"{name} is not installed, only {shortest}", (fix,), GUESSED_PATHS
        )
    return report_absent(name, machine)


def _make_search(machine: Machine) -> LibrarySearch:
    sites = list(machine.python.package_folders) if machine.python else []
    prefixes = machine.prefixes.members
    return LibrarySearch(machine.env, machine.cwd, known_prefixes=prefixes, packages=sites)


def _find_prefix(file: Path, machine: Machine) -> Prefix:
    holding = (prefix for prefix in machine.prefixes.members if file.is_relative_to(prefix.path))
    return next(holding, Prefix(file.parent, "nearby"))


def locate_program(name: str, context: FailureContext, machine: Machine) -> MachineOutcome | None:
    base = name.rpartition("/")[2]
    if base != name or not file_search.is_plain(base):
        return None
    if found := machine.which(base):
        return make_contradiction(
            f"{found} is on PATH",
            f"The log lacks {base}, but it is on PATH here",
            situation=machine.situation,
        )

    def steps_for(copy: FoundFile) -> list[Step]:
        return path_steps.make_path_steps(copy.directory, machine)

    copies = file_search.find_programs(base, machine.prefixes.members)
    if outcome := report_off_path(base, copies, "", steps_for, machine):
        return outcome
    if idle := find_first_file(split_search_path("PATH", machine.env, machine.cwd), base):
        fix = Fix(f"Make {idle} executable with chmod +x")
        return MachineOutcome(
            "narrowed", f"{idle} is not executable", f"{idle} is not executable", (fix,)
        )
    return report_absent(base, machine)


def report_off_path(
    name: str,
    copies: Iterable[FoundFile],
    path_name: str,
    steps_for: Callable[[FoundFile], Sequence[Step]],
    machine: Machine,
) -> MachineOutcome | None:
    by_directory: dict[Path, FoundFile] = {}
    for copy in sorted(copies, key=lambda copy: not copy.prefix.active):
        if path_steps.can_be_path_entry(copy.directory):
            by_directory.setdefault(copy.directory, copy)
    if not by_directory:
        return None
    has_active = any(copy.prefix.active for copy in by_directory.values())
    debug(__name__, "offering %s from %s", name, [str(path) for path in by_directory])
    path = f"the {path_name}" if path_name else "PATH"
    fixes: list[Fix] = []
    for directory, copy in list(by_directory.items())[:_MOST_COPIES]:
        if has_active and not copy.prefix.active:
            # Without steps, so that a repair never falls back to another environment's copy.
            fixes.append(Fix(f"Use the copy in {directory}, outside the active environment"))
            continue
        steps = steps_for(copy)
        summary = f"Put {directory} on {path}"
        linked = next((step.value for step in steps if step.name == "LIBRARY_PATH"), str(directory))
        if linked != str(directory):
            summary += f", and {linked}, which has its library, on the link path"
        fixes.append(make_fix(summary, steps, machine.situation))
    return MachineOutcome(
        "narrowed",
        f"found {format_list((copy.file for copy in by_directory.values()), 3)}",
        f"{name} is in {next(iter(by_directory))}, which is not on {path}",
        tuple(fixes),
        GUESSED_PATHS,
        why="It is installed, but in a place that the build does not search by default.",
    )


def report_absent(name: str, machine: Machine) -> MachineOutcome:
    prefixes = machine.prefixes
    seen = f"no {name} on the search path, or in {len(prefixes.members):,} other likely places"
    cut = "" if prefixes.complete else " (large directories were searched only in part)"
    return MachineOutcome("confirmed", seen + cut, settles=GUESSED_PATHS)


def _report_on_path(
    name: str, found: Path, path: str, context: FailureContext, machine: Machine
) -> MachineOutcome:
    seen = f"{found} is on the {path} path"
    if special := _OWN_SYSROOT.search(context.command):
        return MachineOutcome(
            "noted", f"{seen} of the native compiler, but the build uses {special[0]}"
        )
    summary = f"The log lacks {name}, but this machine has it on the {path} path"
    return make_contradiction(seen, summary, situation=machine.situation)
