"""Our own files: logs, and the few that a repaired command refers to.

They stay out of the project, and out of the temporary folder, which may be the disk that is full.
"""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from buildmedic.model import UsageError

_KEPT_RUNS = 20
_KEPT_SECONDS = 24 * 3600
_RUN_NAME = re.compile(r"\d{8}-\d{6}-\w+")
_TAIL_BYTES = 256 << 10


def home(env: Mapping[str, str] = os.environ) -> Path:
    import platformdirs

    folder = Path(env.get("BUILDMEDIC_STATE") or platformdirs.user_state_dir("buildmedic"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder.absolute()
    except OSError:
        pass
    return Path(tempfile.mkdtemp(prefix="buildmedic-"))


def new_run_folder(state: Path) -> Path:
    """Readable by its owner only, as logs hold secrets. Old runs make room for it."""
    runs = state / "runs"
    with contextlib.suppress(OSError):
        runs.mkdir(exist_ok=True)
        ours = sorted(run for run in runs.iterdir() if _RUN_NAME.fullmatch(run.name))
        for run in ours[:-_KEPT_RUNS]:
            newest = max(path.stat().st_mtime for path in (run, *run.iterdir()))
            if time.time() - newest > _KEPT_SECONDS:
                shutil.rmtree(run, ignore_errors=True)
    try:
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs))
    except OSError:
        return runs / "unwritable"


def keep(state: Path, kind: str, files: Mapping[str, str], *, executable: bool = False) -> Path:
    """A folder with these files, named for its content so that it never changes under a build."""
    digest = hashlib.sha256(repr(sorted(files.items())).encode(errors="replace")).hexdigest()
    folder = state / kind / digest[:10]
    for name, text in files.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_whole(folder / name, os.fsencode(text), 0o755 if executable else 0o644)
    return folder


def write_whole(path: Path, data: bytes, mode: int) -> None:
    """A kill at any moment leaves either the old file or the new one."""
    descriptor, partial = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.chmod(partial, mode)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


class Log:
    """Writes the output to each file. A full disk costs the log, never the build."""

    def __init__(self, paths: Sequence[Path], *, must_open: Path | None = None) -> None:
        self.path = paths[0]
        self.error = ""
        self.tail = b""
        """The last output, kept only once the file has failed."""
        self._lock = threading.Lock()
        self._files = {}
        for path in paths:
            try:
                self._files[path] = path.open("wb", buffering=0)
            except OSError as error:
                if path == must_open:
                    self.close()
                    raise UsageError(f"cannot write the log {path}: {error.strerror}") from None
                self._lost(path, error)

    def write(self, data: bytes) -> None:
        with self._lock:
            for path, file in list(self._files.items()):
                try:
                    rest = memoryview(data)
                    while rest:
                        rest = rest[file.write(rest) :]
                except OSError as error:
                    self._files.pop(path).close()
                    self._lost(path, error)
            if self.path not in self._files:
                self.tail = (self.tail + data)[-_TAIL_BYTES:]

    def _lost(self, path: Path, error: OSError) -> None:
        self.error = f"{path} is incomplete: {error.strerror}"

    def close(self) -> None:
        with self._lock:
            while self._files:
                self._files.popitem()[1].close()
