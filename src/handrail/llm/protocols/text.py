"""For models with no function calling: tools are described in the prompt, and called in JSON."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

from handrail.core.messages import AssistantMessage, Image, ToolResult, ToolSchema
from handrail.llm.draft import Draft, DraftCall
from handrail.llm.inline_calls import is_copied, parse_object, split_thinking
from handrail.llm.protocols.chat import Chat
from handrail.llm.protocols.wire import Input, Json, as_json
from handrail.llm.request import Request

HOW = """\
Reply with one JSON object and nothing else. To use a tool:
{"thought": "why", "tool": "NAME", "args": {...}}
Its result comes in the next message. To end your turn:
{"thought": "why", "tool": "final", "args": {"answer": "your answer to the user"}}

The tools:"""
_START = re.compile(r"""\{\s*["'](?:thought|tool|args)["']""")


class Text(Chat):
    quiet = True
    spells_arguments = False

    def body(self, history: list[Any], tools: Sequence[ToolSchema], system: str) -> Json:
        lines = [
            f"- {tool['name']}: {tool['description']} Args: {as_json(tool['parameters'])}" for tool in tools
        ]
        return super().body(history, (), "\n".join([system, "", HOW, *lines]).strip() if tools else system)

    def encode_assistant(self, message: AssistantMessage) -> list[Json]:
        acts = [
            {"thought": message.text, "tool": call.name, "args": call.arguments}
            for call in message.tool_calls
        ]
        acts = acts or [{"thought": "", "tool": "final", "args": {"answer": message.text}}]
        return [{"role": "assistant", "content": "\n".join(map(as_json, acts))}]

    def encode_input(self, messages: Sequence[Input], recent: bool) -> list[Json]:
        """One message, since many chat templates insist that the roles take turns."""
        texts: list[str] = []
        pictures: list[Image] = []
        for message in messages:
            text, images = self.shown(message)
            texts.append(f"Result of {message.name}:\n{text}" if isinstance(message, ToolResult) else text)
            pictures += images
        return [self.user("\n\n".join(texts), pictures)]

    def close(self, draft: Draft, request: Request) -> None:
        thought, text = split_thinking("".join(draft.text))
        if not (start := _START.search(text)):
            return
        draft.think(thought)
        source = text[start.start() :]
        act = _leading_object(source) or {}
        arguments = act.get("args", {})
        if act.get("tool") == "final":
            answer = arguments.get("answer", "") if isinstance(arguments, dict) else arguments
            draft.is_answer = True
            draft.text = [answer if isinstance(answer, str) else as_json(answer)]
        elif named := re.search(r"""["']tool["']\s*:\s*["']([^"']+)""", source):
            name = str(act.get("tool") or named[1])
            is_amid_prose = bool(text[: start.start()].strip()) or "thought" not in act
            if not (is_amid_prose and is_copied((name, arguments), request.messages)):
                draft.text = [str(act.get("thought") or "")]
                draft.calls = [DraftCall("", name, arguments if act else None)]


def _leading_object(source: str) -> Json | None:
    with contextlib.suppress(ValueError):
        return dict(json.JSONDecoder(strict=False).raw_decode(source)[0])
    return parse_object(source[: source.rfind("}") + 1])
