"""Recognise a Python extension module by its symbols."""

import re
from collections.abc import Iterable

from buildmedic.binaries.elf_symbols import ElfSymbol

INIT_PREFIXES = ("PyInit_", "PyInitU_", "PyModExport_", "PyModExportU_")
# Python's own names all continue with a capital or an underscore; PyPy's start with PyPy.
_INTERPRETER_SYMBOL = re.compile(r"_?Py[A-Z_]|_?PY_")
# Look-alikes that no interpreter has: NumPy's API tables, and other modules' entry points.
_NOT_INTERPRETER = re.compile(r"Py(?:Array|UFunc)_API|PyInitU?_")


def list_init_functions(symbols: Iterable[ElfSymbol]) -> list[str]:
    return [
        s.name for s in symbols if "Py" in s.name and s.name.startswith(INIT_PREFIXES) and s.defined
    ]


def is_python_api(name: str) -> bool:
    """Return whether a symbol is part of Python's C API, which extensions leave undefined."""
    return bool(_INTERPRETER_SYMBOL.match(name)) and not _NOT_INTERPRETER.match(name)
