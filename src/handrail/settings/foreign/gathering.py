"""Collects what other agents' files say while the layers of settings are read."""

from pathlib import Path
from typing import Any

from handrail.core.errors import SettingsError
from handrail.core.language import tr_later
from handrail.settings.files import read_table
from handrail.settings.foreign import Omission
from handrail.settings.foreign.claude import ClaudeSettings, widens
from handrail.settings.foreign.hooks import HookCommand, read_hooks
from handrail.settings.foreign.mcp import read_servers
from handrail.settings.trust import read_untrusted

UNREADABLE = tr_later("It cannot be read as JSON.")

ABOVE = tr_later("Only deny and ask rules count in a folder above the workspace.")


class Foreign:
    """Each `*_file` method returns the file's options, and keeps what is no option."""

    def __init__(self) -> None:
        self._files: list[tuple[ClaudeSettings, bool]] = []
        self._found: list[HookCommand | Omission] = []

    def claude_file(
        self, path: Path, values: dict[str, Any], *, is_trusted: bool, is_projects: bool = True
    ) -> dict[str, Any]:
        file = ClaudeSettings(path, values, is_trusted=is_trusted, top="." if is_projects else "~/.claude")
        self._files.append((file, is_projects))
        self._found += file.omissions
        return file.options

    def outer_file(self, path: Path) -> dict[str, Any]:
        """A file above the workspace. It only narrows, and its paths start at its own project."""
        values = read_untrusted(path)
        file = ClaudeSettings(path, values, is_trusted=False, start=path.parents[1])
        self._files.append((file, True))
        self._found += file.omissions
        if widens(values):
            self._found.append(Omission(str(path), "allow/hooks", ABOVE, is_urgent=True))
        return file.options

    def users_file(self, path: Path) -> dict[str, Any]:
        try:
            values = read_table(path)
        except SettingsError:
            values = read_untrusted(path)  # it raises if a deny rule may be lost
            self._found.append(Omission(str(path), path.name, UNREADABLE, is_urgent=True))
        return self.claude_file(path, values, is_trusted=True, is_projects=False)

    def mcp_file(self, path: Path, values: dict[str, Any]) -> dict[str, Any]:
        servers, omissions = read_servers(values, str(path))
        self._found += omissions
        return {"mcp_servers": servers}

    def add_hooks(self, table: Any, source: str, is_projects: bool) -> None:
        self._found += read_hooks(table, source, is_projects)

    def ask_origins(self) -> dict[str, str]:
        """Their part of `Settings.rule_origins`."""
        return {f"ask {rule}": file.source for file, _ in self._files for rule in file.ask}

    def fields(self, servers: dict[str, Any]) -> dict[str, Any]:
        """The fields of `Settings` that follow from it all. `servers` are those of all layers."""
        files = [file for file, _ in self._files]
        for file, is_projects in self._files:
            if file.hooks and not any(each.disables_hooks for each in files):
                self.add_hooks(file.hooks, file.source, is_projects)
        found = dict.fromkeys(self._found)
        disabled = [name for file in files for name in file.disabled_servers]
        return {
            "ask": tuple(dict.fromkeys(rule for file in files for rule in file.ask)),
            "hook_commands": tuple(each for each in found if isinstance(each, HookCommand)),
            "omissions": tuple(each for each in found if isinstance(each, Omission)),
            "mcp_servers": {name: server for name, server in servers.items() if name not in disabled},
        }
