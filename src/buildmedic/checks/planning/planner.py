"""Choose the Python, the date and the releases for a list of requirements.

The pins say which Pythons have wheels, and when the list was written. What they leave open is
taken as it was on that day. The list is first resolved for a Python of that time. A newer Python
is then preferred if the very same releases have wheels for it.
"""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from graphlib import CycleError, TopologicalSorter

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from buildmedic.catalog.tables.old_requirements import Limit, list_limits, list_python_dates
from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.checks.planning.conflicts import report_conflict
from buildmedic.checks.planning.names import override_entries, rename_entries
from buildmedic.checks.planning.pin_survey import PinSurvey, list_best, look_up_each, survey_pins
from buildmedic.checks.planning.records import Bounds, EnvironmentPlan, Overrides, SourceBuild
from buildmedic.checks.planning.solving import Solution, Solver
from buildmedic.checks.planning.toolchain import choose_tools
from buildmedic.findings.factory import make_finding
from buildmedic.formats.quantities import format_list
from buildmedic.host.interpreters import find_base_python
from buildmedic.host.requirements.records import Entry, RequirementList, SourceEntry
from buildmedic.host.requirements.source_projects import fetch_project
from buildmedic.host.resolver import IndexFailure, Question
from buildmedic.model import Evidence, UsageError
from buildmedic.model.gaps import Gap, GapKind
from buildmedic.tools.python_requirements import is_wanted

# Most compiled packages have wheels this long after a Python's release.
_SETTLED = timedelta(days=180)
_LATER_DATES = (timedelta(days=90), timedelta(days=365))
_MOST_PYTHONS = 4
# A build imports these from the environment itself, as its product must match them.
_BUILT_AGAINST = ("numpy", "torch")


class Planner:
    def __init__(
        self, wanted: RequirementList, solver: Solver, env: Mapping[str, str], overrides: Overrides
    ) -> None:
        """Fetches the projects that the list names by path or URL. Raises `InputError`."""
        self._wanted, self._solver, self._env, self._overrides = wanted, solver, env, overrides
        self._entries, self._findings, self._gaps = rename_entries(wanted)
        if overrides.without:
            self._gaps.append(f"Left out, as --without asks: {format_list(overrides.without, 20)}.")
        self._gaps += wanted.notes
        self._asked = [entry.name for entry in self._entries]
        self._python = wanted.python
        self._projects: list[SourceBuild] = []
        sources = list(wanted.sources)
        for source in sources:  # grows as it goes
            if all(source.location != build.location for build in self._projects):
                sources += self._add_project(source)
        provided = {build.name for build in self._projects}
        self._entries = [entry for entry in self._entries if entry.name not in provided]
        self._entries = override_entries(self._entries, overrides)
        changed = {entry.name for entry in override_entries((), overrides)}
        wanted.constraints = [each for each in wanted.constraints if each.name not in changed]

    def _add_project(self, source: SourceEntry) -> list[SourceEntry]:
        """Return the further projects that it requires by their URLs."""
        project = fetch_project(source.location, self._solver.scratch, self._env)
        name = source.name or project.metadata.name or os.path.basename(source.location)
        editable = source.editable and os.path.isdir(source.location)
        if source.editable and not editable:
            self._gaps.append(f"{name} is installed from a copy, so it will not be editable.")
        build = SourceBuild(canonicalize_name(name), "", source.location, project)
        self._projects.append(replace(build, editable=editable, released=project.committed))
        try:
            stated = project.survey.project.requires_python if project.survey else ""
            self._python &= SpecifierSet(stated)
        except InvalidSpecifier:
            self._gaps.append(f"{name} states its Python versions in an invalid form.")
        further = []
        for requirement in map(Requirement, project.metadata.dependencies):
            if "extra" in str(requirement.marker):
                if not any(is_wanted(requirement, p, source.extras) for p in list_python_dates()):
                    continue
                requirement.marker = None
            if requirement.url and not requirement.url.partition("#")[0].endswith(".whl"):
                further.append(SourceEntry(requirement.url, source.origin, requirement.name))
            else:
                self._entries.append(Entry(requirement, source.origin))
        return further

    def plan(self, bounds: Bounds) -> EnvironmentPlan:
        plan = EnvironmentPlan(list(self._findings), list(self._gaps))
        try:
            self._fill(plan, bounds)
        except IndexFailure as failure:
            lines = [Evidence(line.strip(), source="uv") for line in str(failure).splitlines()]
            evidence = [line for line in lines if line.text]
            plan.findings.insert(0, make_finding("index-not-consulted", evidence=evidence[:5]))
            plan.python = ""
        return plan

    def _fill(self, plan: EnvironmentPlan, bounds: Bounds) -> None:
        names = {entry.name for entry in self._entries}
        stated = [*self._entries, *(c for c in self._wanted.constraints if c.name in names)]
        limited = [entry for entry in stated if entry.has_ceiling or entry.requirement.url]
        surveys = survey_pins(self._solver.resolver, limited, self._list_pythons(bounds))
        best = list_best(surveys)
        plan.pinned = {e.name for e in (*stated, *self._wanted.constraints) if e.is_pinned}
        plan.before, plan.before_reason = self._choose_date(best, stated, bounds, plan)
        solution = self._solve(best, surveys, plan, bounds)
        if solution.resolution.error:
            entries = [*self._wanted.constraints, *self._entries]
            absent, command = best[0].absent, self._overrides.command
            plan.findings.insert(
                0, report_conflict(self._solver, solution, entries, absent, command)
            )
            return
        solution = self._add_build_inputs(solution, plan)
        solution, plan.python_reason = self._choose_python(solution, best, surveys, bounds)
        plan.python, plan.releases = solution.question.python, solution.resolution.releases
        plan.limits[:0] = [*bounds.limits, *bounds.requirements, *solution.limits]
        plan.builds = self._list_builds(solution, plan)
        compiles = any(build.languages for build in plan.builds)
        plan.interpreter = find_base_python(plan.python, self._env, headers=compiles)
        plan.tools, gaps = choose_tools(plan.builds, plan.releases, self._env)
        plan.gaps += gaps
        # conda-forge's compilers do not search /usr/include, where a system's Python has headers.
        is_systems = plan.interpreter and plan.interpreter.include.startswith("/usr/include")
        if is_systems and plan.tools and plan.tools[0].packages:
            plan.interpreter = None
        plan.asked = [name for name in dict.fromkeys(self._asked) if name in plan.releases]
        plan.asked += [build.name for build in self._projects]
        if not self._asked:
            plan.asked += [name for name in sorted(names) if name in plan.releases]
        wanted = [e for e in self._entries if e.hashes and is_wanted(e.requirement, plan.python)]
        plan.hashes = {entry.name: entry.hashes for entry in wanted}

    def _list_pythons(self, bounds: Bounds) -> list[str]:
        known = list(list_python_dates())
        if bounds.python:
            if bounds.python not in known:
                raise UsageError(f"--python takes a version from {known[-1]} to {known[0]}")
            return [bounds.python]
        newest = parse_version(bounds.newest_python or known[0])
        allowed = [
            python
            for python in known
            if any(self._python.contains(f"{python}.{patch}") for patch in range(30))
        ]
        if not allowed:
            raise UsageError(
                f"the requirements ask for Python {self._python}, and only {known[-1]} to"
                f" {known[0]} can be planned; choose one with --python"
            )
        return [python for python in allowed if parse_version(python) <= newest] or allowed[-1:]

    def _choose_date(
        self,
        best: Sequence[PinSurvey],
        stated: Sequence[Entry],
        bounds: Bounds,
        plan: EnvironmentPlan,
    ) -> tuple[date | None, str]:
        # Wheels for later Pythons may have been added long after the release.
        survey = best[-1]
        pins = [release for name, release in survey.releases.items() if name in plan.pinned]
        dated = [(each.uploaded, each.title) for each in pins if each.uploaded]
        if pins and not dated:
            plan.findings.append(make_finding("index-without-dates"))
            return None, "the index gives no upload dates"
        if bounds.before:
            return bounds.before, "it was given with --before"
        if not dated:
            return None, "nothing is pinned"
        floors = [entry for entry in stated if entry.requirement.specifier and not entry.is_pinned]
        floors = [e for e in floors if any(c.operator[0] == ">" for c in e.requirement.specifier)]
        lowest = look_up_each(self._solver.resolver, floors, best[0].python, lowest=True)
        dated += [(r.uploaded, r.title) for r in lowest.releases.values() if r.uploaded]
        day, title = max(dated)
        return day, f"{title}, the newest release that the list asks for, is of that day"

    def _ask(self, survey: PinSurvey, before: date | None, bounds: Bounds) -> Question:
        forced = self._wanted.no_binary
        if ":all:" in forced:
            forced = {entry.name for entry in self._entries}
        # A pin's own wheel may be later than the date.
        later = {
            name: release.uploaded
            for name, release in survey.releases.items()
            if before and release.uploaded and release.uploaded > before
            if any(e.name == name and e.is_pinned for e in self._entries)
        }
        constraints = [str(entry.requirement) for entry in self._wanted.constraints]
        return Question(
            [*(str(e.requirement) for e in self._entries), *(r for r, _ in bounds.requirements)],
            survey.python,
            before,
            (*constraints, *(limit.requirement for limit in bounds.limits)),
            {**later, **bounds.earlier},
            dict.fromkeys([*survey.without_wheels, *sorted(forced - {":none:"})], ()),
            [build.name for build in self._projects],
        )

    def _solve(
        self,
        best: Sequence[PinSurvey],
        surveys: Sequence[PinSurvey],
        plan: EnvironmentPlan,
        bounds: Bounds,
    ) -> Solution:
        """Try the Pythons of the time first, then later dates, then compiling more."""
        settled = (plan.before or date.today()) - _SETTLED
        then = [each for each in best if list_python_dates()[each.python] <= settled]
        ordered = [*then, *reversed([each for each in best if each not in then])]
        days: list[date | None] = [plan.before]
        if plan.before and not bounds.before:
            days += [*(plan.before + later for later in _LATER_DATES), None]
        others = sorted((s for s in surveys if not (s.absent or s in best)), key=lambda s: s.cost)
        rounds = [(ordered, False), (ordered, True), (others, True)]

        def loosest(survey: PinSurvey) -> Solution:
            return self._solver.solve(self._ask(survey, bounds.before, bounds))

        hopeless: dict[str, bool] = {}
        for candidates, compile_more in () if best[0].absent else rounds:
            for day, survey in itertools.product(days, candidates[:_MOST_PYTHONS]):
                if hopeless.get(survey.python):
                    continue
                question = self._ask(survey, day, bounds)
                solution = self._solver.solve(question, compile_more=compile_more)
                if not solution.resolution.error:
                    if day != plan.before:
                        plan.before, plan.before_reason = day, f"nothing fits as of {plan.before}"
                    return solution
                hopeless[survey.python] = bool(loosest(survey).resolution.error)
        return loosest(ordered[0])

    def _add_build_inputs(self, solution: Solution, plan: EnvironmentPlan) -> Solution:
        """Add NumPy or torch if a build imports it and nothing else brings it."""
        for build in self._list_builds(solution, EnvironmentPlan()):
            needed = {canonicalize_name(Requirement(line).name) for line in build.build_requires}
            for name in _BUILT_AGAINST if build.languages else ():
                if name in needed and name not in solution.resolution.releases:
                    lines = [*solution.question.requirements, name]
                    more = self._solver.solve(replace(solution.question, requirements=lines))
                    if not more.resolution.error:
                        plan.limits.append(Limit(name, f"{build.title} is built against it"))
                        solution = replace(more, limits=(*solution.limits, *more.limits))
        return solution

    def _choose_python(
        self,
        base: Solution,
        best: Sequence[PinSurvey],
        surveys: Sequence[PinSurvey],
        bounds: Bounds,
    ) -> tuple[Solution, str]:
        python = base.question.python
        if bounds.python:
            return base, "it was given with --python"
        if len(surveys) == 1 and not bounds.newest_python:
            return base, f"the requirements ask for Python {self._python}"
        newer = [each for each in best if parse_version(each.python) > parse_version(python)]
        reason = "the releases of that time have no wheels for a newer one"
        if built := [r.title for r in base.from_source] + [b.title for b in self._projects]:
            # Sources know nothing of a Python that came after them.
            day = base.question.before or date.today() - _SETTLED
            newer = [each for each in newer if list_python_dates()[each.python] <= day]
            names = format_list(built)
            reason = f"it is of the time of what is built from source: {names}"
        pins = [each.pin for each in base.resolution.releases.values() if not each.is_direct]
        fitting = []
        for survey in newer:
            later = self._ask(survey, base.question.before, bounds).earlier
            constraints = (*base.question.constraints, *pins)
            question = replace(
                base.question, python=survey.python, constraints=constraints, earlier=later
            )
            if not (answer := self._solver.resolver.resolve(question)).error:
                fitting.append(Solution(question, answer, base.limits))
                if fitting[0].question.python != surveys[0].python:
                    break
        fitting.append(base)
        chosen = fitting[0].question.python
        if chosen == surveys[0].python:
            if bounds.newest_python:
                return fitting[0], "the imports failed on a newer one"
            for each in fitting:
                if find_base_python(each.question.python, self._env, headers=False):
                    return each, "it is the newest one installed, and the requirements allow it"
            return fitting[0], "it is the newest that the requirements allow"
        above = surveys[[each.python for each in surveys].index(chosen) - 1]
        if above not in best:
            own = next(each for each in surveys if each.python == chosen)
            lacking = [n for n in (*above.absent, *above.without_wheels) if n in own.releases]
            titles = [own.releases[n].title for n in lacking if n not in own.without_wheels]
            reason = f"Python {above.python} has no wheel of {format_list(titles or lacking)}"
        return fitting[0], reason

    def _list_builds(self, solution: Solution, plan: EnvironmentPlan) -> list[SourceBuild]:
        builds = {}
        for release in solution.from_source:
            limits = tuple(list_limits(release.name, release.version, "build"))
            project = self._solver.fetch(release)
            build = SourceBuild(release.name, release.version, release.pin, project, limits)
            builds[release.name] = replace(build, released=release.uploaded)
        for build in self._projects:
            builds[build.name] = replace(build, released=build.released or solution.question.before)
        needs = {}
        for name, build in builds.items():
            if not build.project:
                reason = self._solver.unreadable[build.title]
                plan.gaps.append(f"{build.title} was not read: {reason}")
            elif not build.project.metadata.is_complete:
                text = f"{build.title} computes its dependencies, so more may be added."
                plan.gaps.append(Gap(GapKind.COMPUTED_DEPENDENCIES, text))
            own = build.project.metadata.dependencies if build.project else ()
            lines = (*build.build_requires, *(each for each in own if "extra ==" not in each))
            needs[name] = {canonicalize_name(Requirement(line).name) for line in lines} - {name}
            if "torch" in build.build_requires and (
                torch := solution.resolution.releases.get("torch")
            ):
                limits = (*build.limits, *list_limits("torch", torch.version, "build"))
                builds[name] = replace(build, limits=limits)
        try:
            return [builds[n] for n in TopologicalSorter(needs).static_order() if n in builds]
        except CycleError:
            return list(builds.values())
