"""Place an error that no rule knows in a known family, by its code or by the log's structure."""

import re

from buildmedic.checks.logs.advisers import Case, configure, traceback_frames
from buildmedic.model.parts import Parts

# The oldest Python that a script's own message asks for.
_NEEDS_PYTHON = (
    r"(?i)(?:requires?|needs?) (?:at least )?python(?: version)? ?(?:>=? ?(\d\.\d+(?:\.\d+)?)"
    r"(?![\d.]*,? ?(?:and )?<)|(\d\.\d+)(?:\+| or (?:later|newer|higher|above|greater)))"
    r"|python(?: version)? ?(?:>= ?(\d\.\d+(?:\.\d+)?)|(\d\.\d+)(?:\+| or \w+)) (?:is )?required"
)
_ONE_LINE_IMPORT = r"(?m)python[\d.]* -c ['\"]import ((?:[\w.]+(?:, ?|; ?import )?)+).*\n(?=(.*))"


class _Parts(Parts):
    message: str


def advise_unknown(case: Case) -> Case:
    """Use a numeric code on the line, or on the next one."""
    following = case.nearby.partition(case.message)[2].split("\n")[1:2] if case.message else []
    text = " ".join([case.message[:2000], *(line for line in following if len(line) < 40)])
    if not re.search(r"\d|\b(?:E|SIG|STATUS_)[A-Z]{3}|cudaError", text):
        return case
    from buildmedic.catalog.tables.error_codes import find_problem

    problem = find_problem(text, case.situation.os)
    if not problem:
        return case
    # The reader's `file` is where the error was raised, and a problem's is the file at fault.
    bare = case._replace(values={"message": (_Parts(case.values).message or case.message)})
    run = "yes" if problem == "wrong-architecture" else None
    return bare.as_problem(problem, run=run).with_confidence("likely")


def advise_step(case: Case) -> Case:
    if (known := _check_python(case) or advise_unknown(case)) is not case:
        return known
    return configure.advise_script_message(case)


def advise_configure(case: Case) -> Case:
    if (known := _check_python(case) or advise_unknown(case)) is not case:
        return known
    return configure.advise_error_after_check(case)


def advise_exception(case: Case) -> Case:
    if (known := _check_python(case) or _check_order(case) or advise_unknown(case)) is not case:
        return known
    case = configure.advise_exception(case)
    if case.problem != "python-exception" or case.situation.audience:
        return case
    # While a package is imported, or pip runs, no argument of the reader's can be at fault.
    raiser = traceback_frames.find_raising_package(case)
    importing = re.search(r"(?m)^(?:import [\w.]+|from [\w.]+ import .*)$", case.nearby)
    return case.with_values(raiser=raiser if importing or raiser == "pip" else None)


def advise_crash(case: Case) -> Case:
    return _check_order(case) or case


def _check_python(case: Case) -> Case | None:
    if not (found := re.search(_NEEDS_PYTHON, case.message[:2000])):
        return None
    feature = case.situation.package or "This code"
    return case.as_problem("python-too-old", feature=feature, release=found[found.lastindex or 0])


def _check_order(case: Case) -> Case | None:
    """Recognise a module that works alone, and fails after another in the same log."""
    if " -c " not in case.log:
        return None
    runs = [
        (re.split(r", ?|; ?import ", names), after)
        for names, after in re.findall(_ONE_LINE_IMPORT, case.log)
    ]
    failure = r"Traceback|Segmentation fault|Aborted|Fatal|\w+Error"
    alone = {names[0] for names, after in runs if not re.match(failure, after)}
    for names, after in runs:
        if re.match(failure, after) and len(names) > 1 and names[-1] in alone:
            return case.as_problem("import-order-matters", before=names[0], module=names[-1])
    return None
