"""Failures that are explained in a sentence, never with a traceback."""

import importlib.util

from handrail.core.advice import Advice
from handrail.core.events import Status, TurnResult
from handrail.core.language import tr_both
from handrail.core.text import encodable


class HandrailError(Exception):
    """The message says what went wrong and, where there is one, the next step."""


class NoSuchWorktree(HandrailError):
    """It was never made, or has been removed."""


class SettingsError(HandrailError):
    """Wrong usage or settings."""


class ModelError(HandrailError):
    """The model gave no reply, and retrying is over."""


class ContextOverflow(ModelError):
    """The request did not fit the window, which is `limit` tokens if the provider said."""

    def __init__(self, message: str, limit: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit


class RequestRefused(ModelError):
    """The provider objects to this very request, so it will refuse it again."""


class ToolError(HandrailError):
    """A call failed. The message goes to the model as the result."""


class Denied(ToolError):
    """The gate or the user refused the call."""


class TurnStopped(HandrailError):
    """Raised by a hook to end the turn with `status`."""

    def __init__(self, status: Status, reason: str | Advice) -> None:
        super().__init__(reason)
        self.status: Status = status


class MessageRefused(HandrailError):
    """Raised by a hook to keep a message of the user's from the model."""


class TurnFailed(HandrailError):
    """`Agent.run` did not finish its task; `result` says how far it got."""

    def __init__(self, result: TurnResult) -> None:
        super().__init__(result.error or result.status)
        self.result = result


def explained(error: BaseException) -> str:
    """Any exception in one sentence."""
    return encodable(str(error) if isinstance(error, HandrailError) else f"{type(error).__name__}: {error}")


def require_extra(extra: str, *modules: str) -> None:
    """Give the install command when a feature's optional packages are absent."""
    if not all(importlib.util.find_spec(module) for module in modules):
        raise SettingsError(
            tr_both(
                'This needs the "{extra}" extra. In the handrail clone, run: uv tool install '
                '".[{extra}]" (or pip install ".[{extra}]")',
                extra=extra,
            )
        )
