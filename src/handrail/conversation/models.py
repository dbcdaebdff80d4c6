"""The models and efforts that a conversation can switch to."""

import asyncio
import contextlib

from msgspec.structs import replace

from handrail.conversation.conversation import Conversation
from handrail.conversation.resuming import with_model
from handrail.core.errors import SettingsError
from handrail.llm import catalog
from handrail.llm.endpoint import resolve
from handrail.llm.listing import list_models
from handrail.settings.providers import PROVIDERS
from handrail.settings.table import DEFAULT_EFFORT, Settings


def known_models(conversation: Conversation) -> list[str]:
    """The model in use, the one in the settings, and the default of each provider that is set up."""
    settings = conversation.given
    names = [conversation.started.model]
    with contextlib.suppress(SettingsError):
        names.append(resolve(settings).name)
    names += [f"{name}/{own.model}" for name, own in settings.providers.items() if own.model]
    if not settings.base_url:  # with one, every name would be sent there
        names += [
            f"{provider.name}/{provider.model}"
            for provider in PROVIDERS.values()
            if any(settings.environ.get(variable, "").strip() for variable in provider.key_variables)
        ]
    return list(dict.fromkeys(filter(None, names)))


async def offered_models(conversation: Conversation) -> list[str]:
    """Those that are known, and those listed by the provider in use and by the user's own servers."""
    given = replace(conversation.given, api_key="", headers={})  # those are for the provider in use
    asked = [conversation.settings, *(with_model(given, f"{name}/any") for name in given.providers)]
    if given.environ.get("OLLAMA_HOST") and not given.base_url:
        asked.append(replace(given, model="ollama/any", protocol=None))
    listed = await asyncio.gather(*map(_listed, asked))
    return list(dict.fromkeys([*known_models(conversation), *(name for names in listed for name in names)]))


def efforts(conversation: Conversation) -> list[str]:
    """The levels that the model takes, or all if those are not known, with the one that is set."""
    state = conversation.state
    levels = catalog.effort_levels(state.model) or catalog.EFFORTS
    return [DEFAULT_EFFORT, *(level for level in catalog.EFFORTS if level in (*levels, state.effort))]


async def _listed(settings: Settings) -> list[str]:
    try:
        endpoint = resolve(settings)
        names = [] if endpoint.vendor == "local" else await list_models(endpoint, settings.environ)
    except SettingsError:
        return []
    prefix = endpoint.provider.name
    return sorted(f"{prefix}/{name}" if prefix else name for name in names)
