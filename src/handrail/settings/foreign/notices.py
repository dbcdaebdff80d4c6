"""What a conversation says, as it opens, of the set-up that was taken over."""

import contextlib
import hashlib
from collections.abc import Iterator

from handrail.core.language import tr
from handrail.settings.path_rules import binding_rules, is_for_env_files, source_of
from handrail.settings.project import Choices
from handrail.settings.table import Settings
from handrail.settings.trust import CLAUDE_FILES


def set_up_warnings(settings: Settings) -> Iterator[str]:
    """Name what the user may rely on each time, and the rest only when it has changed."""
    yield from (each.text(settings.workdir) for each in settings.omissions if each.is_urgent)
    if late := Choices.load(settings.project_dir).late_warnings:
        with contextlib.suppress(OSError), Choices.editing(settings.project_dir) as choices:
            choices.late_warnings = []
        yield from late
    differences = list(_differences(settings))
    mark = hashlib.sha256(ascii(differences).encode()).hexdigest()
    if differences and mark != Choices.load(settings.project_dir).told:
        with contextlib.suppress(OSError), Choices.editing(settings.project_dir) as choices:
            choices.told = mark
        yield from differences


def _differences(settings: Settings) -> Iterator[str]:
    """What works otherwise here than in Claude Code."""
    if parts := dict.fromkeys(each.part for each in settings.omissions if not each.is_urgent):
        yield tr(
            "These settings have no effect here: {names}. `handrail doctor` says more.",
            names=", ".join(parts),
        )
    rules = (rule for rule in binding_rules(settings) if not is_for_env_files(rule))
    sources = dict.fromkeys(source_of(settings, "deny", rule) for rule in rules)
    if files := [source for source in sources if source.endswith(tuple(CLAUDE_FILES))]:
        yield tr(
            "The deny rules on paths in {names} also bind builds, tests and git. If one is only there to save "
            "tokens, let programs pass it with /permissions exempt RULE.",
            names=", ".join(files),
        )
    own = [hook.source for hook in settings.hook_commands if not (hook.is_projects or hook.is_unsandboxed)]
    if files := [source for source in dict.fromkeys(own) if source.endswith(tuple(CLAUDE_FILES))]:
        yield tr(
            "Your hooks in {names} run in the sandbox. For one that must not, such as a desktop notification, "
            'set "unsandboxed" to true beside its command.',
            names=", ".join(files),
        )
