"""The text of PDF, Word and Excel files."""

import functools
import importlib.util
import logging
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from handrail.core.errors import ToolError
from handrail.core.language import tr_both, tr_later

MAX_BYTES = 100_000_000
"""Of the file, and of what it unpacks to."""
MAX_CHARACTERS = 2_000_000


def is_document(path: Path) -> bool:
    return path.suffix.lower() in _READERS


def extract_text(path: Path) -> str:
    status = path.stat()
    return _extract(path, status.st_size, status.st_mtime_ns)


@functools.lru_cache(maxsize=1)  # a long document is read page by page
def _extract(path: Path, size: int, modified: int) -> str:
    module, read, other_way = _READERS[path.suffix.lower()]
    converter = tr_both(other_way)
    if not importlib.util.find_spec(module):
        raise ToolError(
            tr_both(
                'Reading it needs handrail\'s "documents" extra, which the user can install, or {converter}.',
                converter=converter,
            )
        )
    if max(size, _unpacked_size(path)) > MAX_BYTES:
        raise ToolError(
            tr_both(
                "It is over {size} MB, too large to read. Use {converter}.",
                size=MAX_BYTES // 10**6,
                converter=converter,
            )
        )
    parts, length = [], 0
    try:
        with warnings.catch_warnings(action="ignore"):
            for part in read(path):
                parts.append(part)
                if (length := length + len(part) + 1) > MAX_CHARACTERS:
                    parts.append(f"[The rest is too long to read. Use {converter}.]")
                    break
    except Exception as error:  # the libraries raise all kinds on a damaged file
        raise ToolError(
            tr_both("It cannot be read, and may be damaged or have a password ({error}).", error=error)
        ) from None
    return "\n".join(parts) or "(It holds no text.)"


def _unpacked_size(path: Path) -> int:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:
        return 0


def _pdf(path: Path) -> Iterator[str]:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    for number, page in enumerate(pypdf.PdfReader(path).pages, 1):
        yield f"--- page {number} ---"
        yield page.extract_text().strip() or "(No text: the page may be a scan.)"


def _word(path: Path) -> Iterator[str]:
    import docx
    from docx.table import Table

    for block in docx.Document(str(path)).iter_inner_content():
        if isinstance(block, Table):
            yield from ("\t".join(cell.text for cell in row.cells) for row in block.rows)
        else:
            yield block.text


def _excel(path: Path) -> Iterator[str]:
    """Yield the rows. A formula shows its last result, or itself if it was never calculated."""
    import openpyxl

    results, formulas = (
        openpyxl.load_workbook(path, read_only=True, data_only=flag) for flag in (True, False)
    )
    try:
        for sheet, twin in zip(results.worksheets, formulas.worksheets, strict=True):
            yield f"--- sheet {sheet.title} ---"
            for row, twin_row in zip(sheet.values, twin.values, strict=True):
                cells = (
                    formula if value is None else value for value, formula in zip(row, twin_row, strict=True)
                )
                yield "\t".join("" if cell is None else str(cell) for cell in cells).rstrip("\t")
    finally:
        results.close()
        formulas.close()


_READERS: dict[str, tuple[str, Callable[[Path], Iterator[str]], str]] = {
    ".pdf": ("pypdf", _pdf, tr_later("a command such as pdftotext")),
    ".docx": ("docx", _word, tr_later("a command such as pandoc")),
    ".xlsx": ("openpyxl", _excel, tr_later("a script with openpyxl")),
    ".xlsm": ("openpyxl", _excel, tr_later("a script with openpyxl")),
}
