"""Turn what the user named into streams of log bytes: files, folders, pipes and archives."""

import io
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from buildmedic.model import InputError
from buildmedic.model.bombs import check_growth

CHUNK = 256 << 10
GIB = 1 << 30
# Text of so few different bytes, or so many files that each shrink that far, is no log.
_SAMPLE, _FILLER_BYTES, _FEW_FILES = 1024, 4, 16
LARGEST_INPUT = 32 * GIB
DEEPEST_NESTING = 4
MOST_FILES = 10_000

_LOG_SUFFIXES = {".log", ".txt", ".out", ".err", ".gz", ".bz2", ".xz", ".zip"}
_RESULT_FILE = r"(?i).*(?:test|junit|result|report).*\.xml|.*(?:bep|event).*\.json|\.ninja_log"

Input = str | os.PathLike[str] | IO[bytes]
Progress = Callable[[int, int | None], None]
"""Called with the bytes read so far, and the total if it is known."""


class Source(NamedTuple):
    name: str
    chunks: Iterator[bytes]
    """To be used up, or dropped, before the next source is asked for."""
    named: bool
    """The user named this very file, so it is an error if it holds no log."""


def sources(given: Input, progress: Progress | None = None) -> Iterator[Source]:
    if not isinstance(given, str | os.PathLike):
        name = getattr(given, "name", None)
        name = name if isinstance(name, str) and name != "<stdin>" else "standard input"
        yield from _Unpacker(given, None, progress).open(name, named=True)
        return
    path = Path(given)
    for file in _files_in(path) if path.is_dir() else [path]:
        try:
            with file.open("rb") as stream:
                size = os.fstat(stream.fileno()).st_size
                if size > LARGEST_INPUT:
                    raise _too_large(str(file))
                yield from _Unpacker(stream, size or None, progress).open(str(file), file is path)
        except OSError as error:
            raise InputError(f"{file}: {error.strerror or error}") from None


def _files_in(folder: Path) -> list[Path]:
    files = []
    for root, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [path for name in names if (path := Path(root, name)).is_file()]
    logs = [file for file in files if file.suffix.lower() in _LOG_SUFFIXES or ".log." in file.name]
    logs += [file for file in files if re.fullmatch(_RESULT_FILE, file.name)] if logs else []
    # Bazel leaves two files for each shard of each test.
    if sum(file.stem != "test" for file in logs or files) > MOST_FILES:
        raise InputError(f"{folder}: holds more than the limit of {MOST_FILES:,} files")
    return sorted(logs or files)


def _too_large(name: str) -> InputError:
    return InputError(f"{name}: is larger than the limit of {LARGEST_INPUT // GIB} GiB")


class _ChunkStream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class _Unpacker:
    """Opens one input layer by layer, telling each by its first bytes and not by its name."""

    def __init__(self, stream: IO[bytes], size: int | None, progress: Progress | None) -> None:
        self._stream, self._size, self._progress = stream, size, progress
        self._filler = False
        self._packed = self._unpacked = self._members = self._folders = 0

    def open(self, name: str, named: bool) -> Iterator[Source]:
        return self._layer(name, self._read(name), named, 0)

    def _read(self, name: str) -> Iterator[bytes]:
        # read1 returns what a pipe has now, so that Ctrl-C loses nothing that was written.
        read = getattr(self._stream, "read1", self._stream.read)
        while True:
            try:
                chunk = read(CHUNK)
            except OSError as error:
                raise InputError(f"{name}: {error.strerror or error}") from None
            if not chunk:
                return
            self._packed += len(chunk)
            if self._packed > LARGEST_INPUT:
                raise _too_large(name)
            if self._progress:
                self._progress(self._packed, self._size)
            yield chunk.encode(errors="replace") if isinstance(chunk, str) else chunk

    def _layer(self, name: str, data: Iterator[bytes], named: bool, depth: int) -> Iterator[Source]:
        head = next(data, b"")
        data = _after(head, data)
        is_zip, is_tar = head.startswith((b"PK\x03\x04", b"PK\x05\x06")), head[257:262] == b"ustar"
        opener = _decompressor(head)
        if not (opener or is_zip or is_tar):
            yield Source(name, data, named)
            return
        if depth >= DEEPEST_NESTING:
            raise InputError(f"{name}: archives are nested deeper than the limit of {depth}")
        packed = io.BufferedReader(_ChunkStream(data), CHUNK)
        if opener:
            yield from self._layer(name, self._unpack(name, opener(packed)), named, depth + 1)
            return
        from buildmedic.logs import archives

        members = archives.zip_members if is_zip else archives.tar_members
        for member, size, stream in members(name, packed):
            self._members += stream is not None
            self._folders += stream is None
            if max(self._members, self._folders // 4) > MOST_FILES:
                raise InputError(f"{name}: holds more than the limit of {MOST_FILES:,} files")
            if stream is None:
                continue
            if self._size:  # of a pipe, the packed size is not known yet
                self._check(name, self._size, self._unpacked + size)
            inner = f"{name}:{member}"
            yield from self._layer(inner, self._unpack(inner, stream), False, depth + 1)

    def _unpack(self, name: str, stream: IO[bytes]) -> Iterator[bytes]:
        from buildmedic.logs.archives import damage_reported

        with damage_reported(name):
            while chunk := stream.read(CHUNK):
                self._unpacked += len(chunk)
                self._filler = len(set(chunk[:_SAMPLE])) <= _FILLER_BYTES
                self._check(name, self._packed, self._unpacked)
                yield chunk

    def _check(self, name: str, packed: int, unpacked: int) -> None:
        if unpacked > LARGEST_INPUT:
            raise _too_large(name)
        a_log = not self._filler and self._members <= _FEW_FILES
        check_growth(name, packed, unpacked, a_log=a_log)


def _after(head: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    yield head
    yield from rest


def _decompressor(head: bytes) -> Callable[[IO[bytes]], IO[bytes]] | None:
    if head.startswith(b"\x1f\x8b"):
        module = "gzip"
    elif head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        module = "bz2"
    elif head.startswith(b"\xfd7zXZ\x00"):
        module = "lzma"
    else:
        return None
    try:
        opener: Callable[[IO[bytes]], IO[bytes]] = __import__(module).open
    except ImportError:
        raise InputError(f"this Python was built without {module}; unpack the log first") from None
    return opener
