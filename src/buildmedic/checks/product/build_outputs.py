"""List what a build compiled, made and installed, as its log and its binaries show it."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from buildmedic.binaries.elf import read_elf
from buildmedic.model import Evidence, InputError
from buildmedic.model.scrubbing import shorten

_MADE = re.compile(
    rb" -o +(?:\S*/)?([\w.+-]+\.(?:so|ptx|cubin|fatbin))\b"
    rb"|\bLinking (?:target|\w+ shared \w+|\w+ executable) (?:\S*/)?([\w.+-]+)"
)
_SOURCE = rb"([\w.+-]+\.(?:c|cc|cpp|cxx|cu|hip|pyx|[fF](?:90)?))"
# The linker stores a C++ file's name only as the end of the name of its static initializer.
_IN_SYMBOLS = re.compile(rb"\0(?:[^\0]*/|_GLOBAL__sub_I_)?" + _SOURCE + rb"(?=\0)")
_IN_LOG = re.compile(_SOURCE + rb"(?:\.o(?:bj)?)?(?![\w.])")
_COMPILES = re.compile(rb" -[co] |(?i:\b(?:building|compiling|cythonizing|swigging) )")
_FAILS = re.compile(_SOURCE + rb"(?::\d+:\d+|:\d+|\(\d+\)): (?:fatal |catastrophic )?error")
_GIVES_UP = re.compile(
    rb"(?:\xc3\x97|error:|ERROR:|x) Failed (?:to )?build"
    rb"|error: (?:subprocess-exited|could not compile|The build backend returned)"
    rb"|ninja: build stopped|-- Configuring incomplete"
)
_COPIES = re.compile(
    rb"-- (?:Installing|Up-to-date): |Installing \S+ to /|(?:/\S*/)?(?:install|cp) "
)
_FAILED_PROBE = re.compile(
    rb"-- (?:Could NOT find|(?:Performing Test|Looking for) .* - (?:Failed|not found|NOTFOUND))"
    rb"|(?:dependency|Library|Has header|Checking|Compiler for|Program|Header) .*: NO\b"
    rb"|(?i:\b(?:building|compiling|continuing) without"
    rb"|\bfall(?:ing)? ?back to (?:the )?(?:pure|cpu)"
    rb"|(?:support|extension|backend|kernels?|module)s? (?:is |are |will be )?(?:disabled|skipped)"
    rb"|\b(?:disabling|skipping) (?:\S+ ){0,3}(?:support|extension|backend|kernel)(?!.*up-to-date))"
)
# The tools ask these for their own sake, and have another way.
_ROUTINE_PROBE = re.compile(rb"(?i)pthread|pkg-?config|Found CMake|\bgit\b|ninja|ccache|doxygen")
_LARGEST_READ = 64 << 20


class BuildOutput(NamedTuple):
    name: str
    evidence: Evidence
    is_module: bool
    """It is named like a Python extension."""


def find_build_outputs(logs: Sequence[Path]) -> dict[str, BuildOutput]:
    """Return each output by its name without suffixes."""
    outputs = {}
    for log in filter(Path.is_file, logs):
        with log.open("rb") as stream:
            for number, line in enumerate(stream, 1):
                if (b" -o " in line or b"Linking " in line) and (found := _MADE.search(line)):
                    name = (found[1] or found[2]).decode()
                    shown = Evidence(f"the build made {name}", number, source=str(log))
                    is_module = bool(re.search(r"\.(?:cpython-|abi3\.)", name))
                    outputs[name.partition(".")[0]] = BuildOutput(name, shown, is_module)
    return outputs


def read_compiled_names(logs: Sequence[Path], binaries: Sequence[Path]) -> set[str]:
    """Return the sources that a log shows being compiled, or that a symbol table names."""
    lines = filter(_COMPILES.search, _read_lines(logs))
    names = {name.decode() for line in lines for name in _IN_LOG.findall(line)}
    return names.union(*map(read_source_names, binaries))


def read_command_words(logs: Sequence[Path]) -> set[str]:
    """Return the words of the lines that compile or link."""
    lines = filter(_COMPILES.search, _read_lines(logs))
    return set(map(os.fsdecode, {word for line in lines for word in line.split()}))


def read_compile_commands(logs: Sequence[Path]) -> list[str]:
    return [os.fsdecode(line) for line in _read_lines(logs) if b" -c " in line or b"rustc" in line]


def find_failed_probe(logs: Sequence[Path]) -> str:
    """Return the first line in which a build that passed says that it goes without something."""
    for line in _read_lines(logs):
        if (found := _FAILED_PROBE.search(line[:300])) and not _ROUTINE_PROBE.search(line):
            start = 0 if found.start() < 40 and not line.startswith(b"DEBUG") else found.start()
            return shorten(os.fsdecode(line[start:]), 120)
    return ""


def read_source_names(binary: Path) -> set[str]:
    """A stripped file names none."""
    return {name.decode() for name in _IN_SYMBOLS.findall(read_section(binary, ".strtab"))}


def read_failed_names(logs: Sequence[Path]) -> set[str]:
    """Return the sources in which a compiler reported an error."""
    found = (_FAILS.search(line) for line in _read_lines(logs) if b"rror" in line)
    return {each[1].decode() for each in found if each}


def find_passed_failure(logs: Sequence[Path]) -> str:
    """Return the first line in which an installer or a builder says that it failed."""
    return os.fsdecode(next(filter(_GIVES_UP.match, _read_lines(logs)), b""))


def shows_copying(logs: Sequence[Path]) -> bool:
    """Return whether a build installed or copied files with a tool that keeps no record."""
    return any(map(_COPIES.match, _read_lines(logs)))


def read_section(file: Path, name: str) -> bytes:
    with contextlib.suppress(InputError, OSError), file.open("rb") as stream:
        if section := read_elf(file).section(name):
            stream.seek(section.offset)
            return stream.read(min(section.size, _LARGEST_READ))
    return b""


def _read_lines(logs: Sequence[Path]) -> Iterator[bytes]:
    for log in filter(Path.is_file, logs):
        with log.open("rb") as stream:
            yield from (line.strip() for line in stream)
