"""What the user typed, with the files that it mentions as @path."""

import os
import re
from collections.abc import Sequence

from handrail.core.errors import HandrailError
from handrail.core.messages import Image, UserMessage
from handrail.core.text import encodable
from handrail.settings.table import Settings
from handrail.workspace.pages import read_page
from handrail.workspace.pictures import is_picture, load_picture

MENTION = re.compile(r'(?<![A-Za-z0-9_])@(?:"([^"\n]+)"|([^\s，。；：！？、]+))')
MAX_BYTES = 40_000


def compose(text: str, settings: Settings, images: Sequence[Image] = ()) -> UserMessage:
    """Only the workspace's files are attached, since the text may have been pasted from anywhere."""
    notes, pictures = [], list(images)
    for name in dict.fromkeys(quoted or bare.rstrip(".,;:!?)") for quoted, bare in MENTION.findall(text)):
        path = settings.workdir / name
        if not (os.path.isfile(path) and path.resolve().is_relative_to(settings.workdir)):
            continue
        try:
            if is_picture(path):
                pictures.append(load_picture(path))
                continue
            page = read_page(path, 1, 2000, MAX_BYTES, settings.encodings)
        except (HandrailError, OSError) as error:
            raise HandrailError(f"@{name} cannot be attached. {error}") from None
        notes.append("\n".join([f"The file {name}{' starts' if page.has_more else ''}:", *page.lines]))
    return UserMessage(encodable(text), tuple(pictures), tuple(map(encodable, notes)))
