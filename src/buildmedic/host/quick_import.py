"""Import many modules in one child interpreter, only to learn which of them fail."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from buildmedic.host.files import read_text_file
from buildmedic.host.import_trace import ImportConditions
from buildmedic.process import capture

# Runs on 2.7 too. It skips the interpreter's shutdown, which is slow for large packages.
_SCRIPT = """
import os, sys
binary = getattr(os, "O_BINARY", 0)
out, names = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | binary), sys.argv[2:]
maps = sys.argv[1] + ".maps"
del sys.argv[1:]
for name in names:
    try:
        parent, _, child = name.partition(":")
        __import__(parent)
        owner, _, last = child.rpartition(".")
        holder = getattr(sys.modules[parent], owner, None) if owner else sys.modules[parent]
        if child and not hasattr(holder, last):
            __import__(parent + "." + child)
        words = ["imported", "", getattr(sys.modules.get(name), "__file__", None) or ""]
    except BaseException as error:
        words = ["raised", type(error).__name__, ""]
        if words[1] == "ModuleNotFoundError":
            words[2] = error.name or ""
        elif "partially initialized module '%s'" % name in str(error):
            words[0] = "circular"
    os.write(out, ("\\t".join(words) + "\\n").encode("utf-8", "replace"))
if os.path.exists("/proc/self/maps"):
    with open(maps, "wb") as copy:
        copy.write(open("/proc/self/maps", "rb").read())
os._exit(0)
"""


class QuickImport(NamedTuple):
    outcome: Literal["imported", "raised", "circular", "crashed"]
    """`circular`: it loaded, and then failed because another module must be imported first."""
    error: str = ""
    """The exception's type."""
    subject: str = ""
    """The file that was imported, or the module that was not found."""


_OUTCOMES: dict[str, Literal["imported", "circular"]] = {
    "imported": "imported",
    "circular": "circular",
}


def import_quickly(
    modules: Sequence[str], setting: ImportConditions, mapped: set[str] | None = None
) -> dict[str, QuickImport]:
    """Import them in order. Those not reached, after a crash or in the time, have no entry.

    `PACKAGE:NAME` stands for an attribute of the package, or else its submodule. On Linux, `mapped`
    receives the real path of each file that the process had loaded in the end.
    """
    names = [*setting.first, *modules]
    with tempfile.TemporaryDirectory(prefix="buildmedic-") as directory:
        file = Path(directory, "outcomes")
        argv = [setting.python, "-B", "-c", _SCRIPT, str(file), *names]
        done = capture(argv, cwd=setting.cwd, env=setting.env, timeout=setting.timeout)
        rows = [line.split("\t", 2) for line in read_text_file(file).split("\n")[:-1]]
        if mapped is not None:
            lines = read_text_file(file.with_suffix(".maps")).split("\n")
            mapped.update(line[line.index("/") :] for line in lines if "/" in line)
    results = [QuickImport(_OUTCOMES.get(row[0], "raised"), *row[1:]) for row in rows]
    if not done.timed_out:
        results.append(QuickImport("crashed"))
    return {name: result for name, result in zip(names, results, strict=False) if name in modules}
