"""The state directory: logs, and the few files that a repaired command refers to.

They stay out of the project, and out of the temporary directory, which may be on the full disk.
If the state directory itself has no space, a private temporary directory takes its place.
"""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from buildmedic.formats.files import write_atomically
from buildmedic.host.resources import read_disk
from buildmedic.model.debug import debug

_KEPT_RUNS = 20
_KEPT_SECONDS = 24 * 3600
_LEAST_FREE = 4 << 20
_RUN_NAME = re.compile(r"\d{8}-\d{6}-\w+")


def find_state_directory(env: Mapping[str, str] = os.environ) -> Path:
    directory = _locate_state(env)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            return directory.absolute()
    except OSError:
        pass
    return _find_spare_directory() or directory.absolute()


def _locate_state(env: Mapping[str, str]) -> Path:
    import platformdirs

    return Path(env.get("BUILDMEDIC_STATE") or platformdirs.user_state_dir("buildmedic"))


def locate_links(libraries: Path, env: Mapping[str, str]) -> Path:
    """Return the directory for links to the libraries of this one. It is not created."""
    digest = hashlib.sha256(os.fsencode(libraries)).hexdigest()
    return _locate_state({**os.environ, **env}).absolute() / "links" / digest[:10]


def make_run_directory(state: Path) -> Path:
    """Only its owner can read it, as logs hold secrets. Old runs are removed."""
    runs = state / "runs"
    with contextlib.suppress(OSError):
        runs.mkdir(exist_ok=True)
        ours = sorted(run for run in runs.iterdir() if _RUN_NAME.fullmatch(run.name))
        for run in ours[:-_KEPT_RUNS]:
            newest = max(path.stat().st_mtime for path in (run, *run.iterdir()))
            if time.time() - newest > _KEPT_SECONDS:
                shutil.rmtree(run, ignore_errors=True)
    prefix = time.strftime("%Y%m%d-%H%M%S-")
    if _has_space(runs):
        with contextlib.suppress(OSError):
            return Path(tempfile.mkdtemp(prefix=prefix, dir=runs))
    with contextlib.suppress(OSError):
        return Path(tempfile.mkdtemp(prefix=prefix, dir=_find_spare_directory() or runs))
    return runs / "unwritable"


def store_files(
    state: Path, kind: str, files: Mapping[str, str], *, executable: bool = False
) -> Path:
    """Return a directory with these files. Its name is a digest, so it never changes.

    Raises OSError if neither the state directory nor a temporary one can take them.
    """
    try:
        return _write_files(state / kind, files, executable)
    except OSError:
        if not (spare := _find_spare_directory()):
            raise
        return _write_files(spare / kind, files, executable)


def _write_files(parent: Path, files: Mapping[str, str], executable: bool) -> Path:
    digest = hashlib.sha256(repr(sorted(files.items())).encode(errors="replace")).hexdigest()
    directory = parent / digest[:10]
    for name, text in files.items():
        if not (directory / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(directory / name, os.fsencode(text), 0o755 if executable else 0o644)
    return directory


def _has_space(directory: Path) -> bool:
    disk = read_disk(directory)
    return not disk or (disk.free >= _LEAST_FREE and disk.free_inodes != 0)


def _find_spare_directory() -> Path | None:
    for parent in (*map(os.environ.get, ("TMPDIR", "TEMP")), "/tmp", "/var/tmp"):
        if parent and _has_space(Path(parent)):
            with contextlib.suppress(OSError):
                return _make_spare_directory(parent)
    return None


@functools.cache
def _make_spare_directory(parent: str) -> Path:
    directory = Path(tempfile.mkdtemp(prefix="buildmedic-", dir=parent)).absolute()
    debug(__name__, "the state directory cannot be written; using %s", directory)
    return directory
