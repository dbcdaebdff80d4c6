"""Runs one task or command, and turns its end into an exit code."""

import asyncio
import signal
import sys

import msgspec

from handrail.conversation.conversation import Conversation
from handrail.conversation.inbox import is_command
from handrail.conversation.updates import (
    Answered,
    Asked,
    Failed,
    Leave,
    Progress,
    Shown,
    Switched,
    Update,
    lines_of,
)
from handrail.core.approval import Approve, nobody
from handrail.core.errors import HandrailError, explained
from handrail.core.events import EXIT_CODES, Event, Notice, OwnCommand, Transient, TurnResult, Undone
from handrail.core.language import tr
from handrail.core.messages import UserMessage
from handrail.core.text import encodable
from handrail.settings.table import Settings
from handrail.shells.oneshot.main import Task
from handrail.text import conversation as says
from handrail.text import wording
from handrail.text.lines import joined
from handrail.text.printing import answer, print_progress, say
from handrail.text.receipt import receipt
from handrail.text.undo import in_worktree

UNPRINTED_FIELDS = {"replay", "images", "messages", "advice"}


class OneShot:
    def __init__(self, settings: Settings, task: Task) -> None:
        approve: Approve = nobody
        if task.can_ask:
            from handrail.shells.tty.approval import ask

            approve = ask
        self._task = task
        self._conversation = Conversation(settings, approve, task.resume, fork=task.fork)
        self._stopped = asyncio.Event()
        self._error: Exception | None = None
        self._code = 0
        self._answers: list[str] = []

    async def run(self, notes: tuple[str, ...]) -> int:
        conversation, task = self._conversation, self._task
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, self._stop)
        async with conversation:
            conversation.subscribe(self._draw)
            self._draw(conversation.started)
            for warning in conversation.warnings:
                self._draw(warning)
            if is_unknown := not task.is_literal and self._starts_with_a_path():
                text = tr(
                    "{name} is no command or skill, so the task is sent as it is.", name=task.text.split()[0]
                )
                self._draw(Notice(encodable(text)))
            if task.is_literal or is_unknown:
                conversation.send(UserMessage(encodable(task.text), tuple(task.images), notes), mentions=True)
            else:
                conversation.submit(task.text, task.images, notes)
            await conversation.idle()
            if isinstance(self._error, HandrailError):
                raise self._error
            if self._error:
                raise HandrailError(explained(self._error))
            if self._stopped.is_set() and not self._code:  # a command that was cut short has proved nothing
                self._code = EXIT_CODES["interrupted"]
            await self._see_jobs_out()
        return self._code

    def _starts_with_a_path(self) -> bool:
        """Whether the task is one such as "/api returns 500", which a script cannot be asked to retype."""
        if not (is_command(self._task.text) and len(self._task.text.split()) > 1):
            return False
        from handrail.conversation.commands import is_known

        return not is_known(self._conversation, self._task.text)

    def _stop(self) -> None:
        self._stopped.set()
        self._conversation.interrupt()

    def _draw(self, update: Update) -> None:
        if isinstance(update, Failed):
            self._error = update.error
        elif isinstance(update, Asked | Answered | Progress | Leave):
            return
        elif self._task.as_json:
            _print_json(self._conversation.started if isinstance(update, Switched) else update)
        elif isinstance(update, Shown) and update.diffs:
            self._answer("".join(update.diffs).removesuffix("\n"))
        elif isinstance(update, Event) and not isinstance(update, Undone | OwnCommand):
            print_progress(update)
        elif lines := lines_of(update):
            self._answer(joined(lines))
        self._note_outcome(update)

    def _answer(self, text: str) -> None:
        """Print what a command says, or write it to the file that -o names."""
        if output := self._task.output:
            self._answers.append(text)
            output.write_text("\n".join(self._answers) + "\n", "utf-8")
        else:
            answer(text)

    def _note_outcome(self, update: Update) -> None:
        match update:
            case TurnResult():
                self._code = EXIT_CODES[update.status]
                self._report(update)
            case Shown(checks=checks) if any(check.is_failure for check in checks):
                self._code = EXIT_CODES["checks_failed"]
            case Shown(checks=checks) if any(check.doubt for check in checks):
                self._code = EXIT_CODES["unproven"]
            case Undone() if update.left:
                self._code = EXIT_CODES["failed"]
            case OwnCommand() if update.exit_code:
                self._code = EXIT_CODES["interrupted" if self._stopped.is_set() else "failed"]

    def _report(self, result: TurnResult) -> None:
        output = self._task.output
        if output and (result.answer or result.status == "done"):
            output.write_text(result.answer + "\n", "utf-8")
        elif result.answer and not self._task.as_json:
            answer(result.answer)
        if self._task.as_json:
            account = [wording.denial(decision) for decision in result.denied]
        else:
            undo = in_worktree("handrail undo", self._conversation.settings.worktree)
            account = [line.text for line in receipt(result, f"`{undo}`")]
        for text in (*account, *(line.text for line in wording.ending(result))):
            say(text)

    async def _see_jobs_out(self) -> None:
        jobs = [job for job in self._conversation.state.jobs if job.exit_code is None]
        if not jobs:
            return
        urls = ", ".join(url for job in jobs for url in job.urls)
        if self._conversation.settings.keep_jobs:
            say(says.left_running(urls, len(jobs)))
        elif urls and self._task.can_ask and not self._stopped.is_set():
            say(tr("Serving at {urls}. Ctrl+C stops it.", urls=urls))
            await self._stopped.wait()
        else:
            say(says.job_stopped(urls))


def _print_json(update: Update) -> None:
    if isinstance(update, Transient):
        return
    fields = {
        name: value for name, value in msgspec.to_builtins(update).items() if name not in UNPRINTED_FIELDS
    }
    sys.stdout.buffer.write(msgspec.json.encode(fields) + b"\n")
    sys.stdout.buffer.flush()
