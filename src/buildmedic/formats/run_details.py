"""The typed form of the `details` that describe a run. A saved report's may hold anything."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class Timing(NamedTuple):
    name: str
    seconds: float | None


class RunDetails(NamedTuple):
    """A field that is absent, or of the wrong type, is empty."""

    job: str
    run_id: object
    """Any JSON value. History hashes it as it was saved."""
    started: str
    seconds: float | None
    log: str
    exit_status: int
    interrupted: bool
    open_line: bool
    """The command's output did not end with a newline."""
    steps: tuple[Timing, ...]
    build_steps: tuple[Timing, ...]
    """Those of `build` that passed. A cached one took no time, and a failed one was cut short."""
    passed_tests: tuple[Timing, ...]
    versions: object
    """For `versions_from_json`."""


def read_run_details(details: Mapping[str, Any]) -> RunDetails:
    status = details.get("exit_status")
    return RunDetails(
        job=_read_text(details.get("job")),
        run_id=details.get("run_id"),
        started=_read_text(details.get("started")),
        seconds=read_seconds(details.get("seconds")),
        log=_read_text(details.get("log")),
        exit_status=status if isinstance(status, int) else 0,
        interrupted=bool(details.get("interrupted")),
        open_line=bool(details.get("open_line")),
        steps=tuple(_read_timings(details.get("steps"))),
        build_steps=tuple(_read_build_steps(details.get("interpreters"))),
        passed_tests=tuple(_read_timings(details.get("passed_tests"))),
        versions=details.get("versions"),
    )


def read_seconds(value: Any) -> float | None:
    valid = type(value) in (int, float) and 0 <= value < 1e9
    return float(value) if valid else None


def _read_text(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else ""


def _read_records(entries: Any) -> list[dict[str, Any]]:
    return [e for e in entries if isinstance(e, dict)] if isinstance(entries, list | tuple) else []


def _read_timings(entries: Any) -> Iterator[Timing]:
    for entry in _read_records(entries):
        if isinstance(entry.get("name"), str):
            yield Timing(entry["name"], read_seconds(entry.get("seconds")))


def _read_build_steps(interpreters: Any) -> Iterator[Timing]:
    for lane in _read_records(interpreters):
        done = [step for step in _read_records(lane.get("steps")) if step.get("status") == "passed"]
        for name, seconds in _read_timings(done):
            yield Timing(f"Python {lane.get('python')}: {name}", seconds)
