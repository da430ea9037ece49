"""Which package was being built at a line, whose it is, and the command that builds it again."""

import re
import shlex
from itertools import chain

from buildmedic.logs.lines import Lines
from buildmedic.model import Situation
from buildmedic.tools.front_ends import FRONT_ENDS

_NAME = r"(?P<name>[A-Za-z0-9][\w.-]{0,80}?)"
# These name the package before its build's output.
_BEFORE = (
    r"^(?:Building (?:wheel|editable) for|Running setup\.py (?:install|bdist_wheel"
    rf"|develop) for) {_NAME}[ :]"
    r"|^(?:Collecting(?! package metadata)|(?:× |[├╰]─▶ |[|']-> "
    rf"|error: )Failed to (?:download and )?build:? '?) ?{_NAME.replace('name', 'other')}"
    r"(?:\[.*?\])?(?:[=<>~!@' ]|$)"
    r"|^(?P<local>(?:Processing|Obtaining) (?:[./]|file:|[a-zA-Z]:\\)(?!.*\.whl)|(?:× "
    r"|error: )Failed to build '[/.])"
    r"|^BUILD START: (?:\[')?(?P<conda>[\w.-]+?)-\d"
)
_BEFORE_LITERALS = (
    "Building wheel for",
    "Building editable for",
    "Running setup.py ",
    "Collecting ",
    "Failed to build",
    "Failed to download and build",
    "Processing ",
    "Obtaining ",
    "BUILD START: ",
)
_AFTER = (
    r"(?:Failed building (?:wheel|editable) for |Could not build wheels for "
    rf"|Created wheel for ){_NAME}(?:[,: ]|$)"
)
_ARCHIVE = r"(?:^Processing |file://)((?:[./]|[a-zA-Z]:\\)[^'\n]*?\.(?:tar\.\w+|zip))\b"
_PIPX_HEADING = r"^(?:pip|uv) (?:failed|seemed to fail) to build package:$"
_PIPX_ENTRY = r"([A-Za-z0-9][\w.-]{0,80})(?:==(\d[\w.]*)$|[<>=!~\[]|$)"
_CACHED_SDIST = r"(?:sdists|built-wheels)-v\d+[/\\]pypi[/\\]([\w.-]+)[/\\](\d[\w.]*)[/\\]"
_SPELLINGS = r"[-_.]+"


def read_package_facts(lines: Lines, line: int, situation: Situation) -> dict[str, str]:
    front_end = FRONT_ENDS.get(situation.front_end)
    name, local = _find_package(lines, line)
    version, path = "", _find_archive(lines, line)
    if front_end and front_end.package_line:
        literal, pattern = front_end.package_line
        for _, named in list(lines.search(pattern, literal))[:1]:
            name, version, path, local = named["name"], named["version"], named["path"] or "", False
    listed = False
    if not name and not path and not local:
        name, version = _find_listed_package(lines)
        listed = bool(name)
    if path and not name:
        name = re.sub(r"-\d.*", "", re.split(r"[/\\]", path)[-1])
    fetched = bool(path or version or listed) or bool(
        name and not local and _was_fetched(lines, name)
    )
    version = version or (_find_version(lines, name) if name else "")
    found = {"package": name, "package_version": version}
    own = front_end and not fetched and lines.find(*front_end.project_signs)
    building = name or local or situation.builder
    if fetched or local or own or (building and not situation.installer):
        found["audience"] = "user" if fetched else "developer"
    if fetched:
        found |= _read_request(lines, name)
    if path or (local and not own):
        found["requirement"] = path or "."
    elif name and not own:
        found["requirement"] = f"{name}=={version}" if version else name
    found = {key: value for key, value in found.items() if value}
    known = situation.merge(Situation.from_facts(found))
    if front_end and (argv := front_end.guess_command(known, lines.joined)):
        found["retry"] = shlex.join(argv)
    return found


def _find_listed_package(lines: Lines) -> tuple[str, str]:
    """Return the name and version from pipx's summary, or from a path in uv's and pixi's cache."""
    for at, _ in lines.search(_PIPX_HEADING, "to build package:"):
        if named := re.match(_PIPX_ENTRY, "".join(lines.plain[at + 1 : at + 2])):
            return named[1], named[2] or ""
    cached = lines.search(_CACHED_SDIST, "sdists-v", "built-wheels-v")
    return next(((found[1], found[2]) for _, found in cached), ("", ""))


def _find_archive(lines: Lines, line: int) -> str:
    """Return the path of the local sdist that was being built, if the package came from one."""
    marks = [at for at, _ in lines.search(_BEFORE, *_BEFORE_LITERALS) if at <= line]
    starts = [at for at in marks if not lines.plain[at].startswith(("Building", "Running"))]
    found = re.search(_ARCHIVE, _join_url(lines, starts[-1])) if starts else None
    return found[1] if found else ""


def _join_url(lines: Lines, at: int) -> str:
    """In a terminal, uv may break the line between `NAME @` and its URL."""
    return " ".join(lines.plain[at : at + 2]) if lines.plain[at].endswith(" @") else lines.plain[at]


def _find_package(lines: Lines, line: int) -> tuple[str, bool]:
    marks = [mark for mark in lines.search(_BEFORE, *_BEFORE_LITERALS) if mark[0] <= line]
    # With -v, pip shows the build's own dependencies being collected, indented.
    installed = {lines.indent(at): at for at in lines.find("Successfully installed ") if at <= line}
    while marks and _is_finished_download(lines, marks[-1][0], installed):
        marks.pop()
    name = ""
    if marks:
        found = marks[-1][1]
        name = found["name"] or found["other"] or found["conda"] or ""
    if not name:
        later = (found for at, found in lines.search(_AFTER, "wheel", "editable for") if at >= line)
        name = next((found["name"] for found in later), "")
    is_local = any(found["local"] for _, found in marks) or bool(
        name and any(f"{name} @ file:" in _join_url(lines, at) for at in lines.find(f"{name} @"))
    )
    return name, is_local and not (name and _was_fetched(lines, name))


def _is_finished_download(lines: Lines, index: int, last_installed: dict[int, int]) -> bool:
    """It came as a wheel, or its installation is over, so it is not what is being built."""
    if not lines.plain[index].startswith("Collecting "):
        return False
    is_wheel = ".whl" in "".join(lines.plain[index + 1 : index + 2])
    return is_wheel or index < last_installed.get(lines.indent(index), -1)


def _match_spellings(name: str) -> str:
    return _SPELLINGS.join(map(re.escape, re.split(_SPELLINGS, name)))


def _was_fetched(lines: Lines, name: str) -> bool:
    pattern = (
        rf"(?i)^(?:Collecting {_match_spellings(name)}(?![\w-])|.*(?:Failed to .*build"
        rf":?|Building) '?{_match_spellings(name)}==)"
    )
    return any(lines.search(pattern, "Collecting ", "=="))


def _read_request(lines: Lines, name: str) -> dict[str, str]:
    """Return whether pip was free to take the newest release, or which package held it back."""
    pattern = (
        rf"(?i)^Collecting {_match_spellings(name)}(?:\[.*?\])?(?P<bounds>[<>=!~][^ ]*)?"
        r"(?: \(from (?:(?P<parent>[a-z0-9][\w.-]*?)(?:[\[<>=!~)]|->))?|$)"
    )
    requests = [found for _, found in lines.search(pattern, "Collecting ")]
    files = (re.search(r"\(from -r ([\w./-]+) \(line", found.string) for found in requests)
    # conda writes its pip section to a temporary file.
    named = [file[1] for file in files if file and "condaenv." not in file[1]]
    pinned = {"pinned_in": "".join(named[-1:])}
    held = [found for found in requests if re.search("<|[=~]=", found["bounds"] or "")]
    if held:
        return {**pinned, "held_by": held[-1]["parent"] or ""}
    return {**pinned, "took_newest": "yes"} if len(requests) == 1 else pinned


def _find_version(lines: Lines, name: str) -> str:
    number = r"(\d+(?:\.\d+)*(?:[ab]\d+|rc\d+|\.post\d+|\.dev\d+)?)"
    pattern = (
        rf"(?i)(?<![\w-]){_match_spellings(name)}(?:-{number}(?:\.tar|\.zip|-\w|$| )"
        rf"|=={number}(?![\d.]*\*))"
    )
    literals = (".tar", ".zip", "==", "filename=", "BUILD START", "Successfully installed")
    # pip -v also lists the releases that it passes over.
    passed_over = ("Link requires", "Skipping link", "Found link", "Ignored the following")
    named = [f for _, f in lines.search(pattern, *literals) if not f.string.startswith(passed_over)]
    # Another release of it may have come as a wheel, for the build of some other package.
    as_source = (each for each in named if each[0].endswith((".tar", ".zip")))
    return next((each[1] or each[2] for each in chain(as_source, named)), "")
