"""Find the paths and flags in a build script that fit only its author's machine."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.checks.sources.blocker import Blocker
from buildmedic.checks.sources.installed import Library
from buildmedic.host.cuda_toolkits import Toolkit
from buildmedic.sources.source_file import Edit, SourceFile

_TOOLKIT = re.compile(r"(?<![\w./}-])/(?:usr/local|opt)/cuda-\d[\d.]*(?![\w.-])")
_TENSORFLOW = re.compile(r"(?<=[\s=IL\"'])/[\w./+-]*/(?:site|dist)-packages/tensorflow(?:_core)?\b")
_TESTS_PATHS = re.compile(r"(?i)exists|isdir|isfile|wildcard|(?:\[|test) +(?:! +)?-[defx] ")
_IS_DEFAULT = re.compile(r"environ|getenv|ENV\{|:-")
_SAFE_PATH = re.compile(r"[\w./+@=-]+")
_OLD_STANDARD = re.compile(r"-std=(?:c|gnu)\+\+(0x|11|1y|14)\b")
_OLD_ABI = re.compile(r"-D *_GLIBCXX_USE_CXX11_ABI=(0)")
_FRAMEWORK = re.compile(r"-l(tensorflow_framework)(?![\w.])")
# The releases whose wheels moved to the new string ABI, and whose headers moved to C++17.
_NEW_ABI_SINCE, _CXX17_SINCE = (2, 9), (2, 10)
_NOT_HERE = "The build script names a directory that this machine does not have"


def find_toolkit_paths(source: SourceFile, toolkit: Toolkit) -> Iterator[Blocker]:
    """A script that names several toolkits, or tests for one, chooses for itself."""
    places = list(_search(source, _TOOLKIT))
    if len({found[0] for found, _ in places}) == 1 and not _TESTS_PATHS.search(source.text):
        for found, line in places:
            # A compiler ignores a search directory that does not exist.
            is_needed = re.search(rf"(?:=\s*[\"']?|^\s*){re.escape(found[0])}|/bin/nvcc", line)
            for blocker in _replace_path(source, found, line, toolkit.home):
                yield blocker if is_needed else replace(blocker, impact="optional")


def find_tensorflow_flags(source: SourceFile, tensorflow: Library) -> Iterator[Blocker]:
    """Find what differs from the flags that `tf.sysconfig` gives."""
    home, release = Path(tensorflow.headers.roots[0]).parent, parse_version(tensorflow.version)
    for found, line in _search(source, _TENSORFLOW):
        yield from _replace_path(source, found, line, home)
    versioned = sorted(file.name for file in home.glob("libtensorflow_framework.so*"))
    changes = []
    if versioned and versioned[0] != "libtensorflow_framework.so":
        why = "TensorFlow's library has a version in its name"
        changes.append(("tensorflow-framework-not-linked", _FRAMEWORK, f":{versioned[0]}", why))
    if release >= _CXX17_SINCE:
        why = "TensorFlow's headers need C++17"
        changes.append(("cxx-standard-too-low", _OLD_STANDARD, "17", why))
    if release >= _NEW_ABI_SINCE:
        why = "TensorFlow is built with the new ABI of std::string"
        changes.append(("cxx-abi-mismatch", _OLD_ABI, "1", why))
    for problem, pattern, new, why in changes:
        for found, _ in _search(source, pattern):
            yield Blocker(
                problem,
                "tensorflow-flags",
                source,
                found.start(),
                found[0],
                why,
                tensorflow.title,
                found[0].removesuffix(found[1]) + new,
                (Edit(*found.span(1), new),),
            )


def _replace_path(
    source: SourceFile, found: re.Match[str], line: str, path: Path
) -> Iterator[Blocker]:
    if not (os.path.exists(found[0]) or _IS_DEFAULT.search(line)):
        # The script may not quote it.
        edits = (Edit(*found.span(), str(path)),) if _SAFE_PATH.fullmatch(str(path)) else ()
        yield Blocker(
            "script-path-missing",
            "fixed-paths",
            source,
            found.start(),
            found[0],
            _NOT_HERE,
            replacement=str(path),
            edits=edits,
        )


def _search(source: SourceFile, pattern: re.Pattern[str]) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each match outside a comment, with its line."""
    for found in pattern.finditer(source.text):
        start = source.find_line_start(found.start())
        if "#" not in source.text[start : found.start()]:
            yield found, source.text[start : source.find_next_line(found.start())]
