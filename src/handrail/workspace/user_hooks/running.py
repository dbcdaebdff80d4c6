"""Running the hooks of one event."""

import asyncio
import contextlib
import shlex
import tempfile
from collections.abc import Callable, Sequence
from typing import IO, Any

import msgspec

from handrail.core.access import Grant
from handrail.core.decoding import decode_lines
from handrail.core.errors import Denied, ToolError
from handrail.core.events import Notice
from handrail.core.language import tr
from handrail.core.text import clip_middle, encodable
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.project.journals import Journals
from handrail.safety.places import resolved, users_helpers
from handrail.safety.rules import Rules
from handrail.safety.secrets import redactor_for
from handrail.settings.foreign.hooks import HookCommand
from handrail.settings.project import Choices
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.recorder import Recorder
from handrail.workspace.jobs.job import Job
from handrail.workspace.user_hooks.outcome import BLOCKS, Outcome, is_answer, is_garbled
from handrail.workspace.workspace import Workspace

MODES = {"read-only": "plan", "ask": "default", "auto": "acceptEdits", "full": "bypassPermissions"}
MAX_OUTPUT_BYTES = 5_000_000


class Runner:
    """Runs hooks one at a time, so that a linter sees what the formatter before it left."""

    def __init__(
        self, settings: Settings, workspace: Workspace, recorder: Recorder, conversation: Callable[[], str]
    ) -> None:
        self.turn: Turn | None = None
        """The conversation's running turn, to which the changes of a sub-agent's hooks belong too."""
        self.stop: str | None = None
        """Why a hook wants that turn to end."""
        self.notes: list[str] = []
        """What hooks have for the model, until its next step."""
        self.gate = workspace.gate
        self.root = settings.workdir
        self.is_attempt = settings.is_attempt
        self.recorder = recorder
        self._settings = settings
        self._workspace = workspace
        self._conversation = conversation
        self._one_at_a_time = asyncio.Lock()
        self._approved: set[str] = set()
        self._reported: set[str] = set()

    def matching(
        self, event: str, names: Sequence[str] = (), invocation: Invocation | None = None
    ) -> list[HookCommand]:
        """The event's hooks whose matcher fits one of `names`. A command that is listed twice counts once."""
        found: dict[str, HookCommand] = {}
        for hook in self._settings.hook_commands:
            if hook.event == event and hook.matches(*names) and self._applies(hook, invocation):
                found.setdefault(hook.command, hook)
        return list(found.values())

    async def run(self, hooks: Sequence[HookCommand], **fields: Any) -> Outcome:
        """Give each hook these fields, besides those that every event has."""
        outcome = Outcome()
        if not hooks:
            return outcome
        async with self._one_at_a_time, contextlib.AsyncExitStack() as stack:
            may_write = self.gate.mode != "read-only" or any(hook.is_unsandboxed for hook in hooks)
            if may_write and self.turn and not self.turn.is_delegated:
                await stack.enter_async_context(self.recorder.writing(self.turn))
            for hook in hooks:
                try:
                    await self._run(hook, fields, outcome)
                except (ToolError, OSError) as error:
                    self._report(hook, f"{error} {self._way_out(hook) if isinstance(error, Denied) else ''}")
                if outcome.updated_input and "tool_input" in fields:
                    fields["tool_input"] = fields["tool_input"] | outcome.updated_input
        for message in outcome.messages:
            self.tell(Notice(message))
        if outcome.stop is not None:
            self.stop = outcome.stop
        return outcome

    def tell(self, notice: Notice) -> None:
        if self.turn:
            self.turn.emit(notice)

    def _applies(self, hook: HookCommand, invocation: Invocation | None) -> bool:
        if not hook.condition:
            return True
        return bool(invocation and self.gate.naming_rule(Rules(hook.condition, self._settings), invocation))

    async def _run(self, hook: HookCommand, fields: dict[str, Any], outcome: Outcome) -> None:
        grant = await self._grant(hook)
        # No job may reach the files of a hook that runs outside the sandbox.
        folder = (
            self._workspace.boundary.scratch if grant.sandboxed else private_dir(self._settings.project_dir)
        )
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(tempfile.NamedTemporaryFile(dir=folder)) for _ in range(3)]
            files[0].write(self._input(hook.event, fields))
            files[0].flush()
            root, *streams = (shlex.quote(str(path)) for path in (self.root, *(file.name for file in files)))
            head = "export CLAUDE_PROJECT_DIR={}; exec <{} >{} 2>{}".format(root, *streams)
            job = await self._workspace.jobs.run(
                f"{head}; {hook.command}", self.root, grant, hook.seconds, may_stay=False
            )
            stdout, stderr = (self._text(hook, file) for file in files[1:])
        is_blocked = self._report_blocked(hook, job, stderr)
        if job.timed_out:
            self._report(hook, tr("It did not end in {seconds:g} s.", seconds=hook.seconds))
            return
        if (code := job.shell_code or 0) not in (0, BLOCKS) and not is_blocked:
            said = clip_middle((stderr or job.output.everything()).strip(), 500)
            problem = tr("It ended with exit code {code}. {output}", code=code, output=said)
            # No hook has a terminal, so leaving the sandbox would not give it one.
            may_be_sandbox = job.policy and "/dev/tty" not in said
            self._report(hook, f"{problem}\n{self._way_out(hook)}" if may_be_sandbox else problem)
        if not hook.is_heard:
            return
        outcome.add(hook.event, code, stdout, stderr)
        if code == 0 and is_garbled(hook.event, stdout):
            self._report(hook, tr("Its answer is not valid JSON."))

    async def _grant(self, hook: HookCommand) -> Grant:
        if hook.is_unsandboxed:
            return Grant(sandboxed=False, passes_rules=True, as_user=True)
        if hook.command not in self._approved:
            await self.gate.require_for_check(self.turn or Turn(), hook.command)
            if self.gate.mode != "full":
                self._approved.add(hook.command)
        named = users_helpers(hook.command, self._settings.user_home, anywhere=not hook.is_projects)
        # In a writable folder, the model could put a link to anywhere in a helper's place.
        can_write = self._workspace.boundary.can_write
        helpers = tuple(path for path in named if not any(map(can_write, resolved(path.parents))))
        return msgspec.structs.replace(self.gate.standing_grant(), helpers=helpers)

    def _report_blocked(self, hook: HookCommand, job: Job, stderr: str) -> bool:
        """Tell the user what the sandbox kept from a hook, whatever its exit code. Returns whether it did."""
        kept = self._workspace.jobs.notes.kept_from(job, stderr)
        if kept:
            text = tr(
                "The sandbox kept the {event} hook `{command}` from {names}.",
                event=hook.event,
                command=hook.title,
                names=encodable(", ".join(kept)),
            )
            self._warn(f"{text} {self._way_out(hook)}")
        return bool(kept)

    def _way_out(self, hook: HookCommand) -> str:
        if hook.is_projects:
            return tr("A project's hooks always run in the sandbox.")
        return tr(
            'If it must run outside the sandbox, set "unsandboxed" to true beside its command in {source}.',
            source=hook.source,
        )

    def _input(self, event: str, fields: dict[str, Any]) -> bytes:
        id = self._conversation()
        common = {
            "session_id": id,
            "transcript_path": encodable(str(Journals(self._settings.project_dir).path(id))),
            "cwd": encodable(str(self.root)),
            "hook_event_name": event,
            "permission_mode": MODES[self.gate.mode],
        }
        return msgspec.json.encode(common | fields) + b"\n"

    def _text(self, hook: HookCommand, file: IO[bytes]) -> str:
        output = file.read(MAX_OUTPUT_BYTES)
        if not is_answer(output):  # a mask would break it, and lose a refusal
            output = self._workspace.jobs.masked(hook.command, output)
        return decode_lines(output, self._settings.encodings).text

    def _report(self, hook: HookCommand, problem: str) -> None:
        text = tr(
            "The {event} hook `{command}` failed, and the work goes on. {problem}",
            event=hook.event,
            command=hook.title,
            problem=problem.strip(),
        )
        self._warn(text)

    def _warn(self, text: str) -> None:
        if text in self._reported:
            return
        self._reported.add(text)
        if self.turn:
            self.turn.emit(Notice(text, "warning"))
            return
        # At SessionEnd no shell is listening any more.
        (redact := redactor_for(self._settings)).refresh()
        with contextlib.suppress(OSError), Choices.editing(self._settings.project_dir) as choices:
            choices.late_warnings = list(dict.fromkeys([*choices.late_warnings, redact(text)]))
