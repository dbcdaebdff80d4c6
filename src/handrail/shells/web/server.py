"""`handrail web`."""

import asyncio
import secrets
import socket
import threading
import webbrowser

import uvicorn

from handrail.core.errors import HandrailError
from handrail.settings.table import Settings
from handrail.shells.web.guard import Guarded
from handrail.shells.web.routes import WebApp
from handrail.text.printing import answer


class _Server(uvicorn.Server):
    def __init__(self, app: WebApp, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._app = app

    async def on_tick(self, counter: int) -> bool:
        await self._app.close_conversations(only_forgotten=True)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._app.close_conversations()  # which ends the streams that it would wait for
        await super().shutdown(sockets)


def serve(settings: Settings, host: str, port: int, opens: bool) -> None:
    web_app, token = WebApp(settings), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise HandrailError(
            f"Cannot listen on port {port}: {error.strerror}. --port 0 takes any free one."
        ) from None
    names = None if host == "0.0.0.0" else {host, "localhost", "127.0.0.1"}
    app = Guarded(web_app.app(token), token, names)
    url = f"http://{host}:{listener.getsockname()[1]}/{token}/"
    answer(url)
    if opens:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2)
    asyncio.run(_Server(web_app, config).serve([listener]))
