"""Which stored conversation to open, and the settings for another model."""

from pathlib import Path

from msgspec.structs import replace

from handrail.core.text import encodable
from handrail.project.journals import Journals
from handrail.settings.load import key_is_for_another
from handrail.settings.providers import PROVIDERS
from handrail.settings.table import Settings

LATEST = ""
"""As `resume`, this folder's last conversation."""


def find_journal(settings: Settings, id: str) -> Path:
    journals = Journals(settings.project_dir)
    return journals.find(id) if id else journals.latest(encodable(settings.workspace_dir.name))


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
