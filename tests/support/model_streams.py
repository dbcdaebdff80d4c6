"""A reply as each protocol streams it. Arguments given as a string go out as they are."""

import json

SIGNATURE = "sealed-thought"


def _fragments(text):
    size = max(5, len(text) // 6)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _arguments(call):
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def chat_completions(reply, usage):
    deltas = [{"role": "assistant"}]
    deltas += [{"reasoning_content": part} for part in _fragments(reply.reasoning)]
    deltas += [{"refusal" if reply.stop == "refused" else "content": part} for part in _fragments(reply.text)]
    for index, call in enumerate(reply.tool_calls):
        parts = [{"id": call.id, "function": {"name": call.name}}]
        parts += [{"function": {"arguments": part}} for part in _fragments(_arguments(call))]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    reasons = {"cut_off": "length"}
    counts = {
        "prompt_tokens": usage.input_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens": usage.output_tokens,
    }
    ending = {"delta": {}, "finish_reason": reasons.get(reply.stop, "stop")}
    return [*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [ending], "usage": counts}]


def messages(reply, usage):
    blocks = []
    if reply.reasoning:
        blocks.append(({"type": "thinking"}, "thinking", "thinking", reply.reasoning))
    if reply.text:
        blocks.append(({"type": "text"}, "text", "text", reply.text))
    for call in reply.tool_calls:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        blocks.append((block, "input_json", "partial_json", _arguments(call)))
    fresh = usage.input_tokens - usage.cached_tokens
    counts = {"input_tokens": fresh, "cache_read_input_tokens": usage.cached_tokens}
    events = [{"type": "message_start", "message": {"usage": counts}}]
    for index, (block, kind, field, whole) in enumerate(blocks):
        deltas = [{"type": f"{kind}_delta", field: part} for part in _fragments(whole)]
        if kind == "thinking":
            deltas.append({"type": "signature_delta", "signature": SIGNATURE})
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    reason = {"cut_off": "max_tokens", "refused": "refusal"}.get(reply.stop, "end_turn")
    ending = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": usage.output_tokens}}
    return [*events, {"type": "message_delta", **ending}, {"type": "message_stop"}]


def responses(reply, usage):
    events, output = [{"type": "response.created"}], []
    for kind, whole in (("reasoning_summary_text", reply.reasoning), ("output_text", reply.text)):
        events += [{"type": f"response.{kind}.delta", "delta": part} for part in _fragments(whole)]
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        if reply.stop == "refused":
            content = [{"type": "refusal", "refusal": reply.text}]
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    for call in reply.tool_calls:
        named = {"id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
        output.append({"type": "function_call", **named, "arguments": _arguments(call)})
    events += [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(output)
    ]
    reason = "max_output_tokens" if reply.stop == "cut_off" else None
    response = {
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": output,
        "usage": {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": {"cached_tokens": usage.cached_tokens},
            "output_tokens": usage.output_tokens,
        },
    }
    return [*events, {"type": f"response.{response['status']}", "response": response}]


def ollama(reply, usage):
    parts = [{"role": "assistant"}]
    parts += [{"thinking": part} for part in _fragments(reply.reasoning)]
    parts += [{"content": part} for part in _fragments(reply.text)]
    for call in reply.tool_calls:
        function = {"name": call.name, "arguments": call.arguments}
        parts.append({"tool_calls": [{"id": call.id, "function": function}]})
    ending = {
        "done": True,
        "done_reason": "length" if reply.stop == "cut_off" else "stop",
        "prompt_eval_count": usage.input_tokens,
        "eval_count": usage.output_tokens,
    }
    return [*({"message": part, "done": False} for part in parts), ending]


STREAMS = {"openai": chat_completions, "anthropic": messages, "responses": responses, "ollama": ollama}
