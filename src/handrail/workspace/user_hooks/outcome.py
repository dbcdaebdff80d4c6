"""What a hook's exit code and output ask for."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from handrail.core.language import tr_both
from handrail.core.text import clip_middle

BLOCKS = 2
MAX_CHARACTERS = 10_000
HEARD_PLAINLY = ("SessionStart", "UserPromptSubmit")
"""The events at which the model gets output that is not JSON."""


@dataclass
class Outcome:
    """What the hooks of one event asked for, together."""

    objections: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Reasons to ask the user about the call."""
    context: list[str] = field(default_factory=list)
    """For the model."""
    messages: list[str] = field(default_factory=list)
    """For the user."""
    stop: str | None = None
    """Why the turn should end."""
    updated_input: dict[str, Any] | None = None

    def add(self, event: str, code: int, stdout: str, stderr: str) -> None:
        answer = _as_object(stdout) or {}
        specific = answer.get("hookSpecificOutput")
        specific = specific if isinstance(specific, dict) else {}
        decision = specific.get("permissionDecision") or answer.get("decision")
        reason = _text(specific.get("permissionDecisionReason") or answer.get("reason"))
        if code == BLOCKS or decision in ("deny", "block"):
            self.objections.append(reason or _text(stderr) or tr_both("It gave no reason."))
        elif decision == "ask":
            self.doubts.append(reason)
        if answer.get("continue") is False:
            self.stop = _text(answer.get("stopReason"))
        if isinstance(specific.get("updatedInput"), dict):
            self.updated_input = specific["updatedInput"]
        is_plain = code == 0 and not answer and event in HEARD_PLAINLY
        if context := _text(stdout if is_plain else specific.get("additionalContext")):
            self.context.append(context)
        if message := _text(answer.get("systemMessage")):
            self.messages.append(message)


def is_answer(output: bytes) -> bool:
    """Whether the output is an answer in JSON."""
    return _as_object(output.decode(errors="replace")) is not None


def is_garbled(event: str, stdout: str) -> bool:
    """Whether the output starts like an answer in JSON, and would be lost since it is none."""
    return event not in HEARD_PLAINLY and stdout.lstrip().startswith("{") and _as_object(stdout) is None


def _as_object(stdout: str) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(stdout.strip().removeprefix("\ufeff"), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return None


def _text(value: object) -> str:
    return clip_middle(str(value or "").strip(), MAX_CHARACTERS)
