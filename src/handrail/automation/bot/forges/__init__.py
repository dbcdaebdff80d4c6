"""Finding the forge: from flags, then the CI's variables, then the git remote."""

import re
from collections.abc import Mapping

from handrail.automation.bot.forges.base import Forge
from handrail.automation.bot.forges.cnb import Cnb
from handrail.automation.bot.forges.gitea import Gitea
from handrail.automation.bot.forges.github import GitHub
from handrail.automation.bot.forges.gitlab import GitLab
from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.safety.user_repo import user_repo
from handrail.settings.table import Settings

OWN_TOKEN = "HANDRAIL_FORGE_TOKEN"
FORGES: dict[str, tuple[type[Forge], str, tuple[str, ...]]] = {
    "github": (GitHub, "/api/v3", ("GITHUB_TOKEN", "GH_TOKEN")),
    "gitea": (Gitea, "/api/v1", ("GITEA_TOKEN", "FORGEJO_TOKEN")),
    "gitlab": (GitLab, "/api/v4", ("GITLAB_TOKEN",)),
    "cnb": (Cnb, "", ("CNB_TOKEN",)),
}
TOKEN_VARIABLES = (OWN_TOKEN, *(name for _, _, names in FORGES.values() for name in names))
PUBLIC = {
    "github.com": ("github", "https://api.github.com"),
    "gitlab.com": ("gitlab", "https://gitlab.com/api/v4"),
    "codeberg.org": ("gitea", "https://codeberg.org/api/v1"),
    "cnb.cool": ("cnb", "https://api.cnb.cool"),
}
_REMOTE = re.compile(
    r"(?:(https?)://(?:[^/@]*@)?([^/]+)/|(?:ssh://)?[^@]+@([^:/]+)(?::\d+/|[:/]))(.+?)(?:\.git)?/?"
)


def find_forge(settings: Settings, kind: str | None, api: str | None, repo: str | None) -> Forge:
    found = _from_ci(settings.environ) or _from_remote(settings, kind)
    kind, api, repo = (given or known for given, known in zip((kind, api, repo), found, strict=True))
    if not (kind and api and repo):
        raise SettingsError(
            tr("Which repository? Run this in a clone of it, or pass --forge, --api and --repo.")
        )
    forge, _, names = FORGES[kind]
    token = next(filter(None, (settings.environ.get(name, "").strip() for name in (OWN_TOKEN, *names))), None)
    if token is None:
        raise SettingsError(
            tr(
                "The bot needs a token with write access: export {name} or {own_token}.",
                name=names[0],
                own_token=OWN_TOKEN,
            )
        )
    return forge(api, repo, token, settings.environ)


def _from_ci(environ: Mapping[str, str]) -> tuple[str, str, str] | None:
    if environ.get("GITHUB_REPOSITORY") and (api := environ.get("GITHUB_API_URL")):
        return "gitea" if api.rstrip("/").endswith("/api/v1") else "github", api, environ["GITHUB_REPOSITORY"]
    for kind, api, repo in (
        ("gitlab", "CI_API_V4_URL", "CI_PROJECT_PATH"),
        ("cnb", "CNB_API_ENDPOINT", "CNB_REPO_SLUG"),
    ):
        if environ.get(api) and environ.get(repo):
            return kind, environ[api], environ[repo]
    return None


def _from_remote(settings: Settings, kind: str | None) -> tuple[str, str, str]:
    url = user_repo(settings, "remote", "get-url", "origin").decode(errors="replace").strip()
    if not (remote := _REMOTE.fullmatch(url)):
        return "", "", ""
    scheme, host, repo = remote[1] or "https", remote[2] or remote[3], remote[4]
    if host in PUBLIC:
        return *PUBLIC[host], repo
    return "", f"{scheme}://{host}{FORGES[kind][1]}" if kind else "", repo
