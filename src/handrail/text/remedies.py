"""A remedy in words: as the flag that a terminal names, and as the label of a button."""

import shlex
from collections.abc import Iterable

from handrail.core.advice import Remedy
from handrail.core.language import join_both, tr, tr_both, tr_later

FLAGS = {"add_dirs": "--add-dir", "read_dirs": "--read-dir", "host_ports": "--host-port"}
"""Those that are not the setting's own name."""
LABELS = {
    "allow": tr_later("Always allow {value}"),
    "exempt": tr_later("Let programs pass the rule {value}"),
    "add_dirs": tr_later("Allow writing in {value}"),
    "read_dirs": tr_later("Allow reading {value}"),
    "host_ports": tr_later("Let commands reach port {value} of this machine"),
    "network": tr_later("Open the whole network to commands"),
    "mode": tr_later("Switch to {value} mode"),
    "trust": tr_later("Trust the project's settings…"),
    "check": tr_later("Use the check {value}"),
    "check_timeout": tr_later("Give each check {value} s"),
    "max_steps": tr_later("Allow {value} steps a turn"),
    "max_cost": tr_later("Allow ${value} a turn"),
    "protocol": tr_later("Use the {value} protocol"),
}
OPEN_LABELS = {
    "model": tr_later("Change the model…"),
    "effort": tr_later("Change the effort…"),
    "check": tr_later("Name a check…"),
    "protocol": tr_later("Change the protocol…"),
    "max_tokens": tr_later("Raise the output limit…"),
    "context_window": tr_later("Give the size of the context window…"),
    "price": tr_later("Give the model's price…"),
    "encodings": tr_later("Name the encoding…"),
    "checkpoint_limit": tr_later("Raise the checkpoint limit…"),
}
"""For when the user has to choose the value."""
EXAMPLES = {  # untranslated: values
    "check": "npm test",
    "protocol": "openai, responses, anthropic, ollama, text",
    "max_tokens": "32000",
    "context_window": "128000",
    "price": "0.27,1.10",
    "encodings": "gbk",
    "checkpoint_limit": "2GB",
}


def flags(remedies: Iterable[Remedy]) -> str:
    return join_both(" ", dict.fromkeys(map(_flag, remedies)))


def _flag(remedy: Remedy) -> str:
    name = FLAGS.get(remedy.setting) or f"--{remedy.setting.replace('_', '-')}"
    if remedy.setting == "network":
        return name
    if not remedy.value:
        return tr_both("a higher {flag}", flag=name)
    return f"{name} {'~' if remedy.value == '~' else shlex.quote(remedy.value)}"


def example(remedy: Remedy) -> str:
    """What the value looks like, if the user has to type one."""
    return "" if remedy.value else EXAMPLES.get(remedy.setting, "")


def label(remedy: Remedy) -> str:
    if remedy == Remedy("mode", "full"):
        return tr("Switch to full mode, which has no sandbox")
    if not remedy.value and remedy.setting in OPEN_LABELS:
        return tr(OPEN_LABELS[remedy.setting])
    return tr(LABELS[remedy.setting], value=remedy.value)
