"""Settling one concern about a call: by the mode, by a rule, or by asking."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn

import msgspec
from msgspec.structs import replace

from handrail.core.access import Bash
from handrail.core.advice import Remedy
from handrail.core.approval import Answer, Question
from handrail.core.errors import Denied
from handrail.core.events import Decision
from handrail.core.language import join_both, tr_both, tr_later
from handrail.core.text import encodable
from handrail.core.tools import Invocation
from handrail.safety.rules import Rules
from handrail.settings.path_rules import source_of
from handrail.settings.project import Choices
from handrail.settings.table import Mode, Settings
from handrail.text.remedies import flags

AUTO_MODE: tuple[Remedy, ...] = (Remedy("mode", "auto"),)
NETWORK: tuple[Remedy, ...] = (Remedy("network", "true"),)


def allowing(*rules: str) -> tuple[Remedy, ...]:
    return tuple(Remedy("allow", rule) for rule in rules)


def opening(setting: str, folder: Path | str) -> tuple[Remedy, ...]:
    return (Remedy(setting, encodable(str(folder))),)


class Concern(NamedTuple):
    reason: str
    remedies: tuple[Remedy, ...]
    rules: tuple[str, ...] = ()
    """What "always" would store."""
    read_only_remedies: tuple[Remedy, ...] = AUTO_MODE
    in_every_mode: bool = False
    """Even `full` does not settle it."""


def is_command(invocation: Invocation) -> bool:
    return any(isinstance(access, Bash) for access in invocation.access)


def shown_arguments(invocation: Invocation) -> str:
    return msgspec.json.format(msgspec.json.encode(invocation.call.arguments)).decode()


class Decider:
    """Holds the rules, and records each decision. A refusal raises `Denied`."""

    def __init__(
        self, settings: Settings, mode: Callable[[], Mode], is_only_looking: Callable[[], bool]
    ) -> None:
        self.mode = mode
        self.deny = Rules(settings.deny, settings)
        self.ask = Rules(settings.ask, settings)
        self.allow = Rules(settings.allow, settings)
        self._settings = settings
        self._is_only_looking = is_only_looking
        self._project_dir = settings.project_dir
        self._stored: list[str] = []
        self.load_stored_rules()

    @property
    def unstored_rules(self) -> list[str]:
        """The allow rules that a yes gave for this conversation alone."""
        return [rule for rule in self.allow.texts if rule not in (*self._settings.allow, *self._stored)]

    async def decide(
        self,
        invocation: Invocation,
        concern: Concern | None,
        rule: str | None = None,
        detail: str = "",
        kind: Literal["command", "diff", "text"] = "text",
    ) -> None:
        """Settle a concern by the mode, by the allow rule, or by asking."""
        call, mode = invocation.call, self.mode()
        if concern is None or (mode == "full" and not concern.in_every_mode):
            invocation.emit(Decision(call.id, call.title, True, "mode", mode))
            return
        if mode == "read-only":
            reasons = dict.fromkeys([concern.reason, tr_both("the mode is read-only")])
            self.refuse(
                invocation, "mode", join_both(tr_later(", and "), reasons), concern.read_only_remedies
            )
        if rule:
            invocation.emit(Decision(call.id, call.title, True, "rule", rule))
            return
        question = Question(call.title, concern.reason, detail, kind, ", ".join(concern.rules), call.id)
        answer = await self._approval(invocation, question, concern.remedies)
        self.remember(concern.rules, replace(answer, everywhere=False))
        invocation.emit(Decision(call.id, call.title, True, "user", concern.reason))

    async def confirm(self, invocation: Invocation, reason: str) -> None:
        """Ask about a call whatever the mode. A yes grants nothing, so the call is still decided on."""
        call = invocation.call
        detail = call.arguments.get("command") or shown_arguments(invocation)
        kind: Literal["command", "text"] = "command" if is_command(invocation) else "text"
        await self._approval(invocation, Question(call.title, reason, str(detail), kind, call_id=call.id))

    def enforce_deny(self, invocation: Invocation, rule: str | None) -> None:
        if not rule:
            return
        source = source_of(self._settings, "deny", rule)
        if source == "--deny":
            self.refuse(invocation, "rule", tr_both("the rule {rule} forbids it", rule=rule))
        reason = tr_both("the rule {rule} in {source} forbids it", rule=rule, source=source)
        self.refuse(invocation, "rule", reason)

    def refuse(
        self,
        invocation: Invocation,
        by: Literal["mode", "rule", "user", "nobody"],
        reason: str,
        remedies: tuple[Remedy, ...] = (),
        advice: str = "",
    ) -> NoReturn:
        call = invocation.call
        if self._is_only_looking() and any(each.setting == "mode" for each in remedies):
            remedies = ()  # it is not the chosen mode that stands in the way
        remedy = flags(remedies)
        invocation.emit(Decision(call.id, call.title, False, by, reason, remedy, remedies))
        if by == "user" and advice:
            raise Denied(tr_both("The user declined: {advice}", advice=advice))
        if by == "user":
            raise Denied(tr_both("The user declined. Do not try it another way."))
        if by == "nobody":
            reason = tr_both("{reason}, and nobody is here to approve it", reason=reason)
        how = tr_both(" The user can allow it with {remedy}.", remedy=remedy) if remedy else ""
        raise Denied(
            tr_both("Denied: {reason}.{how} Go on without it, or say what you need.", reason=reason, how=how)
        )

    def remember(self, rules: Sequence[str], answer: Answer) -> None:
        """Store the rules if the answer is "always": for the project, or for all projects."""
        if answer.always and rules:
            folder = self._settings.home if answer.everywhere else self._project_dir
            with Choices.editing(folder) as choices:
                choices.allow += rules
            self.load_stored_rules()

    def load_stored_rules(self) -> None:
        """Follow the rules that "always" has stored, which any conversation may add to or remove from."""
        folders = (self._project_dir, self._settings.home)
        stored = [rule for folder in folders for rule in Choices.load(folder).allow]
        if stored == self._stored:
            return
        for rule in set(self._stored) - set(self._settings.allow):
            self.allow.remove(rule)
        self.allow.add(stored)
        self._stored = stored

    async def _approval(
        self, invocation: Invocation, question: Question, remedies: tuple[Remedy, ...] = ()
    ) -> Answer:
        answer = await invocation.turn.ask(question)
        if not answer.allowed:
            by: Literal["user", "nobody"] = "user" if answer.by_user else "nobody"
            self.refuse(invocation, by, question.reason, remedies, answer.advice)
        return answer
