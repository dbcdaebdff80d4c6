"""Anthropic Messages."""

from collections.abc import Sequence
from typing import Any

from handrail.core.messages import AssistantMessage, ToolResult, ToolSchema, Usage
from handrail.llm import catalog
from handrail.llm.draft import Draft
from handrail.llm.faults import fault_from, unfinished
from handrail.llm.protocols.wire import Input, Json, Wire, as_base64, as_json, legal_name, with_calls

CACHE = {"cache_control": {"type": "ephemeral"}}
THINKING = ("thinking", "redacted_thinking")
THINKS_BY_DEFAULT = r"claude-(fable|[a-z]+-[5-9])"
THINKS_BETWEEN_TOOLS = r"claude-sonnet-(5[-.][5-9]|[6-9])"
BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_000, "max": 31_000}


class Anthropic(Wire):
    open_runs = 3  # the cache marks move on

    def headers(self) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | super().headers()

    def body(self, history: list[Any], tools: Sequence[ToolSchema], system: str) -> Json:
        endpoint = self.endpoint
        max_tokens = endpoint.max_tokens or self.longest_reply
        return {
            "model": endpoint.model or "local",
            "stream": True,
            "max_tokens": max_tokens,
            **self._thinking(max_tokens),
            "tools": [self._tool(tool) for tool in tools],
            "system": [{"type": "text", "text": system, **CACHE}] if system.strip() else None,
            "messages": history,
        }

    def _tool(self, tool: ToolSchema) -> Json:
        encoded: Json = {
            "name": tool["name"],
            "description": tool["description"],
            "input_schema": tool["parameters"],
        }
        # Otherwise a long file is held back until it is whole, which looks like a stall.
        if self.is_from("claude") and "tool_streaming" not in self.refused:
            encoded["eager_input_streaming"] = True
        return encoded

    def _thinking(self, max_tokens: int) -> Json:
        effort, model = self.effort, self.endpoint.model
        adaptive = {"type": "adaptive"}
        if "summary" not in self.refused:
            adaptive["display"] = "summarized"  # the remarks between calls come as thinking, empty by default
        if effort is None:
            is_on = catalog.is_named(model, THINKS_BY_DEFAULT) and "effort" not in self.refused
            return {"thinking": adaptive} if is_on else {}
        if effort == "none":
            lowest = "between_tools" if catalog.is_named(model, THINKS_BETWEEN_TOOLS) else "disabled"
            return {"thinking": {"type": lowest}}
        if catalog.is_named(model, catalog.OLDER_CLAUDE):
            return {"thinking": {"type": "enabled", "budget_tokens": min(BUDGETS[effort], max_tokens - 1)}}
        return {
            "thinking": {"type": "enabled"} if self.endpoint.vendor == "deepseek" else adaptive,
            "output_config": {"effort": "low" if effort == "minimal" else effort},
        }

    def encode_assistant(self, message: AssistantMessage) -> list[Json]:
        """The blocks as they came or, if the reply was changed since, its thinking, text and calls."""
        replay = self.replay(message)
        blocks = replay.get("blocks") or replay.get("thinking", [])  # format 1 kept only the thinking
        calls = [
            {
                "type": "tool_use",
                "id": self.call_id(call.id),
                "name": legal_name(call.name),
                "input": call.arguments,
            }
            for call in message.tool_calls
        ]
        said = "".join(block["text"] for block in blocks if block["type"] == "text")
        called = sum(block["type"] == "tool_use" for block in blocks)
        if (said, called) == (message.text, len(calls)) and not replay.get("stale"):
            content = with_calls(blocks, "tool_use", calls)
            while message.stop != "done" and content and content[-1]["type"] in THINKING:
                content.pop()  # it was cut off before its signature
        else:
            content = [*self._thinking_of(blocks, replay), {"type": "text", "text": message.text}, *calls]
        if calls and message.model != self.endpoint.name and self.is_from("deepseek", "kimi"):
            # They refuse calls that come with no thinking.
            content.insert(0, {"type": "thinking", "thinking": "(not kept)", "signature": ""})
        content = [block for block in content if block["type"] != "text" or block["text"].strip()]
        return [{"role": "assistant", "content": content}]

    def _thinking_of(self, blocks: list[Json], replay: Json) -> list[Json]:
        if replay.get("stale") and not self.is_from("deepseek", "kimi", "minimax"):  # they check no signature
            return []
        return [block for block in blocks if block["type"] in THINKING]

    def encode_input(self, messages: Sequence[Input], recent: bool) -> list[Json]:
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
                _extend(event["index"], event["delta"], draft)
            case "message_delta":
                draft.ending |= {name: value for name, value in event["delta"].items() if value}
                _read_usage(event.get("usage"), draft)
            case "message_stop":
                _end(draft.ending, draft)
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
            draft.blocks[index] = {"type": "text", "text": block.get("text") or ""}
        case "thinking":
            draft.think(block.get("thinking"))
            draft.blocks[index] = {"thinking": "", "signature": ""} | block
        case "redacted_thinking":
            draft.blocks[index] = block
        case "tool_use":
            given = as_json(block["input"]) if block.get("input") else ""
            draft.open_calls[index] = draft.add_call(block.get("id") or "", block["name"], given)
            draft.blocks[index] = {"type": "tool_use"}
    draft.count_reasoning(100)  # so that neither a stall nor an endless run of empty blocks is missed


def _extend(index: int, delta: Json, draft: Draft) -> None:
    match delta["type"]:
        case "text_delta":
            draft.say(delta["text"])
            draft.blocks.setdefault(index, {"type": "text", "text": ""})["text"] += delta["text"]
        case "thinking_delta":
            draft.think(delta["thinking"])
            draft.blocks[index]["thinking"] += delta["thinking"]
        case "signature_delta":
            draft.count_reasoning(len(delta["signature"]) // 4)
            draft.blocks[index]["signature"] += delta["signature"]
        case "input_json_delta" if index in draft.open_calls:
            draft.extend_call(draft.open_calls[index], delta["partial_json"])


def _end(ending: Json, draft: Draft) -> None:
    match ending.get("stop_reason"):
        case "end_turn" | "tool_use" | "stop_sequence":
            draft.stop = "done"
        case "max_tokens":
            draft.stop = "cut_off"
        case "refusal":
            draft.say((ending.get("stop_details") or {}).get("explanation"))
            if not draft.text:
                draft.say("No reason was given.")  # untranslated: it stands as the model's own words
            draft.stop = "refused"
        case reason:
            raise unfinished(reason)
    blocks = list(draft.blocks.values())
    is_usual = all(block["type"] == "tool_use" for block in blocks[1:])
    if blocks and (not is_usual or blocks[0]["type"] in THINKING):
        draft.replay["blocks"] = blocks


def _read_usage(usage: Json | None, draft: Draft) -> None:
    counts = draft.counts
    counts |= {name: value for name, value in (usage or {}).items() if isinstance(value, int)}
    cached = counts.get("cache_read_input_tokens", 0)
    draft.cache_writes = counts.get("cache_creation_input_tokens", 0)
    prompt = counts.get("input_tokens", 0) + cached + draft.cache_writes
    draft.usage = Usage(prompt, cached, counts.get("output_tokens", 0))
