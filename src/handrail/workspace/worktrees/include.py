"""`.worktreeinclude`, which narrows the ignored files that come along to a copy."""

import os

from handrail.core.decoding import decode_lines
from handrail.safety.repositories import enclosing_repository
from handrail.safety.user_repo import user_repo
from handrail.settings.table import Settings
from handrail.workspace.checkpoints.git import Git, split
from handrail.workspace.checkpoints.snapshot import enclosing, lineage
from handrail.workspace.copy import State

NAME = ".worktreeinclude"
IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


def narrowed(settings: Settings, git: Git, state: State) -> State:
    """Keep of the ignored files those that it names. Dependencies stay, unless it names them with a `!`."""
    if not (file := settings.workdir / NAME).is_file():
        return state
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(decode_lines(file.read_bytes(), settings.encodings).text.splitlines())
    if enclosing_repository(settings.workdir):
        listed = user_repo(settings, *IGNORED, as_user=True)
    else:
        listed = git(f"--work-tree={settings.workdir}", *IGNORED, cwd=settings.workdir)
    ignored = {os.fsdecode(path).rstrip("/") for path in split(listed)}

    def comes_along(path: str, is_folder: bool) -> bool:
        return not enclosing(path, ignored) or spec.match_file(f"{path}/" if is_folder else path)

    dependencies = [path for path in state.dependencies if spec.check_file(f"{path}/").include is not False]
    large = [path for path in state.large if comes_along(path, (settings.workdir / path).is_dir())]
    files = [path for path, version in state.files.items() if comes_along(path, version.is_folder)]
    kept = {each for path in (*files, *dependencies, *large) for each in lineage(path)}
    versions = {path: version for path, version in state.files.items() if path in kept}
    return State(versions, tuple(dependencies), tuple(large))
