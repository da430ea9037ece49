"""`buildmedic explain`: why did this build fail?"""

import os
from collections.abc import Iterable

from buildmedic.checks.logs.analysis import analyze, text_stream, with_rerun_commands
from buildmedic.config import load_configured_catalog
from buildmedic.logs.input_streams import Input, Progress
from buildmedic.model import Facts, Report, Situation, UsageError
from buildmedic.model.scrubbing import scrub_record


def explain(
    *logs: Input,
    text: str | None = None,
    rules: Iterable[str | os.PathLike[str]] = (),
    ignore: Iterable[str] = (),
    facts: Facts | None = None,
    exit_status: int | None = None,
    here: bool = False,
    timing: bool = False,
    passed_tests: bool = False,
    versions: bool = False,
    baseline: Input | None = None,
    progress: Progress | None = None,
) -> Report:
    """Find the root cause in build logs: files, directories, archives, binary streams, or `text`.

    `rules` are extra rule files and `ignore` problem ids to ignore. `facts` and `exit_status`
    give what the caller knows better than the log. With `here`, the findings are checked against
    this machine. `timing` adds where time was spent, and `passed_tests` and `versions` list those
    in `details`. `baseline` is a log of a good run, to compare with. Raises `InputError` for other
    input.
    """
    inputs = [*logs, *([] if text is None else [text_stream(text)])]
    if not inputs:
        raise UsageError("give at least one log, or text")
    catalog = load_configured_catalog(rules, ignore)
    situation = Situation.from_facts(facts)
    if here and not situation.cwd:
        situation = situation._replace(cwd=os.getcwd())
    if timing or passed_tests or versions or baseline is not None:
        from buildmedic.diagnose.explain.extra_analysis import ExtraAnalysis

        look = ExtraAnalysis(
            catalog, situation, exit_status, progress, timing, passed_tests, baseline, versions
        )
        report = with_rerun_commands(look.explain(inputs))
    else:
        report = analyze(inputs, catalog, situation, exit_status, progress)
    if here:
        from buildmedic.checks.machine import refine

        report = refine(report, catalog=catalog)
    return scrub_record(report)
