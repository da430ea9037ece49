#!/usr/bin/env python3
"""Write docs/problems.md from the catalog. With --check, only say whether it is current."""

import argparse
import re
import sys
from itertools import groupby
from pathlib import Path

from buildmedic.catalog import builtin
from buildmedic.diagnose.problems import ROLE_MEANINGS, Description, describe

PAGE = Path(__file__).resolve().parents[1] / "docs" / "problems.md"
MOST_MESSAGES = 3
INTRODUCTION = """\
# Problems

<!-- Generated from the catalog by `make reference`. Edit the catalog, not this page. -->

Every problem that buildmedic knows, by the id that reports show. `buildmedic problems ID` prints
the same. `<name>` stands for a value from the log, and a report shows only the fixes that fit that
log. To add a problem, see [Adding a problem](catalog-guide.md).
"""


def page() -> str:
    catalog = builtin()
    described = [describe(problem, catalog) for problem in catalog]
    topics = {topic: list(group) for topic, group in groupby(described, lambda one: one.topic)}
    lines = [INTRODUCTION, "| Topic | Problems |", "|---|---|"]
    for topic, group in topics.items():
        lines.append(f"| {topic} | {', '.join(f'[{one.id}](#{one.id})' for one in group)} |")
    for topic, group in topics.items():
        lines += ["", f"## Topic: {topic}"]
        for one in group:
            lines += ["", *section(one)]
    return "\n".join(lines) + "\n"


def section(one: Description) -> list[str]:
    kind = "" if one.role == "cause" else f" Kind: {ROLE_MEANINGS[one.role]}."
    lines = [f"### {one.id}", "", f"**{prose(one.title)}.** {prose(one.why)}{kind}"]
    if one.messages:
        lines += ["", "```text", *one.messages[:MOST_MESSAGES], "```"]
    notes = [f"- {prose(fix)}" for fix in one.fixes]
    notes += [f"- **Caution:** {prose(one.caution)}"] if one.caution else []
    notes += [f"- **What the log cannot tell:** {prose(one.gap)}"] if one.gap else []
    return [*lines, "", *notes] if notes else lines


def prose(text: str) -> str:
    """Names such as __cxx11, <header> and $CUDA_HOME must not read as markup. Code spans stay."""
    return re.sub(
        r"(`[^`]+`)|[\\*<\[$~]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])",
        lambda found: found[1] or f"\\{found[0]}",
        text,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="exit with 1 if the page is stale")
    parser.add_argument("--page", type=Path, default=PAGE, help="the file to write or check")
    options = parser.parse_args()
    if not options.check:
        options.page.write_bytes(page().encode())
    elif not options.page.is_file() or options.page.read_text(encoding="utf-8") != page():
        print(f"{options.page} is out of date; run `make reference`", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
