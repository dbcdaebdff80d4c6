"""Putting together a new or stored conversation's runtime, and what the user should know before its first turn."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from handrail.build import Runtime, enter_worktree
from handrail.conversation.picks import Changes, Picks, overruled, resumed
from handrail.conversation.recovery import missing_ending
from handrail.core.advice import Advice, Remedy, advice_in
from handrail.core.approval import Approve
from handrail.core.errors import NoSuchWorktree, SettingsError
from handrail.core.events import Notice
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
    """`settings` has the choices that came into force."""

    settings: Settings
    runtime: Runtime
    stored: Stored
    warnings: list[Notice]


def open_runtime(
    given: Settings,
    path: Path | None,
    approve: Approve,
    llm: Model | None,
    picks: Picks | None,
    kept: Changes | None,
) -> Opened:
    """Open the journal at `path`, or a new one. With no `picks` it gets its own, as `resumed` finds them."""
    stored, warnings = Stored(path), list[str | Advice]()
    is_resumed, picks = picks is None, picks or resumed(given, stored, kept)
    if is_resumed and not _has_worktree(given, picks.worktree):
        name = picks.worktree
        warnings.append(
            tr("The worktree {name} was removed, so this conversation goes on in the workspace.", name=name)
        )
        picks = picks._replace(worktree="")
    settings = picks.applied_to(given)
    try:
        runtime = Runtime(settings, approve, path, llm, picks.model)
    except SettingsError as error:
        if not (is_resumed and picks.model):
            raise
        warnings.append(_model_not_resumed(picks.model, error))
        picks = picks.with_another_model("")
        settings = picks.applied_to(given)
        runtime = Runtime(settings, approve, path, llm)
    if path and path.exists():
        runtime.journal.open()
        for event in missing_ending(settings, stored.events):
            runtime.journal.observe(event)
            stored.events.append(event)
        runtime.agent.restore(stored.events)
    runtime.workspace.gate.is_planning, runtime.journal.changed = picks.planning, picks.changed
    runtime.journal.overruled = overruled(given, stored, picks.changed)
    if picks.effort:
        runtime.pick_effort(picks.effort)
    if picks.effort or picks.planning or picks.changed or stored.changed:
        runtime.agent.record(runtime.started)
    lasting = runtime.journal.overruled | picks.changed
    if lapsed := [name for name in stored.changed if name not in lasting]:
        warnings.append(tr("What /set changed no longer holds for: {names}.", names=", ".join(lapsed)))
    for message in stored.queued.values():
        warnings.append(tr("Still queued, and sent with your next message: {text}", text=message.text))
    notices = [
        Notice.advising(each) if isinstance(each, Advice) else Notice(each, "warning")
        for each in (*_warnings(settings, runtime), *warnings)
    ]
    return Opened(settings, runtime, stored, [*place_notices(settings, runtime), *notices])


def place_notices(settings: Settings, runtime: Runtime) -> Iterator[Notice]:
    """Which worktree the conversation is in, and what the sandbox cannot ensure there."""
    if not settings.worktree:
        return
    yield Notice.advising(worktrees.working_in(settings.worktree, settings.workdir), "info")
    is_confined = runtime.started.sandbox != "none"
    if not (is_confined and runtime.workspace.sandbox.can_mount):
        yield Notice(worktrees.not_in_place(is_confined), "warning")


def _model_not_resumed(model: str, error: Exception) -> Advice:
    why = advice_in(error) or Advice(str(error))
    cause = tr("This conversation's model, {model}, is not in use. {error}", model=model, error=why.cause)
    return Advice(cause, tr(why.how), why.remedies)


def _has_worktree(settings: Settings, name: str) -> bool:
    try:
        enter_worktree(settings, name, may_make=False)
    except NoSuchWorktree:
        return False
    return True


def _warnings(settings: Settings, runtime: Runtime) -> Iterator[str | Advice]:
    sandbox, started = runtime.workspace.sandbox, runtime.started
    yield from trust_warnings(settings.untrusted)
    if settings.omissions or settings.deny or settings.hook_commands:
        from handrail.settings.foreign.notices import set_up_warnings

        yield from set_up_warnings(settings)
    yield from (says.encoding_guessed(*guess) for guess in guessed_encodings(settings))
    for rule in take_dropped_rules(settings.project_dir):
        yield tr(
            "Dropped the stored rule `{rule}`, since it opened every host. You will be asked about each.",
            rule=rule,
        )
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
        reason = sandbox.fallback_reason
        yield tr("There is no sandbox ({reason}), so commands that may write need approval.", reason=reason)
    elif started.mode != "full" and sandbox.gaps:
        gaps = "; ".join(map(tr, sandbox.gaps))
        yield tr("The {name} sandbox is partial: {names}.", name=sandbox.name, names=gaps)
