"""What SOURCE is, and how to get it into a folder."""

import json
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement

from buildmedic.model import InputError
from buildmedic.model.bombs import check_growth, check_zip, open_tar
from buildmedic.pipeline.executor import Executor
from buildmedic.pipeline.installer import Installer
from buildmedic.pipeline.workspace import emptied, file_digest, remove

_ARCHIVE = re.compile(r"\.(?:tar\.(?:gz|bz2|xz)|tgz|tar|zip)$")
# RuntimeError is for an encrypted zip, and for tar headers that chain without end.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, KeyError, RuntimeError)
_GIT_URL = re.compile(r"(?:git\+)?(?:https?|ssh|git|file)://.+|\w[\w.-]*@\w[\w.-]*:.+")


@dataclass(frozen=True, slots=True)
class Source:
    kind: Literal["folder", "sdist", "git", "requirement"]
    location: str
    """An absolute path, a URL or a requirement."""
    name: str
    revision: str = ""
    subdirectory: str = ""

    @property
    def identity(self) -> str:
        return f"{self.location}@{self.revision}#{self.subdirectory}"


def identify(text: str, base: Path) -> Source:
    """Touches nothing. Raises `InputError` for what can be none of the four kinds."""
    path = Path(os.path.abspath(base / os.path.expanduser(text)))
    if text.strip() and os.path.exists(path):
        return _local(path, text)
    named = re.fullmatch(r"[\w.-]+(?:\[.*\])? *@ *(\S+://\S+)", text)
    url = named[1] if named else text
    if url.startswith("file://") and os.path.isfile(local := unquote(urlsplit(url).path)):
        return _local(Path(local), text)
    if _GIT_URL.fullmatch(url):
        name = url.partition("#")[0].partition("?")[0].rpartition("/")[2]
        if name.endswith(".whl"):
            raise InputError(f"{text} is a wheel already; `buildmedic inspect` examines one")
        is_archive = _ARCHIVE.search(name) and not url.startswith("git")
        return Source("requirement", url, name) if is_archive else _git(url)
    if os.sep in text or _ARCHIVE.search(text) or text.startswith(".") or text.endswith(".whl"):
        raise InputError(f"{text}: no such file or folder")
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise InputError(
            f"{text!r} is not a folder, an sdist, a git URL or a requirement"
        ) from None
    name = requirement.name
    return Source("requirement", f"{name}{requirement.specifier}", name)


def _local(path: Path, text: str) -> Source:
    if path.name in ("pyproject.toml", "setup.py"):
        path = path.parent
    if path.is_dir():
        return Source("folder", str(path.resolve()), path.resolve().name)
    if path.suffix == ".whl":
        raise InputError(f"{text} is a wheel already; `buildmedic inspect` examines one")
    if not (path.is_file() and (zipfile.is_zipfile(path) or _is_tar(path))):
        raise InputError(f"{text} is not an sdist: it is no tar or zip archive, or is damaged")
    return Source("sdist", str(path.resolve()), _ARCHIVE.sub("", path.name))


def _is_tar(path: Path) -> bool:
    try:
        with path.open("rb") as stream, open_tar(path, stream, seekable=True):
            return True
    except _DAMAGE:
        return False


def _git(url: str) -> Source:
    """pip's form, `git+URL@REVISION#subdirectory=FOLDER`, with every addition optional."""
    address, _, fragment = url.removeprefix("git+").partition("#")
    host = re.match(r"\w+://[^/]*|[^:]*:", address)
    assert host
    path, _, revision = address[host.end() :].partition("@")
    inner = parse_qs(fragment).get("subdirectory", [""])[0]
    if revision.startswith("-") or os.path.normpath(inner).startswith(("..", "/")):
        raise InputError(f"{url}: the revision or the subdirectory makes no sense")
    name = path.rstrip("/").rpartition("/")[2].removesuffix(".git")
    return Source("git", host[0] + path, name, revision, inner)


def fetch(source: Source, work: Path, installer: Installer, executor: Executor) -> Path:
    """The project's folder. Raises `StepFailed` if git or pip fails, and `InputError`."""
    if source.kind == "folder":
        return Path(source.location)
    if source.kind == "git":
        return _checked_out(source, work / "checkout", executor) / source.subdirectory
    archive = Path(source.location)
    if source.kind == "requirement":
        archive = _downloaded(source, work, installer, executor)
    return _unpacked(archive, work / "unpacked")


def _checked_out(source: Source, folder: Path, executor: Executor) -> Path:
    """The clone is kept, so a nightly run fetches only what is new."""
    env = {"GIT_TERMINAL_PROMPT": "0", **executor.env}

    def git(*words: str, check: bool = True) -> bool:
        return executor.call(["git", *words], cwd=folder, env=env, check=check).ok

    if not (folder / ".git/HEAD").is_file():
        emptied(folder)
        git("init", "--quiet")
    # We hold the workspace's lock, so one of git's can only be from a run that was killed.
    for lock in (folder / ".git").glob("*.lock"):
        lock.unlink()
    git("config", "remote.origin.url", source.location)
    wanted = source.revision or "HEAD"
    if git("fetch", "--force", "--tags", "origin", wanted, check=not source.revision):
        wanted = "FETCH_HEAD"
    else:  # a server gives out no commit by an abbreviated hash
        git("fetch", "--force", "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*")
    git("checkout", "--quiet", "--force", "--detach", f"{wanted}^{{commit}}", "--")
    git("clean", "-ffdxq")
    if (folder / ".gitmodules").exists():
        git("submodule", "sync", "--recursive")
        git("submodule", "update", "--init", "--recursive", "--force")
    return folder


def _downloaded(source: Source, work: Path, installer: Installer, executor: Executor) -> Path:
    folder = work / "download"
    pinned = re.fullmatch(r"[\w.-]+==[^*,]+", source.location)
    if not (pinned and any(folder.glob("*"))) or executor.options.fresh:
        partial = emptied(work / "downloading")
        installer.download_sdist(source.location, source.name, partial, executor)
        remove(folder)
        partial.rename(folder)
    archives = sorted(folder.iterdir())
    if len(archives) != 1 or archives[0].suffix == ".whl":
        remove(folder)
        raise InputError(f"pip found no sdist for {source.location}")
    return archives[0]


def _unpacked(archive: Path, folder: Path) -> Path:
    stamp, digest = folder.with_suffix(".json"), json.dumps(file_digest(archive))
    if not (stamp.is_file() and folder.is_dir() and stamp.read_text() == digest):
        stamp.unlink(missing_ok=True)
        emptied(folder)
        try:
            (_unzip if zipfile.is_zipfile(archive) else _untar)(archive, folder)
        except _DAMAGE as error:
            raise InputError(f"{archive} is truncated or damaged: {error}") from None
        stamp.write_text(digest)
    tops = [top for top in folder.iterdir() if not top.name.startswith(("._", "__MACOSX"))]
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else folder


def _place(name: str, folder: Path, archive: Path) -> Path:
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(folder):
        raise InputError(f"{archive} holds a path that leaves it: {name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _untar(archive: Path, folder: Path) -> None:
    """By hand, as the standard library's safe extraction is absent from early 3.10 and 3.11."""
    packed, unpacked = archive.stat().st_size, 0
    with archive.open("rb") as stream, open_tar(archive, stream, seekable=True) as tar:
        for member in tar:
            check_growth(archive, packed, unpacked + member.size)
            unpacked += tarfile.BLOCKSIZE
            path = _place(member.name, folder, archive)
            if member.isdir():
                path.mkdir(exist_ok=True)
            elif member.issym():
                _place(os.path.join(path.parent, member.linkname), folder, archive)
                path.symlink_to(member.linkname)
            elif content := tar.extractfile(member):
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                    unpacked += file.tell()
                path.chmod(0o755 if member.mode & 0o100 else 0o644)
                os.utime(path, (member.mtime, member.mtime))


def _unzip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        check_zip(archive, zipped, archive.stat().st_size)
        for member in zipped.infolist():
            path = _place(member.filename, folder, archive)
            zipped.extract(member, folder)
            if member.external_attr >> 16 & 0o100:
                path.chmod(0o755)
