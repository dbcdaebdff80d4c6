"""Rules that a command took out of a project's files, as a switch of branch may.

A file that only forbids is never trusted, so no trusted version would stay in force for it.
"""

import contextlib
import os
from pathlib import Path
from typing import Any

from handrail.core.errors import SettingsError
from handrail.settings.files import read_table
from handrail.settings.project import Choices
from handrail.settings.trust import CLAUDE_FILES, TOML, ProjectFile
from handrail.settings.values import deny_rules

Forbidden = dict[str, dict[str, list[str]]]
"""By file, its `deny` and `ask` rules as they are written there."""


def forbidden_in(workdir: Path) -> Forbidden:
    found = {}
    for name in (TOML, *CLAUDE_FILES):
        if os.path.isfile(workdir / name):
            with contextlib.suppress(SettingsError):
                found[name] = _rules(name, read_table(workdir / name))
    return found


def keep_lost_rules(earlier: Forbidden, workdir: Path, folder: Path) -> None:
    """Store in `folder` those of the earlier rules that the files no longer hold."""
    if lost := _missing(earlier, workdir):
        with Choices.editing(folder) as choices:
            for name, lists in lost.items():
                kept = choices.kept.setdefault(name, {})
                kept |= {kind: list(dict.fromkeys([*kept.get(kind, ()), *lists[kind]])) for kind in lists}


def kept_files(workdir: Path, folder: Path) -> list[ProjectFile]:
    """The stored rules that are still missing, as files of which only what narrows counts."""
    return [
        ProjectFile(name, "weakened", {}, lists if name == TOML else {"permissions": lists})
        for name, lists in _missing(Choices.load(folder).kept, workdir).items()
    ]


def _missing(rules: Forbidden, workdir: Path) -> Forbidden:
    now = forbidden_in(workdir) if rules else {}
    missing: Forbidden = {}
    for name, lists in rules.items():
        for kind, texts in lists.items():
            if lost := [text for text in texts if text not in now.get(name, {}).get(kind, ())]:
                missing.setdefault(name, {})[kind] = lost
    return missing


def _rules(name: str, values: dict[str, Any]) -> dict[str, list[str]]:
    if name == TOML:
        return {"deny": deny_rules(values, name)}
    from handrail.settings.foreign.claude import ClaudeSettings

    written = ClaudeSettings(Path(name), values, is_trusted=False).written
    return {kind: written[kind] for kind in ("deny", "ask")}
