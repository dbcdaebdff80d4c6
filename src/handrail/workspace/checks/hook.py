"""When the checks run, and what follows: "done" means that they passed on the files as they are, unsilenced."""

import asyncio
import time
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from handrail.core.approval import Question
from handrail.core.errors import Denied, TurnStopped
from handrail.core.events import CheckRun, Event, Notice, TurnResult, TurnStarted
from handrail.core.hooks import Hook
from handrail.core.language import tr
from handrail.core.messages import ToolResult
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.safety.gate import Gate
from handrail.settings.project import Choices
from handrail.settings.table import Settings
from handrail.text import checks as says
from handrail.workspace.checkpoints.git import CheckpointError
from handrail.workspace.checkpoints.recorder import Recorder, may_write
from handrail.workspace.checks.feedback import objection
from handrail.workspace.checks.finding import find_check, named_checks
from handrail.workspace.checks.watch import Watch
from handrail.workspace.workspace import Workspace

if TYPE_CHECKING:
    from handrail.workspace.checks.comparing import Comparison
    from handrail.workspace.checks.running import Run, Runner

ROUNDS = 3
TRIES_BESIDE_JOBS = 2


class Checks(Hook):
    def __init__(self, settings: Settings, workspace: Workspace, recorder: Recorder) -> None:
        self._settings = settings
        self._workspace = workspace
        self._recorder = recorder
        self._is_owed = False
        """An earlier turn's changes have not passed, so this turn is checked even if it changes nothing."""
        self._unmended: set[str] = set()
        """The tests that earlier turns of this conversation broke. They are never old failures."""
        self._doubted: dict[str, CheckRun] = {}
        """The checks that left the last change unproven."""
        self._turn_id = self._doubted_turn = ""
        self._reset()

    @cached_property
    def _runner(self) -> "Runner":
        from handrail.workspace.checks.running import Runner

        return Runner(self._settings, self._workspace)

    def use(self, settings: Settings) -> None:
        """Take the checks and their time limit from these settings, from the next turn on."""
        self._settings = settings
        vars(self).pop("_runner", None)

    def _reset(self) -> None:
        self._watch = Watch(self._settings, self._recorder, self._workspace.jobs)
        self._checks: list[CheckRun] = []
        self._found = self._suggested = ""
        self._failed_rounds: list[Comparison] = []
        self._approved: list[str] = []
        self._rounds = 0
        self._has_doubted = self._tried_to_write = False

    def observe(self, event: Event) -> None:
        if isinstance(event, TurnStarted):
            self._turn_id = event.id
        elif isinstance(event, TurnResult) and event.changes:
            self._doubted = {check.command: check for check in event.checks if check.doubt}
            self._doubted_turn = self._turn_id
        if isinstance(event, TurnResult) and event.checks:
            tests = [check.tests for check in event.checks if check.tests]
            self._unmended &= {name for each in tests for name in each.already_failing}
            self._unmended |= {name for each in tests for name in each.broken}
            is_insisted = bool(event.changes) or self._settings.origins.get("check") == "options"
            self._is_owed = is_insisted and any(map(self._must_be_mended, event.checks))
        elif isinstance(event, TurnResult):
            self._is_owed |= bool(event.changes) and event.status != "done"

    def restore(self, events: Sequence[Event]) -> None:
        self._is_owed, self._unmended, self._doubted = False, set(), {}
        for event in events:
            self.observe(event)

    async def begin(self, turn: Turn) -> None:
        self._reset()
        if not self._settings.check or "auto" in self._settings.check:
            self._found = find_check(self._settings.workdir)  # now, so that the turn cannot choose its own

    async def after_call(self, invocation: Invocation, result: ToolResult) -> ToolResult:
        if may_write(invocation):
            self._tried_to_write = True
            self._watch.note_call(may_have_written=not result.denied)
        return result

    async def before_finish(self, turn: Turn) -> str | None:
        is_required = self._settings.check_is_required and not self._workspace.gate.is_only_looking
        is_new = await self._watch.has_changed() or (is_required and not self._checks)
        is_owed = self._is_owed and not self._checks and self._workspace.gate.mode != "read-only"
        if (is_new or is_owed) and (commands := await self._commands(turn)):
            await self._check(commands, turn)
        to_mend = [check for check in self._checks if self._must_be_mended(check) and self._rounds < ROUNDS]
        doubted = [check for check in self._checks if check.doubt and not self._has_doubted]
        if is_new and (to_mend or doubted):
            self._rounds += bool(to_mend)
            self._has_doubted |= bool(doubted)
            return objection(to_mend, doubted)
        if any(check.is_failure for check in self._checks):
            raise TurnStopped("checks_failed", says.verdict(self._checks))
        if any(check.doubt for check in self._checks):
            raise TurnStopped("unproven", says.verdict(self._checks))
        return None

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        checks, suggested, tried = self._checks, self._suggested, self._tried_to_write
        has_changed = bool(checks) and await self._watch.has_changed()
        if has_changed and result.status in ("done", "unproven", "checks_failed"):
            checks = list(map(_voided, checks))
            result = replace(result, status="checks_failed", error=says.verdict(checks))
        elif has_changed:
            checks = []  # the model had gone back to work when the turn stopped
        changed_nothing = tried and await self._watch.changed_nothing()
        self._reset()
        return replace(
            result, checks=tuple(checks), suggested_check=suggested, changed_nothing=changed_nothing
        )

    def _must_be_mended(self, check: CheckRun) -> bool:
        if check.tests and check.has_only_old_failures and not self._settings.check_is_required:
            return not self._unmended.isdisjoint(check.tests.already_failing)
        return check.is_failure

    async def _check(self, commands: Sequence[str], turn: Turn) -> None:
        from handrail.workspace.checks.comparing import as_check, still_silenced

        self._checks = []
        unasked = [command for command in commands if self._tried_to_write and command not in self._approved]
        if refused := await refusals(self._workspace.gate, unasked, turn):
            async with self._watch.checking():
                self._checks = refused
            raise TurnStopped("checks_failed", says.verdict(refused))
        self._approved += unasked
        for _ in range(TRIES_BESIDE_JOBS):
            async with self._watch.checking():
                runs = await self._run_all(commands, turn)
            if not self._watch.was_disturbed:
                break
        self._checks = [as_check(command, run) for command, run in zip(commands, runs, strict=True)]
        # A server seldom writes for ever, so beside one it is the check itself that changes a file at every run.
        is_void = self._watch.was_disturbed and not all(job.urls for job in self._workspace.jobs.running())
        for index, run in enumerate(runs):
            if is_void:
                self._checks[index] = _voided(self._checks[index])
            elif run.named("failed") or not (run.timed_out or run.blocked):
                await self._compare(index, run, turn)
            if (earlier := self._doubted.get(commands[index])) and await self._is_as_doubted():
                self._checks[index] = still_silenced(self._checks[index], run, earlier)
            turn.emit(self._checks[index])

    async def _is_as_doubted(self) -> bool:
        return self._recorder.stands(self._doubted_turn) and await self._watch.changed_nothing()

    async def _run_all(self, commands: Sequence[str], turn: Turn) -> list["Run"]:
        """Run the checks in order. If one changes files, as a formatter does, those before it run again."""
        runs: list[Run] = []
        stale = 0
        for command in commands:
            before = await self._watch.look()
            runs.append(await self._run(command, turn))
            if len(runs) > 1 and await self._watch.differs_from(before):
                stale = len(runs) - 1
        runs[:stale] = [await self._run(command, turn) for command in commands[:stale]]
        return runs

    async def _run(self, command: str, turn: Turn) -> "Run":
        turn.emit(Notice(tr(says.CHECKING, command=command)))
        async with self._recorder.writing(turn):
            started = time.time_ns()
            run = await self._runner.here(command)
        self._watch.note_check(started)
        return run

    async def _compare(self, index: int, run: "Run", turn: Turn) -> None:
        from handrail.workspace.checks.comparing import Comparison
        from handrail.workspace.checks.sorting import Sorted
        from handrail.workspace.copy import State

        check, runner, watch, root = self._checks[index], self._runner, self._watch, self._settings.workdir
        if (files := watch.checked) is None:
            self._checks[index] = replace(check, gap="no_checkpoint")
            return

        def sort() -> Sorted:
            guarded = [*files.before.guarded, *files.after.guarded]
            now = State.of(runner.objects, replace(files.after, guarded=guarded))
            runner.remember(check.command, now, run)
            return Sorted(
                runner.objects, root, now, watch.earlier(files), check.command, watch.made_by_checks
            )

        self._checks[index] = replace(check, gap="interrupted")
        try:
            change = await asyncio.to_thread(sort)
        except (CheckpointError, OSError):
            self._checks[index] = replace(check, gap="no_copy")
            return
        rounds = [each for each in self._failed_rounds if each.check.command == check.command]
        comparison = Comparison(runner, check, run, change, self._settings.compare, turn.emit, rounds)
        if run.named("failed"):
            self._failed_rounds.append(comparison)
        try:
            await comparison.make(watch.earlier_gap)
        finally:
            self._checks[index] = comparison.check

    async def _commands(self, turn: Turn) -> Sequence[str]:
        settings, found = self._settings, self._found
        if settings.check:
            if not (commands := named_checks(settings.check, found)):
                turn.emit(Notice.advising(says.none_found()))
            return commands
        choices = Choices.load(settings.project_dir)
        if choices.check is None and found:
            answer = await turn.ask(Question(tr(says.OFFER_TITLE), tr(says.OFFER), found, "command"))
            if not answer.by_user:
                self._suggested = found
                return []
            with Choices.editing(settings.project_dir) as choices:
                choices.check = found if answer.allowed else ""
        return [choices.check] if choices.check else []


async def refusals(gate: Gate, commands: Sequence[str], turn: Turn) -> list[CheckRun]:
    """Those checks that need approval, having no sandbox, and do not get it."""
    refused = []
    for command in commands:
        try:
            await gate.require_for_check(turn, command)
        except Denied as error:
            refused.append(CheckRun(command, False, str(error), refused=True))
    return refused


def _voided(check: CheckRun) -> CheckRun:
    return CheckRun(check.command, False, voided=True) if check.passed else check
