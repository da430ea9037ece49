"""The entry point. It imports late, so that Ctrl-C during start-up gives no traceback."""

import atexit
import gc
import os
import sys


def main() -> None:
    # Searching modules for cycles would take a sixth of a short run.
    gc.set_threshold(100_000)
    status: list[int] = []
    atexit.register(_skip_teardown, status)
    try:
        from buildmedic import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)
    except SystemExit as ending:
        if isinstance(ending.code, int):
            status.append(ending.code)
        raise


def _skip_teardown(status: list[int]) -> None:
    """Run as the last exit handler. Freeing every object would only delay the exit."""
    if status:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        os._exit(status[0])


if __name__ == "__main__":
    main()
