"""/mcp."""

import threading

from handrail.conversation.commands.command import Command, first_word
from handrail.conversation.conversation import Conversation
from handrail.core.errors import SettingsError, require_extra
from handrail.core.language import tr, tr_later


async def mcp(conversation: Conversation, argument: str) -> None:
    servers = conversation.settings.mcp_servers
    if not argument:
        conversation.show(*(servers or [tr("No MCP servers are set up, or their file is not trusted.")]))
        return
    action, name = first_word(argument)
    if action.lower() not in ("login", "logout") or name not in servers:
        raise SettingsError(tr("Write /mcp login NAME or /mcp logout NAME, with a name that /mcp lists."))
    await conversation.until_interrupted(_log_in_or_out(conversation, name, action.lower() == "login"))


async def _log_in_or_out(conversation: Conversation, name: str, logs_in: bool) -> None:
    import webbrowser

    from handrail.tools.mcp.connection import load_sdk, read_config
    from handrail.tools.mcp.login import sign_in, stored_login

    async def open_url(url: str) -> None:
        conversation.show(tr("To sign in, open this in a browser on this machine: {url}", url=url))
        if conversation.is_attended:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    require_extra("mcp", "mcp")
    await load_sdk()
    settings = conversation.settings
    if not (url := read_config(settings.mcp_servers[name], settings).url).startswith("http"):
        raise SettingsError(tr("{name} is not a remote server, so it has no sign-in.", name=name))
    if logs_in:
        await sign_in(url, settings, open_url)
        conversation.show(tr("Signed in to {name}.", name=name))
    else:
        await stored_login(url, settings).delete_tokens()
        conversation.show(tr("Signed out of {name}.", name=name))


COMMANDS = [Command("mcp", tr_later("list the MCP servers, or sign in to one"), mcp, "[login|logout NAME]")]
