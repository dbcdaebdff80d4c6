"""The one place that decides whether a call runs, is asked about, or is denied."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from handrail.core.access import Access, Bash, Connect, Grant, Host, Read, Use, Write
from handrail.core.errors import Denied
from handrail.core.events import Decision
from handrail.core.hooks import Hook
from handrail.core.hosts import Address
from handrail.core.language import tr_both, tr_later
from handrail.core.messages import ToolCall, ToolResult
from handrail.core.tools import Effect, Invocation, tool_from
from handrail.core.turn import Turn
from handrail.safety.boundary import Boundary
from handrail.safety.decider import (
    AUTO_MODE,
    NETWORK,
    Concern,
    Decider,
    allowing,
    is_command,
    opening,
    shown_arguments,
)
from handrail.safety.hosts import HostGate
from handrail.safety.losses import MAX_GUARDED, Losses
from handrail.safety.rules import Rules
from handrail.safety.sandbox import Sandbox
from handrail.settings.rules import parse_rule
from handrail.settings.table import Mode, Settings
from handrail.text import hosts as wording

if TYPE_CHECKING:
    from handrail.safety.command_gate import CommandGate, OwnEdits

OUTSIDE = tr_later("it is outside the workspace")


class Gate(Hook):
    """Holds the conversation's mode, and lets a call through only when all the access that it needs is allowed."""

    def __init__(self, settings: Settings, boundary: Boundary, sandbox: Sandbox) -> None:
        self.chosen_mode: Mode = settings.mode or "auto"
        self.is_planning = self.is_reviewing = False
        self.decider = decider = Decider(settings, lambda: self.mode, lambda: self.is_only_looking)
        self.hosts = HostGate(decider, settings.host_ports)
        self.losses = Losses(decider, boundary.root, sandbox.can_guard)
        self.own_edits: OwnEdits | None = None
        self.is_open_to_commands: Callable[[Path], bool] = lambda path: False
        self._settings = settings
        self._boundary = boundary
        self._sandbox = sandbox
        self._allow, self._ask, self._deny = decider.allow, decider.ask, decider.deny

    @property
    def mode(self) -> Mode:
        """The mode in force. A plan or a review is made read-only, whichever the user has chosen."""
        return "read-only" if self.is_only_looking else self.chosen_mode

    @property
    def is_only_looking(self) -> bool:
        return self.is_planning or self.is_reviewing

    async def begin(self, turn: Turn) -> None:
        self.losses.accepted.clear()
        self.decider.load_stored_rules()

    async def before_call(self, invocation: Invocation) -> None:
        self.decider.load_stored_rules()
        self.decider.enforce_deny(invocation, self.naming_rule(self._deny, invocation))
        if rule := self.naming_rule(self._ask, invocation):
            await self.decider.confirm(invocation, tr_both("the rule {rule} wants it approved", rule=rule))
        # Hosts come last: a command that leaves the sandbox needs none.
        for access in sorted(invocation.access, key=lambda access: isinstance(access, Connect)):
            await self._decide(invocation, access)
        if is_command(invocation):
            self._commands.grant_paths(invocation)

    async def after_call(self, invocation: Invocation, result: ToolResult) -> ToolResult:
        if is_command(invocation):
            await self._commands.note_commit()
        return result

    async def require(self, invocation: Invocation, access: Access) -> None:
        """Return if the access is allowed, and raise `Denied` if not.

        A tool calls it only for a need that turns up as it runs, such as the host of a redirect.
        """
        self.decider.enforce_deny(invocation, self._naming(self._deny, invocation, access))
        await self._decide(invocation, access)

    async def _decide(self, invocation: Invocation, access: Access) -> None:
        match access:
            case Read(path):
                await self._read(invocation, path)
            case Write():
                await self._write(invocation, access)
            case Bash():
                await self._commands.require(invocation, access, self.own_edits)
            case Host():
                await self._host(invocation, access)
            case Connect(address):
                await self._connect(invocation, address)
            case Use():
                await self._use(invocation, access)

    def naming_rule(self, rules: Rules, invocation: Invocation) -> str | None:
        """The first rule that names the call's tool, or any access that it needs."""
        matches = [rules.match(name) for name in (invocation.call.name, *invocation.tool.stands_for)]
        matches += [self._naming(rules, invocation, access) for access in invocation.access]
        return next(filter(None, matches), None)

    def allow_for_turn(self, rules: Sequence[str]) -> None:
        """Replace the allow rules that hold for the running turn alone."""
        self._allow.passing = list(map(parse_rule, rules))

    def hides_content(self, path: Path) -> bool:
        """Whether a search must leave this file out, since reading it would not go unasked."""
        if self._deny.match_path("read", path) or self._ask.match_path("read", path):
            return True
        if self.mode == "full" or self._allow.match_path("read", path):
            return False
        return self._boundary.is_hidden(path) or self._boundary.is_secret(path)

    def hides_name(self, path: Path) -> bool:
        """Whether the agent may never read this path, whatever the user answers."""
        if self._deny.match_path("read", path):
            return True
        return self.mode != "full" and self._boundary.is_hidden(path)

    def standing_grant(self) -> Grant:
        """How the user's own checks and set-up run."""
        read_only = tuple(self.losses.unapproved()[:MAX_GUARDED])
        return Grant(
            self.mode != "read-only", self._settings.network, self.mode != "full", read_only=read_only
        )

    async def require_for_check(self, turn: Turn, command: str) -> None:
        """With no sandbox a check would run the model's code freely, so it is asked about like any command."""
        if self._sandbox.name != "none" or self.mode == "full":
            return
        access = Bash(command, self._boundary.root)
        call = ToolCall("check", "bash", {"command": command})
        await self.require(Invocation(tool_from(lambda: None, Effect.WRITE, name="bash"), call, turn), access)

    @property
    def is_network_open(self) -> bool:
        """Whether only deny rules limit the network."""
        return self.mode == "full" or self._settings.network

    def may_reach(self, tool: str, url: str) -> bool:
        """Whether the tool may reach the address without asking."""
        if self.forbids(tool, url):
            return False
        if self.is_network_open or self.hosts.allows(Address.of_url(url)):
            return True
        return self.mode != "read-only" and bool(self._allow.match_url(tool, url))

    def forbids(self, tool: str, url: str) -> str | None:
        """The deny rule that keeps the tool from the address, if any."""
        return self._deny.match_destination(tool, url)

    def _naming(self, rules: Rules, invocation: Invocation, access: Access) -> str | None:
        match access:
            case Read(path):
                return rules.match_path("read", path)
            case Write(path):
                return rules.match_path("write", path)
            case Bash():
                return self._commands.judge.naming_rule(rules, access)
            case Host(url):
                return rules.match_destination(invocation.call.name, url)
            case Connect(address):
                return rules.match_host(address)
            case Use(tool, _, target):
                return rules.match(tool, target)

    @cached_property
    def _commands(self) -> "CommandGate":
        from handrail.safety.command_gate import CommandGate

        return CommandGate(self._settings, self._boundary, self._sandbox, self.decider)

    async def _read(self, invocation: Invocation, path: Path) -> None:
        boundary, concern = self._boundary, None
        if self.mode != "full" and boundary.is_hidden(path):
            self.decider.refuse(
                invocation, "mode", tr_both("it holds credentials, which the agent never reads")
            )
        if boundary.is_secret(path):
            rule = self._allow.for_path("read", path)
            concern = Concern(tr_both("it may hold secrets"), allowing(rule), (rule,))
        elif not (boundary.can_read(path) or await asyncio.to_thread(self.is_open_to_commands, path)):
            remedies = opening("read_dirs", path if path.is_dir() else path.parent)
            concern = Concern(
                tr_both(OUTSIDE), remedies, (self._allow.for_path("read", path),), read_only_remedies=remedies
            )
        await self.decider.decide(invocation, concern, self._path_rule(invocation, "read", path), str(path))

    async def _write(self, invocation: Invocation, access: Write) -> None:
        boundary, path = self._boundary, access.path
        if self.mode == "read-only":
            self.decider.refuse(invocation, "mode", tr_both("the mode is read-only"), AUTO_MODE)
        if boundary.is_borrowed(path):
            self.decider.refuse(
                invocation, "mode", tr_both("this copy of the workspace shares it with the original")
            )
        if self.mode != "full" and (boundary.is_protected(path) or boundary.is_hidden(path)):
            reason = tr_both("git hooks and config, credentials and handrail's own files are protected")
            self.decider.refuse(invocation, "mode", reason)
        rule, always = self._path_rule(invocation, "write", path), (self._allow.for_path("write", path),)
        if not boundary.can_write(path):
            concern = Concern(tr_both(OUTSIDE), opening("add_dirs", path.parent), always)
            await self.decider.decide(invocation, concern, rule, str(path))
        if boundary.is_secret(path) or self._deny.match_path("read", path):
            await self.require(invocation, Read(path))  # the result of an edit shows the file's text
        concern = Concern(tr_both("the mode is ask"), AUTO_MODE, always)
        if self.mode != "ask":
            await self.decider.decide(invocation, None)
        elif rule or access.preview is None:
            await self.decider.decide(invocation, concern, rule, str(path))
        else:
            await self.decider.decide(invocation, concern, None, await access.preview(), "diff")

    async def _host(self, invocation: Invocation, access: Host) -> None:
        tool, url, concern = invocation.call.name, access.url, None
        if rule := self.hosts.allows(Address.of_url(url)):
            invocation.emit(Decision(invocation.call.id, invocation.call.title, True, "rule", rule))
            return
        if not (access.is_known or self._settings.network):
            always = (f"fetch({urlsplit(url).netloc})",)
            concern = Concern(tr_both("it uses the network"), NETWORK, always, read_only_remedies=NETWORK)
        await self.decider.decide(invocation, concern, self._allow.match_url(tool, url), url)

    async def _connect(self, invocation: Invocation, address: Address) -> None:
        if self.is_network_open or not invocation.grant.sandboxed:
            return
        command = next(each.command for each in invocation.access if isinstance(each, Bash))
        turn, call_id = invocation.turn, invocation.call.id
        if obstacle := await self.hosts.decide(address, command, turn, call_id, is_waiting=False):
            if denial := wording.denial(obstacle, call_id):
                invocation.emit(denial)
            raise Denied(wording.explain(obstacle))

    async def _use(self, invocation: Invocation, access: Use) -> None:
        tool, target, concern = access.tool, access.target, None
        always = f"{tool}({target})" if target else tool
        if access.writes and access.is_outside:
            remedies = allowing(always)
            reason = tr_both("it is not marked read-only, and runs outside the sandbox")
            concern = Concern(reason, remedies, (always,), read_only_remedies=AUTO_MODE + remedies)
        elif access.writes and self.mode in ("ask", "read-only"):
            concern = Concern(tr_both("the mode is {mode}", mode=self.mode), AUTO_MODE, (always,))
        arguments = shown_arguments(invocation)
        await self.decider.decide(invocation, concern, self._allow.match(tool, target), arguments)

    def _path_rule(self, invocation: Invocation, kind: str, path: Path) -> str | None:
        """The allow rule that names the path, or the file tool that declared it."""
        rule = self._allow.match_path(kind, path)
        if is_command(invocation):
            return rule
        return rule or self._allow.match(invocation.call.name)
