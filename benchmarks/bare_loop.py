"""The baseline: the least that a program can do to take the same steps."""

import http.client
import json
import os
import subprocess

connection = http.client.HTTPConnection(os.environ["HANDRAIL_BASE_URL"].split("/")[2])
messages = [{"role": "user", "content": "Go."}]
while True:
    connection.request(
        "POST", "/v1/chat/completions", json.dumps({"messages": messages, "stream": True}).encode()
    )
    events = [
        json.loads(line[6:]) for line in connection.getresponse().read().splitlines() if line[6:7] == b"{"
    ]
    parts = [
        part
        for event in events
        for choice in event["choices"]
        for part in choice["delta"].get("tool_calls", ())
    ]
    if not parts:
        break
    arguments = "".join(part["function"].get("arguments", "") for part in parts)
    output = subprocess.run(
        ["bash", "-c", json.loads(arguments)["command"]], capture_output=True, text=True
    ).stdout
    call = parts[0] | {"function": {"name": "bash", "arguments": arguments}}
    messages += [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": output},
    ]
