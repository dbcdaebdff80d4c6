"""Well-known places: package caches, credentials, secrets, and what a build can make again."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from handrail.settings.table import Settings


def names(text: str) -> frozenset[str]:
    """A table of names, written with spaces between them."""
    return frozenset(text.split())


REBUILDABLE = names("""
    node_modules bower_components .pnpm-store .yarn .venv venv env .tox .nox .eggs site-packages vendor Pods
    build _build dist out target bin obj deps _site .build .gradle .dart_tool .terraform DerivedData
    .next .nuxt .output .svelte-kit .astro .angular .vite .turbo .parcel-cache .docusaurus .expo
    .cache __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .import_linter_cache
    coverage htmlcov .nyc_output test-results playwright-report storybook-static
""")
HOME_CACHES = names("""
    .npm .pnpm-store .yarn/berry/cache .bun/install/cache .cargo/registry .cargo/git go/pkg/mod go/pkg/sumdb
    .gradle/caches .gradle/wrapper .m2/repository .ivy2/cache .nuget/packages .bundle/cache .hex/packages
""")
NAMED_CACHES = names("uv pip pypoetry pdm pnpm yarn node/corepack node-gyp deno go-build composer ccache")
CACHE_VARIABLES = names("""
    UV_CACHE_DIR PIP_CACHE_DIR POETRY_CACHE_DIR npm_config_cache NPM_CONFIG_CACHE npm_config_store_dir
    pnpm_config_store_dir YARN_CACHE_FOLDER BUN_INSTALL_CACHE_DIR GOCACHE GOMODCACHE CCACHE_DIR
""")
HOME_CREDENTIALS = names("""
    .ssh .gnupg .netrc .git-credentials .pypirc .password-store .vault-token .cargo/credentials.toml
    .aws .azure .kube .oci .aliyun .tccli .hcloud .ossutilconfig .s3cfg .boto .docker/config.json
    .terraform.d/credentials.tfrc.json .cache/huggingface/token .local/share/keyrings Library/Keychains
""")
CONFIG_CREDENTIALS = names("gh hub glab-cli tea git/credentials gcloud doctl rclone github-copilot")
CREDENTIAL_VARIABLES = names(
    "GOOGLE_APPLICATION_CREDENTIALS AWS_SHARED_CREDENTIALS_FILE KUBECONFIG GH_CONFIG_DIR GLAB_CONFIG_DIR"
)
SECRET_NAME = re.compile(
    r"\.env(\..+)?|.+\.env|\.envrc|\.netrc|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)(_sk)?"
    r"|.+\.(p12|pfx|jks|keystore|ppk)"
)
SAMPLE_NAME = re.compile(r"\b(example|sample|template|dist|defaults)\b")
KEY_SUFFIXES = {"", ".pem", ".key", ".p8", ".asc"}
PRIVATE_KEY = re.compile(rb"^(\xef\xbb\xbf)?-----BEGIN [A-Z ]*PRIVATE KEY", re.MULTILINE)


def within(path: Path, folders: Iterable[Path]) -> bool:
    """Whether `path` is one of `folders` or inside one. All must be resolved."""
    parts = path.parts
    return any(parts[: len(folder.parts)] == folder.parts for folder in folders)


def resolved(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def package_caches(settings: Settings) -> tuple[Path, ...]:
    """Download caches alone: a tool's `bin` folder and config would run outside the sandbox later."""
    home = settings.user_home
    cache = _folder(settings, "XDG_CACHE_HOME", ".cache")
    cargo = _folder(settings, "CARGO_HOME", ".cargo")
    pnpm = _folder(settings, "XDG_DATA_HOME", ".local/share") / "pnpm"
    caches = [home / name for name in HOME_CACHES] + [cache / name for name in NAMED_CACHES]
    if sys.platform == "darwin":
        caches += [home / "Library/Caches" / name for name in NAMED_CACHES]
        pnpm = home / "Library/pnpm"
    caches += [cargo / "registry", cargo / "git", _folder(settings, "GOPATH", "go") / "pkg/mod"]
    caches += [_folder(settings, "PNPM_HOME", pnpm) / "store", *_named_by(settings, CACHE_VARIABLES)]
    return tuple(path for path in resolved(sorted(caches)) if not within(home, [path]))


def credentials(settings: Settings) -> list[Path]:
    config = user_config(settings)
    return sorted(
        [settings.user_home / name for name in HOME_CREDENTIALS]
        + [config / name for name in CONFIG_CREDENTIALS]
        + _named_by(settings, CREDENTIAL_VARIABLES)
    )


def user_config(settings: Settings) -> Path:
    return _folder(settings, "XDG_CONFIG_HOME", ".config")


def is_secret(path: Path) -> bool:
    """Whether `path` is an existing `.env` file or private key."""
    name = path.name.lower()
    if SECRET_NAME.fullmatch(name):
        return not SAMPLE_NAME.search(name) and os.path.isfile(path)
    if path.suffix.lower() not in KEY_SUFFIXES or not os.path.isfile(path) or path.parts[1] == "proc":
        return False
    try:
        with path.open("rb") as file:
            return bool(PRIVATE_KEY.search(file.read(16_384)))
    except OSError:
        return False


def is_rebuildable(folder: Path) -> bool:
    """Whether a folder, given relative to the workspace, is build output or dependencies."""
    return any(
        name in REBUILDABLE or name.endswith(".egg-info") or name.startswith(("cmake-build-", ".venv"))
        for name in folder.parts
    )


def _folder(settings: Settings, variable: str, default: str | Path) -> Path:
    return next(iter(_named_by(settings, [variable])), settings.user_home / default)


def _named_by(settings: Settings, variables: Iterable[str]) -> list[Path]:
    values = (value for name in variables for value in settings.environ.get(name, "").split(os.pathsep))
    return [Path(value) for value in values if os.path.isabs(value)]
