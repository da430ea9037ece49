"""Find a target that failed to build under a command that went on and exited with 0.

A shell loop over subdirectories is the usual reason: its status is that of the last one.
"""

import re
from collections import deque
from dataclasses import replace
from pathlib import Path

from buildmedic.checks.logs.analysis import analyze_failure
from buildmedic.checks.product.products import CheckSettings, ProductCheck
from buildmedic.findings.factory import make_finding
from buildmedic.formats.text import decode
from buildmedic.model import Evidence

_DIRECTORY = re.compile(rb"g?make(?:\[\d+\])?: (Entering|Leaving) directory [`'](.+)'")
_FAILED = re.compile(rb"g?make(?:\[\d+\])?: \*\*\* \[(?:\S+:\d+: )?(\S+)\] Error \d+\s*$")
_IGNORED = re.compile(rb"\[(?:\S+:\d+: )?(\S+\.\w+)\] Error \d+ \(ignored\)")
_BUILD_ERROR = re.compile(rb"error:|undefined reference")
_LINES_BEFORE = 200


def check_failed_targets(cwd: Path, settings: CheckSettings) -> ProductCheck:
    if "target-failed-silently" in settings.catalog.ignored:
        return ProductCheck()
    unchecked: tuple[str, ...] = ()
    for log in filter(Path.is_file, settings.logs[-1:]):
        directories, recent = [cwd], deque[bytes](maxlen=_LINES_BEFORE)
        with log.open("rb") as stream:
            for number, line in enumerate(stream, 1):
                recent.append(line[:2000].rstrip())
                if b"make" not in line[:40]:
                    continue
                if moved := _DIRECTORY.search(line):
                    if moved[1] == b"Entering":
                        directories.append(Path(decode(moved[2])))
                    elif directories[1:]:
                        directories.pop()
                elif ignored := _IGNORED.search(line):
                    unchecked = (f"make ignored an error in making {decode(ignored[1])}",)
                elif failed := _FAILED.search(line):
                    target = decode(failed[1])
                    shown = Evidence(decode(line).strip(), number, source=str(log))
                    if _is_lost(directories[-1], target, settings) and any(
                        map(_BUILD_ERROR.search, recent)
                    ):
                        return _report(target, shown, decode(b"\n".join(recent)), settings)
    return ProductCheck(unchecked=unchecked)


def _is_lost(directory: Path, target: str, settings: CheckSettings) -> bool:
    """A probe's directory is gone afterwards, and a second try makes the file."""
    file = directory / target
    if not directory.is_dir() or file.suffix not in (".o", ".so", ".a", ""):
        return False
    if not file.suffix:  # It may be a name such as `all`, which is no file.
        return not file.exists() and any(directory.glob(f"{file.name}.*"))
    made = (
        [file, *directory.glob("*.so"), *directory.glob("*.a")] if file.suffix == ".o" else [file]
    )
    return not any(f.exists() and f.stat().st_mtime_ns >= (settings.started or 0) for f in made)


def _report(target: str, shown: Evidence, output: str, settings: CheckSettings) -> ProductCheck:
    found = make_finding("target-failed-silently", {"target": target}, evidence=[shown])
    for cause in analyze_failure(output, settings.catalog, settings.situation).findings[:1]:
        quoted = Evidence(cause.evidence[0].text) if cause.evidence else shown
        found = replace(
            found,
            evidence=tuple(dict.fromkeys([quoted, shown])),
            why=f"{found.why} The cause: {cause.summary.rstrip('.')}.",
            fixes=(*cause.fixes[:2], *found.fixes),
            cause=cause,
        )
    return ProductCheck((found,))
