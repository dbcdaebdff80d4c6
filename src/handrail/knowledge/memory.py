"""Facts that last from one conversation to the next."""

import builtins
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from handrail.core.errors import HandrailError
from handrail.core.language import tr_both
from handrail.core.text import encodable
from handrail.settings.load import load_settings
from handrail.settings.table import Settings

if TYPE_CHECKING:
    from handrail.knowledge.embeddings import EmbeddingIndex
    from handrail.knowledge.facts import Facts

MAX_FACT_CHARACTERS = 2000
MAX_QUERY_CHARACTERS = 20_000

Scope = Literal["project", "user"]


class Fact(NamedTuple):
    id: int
    scope: Scope
    text: str


class Memory:
    """One project's facts, and the user's, which every project sees. Threads and processes may share it.

    Until a fact is added, nothing is created and no database code is imported.
    """

    def __init__(
        self, workdir: str | os.PathLike[str] | None = None, *, settings: Settings | None = None
    ) -> None:
        if settings is None:
            settings = load_settings(workdir)
        self._settings = settings
        self._path = settings.home / "memory.sqlite3"
        self._warnings: list[str] = []

    def add(self, text: str, scope: Scope = "project") -> int:
        """Keep a fact and return its id. A fact that is already known keeps the id it has."""
        return self.add_all([text], scope)[0]

    def add_all(self, texts: Iterable[str], scope: Scope = "project") -> list[int]:
        """Keep many facts in one write: all of them, or none."""
        if scope not in get_args(Scope):
            raise HandrailError(
                tr_both('A fact\'s scope is "project" or "user", not {scope!r}.', scope=scope)
            )
        facts = [_tidied(text) for text in texts]
        return self._facts.add(facts, everywhere=scope == "user")

    def search(self, query: str, k: int = 5) -> list[tuple[float, str]]:
        """Up to `k` facts that bear on `query`, which may be a whole message, as (score, text).

        The score is 1/rank, averaged over the search by keyword and, when it is on, by meaning.
        """
        query = encodable(query[:MAX_QUERY_CHARACTERS])
        if not query.strip() or not self._path.exists():
            return []
        rankings = [self._facts.matching(query)]
        if self._settings.semantic_memory and (close := self._embeddings.closest(query)) is not None:
            rankings.append(close)
        scores: dict[str, float] = defaultdict(float)
        for ranking in rankings:
            for rank, text in enumerate(dict.fromkeys(ranking), 1):
                scores[text] += 1 / rank / len(rankings)
        return sorted(((score, text) for text, score in scores.items()), key=lambda hit: -hit[0])[: max(k, 0)]

    def list(self) -> list[Fact]:
        rows = self._facts.all() if self._path.exists() else []
        return [Fact(id, "project" if project else "user", text) for id, project, text in rows]

    def forget(self, id: int) -> None:
        if not (self._path.exists() and self._facts.remove(id)):
            raise HandrailError(
                tr_both("There is no fact {id}. `handrail memory list` shows the ids.", id=id)
            )

    def wait_for_model(self) -> None:
        """With `semantic_memory` on, wait until the model has been fetched, however long that takes."""
        if self._settings.semantic_memory:
            self._embeddings.wait(None)

    def take_warnings(self) -> builtins.list[str]:
        """Why searches since the last call went by keyword alone."""
        return [self._warnings.pop(0) for _ in range(len(self._warnings))]

    @cached_property
    def _facts(self) -> "Facts":
        from handrail.knowledge.facts import Facts

        return Facts(self._path, encodable(self._settings.project_dir.name))

    @cached_property
    def _embeddings(self) -> "EmbeddingIndex":
        from handrail.knowledge.embeddings import EmbeddingIndex

        cache = self._settings.home / "embeddings"
        return EmbeddingIndex(self._settings.embedding_model, cache, self._facts, self._warnings.append)


def _tidied(text: str) -> str:
    fact = " ".join(encodable(text).replace("\0", " ").split())
    if not fact:
        raise HandrailError(tr_both("There is nothing to remember: the fact is empty."))
    if len(fact) > MAX_FACT_CHARACTERS:
        raise HandrailError(
            tr_both(
                "A fact holds up to {max_fact_characters:,} characters, and this one has {count:,}. "
                "Split it, or make it a skill.",
                max_fact_characters=MAX_FACT_CHARACTERS,
                count=len(fact),
            )
        )
    return fact
