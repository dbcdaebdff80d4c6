"""A journal as a trajectory in ATIF, the format that Harbor and its leaderboards read."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from handrail import __version__
from handrail.conversation.records import masked_entries
from handrail.core.errors import SettingsError
from handrail.core.events import CheckRun, Compacted, Event, OwnCommand, Rewound, Started, TurnResult, Undone
from handrail.core.language import tr
from handrail.core.messages import AssistantMessage, ToolResult, UserMessage
from handrail.core.turn import Spending
from handrail.settings.table import Settings
from handrail.text.commands import NOTHING_SAID

Step = dict[str, Any]


def trajectory(settings: Settings, journal: Path) -> bytes:
    """Every step of the journal, roads not taken included. The totals also count summaries and sub-agents."""
    steps: list[Step] = []
    callers: dict[str, Step] = {}
    spending, model = Spending(), ""
    for event, time in masked_entries(settings, journal):
        spending.count(event)
        if isinstance(event, Started):
            model = event.model
        elif isinstance(event, ToolResult) and event.id in callers:
            observation = callers[event.id].setdefault("observation", {"results": []})
            observation["results"].append({"source_call_id": event.id, "content": event.output})
        elif fields := _fields(event, model):
            timestamp = datetime.fromtimestamp(time, UTC).isoformat()
            steps.append(step := {"step_id": len(steps) + 1, "timestamp": timestamp, **fields})
            callers |= {call["tool_call_id"]: step for call in step.get("tool_calls", ())}
    if not steps:
        raise SettingsError(tr(NOTHING_SAID))
    document = {
        "schema_version": "ATIF-v1.8",
        "session_id": journal.stem,
        "agent": {"name": "handrail", "version": __version__, "model_name": model},
        "steps": steps,
        "final_metrics": {
            "total_prompt_tokens": spending.usage.input_tokens,
            "total_completion_tokens": spending.usage.output_tokens,
            "total_cached_tokens": spending.usage.cached_tokens,
            "total_cost_usd": spending.cost_usd,
            "total_steps": len(steps),
        },
    }
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def _fields(event: Event, model: str) -> Step | None:
    match event:
        case UserMessage():
            step: Step = {"source": "user" if event.text else "system", "message": event.content}
            return step | {"extra": {"pictures": len(event.images)}} if event.images else step
        case AssistantMessage():
            return _reply(event, model)
        case Compacted(messages):
            said = [each.content for each in messages if isinstance(each, UserMessage)]
            return {"source": "system", "message": "compacted", "extra": {"kept": said}}
        case CheckRun() | OwnCommand() | Undone() | Rewound() | TurnResult():
            extra = msgspec.to_builtins(event)
            return {"source": "system", "message": extra.pop("type"), "extra": extra}
    return None


def _reply(reply: AssistantMessage, model: str) -> Step:
    return {
        "source": "agent",
        "model_name": reply.model or model,
        "message": reply.text,
        "reasoning_content": reply.reasoning or None,
        "tool_calls": [
            {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
            for call in reply.tool_calls
        ],
        "metrics": {
            "prompt_tokens": reply.usage.input_tokens,
            "completion_tokens": reply.usage.output_tokens,
            "cached_tokens": reply.usage.cached_tokens,
            "cost_usd": reply.cost_usd,
        },
    }
