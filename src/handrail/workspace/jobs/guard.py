"""Taking back, around each command, what it did and no sandbox could stop."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.core.access import Grant
from handrail.core.events import Notice
from handrail.core.language import tr
from handrail.core.turn import Turn
from handrail.safety.boundary import Boundary
from handrail.safety.controls import Controls
from handrail.safety.rule_files import RuleFiles
from handrail.safety.saved_files import Reverted
from handrail.settings.table import Settings
from handrail.text.sandbox import exemption, reverted_text, set_aside_text

if TYPE_CHECKING:
    from handrail.safety.new_paths import NewPaths, SetAside
    from handrail.workspace.jobs.job import Job

FOLLOW_SECONDS = 0.1


class Guard:
    """Puts back hooks and settings, and sets aside new files that a deny rule names. `tidy` follows each time."""

    def __init__(
        self, settings: Settings, boundary: Boundary, can_guard: bool, tidy: Callable[[], None]
    ) -> None:
        self._settings = settings
        self._boundary = boundary
        self._tidy = tidy
        self._controls = Controls(settings, boundary, can_guard)
        self._rule_files = RuleFiles(settings, boundary, can_guard)
        self._reverted: list[Reverted] = []
        self._set_aside: list[SetAside] = []
        self._told_aside: set[Path] = set()
        """A cache is made again by every run, and the user is told once."""
        self._followed: dict[Job, asyncio.Task[None]] = {}

    async def watch(self, grant: Grant) -> None:
        """Note how things stand before a command."""
        rules_hold = self._settings.deny and not grant.passes_rules
        if not grant.sandboxed:
            self.revert()
            self.release()
            if rules_hold:
                await asyncio.to_thread(self._rule_files.watch_unsandboxed)
        elif grant.write:
            await asyncio.to_thread(self._watch_sandboxed, grant)
        if rules_hold and grant.write:
            self._move_new_paths()
            await asyncio.to_thread(self._new_paths.watch, grant.writes)

    def follow(self, job: "Job") -> None:
        """Keep watch, between turns too, for as long as a job could change git's config."""
        self._followed[job] = asyncio.create_task(self._follow(job))

    def revert(self) -> None:
        self._reverted += self._controls.revert() + self._rule_files.revert()
        self._move_new_paths()
        self._tidy()

    def release(self) -> None:
        """From now on, changes are the user's."""
        if not self._followed:
            self._controls.release()
            self._rule_files.release()
        if self._settings.deny:
            self._new_paths.release()

    def report(self, turn: Turn) -> list[str]:
        """Tell the user what was taken back since the last report, and return the same for the model."""
        self.revert()  # a job may have been at work since its call
        texts, self._reverted = [reverted_text(*each) for each in self._reverted], []
        for text in texts:
            turn.emit(Notice(text, "warning"))
        moved, self._set_aside = self._set_aside, []
        for each in moved:
            texts.append(text := set_aside_text(*each))
            if each.path not in self._told_aside:
                self._told_aside.add(each.path)
                turn.emit(Notice.advising(exemption(tr(text), each.rule), "warning"))
        return texts

    async def aclose(self) -> None:
        await asyncio.gather(*self._followed.values())

    @cached_property
    def _new_paths(self) -> "NewPaths":
        from handrail.safety.new_paths import NewPaths

        return NewPaths(self._settings, self._boundary)

    def _watch_sandboxed(self, grant: Grant) -> None:
        self._rule_files.watch(grant.opens_git, grant.writes)
        self._controls.watch(grant.opens_git)

    async def _follow(self, job: "Job") -> None:
        while not job.is_over:
            await job.wait(FOLLOW_SECONDS)
            self._reverted += self._controls.revert() + self._rule_files.revert()
        del self._followed[job]

    def _move_new_paths(self) -> None:
        if self._settings.deny:
            self._set_aside += self._new_paths.set_aside()
