"""The child process that gets the model from the hub: ready made if it can, else by converting."""

import contextlib
import fcntl
import hashlib
import io
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.file_download import http_get

from handrail.core.errors import ModelError
from handrail.core.language import tr_both, tr_later
from handrail.llm.embedded.convert import SIZE_RATIO, convert
from handrail.llm.embedded.worker import Progress, Report, work

READY_MADE = ("ggml-org/SmolLM3-3B-GGUF", "SmolLM3-Q4_K_M.gguf")
ORIGINAL = "HuggingFaceTB/SmolLM3-3B"
REFUSED = (401, 403, 404, 410, 451)


@dataclass(frozen=True)
class Part:
    """A file of the hub's. `path` is named after its version, so a resumed download never mixes two."""

    url: str
    size: int
    etag: str
    path: Path

    @property
    def have(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0


class Download:
    """Gets the model into `folder`, resuming after an interrupt, which `hf_hub_download` would not."""

    def __init__(self, folder: Path, report: Report) -> None:
        self._folder = folder
        self._report = report

    def model(self) -> Path:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        try:
            return self._get(tr_later("Downloading SmolLM3-3B"), [self._find(*READY_MADE)])[0]
        except HfHubHTTPError as error:
            if error.response.status_code not in REFUSED:
                raise
        self._report(
            Progress(tr_later("The hub refused the ready-made model, so the original will be converted."))
        )
        return self._converted()

    def _converted(self) -> Path:
        names = ("model.safetensors.index.json", "config.json", "tokenizer.json")
        small = self._get(
            tr_later("Downloading the vocabulary"), [self._find(ORIGINAL, name) for name in names]
        )
        index, config, tokenizer = (json.loads(path.read_bytes()) for path in small)
        parts = [self._find(ORIGINAL, name) for name in sorted(set(index["weight_map"].values()))]
        converted = self._folder / "converted.gguf"
        converted.unlink(missing_ok=True)
        spare = int(SIZE_RATIO * sum(part.size for part in parts))
        convert(
            config,
            tokenizer,
            self._get(tr_later("Downloading the weights"), parts, spare),
            converted,
            self._report,
        )
        return converted

    def _find(self, repository: str, name: str) -> Part:
        url = hf_hub_url(repository, name)
        found = get_hf_file_metadata(url, token=False)  # the model is public, and a mirror needs no token
        if not found.size or not found.etag:
            raise ValueError(tr_both("it gave no size or version for {name}", name=name))
        return Part(
            url, found.size, found.etag, self._folder / hashlib.sha256(found.etag.encode()).hexdigest()
        )

    def _get(self, stage: str, parts: Sequence[Part], spare: int = 0) -> list[Path]:
        total = sum(part.size for part in parts)
        needed = total - sum(part.have for part in parts) + spare
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise ModelError(
                tr_both(
                    "The embedded model needs {needed:.1f} GB of disk space in {parent}, and {free:.1f} GB "
                    "is free. Make room, or point HANDRAIL_HOME at another disk.",
                    needed=needed / 1e9,
                    parent=self._folder.parent,
                    free=free / 1e9,
                )
            )
        report = self._report

        class ReportingFile(io.BufferedWriter):
            def write(self, data: Any) -> int:
                written = super().write(data)
                self.flush()
                report(Progress(stage, sum(part.have for part in parts), total))
                return written

        for part in parts:
            with ReportingFile(io.FileIO(part.path, "a")) as file:
                http_get(part.url, file, resume_size=part.have, expected_size=part.size)
            _verify(part)
        return [part.path for part in parts]


def _verify(part: Part) -> None:
    """Throw away a large file that does not match its SHA-256, which is the hub's version tag."""
    with part.path.open("rb") as file:
        if len(part.etag) == 64 and hashlib.file_digest(file, "sha256").hexdigest() != part.etag:
            part.path.unlink()
            raise ModelError(
                tr_both("{url} arrived damaged and was thrown away. Run the command again.", url=part.url)
            )


@contextlib.contextmanager
def _alone_in(folder: Path, report: Report) -> Iterator[None]:
    with (folder / "fetch.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            report(Progress(tr_later("Waiting for another handrail, which is downloading the model.")))
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def fetch(order: dict[str, Any], report: Report) -> Iterator[str]:
    model, parts = Path(order["model"]), Path(order["parts"])
    try:
        with _alone_in(model.parent, report):
            if not model.exists():
                whole = Download(parts, report).model()
                with whole.open("rb") as file:
                    os.fsync(file.fileno())
                whole.replace(model)
            shutil.rmtree(parts, ignore_errors=True)
    except OfflineModeIsEnabled:
        raise ModelError(
            tr_both("The embedded model is not downloaded yet, and HF_HUB_OFFLINE forbids it.")
        ) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        cause = f"HTTP {error.response.status_code}" if isinstance(error, HfHubHTTPError) else error
        raise ModelError(
            tr_both(
                "The embedded model could not be downloaded from {endpoint}: {cause}. Run the command "
                "again to go on where it stopped, or set HF_ENDPOINT to a mirror.",
                endpoint=constants.ENDPOINT,
                cause=cause,
            )
        ) from None
    yield str(model)


if __name__ == "__main__":
    os.umask(0o077)
    for name, value in os.environ.items():
        if name.lower().endswith("_proxy"):  # proxy tools export socks://, which the HTTP client rejects
            os.environ[name] = value.replace("socks://", "socks5://")
    work(fetch)
