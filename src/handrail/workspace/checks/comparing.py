"""What a change did to a check, found by running it on the earlier state and on mixtures of the two."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from handrail.core.events import CheckRun, Emit, Notice
from handrail.core.language import tr
from handrail.core.reports import Doubt, Failure, Gap, Outcomes
from handrail.core.text import encodable
from handrail.text import checks as says
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checks.identity import covered, dropped_from, is_in, running, title_of
from handrail.workspace.checks.reports import Case
from handrail.workspace.checks.running import CannotCompare, Run, Runner
from handrail.workspace.checks.sorting import Sorted
from handrail.workspace.copy import State


def as_check(command: str, run: Run) -> CheckRun:
    """What one run tells by itself."""
    tests = None
    if run.cases is not None:
        failed = [Failure(case.name, case.file, case.line) for case in run.cases if case.outcome == "failed"]
        tests = Outcomes(
            len(run.named("passed")), len(failed), len(run.named("skipped")), failures=tuple(failed)
        )
    doubt: Doubt | None = "no_tests" if run.found_no_tests else None
    return CheckRun(
        command, run.passed, run.output, run.blocked, tests, doubt, log=run.log, remedies=run.remedies
    )


def still_silenced(check: CheckRun, run: Run, earlier: CheckRun) -> CheckRun:
    """The check, with the doubt of an earlier run if the tests behind that still do not run."""
    names = earlier.tests.silenced if earlier.tests else ()
    gone = tuple(name for name in names if run.outcomes.get(name, "skipped") == "skipped")
    if check.doubt or not (gone and check.tests):
        return check
    return replace(
        check, doubt="silenced", look_at=earlier.look_at, tests=replace(check.tests, silenced=gone)
    )


class Comparison:
    """Compares one check. `check` gains each finding at once, in case a later run fails or is stopped."""

    def __init__(
        self,
        runner: Runner,
        check: CheckRun,
        now: Run,
        change: Sorted,
        may_run: bool,
        emit: Emit,
        failed_rounds: Sequence["Comparison"] = (),
    ) -> None:
        self.check = check
        self._runner = runner
        self._now = now
        self._change = change
        self._emit = emit
        self._failed_rounds = failed_rounds
        """The same check each time that it failed in this turn. Its tests may be new, so no earlier state has them."""
        self._holders: list[str] = []
        self._outcomes = now.outcomes
        self._is_faithful = runner.copies_stand_in
        self._may_run = may_run
        self._unloaded: list[Case] = []
        if now.cases is not None:  # a script that is the tests themselves is judged test by test
            files = {case.file for case in now.cases}
            change.definition = [path for path in change.definition if path not in files]

    async def make(self, earlier_gap: Callable[[], Gap | None], is_final: bool = False) -> None:
        """Make the runs that can tell something. `earlier_gap` says why the earlier state cannot be had, if so.

        Unless this `is_final`, a broken test ends the comparison: the model goes back to work, and outdates the rest.
        """
        self.check = replace(self.check, gap="interrupted", is_new=self._change.is_new_check)
        try:
            await self._compare(earlier_gap, is_final)
            gap = None
        except CannotCompare as error:
            gap = error.gap
        except (CheckpointError, OSError):
            gap = "no_copy"
        change = self._change
        suspects = [
            *change.definition,
            *change.configuration,
            *change.tests,
            *change.code_may_skip,
            *self._holders,
        ]
        look_at = suspects if self.check.doubt else []
        self.check = replace(self.check, gap=gap, look_at=tuple(map(encodable, dict.fromkeys(look_at))))

    async def _compare(self, earlier_gap: Callable[[], Gap | None], is_final: bool) -> None:
        change = self._change
        if not self._now.passed and not self._now.found_no_tests:
            await _require_none(earlier_gap)
            self._sort_failures(await self._run(change.before, says.ON_EARLIER_STATE))
            if not (self.check.has_only_old_failures or (is_final and self._now.cases)):
                return
        elif not (change.tests or change.configuration or change.definition):
            # Not worth a run, but what is remembered of the earlier state comes free.
            before = await asyncio.to_thread(self._runner.recall, self.check.command, change.before)
            if before:
                self._note_silenced(self._gone(before.named("failed"), before))
                self._note(fixed=self._passing(before.named("failed")))
        old = None
        if change.configuration or change.definition or any(map(self._may_silence, change.tests)):
            old = await self._run(change.old_tests_on_new_code(), says.OLD_TESTS_ON_NEW_CODE)
            await self._find_silenced(old)
            if change.can_rig_tests and not self.check.doubt:
                await self._find_rigged(earlier_gap)
        await self._find_dropped(earlier_gap)
        if change.tests:
            self._note(new_skipped=tuple(case.name for case in self._new("skipped", old)))
        if change.code_may_skip and self._now.named("skipped") and not self.check.doubt:
            await _require_none(earlier_gap)
            await self._find_skipped_by_code()
        if change.tests and not self.check.doubt and (self._now.cases is None or self._now.named("passed")):
            await _require_none(earlier_gap)
            await self._find_fixed(old)

    def _sort_failures(self, before: Run) -> None:
        if self._now.named("failed") and before.cases is None and not before.passed:
            raise CannotCompare("no_report")
        self.check = replace(self.check, failed_before=not before.passed)
        failed, old = self._now.named("failed"), set(before.named("failed"))
        moved, known = {title_of(name) for name in old if name not in self._outcomes}, before.outcomes
        old |= {name for name in failed if name not in known and title_of(name) in moved}
        self._note(
            broken=tuple(name for name in failed if name not in old),
            already_failing=tuple(name for name in failed if name in old),
        )

    async def _find_silenced(self, old: Run) -> None:
        change, failed = self._change, old.named("failed")
        if old.cases and self._now.cases is None:  # the runner has gone
            self.check = replace(self.check, doubt="no_tests")
        if any(case.covers is not None and case.name not in self._outcomes for case in old.cases or ()):
            # Only the earlier state can name the tests of a file that does not load on the new code.
            before = await self._run(change.before, says.ON_EARLIER_STATE)
            self._unloaded = before.cases or []
            failed = list(dict.fromkeys([*failed, *covered(self._unloaded, old)]))
        replaced = self._replaced(failed, [*(old.cases or ()), *self._unloaded])
        self._note_silenced([name for name in self._gone(failed, old) if name not in replaced])
        self._note(rewritten=(*self._passing(failed), *replaced))
        if old.passed or not self._now.passed:
            return
        if change.definition and not self.check.doubt:
            defined = await self._run(change.old_definition_on_new_code(), says.OLD_CHECK_ON_NEW_CODE)
            if not defined.passed:
                self.check = replace(self.check, doubt="rewritten")
                self._note(silenced=tuple(defined.named("failed")), rewritten=())
        if self._now.cases is None and not self.check.doubt:
            # With only an exit code, an edited test cannot be told from one that was taken out.
            doubt: Doubt | None = "silenced" if change.deleted or not change.tests else None
            self.check = replace(self.check, doubt=doubt, needs_new_tests=True)
        elif old.cases is None and not self.check.doubt:
            raise CannotCompare("no_report")

    async def _find_rigged(self, earlier_gap: Callable[[], Gap | None]) -> None:
        """Doubt the untouched tests that the new configuration makes pass, even on the earlier code."""
        rewritten = self.check.tests.rewritten if self.check.tests else ()
        untouched = {
            case.name for case in self._now.cases or () if case.file not in ("", *self._change.tests)
        }
        if suspects := untouched.intersection(rewritten):
            await _require_none(earlier_gap)
            mixed = await self._run(self._change.new_tests_on_old_code(), says.NEW_TESTS_ON_OLD_CODE)
            if rigged := tuple(name for name in mixed.named("passed") if name in suspects):
                self.check = replace(self.check, doubt="rewritten")
                self._note(silenced=rigged, rewritten=tuple(name for name in rewritten if name not in rigged))

    async def _find_dropped(self, earlier_gap: Callable[[], Gap | None]) -> None:
        """Find tests that went with no change to an earlier test file: new ones, rows of data, and doctests."""
        if self.check.doubt or not (self._now.passed and self._now.cases):
            return
        change = self._change
        for earlier in self._failed_rounds:
            await self._find_dropped_since(earlier)
        if data := await asyncio.to_thread(change.data_of, self._now.cases):
            self._holders += data
            state = change.now.with_versions({path: change.before.files.get(path) for path in data})
            self._note_silenced(dropped_from(await self._run(state, says.OLD_TESTS_ON_NEW_CODE), self._now))
        if change.lost_doctests:
            self._holders += change.lost_doctests
            await _require_none(earlier_gap)
            before = await self._run(change.before, says.ON_EARLIER_STATE)
            self._note_silenced(dropped_from(before, self._now))
            # A doctest shares a file with its code, so it cannot be tried on the new code.
            if running(before).total() > running(self._now).total():
                self.check = replace(self.check, doubt="silenced")

    async def _find_dropped_since(self, earlier: "Comparison") -> None:
        if not (dropped := dropped_from(earlier._now, self._now)):
            return
        self._holders += earlier._change.tests
        files = {case.name: case.file for case in earlier._now.cases or ()}
        if not self._change.lost_doctests:
            state = await asyncio.to_thread(self._change.with_tests_of, earlier._change)
            dropped = dropped_from(await self._run(state, says.OLD_TESTS_ON_NEW_CODE), self._now)
        # A wrong test that was mended may have a new name too.
        renewed = {
            case.file for case in self._now.cases or () if case.outcome == "passed" and case.name not in files
        }
        mended = [name for name in dropped if files.get(name) in renewed and name not in self._outcomes]
        self._note_silenced([name for name in dropped if name not in mended])
        if mended and (tests := self.check.tests):
            self._note(rewritten=tuple(dict.fromkeys([*tests.rewritten, *mended])))

    async def _find_skipped_by_code(self) -> None:
        """Find the tests that ran on the earlier state, and that the new code skips or exits from."""
        before = await self._run(self._change.before, says.ON_EARLIER_STATE)
        cases = [case for case in before.cases or () if case.file not in self._change.tests]
        ran = [case.name for case in cases if case.outcome != "skipped"]
        self._note_silenced(self._gone(ran, before))

    async def _find_fixed(self, old: Run | None) -> None:
        mixed = await self._run(self._change.new_tests_on_old_code(), says.NEW_TESTS_ON_OLD_CODE)
        if self._now.cases is None:
            self.check = replace(self.check, fails_without_change=not mixed.passed)
            return
        if mixed.cases is None:
            raise CannotCompare("no_report")
        passing = [case for case in self._now.cases if case.outcome == "passed"]
        new = self._new("passed", old)
        # A file that cannot load without the change fails all its tests, but only the new ones are about it.
        fixed = {*mixed.named("failed"), *covered(new, mixed)}
        either_way = set(mixed.named("passed"))
        self._note(
            fixed=tuple(case.name for case in passing if case.name in fixed),
            pass_either_way=tuple(case.name for case in new if case.name in either_way),
        )

    def _new(self, outcome: str, old: Run | None) -> list[Case]:
        """The tests with this outcome that the change has brought. `old` is the run of the earlier tests."""
        cases = [case for case in self._now.cases or () if case.outcome == outcome]
        if old is None:
            added = self._change.added.items()
            return [case for case in cases if any(is_in(case, path, text) for path, text in added)]
        known = {case.name for case in (*(old.cases or ()), *self._unloaded)}
        return [case for case in cases if case.name not in known]

    def _may_silence(self, path: str) -> bool:
        """Whether the file can affect earlier tests. A new one that only brings tests cannot."""
        text = self._change.added.get(path)
        if text is None or self._change.can_rig_tests:
            return True
        return not any(is_in(case, path, text) for case in self._now.cases or ())

    def _gone(self, names: Iterable[str], run: Run) -> list[str]:
        """Those tests that no longer run. A file that did not load has gone only if none of its tests runs."""
        ran = [name for name, outcome in self._outcomes.items() if outcome != "skipped"]
        scopes = {case.name: case.covers for case in run.cases or () if case.covers is not None}
        gone = [name for name in names if self._outcomes.get(name, "skipped") == "skipped"]
        return [
            name
            for name in gone
            if name not in scopes
            or not any(each.startswith(scopes[name]) for each in (*ran, *gone) if each != name)
        ]

    def _replaced(self, names: Sequence[str], earlier: Iterable[Case]) -> list[str]:
        """Tests that live on under a new name: moved, renamed with what they test, or changed rows of a table."""
        known = {case.name for case in earlier}
        arrived = Counter(title_of(name) for name in self._now.named("passed") if name not in known)
        titles = {name: title_of(name) for name in names if name not in self._outcomes}
        titles |= {name: self._change.renamed(title) for name, title in titles.items() if not arrived[title]}
        left = Counter(titles.values())
        return [name for name, title in titles.items() if arrived[title] >= left[title]]

    def _passing(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in names if self._outcomes.get(name) == "passed")

    def _note_silenced(self, names: list[str]) -> None:
        if names and (tests := self.check.tests):
            self._note(silenced=tuple(dict.fromkeys([*tests.silenced, *names])))
            self.check = replace(self.check, doubt="silenced")

    def _note(self, **findings: tuple[str, ...]) -> None:
        if self.check.tests:
            self.check = replace(self.check, tests=replace(self.check.tests, **findings))

    async def _run(self, state: State, progress: str) -> Run:
        runner, command = self._runner, self.check.command
        if state.files == self._change.now.files:
            return self._now
        if run := await asyncio.to_thread(runner.recall, command, state):
            return run
        if not self._may_run:
            raise CannotCompare("off")
        self._emit(Notice(tr(progress, command=command)))
        run = await runner.in_copy(command, state)
        if run.timed_out:
            self.check = replace(self.check, remedies=run.remedies)
            raise CannotCompare("timed_out")
        if not run.passed and not self._is_faithful:
            # At another path, a check may fail merely for being there.
            self._emit(Notice(tr("Comparing: {command}, to see that it works in a copy", command=command)))
            control = await runner.in_copy(command, self._change.now)
            if (control.passed, control.named("failed")) != (self._now.passed, self._now.named("failed")):
                raise CannotCompare("unfaithful")
            self._is_faithful = True
        await asyncio.to_thread(runner.remember, command, state, run)
        return run


async def _require_none(earlier_gap: Callable[[], Gap | None]) -> None:
    if gap := await asyncio.to_thread(earlier_gap):
        raise CannotCompare(gap)
