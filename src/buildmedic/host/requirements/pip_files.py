"""Read pip's requirements files, and the forms that people save under the same name."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.utils import canonicalize_name

from buildmedic.formats.toml import decode_document
from buildmedic.host.requirements.conda_files import add_conda_package
from buildmedic.host.requirements.records import (
    Entry,
    RequirementList,
    SourceEntry,
    parse_requirement,
)
from buildmedic.model import InputError

_LARGEST = 4 << 20
_SHORT = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable"}
_SHORT |= {"-i": "--index-url", "-f": "--find-links"}
_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--trusted-host")
_HARMLESS = ("--prefer-binary", "--require-hashes", "--use-feature", "--no-cache-dir", "--upgrade")
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
_CONDA_FORM = re.compile(r"[\w.-]+=[\w.*+!]+(?:=\S+)?")
# What pip freeze writes for a package that conda built.
_CONDA_BUILD = re.compile(r"file:///.*(?:/work(?:/.*)?|/conda-bld/.*|/croot/.*)$")


def read_list_file(path: Path, origin: str = "") -> str:
    """Return the text of a file that the user named. Raises `InputError`."""
    shown = f"{origin}: {path}" if origin else path
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{shown}: {getattr(error, 'strerror', error)}") from None
    text = decode_document(data)
    if len(data) > _LARGEST or "\0" in text.rstrip("\0"):
        raise InputError(f"{shown}: is not a list of requirements")
    return re.sub("[\ufeff\u200b\x1a\0]", "", text).replace("\xa0", " ")


class PipReader:
    def __init__(self, found: RequirementList, env: Mapping[str, str], cwd: Path) -> None:
        """pip takes the paths of projects relative to `cwd`, and includes relative to a file."""
        self._found, self._env, self._cwd = found, env, cwd
        self._seen: set[tuple[str, bool]] = set()

    def read_file(self, path: Path, origin: str = "", *, constraints: bool = False) -> None:
        if (key := (os.path.realpath(path), constraints)) in self._seen:
            return
        self._seen.add(key)
        for number, line in _join_lines(read_list_file(path, origin)):
            self.read_line(line, f"{path}:{number}", path.parent, constraints=constraints)

    def read_line(self, line: str, origin: str, base: Path, *, constraints: bool = False) -> None:
        line = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda m: self._env.get(m[1], m[0]), line)
        if line.startswith("-"):
            self._read_options(line, origin, base)
            return
        if line == "@EXPLICIT":
            raise InputError(f"{origin}: a list of conda URLs needs conda create --file")
        text, *options = re.split(r"\s+(?=--[a-z])", line)
        hashes = re.findall(r"--hash[= ]\s*(\w+:\w+)", line)
        if other := [each for each in options if not each.startswith("--hash")]:
            self._read_options(" ".join(other), origin, base)
        if _CONDA_FORM.fullmatch(text):
            add_conda_package(self._found, text, origin)
            return
        head = re.split(r"[@;]", text)[0].strip()
        if head.startswith(".") or "/" in head or ":" in head or head.endswith(_ARCHIVES):
            self._add_location(text, origin, hashes=tuple(hashes))
            return
        requirement = parse_requirement(text, origin)
        if requirement.url and _CONDA_BUILD.match(requirement.url):
            requirement.url = None
            self._found.notes.append(f"{origin} names a path of conda's builder, and no version.")
        if requirement.url and not urlsplit(requirement.url).path.endswith(".whl"):
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                location = self._locate(requirement.url, origin)
                extras = tuple(sorted(requirement.extras))
                self._found.sources.append(SourceEntry(location, origin, requirement.name, extras))
            return
        target = self._found.constraints if constraints else self._found.entries
        target.append(Entry(requirement, origin, tuple(hashes)))

    def _read_options(self, line: str, origin: str, base: Path) -> None:
        found = self._found
        try:
            words = shlex.split(re.sub(r"^(-[rceif])(?=[^\s=])", r"\1 ", line))
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from None
        while words:
            option, _, value = words.pop(0).partition("=")
            option = _SHORT.get(option, option)
            if not value and words and not words[0].startswith("-"):
                value = words.pop(0)
            if option in ("--no-index", "--pre"):
                found.index_options.append(option)
            elif option in _HARMLESS:
                continue
            elif option in ("--install-option", "--global-option", "--config-settings"):
                found.notes.append(f"{origin}: {option} was ignored.")
            elif not value:
                raise InputError(f"{origin}: {option[:40]} is no option, or it lacks a value")
            elif option in ("--requirement", "--constraint"):
                if "://" in value:
                    raise InputError(f"{origin}: download that file, and give its path")
                self.read_file(base / value, origin, constraints=option == "--constraint")
            elif option == "--editable":
                self._add_location(value, origin, editable=True)
            elif option in _INDEX_OPTIONS:
                if option == "--find-links" and "://" not in value:
                    place = base / value if os.path.exists(base / value) else self._cwd / value
                    value = Path(os.path.abspath(place)).as_uri()
                found.index_options.append(f"{option}={value}")
            elif option in ("--no-binary", "--only-binary"):
                names = found.no_binary if option == "--no-binary" else found.only_binary
                names.update(map(canonicalize_name, value.split(",")))
            else:
                raise InputError(f"{origin}: {option[:40]} is no option of a requirements file")

    def _add_location(
        self, text: str, origin: str, *, editable: bool = False, hashes: tuple[str, ...] = ()
    ) -> None:
        text, _, extras = text.removesuffix("]").partition("[")
        name = parse_qs(text.partition("#")[2]).get("egg", [""])[0]
        location = self._locate(text, origin)
        file = location.partition("#")[0].rpartition("/")[2]
        if file.endswith(".whl"):
            url = location if "://" in location else Path(location).as_uri()
            requirement = parse_requirement(f"{file.split('-')[0]}[{extras}] @ {url}", origin)
            self._found.entries.append(Entry(requirement, origin, hashes))
        else:
            wanted = tuple(filter(None, map(str.strip, extras.split(","))))
            self._found.sources.append(SourceEntry(location, origin, name, wanted, editable))

    def _locate(self, text: str, origin: str) -> str:
        if text.startswith("file:"):
            text = unquote(urlsplit(text).path)
        if re.match(r"(?:git\+(?:https?|ssh|git|file)|git|https?)://", text):
            return text
        if "://" in text:
            raise InputError(f"{origin}: only git and http URLs can be installed")
        path = os.path.abspath(self._cwd / os.path.expanduser(text.partition("#")[0]))
        if not os.path.exists(path):
            raise InputError(f"{origin}: {text[:100]!r} is no requirement, file or directory")
        return path


def _join_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each logical line, without its comment, and the number of its first line."""
    first, joined = 0, ""
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(?:^|\s)#.*", "", line).strip()
        first = first or number
        joined += line.removesuffix("\\")
        if not line.endswith("\\"):
            if joined.strip():
                yield first, joined.strip()
            first, joined = 0, ""
