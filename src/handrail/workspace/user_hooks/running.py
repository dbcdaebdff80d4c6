"""Running the hooks of one event."""

import asyncio
import contextlib
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Sequence
from typing import IO, Any

import msgspec

from handrail.core.access import Grant
from handrail.core.decoding import decode_lines
from handrail.core.errors import ToolError
from handrail.core.events import Notice
from handrail.core.language import tr
from handrail.core.text import clip_middle, encodable
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.project.journals import Journals
from handrail.safety.places import real, users_helpers, within
from handrail.safety.rules import Rules
from handrail.settings.foreign.hooks import HookCommand
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.recorder import Recorder
from handrail.workspace.user_hooks.outcome import BLOCKS, Outcome, is_garbled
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
            may_write = self.gate.mode != "read-only" or any(map(self._runs_outside, hooks))
            if may_write and self.turn and not self.turn.is_delegated:
                await stack.enter_async_context(self.recorder.writing(self.turn))
            for hook in hooks:
                try:
                    await self._run(hook, fields, outcome)
                except (ToolError, OSError) as error:
                    self._report(hook, str(error))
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
            stdout, stderr = map(self._text, files[1:])
        if job.timed_out:
            self._report(hook, tr("It did not end in {seconds:g} s.", seconds=hook.seconds))
            return
        if (code := job.shell_code or 0) not in (0, BLOCKS):
            said = clip_middle((stderr or job.output.everything()).strip(), 500)
            self._report(hook, tr("It ended with exit code {code}. {output}", code=code, output=said))
        if not hook.is_heard:
            return
        outcome.add(hook.event, code, stdout, stderr)
        if code == 0 and is_garbled(hook.event, stdout):
            self._report(hook, tr("Its answer is not valid JSON."))

    async def _grant(self, hook: HookCommand) -> Grant:
        if self._runs_outside(hook):
            return Grant(sandboxed=False, as_user=True)
        if hook.command not in self._approved:
            await self.gate.require_for_check(self.turn or Turn(), hook.command)
            if self.gate.mode != "full":
                self._approved.add(hook.command)
        helpers = users_helpers(hook.command, self._settings.user_home)
        return msgspec.structs.replace(self.gate.standing_grant(), reads=helpers)

    def _runs_outside(self, hook: HookCommand) -> bool:
        return not (hook.is_projects or self._names_the_project(hook.command))

    def _names_the_project(self, command: str) -> bool:
        """Whether a hook of the user's own names a file that the model could have edited."""
        if re.search(r"CLAUDE_PROJECT_DIR|\$\{?PWD", command):
            return True
        command = re.sub(r"~(?=/)|\$HOME|\$\{HOME\}", lambda _: str(self._settings.user_home), command)
        paths = (real(self.root / word) for word in re.findall(r"""[^\s\0;&|<>()'"=]+""", command))
        return any(os.path.isfile(path) and within(path, self._workspace.boundary.writable) for path in paths)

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

    def _text(self, file: IO[bytes]) -> str:
        return decode_lines(file.read(MAX_OUTPUT_BYTES), self._settings.encodings).text

    def _report(self, hook: HookCommand, problem: str) -> None:
        text = tr(
            "The {event} hook `{command}` failed, and the work goes on. {problem}",
            event=hook.event,
            command=" ".join(hook.command.split())[:100],
            problem=problem.strip(),
        )
        if text not in self._reported:
            self._reported.add(text)
            self.tell(Notice(text, "warning"))
