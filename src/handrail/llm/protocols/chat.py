"""OpenAI Chat Completions, which most other providers speak too."""

from collections.abc import Sequence
from typing import Any

from handrail.core.messages import AssistantMessage, Image, ToolResult, ToolSchema, Usage
from handrail.llm import catalog
from handrail.llm.draft import Draft
from handrail.llm.faults import fault_from, unfinished
from handrail.llm.protocols.wire import Input, Json, Wire, as_json, as_url, legal_name
from handrail.llm.request import Request

FINISHED = {
    "stop",
    "tool_calls",
    "function_call",
    "end_turn",
    "tool_use",
    "stop_sequence",
    "eos",
    "eos_token",
}
CUT_OFF = {"length", "max_tokens", "model_length"}
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class Chat(Wire):
    spells_arguments = True

    def body(self, history: list[Any], tools: Sequence[ToolSchema], system: str) -> Json:
        endpoint = self.endpoint
        newer_cap = endpoint.vendor == "openai" or "max_tokens" in self.refused
        caches_on_request = endpoint.vendor == "openrouter" and endpoint.model.startswith("anthropic/")
        max_tokens = endpoint.max_tokens
        if max_tokens is None and self.is_from("deepseek") and self.effort == "none":
            max_tokens = self.longest_reply  # its default without thinking is too short for a long file
        streams_calls = endpoint.vendor == "glm" and tools and "tool_streaming" not in self.refused
        return {
            "model": endpoint.model or "local",
            "stream": True,
            "stream_options": None if "stream_options" in self.refused else {"include_usage": True},
            "max_completion_tokens" if newer_cap else "max_tokens": max_tokens,
            "prompt_cache_key": self.cache_key(history, system) if endpoint.vendor == "openai" else None,
            "tool_stream": True if streams_calls else None,
            "cache_control": {"type": "ephemeral"} if caches_on_request else None,
            **self._effort(),
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "messages": [{"role": "system", "content": system}, *history] if system else history,
        }

    def _effort(self) -> Json:
        effort, vendor = self.effort, self.endpoint.vendor
        if effort is None:
            return {}
        if vendor == "openrouter":
            return {"reasoning": {"effort": effort}}
        if vendor not in ("deepseek", "glm", "kimi", "qwen", "xiaomi"):
            return {"reasoning_effort": effort}
        # These turn thinking off with a switch, and only their newer models take a level.
        levels = catalog.effort_levels(self.endpoint.model)
        fields: Json = {"reasoning_effort": effort} if len(levels) > 2 and effort != "none" else {}
        if vendor == "qwen":
            fields["enable_thinking"] = effort != "none"
        elif not levels or "none" in levels:
            fields["thinking"] = {"type": "disabled" if effort == "none" else "enabled"}
        return fields

    def encode_assistant(self, message: AssistantMessage) -> list[Json]:
        replay = self.replay(message)
        encoded: Json = {"role": "assistant", "content": message.text}
        if self.is_from("deepseek", "kimi", "xiaomi"):
            encoded["reasoning_content"] = ""  # they refuse a history that lacks the field
        if replay.get("details") and not replay.get("stale"):
            encoded["reasoning_details"] = replay["details"]
        if replay.get("field") == "content":
            encoded["content"] = f"<think>\n{message.reasoning}\n</think>\n\n{message.text}"
        elif replay.get("field") == "reasoning_content" or ("field" in replay and not replay.get("details")):
            encoded[replay["field"]] = message.reasoning
        if extra := replay.get("extra", {}).get("message"):
            encoded["extra_content"] = extra
        for index, call in enumerate(message.tool_calls):
            function = {"name": legal_name(call.name), "arguments": self.arguments(message, call)}
            made = {"id": self.call_id(call.id), "type": "function", "function": function}
            if extra := replay.get("extra", {}).get(str(index)):
                made["extra_content"] = extra
            elif self.endpoint.vendor == "gemini" and index == 0:
                made["extra_content"] = UNSIGNED
            encoded.setdefault("tool_calls", []).append(made)
        return [encoded]

    def encode_input(self, messages: Sequence[Input], recent: bool) -> list[Json]:
        results, said = [], []
        for message in messages:
            text, images = self.shown(message)
            if isinstance(message, ToolResult):
                results.append({"role": "tool", "tool_call_id": self.call_id(message.id), "content": text})
                if images:
                    said.append(self.user(f"The picture from {message.name}:", images))
            else:
                said.append(self.user(text, images))
        return results + said

    def user(self, text: str, images: Sequence[Image]) -> Json:
        pictures = [{"type": "image_url", "image_url": {"url": as_url(image)}} for image in images]
        words = [{"type": "text", "text": text}] if text else []
        return {"role": "user", "content": [*words, *pictures] if pictures else text}

    def read(self, event: Json, draft: Draft) -> None:
        is_bare_error = "choices" not in event and event.get("message") and event.get("code")
        if event.get("error") or is_bare_error or (event.get("base_resp") or {}).get("status_code"):
            raise fault_from(event)
        choice = (event.get("choices") or [{}])[0]
        if usage := event.get("usage") or choice.get("usage"):
            _read_usage(usage, draft)
        delta = choice.get("delta") or choice.get("message") or {}
        _read_reasoning(delta, draft)
        content = delta.get("content")
        for part in content if isinstance(content, list) else [{"text": content}]:
            draft.say(part.get("text"))
        if delta.get("refusal"):
            draft.ending["refusal"] = True
            draft.say(delta["refusal"])
        for fragment in delta.get("tool_calls") or ():
            _read_call(fragment, draft)
        _read_ending(choice, draft)

    def close(self, draft: Draft, request: Request) -> None:
        if "".join(draft.text).lstrip().startswith("<think>"):
            draft.replay["field"] = "content"  # the reasoning goes back in its tags


def _read_reasoning(delta: Json, draft: Draft) -> None:
    if field := next((name for name in ("reasoning_content", "reasoning") if delta.get(name)), None):
        draft.replay["field"] = field
        draft.think(delta[field])
    for detail in delta.get("reasoning_details") or ():
        _merge_detail(draft.replay.setdefault("details", []), detail)
        if not field:
            draft.count_reasoning(len(str(detail)) // 4)
    if extra := delta.get("extra_content"):
        draft.replay.setdefault("extra", {})["message"] = extra


def _read_ending(choice: Json, draft: Draft) -> None:
    reason = str(choice.get("finish_reason") or "null").lower()
    upstream = str(choice.get("native_finish_reason")).lower()
    if "malformed" in upstream:  # OpenRouter may report it as stop
        raise unfinished(upstream)
    if reason == "null":
        if "delta" in choice or not choice.get("message"):
            return
        reason = "stop"  # the reply came as one whole body
    if reason not in FINISHED | CUT_OFF | {"refusal"}:
        raise unfinished(reason)
    if reason == "refusal" or "refusal" in draft.ending:
        draft.stop = "refused"
    elif reason in CUT_OFF:
        draft.stop = "cut_off"
    else:
        draft.stop = draft.stop or "done"


def _read_call(fragment: Json, draft: Draft) -> None:
    function, id, index = fragment.get("function") or {}, fragment.get("id") or "", fragment.get("index")
    call = draft.open_calls.get(index)
    is_another = call and function.get("name") and (id != call.id if id else index is None)
    if call is None or is_another:
        call = draft.open_calls[index] = draft.add_call("", "", "")
    call.id, call.name = call.id or id, call.name or function.get("name") or ""
    arguments = function.get("arguments") or ""
    draft.extend_call(call, arguments if isinstance(arguments, str) else as_json(arguments))
    if extra := fragment.get("extra_content"):
        draft.replay.setdefault("extra", {})[str(len(draft.calls) - 1)] = extra


def _merge_detail(details: list[Json], detail: Json) -> None:
    last = details[-1] if details else {}
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    if field and (last.get("type"), last.get("index")) == (detail["type"], detail.get("index")):
        joined = (last.get(field) or "") + (detail.get(field) or "")
        last |= {name: value for name, value in detail.items() if value} | {field: joined}
    else:
        details.append(dict(detail))


def _read_usage(usage: Json, draft: Draft) -> None:
    details = usage.get("prompt_tokens_details") or {}
    prompt = usage.get("prompt_tokens") or 0
    cached = (
        details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
    )
    # Gemini and xAI count reasoning only in the total.
    output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
    draft.usage = Usage(prompt, cached or 0, output)
    draft.cache_writes = details.get("cache_write_tokens") or 0
    draft.cost_usd = cost if isinstance(cost := usage.get("cost"), int | float) else None
