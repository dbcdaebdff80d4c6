"""The second step of choosing: running the attempts that are left against each other's new tests."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from handrail.conversation.attempts.attempt import Attempt
from handrail.core.events import CheckRun
from handrail.core.language import tr
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checks.running import CannotCompare, Run, Runner
from handrail.workspace.checks.sorting import Sorted
from handrail.workspace.copy import State


class Suite(NamedTuple):
    """The tests that one attempt wrote for one check."""

    author: Attempt
    check: CheckRun
    change: Sorted

    @property
    def names(self) -> set[str]:
        """Empty if the runner names no test. The whole check then counts as one."""
        tests = self.check.tests
        return {*tests.fixed, *tests.pass_either_way, *tests.rewritten} if tests else set()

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
        changes = ((check, self._changes[check.command]) for check in attempt.info.checks)
        self.suites = [Suite(attempt, check, change) for check, change in changes if change.tests]

    async def face(self, suites: Sequence[Suite]) -> None:
        attempt, passed, total = self.attempt, 0, 0
        for suite in suites:
            if suite.author is attempt or suite.check.command not in self._changes:
                continue
            attempt.update(activity=tr("running the tests of attempt {number}", number=suite.author.number))
            try:
                state = await asyncio.to_thread(self._with_tests_of, suite)
                run = await self._runner.in_copy(self._commands[suite.check.command], state)
            except (CannotCompare, CheckpointError, OSError):
                continue
            passed += suite.count_passed(run)
            total += len(suite.names) or 1
        attempt.update(activity="", cross_passed=passed, cross_total=total)

    def _with_tests_of(self, suite: Suite) -> State:
        suite.author.work.copy_into(self._runner.objects)
        return self._changes[suite.check.command].with_tests_of(suite.change)


async def best_by_tests(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Those that pass the most of all the tests, which is to fail the fewest."""
    if any(each.info.checks and each.info.changes for each in attempts):
        entrants = [await asyncio.to_thread(Entrant, each) for each in attempts]
        suites = [suite for entrant in entrants for suite in entrant.suites]
        async with asyncio.TaskGroup() as together:
            for entrant in entrants:
                together.create_task(entrant.face(suites))
    fewest = min(map(_failures, attempts))
    return [each for each in attempts if _failures(each) == fewest]


def _failures(attempt: Attempt) -> int:
    info = attempt.info
    return (
        info.cross_total - info.cross_passed + sum(check.tests.failed for check in info.checks if check.tests)
    )
