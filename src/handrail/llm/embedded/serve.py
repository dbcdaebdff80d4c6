"""The child process that runs llama.cpp's server."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xllamacpp

from handrail.core.errors import ModelError
from handrail.core.language import tr_both
from handrail.llm.embedded.worker import Report, work

TEMPLATE = Path(__file__).with_name("smollm3.jinja")


@contextlib.contextmanager
def serve(order: dict[str, Any], report: Report) -> Iterator[str]:
    model = Path(order["model"])
    params = xllamacpp.CommonParams()
    params.model.path = str(model)
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [order["key"]]
    params.ui = False
    params.endpoint_slots = False
    params.n_ctx = order["window"]
    params.n_predict = order["max_tokens"]
    params.cache_ram_mib = 1024  # for prompts that a summary or a sub-agent displaces; the default is 8 GB
    params.warmup = False
    try:
        if _is_smollm3(model):
            params.chat_template = TEMPLATE.read_text(encoding="utf-8")
            params.sampling.temp = 0.0
        server = xllamacpp.Server(params)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            tr_both(
                "{model} could not be loaded ({error}). If it is damaged, delete it and get it again.",
                model=model,
                error=error,
            )
        ) from None
    yield server.listening_address


def _is_smollm3(model: Path) -> bool:
    """Whether the file opens with that architecture. Parsing its whole header would take seconds."""
    with model.open("rb") as file:
        return b"smollm3" in file.read(80)


if __name__ == "__main__":
    work(serve)
