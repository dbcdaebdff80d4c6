"""What an MCP server sends, as text and pictures for the model."""

import base64
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from handrail.core.decoding import decode
from handrail.core.errors import HandrailError
from handrail.core.messages import Image
from handrail.core.tools import Output
from handrail.workspace.pictures import picture

if TYPE_CHECKING:
    from mcp import types

    Content = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents

TEXT_TYPE = re.compile(r"text/|.*[/+](json|xml|yaml)\b")


def result_output(result: "types.CallToolResult") -> Output:
    """A tool's result. Its structured content is shown only if no text, which would repeat it, came."""
    output = content_output(result.content)
    texts = [output.text]
    if result.structured_content is not None and not any(part.type == "text" for part in result.content):
        texts.append(msgspec.json.encode(result.structured_content).decode())
    return Output("\n".join(filter(None, texts)), not result.is_error, output.images)


def content_output(parts: Iterable["Content"]) -> Output:
    """Parts that cannot be shown are named, and cost the others nothing."""
    pieces = [piece for part in parts for piece in _pieces(part)]
    text = "\n".join(piece for piece in pieces if isinstance(piece, str))
    return Output(text, images=tuple(piece for piece in pieces if isinstance(piece, Image)))


def _pieces(part: "Content") -> list[str | Image]:
    from mcp import types

    match part:
        case types.TextContent() | types.TextResourceContents():
            return [part.text]
        case types.ImageContent() | types.AudioContent():
            return [_decoded(part.data, part.mime_type)]
        case types.BlobResourceContents():
            return [_decoded(part.blob, part.mime_type or "binary")]
        case types.EmbeddedResource():
            return [f"[resource {part.resource.uri}]", *_pieces(part.resource)]
        case types.ResourceLink():
            return [f"[resource {part.uri}] {part.name} {part.description or ''}".strip()]


def _decoded(encoded: str, media_type: str) -> str | Image:
    try:
        data = base64.b64decode(encoded)
        if TEXT_TYPE.match(media_type):  # SVG is among these
            return decode(data).text
        return picture(data, "It")
    except (HandrailError, ValueError) as error:
        return f"[{media_type} content left out. {error}]"
