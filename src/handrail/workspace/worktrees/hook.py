"""A conversation's stay in a copy."""

import os
from collections.abc import Sequence

from handrail.core.errors import ToolError
from handrail.core.events import Event
from handrail.core.hooks import Hook
from handrail.core.language import tr_both, tr_later
from handrail.core.tools import Invocation
from handrail.core.turn import Turn
from handrail.settings.copied import Copied
from handrail.workspace.workspace import Workspace
from handrail.workspace.worktrees.places import Place, hold

NOTE = "The workspace is a copy of the project. Work only in it, with relative paths; your changes are taken from it."
REFUSAL = tr_later(
    "Not run: {path} is the original project, which you must leave alone. The current folder is your copy of it, "
    "so use relative paths. To put that path into a file, use the file tools."
)


class InCopy(Hook):
    """Tells the model where it is, and keeps a lasting worktree from being removed under it."""

    def __init__(self, copy: Copied, workspace: Workspace) -> None:
        self._copy = copy
        self._workspace = workspace
        self._lock = hold(copy.folder) if Place.exists(copy.folder) else None
        self._is_told = False

    def restore(self, events: Sequence[Event]) -> None:
        self._is_told = False

    async def before_step(self, turn: Turn) -> Sequence[str]:
        if self._is_told:
            return ()
        self._is_told = True
        return self.pinned_notes()

    async def before_call(self, invocation: Invocation) -> None:
        """Keep an attempt's commands from the original, where the sandbox does not show the copy in its place."""
        copy, workspace, arguments = self._copy, self._workspace, invocation.call.arguments
        command = str(arguments.get("command", "")) if invocation.call.name == "bash" else ""
        if not copy.is_temporary or copy.rebased(command) == command:
            return
        is_sandboxed = workspace.gate.standing_grant().sandboxed and not arguments.get("unsandboxed")
        if not (is_sandboxed and workspace.sandbox.can_mount):
            raise ToolError(tr_both(REFUSAL, path=copy.source.workdir))

    def pinned_notes(self) -> Sequence[str]:
        return [NOTE]

    async def aclose(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)
