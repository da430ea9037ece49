"""The result of one test, whichever runner reported it."""

from dataclasses import dataclass
from typing import ClassVar, Literal

TestStatus = Literal["passed", "failed", "flaky", "timeout"]


@dataclass(frozen=True, slots=True)
class TestResult:
    __test__: ClassVar[bool] = False  # not a test class, whatever pytest makes of the name

    name: str
    status: TestStatus
    failed_shards: tuple[int, ...] = ()
    """Shards that failed every attempt."""
    flaky_shards: tuple[int, ...] = ()
    """Shards that failed and then passed."""
    shards: int | None = None
    runner: str = ""
    seconds: float | None = None
    message: str = ""
