"""OpenAI Responses, used without state on the server."""

from collections.abc import Sequence
from typing import Any

from handrail.core.language import tr_both
from handrail.core.messages import AssistantMessage, ToolResult, ToolSchema, Usage
from handrail.llm import catalog
from handrail.llm.draft import Draft, DraftCall
from handrail.llm.faults import fault_from, unfinished
from handrail.llm.protocols.wire import Input, Json, Wire, as_url, legal_name, with_calls

REASONING_MODELS = r"gpt-[5-9]|o[134]"


class Responses(Wire):
    spells_arguments = True

    def body(self, history: list[Any], tools: Sequence[ToolSchema], system: str) -> Json:
        endpoint = self.endpoint
        return {
            "model": endpoint.model or "local",
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": endpoint.max_tokens and max(endpoint.max_tokens, 16),
            "reasoning": self._reasoning() or None,
            "prompt_cache_key": self.cache_key(history, system),
            "tools": [{"type": "function", **tool, "strict": False} for tool in tools],
            "instructions": system,
            "input": history,
        }

    def _reasoning(self) -> Json:
        reasoning: Json = {"effort": self.effort} if self.effort else {}
        reasons = self.effort or catalog.is_named(self.endpoint.model, REASONING_MODELS)
        if reasons and not self.refused & {"summary", "effort"}:
            reasoning["summary"] = "auto"
        return reasoning

    def encode_assistant(self, message: AssistantMessage) -> list[Json]:
        """The items as they came or, if the reply was changed since, its reasoning, text and calls."""
        replay = self.replay(message)
        came = replay.get("items") or replay.get("reasoning", [])  # format 1 kept only the reasoning
        items = [item for item in came if item["type"] != "reasoning" or _is_usable(item, replay)]
        calls = [
            {
                "type": "function_call",
                "call_id": self.call_id(call.id),
                "name": legal_name(call.name),
                "arguments": self.arguments(message, call),
            }
            for call in message.tool_calls
        ]
        texts = [_text_of(item) for item in items if item["type"] == "message"]
        called = sum(item["type"] == "function_call" for item in items)
        is_whole = items == came and not replay.get("stale") and all(map(str.strip, texts))
        if is_whole and ("".join(texts), called, message.stop) == (message.text, len(calls), "done"):
            while items and items[-1]["type"] == "reasoning":  # one with no following item is refused
                items.pop()
            return with_calls(items, "function_call", calls)
        # With no ids on the text and the calls, nothing is stranded by the reasoning that was dropped.
        rebuilt = [item for item in items if item["type"] == "reasoning"]
        if message.text.strip():
            content = [{"type": "output_text", "text": message.text, "annotations": []}]
            rebuilt.append({"type": "message", "role": "assistant", "content": content})
            if phases := [item["phase"] for item in (replay, *items) if item.get("phase")]:
                rebuilt[-1]["phase"] = phases[-1]
        return rebuilt + calls

    def encode_input(self, messages: Sequence[Input], recent: bool) -> list[Json]:
        items: list[Json] = []
        for message in messages:
            text, images = self.shown(message)
            content = [{"type": "input_text", "text": text}]
            content += [{"type": "input_image", "image_url": as_url(image)} for image in images]
            if isinstance(message, ToolResult):
                output = content if images else text
                items.append(
                    {"type": "function_call_output", "call_id": self.call_id(message.id), "output": output}
                )
            else:
                items.append({"role": "user", "content": content})
        return items

    def read(self, event: Json, draft: Draft) -> None:
        match str(event.get("type")).removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                draft.say(event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                draft.think(event["delta"])
            case "reasoning_summary_part.added" if draft.reasoning:
                draft.think("\n\n")
            case "function_call_arguments.delta":
                draft.size += len(event["delta"])
            case "output_item.done":
                draft.blocks[len(draft.blocks)] = event["item"]
                draft.count_reasoning(100)
            case "completed" | "incomplete" | "failed" | "cancelled" as status:
                _end({"status": status} | event["response"], draft)
            case kind if kind == "error" or event.get("error"):
                raise fault_from(event)
            case _ if "output" in event:
                _end(event, draft)


def _is_usable(reasoning: Json, replay: Json) -> bool:
    return bool(reasoning.get("content") or (reasoning.get("encrypted_content") and not replay.get("stale")))


def _text_of(message: Json) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in message.get("content") or ())


def _end(response: Json, draft: Draft) -> None:
    if response.get("error") or response.get("status") == "failed":
        raise fault_from(response.get("error") or tr_both("the response failed"))
    items = list(draft.blocks.values()) or response.get("output") or []
    reason = (response.get("incomplete_details") or {}).get("reason") or response.get("status")
    if reason not in ("completed", "max_output_tokens", "max_tokens"):
        raise unfinished(reason)
    is_whole = reason == "completed" and all(item.get("status") != "incomplete" for item in items)
    draft.stop = "done" if is_whole else "cut_off"
    _read_items(items, draft)
    usage = response.get("usage") or {}
    details = usage.get("input_tokens_details") or {}
    draft.cache_writes = details.get("cache_write_tokens") or 0
    counts = (usage.get("input_tokens"), details.get("cached_tokens"), usage.get("output_tokens"))
    draft.usage = Usage(*(count or 0 for count in counts))


def _read_items(items: list[Json], draft: Draft) -> None:
    streamed_text, streamed_reasoning = bool(draft.text), bool(draft.reasoning)
    kept = draft.replay["items"] = []
    for item in items:
        if item["type"] == "function_call":
            draft.calls.append(
                DraftCall(item.get("call_id") or "", item["name"], item.get("arguments") or "")
            )
            kept.append({name: value for name, value in item.items() if name != "arguments"})
        elif item["type"] == "reasoning":
            kept.append({name: value for name, value in item.items() if name != "status"})
            if not streamed_reasoning:
                draft.think(
                    "".join(part.get("text", "") for part in item.get("summary") or item.get("content") or ())
                )
        elif item["type"] == "message":
            kept.append(item)
            if any(part["type"] == "refusal" for part in item.get("content") or ()):
                draft.stop = "refused"
            if not streamed_text:
                draft.say(_text_of(item))
