"""Whatever a parser of ours is given, it gives a result or its own kind of error."""

import contextlib
import random

from handrail.core import aliases
from handrail.core.decoding import decode, decode_lines
from handrail.core.errors import ToolError
from handrail.knowledge import front_matter
from handrail.llm import inline_calls
from handrail.llm.faults import Fault
from handrail.llm.framing import objects
from handrail.safety.shell import parse
from handrail.settings.rules import parse_rule
from handrail.workspace.matching import plan_hunks
from handrail.workspace.patch import parse_patch
from handrail.workspace.textfile import TextFile

NOISE = ["\n", "\r\n", " ", "\0", "中", '"', "'", "\\", "{", "}", "[", "]", "(", ")", "*", ":", "-", "1", "a"]


def texts(*pieces, count=1000):
    chance = random.Random(0)
    for _ in range(count):
        yield "".join(chance.choices([*NOISE, *pieces * 4], k=chance.randrange(16)))


def test_patches():
    lines = [
        "@@\n",
        "@@ a\n",
        "-a\n",
        "+b\n",
        " a\n",
        "*** End of File\n",
        "*** Move to: b\n",
        "*** Add File: c\n",
    ]
    for text in texts(*lines * 3):
        with contextlib.suppress(ToolError):
            section, *_ = parse_patch(f"*** Begin Patch\n*** Update File: a\n{text}\n*** End Patch")
            TextFile(b"a\r\nb\na").spliced(plan_hunks("a\r\nb\na", section.hunks).splices)


def test_a_patch_made_from_a_change_makes_that_change():
    chance = random.Random(0)
    for _ in range(300):
        old = [f"line {number}" for number in range(chance.randint(1, 6))]
        marked = [(chance.choice(" -"), line) for line in old]
        marked.insert(chance.randint(0, len(old)), ("+", "new"))
        hunk = "".join(f"{mark}{line}\n" for mark, line in marked)
        (section,) = parse_patch(f"*** Begin Patch\n*** Update File: a\n{hunk}*** End Patch")
        ending = chance.choice(["\n", "\r\n", "\r"])
        file = TextFile("".join(line + ending for line in old).encode())

        changed = file.spliced(plan_hunks(file.text, section.hunks).splices)

        assert changed.text == "".join(line + ending for mark, line in marked if mark != "-")


def test_calls_in_text():
    tools = [{"name": "read", "description": "", "parameters": {}}]
    pieces = [
        "<tool_call>",
        "</tool_call>",
        '{"name": "read", "arguments": ',
        "<function=read>",
        "<parameter=a>",
    ]
    for text in texts(*pieces, "</parameter>", "[TOOL_CALLS]read[ARGS]", "```", "<think>"):
        rest, calls = inline_calls.recover_calls(text, tools, [])
        assert calls or rest == text
        assert inline_calls.looks_like_a_call(text, tools) in (True, False)
        assert isinstance(inline_calls.parse_object(text), dict | None)


async def test_event_streams_give_the_same_however_they_are_cut():
    async def read(data, size):
        async def chunks():
            for start in range(0, len(data), size):
                yield data[start : start + size]

        try:
            return [item async for item in objects(chunks())]
        except Fault as fault:
            return str(fault)

    for text in texts("data: ", '{"a": 1}', "\n\n", "event: x\n", "[DONE]", "<html>", count=300):
        assert await read(text.encode(), 1) == await read(text.encode(), 1000)


def test_rules_front_matter_and_commands():
    for text in texts("bash", "read(", "host(", "---\n", "name: ", "$(", "<<", "|", "cd "):
        with contextlib.suppress(ValueError):
            assert parse_rule(text).kind
        with contextlib.suppress(ValueError):
            assert isinstance(front_matter.split(text)[0], dict)
        assert all(part.words for part in parse(text).parts)


def test_arguments_and_encodings():
    chance = random.Random(0)
    values = [None, True, -1, 1e400, "", "[", "3-4", [], [1, 2], ["a"], {}, [{"a": None}], [[]]]
    for tool, dialects in aliases.DIALECTS.items():
        for name in " ".join(dialects.converted).split():
            for value in values:
                assert isinstance(aliases.normalise_arguments({name: value}, ["path"], tool), dict)
    for _ in range(100):
        data = chance.randbytes(chance.randrange(40))
        assert all(isinstance(each(data).text.encode(), bytes) for each in (decode, decode_lines))
