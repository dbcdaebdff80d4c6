"""Anthropic Messages."""

import re
from collections.abc import Sequence
from typing import Any

from handrail.core.messages import AssistantMessage, ToolResult, ToolSchema, Usage
from handrail.llm.draft import Draft, DraftCall
from handrail.llm.faults import Fault, fault_from
from handrail.llm.protocols.wire import Input, Json, Wire, as_base64, as_json, legal_name

CACHE = {"cache_control": {"type": "ephemeral"}}
DEFAULT_MAX_TOKENS = 32_000
TAKES_A_BUDGET = re.compile(r"claude-(3|(haiku|sonnet|opus)-4($|-[0-5]))")
BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_000, "max": 31_000}


class Anthropic(Wire):
    def headers(self) -> dict[str, str]:
        return super().headers() | {"anthropic-version": "2023-06-01"}

    def body(self, history: list[Any], tools: Sequence[ToolSchema], system: str) -> Json:
        max_tokens = self.endpoint.max_tokens or min(DEFAULT_MAX_TOKENS, self.endpoint.window // 5)
        return {
            "model": self.endpoint.model or "local",
            "stream": True,
            "max_tokens": max_tokens,
            **self._effort(max_tokens),
            "tools": [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in tools
            ],
            "system": [{"type": "text", "text": system, **CACHE}] if system.strip() else None,
            "messages": history,
        }

    def _effort(self, max_tokens: int) -> Json:
        effort = self.endpoint.effort
        if effort is None:
            return {}
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        if TAKES_A_BUDGET.search(self.endpoint.model):
            return {"thinking": {"type": "enabled", "budget_tokens": min(BUDGETS[effort], max_tokens - 1)}}
        adaptive = {"type": "adaptive", "display": "summarized"}
        return {
            "thinking": {"type": "enabled"} if self.endpoint.vendor == "deepseek" else adaptive,
            "output_config": {"effort": "low" if effort == "minimal" else effort},
        }

    def spell_reply(self, message: AssistantMessage) -> list[Json]:
        replay = self.replay(message)
        needs_thinking = "deepseek" in self.identity or "kimi" in self.identity
        blocks = list(replay.get("thinking", ())) if needs_thinking or not replay.get("stale") else []
        if message.text.strip():
            blocks.append({"type": "text", "text": message.text})
        for call in message.tool_calls:
            named = {"id": self.call_id(call.id), "name": legal_name(call.name)}
            blocks.append({"type": "tool_use", **named, "input": call.arguments})
        return [{"role": "assistant", "content": blocks}]

    def spell_input(self, messages: Sequence[Input], recent: bool) -> list[Json]:
        blocks: list[Json] = []
        for message in messages:
            text, images = self.shown(message)
            content: list[Json] = [{"type": "text", "text": text if text.strip() else "(nothing)"}]
            for image in images:
                source = {"type": "base64", "media_type": image.media_type, "data": as_base64(image)}
                content.append({"type": "image", "source": source})
            if isinstance(message, ToolResult):
                result = {"type": "tool_result", "tool_use_id": self.call_id(message.id), "content": content}
                blocks.append(result if message.ok or images else result | {"is_error": True})
            else:
                blocks += content
        if recent:  # the older of the two marks is where the last request ended, however long the step was
            blocks[-1] |= CACHE
        return [{"role": "user", "content": blocks}]

    def read(self, event: Json, draft: Draft) -> None:
        match event.get("type"):
            case "message_start":
                _read_usage(event["message"].get("usage"), draft)
            case "content_block_start":
                _start(event["index"], event["content_block"], draft)
            case "content_block_delta":
                _extend(draft.parts.get(event["index"]), event["delta"], draft)
            case "message_delta":
                draft.parts["ending"] = event["delta"]
                _read_usage(event.get("usage"), draft)
            case "message_stop":
                _end(draft.parts.get("ending", {}), draft)
            case "message":
                for index, block in enumerate(event["content"]):
                    _start(index, block, draft)
                _read_usage(event.get("usage"), draft)
                _end(event, draft)
            case _ if event.get("error"):
                raise fault_from(event)


def _start(index: int, block: Json, draft: Draft) -> None:
    match block["type"]:
        case "text":
            draft.say(block.get("text"))
        case "thinking" | "redacted_thinking":
            draft.think(block.get("thinking"))
            blank = {"thinking": "", "signature": ""} if block["type"] == "thinking" else {}
            draft.parts[index] = blank | block
            draft.replay.setdefault("thinking", []).append(draft.parts[index])
        case "tool_use":
            given = as_json(block["input"]) if block.get("input") else ""
            draft.parts[index] = DraftCall(block.get("id") or "", block["name"], given)
            draft.calls.append(draft.parts[index])


def _extend(part: Any, delta: Json, draft: Draft) -> None:
    match delta["type"]:
        case "text_delta":
            draft.say(delta["text"])
        case "thinking_delta":
            draft.think(delta["thinking"])
            part["thinking"] += delta["thinking"]
        case "signature_delta":
            part["signature"] += delta["signature"]
        case "input_json_delta" if part:
            part.arguments += delta["partial_json"]


def _end(ending: Json, draft: Draft) -> None:
    match ending.get("stop_reason"):
        case "max_tokens":
            draft.stop = "cut_off"
        case "refusal":
            draft.say((ending.get("stop_details") or {}).get("explanation"))
            draft.stop = "refused"
        case "model_context_window_exceeded" as reason:
            raise Fault("overflow", reason)
        case "schema_enforcement_failed" as reason:
            raise Fault("passing", reason)
        case _:
            draft.stop = "done"


def _read_usage(usage: Json | None, draft: Draft) -> None:
    counts = draft.parts.setdefault("usage", {})
    counts |= {name: value for name, value in (usage or {}).items() if isinstance(value, int)}
    cached, draft.cache_writes = (
        counts.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation")
    )
    prompt = counts.get("input_tokens", 0) + cached + draft.cache_writes
    draft.usage = Usage(prompt, cached, counts.get("output_tokens", 0))
