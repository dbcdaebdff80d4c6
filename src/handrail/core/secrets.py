"""Telling a secret from an ordinary value, by its name and its shape."""

import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from msgspec import Struct

SHORTEST = 8
LONG = 16

# Patterns are compiled at first use, so that they cost a launch nothing.
_SECRET_NAME = (
    r"(TOKEN|SECRETS?|PASSWORDS?|PASSWD|PASSPHRASE|CREDENTIALS?|(API|APP|ACCESS|SECRET|PRIVATE)KEY)\d*(_|$)"
    r"|(^|_)(KEYS?|COOKIE|WEBHOOK|AUTHORIZATION)\d*(_|$)"
    r"|(^|_|SSH)(PASS|PAT|AUTH|AUTH_IDENT|SALT|JWT|AK|SK)$|_PWD?$|^BUNDLE_(?!(BUILD|MIRROR|LOCAL|GEM)__)\w+__"
)
_ABOUT_A_SECRET = (
    r"(^|_)(PUBLIC|PUBLISHABLE)_|^GIT_CONFIG_KEY_"
    r"|_(FILE|PATH|DIR|SOCK|HOST|PORT|DOMAIN|ENDPOINT|TYPE|NAME|HEADER|PREFIX|ALGORITHM|PROVIDERS?|HELPER|BACKEND"
    r"|MODE|VARIABLE|ENABLED|LENGTH|SIZE|LIMIT|TTL|TIMEOUT|EXPIRY|EXPIRATION|IN|SECONDS|MINUTES|HOURS|DAYS)$"
)
_NO_VALUE = r"(?i:|[01]|true|false|yes|no|on|off|none|null)|\$[A-Z_]+|(\w+ )?\$\{\w+(:-)?\}|\$\(.*\)"
_WORDS = r"([A-Z]?[a-z]+|[A-Z]+)([-_. ]([A-Z]?[a-z]+|[A-Z]+))*[-_]?|\d+"
_PLACEHOLDER = r"(?i)your|change|replace|example|placeholder|required|needed|insecure|xxx"
_RANDOM = rf"(?<![A-Za-z\d])(?=[A-Za-z]*\d+[A-Za-z]+\d)[A-Za-z\d]{{{LONG}}}"
_ISSUED = (
    r"(?i)sk[-_]|gh[pousr]_|github_pat_|glpat-|xox[abp]-|hf_|npm_|pypi-|(Authorization: )?B(earer|asic) "
)
_IDENTIFIER = r"(^|_)(PUBLIC|PUBLISHABLE)_|(^|_)(ID|SHA|COMMIT|VERSION|IMAGE|MODEL|PATH|DIR|HOST)$"

_IN_URL = (
    r""":(?:\\?/){2}(?!\[masked:)(?P<user>[^\s:/"'`]{0,200}):(?!\d+[,;|)])(?P<password>[^\s/?#"'`]{1,2000})@""",
    r"""://(?P<user>)(?P<password>[\w-]{20,2000})(?::x-oauth-basic)?@""",
    r"""[?&](?P<user>)(?:password|passwd|pwd)=(?P<password>[^\s&#"'`\\]{1,2000})""",
)
_LOGIN = r"^(?!mailto:)(?:[\w+:]+://[^\s:/]*|[\w.-]+):(?!//|\d+[/?#])((?:(?!://)\S)*[^\s/])@(?!sha256:)[\w\[]"
"""A password that should have been escaped, as it holds / or #, or one in an address with no scheme."""
_INNER = r"""(?<![\w.-])([\w.-]+)["']?(?:=|\s*[=:]\s*(?=["']))["']?((?:[Bb]earer |[Bb]asic )?[^\s"',;&]+)"""
"""A setting within a value, as in `-Dproxy.password=…`, a connection string or JSON."""
_FIELD = r"\$?(\{.*\}|<.*>|\[.*\]|\(.*\))|\$[A-Za-z_]+|\$\d|%[a-z]|%\w+%|[*.x…]+"
"""What stands for a password in a template."""
_STOCK_PASSWORD = r"(?i)(my|your|db)?[-_]?(pass(word|wd)?|pwd?|p|secret|token)|postgres|root|admin|guest|test|example|changeme"


class Secret(Struct, frozen=True):
    """A value to mask. With `only_by_name`, it is masked only beside its name, however it looks."""

    name: str
    value: str
    only_by_name: bool = False


def is_distinctive(value: str) -> bool:
    """Whether ordinary text is unlikely to hold the value, as it may hold `postgres` or `lm-studio`."""
    if len(value) < SHORTEST:
        return False
    if not re.fullmatch(_WORDS, value):
        return True
    return len(value) >= LONG and not re.search(_PLACEHOLDER, value)


def looks_secret(name: str, value: str) -> bool:
    """Whether the whole value is a secret: its name says so, or it starts as issued tokens do."""
    if re.fullmatch(_NO_VALUE, value) or (value.startswith(("/", "./", "~/")) and _is_path(value)):
        return False
    if re.match(_ISSUED, value) and looks_random(value):
        return True
    name = _in_capitals(name)
    if value.startswith(("http://", "https://")) and not looks_random(value):
        return False
    return bool(re.search(_SECRET_NAME, name)) and not re.search(_ABOUT_A_SECRET, name)


def secrets_in(name: str, value: str, *, is_private: bool = False) -> Iterator[Secret]:
    """Yield the secrets in a named value. In a private file, whatever looks random is one."""
    value = value.strip()
    passwords = [found["password"] for found in url_passwords(value)]
    if "@" in value:
        passwords += re.findall(_LOGIN, value)
    for password in passwords:
        if not re.fullmatch(_FIELD, password):
            yield from {Secret(name, password), Secret(name, unquote(password))}
    is_random = is_private and not passwords and looks_random(value)
    if looks_secret(name, value) or (is_random and not re.search(_IDENTIFIER, _in_capitals(name))):
        yield Secret(name, value)
        if credentials := re.search(r"\b(?:bearer|basic|token) (\S+)$", value, re.IGNORECASE):
            yield Secret(name, credentials[1])
    for key, inner in re.findall(_INNER, value):
        if looks_secret(key, inner):
            yield Secret(key, inner.rpartition(" ")[2])


def secrets_in_table(values: object, name: str = "", *, is_private: bool = False) -> Iterator[Secret]:
    """Yield the secrets among variables or nested settings. In a list, a value is named by the one before it."""
    if isinstance(values, str):
        yield from secrets_in(name, values, is_private=is_private)
    elif isinstance(values, Mapping):
        for key, value in values.items():
            yield from secrets_in_table(value, key, is_private=is_private)
    elif isinstance(values, list | tuple):
        flag = ""
        for value in values:
            yield from secrets_in_table(value, flag or name, is_private=is_private)
            flag = value.lstrip("-") if isinstance(value, str) and value.startswith("--") else ""


def url_passwords(text: str) -> Iterator[re.Match[str]]:
    """Find what has the place of a password in a URL, as the group `password`."""
    if (":/" in text or ":\\/" in text) and ("@" in text or "=" in text):
        for pattern in _IN_URL:
            yield from re.finditer(pattern, text)


def seems_real(user: str, password: str) -> bool:
    """Whether a URL in unknown text holds a password, and is no example, template or regular expression."""
    is_code = re.fullmatch(_FIELD, password) or re.search(r"[{<\[(]", password)
    return not (is_code or password == user or is_stock_password(password))


def looks_random(text: str) -> bool:
    """Whether it holds a run of letters and digits that nobody would choose as a name."""
    return bool(re.search(_RANDOM, text))


def is_stock_password(password: str) -> bool:
    """Whether it is one that examples use, as in `user:password@`."""
    return bool(re.fullmatch(_STOCK_PASSWORD, password))


def _in_capitals(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).upper()


def _is_path(value: str) -> bool:
    """Whether it is a path, and not a key in base64 that starts with a slash."""
    return not value.startswith("/") or not looks_random(value) or os.path.lexists(value)
