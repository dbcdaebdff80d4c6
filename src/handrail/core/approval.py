"""How the agent asks the user."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct


class Question(Struct, frozen=True):
    """`detail` is exactly what will happen. `always` is the rule that "always" would store, if any."""

    title: str
    reason: str
    detail: str = ""
    kind: Literal["command", "diff", "text", "plan"] = "text"
    always: str = ""
    call_id: str = ""
    everywhere: bool = False
    """Whether the rule may also be stored for all projects."""
    attempt: int = 0
    """Which of several attempts asks, if one does. The title says so too."""


class Answer(Struct, frozen=True):
    """`advice` goes to the model with a no. `by_user` is false when nobody was there to ask."""

    allowed: bool
    always: bool = False
    advice: str = ""
    by_user: bool = True
    everywhere: bool = False
    """With `always`, the rule is stored for all projects, if the question offers that."""
    edited: str = ""
    """A plan as the user has changed it. With a no and no advice, they are asked about that version."""


Approve = Callable[[Question], Awaitable[Answer | bool]]
Ask = Callable[[Question], Awaitable[Answer]]


async def nobody(question: Question) -> Answer:
    """With nobody to ask, the answer is no."""
    return Answer(allowed=False, by_user=False)
