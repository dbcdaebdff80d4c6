"""Going on with another model, under other settings, in a worktree, or in another conversation."""

import contextlib
from pathlib import Path

from msgspec.structs import replace

from handrail.build import enter_worktree
from handrail.conversation.conversation import Conversation
from handrail.conversation.inbox import Typed
from handrail.conversation.opening import place_notices
from handrail.conversation.picks import Picks, without_widenings
from handrail.conversation.updates import Switched
from handrail.core.errors import HandrailError
from handrail.core.events import Withdrawn
from handrail.settings.modes import most_careful
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder, move_contents


async def set_model(conversation: Conversation, model: str) -> None:
    picks = conversation.picks
    if model != conversation.settings.model:
        picks = picks.with_another_model(model)
    await reconnect(conversation, picks._replace(model=model))


async def reconnect(conversation: Conversation, picks: Picks) -> None:
    """Go on under choices that differ only in the model, its settings, the limits or the checks. Jobs go on."""
    runtime, settings = conversation.runtime, picks.applied_to(conversation.given)
    await runtime.switch_model(settings)
    runtime.set_limits(settings)
    conversation.settings = settings
    runtime.picked_model, runtime.journal.changed = picks.model, picks.changed
    conversation.record(runtime.started)


async def reopen(conversation: Conversation, given: Settings, picks: Picks) -> None:
    """Go on under other settings or choices. If they are refused, the present ones stay.

    Jobs are stopped. The sandbox's /tmp and the hosts that a yes allowed carry over.
    """
    old, old_picks = conversation.runtime, conversation.picks
    with TemporaryFolder() as aside:
        if not (conversation.settings.keep_jobs and old.workspace.jobs.running()):
            with contextlib.suppress(OSError):  # a command may have put a file in its place
                move_contents(old.workspace.boundary.temporary, aside)
        await old.agent.aclose()
        held, warnings = conversation.inbox.held, conversation.warnings
        try:
            conversation.open(given, old.journal.path, picks)
            conversation.given = given
        except HandrailError:
            conversation.open(conversation.given, old.journal.path, old_picks)
            raise
        finally:
            # What waits in the journal is still in the inbox.
            conversation.inbox.held, conversation.warnings = held, warnings
            workspace = conversation.runtime.workspace
            move_contents(aside, workspace.boundary.temporary)
            workspace.gate.decider.allow.add(old.workspace.gate.decider.unstored_rules)
    conversation.publish(conversation.started)
    if picks.worktree != old_picks.worktree:
        for notice in place_notices(conversation.settings, conversation.runtime):
            conversation.publish(notice)


async def move(conversation: Conversation, worktree: str) -> None:
    """Go on in a worktree that exists, or with "" in the workspace."""
    if worktree != conversation.settings.worktree:
        given = enter_worktree(conversation.given, worktree, may_make=False)
        await reopen(conversation, given, conversation.picks._replace(worktree=worktree))


async def switch(conversation: Conversation, path: Path | None, *, keep_picks: bool) -> Conversation:
    """Go on in another conversation, or a new one, and return it. All that waits goes there too.

    With `keep_picks` it gets this one's choices, but for settings that widen. If it cannot be opened, this one
    stays open.
    """
    old, given, picks = conversation.runtime, conversation.given, conversation.picks
    picks = picks._replace(changed=without_widenings(picks.changed, given))
    target = conversation
    if conversation.navigate:
        target = conversation.navigate(path.stem if path else None)
        if keep_picks and target.picks != picks:
            await reopen(target, target.given, picks)
    elif keep_picks:
        conversation.open(given, path, picks)
    else:
        conversation.open(replace(given, mode=most_careful(given.mode, picks.mode)), path)
    if moving := conversation.inbox.messages:
        old.agent.record(Withdrawn(tuple(moving)))
    if target is conversation:
        conversation.publish(Switched(conversation.id))
    for item in conversation.inbox.take_all():
        if isinstance(item, Typed):
            target.submit(*item)
        else:
            target.send(item)
    if target is conversation:
        await old.agent.aclose()
    return target
