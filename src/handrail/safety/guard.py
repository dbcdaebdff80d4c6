"""The one place that decides whether a call runs, is asked about, or is denied."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NoReturn
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from handrail.core.approval import Question
from handrail.core.errors import ToolError
from handrail.core.events import Decision
from handrail.core.hooks import Hook
from handrail.core.tools import Effect, Invocation
from handrail.core.turn import Turn
from handrail.safety.boundary import Boundary
from handrail.safety.grant import Grant
from handrail.safety.judge import Concern, Judge
from handrail.safety.rules import Rules
from handrail.safety.sandbox import Sandbox
from handrail.settings.project import Choices
from handrail.settings.table import Mode, Settings

MODES: dict[Mode, str] = {
    "read-only": "nothing can be changed",
    "ask": "edits, and commands that may write, need the user's approval",
    "auto": "edits and sandboxed commands run unasked; the network needs approval",
    "full": "there is no sandbox, and nothing needs approval",
}


class _Action(Struct, frozen=True):
    invocation: Invocation
    detail: str
    kind: Literal["command", "diff", "text"] = "text"


class Guard(Hook):
    """Each method returns if the call may go on, and raises `ToolError` if not."""

    def __init__(self, settings: Settings, boundary: Boundary, sandbox: Sandbox) -> None:
        self.mode: Mode = settings.mode or "auto"
        self._settings = settings
        self._boundary = boundary
        self._sandbox = sandbox
        self._deny = Rules(settings.deny, settings)
        self._allow = Rules([*settings.allow, *Choices.load(settings.project_dir).allow], settings)
        self._judge = Judge(settings, boundary, sandbox, self._allow, self._deny)
        self._told_mode = ""

    async def before_step(self, turn: Turn) -> Sequence[str]:
        told, self._told_mode = self._told_mode, self.mode
        return self.pinned_notes() if told != self.mode else ()

    def pinned_notes(self) -> Sequence[str]:
        return [f"Mode {self.mode}: {MODES[self.mode]}." + " The network is open." * self._settings.network]

    def conceals(self, path: Path) -> bool:
        """Whether a search must leave this file out, since reading it would not go unasked."""
        if self._deny.naming_path("read", path):
            return True
        is_guarded = self.mode != "full" and (
            self._boundary.is_hidden(path) or self._boundary.is_secret(path)
        )
        return is_guarded and not self._allow.naming_path("read", path)

    def hides_name(self, path: Path) -> bool:
        return bool(self._deny.naming_path("read", path)) or (
            self.mode != "full" and self._boundary.is_hidden(path)
        )

    def standing_grant(self) -> Grant:
        """How the user's own checks and set-up run."""
        return Grant(self.mode != "read-only", self._settings.network, self.mode != "full")

    async def read(self, invocation: Invocation, path: Path) -> None:
        action, boundary, concern = _Action(invocation, str(path)), self._boundary, None
        self._obey(action, self._deny.naming_path("read", path))
        if self.mode != "full" and boundary.is_hidden(path):
            self._refuse(action, "mode", "it holds credentials, which the agent never reads")
        if boundary.is_secret(path):
            rule = f"read({path})"
            concern = Concern("it may hold secrets", f"--allow '{rule}'", (rule,))
        elif not boundary.can_read(path):
            folder = path if path.is_dir() else path.parent
            concern = Concern("it is outside the workspace", f"--read-dir {folder}", (f"read({path})",))
        await self._settle(action, concern, self._allow.naming_path("read", path))

    async def reach(self, invocation: Invocation, path: Path) -> None:
        """What must be settled about a file that is to be written, before even its text is looked at."""
        action, boundary = _Action(invocation, str(path)), self._boundary
        self._obey(action, self._deny.naming_path("write", path))
        if self.mode == "read-only":
            self._refuse(action, "mode", "the mode is read-only", "--mode auto")
        if self.mode != "full" and (boundary.is_protected(path) or boundary.is_hidden(path)):
            self._refuse(
                action, "mode", "git hooks and config, credentials and handrail's own files are protected"
            )
        if not boundary.can_write(path):
            concern = Concern("it is outside the workspace", f"--add-dir {path.parent}", (f"write({path})",))
            await self._settle(action, concern, self._allow.naming_path("write", path))
        if boundary.is_secret(path) or self._deny.naming_path("read", path):
            await self.read(invocation, path)

    async def write(self, invocation: Invocation, path: Path, diff: str) -> None:
        concern = (
            Concern("the mode is ask", "--mode auto", (f"write({path})",)) if self.mode == "ask" else None
        )
        await self._settle(_Action(invocation, diff, "diff"), concern, self._allow.naming_path("write", path))

    async def network(self, invocation: Invocation, url: str, *, is_settled: bool = False) -> None:
        action, host = _Action(invocation, url), urlsplit(url).netloc
        self._obey(action, self.forbids(url))
        concern = (
            None
            if self.may_reach(url) or is_settled
            else Concern("it uses the network", "--network", (f"fetch({host})",))
        )
        await self._settle(action, concern, None)

    def may_reach(self, url: str) -> bool:
        host = urlsplit(url).netloc
        by_rule = self.mode != "read-only" and self._allow.naming("fetch", host, url)
        is_open = bool(self.mode == "full" or self._settings.network or by_rule)
        return is_open and not self.forbids(url)

    def forbids(self, url: str) -> str | None:
        parts = urlsplit(url)
        return self._deny.naming("fetch", parts.netloc, parts.hostname or "", url)

    async def command(
        self,
        invocation: Invocation,
        command: str,
        cwd: Path,
        *,
        network: bool = False,
        unsandboxed: bool = False,
    ) -> Grant:
        where = "" if cwd == self._boundary.root else f"# in {cwd}\n"
        action = _Action(invocation, where + command, "command")
        self._obey(action, self._judge.denying(command, cwd, network, unsandboxed))
        if self.mode == "full":
            await self._settle(action, None, None)
            return Grant(sandboxed=False)
        verdict = await asyncio.to_thread(self._judge.verdict, self.mode, command, cwd, network, unsandboxed)
        await self._settle(action, verdict.concern, verdict.rule)
        return verdict.grant

    async def gate(self, invocation: Invocation, effect: Effect) -> None:
        """For tools that only say whether they write, such as the user's own and MCP's."""
        call, concern = invocation.call, None
        action = _Action(invocation, msgspec.json.format(msgspec.json.encode(call.arguments)).decode())
        self._obey(action, self._deny.naming(call.name))
        if effect is Effect.WRITE and self.mode in ("ask", "read-only"):
            concern = Concern(f"the mode is {self.mode}", "--mode auto", (call.name,))
        await self._settle(action, concern, self._allow.naming(call.name))

    async def _settle(self, action: _Action, concern: Concern | None, rule: str | None) -> None:
        invocation, call = action.invocation, action.invocation.call
        if concern is None or self.mode == "full":
            return invocation.emit(Decision(call.id, call.title, True, "mode", self.mode))
        if self.mode == "read-only":
            reason = ", and ".join(dict.fromkeys([concern.reason, "the mode is read-only"]))
            self._refuse(action, "mode", reason, concern.read_only_remedy)
        if rule:
            return invocation.emit(Decision(call.id, call.title, True, "rule", rule))
        always = ", ".join(concern.rules)
        answer = await invocation.ask(
            Question(call.title, concern.reason, action.detail, action.kind, always, call.id)
        )
        if not answer.allowed:
            self._refuse(
                action, "user" if answer.by_user else "nobody", concern.reason, concern.remedy, answer.advice
            )
        if answer.always and concern.rules:
            self._allow.add(concern.rules)
            choices = Choices.load(self._settings.project_dir)
            choices.allow += concern.rules
            choices.save(self._settings.project_dir)
        return invocation.emit(Decision(call.id, call.title, True, "user", concern.reason))

    def _obey(self, action: _Action, denying_rule: str | None) -> None:
        if denying_rule:
            self._refuse(action, "rule", f"the rule {denying_rule} forbids it")

    def _refuse(
        self,
        action: _Action,
        by: Literal["mode", "rule", "user", "nobody"],
        reason: str,
        remedy: str = "",
        advice: str = "",
    ) -> NoReturn:
        call = action.invocation.call
        action.invocation.emit(Decision(call.id, call.title, False, by, reason, remedy))
        if by == "user":
            raise ToolError(
                f"The user declined: {advice}" if advice else "The user declined. Do not try it another way."
            )
        unasked = ", and nobody is here to approve it" if by == "nobody" else ""
        how = f" The user can allow it with {remedy}." if remedy else ""
        raise ToolError(f"Denied: {reason}{unasked}.{how} Go on without it, or say what you need.")
