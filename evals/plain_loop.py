"""The baseline: the same model and tasks, with four bare tools and none of handrail's prompt, mending or advice.

    python evals/plain_loop.py DIR/held-out.jsonl

Only the sandbox around commands is handrail's.
"""

import asyncio
import json
import os
import shutil
import sys
import tempfile
import urllib.request
from pathlib import Path

from handrail import build_registry

MAX_STEPS = 8
TOOLS = {
    "read": ("Read a file.", ["path"]),
    "write": ("Write a file.", ["path", "content"]),
    "edit": ("Replace text in a file.", ["path", "old_string", "new_string"]),
    "bash": ("Run a shell command.", ["command"]),
}


def schema(name):
    description, arguments = TOOLS[name]
    parameters = {
        "type": "object",
        "properties": {each: {"type": "string"} for each in arguments},
        "required": arguments,
    }
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def ask(messages):
    body = {"model": os.environ["HANDRAIL_MODEL"], "messages": messages, "tools": list(map(schema, TOOLS))}
    headers = {
        "authorization": f"Bearer {os.environ['HANDRAIL_API_KEY']}",
        "content-type": "application/json",
    }
    url = os.environ["HANDRAIL_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)["choices"][0]["message"]


async def call(name, arguments, folder, sandbox):
    if name == "bash":
        return (await sandbox.invoke("bash", {"command": arguments["command"]})).output
    if not (path := (folder / arguments["path"]).resolve()).is_relative_to(folder):
        raise PermissionError(path)
    if name == "read":
        return path.read_text()[:5000]
    edited = name == "edit" and path.read_text().replace(arguments["old_string"], arguments["new_string"], 1)
    path.write_text(edited or arguments["content"])
    return "ok"


async def solve(task, folder, sandbox):
    messages = [{"role": "system", "content": "You are a coding agent."}, {"role": "user", "content": task}]
    for _ in range(MAX_STEPS):
        try:
            messages.append(reply := ask(messages))
        except OSError:
            return ""
        if not reply.get("tool_calls"):
            return reply["content"]
        for made in reply["tool_calls"]:
            try:
                output = await call(
                    made["function"]["name"], json.loads(made["function"]["arguments"]), folder, sandbox
                )
            except (OSError, ValueError, KeyError) as error:
                output = repr(error)
            messages.append({"role": "tool", "tool_call_id": made["id"], "content": output})
    return ""


async def main(tasks):
    for case in map(json.loads, tasks.read_text().splitlines()):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(shutil.copytree(tasks.parent / case["repo"], Path(scratch).resolve() / "work"))
            sandbox = build_registry(folder)
            (folder / ".answer").write_text(await solve(case["task"], folder, sandbox))
            graded = await sandbox.invoke("bash", {"command": f"export ANSWER=.answer\n{case['grade']}"})
            print(case["id"], "passed" if graded.ok else "not passed", flush=True)
            for hook in sandbox.hooks:
                await hook.aclose()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
