"""Run CPU-bound Python code in worker processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from buildmedic.model import BuildmedicError
from buildmedic.model.debug import debug
from buildmedic.process.second_core import can_fork

T = TypeVar("T")
R = TypeVar("R")

_MOST_WORKERS = 61  # Windows cannot wait for more
_LARGEST_BATCH = 16


def map_in_workers(function: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[R]:
    """Like `map`. With one worker, or if none can start, it runs in this process."""
    workers = min(workers, len(items), _MOST_WORKERS)
    pool = _start_pool(workers)
    if pool is None:
        yield from map(function, items)
        return
    debug(__name__, "sharing %d items among %d worker processes", len(items), workers)
    batch = max(1, min(_LARGEST_BATCH, len(items) // (8 * workers)))
    try:
        yield from pool.map(function, items, chunksize=batch)
    except BrokenProcessPool:
        raise BuildmedicError("a worker was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_pool(workers: int) -> ProcessPoolExecutor | None:
    if workers < 2 or multiprocessing.current_process().daemon:
        return None
    context = multiprocessing.get_context("fork" if can_fork() else "spawn")
    try:
        return ProcessPoolExecutor(workers, context, initializer=_exit_with_parent)
    except (OSError, NotImplementedError):  # some containers have no /dev/shm for semaphores
        return None


def _exit_with_parent() -> None:
    """Exit when the parent dies. The worker would otherwise wait for work for ever."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()
