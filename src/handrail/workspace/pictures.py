"""Pictures that a model can be shown."""

import re
from pathlib import Path

from handrail.core.errors import HandrailError
from handrail.core.messages import Image

MAX_BYTES = 5_000_000
SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def media_type(data: bytes) -> str | None:
    return next((kind for kind, opening in SIGNATURES.items() if re.match(opening, data, re.DOTALL)), None)


def is_picture(path: Path) -> bool:
    with path.open("rb") as file:
        return media_type(file.read(16)) is not None


def picture(data: bytes, name: str = "The picture") -> Image:
    if (kind := media_type(data)) is None:
        raise HandrailError(f"{name} is not a PNG, JPEG, GIF or WebP picture.")
    if len(data) > MAX_BYTES:
        raise HandrailError(f"{name} is over 5 MB, which providers refuse. Scale it down.")
    return Image(kind, data)


def load_picture(path: Path) -> Image:
    with path.open("rb") as file:
        return picture(file.read(MAX_BYTES + 1), path.name)
