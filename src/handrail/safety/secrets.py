"""Gathering the secrets that a workspace's conversations must not show."""

from collections.abc import Iterator
from itertools import chain

from handrail.core.redaction import Redactor
from handrail.core.secrets import Secret, secrets_in_table
from handrail.safety.env_files import EnvFiles
from handrail.safety.environment import model_keys
from handrail.safety.places import folder_of, within
from handrail.safety.repositories import enclosing_repository, git_folders
from handrail.safety.rules import Rules
from handrail.settings.table import Settings


def redactor_for(settings: Settings) -> Redactor:
    """Make what masks the secrets of the variables, the settings and the `.env` files. `refresh` finds them."""
    root, deny = settings.workdir, Rules(settings.deny, settings)
    repository = enclosing_repository(root)
    parents = [folder for folder in root.parents if repository and within(folder, [repository.parent])]
    others = [folder_of(settings, "CARGO_HOME", ".cargo") / "config.toml"]  # a command may have to ask for it
    if repository:
        others += [folder / "config" for folder in git_folders(repository)]  # CI leaves its token there
    files = EnvFiles(
        [root, *settings.add_dirs, *settings.read_dirs],
        parents,
        others,
        lambda path: deny.match_path("read", path),
    )
    fixed = _in_settings(settings)  # a generator, which the first refresh uses up
    return Redactor(discover=lambda: chain(fixed, files.new_secrets()))


def _in_settings(settings: Settings) -> Iterator[Secret]:
    yield from secrets_in_table([settings.environ, settings.mcp_servers, settings.base_url])
    yield from model_keys(settings)
