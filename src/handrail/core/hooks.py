"""How limits, checkpoints, checks, jobs and the journal plug into the loop."""

from collections.abc import Sequence

from handrail.core.events import Event
from handrail.core.turn import Turn


class Hook:
    """Override what you need. Hooks are called in order; all but `end` may raise `TurnStopped`."""

    def observe(self, event: Event) -> None:
        """See every event as it happens."""

    def restore(self, event: Event) -> None:
        """See every stored event of a conversation that is being resumed."""

    async def begin(self, turn: Turn) -> None:
        """The user has spoken."""

    async def before_step(self, turn: Turn) -> Sequence[str]:
        """Before each step: notes for the model. Those before the first join the user's message."""
        return ()

    async def before_write(self, turn: Turn) -> None:
        """A call that may change something is about to run."""

    async def after_write(self, turn: Turn) -> None:
        """That call is over, however it ended."""

    async def before_finish(self, turn: Turn) -> str | None:
        """The model thinks that it is done. Return an objection to send it back to work."""
        return None

    async def end(self, turn: Turn) -> None:
        """The turn is over, however it ended. Add to `turn` what its result should say."""

    def pinned_notes(self) -> Sequence[str]:
        """What the model must still know after a compaction."""
        return ()

    async def aclose(self) -> None:
        """The conversation is over."""
