"""A Jupyter notebook as a text of cells, which is read and edited like any other and saved as valid JSON."""

import contextlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from handrail.core.errors import ToolError
from handrail.core.language import join_both, tr_both
from handrail.core.text import clip_middle
from handrail.workspace.json_text import JsonText
from handrail.workspace.textfile import Splice, TextFile

HOW_TO_EDIT = (
    "[A notebook, shown as cells. Edit this text: a line `--- cell: code ---` or `--- cell: markdown ---` "
    "starts a new cell.]"
)
OUTPUT = "--- output ---\n"
OUTPUT_CHARACTERS = 1000
EMPTY = b'{\n "cells": [],\n "metadata": {},\n "nbformat": 4,\n "nbformat_minor": 5\n}\n'
_HEADER = re.compile(r"^--- cell(?: (\d{1,9}))?: (code|markdown|raw) ---(?:\n|\Z)", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")

Cell = dict[str, Any]


def open_text(path: Path, data: bytes, encodings: Sequence[str], encoding: str = "") -> TextFile:
    """Open a file for reading and editing. A notebook that is damaged opens as plain text, to be mended."""
    if path.suffix.lower() == ".ipynb":
        with contextlib.suppress(ToolError):
            return Notebook(data or EMPTY)
    return TextFile(data, encodings, encoding)


class Notebook(TextFile):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._json = self.text
        try:
            self._book = json.loads(self._json)
            self._cells: list[Cell] = self._book["cells"]
            self.text = "".join(_shown(number, cell) for number, cell in enumerate(self._cells, 1))
        except (ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
            raise ToolError(
                tr_both("That is not a valid notebook ({error}), so nothing was changed.", error=error)
            ) from None

    def spliced(self, splices: Sequence[Splice]) -> "Notebook":
        text = self.text
        for start, end, new in reversed(splices):
            text = text[:start] + new + text[end:]
        return self._with_cells(text)

    def replaced(self, text: str, encoding: str = "") -> "Notebook":
        """`text` is cells as they are shown, or a whole notebook's JSON."""
        if text.lstrip().startswith("{"):
            return Notebook(text.encode(errors="replace"))._complete()
        return self._with_cells(text.replace("\r\n", "\n"))

    def _complete(self) -> "Notebook":
        missing = {"metadata", "nbformat", "nbformat_minor"} - self._book.keys()
        for cell in self._cells:
            needed = (
                {"metadata", "outputs", "execution_count"} if cell["cell_type"] == "code" else {"metadata"}
            )
            missing |= {tr_both("a cell's {key}", key=key) for key in needed - cell.keys()}
        if missing:
            names = join_both(", ", sorted(missing))
            raise ToolError(tr_both("That is not a valid notebook, since it lacks {names}.", names=names))
        return self

    def _with_cells(self, text: str) -> "Notebook":
        if any(_HEADER.search(_joined(cell["source"]) + "\n" + _outputs(cell)) for cell in self._cells):
            raise ToolError(
                tr_both("A cell holds a line that looks like a cell's header. Change it with a command.")
            )
        before, *parts = _HEADER.split(text)
        if before.strip():
            raise ToolError(tr_both("A notebook's text starts with a line such as `--- cell: code ---`."))
        unused = dict(enumerate(self._cells, 1))
        cells = [
            self._cell(unused.pop(int(number or 0), None), kind, body)
            for number, kind, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        ]
        is_escaped = self._json.isascii() and not self.text.isascii()
        saved = JsonText(self._json, is_escaped).holding({**self._book, "cells": cells})
        return Notebook(TextFile(self.data).replaced(saved).data)

    def _cell(self, old: Cell | None, kind: str, body: str) -> Cell:
        outputs = _outputs(old) if old else ""
        if outputs and body.rstrip().endswith(outputs.rstrip()):
            body = body[: body.rindex(outputs.rstrip())]
        elif OUTPUT in body and not (old and OUTPUT in _joined(old["source"]) + "\n"):
            raise ToolError(
                tr_both("Only running a cell changes its output. Put new code above the output line.")
            )
        source = body.removesuffix("\n")
        if old and (old["cell_type"], _joined(old["source"])) == (kind, source):
            return old
        cell: Cell = {"metadata": {}, **(old or {}), "cell_type": kind}
        cell["source"] = source if isinstance(cell.get("source"), str) else re.findall(r".*\n|.+", source)
        if old is None and self._book.get("nbformat_minor", 0) >= 5:
            cell["id"] = os.urandom(4).hex()
        if kind == "code":
            cell = {"execution_count": None, "outputs": [], **cell}
        others = ("attachments",) if kind == "code" else ("execution_count", "outputs")
        return {key: cell[key] for key in dict.fromkeys([*(old or ()), *sorted(cell)]) if key not in others}


def _shown(number: int, cell: Cell) -> str:
    return f"--- cell {number}: {cell['cell_type']} ---\n{_joined(cell['source'])}\n{_outputs(cell)}"


def _outputs(cell: Cell) -> str:
    parts = []
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        if "ename" in output:
            parts.append(f"{output['ename']}: {output.get('evalue', '')}")
        parts.append(_joined(output.get("text") or data.get("text/plain", "")))
        parts += [f"[{kind}]" for kind in data if kind.startswith("image/")]
    text = _COLOUR.sub("", "\n".join(part.rstrip() for part in parts if part.strip())).replace("\r", "\n")
    return f"{OUTPUT}{clip_middle(text, OUTPUT_CHARACTERS)}\n" if text else ""


def _joined(lines: str | list[str]) -> str:
    return "".join(lines)
