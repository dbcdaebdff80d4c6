"""The pictures and long notes that come with a message."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from handrail.core.errors import HandrailError, SettingsError
from handrail.core.language import tr
from handrail.core.messages import Image, UserMessage
from handrail.core.shrink import clip_tokens
from handrail.core.turn import new_id
from handrail.workspace.pictures import load_picture
from handrail.workspace.pictures import picture as picture
from handrail.workspace.workspace import Workspace


def load_images(paths: Sequence[Path]) -> list[Image]:
    """Load pictures that were named on the command line."""
    try:
        return [load_picture(path) for path in paths]
    except HandrailError as error:
        raise SettingsError(tr(str(error))) from None


def fit_notes(message: UserMessage, window: int, workspace: Workspace) -> UserMessage:
    """Move what is too long for the window to a file that the model can search."""
    notes = []
    for note in message.notes:
        short = clip_tokens(note, min(window // max(4, 2 * len(message.notes)), 50_000))
        if short != note:
            whole = workspace.boundary.scratch / f"input-{new_id()}.txt"
            whole.write_text(note, "utf-8")
            short += f"\n[All of it is in {whole}.]"
        notes.append(short)
    return replace(message, notes=tuple(notes))
