"""A request to the scripted server, and the rules by which a hosted API would refuse it."""

import json
import re
from dataclasses import dataclass
from functools import cached_property


@dataclass
class Request:
    protocol: str
    path: str
    headers: dict
    """Names are in lower case."""
    data: bytes
    time: float

    @cached_property
    def body(self):
        return json.loads(self.data)

    @cached_property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def tools(self):
        """The names of the tools on offer."""
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", ())]

    @property
    def results(self):
        return [text for kind, _, text in self._entries() if kind == "result"]

    def _entries(self):
        """The history as (call | result | user | assistant, id, text)."""
        for message in self.messages:
            match message:
                case {"type": "function_call"}:
                    yield "call", message["call_id"], message["arguments"]
                case {"type": "function_call_output"}:
                    yield "result", message["call_id"], _joined(message["output"])
                case {"role": "tool"}:
                    yield "result", message["tool_call_id"], _joined(message["content"])
                case {"role": role, "content": list(blocks)} if self.protocol == "anthropic":
                    yield from (
                        _block_entry(role, block) for block in blocks if "thinking" not in block["type"]
                    )
                case {"role": "user" | "assistant" as role}:
                    calls = message.get("tool_calls", ())
                    if not calls:
                        yield role, "", _joined(message["content"]) or "".join(message.get("images", ()))
                    yield from (("call", call["id"], call["function"]["arguments"]) for call in calls)

    def violation(self):
        """Why a hosted API would answer 400, or None."""
        seen, waiting, previous = set(), set(), None
        for kind, call_id, text in self._entries():
            if kind == "result":
                if call_id not in waiting:
                    return f"the result {call_id!r} answers no call"
                waiting.remove(call_id)
            elif waiting and (kind, previous) != ("call", "call"):
                return f"calls are not followed by their results: {sorted(waiting)}"
            elif kind == "call":
                if problem := self._bad_call(call_id, text, seen):
                    return problem
                seen.add(call_id)
                waiting.add(call_id)
            elif not text.strip():
                return f"a message from the {kind} is empty"
            previous = kind
        if waiting or previous not in ("user", "result"):
            return "the history must end with the user's message or with every result"
        return self._bad_shape()

    def _bad_call(self, call_id, arguments, seen):
        legal = r"[\w-]{1,64}" if self.protocol == "anthropic" else r".{1,40}"
        if call_id in seen or not re.fullmatch(legal, call_id, re.ASCII):
            return f"the call id {call_id!r} is repeated or malformed"
        try:
            json.loads(arguments) if isinstance(arguments, str) else dict(arguments)
        except ValueError:
            return f"the arguments of {call_id} are not JSON"
        return None

    def _bad_shape(self):
        if self.protocol == "anthropic":
            if "max_tokens" not in self.body or self.messages[0]["role"] != "user":
                return "max_tokens and an opening user message are required"
            if self.data.count(b'"cache_control":') > 4:
                return "there are more than four cache markers"
        for item, following in zip(self.messages, [*self.messages[1:], {"role": "user"}], strict=True):
            if item.get("type") == "reasoning" and following.get("role") == "user":
                return "a reasoning item lacks its required following item"
        return None


def _joined(content):
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "[picture]") for part in content)


def _block_entry(role, block):
    match block["type"]:
        case "tool_use":
            return "call", block["id"], block["input"]
        case "tool_result":
            return "result", block["tool_use_id"], _joined(block["content"])
    return role, "", _joined([block])
