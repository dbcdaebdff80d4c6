"""Serve the embedded model until Ctrl+C, so that a batch loads it once. It prints the variables to export."""

import asyncio
import contextlib
import json
import shlex

from handrail.core.events import discard
from handrail.llm import embedded
from handrail.settings.load import load_settings


async def serve():
    server = await embedded.start(load_settings(model="local", max_tokens=400), discard)
    variables = {
        "BASE_URL": f"{server.url}/v1",
        "API_KEY": server.key,
        "MODEL": "SmolLM3-3B",
        "CONTEXT_WINDOW": embedded.CONTEXT_WINDOW,
        "EXTRA_BODY": shlex.quote(json.dumps(embedded.ONE_CALL_A_STEP)),
    }
    print("export", *(f"HANDRAIL_{name}={value}" for name, value in variables.items()), flush=True)
    try:
        await asyncio.Future()
    finally:
        await server.aclose()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve())
