"""Putting together a new or stored conversation's runtime, and what the user should know before its first turn."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from handrail.build import Runtime, enter_worktree
from handrail.conversation.recovery import missing_ending
from handrail.conversation.resuming import (
    resumed_effort,
    resumed_mode,
    resumed_model,
    resumed_planning,
    with_model,
)
from handrail.core.advice import Advice, Remedy
from handrail.core.approval import Approve
from handrail.core.errors import NoSuchWorktree, SettingsError
from handrail.core.events import Notice, Started
from handrail.core.language import tr
from handrail.core.model import Model
from handrail.project.stored import Stored
from handrail.settings.load import guessed_encodings
from handrail.settings.project import take_dropped_rules
from handrail.settings.table import Settings
from handrail.text import conversation as says
from handrail.text import worktrees
from handrail.text.privacy import trust_warnings


class Opened(NamedTuple):
    """`settings` has the mode and the model that came into force."""

    settings: Settings
    runtime: Runtime
    stored: Stored
    warnings: list[Notice]


def open_runtime(
    settings: Settings,
    path: Path | None,
    approve: Approve,
    llm: Model | None,
    obey_flags: bool,
    picked_model: str | None,
) -> Opened:
    """Open the journal at `path`, or a new one. Unless `picked_model` is given, its own mode and model carry over."""
    stored, warnings = Stored(path), list[str | Advice]()
    if picked_model is None:
        settings = _resumed_worktree(settings, stored.started, obey_flags, warnings)
        settings = resumed_mode(settings, stored.started, obey_flags)
        picked_model = resumed_model(settings, stored.started, obey_flags)
    chosen = with_model(settings, picked_model) if picked_model else settings
    try:
        runtime = Runtime(chosen, approve, path, llm, picked_model)
    except SettingsError as error:
        if not picked_model:
            raise
        warnings.append(says.model_not_resumed(picked_model, error))
        chosen, runtime = settings, Runtime(settings, approve, path, llm)
    if path and path.exists():
        runtime.journal.open()
        for event in missing_ending(chosen, stored.events):
            runtime.journal.observe(event)
            stored.events.append(event)
        runtime.agent.restore(stored.events)
        runtime.workspace.gate.is_planning = resumed_planning(settings, stored.started, obey_flags)
        if effort := resumed_effort(settings, stored.started, obey_flags):
            runtime.pick_effort(effort)
        if runtime.picked_effort or runtime.started.planning:
            runtime.agent.record(runtime.started)
    warnings += [says.still_queued(message.text) for message in stored.queued.values()]
    notices = [
        Notice.advising(each) if isinstance(each, Advice) else Notice(each, "warning")
        for each in (*_warnings(chosen, runtime), *warnings)
    ]
    return Opened(chosen, runtime, stored, [*place_notices(chosen, runtime), *notices])


def place_notices(settings: Settings, runtime: Runtime) -> Iterator[Notice]:
    """Which worktree the conversation is in, and what the sandbox cannot ensure there."""
    if not settings.worktree:
        return
    yield Notice.advising(worktrees.working_in(settings.worktree, settings.workdir), "info")
    is_confined = runtime.started.sandbox != "none"
    if not (is_confined and runtime.workspace.sandbox.can_mount):
        yield Notice(worktrees.not_in_place(is_confined), "warning")


def _resumed_worktree(
    settings: Settings, started: Started | None, obey_flags: bool, warnings: list[str | Advice]
) -> Settings:
    """A conversation goes on in the worktree where it was, unless a flag names another."""
    if started is None or (obey_flags and settings.worktree):
        return settings
    try:
        return enter_worktree(settings, started.worktree, may_make=False)
    except NoSuchWorktree:
        warnings.append(worktrees.gone(started.worktree))
        return enter_worktree(settings, "")


def _warnings(settings: Settings, runtime: Runtime) -> Iterator[str | Advice]:
    sandbox, started = runtime.workspace.sandbox, runtime.started
    yield from trust_warnings(settings.untrusted)
    if settings.omissions or settings.deny or settings.hook_commands:
        from handrail.settings.foreign.notices import set_up_warnings

        yield from set_up_warnings(settings)
    yield from (says.encoding_guessed(*guess) for guess in guessed_encodings(settings))
    yield from map(says.rule_dropped, take_dropped_rules(settings.project_dir))
    if started.planning:
        yield tr(says.PLANNING)
    if started.model == "local":
        how = tr(
            "For real work, export DEEPSEEK_API_KEY, OPENAI_API_KEY or ANTHROPIC_API_KEY and leave out -m local, "
            "or use -m ollama/NAME."
        )
        cause = tr("The embedded model is small and slow: it is for trying handrail out.")
        yield Advice(cause, how, (Remedy("model"),))
    if started.mode != "full" and sandbox.name == "none":
        yield says.no_sandbox(sandbox.fallback_reason)
    elif started.mode != "full" and sandbox.gaps:
        yield says.partial_sandbox(sandbox.name, sandbox.gaps)
