"""The copies of a module on an interpreter's search path, and their distributions.

Read from the files alone, since the interpreter may be any version and its packages may be broken.
"""

import csv
import json
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from email.parser import HeaderParser
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from buildmedic.host.file_trees import is_site_directory, read_text


@dataclass(frozen=True)
class InstalledDistribution:
    directory: str
    """Its .dist-info, .egg-info or EGG-INFO."""

    @property
    def name(self) -> str:
        return str(self._metadata.get("Name", "")).strip()

    @property
    def version(self) -> str:
        return str(self._metadata.get("Version", "")).strip()

    @cached_property
    def files(self) -> tuple[str, ...]:
        """What the installer put there, relative to the site directory."""
        recorded = tuple(row[0] for row in csv.reader(self._read("RECORD").splitlines()) if row)
        # `setup.py install` under pip before 23.1 lists them from inside the .egg-info.
        listed = () if recorded else self._read("installed-files.txt").splitlines()
        return recorded or tuple(file[3:] for file in listed if file.startswith("../"))

    @cached_property
    def top_modules(self) -> frozenset[str]:
        listed = self._read("top_level.txt").split()
        heads = (re.split(r"[/.]", file)[0] for file in ([] if listed else self.files))
        return frozenset(listed or filter(str.isidentifier, heads)) - {"__pycache__"}

    @property
    def entry_points(self) -> tuple[str, ...]:
        """What each refers to, as MODULE or MODULE:NAME. Those that need an extra are left out."""
        lines = self._read("entry_points.txt")
        return tuple(re.findall(r"(?m)= *([\w.]+(?::\w+)?)[\w.]* *$", lines))

    @property
    def from_index(self) -> bool:
        """Installed by name, and not from a directory, file or repository."""
        return bool(self._read("INSTALLER")) and not self._read("direct_url.json")

    @property
    def installer(self) -> str:
        return self._read("INSTALLER").strip()

    @property
    def editable(self) -> bool:
        directory = self._origin.get("dir_info")
        return isinstance(directory, dict) and bool(directory.get("editable"))

    @property
    def source(self) -> str:
        """The local directory or file that it was installed from, if any."""
        url = str(self._origin.get("url", ""))
        path = unquote(url.removeprefix("file://")) if url.startswith("file://") else ""
        return os.path.normpath(path[1:]) if re.match(r"/[A-Za-z]:/", path) else path

    @property
    def required_names(self) -> list[str]:
        """The distributions that it requires without an extra, as written."""
        lines = map(str, self._metadata.get_all("Requires-Dist", ()))
        return [
            re.split(r"[^\w.-]", line)[0] for line in lines if "extra" not in line.partition(";")[2]
        ]

    @property
    def platform_tags(self) -> list[str]:
        """Those of the wheel that it was installed from, such as win_amd64."""
        tags = re.findall(r"(?m)^Tag: *\S+-(\S+)", self._read("WHEEL"))
        return list(dict.fromkeys(name for tag in tags for name in tag.split(".")))

    @property
    def is_for_one_platform(self) -> bool:
        return bool(re.search(r"(?m)^Tag: \S+-(?!any\b)\w+\s*$", self._read("WHEEL")))

    @property
    def is_portable_binary(self) -> bool:
        """It came as a binary that was built elsewhere: a manylinux wheel, or from conda."""
        return self.installer == "conda" or bool(
            re.search("(?:many|musl)linux", self._read("WHEEL"))
        )

    def requirement_on(self, name: str) -> str:
        """Return its unconditional requirement on some versions of `name`, as "torch==2.4.0"."""
        from packaging.requirements import InvalidRequirement, Requirement  # slow to import

        for line in self._metadata.get_all("Requires-Dist", ()):
            with suppress(InvalidRequirement):
                need = Requirement(str(line))
                if need.name.lower() == name and need.specifier and not need.marker:
                    return f"{need.name}{need.specifier}"
        return ""

    @cached_property
    def _metadata(self) -> Message:
        return HeaderParser().parsestr(self._read("METADATA") or self._read("PKG-INFO"))

    @cached_property
    def _origin(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._read("direct_url.json")))
        except (ValueError, TypeError):
            return {}

    def _read(self, name: str) -> str:
        return read_text(os.path.join(self.directory, name))


@dataclass(frozen=True, slots=True)
class ModuleCopy:
    """One place where a module could be imported from."""

    path: str
    """The package's directory, or the module's file."""
    file: str
    """What Python would run; empty for a directory with no __init__, or inside a zip."""
    directory: str
    """The entry of the search path that holds it."""
    link: str = ""
    """The .pth file or editable finder that leads Python there."""


class SearchPath:
    def __init__(self, path: Sequence[str], suffixes: Sequence[str]) -> None:
        self.path = tuple(path)
        self.suffixes = (*suffixes, ".py", ".pyc")
        self._listings: dict[str, frozenset[str]] = {}
        self._distributions: dict[str, list[InstalledDistribution]] = {}

    def listing(self, directory: str) -> frozenset[str]:
        if directory not in self._listings:
            self._listings[directory] = frozenset(_list_names(directory))
        return self._listings[directory]

    def copies_in(self, directory: str, name: str) -> list[ModuleCopy]:
        """Return the copies in Python's order: a package, extensions by suffix, then source."""
        listing, base = self.listing(directory), os.path.join(directory, name)
        if not os.path.isdir(directory):
            return [ModuleCopy(base, "", directory)] if {name, f"{name}.py"} & listing else []
        files = [base + suffix for suffix in self.suffixes if name + suffix in listing]
        if f"{base}.py" in files:
            files = [file for file in files if not file.endswith(".pyc")]
        copies = [ModuleCopy(file, file, directory) for file in files if os.path.isfile(file)]
        if name not in listing or not os.path.isdir(base):
            return copies
        inits = (os.path.join(base, f"__init__{suffix}") for suffix in self.suffixes)
        if init := next(filter(os.path.isfile, inits), ""):
            return [ModuleCopy(base, init, directory), *copies]
        return [*copies, ModuleCopy(base, "", directory)]

    def copies(self, top: str) -> list[ModuleCopy]:
        """Return the first copy of a top-level module in each path entry, then editable ones."""
        found: dict[str, ModuleCopy] = {}
        places = [(directory, self.links.get(directory, "")) for directory in self.path]
        places += [(os.path.dirname(to), finder) for to, finder in self.redirections(top)]
        for directory, link in places:
            for copy in self.copies_in(directory, top)[:1]:
                linked = ModuleCopy(copy.path, copy.file, directory, link)
                found.setdefault(os.path.realpath(copy.path), linked)
        return list(found.values())

    @cached_property
    def links(self) -> dict[str, str]:
        """Each directory that a .pth file adds to the path, existing or not, and that file."""
        links = {}
        for directory, file in self._list_site_files(r".*\.pth"):
            for line in read_text(file).splitlines():
                if line.strip() and not line.startswith(("#", "import ", "import\t")):
                    links[os.path.normpath(os.path.join(directory, line.strip()))] = file
        return links

    def redirections(self, top: str) -> Iterator[tuple[str, str]]:
        """Yield (target, finder) where setuptools' editable finder maps this module."""
        for mapping, finder in self._finders:
            if found := re.search(rf"""['"]{re.escape(top)}['"]: ['"]([^'"]+)""", mapping):
                yield found[1], finder

    def hook_for(self, directory: str) -> str:
        """Return the .pth file whose code or import hook names this directory."""
        for site, file in self._list_site_files(r".*\.pth"):
            code = read_text(file)
            hooks = (os.path.join(site, f"{name}.py") for name in re.findall(r"import (\w+)", code))
            if any(directory in text for text in (code, *map(read_text, hooks))):
                return file
        return ""

    def distributions(self, directory: str) -> list[InstalledDistribution]:
        if directory not in self._distributions:
            names = sorted(self.listing(directory))
            kept = (
                name for name in names if name.endswith((".dist-info", ".egg-info", "EGG-INFO"))
            )
            self._distributions[directory] = [
                InstalledDistribution(os.path.join(directory, n)) for n in kept
            ]
        return self._distributions[directory]

    def owner(self, top: str, directory: str | None = None) -> InstalledDistribution | None:
        """Return the distribution that installed a top-level module, in one directory or any."""
        for place in [directory] if directory else self.path:
            # Reading every RECORD is slow, and the owner usually has the module's name.
            def unlike(distribution: InstalledDistribution) -> bool:
                return not os.path.basename(distribution.directory).lower().startswith(top.lower())

            for distribution in sorted(self.distributions(place), key=unlike):
                named = (
                    os.path.basename(distribution.directory).lower().startswith(f"{top.lower()}-")
                )
                if top in distribution.top_modules or (named and distribution.editable):
                    return distribution
        return None

    def owner_of(self, copy: ModuleCopy, top: str) -> InstalledDistribution | None:
        """Return a copy's distribution. An editable install has its metadata beside its link."""
        site = os.path.dirname(copy.link)
        linked = self.owner(top, site) if site else None
        if linked and not linked.editable and self.copies_in(site, top):
            linked = None
        return self.owner(top, copy.directory) or linked

    @cached_property
    def _finders(self) -> list[tuple[str, str]]:
        files = (file for _, file in self._list_site_files(r"__editable__.*finder\.py"))
        return [("".join(re.findall(r"(?m)^MAPPING\b.*", read_text(f))), f) for f in files]

    def _list_site_files(self, pattern: str) -> Iterator[tuple[str, str]]:
        for directory in filter(is_site_directory, self.path):
            for name in sorted(filter(re.compile(pattern).fullmatch, self.listing(directory))):
                yield directory, os.path.join(directory, name)


def _list_names(directory: str) -> list[str]:
    try:
        if not os.path.isfile(directory):
            return os.listdir(directory)
        with zipfile.ZipFile(directory) as archive:
            return [name.partition("/")[0] for name in archive.namelist()]
    except (OSError, ValueError, zipfile.BadZipFile):
        return []
