"""The part of the gate that keeps calls from changing what undo could not bring back."""

import os
from pathlib import Path

from msgspec.structs import replace

from handrail.core.access import Bash
from handrail.core.advice import Remedy
from handrail.core.language import tr_both, tr_later
from handrail.core.text import encodable
from handrail.core.tools import Invocation
from handrail.safety.decider import Concern, Decider, allowing, is_command
from handrail.safety.places import within

NO_CHECKPOINT = "no-checkpoint"
"""The rule that lets calls write in a turn that has no checkpoint."""
MAX_GUARDED = 200
"""Each guarded path slows the start of a command."""


class Losses:
    """Guards what no checkpoint holds: by the sandbox if it `can_guard`, and otherwise by asking."""

    def __init__(self, decider: Decider, root: Path, can_guard: bool) -> None:
        self.guarded: tuple[Path, ...] = ()
        """What the turn's checkpoint does not hold, and commands may therefore not change."""
        self.accepted: set[str] = set()
        """The risks of loss that the user has accepted in this turn."""
        self._decider = decider
        self._allow = decider.allow
        self._root = root
        self._can_guard = can_guard

    def unapproved(self) -> list[Path]:
        if self._decider.mode() == "full":
            return []
        return [path for path in self.guarded if not self._allow.match_path("write", path)]

    async def guard(self, invocation: Invocation) -> None:
        """Keep the guarded paths from a call, or ask about those that it wants or that nothing can keep from it."""
        guarded, grant = self.unapproved(), invocation.grant
        for path in grant.writes:
            if any(within(path, [each]) or within(each, [path]) for each in guarded):
                reason = tr_later("undo cannot bring back {names}, which no checkpoint can hold")
                await self._accept_loss(invocation, [path], reason)
        guarded = [path for path in guarded if not within(path, grant.writes)]
        if is_command(invocation) and grant.sandboxed and self._can_guard and len(guarded) <= MAX_GUARDED:
            invocation.grant = replace(grant, read_only=tuple(guarded))
        elif guarded:
            reason = tr_later("it could change {names}, which no checkpoint can hold")
            await self._accept_loss(invocation, guarded, reason)

    async def require_without_checkpoint(self, invocation: Invocation, why: str) -> None:
        """Ask before a call writes in a turn that has no checkpoint."""
        reason = tr_both(
            "no checkpoint could be taken ({why}), so undo cannot bring back anything in {root}",
            why=why,
            root=self._root,
        )
        concern = Concern(reason, allowing(NO_CHECKPOINT), (NO_CHECKPOINT,))
        await self._accept(invocation, concern, self._allow.match(NO_CHECKPOINT))

    async def _accept_loss(self, invocation: Invocation, paths: list[Path], reason: str) -> None:
        names = ", ".join(os.path.relpath(path, self._root) for path in paths[:5])
        if len(paths) > 5:
            names = tr_both("{listed} and {count} more", listed=names, count=len(paths) - 5)
        rules = tuple(self._allow.for_path("write", path) for path in paths)
        remedies = allowing(*rules) if len(rules) == 1 else (Remedy("checkpoint_limit"),)
        rule = self._allow.match_path("write", paths[0]) if len(paths) == 1 else None
        await self._accept(
            invocation, Concern(tr_both(reason, names=encodable(names)), remedies, rules), rule
        )

    async def _accept(self, invocation: Invocation, concern: Concern, rule: str | None) -> None:
        """Ask about a risk of loss once in a turn."""
        if concern.reason in self.accepted:
            return
        command = "".join(access.command for access in invocation.access if isinstance(access, Bash))
        await self._decider.decide(invocation, concern, rule, command, "command" if command else "text")
        self.accepted.add(concern.reason)
