"""What the user typed, with the files that it mentions as @path."""

import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from handrail.conversation.session import Conversation
from handrail.core.errors import HandrailError
from handrail.core.messages import Image, UserMessage
from handrail.core.shrink import clip_tokens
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


def fitted(message: UserMessage, conversation: Conversation) -> UserMessage:
    """What is too long for the window goes to a file that the model can search."""
    notes = []
    for number, note in enumerate(message.notes):
        if (short := clip_tokens(note, min(conversation.agent.llm.context_window // 4, 50_000))) != note:
            (whole := conversation.parts.workspace.boundary.scratch / f"input-{number}.txt").write_text(
                note, "utf-8"
            )
            short += f"\n[All of it is in {whole}.]"
        notes.append(short)
    return replace(message, notes=tuple(notes))
