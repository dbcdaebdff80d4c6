"""OpenAI Responses, used without state on the server."""

from collections.abc import Sequence
from typing import Any

from handrail.core.messages import AssistantMessage, ToolResult, ToolSchema, Usage
from handrail.llm.draft import Draft, DraftCall
from handrail.llm.faults import fault_from
from handrail.llm.protocols.wire import Input, Json, Wire, as_json, as_url, legal_name


class Responses(Wire):
    def body(self, history: list[Any], tools: Sequence[ToolSchema], system: str) -> Json:
        endpoint = self.endpoint
        return {
            "model": endpoint.model or "local",
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": endpoint.max_tokens and max(endpoint.max_tokens, 16),
            "reasoning": endpoint.effort and {"effort": endpoint.effort, "summary": "auto"},
            "tools": [{"type": "function", **tool, "strict": False} for tool in tools],
            "instructions": system,
            "input": history,
        }

    def spell_reply(self, message: AssistantMessage) -> list[Json]:
        """Only reasoning items keep their ids, so nothing is stranded when one is dropped."""
        replay = self.replay(message)
        items = [
            item
            for item in replay.get("reasoning", ())
            if item.get("content") or (item.get("encrypted_content") and not replay.get("stale"))
        ]
        if message.text.strip():
            content = [{"type": "output_text", "text": message.text, "annotations": []}]
            phase = {"phase": replay["phase"]} if "phase" in replay else {}
            items.append({"type": "message", "role": "assistant", "content": content, **phase})
        for call in message.tool_calls:
            named = {"call_id": self.call_id(call.id), "name": legal_name(call.name)}
            items.append({"type": "function_call", **named, "arguments": as_json(call.arguments)})
        return items

    def spell_input(self, messages: Sequence[Input], recent: bool) -> list[Json]:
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
            case "output_item.done":
                draft.parts[len(draft.parts)] = event["item"]
            case "completed" | "incomplete" | "failed":
                _end(event["response"], draft)
            case kind if kind == "error" or event.get("error"):
                raise fault_from(event)
            case _ if "output" in event:
                _end(event, draft)


def _end(response: Json, draft: Draft) -> None:
    if response.get("error") or response.get("status") == "failed":
        raise fault_from(response.get("error") or "the response failed")
    reason = (response.get("incomplete_details") or {}).get("reason")
    cut_off = response.get("status") == "incomplete"
    draft.stop = "refused" if reason == "content_filter" else "cut_off" if cut_off else "done"
    streamed_text, streamed_reasoning = bool(draft.text), bool(draft.reasoning)
    for item in list(draft.parts.values()) or response.get("output") or ():
        if item["type"] == "function_call":
            draft.calls.append(
                DraftCall(item.get("call_id") or "", item["name"], item.get("arguments") or "")
            )
        elif item["type"] == "reasoning":
            draft.replay.setdefault("reasoning", []).append({k: v for k, v in item.items() if k != "status"})
            for part in () if streamed_reasoning else item.get("summary") or item.get("content") or ():
                draft.think(part.get("text"))
        elif item["type"] == "message":
            _read_message(item, draft, streamed_text)
    usage = response.get("usage") or {}
    details = usage.get("input_tokens_details") or {}
    draft.cache_writes = details.get("cache_write_tokens") or 0
    counts = (usage.get("input_tokens"), details.get("cached_tokens"), usage.get("output_tokens"))
    draft.usage = Usage(*(count or 0 for count in counts))


def _read_message(item: Json, draft: Draft, streamed: bool) -> None:
    if item.get("phase"):
        draft.replay["phase"] = item["phase"]
    for part in item.get("content") or ():
        if part["type"] == "refusal":
            draft.stop = "refused"
        if not streamed:
            draft.say(part.get("text") or part.get("refusal"))
