"""One conversation, as a shell holds it."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Self

from msgspec.structs import replace

from handrail.build import Runtime
from handrail.core.access import Grant
from handrail.core.approval import Approve, nobody
from handrail.core.errors import HandrailError
from handrail.core.events import Event, Notice, Started
from handrail.core.messages import UserMessage
from handrail.core.model import Model
from handrail.core.turn import Spending
from handrail.journal import Journals, read_entries
from handrail.llm.embedded import ADVICE
from handrail.settings.load import key_is_for_another
from handrail.settings.providers import PROVIDERS
from handrail.settings.table import Mode, Settings

LATEST = ""
"""As `resume`, this folder's last conversation."""


class Conversation:
    def __init__(
        self,
        settings: Settings,
        approve: Approve = nobody,
        resume: str | None = None,
        llm: Model | None = None,
    ) -> None:
        path = None if resume is None else Journals(settings.project_dir).find(resume or None)
        self.settings = settings
        self.parts = Runtime(settings, approve, path, llm)
        self.agent = self.parts.agent
        self.jobs = self.parts.workspace.jobs
        self.spending = Spending()
        self._shared: list[str] = []
        if path:
            self.agent.restore(list(self._counted(self.stored())))
            self.parts.journal.open()

    @property
    def started(self) -> Started:
        return self.parts.started

    @property
    def id(self) -> str:
        return self.parts.journal.path.stem

    @property
    def context_used(self) -> float:
        """The share of the window."""
        context = self.agent.context
        return context.size(self.agent.messages, self.agent.prefix) / context.window if context else 0

    def stored(self) -> Iterator[Event]:
        path = self.parts.journal.path
        return (entry.event for entry in read_entries(path)) if path.exists() else iter(())

    def warnings(self) -> list[Notice]:
        """What the user should know before the first turn."""
        sandbox, texts = self.parts.workspace.sandbox, []
        if self.settings.untrusted:
            texts.append(
                f"Ignored {', '.join(self.settings.untrusted)}: run `handrail trust`, or pass --trust."
            )
        if self.started.model == "local":
            texts.append(ADVICE)
        if self.started.mode != "full" and sandbox.name == "none":
            texts.append(
                f"There is no sandbox ({sandbox.fallback_reason}), so commands that may write need approval."
            )
        elif self.started.mode != "full" and sandbox.gaps:
            texts.append(f"The {sandbox.name} sandbox is partial: {'; '.join(sandbox.gaps)}.")
        return [Notice(text, "warning") for text in texts]

    def send(self, message: UserMessage) -> AsyncGenerator[Event, None]:
        shared, self._shared = self._shared, []
        return self._relayed(self.agent.stream(replace(message, notes=(*shared, *message.notes))))

    def compact(self) -> AsyncGenerator[Event, None]:
        return self._relayed(self.agent.compact())

    async def run_own(self, command: str, show: Callable[[str], None]) -> int | None:
        """Run a command that the user typed, as they would in a shell. The model sees it with the next message."""
        job = await self.jobs.run(command, self.settings.workdir, Grant(sandboxed=False), 600, show)
        if job.awaits_input:
            await job.stop()
            self.jobs.reported(job)
            raise HandrailError("It waited for input, which a !command cannot get, so it was stopped.")
        state = (
            f"exit code {job.exit_code}" if job.exit_code is not None else f"still running as job {job.id}"
        )
        self._shared.append(
            self.parts.redact(f"The user ran `{command}` ({state}):\n{job.output.take_new()}")
        )
        return job.exit_code

    def set_mode(self, mode: Mode) -> None:
        self.parts.workspace.gate.mode = mode
        self.settings = replace(self.settings, mode=mode)
        self.parts.journal.observe(self.started)

    async def set_model(self, model: str) -> None:
        old, prefix = self.settings, model.partition("/")[0]
        if self.agent.is_busy:
            raise HandrailError("Let the turn end, or stop it, before changing the model.")
        if (
            "/" not in model
            and prefix not in (*PROVIDERS, *old.providers, "local")
            and "/" in self.started.model
        ):
            model = model if old.base_url else f"{self.started.model.partition('/')[0]}/{model}"
        leaves = key_is_for_another(
            {"model": old.model, "api_key": old.api_key, "base_url": old.base_url}, {"model": model}
        )
        settings = replace(old, model=model, api_key="" if leaves else old.api_key, price=None)
        await self.parts.switch_model(settings)
        self.settings = settings

    async def switched(self, resume: str | None) -> "Conversation":
        """Another conversation in place of this one, which stays open if that fails."""
        if resume == self.id:
            return self
        other = Conversation(self.settings, self.agent.approve, resume)
        await self.aclose()
        return other

    async def aclose(self) -> None:
        await self.agent.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _counted(self, events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            self.spending.count(event)
            yield event

    async def _relayed(self, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Event, None]:
        async with contextlib.aclosing(events):
            async for event in events:
                self.spending.count(event)
                yield event
