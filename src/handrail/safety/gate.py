"""The one place that decides whether a call runs, is asked about, or is denied."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Literal, NoReturn
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from handrail.core.access import Access, Bash, Connect, Grant, Host, Read, Use, Write
from handrail.core.approval import Answer, Question
from handrail.core.errors import Denied
from handrail.core.events import Decision
from handrail.core.hooks import Hook
from handrail.core.hosts import Address
from handrail.core.language import join_both, tr, tr_both, tr_later
from handrail.core.messages import ToolCall, ToolResult
from handrail.core.text import encodable
from handrail.core.tools import Effect, Invocation, tool_from
from handrail.core.turn import Turn
from handrail.safety.boundary import Boundary
from handrail.safety.git_commands import git_words
from handrail.safety.hosts import HostGate
from handrail.safety.judge import Concern, Judge
from handrail.safety.places import within
from handrail.safety.rules import Rules
from handrail.safety.sandbox import Sandbox
from handrail.safety.shell import parse
from handrail.settings.project import Choices
from handrail.settings.rules import parse_rule
from handrail.settings.table import Mode, Settings
from handrail.text import hosts as wording

OUTSIDE = tr_later("it is outside the workspace")
NO_CHECKPOINT = "no-checkpoint"
"""The rule that lets calls write in a turn that has no checkpoint."""
MAX_GUARDED = 200
"""Each guarded path slows the start of a command."""


def is_command(invocation: Invocation) -> bool:
    return any(isinstance(access, Bash) for access in invocation.access)


class Gate(Hook):
    """Holds the conversation's mode, and lets a call through only when all the access that it needs is allowed."""

    def __init__(self, settings: Settings, boundary: Boundary, sandbox: Sandbox) -> None:
        self.chosen_mode: Mode = settings.mode or "auto"
        self.is_planning = self.is_reviewing = False
        self._settings = settings
        self._boundary = boundary
        self._deny = Rules(settings.deny, settings)
        self._ask = Rules(settings.ask, settings)
        self._allow = Rules(settings.allow, settings)
        self._stored: list[str] = []
        self.load_stored_rules()
        self.hosts = HostGate(self._allow, self._deny, settings.host_ports, lambda: self.mode, self._remember)
        self._judge = Judge(settings, boundary, sandbox, self._allow, self._deny)
        self._judge.known_destinations = Choices.load(settings.project_dir).destinations
        self._can_guard = sandbox.can_guard
        self._has_sandbox = sandbox.name != "none"
        self._accepted: set[str] = set()
        """The risks of loss that the user has accepted in this turn."""
        self.guarded: tuple[Path, ...] = ()
        """What the turn's checkpoint does not hold, and commands may therefore not change."""
        self.own_edits: Callable[[], Awaitable[dict[Path, set[str]]]] | None = None
        """Gives what `GitCommands.own_edits` holds."""
        self.is_open_to_commands: Callable[[Path], bool] = lambda path: False
        self._before_commit: tuple[str, int] | None = None
        """HEAD and the time, while a command that commits is running."""

    @property
    def mode(self) -> Mode:
        """The mode in force. A plan or a review is made read-only, whichever the user has chosen."""
        return "read-only" if self.is_only_looking else self.chosen_mode

    @property
    def is_only_looking(self) -> bool:
        return self.is_planning or self.is_reviewing

    @property
    def allowed(self) -> Rules:
        return self._allow

    async def begin(self, turn: Turn) -> None:
        self._accepted.clear()
        self.load_stored_rules()

    async def before_call(self, invocation: Invocation) -> None:
        self.load_stored_rules()
        for name in (invocation.call.name, *invocation.tool.stands_for):
            self._enforce_deny(invocation, self._deny.match(name))
        if self._ask:
            self._enforce_deny(invocation, self.naming_rule(self._deny, invocation))
            if rule := self.naming_rule(self._ask, invocation):
                await self.confirm(invocation, tr_both("the rule {rule} wants it approved", rule=rule))
        # Hosts come last: a command that leaves the sandbox needs none.
        for access in sorted(invocation.access, key=lambda access: isinstance(access, Connect)):
            await self.require(invocation, access)
        if is_command(invocation):
            self._grant_paths(invocation)

    async def after_call(self, invocation: Invocation, result: ToolResult) -> ToolResult:
        if self._before_commit and is_command(invocation):
            (earlier, started), self._before_commit = self._before_commit, None
            commit, made = await asyncio.to_thread(self._judge.git.head)
            if commit != earlier and made >= started:
                self._judge.git.own_commits.add(commit)
        return result

    async def require(self, invocation: Invocation, access: Access) -> None:
        """Return if the access is allowed, and raise `Denied` if not.

        A tool calls it only for a need that turns up as it runs, such as the host of a redirect.
        """
        match access:
            case Read(path):
                await self._read(invocation, path)
            case Write():
                await self._write(invocation, access)
            case Bash():
                await self._bash(invocation, access)
            case Host():
                await self._host(invocation, access)
            case Connect(address):
                await self._connect(invocation, address)
            case Use():
                await self._use(invocation, access)

    def naming_rule(self, rules: Rules, invocation: Invocation) -> str | None:
        """The first rule that names the call's tool, or any access that it needs."""
        matches = [rules.match(name) for name in (invocation.call.name, *invocation.tool.stands_for)]
        for access in invocation.access:
            match access:
                case Read(path):
                    matches.append(rules.match_path("read", path))
                case Write(path):
                    matches.append(rules.match_path("write", path))
                case Bash():
                    matches.append(self._judge.naming_rule(rules, access))
                case Host(url):
                    matches.append(rules.match_url(invocation.call.name, url, any_port=True))
                case Use(tool, _, target):
                    matches.append(rules.match(tool, target))
        return next(filter(None, matches), None)

    async def confirm(self, invocation: Invocation, reason: str) -> None:
        """Ask about a call whatever the mode. A yes grants nothing, so the call is still decided on."""
        call, detail = invocation.call, invocation.call.arguments.get("command")
        if detail is None:
            detail = msgspec.json.format(msgspec.json.encode(call.arguments)).decode()
        kind: Literal["command", "text"] = "command" if is_command(invocation) else "text"
        answer = await invocation.turn.ask(Question(call.title, reason, str(detail), kind, call_id=call.id))
        if not answer.allowed:
            self._refuse(invocation, "user" if answer.by_user else "nobody", reason, advice=answer.advice)

    def allow_for_turn(self, rules: Sequence[str]) -> None:
        """Replace the allow rules that hold for the running turn alone."""
        self._allow.passing = list(map(parse_rule, rules))

    def load_stored_rules(self) -> None:
        """Follow the rules that "always" has stored, which any conversation may add to or remove from."""
        folders = (self._settings.project_dir, self._settings.home)
        stored = [rule for folder in folders for rule in Choices.load(folder).allow]
        if stored == self._stored:
            return
        for rule in set(self._stored) - set(self._settings.allow):
            self._allow.remove(rule)
        self._allow.add(stored)
        self._stored = stored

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
        read_only = tuple(self._unapproved()[:MAX_GUARDED])
        return Grant(
            self.mode != "read-only", self._settings.network, self.mode != "full", read_only=read_only
        )

    async def require_for_check(self, turn: Turn, command: str) -> None:
        """With no sandbox a check would run the model's code freely, so it is asked about like any command."""
        if self._has_sandbox or self.mode == "full":
            return
        access = Bash(command, self._boundary.root)
        call = ToolCall("check", "bash", {"command": command})
        await self._bash(Invocation(tool_from(lambda: None, Effect.WRITE, name="bash"), call, turn), access)

    async def guard(self, invocation: Invocation) -> None:
        """Keep the guarded paths from a call, or ask about those that it wants or that nothing can keep from it."""
        guarded, grant = self._unapproved(), invocation.grant
        for path in grant.writes:
            if any(within(path, [each]) or within(each, [path]) for each in guarded):
                await self._accept_loss(
                    invocation,
                    [path],
                    tr_later("undo cannot bring back {names}, which no checkpoint can hold"),
                )
        guarded = [path for path in guarded if not within(path, grant.writes)]
        if is_command(invocation) and grant.sandboxed and self._can_guard and len(guarded) <= MAX_GUARDED:
            invocation.grant = replace(grant, read_only=tuple(guarded))
        elif guarded:
            await self._accept_loss(
                invocation, guarded, tr_later("it could change {names}, which no checkpoint can hold")
            )

    async def require_without_checkpoint(self, invocation: Invocation, why: str) -> None:
        """Ask before a call writes in a turn that has no checkpoint."""
        reason = tr_both(
            "no checkpoint could be taken ({why}), so undo cannot bring back anything in {root}",
            why=why,
            root=self._boundary.root,
        )
        await self._accept(
            invocation,
            Concern(reason, f"--allow {NO_CHECKPOINT}", (NO_CHECKPOINT,)),
            self._allow.match(NO_CHECKPOINT),
        )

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
        return self._deny.match_url(tool, url, any_port=True) or self.hosts.forbids(Address.of_url(url))

    async def _read(self, invocation: Invocation, path: Path) -> None:
        boundary, concern = self._boundary, None
        self._enforce_deny(invocation, self._deny.match_path("read", path))
        if self.mode != "full" and boundary.is_hidden(path):
            self._refuse(invocation, "mode", tr_both("it holds credentials, which the agent never reads"))
        if boundary.is_secret(path):
            rule = self._allow.for_path("read", path)
            concern = Concern(tr_both("it may hold secrets"), f"--allow '{rule}'", (rule,))
        elif not (boundary.can_read(path) or await asyncio.to_thread(self.is_open_to_commands, path)):
            remedy = f"--read-dir {path if path.is_dir() else path.parent}"
            concern = Concern(
                tr_both(OUTSIDE), remedy, (self._allow.for_path("read", path),), read_only_remedy=remedy
            )
        await self._decide(invocation, concern, self._path_rule(invocation, "read", path), str(path))

    async def _write(self, invocation: Invocation, access: Write) -> None:
        boundary, path = self._boundary, access.path
        self._enforce_deny(invocation, self._deny.match_path("write", path))
        if self.mode == "read-only":
            self._refuse(invocation, "mode", tr_both("the mode is read-only"), "--mode auto")
        if boundary.is_borrowed(path):
            self._refuse(
                invocation, "mode", tr_both("this copy of the workspace shares it with the original")
            )
        if self.mode != "full" and (boundary.is_protected(path) or boundary.is_hidden(path)):
            reason = tr_both("git hooks and config, credentials and handrail's own files are protected")
            self._refuse(invocation, "mode", reason)
        rule, always = self._path_rule(invocation, "write", path), (self._allow.for_path("write", path),)
        if not boundary.can_write(path):
            concern = Concern(tr_both(OUTSIDE), f"--add-dir {path.parent}", always)
            await self._decide(invocation, concern, rule, str(path))
        if boundary.is_secret(path) or self._deny.match_path("read", path):
            await self._read(invocation, path)  # the result of an edit shows the file's text
        if self.mode != "ask":
            await self._decide(invocation, None)
            return
        concern = Concern(tr_both("the mode is ask"), "--mode auto", always)
        if rule or access.preview is None:
            await self._decide(invocation, concern, rule, str(path))
            return
        diff = await access.preview()
        await self._decide(invocation, concern, None, diff, "diff")

    async def _bash(self, invocation: Invocation, access: Bash) -> None:
        self._enforce_deny(invocation, self._judge.denying_rule(access))
        if self.mode == "full":
            await self._decide(invocation, None)
            invocation.grant = Grant(sandboxed=False)
            return
        git, subcommands = self._judge.git, {git_words(part)[0] for part in parse(access.command).parts}
        if self.own_edits and subcommands & {"checkout", "restore"}:
            git.own_edits = await self.own_edits()
        verdict = await asyncio.to_thread(self._judge.verdict, self.mode, access)
        self._enforce_deny(invocation, verdict.denying_rule)
        where = "" if access.cwd == self._boundary.root else tr("# in {cwd}\n", cwd=access.cwd)
        await self._decide(invocation, verdict.concern, verdict.rule, where + access.command, "command")
        invocation.grant, self._before_commit = verdict.grant, None
        if verdict.destinations:
            self._judge.known_destinations = verdict.destinations
            with Choices.editing(self._settings.project_dir) as choices:
                choices.destinations = verdict.destinations
        if "commit" in subcommands:
            self._before_commit = (await asyncio.to_thread(git.head))[0], int(time.time())

    def _unapproved(self) -> list[Path]:
        if self.mode == "full":
            return []
        return [path for path in self.guarded if not self._allow.match_path("write", path)]

    async def _accept_loss(self, invocation: Invocation, paths: list[Path], reason: str) -> None:
        names = ", ".join(os.path.relpath(path, self._boundary.root) for path in paths[:5])
        if len(paths) > 5:
            names = tr_both("{listed} and {count} more", listed=names, count=len(paths) - 5)
        rules = tuple(self._allow.for_path("write", path) for path in paths)
        remedy = f"--allow '{rules[0]}'" if len(rules) == 1 else tr_both("a higher --checkpoint-limit")
        rule = self._allow.match_path("write", paths[0]) if len(paths) == 1 else None
        await self._accept(invocation, Concern(tr_both(reason, names=encodable(names)), remedy, rules), rule)

    async def _accept(self, invocation: Invocation, concern: Concern, rule: str | None) -> None:
        """Ask about a risk of loss once in a turn."""
        if concern.reason in self._accepted:
            return
        commands = [access.command for access in invocation.access if isinstance(access, Bash)]
        await self._decide(invocation, concern, rule, "".join(commands), "command" if commands else "text")
        self._accepted.add(concern.reason)

    def _grant_paths(self, invocation: Invocation) -> None:
        """Pass the paths and hosts that were approved for a command on to the sandbox."""
        reads = tuple(access.path for access in invocation.access if isinstance(access, Read))
        writes = tuple(access.path for access in invocation.access if isinstance(access, Write))
        outside = [path for path in writes if not self._boundary.can_write(path)]
        own = (self._settings.home, self._settings.config_dir)
        if self.mode != "full" and any(within(folder, outside) for folder in own):
            self._refuse(
                invocation, "mode", tr_both("handrail's own files are protected; name a narrower folder")
            )
        hosts = tuple(access.address for access in invocation.access if isinstance(access, Connect))
        grant = replace(invocation.grant, hosts=hosts)
        invocation.grant = replace(
            grant, write=grant.write or bool(writes), reads=reads, writes=(*grant.writes, *writes)
        )

    async def _host(self, invocation: Invocation, access: Host) -> None:
        tool, url, concern = invocation.call.name, access.url, None
        self._enforce_deny(invocation, self.forbids(tool, url))
        if rule := self.hosts.allows(Address.of_url(url)):
            invocation.emit(Decision(invocation.call.id, invocation.call.title, True, "rule", rule))
            return
        if not (access.is_known or self._settings.network):
            always = (f"fetch({urlsplit(url).netloc})",)
            concern = Concern(
                tr_both("it uses the network"), "--network", always, read_only_remedy="--network"
            )
        await self._decide(invocation, concern, self._allow.match_url(tool, url), url)

    async def _connect(self, invocation: Invocation, address: Address) -> None:
        self._enforce_deny(invocation, self.hosts.forbids(address))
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
        self._enforce_deny(invocation, self._deny.match(tool, target))
        always = f"{tool}({target})" if target else tool
        if access.writes and access.is_outside:
            remedy = f"--allow '{always}'"
            reason = tr_both("it is not marked read-only, and runs outside the sandbox")
            concern = Concern(reason, remedy, (always,), read_only_remedy=f"--mode auto {remedy}")
        elif access.writes and self.mode in ("ask", "read-only"):
            concern = Concern(tr_both("the mode is {mode}", mode=self.mode), "--mode auto", (always,))
        arguments = msgspec.json.format(msgspec.json.encode(invocation.call.arguments)).decode()
        await self._decide(invocation, concern, self._allow.match(tool, target), arguments)

    def _path_rule(self, invocation: Invocation, kind: str, path: Path) -> str | None:
        """The allow rule that names the path, or the file tool that declared it."""
        rule = self._allow.match_path(kind, path)
        if is_command(invocation):
            return rule
        return rule or self._allow.match(invocation.call.name)

    async def _decide(
        self,
        invocation: Invocation,
        concern: Concern | None,
        rule: str | None = None,
        detail: str = "",
        kind: Literal["command", "diff", "text"] = "text",
    ) -> None:
        """Settle a concern by the mode, by the allow rule, or by asking."""
        call = invocation.call
        if concern is None or self.mode == "full":
            invocation.emit(Decision(call.id, call.title, True, "mode", self.mode))
            return
        if self.mode == "read-only":
            reason = join_both(
                tr_later(", and "), dict.fromkeys([concern.reason, tr_both("the mode is read-only")])
            )
            self._refuse(invocation, "mode", reason, concern.read_only_remedy)
        if rule:
            invocation.emit(Decision(call.id, call.title, True, "rule", rule))
            return
        question = Question(call.title, concern.reason, detail, kind, ", ".join(concern.rules), call.id)
        answer = await invocation.turn.ask(question)
        if not answer.allowed:
            by: Literal["user", "nobody"] = "user" if answer.by_user else "nobody"
            self._refuse(invocation, by, concern.reason, concern.remedy, answer.advice)
        self._remember(concern.rules, replace(answer, everywhere=False))
        invocation.emit(Decision(call.id, call.title, True, "user", concern.reason))

    def _remember(self, rules: Sequence[str], answer: Answer) -> None:
        """Store the rules if the answer is "always": for the project, or for all projects."""
        if answer.always and rules:
            folder = self._settings.home if answer.everywhere else self._settings.project_dir
            with Choices.editing(folder) as choices:
                choices.allow += rules
            self.load_stored_rules()

    def _enforce_deny(self, invocation: Invocation, rule: str | None) -> None:
        if rule:
            self._refuse(invocation, "rule", tr_both("the rule {rule} forbids it", rule=rule))

    def _refuse(
        self,
        invocation: Invocation,
        by: Literal["mode", "rule", "user", "nobody"],
        reason: str,
        remedy: str = "",
        advice: str = "",
    ) -> NoReturn:
        call = invocation.call
        if self.is_only_looking and remedy.startswith("--mode"):
            remedy = ""  # it is not the chosen mode that stands in the way
        invocation.emit(Decision(call.id, call.title, False, by, reason, remedy))
        if by == "user" and advice:
            raise Denied(f"The user declined: {advice}")
        if by == "user":
            raise Denied("The user declined. Do not try it another way.")
        unasked = ", and nobody is here to approve it" if by == "nobody" else ""
        how = f" The user can allow it with {remedy}." if remedy else ""
        raise Denied(f"Denied: {reason}{unasked}.{how} Go on without it, or say what you need.")
