"""One conversation, in the protocol's words."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import acp
from acp import schema

from handrail.conversation.commands import describe_commands
from handrail.conversation.conversation import Conversation
from handrail.conversation.models import known_models, offered_models
from handrail.conversation.updates import Failed, Shown, Switched, Update, lines_of
from handrail.core.approval import Answer, Question
from handrail.core.decoding import decode
from handrail.core.errors import HandrailError, explained
from handrail.core.events import (
    AttemptChanged,
    AttemptInfo,
    OwnCommand,
    Planned,
    ReasoningDelta,
    Started,
    TextDelta,
    ToolOutput,
    ToolStarted,
    TurnResult,
)
from handrail.core.language import tr, tr_lines
from handrail.core.messages import AssistantMessage, Image, ToolResult, UserMessage
from handrail.core.text import continued
from handrail.core.turn import new_id
from handrail.project.journals import Journals
from handrail.settings.storage import write_private
from handrail.settings.table import Settings
from handrail.shells.editor import choices
from handrail.text import wording
from handrail.text.attempts import attempt_line
from handrail.text.diffs import parse_diffs
from handrail.text.lines import joined
from handrail.text.printing import output_of
from handrail.text.receipt import receipt

Json = dict[str, Any]
KINDS = {
    **dict.fromkeys(("read", "list_dir"), "read"),
    **dict.fromkeys(("write", "edit", "apply_patch"), "edit"),
    **dict.fromkeys(("glob", "grep"), "search"),
    **dict.fromkeys(("bash", "process"), "execute"),
    **dict.fromkeys(("fetch", "browser"), "fetch"),
}
STOP_REASONS = {"interrupted": "cancelled", "limit": "max_turn_requests"}
PLAN_STATES = {"todo": "pending", "doing": "in_progress", "done": "completed"}


class Session:
    """Its `id` is that of its first conversation, and stays when a command puts another in that one's place."""

    def __init__(self, client: acp.Client, settings: Settings, resume: str | None) -> None:
        self._client = client
        self._journals = Journals(settings.project_dir)
        self.conversation = Conversation(settings, self._approve, resume and self._journals.resolve(resume))
        self.id = resume or self.conversation.id
        self._stands_for = self.conversation.id
        self._warnings = list(self.conversation.warnings)
        self._output: dict[str, str] = {}
        self._outcome: TurnResult | Failed | None = None
        self._was_cancelled = False
        self._unsent: asyncio.Queue[Update] = asyncio.Queue()
        self._models = known_models(self.conversation)
        self._listed_for = self.conversation.started.model
        self._announcing = asyncio.create_task(self._announce())
        self._sending = asyncio.create_task(self._send_updates())
        self.conversation.subscribe(self._unsent.put_nowait)

    @property
    def pickers(self) -> Json:
        options = choices.config_options(self.conversation, self._models)
        return {"modes": choices.modes(self.conversation), "configOptions": options}

    async def _announce(self) -> None:
        """Tell the editor what would have delayed the session's start: the commands, and the provider's models."""
        await asyncio.sleep(0.1)  # the editor must first have the reply that names the session
        known = describe_commands(self.conversation)
        commands = [{"name": name, "description": about} for name, about in known.items()]
        await self._update("available_commands_update", availableCommands=commands)
        await self._list_models()

    async def _list_models(self) -> None:
        self._models = await offered_models(self.conversation)
        await self._show_choices()

    def _follow_model(self, model: str) -> None:
        """List the models anew, since this one may be another provider's."""
        if model != self._listed_for and self._announcing.done():
            self._listed_for = model
            self._announcing = asyncio.create_task(self._list_models())

    async def _show_choices(self) -> None:
        await self._update("config_option_update", configOptions=self.pickers["configOptions"])

    async def _show_usage(self) -> None:
        state, window = self.conversation.state, self.conversation.runtime.agent.llm.context_window
        cost = None if state.cost_usd is None else {"amount": state.cost_usd, "currency": "USD"}
        await self._update("usage_update", used=round(state.context_used * window), size=window, cost=cost)

    async def replay(self) -> None:
        for event in self.conversation.stored().events:
            if isinstance(event, UserMessage) and event.text:
                await self._update("user_message_chunk", content=_text(tr_lines(event.text)))
            elif isinstance(event, OwnCommand):
                await self._update("user_message_chunk", content=_text(f"!{event.command}"))
            elif isinstance(event, AssistantMessage) and event.text:
                await self._say(event.text)
            if not isinstance(event, Started):
                await self._show(event)

    async def prompt(self, text: str, images: Sequence[Image], notes: Sequence[str]) -> str:
        """Submit the prompt, and return the protocol's stop reason once all is done and shown."""
        while self._warnings:
            self._unsent.put_nowait(self._warnings.pop(0))
        if not self.conversation.is_busy:
            self._outcome = None
        self._was_cancelled = False
        self.conversation.submit(text, images, notes)
        await self.conversation.idle()
        await self._unsent.join()
        return self._stop_reason()

    def cancel(self) -> None:
        self._was_cancelled = True
        self.conversation.interrupt()

    async def aclose(self) -> None:
        await self.conversation.aclose()
        self._announcing.cancel()
        self._sending.cancel()

    def _stop_reason(self) -> str:
        match self._outcome:
            case _ if self._was_cancelled:
                return "cancelled"
            case Failed(error):
                raise HandrailError(explained(error))
            case TurnResult(status="failed", error=error):
                raise HandrailError(error)
            case TurnResult(status):
                return STOP_REASONS.get(status, "end_turn")
        return "end_turn"

    async def _send_updates(self) -> None:
        while True:
            update = await self._unsent.get()
            with contextlib.suppress(Exception):  # an editor that has gone must not leave a prompt waiting
                if isinstance(update, TurnResult | Failed):
                    earlier, self._outcome = self._outcome, update
                    if isinstance(earlier, Failed):  # no prompt will return it as its error now
                        await self._show(Shown(tuple(lines_of(earlier))))
                await self._show(update)
                if isinstance(update, TurnResult):
                    await self._show_usage()
                self._keep_alias()
            self._unsent.task_done()

    def _keep_alias(self) -> None:
        """Have the session's id load the conversation that took its place, once that one is stored."""
        current = self.conversation.id
        if current != self._stands_for and self._journals.path(current).exists():
            self._journals.set_alias(self.id, current)
            self._stands_for = current

    async def _show(self, update: Update) -> None:
        match update:
            case TextDelta(text):
                await self._say(text)
            case ReasoningDelta(text):
                await self._update("agent_thought_chunk", content=_text(text))
            case ToolStarted() | ToolOutput() | ToolResult():
                await self._show_call(update)
            case Planned(items):
                entries = [
                    {"content": item.text, "priority": "medium", "status": PLAN_STATES[item.status]}
                    for item in items
                ]
                await self._update("plan", entries=entries)
            case AttemptChanged(attempt):
                await self._show_attempt(attempt)
            case Started():
                await self._update(
                    "current_mode_update", currentModeId=choices.current_mode(self.conversation)
                )
                await self._show_choices()
                self._follow_model(update.model)
            case Switched():
                await self.replay()
                await self._show(self.conversation.started)
                for warning in self.conversation.warnings:
                    await self._show(warning)
            case _ if block := _block(update):
                await self._say(f"\n\n{block}\n")

    async def _show_call(self, event: ToolStarted | ToolOutput | ToolResult) -> None:
        if isinstance(event, ToolStarted):
            call, path = event.call, event.call.arguments.get("path")
            places = (
                [{"path": str(self.conversation.settings.workdir / path)}] if isinstance(path, str) else []
            )
            about = {"title": call.title, "kind": KINDS.get(call.name, "other"), "rawInput": call.arguments}
            await self._update(
                "tool_call", toolCallId=call.id, status="in_progress", locations=places, **about
            )
        elif isinstance(event, ToolOutput):
            self._output[event.id] = tail = continued(self._output.get(event.id, ""), event.text)[-4000:]
            await self._update("tool_call_update", toolCallId=event.id, content=[_content(tail)])
        else:
            self._output.pop(event.id, None)
            content = list(self._diffs(event.diff)) or [_content(output_of(event))]
            status = "completed" if event.ok else "failed"
            await self._update("tool_call_update", toolCallId=event.id, status=status, content=content)

    async def _show_attempt(self, attempt: AttemptInfo) -> None:
        """An editor has no live line, but for a call's title."""
        kind = "tool_call" if attempt.state == "waiting" else "tool_call_update"
        status = {"waiting": "pending", "running": "in_progress"}.get(attempt.state, "completed")
        await self._update(kind, toolCallId=attempt.id, title=attempt_line(attempt).text, status=status)

    async def _say(self, text: str) -> None:
        await self._update("agent_message_chunk", content=_text(text))

    async def _update(self, kind: str, /, **fields: Any) -> None:
        note = {"sessionId": self.id, "update": {"sessionUpdate": kind, **fields}}
        await self._client.session_update(self.id, schema.SessionNotification.model_validate(note).update)

    def _diffs(self, patch: str) -> Iterator[Json]:
        for diff in parse_diffs(patch):
            path = str(self.conversation.settings.workdir / diff.path)
            for hunk in diff.hunks:
                old, new = hunk.without("added"), hunk.without("removed")
                yield {"type": "diff", "path": path, "oldText": old or None, "newText": new}

    async def _approve(self, question: Question) -> Answer:
        await self._unsent.join()  # the user sees what led to a question before the question
        if question.kind == "plan":
            return await self._approve_plan(question)
        offered = [("allow_once", "allow_once", tr("Yes"))]
        if question.always:
            offered.append(("allow_always", "allow_always", tr("Always: {always}", always=question.always)))
        if question.everywhere:
            offered.append(
                ("allow_everywhere", "allow_always", tr("In all projects: {always}", always=question.always))
            )
        offered.append(("reject_once", "reject_once", tr("No")))
        detail = (
            list(self._diffs(question.detail)) if question.kind == "diff" else [_content(question.detail)]
        )
        call = {
            "toolCallId": question.call_id or "question",
            "title": question.title,
            "content": [*detail, _content(tr("Why: {reason}", reason=question.reason))],
        }
        chosen = await self._request(call, offered)
        everywhere = chosen == "allow_everywhere"
        always = everywhere or chosen == "allow_always"
        return Answer(chosen.startswith("allow"), always, by_user=bool(chosen), everywhere=everywhere)

    async def _approve_plan(self, question: Question) -> Answer:
        """The protocol has no way to edit an answer, so the plan is put in a file that the editor can open."""
        path = self.conversation.settings.project_dir / f"plan-{new_id()}.md"
        write_private(path, f"{question.detail}\n".encode())
        how = tr("To change the plan first, edit and save {path}", path=path)
        call = {
            "toolCallId": path.stem,
            "title": question.title,
            "kind": "switch_mode",
            "locations": [{"path": str(path)}],
            "content": [_content(how)],
        }
        offered = [
            ("allow_once", "allow_once", tr("Carry it out")),
            ("reject_once", "reject_once", tr("Keep planning")),
        ]
        try:
            is_approved = await self._request(call, offered) == "allow_once"
            await self._update(
                "tool_call_update", toolCallId=path.stem, status="completed" if is_approved else "failed"
            )
            if not is_approved:
                return Answer(False)
            return Answer(True, edited=decode(path.read_bytes()).text.replace("\r\n", "\n"))
        finally:
            path.unlink(missing_ok=True)

    async def _request(self, call: Json, offered: Sequence[tuple[str, str, str]]) -> str:
        """Ask for permission, and return the id of the option that was chosen, if any."""
        options = [{"optionId": id, "kind": kind, "name": name} for id, kind, name in offered]
        asked = schema.RequestPermissionRequest.model_validate(
            {"sessionId": self.id, "toolCall": call, "options": options}
        )
        response = await self._client.request_permission(asked.session_id, asked.tool_call, asked.options)
        return getattr(response.outcome, "option_id", "")


def _is_worth_a_receipt(result: TurnResult) -> bool:
    tried_to_write = bool(result.changes or result.attempts) or result.changed_nothing
    return tried_to_write or result.status not in ("done", "failed", "interrupted")


def _block(update: Update) -> str:
    """The update as a fenced block, or nothing. A failure goes back as the prompt's error."""
    match update:
        case Shown(_, diffs) if diffs:
            return wording.fenced("".join(diffs), "diff")
        case TurnResult() if _is_worth_a_receipt(update):
            return wording.fenced(joined([*receipt(update, "/undo"), *wording.ending(update)]))
        case Failed():
            return ""
    lines = lines_of(update)
    return wording.fenced(joined(lines)) if lines else ""


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _content(text: str) -> Json:
    return {"type": "content", "content": _text(wording.fenced(text))}
