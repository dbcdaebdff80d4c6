"""Search by meaning: the facts whose embeddings lie close to the query's."""

import json
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.core.errors import require_extra
from handrail.core.language import tr
from handrail.knowledge.facts import CANDIDATES, Facts
from handrail.settings.storage import private_dir

if TYPE_CHECKING:
    from fastembed import TextEmbedding

MIN_SIMILARITY = 0.35
"""The cosine below which two sentences count as unrelated. It suits the MiniLM models."""
PATIENCE_SECONDS = 20
BATCH = 256
_PLAIN_ONNX = "onnx/model.onnx"


class EmbeddingIndex:
    """Ranks facts by their embeddings. The model loads on a thread, so a slow download never holds up the work."""

    def __init__(self, name: str, cache: Path, facts: Facts, warn: Callable[[str], None]) -> None:
        self._name, self._facts, self._warn = name, facts, warn
        self._model: TextEmbedding | None = None
        self._patience = PATIENCE_SECONDS
        self._loading = threading.Thread(target=self._load, args=(cache,), daemon=True)
        self._loading.start()

    def wait(self, seconds: float | None) -> None:
        self._loading.join(seconds)

    def closest(self, query: str) -> list[str] | None:
        """The related facts, best first; None while there is no model."""
        self.wait(self._patience)
        if self._loading.is_alive() and self._patience:
            self._patience = 0
            self._warn(
                tr("Still fetching {name}; until it is here, memory is searched by keyword.", name=self._name)
            )
        if self._model is None:
            return None
        import numpy

        rows = self._facts.vectors(self._name)
        vectors = {id: vector for id, _, vector in rows if vector}
        missing = [(id, text) for id, text, vector in rows if not vector]
        for start in range(0, len(missing), BATCH):  # stored batch by batch, so an exit loses little
            ids, texts = zip(*missing[start : start + BATCH], strict=True)
            made = dict(zip(ids, _embed(self._model, texts), strict=True))
            self._facts.keep_vectors(self._name, made)
            vectors |= made
        wanted = numpy.frombuffer(_embed(self._model, [query])[0], "<f4")
        known = numpy.frombuffer(b"".join(vectors[id] for id, _, _ in rows), "<f4")
        similarity = known.reshape(-1, len(wanted)) @ wanted
        best = numpy.argsort(-similarity)[:CANDIDATES]
        return [rows[index][1] for index in best if similarity[index] >= MIN_SIMILARITY]

    def _load(self, cache: Path) -> None:
        try:
            require_extra("semantic", "fastembed")
            self._model = _open_model(self._name, cache)
        except Exception as error:  # the hub, the tokenizer and the runtime each have errors of their own
            reason = str(error).strip().partition("\n")[0]
            self._warn(
                tr(
                    "Memory is searched by keyword only, since {name} did not load. {reason}",
                    name=self._name,
                    reason=reason,
                )
            )


def _embed(model: "TextEmbedding", texts: Sequence[str]) -> list[bytes]:
    """Unit vectors, as little-endian 32-bit floats."""
    vectors = model.embed(list(texts), batch_size=32)
    return [(vector / (vector @ vector) ** 0.5).astype("<f4").tobytes() for vector in vectors]


def _open_model(name: str, cache: Path) -> "TextEmbedding":
    """`name` is one of fastembed's models, or a repository or folder with a mean-pooled ONNX model."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    listed = {model["model"].lower(): model for model in TextEmbedding.list_supported_models()}
    if model := listed.get(name.lower()):
        folder = _fetch(model["sources"]["hf"], [model["model_file"], *model["additional_files"]], cache)
    else:
        folder = _fetch(name, [_PLAIN_ONNX], cache)
        size = json.loads((folder / "config.json").read_bytes())["hidden_size"]
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), size, _PLAIN_ONNX)
    return TextEmbedding(name, cache_dir=str(cache), specific_model_path=str(folder))


def _fetch(repository: str, weights: list[str], cache: Path) -> Path:
    """Download once, and in silence, which fastembed's own download cannot do."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if Path(repository).is_absolute():
        return Path(repository)
    folder = private_dir(cache) / repository.replace("/", "--")
    complete = folder / ".complete"
    if not complete.exists():
        files = [*weights, "config.json", "tokenizer*.json", "special_tokens_map.json"]
        with disable_progress_bars():
            snapshot_download(repository, local_dir=folder, allow_patterns=files)
        complete.touch()
    return folder
