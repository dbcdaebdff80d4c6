"""`handrail web`."""

import asyncio
import secrets
import socket
import threading
import webbrowser

import uvicorn

from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.settings.table import Settings
from handrail.shells.web.guard import Guarded
from handrail.shells.web.hub import Hub
from handrail.shells.web.routes import web_app
from handrail.text.printing import answer


class _Server(uvicorn.Server):
    def __init__(self, hub: Hub, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._hub = hub

    async def on_tick(self, counter: int) -> bool:
        await self._hub.close_conversations(only_forgotten=True)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._hub.close_conversations()
        await super().shutdown(sockets)


def serve(settings: Settings, host: str, port: int, opens: bool) -> None:
    hub, token = Hub(settings), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise HandrailError(
            tr(
                "Cannot listen on port {port}: {reason}. --port 0 takes any free one.",
                port=port,
                reason=error.strerror,
            )
        ) from None
    names = None if host == "0.0.0.0" else {host, "localhost", "127.0.0.1"}
    app = Guarded(web_app(hub, token), token, names)
    url = f"http://{host}:{listener.getsockname()[1]}/{token}/"
    answer(url)
    if opens:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    config = uvicorn.Config(
        app,
        log_level="warning",
        lifespan="off",
        ws="websockets-sansio",
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    asyncio.run(_Server(hub, config).serve([listener]))
