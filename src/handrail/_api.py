"""The names that `handrail` exports."""

from handrail.build import build_agent, build_registry
from handrail.conversation.conversation import Conversation, open_conversation
from handrail.conversation.updates import Asked, Failed, Shown
from handrail.core.agent import Agent
from handrail.core.approval import Answer, Question
from handrail.core.context import ContextManager
from handrail.core.errors import (
    ContextOverflow,
    HandrailError,
    ModelError,
    SettingsError,
    ToolError,
    TurnFailed,
)
from handrail.core.events import (
    AttemptChanged,
    AttemptInfo,
    Charged,
    CheckRun,
    Choice,
    Compacted,
    Decision,
    Event,
    Notice,
    PlanItem,
    Planned,
    ReasoningDelta,
    Retrying,
    TextDelta,
    ToolOutput,
    ToolStarted,
    TurnResult,
)
from handrail.core.messages import AssistantMessage, Image, Message, ToolCall, ToolResult, Usage, UserMessage
from handrail.core.registry import ToolRegistry
from handrail.core.reports import Failure, FileChange, JobInfo, Outcomes
from handrail.knowledge.memory import Memory
from handrail.llm.client import LLMClient

__all__ = [
    "Agent",
    "Answer",
    "Asked",
    "AssistantMessage",
    "AttemptChanged",
    "AttemptInfo",
    "Charged",
    "CheckRun",
    "Choice",
    "Compacted",
    "ContextManager",
    "ContextOverflow",
    "Conversation",
    "Decision",
    "Event",
    "Failed",
    "Failure",
    "FileChange",
    "HandrailError",
    "Image",
    "JobInfo",
    "LLMClient",
    "Memory",
    "Message",
    "ModelError",
    "Notice",
    "Outcomes",
    "PlanItem",
    "Planned",
    "Question",
    "ReasoningDelta",
    "Retrying",
    "SettingsError",
    "Shown",
    "TextDelta",
    "ToolCall",
    "ToolError",
    "ToolOutput",
    "ToolRegistry",
    "ToolResult",
    "ToolStarted",
    "TurnFailed",
    "TurnResult",
    "Usage",
    "UserMessage",
    "build_agent",
    "build_registry",
    "open_conversation",
]
