"""The project's checks, run by the harness: "done" means that they passed on the files as they are."""

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from handrail.core.approval import Question
from handrail.core.decoding import decode
from handrail.core.errors import TurnStopped
from handrail.core.events import CheckRun, Event, Notice, TurnResult
from handrail.core.hooks import Hook
from handrail.core.text import clip_middle
from handrail.core.turn import Turn
from handrail.safety.gate import Gate
from handrail.settings.project import Choices
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.recorder import Recorder
from handrail.workspace.jobs.table import Jobs

ROUNDS = 3
ADVICE = "Fix the cause. If a failure has nothing to do with your change, leave it alone and say so."
LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}


class Checks(Hook):
    def __init__(self, settings: Settings, recorder: Recorder, jobs: Jobs, gate: Gate) -> None:
        self._settings = settings
        self._recorder = recorder
        self._jobs = jobs
        self._gate = gate
        self._rounds = 0
        self._runs: list[CheckRun] = []
        self._suggested = ""
        self._checked: object = None
        self._is_owed = False
        """An earlier turn's changes have not passed, so this turn is checked even if it changes nothing."""

    def observe(self, event: Event) -> None:
        if isinstance(event, TurnResult) and event.checks:
            is_insisted = bool(event.changes) or self._settings.origins.get("check") == "options"
            self._is_owed = is_insisted and not all(check.passed for check in event.checks)
        elif isinstance(event, TurnResult):
            self._is_owed |= bool(event.changes) and event.status != "done"

    def restore(self, events: Sequence[Event]) -> None:
        self._is_owed = False
        for event in events:
            self.observe(event)

    async def begin(self, turn: Turn) -> None:
        self._rounds, self._checked = 0, None

    async def before_finish(self, turn: Turn) -> str | None:
        files = await self._recorder.fingerprint()
        if files is None and not (self._runs or (self._is_owed and self._gate.mode != "read-only")):
            return None
        is_new = files != self._checked
        if is_new or not self._runs:
            self._runs = await self._run_all(await self._commands(turn), turn)
        if not (failed := [check for check in self._runs if not check.passed]):
            return None
        self._rounds += 1
        if self._rounds > ROUNDS or not is_new:
            raise TurnStopped("checks_failed", " ".join(map(_verdict, failed)))
        return "\n\n".join([*(f"{_verdict(check)}\n{check.output}" for check in failed), ADVICE])

    async def end(self, turn: Turn, result: TurnResult) -> TurnResult:
        runs, suggested = self._runs, self._suggested
        self._runs, self._suggested = [], ""
        if runs and await self._recorder.fingerprint() != self._checked:
            runs = []  # they ran on files that have changed since
        return replace(result, checks=tuple(runs), suggested_check=suggested)

    async def _run_all(self, commands: Sequence[str], turn: Turn) -> list[CheckRun]:
        """A check that changes files, as a formatter does, voids those before it, so they run again."""
        checks: list[CheckRun] = []
        stale = 0
        for command in commands:
            before = await self._recorder.fingerprint()
            checks.append(await self._run(command, turn))
            if await self._recorder.fingerprint() != before:
                stale = len(checks) - 1
        checks[:stale] = [await self._run(command, turn) for command in commands[:stale]]
        self._checked = await self._recorder.fingerprint()
        return checks

    async def _run(self, command: str, turn: Turn) -> CheckRun:
        turn.emit(Notice(f"Checking: {command}"))
        async with self._recorder.writing(turn):
            grant, seconds = self._gate.standing_grant(), self._settings.check_timeout
            job = await self._jobs.run(command, self._settings.workdir, grant, seconds, may_stay=False)
        output, passed = clip_middle(job.output.everything(), 8000), job.exit_code == 0 and not job.timed_out
        if job.timed_out:
            output += f"\n[Stopped after {seconds:g} s (--check-timeout).]"
        check = CheckRun(command, passed, output, "" if passed else self._jobs.blocked_by(output, grant))
        turn.emit(check)
        return check

    async def _commands(self, turn: Turn) -> Sequence[str]:
        settings = self._settings
        if settings.check:
            named = (
                find_check(settings.workdir) if command == "auto" else command for command in settings.check
            )
            if not (commands := list(dict.fromkeys(filter(None, named)))):
                turn.emit(Notice("No check was found in this project. Name one with --check.", "warning"))
            return commands
        choices = Choices.load(settings.project_dir)
        if choices.check is None and (found := find_check(settings.workdir)):
            offer = "Run it after every change in this project? You are asked only once."
            answer = await turn.ask(Question("Use this check", offer, found, "command"))
            if not answer.by_user:
                self._suggested = found
                return []
            with Choices.editing(settings.project_dir) as choices:
                choices.check = found if answer.allowed else ""
        return [choices.check] if choices.check else []


def _verdict(check: CheckRun) -> str:
    if check.blocked:
        return f"The check `{check.command}` was blocked by the sandbox; {check.blocked} would allow it."
    return f"The check `{check.command}` failed."


def find_check(root: Path) -> str:
    """The project's obvious check, if it has one."""

    def text(name: str) -> str:
        path = root / name
        return decode(path.read_bytes()).text if path.is_file() else ""

    with contextlib.suppress(ValueError, AttributeError, TypeError):
        scripts = json.loads(text("package.json")).get("scripts", {})
        runner = next((name for lock, name in LOCK_FILES.items() if (root / lock).exists()), "npm")
        for name in ("test", "check", "typecheck", "build"):
            if name in scripts and "no test specified" not in scripts[name]:
                return f"{runner} run {name}"
    configured = any(
        "pytest" in text(name) for name in ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini")
    )
    if configured or any(
        any(root.glob(pattern)) for pattern in ("test_*.py", "test*/test_*.py", "test*/*/test_*.py")
    ):
        return "pytest -q"
    for name, command in (("Cargo.toml", "cargo test"), ("go.mod", "go test ./...")):
        if (root / name).exists():
            return command
    target = re.search(r"^(test|check)\s*:", text("Makefile") or text("makefile"), re.MULTILINE)
    return f"make {target[1]}" if target else ""
