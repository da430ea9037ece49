"""Write a plan as a command for the user's shell."""

from pathlib import Path

from buildmedic.findings.plan.build_plan import Plan, apply_assignments, merge_assignments
from buildmedic.model import Situation
from buildmedic.tools.shell import Assignment, get_shell


def render_plan(plan: Plan, situation: Situation, cwd: Path | None = None) -> str:
    """Return one line that does what the plan does, without buildmedic."""
    shell = get_shell(situation)
    statements: list[str] = []
    if plan.operations:
        from buildmedic.findings.plan.operation_text import render_operations

        statements += render_operations(plan.operations, situation, cwd)
    if plan.constraints:
        statements += shell.write_temporary(plan.constraints)
    statements = list(dict.fromkeys(statements))
    return shell.chain([*statements, *shell.run_with(_resolve(plan), shell.join(plan.argv))])


def _resolve(plan: Plan) -> list[Assignment]:
    """Where the user's environment is known, a value is written out in full, except a long path."""
    assignments = merge_assignments([*plan.assignments, *plan.wrapper_assignments])
    if (base := plan.base_env) is None:
        return list(assignments)
    values = apply_assignments(base, assignments)
    return [
        each if each.mode == "prepend" and base.get(each.name) else Assignment(each.name, value)
        for each in assignments
        if (value := values.get(each.name)) != base.get(each.name)
    ]
