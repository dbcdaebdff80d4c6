"""Pictures that a model can be shown, scaled to what every provider takes."""

import io
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from handrail.core.errors import HandrailError
from handrail.core.language import tr_both
from handrail.core.messages import Image

if TYPE_CHECKING:
    import PIL.Image

MAX_SIDE = 2000
"""Anthropic's limit once a conversation holds more than 20 pictures."""
MAX_SENT_BYTES = 3_750_000
"""5 MB as base64."""
MAX_BYTES = 50_000_000
MAX_PIXELS = 120_000_000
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


def picture(data: bytes, name: str = "") -> Image:
    """`data` as it is or, if providers would refuse its size, scaled down."""
    name = name or tr_both("The picture")
    if (kind := media_type(data)) is None:
        raise HandrailError(tr_both("{name} is not a PNG, JPEG, GIF or WebP picture.", name=name))
    too_large = HandrailError(tr_both("{name} is over 50 MB or 120 megapixels. Scale it down.", name=name))
    if len(data) > MAX_BYTES:
        raise too_large
    import PIL.Image

    try:
        with warnings.catch_warnings(action="ignore"):
            opened = PIL.Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
            if opened.width * opened.height > MAX_PIXELS:
                raise too_large
            if max(opened.size) <= MAX_SIDE and len(data) <= MAX_SENT_BYTES:
                return Image(kind, data)
            return _scaled(opened)
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        if len(data) > MAX_SENT_BYTES:
            raise HandrailError(
                tr_both("{name} is damaged, so it cannot be scaled down.", name=name)
            ) from None
        return Image(kind, data)  # the provider's decoder has the last word


def load_picture(path: Path) -> Image:
    with path.open("rb") as file:
        return picture(file.read(MAX_BYTES + 1), path.name)


def _scaled(original: "PIL.Image.Image") -> Image:
    """A PNG, which keeps text sharp, unless the original is a photograph or the PNG too large."""
    import PIL.Image
    import PIL.ImageOps

    original.draft(None, (MAX_SIDE, MAX_SIDE))  # a JPEG is decoded at a fraction of its size
    scaled = PIL.ImageOps.exif_transpose(original)
    if scaled.mode.startswith("I"):  # 16 bits of grey, which would otherwise be clipped to white
        scaled = scaled.point(lambda value: value / 256)
    scaled = scaled.convert("RGBA" if scaled.has_transparency_data else "RGB")
    scaled.thumbnail((MAX_SIDE, MAX_SIDE))
    if original.format not in ("JPEG", "MPO"):
        scaled.save(png := io.BytesIO(), "PNG")
        if png.tell() <= MAX_SENT_BYTES:
            return Image("image/png", png.getvalue())
    opaque = PIL.Image.new("RGB", scaled.size, "white")
    opaque.paste(scaled, mask=scaled if scaled.mode == "RGBA" else None)
    opaque.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return Image("image/jpeg", jpeg.getvalue())
