"""The questions that come before a conversation: whether to trust the project, and which model to use."""

import asyncio
import getpass
import sys

import click
from msgspec.structs import replace

from handrail.core.errors import HandrailError
from handrail.core.language import tr, tr_n
from handrail.llm import embedded
from handrail.llm.endpoint import NoModel, resolve
from handrail.llm.listing import list_models
from handrail.settings.files import save_settings
from handrail.settings.load import Load
from handrail.settings.providers import PROVIDERS
from handrail.settings.table import Settings
from handrail.settings.trust import trust
from handrail.text.printing import say
from handrail.text.privacy import trust_question


def settle(load: Load) -> Settings:
    settings = load()
    if settings.untrusted:
        say(trust_question(settings.untrusted))
        if click.confirm(tr("Trust them as they are now?"), default=False, err=True):
            load(trust=True)
            trust(settings.workdir, settings.project_dir)
            settings = load()
    try:
        resolve(settings)
    except NoModel:
        sign_in(load)
        settings = load()
    return settings


def sign_in(load: Load) -> None:
    """Ask for a model and its key, whether or not one is set. The old key goes, since it may be another vendor's."""
    settings = load()
    path = settings.config_dir / "config.toml"
    old_key = {"api_key": ""} if settings.origins.get("api_key") == str(path) else {}
    save_settings(path, old_key | _choose(load, settings))
    say(tr("Saved in {config_dir}, which only you can read.", config_dir=path))


def _choose(load: Load, settings: Settings) -> dict[str, str]:
    from handrail.doctor import try_model

    ollama = resolve(replace(settings, model="ollama/any"))
    local = asyncio.run(list_models(ollama, settings.environ))
    say(tr("Which model should handrail use?"))
    say(tr("  1  a hosted provider, with your key"))
    if local:
        say(
            tr_n(
                "  2  Ollama (running, with {n} model)", "  2  Ollama (running, with {n} models)", len(local)
            )
        )
    else:
        say(tr("  2  Ollama (none is running here)"))
    say(
        tr(
            "  3  the small embedded model, to try handrail out (downloads {download_size})",
            download_size=tr(embedded.DOWNLOAD_SIZE),
        )
    )
    while True:
        choice = click.prompt(tr("Choose"), type=click.IntRange(1, 3), err=True)
        try:
            if choice == 3:
                embedded.download(load(model="local"))
                return {"model": "local"}
            values = _hosted() if choice == 1 else _from_ollama(local)
            say(tr("Trying it… {load}", load=asyncio.run(try_model(load(**values)))))
            return values
        except HandrailError as error:
            say(tr(str(error)))


def _hosted() -> dict[str, str]:
    names = [provider.name for provider in PROVIDERS.values() if provider.key_variables]
    name = click.prompt(tr("Provider"), names[0], type=click.Choice(names, case_sensitive=False), err=True)
    model = click.prompt(tr("Model"), PROVIDERS[name].model, err=True)
    return {"model": f"{name}/{model}", "api_key": _key()}


def _key() -> str:
    """Ask for a key, unseen. Click's hidden prompt would be written in UTF-8, whatever the terminal speaks."""
    try:
        while not (key := getpass.getpass(f"{tr('Key')}: ", sys.stderr).strip()):
            pass
    except (EOFError, KeyboardInterrupt):
        raise click.Abort from None
    return key


def _from_ollama(models: list[str]) -> dict[str, str]:
    if not models:
        raise HandrailError(tr("Start Ollama and pull a model first."))
    model = click.prompt(tr("Model"), models[0], type=click.Choice(models), err=True)
    return {"model": f"ollama/{model}"}
