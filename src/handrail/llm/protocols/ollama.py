"""Ollama's own API: the only one in which the window can be set."""

from collections.abc import Sequence
from typing import Any

from handrail.core.messages import AssistantMessage, ToolResult, ToolSchema, Usage
from handrail.llm.draft import Draft
from handrail.llm.faults import fault_from, unfinished
from handrail.llm.protocols.wire import Input, Json, Wire, as_base64


class Ollama(Wire):
    def body(self, history: list[Any], tools: Sequence[ToolSchema], system: str) -> Json:
        endpoint = self.endpoint
        cap = {"num_predict": endpoint.max_tokens} if endpoint.max_tokens else {}
        return {
            "model": endpoint.model,
            "stream": True,
            "options": {"num_ctx": endpoint.window, **cap},
            "truncate": False,
            "think": self._think(),
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "messages": [{"role": "system", "content": system}, *history] if system else history,
        }

    def _think(self) -> str | bool | None:
        if self.effort is None or self.is_from("gpt-oss"):  # the one model that takes a level
            return self.effort
        return self.endpoint.effort != "none"

    def encode_assistant(self, message: AssistantMessage) -> list[Json]:
        encoded: Json = {"role": "assistant", "content": message.text}
        if self.replay(message):
            encoded["thinking"] = message.reasoning
        if message.tool_calls:
            encoded["tool_calls"] = [
                {"id": self.call_id(call.id), "function": {"name": call.name, "arguments": call.arguments}}
                for call in message.tool_calls
            ]
        return [encoded]

    def encode_input(self, messages: Sequence[Input], recent: bool) -> list[Json]:
        encoded = []
        for message in messages:
            text, images = self.shown(message)
            item: Json = {"role": "user", "content": text}
            if isinstance(message, ToolResult):
                item |= {"role": "tool", "tool_call_id": self.call_id(message.id), "tool_name": message.name}
            if images:
                item["images"] = list(map(as_base64, images))
            encoded.append(item)
        return encoded

    def read(self, event: Json, draft: Draft) -> None:
        if event.get("error"):
            raise fault_from(event)
        message = event.get("message") or {}
        if message.get("thinking"):
            draft.replay["field"] = "thinking"
            draft.think(message["thinking"])
        draft.say(message.get("content"))
        for call in message.get("tool_calls") or ():
            function = call["function"]
            draft.add_call(call.get("id") or "", function["name"], function.get("arguments") or {})
        if event.get("done"):
            if (reason := event.get("done_reason")) not in ("stop", "length"):
                raise unfinished(reason)
            draft.stop = "cut_off" if reason == "length" else "done"
            draft.usage = Usage(event.get("prompt_eval_count") or 0, 0, event.get("eval_count") or 0)
