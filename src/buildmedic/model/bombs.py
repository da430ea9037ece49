"""The limits on unpacking, which are the same for logs, wheels and sdists."""

from typing import IO, TYPE_CHECKING, Any

from buildmedic.model.errors import InputError

if TYPE_CHECKING:
    import tarfile
    import zipfile

# Real logs shrink some 10 to 100 times. Past this size, what grew more than this is a bomb.
BOMB_SIZE, BOMB_RATIO = 256 << 20, 500
# A job stuck in a loop writes one line for ever, and that log is still worth reading.
LOG_BOMB_SIZE = 1536 << 20
_TAR_HEADER_BYTES = 1 << 20
# zipfile unpacks these a whole block at a time, and a hundred bytes of bzip2 can hold gigabytes.
_UNBOUNDED_METHODS = {12: "bzip2", 14: "LZMA"}


def check_growth(name: object, packed: int, unpacked: int, *, a_log: bool = False) -> None:
    size = LOG_BOMB_SIZE if a_log else BOMB_SIZE
    if unpacked > max(size, BOMB_RATIO * packed):
        raise InputError(
            f"{name}: unpacks to over {size >> 20:,} MiB and {BOMB_RATIO} times its size, "
            "which is past the limit; if you trust it, unpack it first"
        )


def check_zip(name: object, archive: "zipfile.ZipFile", packed: int) -> None:
    """The sizes in its index can be trusted, as zipfile reads no member past its stated size."""
    for entry in archive.infolist():
        if not entry.filename:
            raise InputError(f"{name}: is damaged: a member has no name")
        if method := _UNBOUNDED_METHODS.get(entry.compress_type):
            raise InputError(f"{name}: is a zip file compressed with {method}; unpack it first")
    check_growth(name, packed, sum(entry.file_size for entry in archive.infolist()))


def open_tar(name: object, stream: IO[bytes], *, seekable: bool) -> "tarfile.TarFile":
    """tarfile holds a long name or a pax header in memory, whatever size it claims."""
    import tarfile

    class Entry(tarfile.TarInfo):
        def _proc_member(self, archive: tarfile.TarFile) -> Any:  # its hook for subclasses
            if self.type in b"LKxXg" and self.size > _TAR_HEADER_BYTES:
                raise InputError(f"{name}: is damaged: a header claims {self.size:,} bytes")
            return super()._proc_member(archive)  # type: ignore[misc]

    if seekable:
        return tarfile.open(fileobj=stream, mode="r", tarinfo=Entry)
    return tarfile.open(fileobj=stream, mode="r|", tarinfo=Entry)
