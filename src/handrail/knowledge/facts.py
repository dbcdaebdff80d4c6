"""The memory's file: one SQLite database for the user's facts and those of every project."""

import contextlib
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from handrail.core.errors import HandrailError
from handrail.core.language import tr_both
from handrail.knowledge import keywords
from handrail.settings.storage import private_dir

FORMAT = 1
EVERY_PROJECT = ""
CANDIDATES = 50

_SCHEMA = (
    """CREATE TABLE facts (
        id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, text TEXT NOT NULL,
        UNIQUE (project, text))""",
    "CREATE VIRTUAL TABLE words USING fts5(terms, tokenize = 'porter unicode61')",
    "CREATE TABLE vectors (fact INTEGER, model TEXT, vector BLOB NOT NULL, PRIMARY KEY (fact, model))",
    f"PRAGMA user_version = {FORMAT}",
)
_VISIBLE = f"project IN (:project, '{EVERY_PROJECT}')"


class Facts:
    """What one project sees of the file. Each call has a connection of its own, so threads may share it."""

    def __init__(self, path: Path, project: str) -> None:
        self._path = path
        self._project = project

    def add(self, texts: Iterable[str], *, everywhere: bool) -> list[int]:
        project = EVERY_PROJECT if everywhere else self._project
        ids = []
        with self._open(writing=True) as db:
            for text in texts:
                fact = (project, text)
                row = db.execute("SELECT id FROM facts WHERE project = ? AND text = ?", fact).fetchone()
                if row is None:
                    row = (db.execute("INSERT INTO facts (project, text) VALUES (?, ?)", fact).lastrowid,)
                    terms = keywords.indexed(text)
                    db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (*row, terms))
                ids.append(row[0])
        return ids

    def remove(self, id: int) -> bool:
        with self._open(writing=True) as db:
            names = {"id": str(id), "project": self._project}  # as text, a number of any size binds
            if not db.execute(f"DELETE FROM facts WHERE id = :id AND {_VISIBLE}", names).rowcount:
                return False
            db.execute("DELETE FROM words WHERE rowid = ?", (id,))
            db.execute("DELETE FROM vectors WHERE fact = ?", (id,))
            return True

    def all(self) -> list[tuple[int, str, str]]:
        """Each fact's id, project and text, oldest first."""
        with self._open() as db:
            query = f"SELECT id, project, text FROM facts WHERE {_VISIBLE} ORDER BY id"
            return db.execute(query, {"project": self._project}).fetchall()

    def matching(self, query: str) -> list[str]:
        """The facts that share telling words with `query`, best first."""
        if not (terms := keywords.search_terms(query)):
            return []
        with self._open() as db:
            rows = db.execute(
                f"""SELECT id, text, highlight(words, 0, '[', ']')
                    FROM words CROSS JOIN facts ON facts.id = words.rowid
                    WHERE words MATCH :terms AND {_VISIBLE} ORDER BY rank LIMIT {CANDIDATES}""",
                {"terms": " OR ".join(terms), "project": self._project},
            ).fetchall()
        texts = {id: text for id, text, _ in rows}
        shared = {id: set(" ".join(re.findall(r"\[(.*?)]", marked)).split()) for id, _, marked in rows}
        return [texts[id] for id in keywords.relevant(shared, len(terms))]

    def vectors(self, model: str) -> list[tuple[int, str, bytes | None]]:
        """Each fact's id, text and embedding, if `model` has made one yet."""
        with self._open() as db:
            return db.execute(
                f"""SELECT id, text, vector FROM facts LEFT JOIN vectors ON fact = id AND model = :model
                    WHERE {_VISIBLE}""",
                {"model": model, "project": self._project},
            ).fetchall()

    def keep_vectors(self, model: str, vectors: Mapping[int, bytes]) -> None:
        with self._open(writing=True) as db:
            db.executemany(
                "INSERT OR REPLACE INTO vectors SELECT id, ?, ? FROM facts WHERE id = ?",
                [(model, vector, id) for id, vector in vectors.items()],
            )

    @contextlib.contextmanager
    def _open(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if not self._path.exists():
                private_dir(self._path.parent)
                self._path.touch(0o600)
            with contextlib.closing(sqlite3.connect(self._path, timeout=20, isolation_level=None)) as db, db:
                if writing or self._format(db) == 0:
                    db.execute("PRAGMA secure_delete = ON")
                    db.execute("BEGIN IMMEDIATE")
                    if self._format(db) == 0:
                        for statement in _SCHEMA:
                            db.execute(statement)
                yield db
        except (sqlite3.Error, OSError) as error:
            raise HandrailError(
                tr_both("The memory in {path} cannot be used: {error}.", path=self._path, error=error)
            ) from None

    def _format(self, db: sqlite3.Connection) -> int:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise HandrailError(
                tr_both(
                    "The memory in {path} has format {version}, and this handrail reads up to {format}. Upgrade handrail.",
                    path=self._path,
                    version=version,
                    format=FORMAT,
                )
            )
        return version
