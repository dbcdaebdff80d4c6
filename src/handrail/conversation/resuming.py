"""Which stored conversation to open, and under which mode and model."""

from pathlib import Path

from msgspec.structs import replace

from handrail.core.events import Started
from handrail.core.text import encodable
from handrail.project.journals import Journals
from handrail.settings.load import key_is_for_another
from handrail.settings.modes import CAREFUL_MODES, most_careful
from handrail.settings.providers import PROVIDERS
from handrail.settings.table import Settings

LATEST = ""
"""As `resume`, this folder's last conversation."""


def find_journal(settings: Settings, id: str) -> Path:
    journals = Journals(settings.project_dir)
    return journals.find(id) if id else journals.latest(encodable(settings.workspace_dir.name))


def resumed_mode(settings: Settings, started: Started | None, obey_flags: bool = True) -> Settings:
    """A careful mode carries over unless a flag names another. A bolder one never does."""
    if started is None:
        return settings
    if obey_flags and (settings.origins.get("mode") == "options" or started.mode not in CAREFUL_MODES):
        return settings
    return replace(settings, mode=most_careful(settings.mode, started.mode))


def resumed_model(settings: Settings, started: Started | None, obey_flags: bool = True) -> str:
    """Return the model that was picked inside the conversation, unless a flag names a model or an address."""
    has_flag = "options" in (settings.origins.get("model"), settings.origins.get("base_url"))
    if started is None or (obey_flags and has_flag):
        return ""
    return started.picked_model


def resumed_planning(settings: Settings, started: Started | None, obey_flags: bool = True) -> bool:
    """Planning goes on unless a flag names a mode."""
    return bool(started and started.planning) and not (
        obey_flags and settings.origins.get("mode") == "options"
    )


def resumed_effort(settings: Settings, started: Started | None, obey_flags: bool = True) -> str:
    """Return the effort that was picked inside the conversation, unless a flag names one."""
    if started is None or (obey_flags and settings.origins.get("effort") == "options"):
        return ""
    return started.picked_effort


def full_model_name(settings: Settings, current: str, typed: str) -> str:
    """A bare name means a model of the provider in use."""
    is_bare = "/" not in typed and typed not in (*PROVIDERS, *settings.providers, "local")
    if is_bare and "/" in current and not settings.base_url:
        return f"{current.partition('/')[0]}/{typed}"
    return typed


def with_model(settings: Settings, model: str) -> Settings:
    """The settings for another model, without the old one's price, or a key that is not for its provider."""
    old = {"model": settings.model, "api_key": settings.api_key, "base_url": settings.base_url}
    key = "" if key_is_for_another(old, {"model": model}) else settings.api_key
    return replace(
        settings, model=model, api_key=key, price=settings.price if model == settings.model else None
    )
