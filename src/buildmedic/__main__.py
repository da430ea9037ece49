"""The entry point. It imports late, so that Ctrl-C during start-up gives no traceback."""

import sys


def main() -> None:
    try:
        from buildmedic import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
