#!/usr/bin/env python3
"""Compare the Debian column of the package tables with this machine's apt index.

Run `apt-get update` first. Prints each name whose mark is wrong, and exits 1 if there is one.
"""

import subprocess
import sys

from buildmedic.catalog.tables.reading import table


def main() -> int:
    listing = subprocess.run(["apt-cache", "pkgnames"], capture_output=True, text=True, check=True)
    index = set(listing.stdout.split())
    wrong = 0
    for name in ("development", "runtime", "programs"):
        for cell in sorted({row["debian"] for row in table(name).rows} - {""}):
            present = index.issuperset(cell.rstrip("?").replace("{python}", "3").split())
            if present == cell.endswith("?"):
                wrong += 1
                print(f"{name}: {cell} is {'in' if present else 'not in'} the index")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
