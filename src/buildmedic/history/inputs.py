"""Read inputs into runs. This runs in the worker processes."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from buildmedic.formats.run_details import read_run_details
from buildmedic.formats.saved_report import check_size, looks_like_report, parse_report
from buildmedic.history.input_search import InputItem, list_files
from buildmedic.history.job_names import DEFAULT_JOB, LONGEST_JOB, make_job_name
from buildmedic.history.run_summary import make_run
from buildmedic.history.run_times import natural_key
from buildmedic.history.runs import Run
from buildmedic.logs.encodings import NotALog, make_transcoder
from buildmedic.logs.input_streams import InputStream, open_streams
from buildmedic.model import InputError, Report
from buildmedic.model.gaps import GapKind, has_gap
from buildmedic.model.scrubbing import scrub

_NOT_RUNS = ("history", "problems")


class ReadResult(NamedTuple):
    runs: list[Run]
    saved: bool = False
    """The runs were saved reports."""
    error: str = ""


def read_item(item: InputItem) -> ReadResult:
    """Read one input. An error is returned, not raised, so that the others are still stored."""
    try:
        return _read(item)
    except InputError as error:
        if item.directory and isinstance(error, NotALog):
            return ReadResult([])
        return ReadResult([], error=str(error).replace(str(item.path), item.source, 1))


def _read(item: InputItem) -> ReadResult:
    digests, saved = [], []
    for file in list_files(item.path) if item.path.is_dir() else [item.path]:
        for source in open_streams(file):
            text = _read_utf8(source)
            head = next(text, b"")
            if looks_like_report(head):
                name = source.name.replace(str(item.path), item.source, 1)
                saved.append((name, _join_chunks(name, chain([head], text))))
            elif head:
                digests.append(_hash_content(chain([head], text)))
    if saved:
        saved.sort(key=lambda pair: natural_key(pair[0]))
        return ReadResult([_read_saved_run(item, name, data) for name, data in saved], saved=True)
    job = make_job_name(item.job or DEFAULT_JOB, item.source)
    run = make_run(explain_log(item.path), job, combine_digests(digests), item.source)
    # A directory of logs may also have files such as coverage.xml, which are not runs.
    stray = item.directory and item.path.suffix in (".json", ".xml") and run.verdict == "unknown"
    return ReadResult([] if stray and not run.results else [run])


def explain_log(log: Path) -> Report:
    from buildmedic.diagnose.explain.command import explain

    report = explain(log, timing=True, passed_tests=True, versions=True)
    # On Ctrl-C, explain reports on what it has read so far. Half a log must not be stored.
    if has_gap(report.gaps, GapKind.INTERRUPTED):
        raise KeyboardInterrupt
    return report


def _read_saved_run(item: InputItem, name: str, data: bytes) -> Run:
    report = parse_report(data, name)
    return make_report_run(report, item.job, name, json.loads(data.decode(errors="replace")))


def make_report_run(report: Report, job: str | None, source: str, document: object = None) -> Run:
    """Make a run of a report. Its digest is of the saved JSON, so new fields cannot change it."""
    if report.command.partition(" ")[0] in _NOT_RUNS:
        raise InputError(f"{source}: a report of `{report.command}` is not a run")
    details = read_run_details(report.details)
    if job is None and details.job:
        name = make_job_name(scrub(details.job)[:LONGEST_JOB])
    else:
        name = make_job_name(job or DEFAULT_JOB, source)
    identity = details.run_id or document or report.to_json()
    digest = _hash_content([json.dumps(identity, sort_keys=True).encode()])
    return make_run(report, name, digest, source)


def combine_digests(digests: Iterable[str]) -> str:
    """Combine digests. A single one is unchanged, so a zipped log is the same run."""
    parts = sorted(digests)
    return parts[0] if len(parts) == 1 else _hash_content(part.encode() for part in parts)


def _hash_content(chunks: Iterable[bytes]) -> str:
    """Hash content without its line ends. This identifies stored runs, so it must not change."""
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk.translate(None, b"\r\n"))
    return digest.hexdigest()


def _read_utf8(source: InputStream) -> Iterator[bytes]:
    """Yield the content as UTF-8 without a byte-order mark. A binary file yields nothing."""
    head = next(source.chunks, b"")
    try:
        decoder = make_transcoder(source.name, head)
    except NotALog:
        return
    chunks = (decoder.decode(c).encode() if decoder else c for c in chain([head], source.chunks))
    yield next(chunks).removeprefix(b"\xef\xbb\xbf")
    yield from chunks


def _join_chunks(name: str, chunks: Iterable[bytes]) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        check_size(name, len(data))
    return bytes(data)
