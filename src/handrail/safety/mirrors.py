"""The user's git identity, package mirrors and proxies, without the tokens that are kept beside them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from handrail.core.secrets import LONG, looks_random, secrets_in
from handrail.safety.places import folder_of, named_by, names, user_config
from handrail.safety.repositories import config_entries
from handrail.safety.user_repo import git_output
from handrail.settings.files import named_values
from handrail.settings.table import Settings

IN_HOME = names("""
    .npmrc .yarnrc .yarnrc.yml .bunfig.toml .pip/pip.conf .condarc .mambarc .gemrc
    Library/Preferences/pnpm/rc
""")
IN_CONFIG = names(
    "pip/pip.conf uv/uv.toml pypoetry/config.toml pdm/config.toml pnpm/rc pnpm/config.yaml go/env"
)
VARIABLES = names("NPM_CONFIG_USERCONFIG npm_config_userconfig PIP_CONFIG_FILE UV_CONFIG_FILE CONDARC GOENV")
CREDENTIAL = re.compile(
    r"token|pass|secret|auth|cred|key|user(name)?\b|login|otp|header|^env\b", re.IGNORECASE
)
URL_CREDENTIAL = re.compile(
    r"(?<=://)([^/\s\"':]+:(?!\d+[/,|])[^\s\"',<]*|[^/\s\"']*)@|/t/[\w-]{16,}(?=/)|(?<=[\w/])\?\w+=[^\s\"'<]*"
)
PATH_TOKEN = re.compile(
    r"(://(?:[\w-]+\.fury\.io|dl\.cloudsmith\.io|dl\.fontawesome\.com|packagecloud\.io/priv))/[\w-]{16,}(?=/)"
)
"""The registries that take a token at the start of the path, however it looks."""
URL_PATH = re.compile(r"(://[^/\s\"'<]+)(/[^\s\"'<,|]*)")
NAMED_BY_ID = re.compile(r"://packages\.aliyun\.com/|://devrepo\.[\w.-]*huaweicloud\.com/|/_packaging/")
"""The feeds of Alibaba, Huawei and Azure, in whose paths what looks random is a public id."""
UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
MIRROR_VARIABLE = re.compile("proxy|index|registry|mirror|channel|find_links", re.IGNORECASE)
OF_PACKAGE_MANAGER = re.compile(
    "(pip|uv|poetry|pdm|conda|mamba|p?npm_config|yarn|bun|corepack|cargo|bundle)_|goproxy", re.IGNORECASE
)
SETTING = re.compile(r"\s*(?:- +)?(?!\"?https?://)(?P<name>[^\s=]+?)\s*(?:=|:\s|:$|\s\")")
GRADLE_PROPERTY = re.compile(
    r"\s*(systemProp\.\w+\.(proxyHost|proxyPort|nonProxyHosts)|org\.gradle\.(?!project))"
)
MAVEN_PRIVATE = names("servers username password properties")
GIT_SETTING = re.compile(
    r"(user|author|committer)\.(name|email|signingkey|useconfigonly)|init\.defaultbranch|safe\.directory"
    r"|core\.(autocrlf|eol|safecrlf|quotepath|whitespace|excludesfile|attributesfile|hookspath)"
    r"|https?\.(.+\.)?(proxy|sslverify|sslcainfo|version|postbuffer)|url\..+\.(push)?insteadof"
    r"|(commit|tag)\.gpgsign|gpg\.format|filter\.lfs\..+|(pull|push|fetch|rebase|merge|i18n)\.\w+"
)
GIT_PATHS = names("core.excludesfile core.attributesfile core.hookspath http.sslcainfo")


def package_settings(settings: Settings, prefixes: list[Path]) -> Iterator[tuple[Path, str]]:
    """Each package manager's file that exists, with the text that commands get in its place."""
    home, gradle = settings.user_home, folder_of(settings, "GRADLE_USER_HOME", ".gradle")
    cargo = folder_of(settings, "CARGO_HOME", ".cargo")
    plain = [home / name for name in IN_HOME] + named_by(settings.environ, VARIABLES)
    for folder in (user_config(settings), home / "Library/Application Support"):
        plain += [folder / name for name in IN_CONFIG]
    plain += [cargo / "config.toml", cargo / "config"]
    plain += [prefix / name for prefix in prefixes for name in (".condarc", "etc/npmrc", "pip.conf")]
    filters: dict[Path, Callable[[str], str]] = dict.fromkeys(sorted(plain), _without_credentials)
    filters |= {home / ".m2/settings.xml": _maven, gradle / "gradle.properties": _gradle_properties}
    filters |= dict.fromkeys([*gradle.glob("init.gradle*"), *gradle.glob("init.d/*")], _gradle_script)
    for path, keep in filters.items():
        with suppress(OSError, SyntaxError):  # a file that cannot be understood stays absent
            if path.is_file():
                yield path, _clean_urls(keep(path.read_text("utf-8-sig", "replace")))


def mirror_variables(settings: Settings) -> Iterator[tuple[str, str]]:
    """Each variable that names a mirror or a proxy with a login, and the value that commands get in its place."""
    for name, value in settings.environ.items():
        if MIRROR_VARIABLE.search(name) and name not in settings.pass_env:
            may_log_in = "@" in value or OF_PACKAGE_MANAGER.match(name)
            if may_log_in and (clean := _without_password(value)) != value:
                yield name, clean


def is_clean(path: Path) -> bool:
    """Whether no value in the file, or in its comments, looks like a secret."""
    return not any(secret for pair in named_values(path) for secret in secrets_in(*pair, is_private=True))


def git_settings(settings: Settings) -> tuple[str, list[Path]]:
    """The harmless part of the user's git config as it applies to the workspace, and the files that it names."""
    lines = []
    files = [user_config(settings) / "git" / name for name in ("ignore", "attributes")]
    listing = git_output(settings, "config", "--list", "--show-scope", "-z", variables=settings.environ)
    fields = listing.split(b"\0")
    own = [entry for scope, entry in zip(fields[::2], fields[1::2], strict=False) if scope == b"global"]
    for key, value in config_entries(own):
        if GIT_SETTING.fullmatch(key):
            section, _, name = _without_password(key).rpartition(".")
            section, dot, subsection = section.partition(".")
            lines.append(f"[{section} {_quoted(subsection)}]" if dot else f"[{section}]")
            lines.append(f"\t{name} = {_quoted(_without_password(value))}")
        if key in GIT_PATHS and value.startswith(("/", "~/")):
            files.append(settings.user_home / value.removeprefix("~/"))
    return "".join(f"{line}\n" for line in lines), files


def _without_password(text: str) -> str:
    """Also of a proxy that is written with no scheme. The `git@` of an SSH address is no secret."""
    if "ssh://" in text:
        return text
    return re.sub(r"^[^\s/:@]+:[^\s/]*@", "", _clean_urls(text))


def _clean_urls(text: str) -> str:
    """The text with no login, query or token in its URLs."""
    return URL_PATH.sub(_without_random_parts, PATH_TOKEN.sub(r"\1", URL_CREDENTIAL.sub("", text)))


def _without_random_parts(url: re.Match[str]) -> str:
    """A token cannot be told from an id, and a mirror that fails is the smaller harm."""
    if NAMED_BY_ID.search(url[0]):
        return url[0]
    return url[1] + "/".join(part for part in url[2].split("/") if not _may_be_token(part))


def _may_be_token(part: str) -> bool:
    """A name is made of words and numbers, while a token falls apart into bits of a letter or two."""
    if re.fullmatch(r"\d{8}T\d{6}Z", part):  # a snapshot's time
        return False
    bits = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", part)
    is_choppy = len(part) >= LONG and part != part.lower() and len("".join(bits)) < 3 * len(bits)
    return is_choppy or looks_random(part) or bool(UUID.search(part))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("\n", "\\n") + '"'


def _without_credentials(text: str) -> str:
    """An INI, TOML or YAML file without its comments, and without the settings and tables that log in."""
    kept, in_private_table = [], False
    dropped_at: int | None = None
    for line in text.splitlines():
        line = re.sub(r"(^|\s)[#;].*", "", line)
        indent, setting = len(line) - len(line.lstrip()), SETTING.match(line)
        if table := re.fullmatch(r"\s*\[+([^=,]+?)\]+\s*", line):
            in_private_table, dropped_at = bool(CREDENTIAL.search(table[1]) or "basic" in table[1]), None
        elif dropped_at is not None and (indent > dropped_at or not setting):
            continue  # the rest of a value that was dropped
        elif setting:
            inline = re.findall(r"[{,]\s*([\w\"-]+)\s*[=:]", line)
            keys = [setting["name"].rpartition(":")[2], *inline]
            dropped_at = indent if any(map(CREDENTIAL.search, keys)) else None
        if line.strip() and dropped_at is None and not in_private_table:
            kept.append(re.sub(r"(?<=[=\s])[^\s/:@=]+:[^\s/]*@", "", line) + "\n")
    return "".join(kept)


def _gradle_properties(text: str) -> str:
    """Any name can hold a password here, so only Gradle's own are kept."""
    lines = filter(GRADLE_PROPERTY.match, text.splitlines())
    return "".join(f"{line}\n" for line in lines if not CREDENTIAL.search(line))


def _gradle_script(text: str) -> str:
    """A script cannot be taken apart, so one that logs in is left out."""
    return "" if CREDENTIAL.search(URL_CREDENTIAL.sub("", text)) else text


def _maven(text: str) -> str:
    from xml.etree import ElementTree

    root = ElementTree.fromstring(text.strip())
    for element in list(root.iter()):
        element.attrib.clear()
        element.tag = element.tag.rpartition("}")[2]
        element[:] = [child for child in element if child.tag.rpartition("}")[2] not in MAVEN_PRIVATE]
    return ElementTree.tostring(root, encoding="unicode")
