"""Signing in to a remote MCP server with OAuth, through the SDK's own flow. The tokens serve all projects."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.settings.proxies import proxy_for
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth


def stored_login(url: str, settings: Settings) -> "UserAuth":
    """What sends and refreshes the server's token. It never opens a browser, so no turn waits for one."""
    import httpx2
    from mcp.client.oauth import FileOAuthStore, OAuthApp

    def open_client() -> httpx2.AsyncClient:
        """The authorization server may be at another host, and use TLS where the MCP server does not."""
        return httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(proxy=proxy_for(url, settings.environ)))

    store = FileOAuthStore(private_dir(settings.home) / "oauth", encryption_key=None)
    return OAuthApp("handrail", store=store, http_client_factory=open_client).auth(url, user_id="local")


async def sign_in(url: str, settings: Settings, open_url: Callable[[str], Awaitable[object]]) -> None:
    """Have the user authorize handrail at the page that `open_url` is given, and store the tokens."""
    from mcp.client.oauth import OAuthError, authorize_in_browser

    try:
        await authorize_in_browser(stored_login(url, settings), open_url=open_url)
    except (OAuthError, ValueError) as error:
        raise HandrailError(tr("Signing in failed: {reason}", reason=error)) from None
