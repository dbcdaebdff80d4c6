"""A small model that runs on this machine, for trying handrail out with no key."""

import asyncio
import os
from pathlib import Path
from typing import NamedTuple

from handrail.core.errors import SettingsError, require_extra
from handrail.core.events import Emit, Notice
from handrail.core.language import join_both, tr, tr_both, tr_later
from handrail.llm.embedded.worker import Worker
from handrail.project.holdings import EMBEDDED_MODEL
from handrail.settings.table import Settings

CONTEXT_WINDOW = 8192
MAX_REPLY_TOKENS = 2048  # a small model can repeat itself until the window is full, which takes minutes
# Or it may repeat one call up to the output limit. The second name is the Messages API's.
ONE_CALL_A_STEP = {name: ["</tool_call>"] for name in ("stop", "stop_sequences")}
FILE_NAME = f"{EMBEDDED_MODEL}.gguf"
DOWNLOAD_SIZE = tr_later("1.9 GB, or 6.2 GB if it has to be converted")


class Server(NamedTuple):
    """A running llama.cpp server. It speaks Chat Completions, Messages and Responses under `url`/v1."""

    url: str
    key: str
    worker: Worker

    async def aclose(self) -> None:
        await asyncio.to_thread(self.worker.stop)


def model_file(settings: Settings) -> Path:
    """Where the built-in model is or will be kept; for `local/FILE.gguf`, that file, which must exist."""
    name = _own_file(settings)
    if not name:
        return _folder(settings) / FILE_NAME
    path = settings.user_home / name[2:] if name.startswith("~/") else Path(name)
    places = dict.fromkeys([settings.workdir / path, _folder(settings) / path])
    for place in places:
        if place.is_file():
            return place
    cause = tr_both(
        "There is no model file at {names}. Name it as local/FILE.gguf, with two slashes for an "
        "absolute path: local//models/FILE.gguf.",
        names=join_both(", ", map(str, places)),
    )
    raise SettingsError(cause)


def download(settings: Settings) -> None:
    """Get the model unless it is here, with a progress bar on stderr."""
    if worker := _downloader(settings):
        from handrail.llm.embedded.progress import progress_bar

        with worker, progress_bar() as show:
            worker.wait(show)


async def start(settings: Settings, emit: Emit) -> Server:
    """Serve the model on loopback, downloading it first if need be."""
    if downloader := _downloader(settings):
        emit(Notice(tr("Downloading the embedded model ({download_size}).", download_size=tr(DOWNLOAD_SIZE))))
        with downloader:
            await _wait(downloader)
    key = os.urandom(24).hex()
    order = {
        "model": str(model_file(settings)),
        "key": key,
        "window": settings.context_window or CONTEXT_WINDOW,
        "max_tokens": settings.max_tokens or MAX_REPLY_TOKENS,
    }
    worker = Worker("serve", order, _folder(settings), settings.environ)
    return Server(await _wait(worker), key, worker)


async def _wait(worker: Worker) -> str:
    try:
        return await asyncio.to_thread(worker.wait)
    except BaseException:
        worker.stop()
        raise


def _downloader(settings: Settings) -> Worker | None:
    require_extra("local", "xllamacpp", "huggingface_hub", "gguf")
    file = model_file(settings)
    parts = file.with_suffix(".parts")
    if _own_file(settings) or (file.is_file() and not parts.exists()):
        return None
    return Worker("fetch", {"model": str(file), "parts": str(parts)}, _folder(settings), settings.environ)


def _own_file(settings: Settings) -> str:
    return settings.model.partition("/")[2]


def _folder(settings: Settings) -> Path:
    return settings.home / "models"
