"""Measuring text in a terminal's columns, of which a Chinese character takes two."""

import re

# A line may break at a space or beside a wide character, but never inside the marks that hold to it.
_UNBROKEN = r"\s*[（“]*(?:[!-~]+|\S)[，。、；：！？）”]*"


def columns(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def padded(text: str, width: int) -> str:
    return text + " " * (width - columns(text))


def wrapped(text: str, width: int) -> list[str]:
    lines = [""]
    for piece in re.findall(_UNBROKEN, " ".join(text.split())):
        if lines[-1] and columns(lines[-1] + piece) > width:
            lines.append(piece.lstrip())
        else:
            lines[-1] += piece
    return lines
