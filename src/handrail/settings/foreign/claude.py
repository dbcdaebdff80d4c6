"""Claude Code's settings files: their rules and hooks."""

from pathlib import Path
from typing import Any

from handrail.core.language import tr_later
from handrail.settings.foreign import Omission
from handrail.settings.foreign.permissions import translate

LISTS = ("allow", "deny", "ask")
USED = {"$schema", "permissions", "hooks", "disableallhooks", "disabledmcpjsonservers"}
NO_SUCH_SETTING = tr_later("handrail does not take this setting from here.")
NO_SUCH_RULE = tr_later("handrail cannot apply this rule.")
MISPLACED = tr_later('Rules belong in lists under "permissions".')


class ClaudeSettings:
    """What one such file says. Of an untrusted file, only what narrows counts."""

    def __init__(
        self,
        path: Path,
        values: dict[str, Any],
        *,
        is_trusted: bool,
        top: str = ".",
        start: Path | None = None,
    ) -> None:
        self.source = str(path)
        self.written: dict[str, list[str]] = {name: [] for name in LISTS}
        self.omissions: list[Omission] = []
        for key in values:
            if _folded(key) in LISTS:
                self.omissions.append(Omission(self.source, key, MISPLACED, is_urgent=True))
            elif _folded(key) not in USED:
                self.omissions.append(Omission(self.source, key, NO_SUCH_SETTING))
        values = {_folded(key): value for key, value in values.items()}
        rules = self._rules(values.get("permissions") or {}, top, start)
        self.ask = rules["ask"]
        self.options: dict[str, Any] = {"deny": rules["deny"] or None}
        self.hooks = values.get("hooks") if is_trusted else None
        self.disables_hooks = is_trusted and values.get("disableallhooks") is True
        self.disabled_servers = _as_list(values.get("disabledmcpjsonservers"))
        if is_trusted:
            self.options["allow"] = rules["allow"] or None

    def _rules(self, permissions: Any, top: str, start: Path | None) -> dict[str, list[str]]:
        rules: dict[str, list[str]] = {name: [] for name in LISTS}
        if not isinstance(permissions, dict):
            self.omissions.append(Omission(self.source, "permissions", MISPLACED, is_urgent=True))
            return rules
        for key, texts in permissions.items():
            if (name := _folded(key)) not in LISTS:
                self.omissions.append(Omission(self.source, f"permissions.{key}", NO_SUCH_SETTING))
                continue
            for text in map(str, _as_list(texts)):
                try:
                    rules[name] += translate(text, allows=name == "allow", top=top, start=start)
                    self.written[name].append(text)
                except ValueError:
                    self.omissions.append(
                        Omission(self.source, f"{name} {text}", NO_SUCH_RULE, is_urgent=name != "allow")
                    )
        return {name: list(dict.fromkeys(found)) for name, found in rules.items()}


def guarded_part(values: dict[str, Any]) -> dict[str, Any]:
    """The part of a file that trust is about. The rest may change freely."""
    return {key: value for key, value in values.items() if _folded(key) in USED - {"$schema"}}


def widens(values: dict[str, Any]) -> bool:
    """Whether the file says anything that needs trust."""
    trusted = ClaudeSettings(Path(), values, is_trusted=True)
    return bool(trusted.options["allow"] or trusted.hooks or trusted.disables_hooks)


def narrows(values: dict[str, Any]) -> bool:
    untrusted = ClaudeSettings(Path(), values, is_trusted=False)
    return bool(untrusted.options["deny"] or untrusted.ask)


def _folded(key: str) -> str:
    return key.strip().lower()


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []
