"""The second step of choosing: running the attempts that are left against each other's new tests."""

import asyncio
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from handrail.conversation.attempts.attempt import Attempt
from handrail.core.events import CheckRun
from handrail.core.language import tr
from handrail.core.reports import Outcomes
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checks.running import CannotCompare, Run, Runner
from handrail.workspace.checks.sorting import Sorted
from handrail.workspace.copy import State


class Suite(NamedTuple):
    """The new tests that one attempt wrote for one check.

    A test whose expectation it changed is none of them: the others stand by the old one, and only the task can say
    who is right.
    """

    author: Attempt
    check: CheckRun
    change: Sorted

    @property
    def names(self) -> set[str]:
        """Empty if the runner names no test. The whole check then counts as one."""
        tests = self.check.tests
        return {*tests.fixed, *tests.pass_either_way} - {*tests.rewritten} if tests else set()

    @property
    def size(self) -> int:
        has_rewritten = self.check.needs_new_tests or bool(self.check.tests and self.check.tests.rewritten)
        if self.names or has_rewritten or not self.change.tests:
            return len(self.names)
        return 1

    def count_passed(self, run: Run) -> int:
        if self.names:
            return len(self.names.intersection(run.named("passed")))
        old = self.check.tests.already_failing if self.check.tests else ()
        return int(run.passed or (bool(old) and bool(run.cases) and set(run.named("failed")) <= set(old)))


class Entrant:
    """An attempt, with what it takes to run checks on mixtures of its files and another's."""

    def __init__(self, attempt: Attempt) -> None:
        assert attempt.copy and attempt.runtime
        self.attempt = attempt
        self.passed: dict[Suite, int] = {}
        """How many tests it passes of each suite that could be run on it."""
        self._runner = Runner(attempt.copy.settings, attempt.runtime.workspace)
        objects, now = self._runner.objects, attempt.state
        earlier = {change.path: change.before for change in attempt.work.changes}
        copied = attempt.copy.settings.copy
        assert copied
        self._commands = {check.command: copied.rebased(check.command) for check in attempt.info.checks}
        self._changes = {
            given: Sorted(objects, attempt.copy.path, now, earlier, command)
            for given, command in self._commands.items()
        }
        suites = (Suite(attempt, check, self._changes[check.command]) for check in attempt.info.checks)
        self.suites = [suite for suite in suites if suite.size]

    async def face(self, suites: Sequence[Suite]) -> None:
        attempt = self.attempt
        for suite in suites:
            if suite.author is attempt or suite.check.command not in self._changes:
                continue
            attempt.update(activity=tr("running the tests of attempt {number}", number=suite.author.number))
            try:
                state = await asyncio.to_thread(self._with_tests_of, suite)
                run = await self._runner.in_copy(self._commands[suite.check.command], state)
            except (CannotCompare, CheckpointError, OSError):
                continue
            self.passed[suite] = suite.count_passed(run)
        total = sum(suite.size for suite in self.passed)
        attempt.update(activity="", cross_passed=sum(self.passed.values()), cross_total=total)

    def _with_tests_of(self, suite: Suite) -> State:
        suite.author.work.copy_into(self._runner.objects)
        return self._changes[suite.check.command].with_tests_of(suite.change)


async def best_by_tests(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Those that fail the least. Each suite weighs the same, or the attempt with the most tests would win."""
    if not any(each.info.checks and each.info.changes for each in attempts):
        return list(attempts)
    entrants = [await asyncio.to_thread(Entrant, each) for each in attempts]
    suites = [suite for entrant in entrants for suite in entrant.suites]
    async with asyncio.TaskGroup() as together:
        for entrant in entrants:
            together.create_task(entrant.face(suites))
    failures = {each: Fraction(_count_old_failures(each, attempts)) for each in attempts}
    for suite in suites:
        others = [each for each in entrants if each.attempt is not suite.author]
        if all(suite in each.passed for each in others):  # else it would favour those that were spared
            for each in others:
                failures[each.attempt] += 1 - Fraction(each.passed[suite], suite.size)
    return [each for each in attempts if failures[each] == min(failures.values())]


def _count_old_failures(attempt: Attempt, attempts: Sequence[Attempt]) -> int:
    """The tests that were already failing and that it has not mended. Rewriting one does not mend it."""
    old = {name for each in attempts for tests in _outcomes(each) for name in tests.already_failing}
    return sum(tests.failed + len(old.intersection(tests.rewritten)) for tests in _outcomes(attempt))


def _outcomes(attempt: Attempt) -> list[Outcomes]:
    return [check.tests for check in attempt.info.checks if check.tests]
