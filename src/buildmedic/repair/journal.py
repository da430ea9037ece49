"""Record each change to the user's tree before making it, so that it can always be undone.

The journal and the files that it set aside are in a hidden directory inside the tree. They stay on
the same file system there, and the next run finds them even if this one was killed.
"""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Literal, NamedTuple

from buildmedic.findings.plan.stale_files import find_free_name
from buildmedic.formats.files import write_atomically
from buildmedic.host.build_files import UNDO_DIRECTORY
from buildmedic.model.debug import debug

_JOURNAL = "journal"
_HEADER_BYTES = 16
_Kind = Literal["product", "edit", "cache", "rename", "output"]


class _Record(NamedTuple):
    kind: _Kind
    """A product is moved to `other`, an edit or cache has a copy there, and a rename keeps it."""
    path: str
    other: str
    """Both paths are relative to the journal's directory, so that the tree can be moved."""
    digest: str = ""
    """Of what an edit wrote."""


class Journal:
    """The changes of one attempt. End it with `commit` or `roll_back`."""

    def __init__(self, tree: Path) -> None:
        self._root = tree / UNDO_DIRECTORY
        self._directory = self._root
        self._file: IO[str] | None = None
        self._records: list[_Record] = []

    def set_aside(self, paths: Sequence[Path]) -> None:
        """Move products away. Each comes back unless the build makes it again."""
        for record in self._record("product", paths):
            with contextlib.suppress(FileNotFoundError):
                _move(*self._locate(record))

    def expect_outputs(self, paths: Iterable[Path]) -> None:
        """Name files that the build will write, so that recovery can clear unfinished ones."""
        if wanted := [path for path in paths if not _is_unfinished(path)]:
            self._record("output", wanted)

    def write(self, path: Path, data: bytes, kind: Literal["edit", "cache"] = "edit") -> None:
        path = path.resolve()
        (record,) = self._record(kind, [path], digest=hashlib.sha256(data).hexdigest())
        _copy(*self._locate(record))
        write_atomically(path, data)

    def rename(self, path: Path, new: Path) -> None:
        self._record("rename", [path], other=new)
        path.rename(new)

    def list_absent_products(self) -> list[Path]:
        paths = (self._locate(record)[0] for record in self._records if record.kind == "product")
        return [path for path in paths if not os.path.lexists(path)]

    def restore(self, paths: Iterable[Path]) -> None:
        wanted = set(paths)
        for record in self._records:
            if record.kind == "product" and self._locate(record)[0] in wanted:
                self._undo(record, replace=False)

    def commit(self) -> None:
        """Keep the edits and what was built again. Every other product comes back."""
        self.restore(self.list_absent_products())
        self._close()

    def roll_back(self, *, replace: bool = True) -> bool:
        """Undo everything, and return whether that worked. If not, the journal stays.

        With `replace`, a product that was built again gives way to the earlier one.
        """
        try:
            for record in reversed(self._records):
                self._undo(record, replace=replace)
        except OSError as error:
            debug(__name__, "cannot undo the changes in %s: %s", self._directory, error)
            return False
        self._close()
        return True

    def _record(
        self,
        kind: _Kind,
        paths: Sequence[Path],
        other: Path | None = None,
        digest: str = "",
    ) -> list[_Record]:
        file = self._file or self._open()
        records = []
        for number, path in enumerate(paths, len(self._records)):
            names = (path, other or self._directory / str(number))
            old, new = (os.path.relpath(name, self._directory) for name in names)
            records.append(_Record(kind, old, new, digest))
        file.writelines(f"{json.dumps(record)}\n" for record in records)
        file.flush()
        os.fsync(file.fileno())
        self._records += records
        return records

    def _open(self) -> IO[str]:
        self._root.mkdir(exist_ok=True)
        (self._root / ".gitignore").write_text("*\n")
        self._directory = Path(tempfile.mkdtemp(dir=self._root))
        self._file = (self._directory / _JOURNAL).open("a", encoding="ascii")
        _lock(self._file)
        return self._file

    def _locate(self, record: _Record) -> tuple[Path, Path]:
        path, other = (os.path.normpath(self._directory / name) for name in record[1:3])
        return Path(path), Path(other)

    def _undo(self, record: _Record, *, replace: bool) -> None:
        path, other = self._locate(record)
        if not os.path.lexists(other):
            return
        if not os.path.lexists(path):
            # A build that removed the directory would have removed the product too.
            if record.kind == "product" and not path.parent.is_dir():
                return
            path.parent.mkdir(parents=True, exist_ok=True)
        elif record.kind == "edit":
            if hashlib.sha256(path.read_bytes()).hexdigest() != record.digest:
                return  # The edit was not made, or the user has edited the file since.
        elif record.kind == "rename" or not (replace or record.kind == "cache"):
            return
        _move(other, path)
        if record.kind == "cache":
            os.utime(path)  # CMake writes its makefiles again only if the cache is newer.

    def _close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # It flushes a record that a full disk refused.
                self._file.close()
            (self._directory / _JOURNAL).unlink(missing_ok=True)
            shutil.rmtree(self._directory, ignore_errors=True)
        self._file, self._records = None, []
        _remove_if_unused(self._root)

    @classmethod
    def recover(cls, tree: Path) -> int:
        """Undo what interrupted runs left in a tree. Returns how many changes they had recorded."""
        count = 0
        for directory in sorted((tree / UNDO_DIRECTORY).glob("*/")):
            journal = cls(tree)
            journal._directory = directory
            with contextlib.suppress(OSError), (directory / _JOURNAL).open("a+") as file:
                _lock(file)  # It fails while another run is at work.
                file.seek(0)
                journal._file = file
                # A kill may have cut the last line, whose change was then not made.
                with contextlib.suppress(ValueError, TypeError):
                    for line in file:
                        journal._records.append(_Record(*json.loads(line)))
                count += len(journal._records)
                for record in journal._records:
                    path = journal._locate(record)[0]
                    if record.kind == "output" and _is_unfinished(path):
                        _clear_unfinished(path)
                journal.roll_back(replace=False)
        _remove_if_unused(tree / UNDO_DIRECTORY)
        return count


def _is_unfinished(path: Path) -> bool:
    """Assemblers and linkers create their file first, and write its header last."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return not any(file.read(_HEADER_BYTES))


def _clear_unfinished(path: Path) -> None:
    """A whole file, such as a disk image, can start with zeros too, so content is never deleted."""
    if path.stat().st_size:
        path.rename(find_free_name(path))
    else:
        path.unlink()


def _remove_if_unused(root: Path) -> None:
    with contextlib.suppress(OSError):
        if set(os.listdir(root)) <= {".gitignore"}:
            (root / ".gitignore").unlink(missing_ok=True)
            root.rmdir()


def _lock(file: IO[str]) -> None:
    """Raises BlockingIOError if another process holds it. Some file systems have no locks."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError):
                raise


def _copy(source: Path, target: Path) -> None:
    """The target appears whole or not at all, with the mode and dates of the source."""
    partial = target.with_name(f".{target.name}.partial")
    shutil.copy2(source, partial)
    partial.replace(target)


def _move(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy(source, target)
        source.unlink()
