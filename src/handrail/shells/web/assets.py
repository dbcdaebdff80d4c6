"""The page's own files, read once."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from handrail.shells.web import html

FOLDER = Path(__file__).with_name("static")
STYLES = ("base", "frame", "transcript", "footer", "panes", "diff")
"""In the order in which they override each other."""
MEDIA_TYPES = {"": "text/html", ".css": "text/css", ".js": "text/javascript"}


class Assets:
    """The styles come as one file, and the page names every script, so that none waits for the one that imports it."""

    def __init__(self) -> None:
        scripts = {path.relative_to(FOLDER).as_posix(): _read(path) for path in sorted(FOLDER.rglob("*.js"))}
        links = "".join(f'<link rel="modulepreload" href="{name}" />' for name in scripts)
        styles = [*(_read(FOLDER / "styles" / f"{name}.css") for name in STYLES), html.code_styles()]
        page = _read(FOLDER / "index.html").replace("<!-- preloads -->", links)
        self._files = {"": page, "style.css": "\n".join(styles), **scripts}

    async def serve(self, request: Request) -> Response:
        if (name := request.path_params["name"]) not in self._files:
            return PlainTextResponse(status_code=404)
        return Response(self._files[name], media_type=MEDIA_TYPES[Path(name).suffix])


def _read(path: Path) -> str:
    return path.read_text("utf-8")
