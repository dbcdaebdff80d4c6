"""Which model to talk to, where, how, and with which key."""

import re
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.advice import Advice, Remedy
from handrail.core.errors import SettingsError
from handrail.core.language import tr_both
from handrail.llm import catalog
from handrail.llm.http import is_address
from handrail.settings.providers import PROVIDERS, Provider
from handrail.settings.table import Effort, Price, Protocol, Settings

UNKNOWN_WINDOW = 128_000
OLLAMA_WINDOW = 32_768
ROUTES: dict[Protocol, str] = {
    "openai": "/chat/completions",
    "text": "/chat/completions",
    "responses": "/responses",
    "anthropic": "/v1/messages",
    "ollama": "/api/chat",
}


class NoModel(SettingsError):
    """Nothing says which model to use."""


class NoKey(SettingsError):
    """The model's provider needs a key, and none is set."""


class Endpoint(Struct, frozen=True):
    provider: Provider
    model: str
    base_url: str
    protocol: Protocol
    key: str = ""
    key_source: str = ""
    window: int = 0
    """In tokens. `resolve` fills it in where nothing has named it."""
    max_tokens: int | None = None
    effort: Effort | None = None
    price: Price | None = None
    headers: dict[str, str] = {}
    extra_body: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<Endpoint {self.name}>"  # the fields hold keys

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.provider.name, self.model]))

    @property
    def vendor(self) -> str:
        return self.provider.vendor

    @property
    def url(self) -> str:
        return self.url_of(ROUTES[self.protocol])

    def url_of(self, route: str) -> str:
        base, mark, query = self.base_url.partition("?")
        return base + route + mark + query

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2]


def resolve(settings: Settings) -> Endpoint:
    prefix, _, rest = settings.model.partition("/")
    if prefix in settings.providers:
        endpoint = _own(settings, prefix, rest)
    elif prefix == "local":
        from handrail.llm.embedded import CONTEXT_WINDOW, ONE_CALL_A_STEP

        endpoint = Endpoint(Provider("local", "local", ""), rest, "http://127.0.0.1", "openai")
        endpoint = replace(endpoint, window=CONTEXT_WINDOW, price=Price(0, 0), extra_body=ONE_CALL_A_STEP)
    elif settings.base_url and prefix != "ollama":
        endpoint = _at_address(settings)
    elif prefix.lower() in PROVIDERS:
        endpoint = _hosted(settings, PROVIDERS[prefix.lower()], rest)
    else:
        endpoint = _hosted(settings, _provider_with_key(settings), settings.model)
    if not endpoint.model and endpoint.vendor != "local":
        cause = tr_both("No model is named for {host}.", host=endpoint.host)
        raise SettingsError(Advice(cause, tr_both("Name it with -m (--model)."), (Remedy("model"),)))
    if not re.fullmatch(r"[!-~]*", endpoint.key):
        raise SettingsError(
            tr_both(
                "The key from {key_source} holds a space or a character that no key has.",
                key_source=endpoint.key_source,
            )
        )
    base_url, implied = _tidied(endpoint.base_url)
    protocol = settings.protocol or implied or endpoint.protocol
    return replace(
        endpoint,
        model=endpoint.model.removesuffix(catalog.LONG_WINDOW_SUFFIX),
        base_url=base_url.removesuffix("/v1") if protocol in ("anthropic", "ollama") else base_url,
        protocol=protocol,
        window=settings.context_window or endpoint.window or _usual_window(endpoint, protocol),
        max_tokens=settings.max_tokens,
        effort=settings.effort,
        price=settings.price or endpoint.price,
        headers=endpoint.headers | settings.headers,
        extra_body=endpoint.extra_body | settings.extra_body,
    )


def _own(settings: Settings, name: str, model: str) -> Endpoint:
    own = settings.providers[name]
    key = own.api_key or settings.environ.get(own.key_variable, "")
    if own.key_variable and not key:
        raise SettingsError(
            tr_both(
                "The provider {name} needs a key: export {key_variable}.",
                name=name,
                key_variable=own.key_variable,
            )
        )
    return Endpoint(
        Provider(name, "", own.base_url),
        model or own.model,
        own.base_url,
        own.protocol,
        key.strip(),
        own.key_variable or f"providers.{name}",
        own.context_window or 0,
        price=own.price,
        headers=own.headers,
        extra_body=own.extra_body,
    )


def _at_address(settings: Settings) -> Endpoint:
    """The endpoint at `base_url`. At an unknown one the name is sent whole, as gateways use vendor/model too."""
    address, _ = _tidied(settings.base_url)
    provider, model = Provider("", "", ""), settings.model
    for known in PROVIDERS.values():
        urls = (known.base_url, settings.environ.get(known.url_variable) or known.base_url)
        if address.removesuffix("/v1") in (url.strip().rstrip("/").removesuffix("/v1") for url in urls):
            provider, model = known, model.removeprefix(f"{known.name}/") or known.model
            break
    return Endpoint(provider, model, settings.base_url, provider.protocol, *_key(settings, provider))


def _hosted(settings: Settings, provider: Provider, model: str) -> Endpoint:
    moved = settings.base_url or settings.environ.get(provider.url_variable, "").strip()
    if provider.name == "ollama" and moved and "://" not in moved:
        moved = f"http://{moved}" + ("" if ":" in moved else ":11434")
    key, source = _key(settings, provider)
    if provider.key_variables and not key and not moved:
        raise NoKey(
            tr_both(
                "{name} needs a key: export {key_variables}.",
                name=provider.name,
                key_variables=provider.key_variables[-1],
            )
        )
    # Whatever OPENAI_BASE_URL names is far more likely to speak Chat Completions than Responses.
    elsewhere = moved and urlsplit(moved).hostname != urlsplit(provider.base_url).hostname
    protocol = "openai" if elsewhere and provider.protocol == "responses" else provider.protocol
    if elsewhere:
        provider = _moved(provider, moved)
    if moved:
        model = model or settings.environ.get(provider.model_variable, "").strip()
    endpoint = Endpoint(provider, model or provider.model, moved or provider.base_url, protocol, key, source)
    return replace(endpoint, price=Price(0, 0)) if provider.name == "ollama" else endpoint


def _moved(provider: Provider, url: str) -> Provider:
    """`provider` at another address, which may be another vendor's, with its own models and prices."""
    at_host = [
        other
        for other in PROVIDERS.values()
        if other.key_variables and urlsplit(other.base_url).netloc == urlsplit(url).netloc
    ]
    if not at_host:
        return provider._replace(vendor="") if provider.vendor == "openai" else provider
    other = next((other for other in at_host if other.base_url == url.rstrip("/")), None)
    price_list = other.price_list if other else ""
    return provider._replace(vendor=at_host[0].vendor, model=at_host[0].model, price_list=price_list)


def _key(settings: Settings, provider: Provider) -> tuple[str, str]:
    """The key and where it is from. A provider's variable is never read for another address."""
    saved = (settings.api_key, settings.origins.get("api_key", "api_key"))
    exported = [(settings.environ.get(name, "").strip(), name) for name in provider.key_variables]
    is_users_file = saved[1] == str(settings.config_dir / "config.toml")
    candidates = [*exported, saved] if is_users_file else [saved, *exported]
    return next(((key, source) for key, source in candidates if key), ("", ""))


def _provider_with_key(settings: Settings) -> Provider:
    keyed = [
        provider
        for provider in PROVIDERS.values()
        if any(settings.environ.get(name, "").strip() for name in provider.key_variables)
    ]
    if not keyed:
        if settings.model:
            cause = tr_both(
                "Where is the model {model}? Write it as PROVIDER/NAME. The providers are: {names}.",
                model=settings.model,
                names=", ".join([*PROVIDERS, *settings.providers]),
            )
            raise SettingsError(Advice(cause, tr_both("Or add --base-url."), (Remedy("model"),)))
        raise NoModel(
            tr_both(
                "No model is set. Export DEEPSEEK_API_KEY, OPENAI_API_KEY or ANTHROPIC_API_KEY, use -m "
                "ollama/NAME, or try the small embedded model with -m local."
            )
        )
    family = re.match("[a-z]*", settings.model.lower())
    return next((known for known in keyed if family and known.model.lower().startswith(family[0])), keyed[0])


def _tidied(url: str) -> tuple[str, Protocol | None]:
    """The base URL, and the protocol if a whole endpoint was given."""
    base, mark, query = url.strip().partition("#")[0].partition("?")
    base = base.rstrip("/")
    if not is_address(base + mark + query, ("http", "https")):
        shown = re.sub(r"(?s)^(\w+://)?.*@", r"\1", url.strip()).partition("?")[0]  # without a login or key
        raise SettingsError(
            tr_both("The base URL {base!r} should look like https://api.example.com/v1.", base=shown)
        )
    for protocol, route in ROUTES.items():
        if base.endswith(route):
            return base.removesuffix(route) + mark + query, protocol
    return base + mark + query, None


def _usual_window(endpoint: Endpoint, protocol: Protocol) -> int:
    if protocol == "ollama" and endpoint.provider.name != "ollama-cloud":
        return OLLAMA_WINDOW
    return catalog.window(endpoint.model) or UNKNOWN_WINDOW
