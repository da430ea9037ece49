"""Call a function on bytes in a forked process, while this one does other work."""

import contextlib
import marshal
import mmap
import os
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from typing import BinaryIO, Generic, TypeVar

R = TypeVar("R")


def can_fork() -> bool:
    """Return whether workers can be forked. A spawned one imports the caller's script again."""
    return sys.platform == "linux" and threading.active_count() == 1


class SecondCore(Generic[R]):
    """The bytes go through shared memory, as a pipe would take longer than the work.

    The process ends when this object is dropped, or when this process does.
    """

    def __init__(self, function: Callable[[bytes], R], room: int) -> None:
        """`function` returns what `marshal` can write. Raises OSError."""
        self._memory = mmap.mmap(-1, room)
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        self._requests, self._answers = open(our_output, "wb", 0), open(our_input, "rb")  # noqa: SIM115
        with open(their_input, "rb", 0) as requests, open(their_output, "wb") as answers:
            if not (process := os.fork()):
                self._serve(function, requests, answers)
        weakref.finalize(self, _end, process, self._requests, self._answers)

    def start(self, data: memoryview) -> None:
        """Raises OSError if the process has died."""
        self._memory[: len(data)] = data
        self._requests.write(len(data).to_bytes(8, "little"))

    def wait(self) -> R:
        """Raises EOFError if the process has died."""
        size = int.from_bytes(self._answers.read(8), "little")
        answer: R = marshal.loads(self._answers.read(size))
        return answer

    def _serve(self, function: Callable[[bytes], R], requests: BinaryIO, answers: BinaryIO) -> None:
        try:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            self._requests.close()
            while size := int.from_bytes(requests.read(8), "little"):
                answer = marshal.dumps(function(self._memory[:size]))  # type: ignore[arg-type]
                answers.write(len(answer).to_bytes(8, "little") + answer)
                answers.flush()
        finally:
            os._exit(0)


def _end(process: int, *pipes: BinaryIO) -> None:
    for pipe in pipes:
        pipe.close()
    with contextlib.suppress(OSError):
        os.kill(process, signal.SIGKILL)
        os.waitpid(process, 0)
