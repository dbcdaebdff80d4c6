"""OpenAI Chat Completions, which most other providers speak too."""

from collections.abc import Sequence
from typing import Any

from handrail.core.messages import AssistantMessage, Image, ToolResult, ToolSchema, Usage
from handrail.llm.draft import Draft, DraftCall
from handrail.llm.faults import Fault, fault_from
from handrail.llm.protocols.wire import Input, Json, Wire, as_json, as_url, legal_name

FAILED = {"error", "network_error", "insufficient_system_resource", "malformed_function_call"}
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class Chat(Wire):
    def body(self, history: list[Any], tools: Sequence[ToolSchema], system: str) -> Json:
        endpoint = self.endpoint
        newer_cap = endpoint.vendor == "openai" or "max_tokens" in self.refused
        caches_on_request = endpoint.vendor == "openrouter" and endpoint.model.startswith("anthropic/")
        return {
            "model": endpoint.model or "local",
            "stream": True,
            "stream_options": None if "stream_options" in self.refused else {"include_usage": True},
            "max_completion_tokens" if newer_cap else "max_tokens": endpoint.max_tokens,
            "cache_control": {"type": "ephemeral"} if caches_on_request else None,
            **self._effort(),
            "tools": [{"type": "function", "function": tool} for tool in tools],
            "messages": [{"role": "system", "content": system}, *history] if system else history,
        }

    def _effort(self) -> Json:
        effort, vendor = self.endpoint.effort, self.endpoint.vendor
        switch = {"thinking": {"type": "disabled" if effort == "none" else "enabled"}}
        if effort is None:
            return {}
        if vendor == "openrouter":
            return {"reasoning": {"effort": effort}}
        if vendor == "qwen":
            return {"enable_thinking": effort != "none"}
        if vendor in ("glm", "kimi") or (vendor == "deepseek" and effort == "none"):
            return switch
        if vendor == "deepseek":
            nearest = {"minimal": "low", "medium": "high", "xhigh": "max"}
            return {**switch, "reasoning_effort": nearest.get(effort, effort)}
        return {"reasoning_effort": effort}

    def spell_reply(self, message: AssistantMessage) -> list[Json]:
        replay = self.replay(message)
        spelled: Json = {"role": "assistant", "content": message.text}
        if any(vendor in self.identity.lower() for vendor in ("deepseek", "kimi")):
            spelled["reasoning_content"] = ""  # they refuse a history that lacks the field
        if replay.get("details"):
            spelled |= {} if replay.get("stale") else {"reasoning_details": replay["details"]}
        elif "field" in replay:
            spelled[replay["field"]] = message.reasoning
        for index, call in enumerate(message.tool_calls):
            function = {"name": legal_name(call.name), "arguments": as_json(call.arguments)}
            made = {"id": self.call_id(call.id), "type": "function", "function": function}
            if extra := replay.get("extra", {}).get(str(index)):
                made["extra_content"] = extra
            elif self.endpoint.vendor == "gemini" and index == 0:
                made["extra_content"] = UNSIGNED
            spelled.setdefault("tool_calls", []).append(made)
        return [spelled]

    def spell_input(self, messages: Sequence[Input], recent: bool) -> list[Json]:
        results, said = [], []
        for message in messages:
            text, images = self.shown(message)
            if isinstance(message, ToolResult):
                results.append({"role": "tool", "tool_call_id": self.call_id(message.id), "content": text})
                said += [self.user(f"The picture from {message.name}:", images)] if images else []
            else:
                said.append(self.user(text, images))
        return results + said

    def user(self, text: str, images: Sequence[Image]) -> Json:
        pictures = [{"type": "image_url", "image_url": {"url": as_url(image)}} for image in images]
        words = [{"type": "text", "text": text}] if text else []
        return {"role": "user", "content": [*words, *pictures] if pictures else text}

    def read(self, event: Json, draft: Draft) -> None:
        if event.get("error") or ("choices" not in event and event.get("message") and event.get("code")):
            raise fault_from(event)
        choice = (event.get("choices") or [{}])[0]
        if usage := event.get("usage") or choice.get("usage"):
            _read_usage(usage, draft)
        delta = choice.get("delta") or choice.get("message") or {}
        if field := next((name for name in ("reasoning_content", "reasoning") if delta.get(name)), None):
            draft.replay["field"] = field
            draft.think(delta[field])
        for detail in delta.get("reasoning_details") or ():
            _merge_detail(draft.replay.setdefault("details", []), detail)
        content = delta.get("content")
        for part in content if isinstance(content, list) else [{"text": content}]:
            draft.say(part.get("text"))
        if delta.get("refusal"):
            draft.parts["refused"] = True
            draft.say(delta["refusal"])
        for fragment in delta.get("tool_calls") or ():
            _read_call(fragment, draft)
        if reason := choice.get("finish_reason") or ("stop" if choice.get("message") else None):
            _read_ending(reason.lower(), draft)


def _read_ending(reason: str, draft: Draft) -> None:
    if reason in FAILED:
        raise Fault("passing", f"the reply ended with {reason}")
    if reason == "model_context_window_exceeded":
        raise Fault("overflow", reason)
    refused = reason in ("content_filter", "sensitive") or "refused" in draft.parts
    draft.stop = "refused" if refused else "cut_off" if reason == "length" else draft.stop or "done"


def _read_call(fragment: Json, draft: Draft) -> None:
    function, id, index = fragment.get("function") or {}, fragment.get("id") or "", fragment.get("index")
    call = draft.parts.get(("call", index))
    is_another = call and function.get("name") and (id != call.id if id else index is None)
    if call is None or is_another:
        call = draft.parts["call", index] = DraftCall()
        draft.calls.append(call)
    call.id, call.name = call.id or id, call.name or function.get("name") or ""
    arguments = function.get("arguments") or ""
    call.arguments += arguments if isinstance(arguments, str) else as_json(arguments)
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
