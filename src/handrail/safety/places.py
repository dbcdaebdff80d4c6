"""Well-known places: home folders and secrets."""

import os
import pwd
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from handrail.settings.env_names import SAMPLE_NAME, is_env_name
from handrail.settings.table import Settings


def names(text: str) -> frozenset[str]:
    """A table of names, written with spaces between them."""
    return frozenset(text.split())


HOMES = ("/home", "/root", "/Users", "/mnt/c/Users")
SYSTEM = names("/ /bin /sbin /usr /usr/bin /usr/sbin /etc /opt /var /dev /tmp /private/tmp")
"""What the accounts of services and containers have as a home folder, and which cannot be hidden."""
KERNEL = (Path("/dev"), Path("/proc"))
"""A sandbox has its own, whatever the policy says."""
KEY_STORES = names("""
    .ssh .gnupg .netrc .git-credentials .pypirc .password-store .vault-token .cargo/credentials.toml
    .aws .azure .kube .oci .aliyun .tccli .hcloud .ossutilconfig .s3cfg .boto .docker/config.json
    .terraform.d/credentials.tfrc.json .cache/huggingface/token .local/share/keyrings Library/Keychains
    .config/gh .config/hub .config/glab-cli .config/tea .config/gcloud .config/rclone
""")
"""Hidden even when the user opens the whole home folder. Nothing else rests on this list."""
KEY_NAME = re.compile(
    r"\.netrc|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.+\.(p12|pfx|jks|keystore|ppk)",
    re.IGNORECASE,
)
KEY_SUFFIXES = {"", ".pem", ".key", ".p8", ".asc"}
SCRIPTS = names(".sh .bash .py .js .mjs .cjs .ts .rb .pl")
PRIVATE_KEY = re.compile(rb"^(\xef\xbb\xbf)?-----BEGIN [A-Z ]*PRIVATE KEY", re.MULTILINE)


def within(path: Path, folders: Iterable[Path]) -> bool:
    """Whether `path` is one of `folders` or inside one. All must be resolved."""
    parts = path.parts
    return any(parts[: len(folder.parts)] == folder.parts for folder in folders)


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def resolved(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(map(real, paths)))


def private_folders(settings: Settings) -> list[Path]:
    """Everyone's home folders."""
    homes = [*map(Path, HOMES), settings.user_home]
    with suppress(KeyError):
        homes.append(Path(pwd.getpwuid(os.getuid()).pw_dir))
    return [home for home in resolved(homes) if str(home) not in SYSTEM and os.path.isdir(home)]


def users_helpers(text: str, home: Path, *, anywhere: bool = False) -> tuple[Path, ...]:
    """The files in `~/.claude`, or `anywhere` in the home folder, that a hook or command names.

    A script brings its folder along, but for a folder right in the home folder, where programs keep logins.
    """
    start = rf"(?:~|\$HOME|\$\{{HOME\}}|{re.escape(str(home))})\"?/"
    top = "" if anywhere else r"\.claude/(?=\w)"
    helpers = []
    for name in re.findall(rf"{start}({top}[\w./-]+)", text):
        if ".." in name or not os.path.isfile(file := home / name.rstrip(".")):
            continue
        is_script = name.startswith(".claude/") or file.suffix in SCRIPTS or os.access(file, os.X_OK)
        helpers += [file.parent, file] if is_script and len(Path(name).parts) > 2 else [file]
    return tuple(dict.fromkeys(helpers))


def user_config(settings: Settings) -> Path:
    return folder_of(settings, "XDG_CONFIG_HOME", ".config")


def is_secret_name(name: str) -> bool:
    return is_env_name(name) or bool(KEY_NAME.fullmatch(name) and not SAMPLE_NAME.search(name))


def is_secret(path: Path) -> bool:
    """Whether `path` is an existing `.env` file or private key."""
    if is_secret_name(path.name):
        return os.path.isfile(path)
    if path.suffix.lower() not in KEY_SUFFIXES or not os.path.isfile(path) or path.parts[1] == "proc":
        return False
    try:
        with path.open("rb") as file:
            return bool(PRIVATE_KEY.search(file.read(16_384)))
    except OSError:
        return False


def folder_of(settings: Settings, variable: str, default: str | Path) -> Path:
    """The folder that a variable names, or else `default` in the home folder."""
    return next(iter(named_by(settings.environ, [variable])), settings.user_home / default)


def named_by(environ: Mapping[str, str], variables: Iterable[str]) -> list[Path]:
    values = (value for name in variables for value in environ.get(name, "").split(os.pathsep))
    return [Path(value) for value in values if os.path.isabs(value)]
