"""Write a plan's operations as shell statements or a diff, and describe a change in brief."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from buildmedic.findings.plan import operations as op
from buildmedic.findings.plan.build_plan import Plan
from buildmedic.model import Situation
from buildmedic.tools.settings_file import make_diff
from buildmedic.tools.shell import TEMPORARY_FILE, Shell, get_shell, get_shell_name

_MOST_NAMED = 6
_POSIX_ONLY = (op.RenewCMakeCache, op.AppendToCMakeCache)


def render_operations(
    operations: Sequence[op.Operation], situation: Situation, cwd: Path | None
) -> list[str]:
    shell = get_shell(situation)
    statements: list[str] = []
    discarded = [p for o in operations if isinstance(o, op.DiscardProducts) for p in o.by_hand]
    if discarded:
        statements += shell.remove(_name_files(set(discarded), cwd))
    for operation in operations:
        if get_shell_name(situation) == "posix" or not isinstance(operation, _POSIX_ONLY):
            statements += _render_operation(operation, shell, cwd)
    return statements


def render_diff(operations: Iterable[op.Operation]) -> str:
    """Return the edits to settings files. For a file that was not read, only the added lines."""
    diffs = []
    for edit in (each for each in operations if isinstance(each, op.EditSettings)):
        file = edit.settings[0].file
        if edit.old is not None and edit.new is not None:
            diffs.append(make_diff(file, edit.old, edit.new).replace("\r\n", "\n"))
        else:
            lines = dict.fromkeys(line for setting in edit.settings for line in setting.lines)
            diffs.append(f"--- a/{file}\n+++ b/{file}\n" + "".join(f"+{each}\n" for each in lines))
    return "".join(diffs)


def describe_change(old: Plan, new: Plan, cwd: Path | None) -> str:
    """Return what `new` adds to `old`, for a line of the report."""
    shell = Shell()
    added = new.operations[len(old.operations) :]
    parts = list(filter(None, (_describe_operation(each, shell, cwd) for each in added)))
    flags = [pair for pair in new.flags if pair not in old.flags]
    parts += [f"{name} += {flag}" for name, flag in flags]
    for name, value in (pair for pair in new.wrapped if pair not in old.wrapped):
        option = f"-j{value}" if name == "jobs" else f"{name} += {value}"
        parts.append(f"{option} through a wrapper on PATH")
    parts += [f"build with {each}" for each in new.constraints if each not in old.constraints]
    was, now = old.env, new.env
    for each in new.assignments:
        name, value = each.name, now.get(each.name, "")
        if now.get(name) == was.get(name) or name in dict(flags) or TEMPORARY_FILE in value:
            continue
        if name not in now:
            parts.append(f"unset {name}")
        elif each.mode == "prepend" and was.get(name):
            parts.append(f'{name}={shell.quote(value.removesuffix(was[name]))}"${name}"')
        else:
            previous = f" (was {was[name]})" if was.get(name) else ""
            parts.append(f"{name}={shell.quote(value)}{previous}")
    words = [w for w in new.argv if w not in old.argv and not any(f in w for _, f in flags)]
    if words and not any(isinstance(each, op.PatchSources) for each in added):
        parts.append(f"{new.jobs} jobs" if all(map(str.isdigit, words)) else shell.join(words))
    if not parts:
        parts += [f"-D{n}={v}" for n, v in new.cmake_entries if (n, v) not in old.cmake_entries]
    return ", ".join(parts) or "compile everything again"


def _render_operation(operation: op.Operation, shell: Shell, cwd: Path | None) -> list[str]:
    match operation:
        case op.InstallSystemPackages(_, program, names):
            return [shell.join([*program, *names])]
        case op.InstallPythonPackages(commands):
            return [shell.join(argv) for argv in commands]
        case op.FetchSubmodules(argv) | op.InstallCondaPrefix(_, argv):
            return [shell.join(argv)]
        case op.MakeDirectory(path):
            return shell.make_directory(path)
        case op.MakeLink(link, target):
            linking = shell.join(["ln", "-sf", str(target), str(link)])
            return [*shell.make_directory(str(link.parent)), linking]
        case op.PatchSources(source, copy, patch):
            apply = shell.join(["patch", "-p1", "-d", _relative(copy, cwd), "-i", str(patch)])
            if source == copy:
                return [apply]
            copying = shell.join(["cp", "-Rfp", f"{_relative(source, cwd)}/.", str(copy)])
            return [*shell.make_directory(str(copy)), copying, apply]
        case op.EditSettings():
            return list(_render_settings(operation, shell))
        case op.SetAside(path, aside):
            return shell.move(_relative(path, cwd), _relative(aside, cwd))
        case op.RenewCMakeCache(cache, aside, configure):
            from buildmedic.host.cmake_cache import OPTIONS_IN_SED

            backup = f"-i{aside.name.removeprefix(cache.name)}"
            keep = ["sed", backup, "-E", OPTIONS_IN_SED, _relative(cache, cwd)]
            return [shell.join(argv) for argv in (keep, configure) if argv]
        case op.UpdateCMakeCache(cache, values, place):
            if not place:
                return shell.remove([_relative(cache, cwd)])
            return [shell.join(["cmake", *(f"-D{name}={text}" for name, text in values), *place])]
        case op.AppendToCMakeCache(file, entries, flag):
            text = re.sub(r"[\\&|\n]", r"\\\g<0>", flag)
            script = f"/^({'|'.join(entries)}):/s|$| {text}|"
            return [shell.join(["sed", "-i.bak", "-E", script, file])]
    return []


def _render_settings(edit: op.EditSettings, shell: Shell) -> Iterator[str]:
    """No form can damage the file: each fails if the file is not as the edit expects."""
    file = edit.settings[0].file
    if edit.old and edit.new and (patch := shell.patch(file, make_diff(file, edit.old, edit.new))):
        yield from patch
        return
    own_commands = [setting.command for setting in edit.settings if setting.command]
    for setting in (setting for setting in edit.settings if not setting.command):
        yield from shell.append_to(file, ["", *setting.lines], unless=setting.table[-1])
    if own_commands:
        yield shell.join([*own_commands[0][:-1], *(argv[-1] for argv in own_commands)])


def _describe_operation(operation: op.Operation, shell: Shell, cwd: Path | None) -> str:
    match operation:
        case op.EditSettings(settings):
            return f"edit {settings[0].file}"
        case op.SetAside(path, _, is_lock):
            return f"set {'the stale lock ' if is_lock else ''}{_relative(path, cwd)} aside"
        case op.RenewCMakeCache(cache):
            return f"set {_relative(cache, cwd)} aside, keeping its options"
        case op.PatchSources(patch=patch):
            return f"build a copy with the patch {patch}"
        case op.MakeLink(link, target):
            return f"link {link.name} to {target.name}"
        case op.Pause():
            return "run it once more"
        case op.UpdateCMakeCache():
            return ""
    return "".join(_render_operation(operation, shell, cwd)[-1:])


def _relative(path: Path, cwd: Path | None) -> str:
    name = os.path.relpath(path, cwd) if cwd and path.is_relative_to(cwd) else str(path)
    return f"./{name}" if name.startswith("-") else name


def _name_files(paths: set[Path], cwd: Path | None) -> Sequence[str]:
    """Many files get a pattern for each directory, unless it would match any other file."""
    paths = {path for path in paths if "*" not in str(path)}
    patterns = {(path.parent, f"*{path.suffix}") for path in paths if path.suffix}
    for directory, pattern in patterns if len(paths) > _MOST_NAMED else ():
        if (matches := set(directory.glob(pattern))) and matches <= paths:
            paths = paths - matches | {directory / pattern}
    names = (_relative(path, cwd) for path in paths)
    return sorted(f"./{name}" if name.startswith("*") else name for name in names)
