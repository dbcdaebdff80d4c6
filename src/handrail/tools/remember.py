"""The model's way to add to the memory."""

from handrail.core.redaction import Redactor
from handrail.core.tools import Effect, Tool, tool_from
from handrail.knowledge.memory import Memory, Scope


def remember_tool(memory: Memory, redact: Redactor) -> Tool:
    def remember(text: str, scope: Scope = "project") -> str:
        """Keep one lasting fact or preference for later conversations, in the user's language.
        No secrets. Scope user is for all projects."""
        return f"Remembered as fact {memory.add(redact(text), scope)} ({scope})."

    # A fact steers later conversations, so it needs the approval that any other write does.
    return tool_from(remember, Effect.WRITE)
