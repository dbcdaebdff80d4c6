"""What the sandbox did, and how to get a better one, in words."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from handrail.core.advice import Advice, Remedy
from handrail.core.language import join_both, tr, tr_both, tr_later
from handrail.core.text import encodable

Obstacle = Literal["missing", "apparmor", "userns_clone", "max_namespaces", "container"]

STEPS: dict[Obstacle, tuple[str, ...]] = {  # untranslated: commands
    "missing": ("sudo apt install bubblewrap util-linux  # or dnf, pacman, zypper or apk",),
    "apparmor": (
        "echo 'abi <abi/4.0>, profile bwrap BWRAP flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap",
        "sudo apparmor_parser -r /etc/apparmor.d/bwrap",
    ),
    "userns_clone": (
        "echo kernel.unprivileged_userns_clone=1 | sudo tee /etc/sysctl.d/60-userns-clone.conf",
        "sudo sysctl --system",
    ),
    "max_namespaces": (
        "echo user.max_user_namespaces=15000 | sudo tee /etc/sysctl.d/60-user-namespaces.conf",
        "sudo sysctl --system",
    ),
    "container": (
        tr_later("# These loosen the container itself. Start it with:"),
        "#   --security-opt seccomp=unconfined --security-opt apparmor=unconfined"
        " --security-opt systempaths=unconfined",
    ),
}

ONLY_THE_USER = tr_later(
    "Only the user can let programs pass it, with /permissions exempt {rule} or --exempt."
)
NOTES = {
    "hidden": tr_later(
        'The sandbox hides {path}. If the command needs it, call again with access: ["read({path})"].'
    ),
    "secret": tr_later("The sandbox hides {path}, which holds credentials. No access opens it."),
    "write": tr_later(
        'The sandbox refuses writes in {path}. If they are needed, call again with access: ["write({path})"].'
    ),
    "too_wide": tr_later(
        "The sandbox refuses writes in {path}. If they are needed, call again with unsandboxed: true."
    ),
    "protected": tr_later(
        "The sandbox protects {path}, and no access opens it. Git, called directly, can still switch branches "
        "and save harmless settings in the repository's own config."
    ),
    "original": tr_later(
        "{path} is the original project's, and no access opens it. Work in the copy, with relative paths."
    ),
    "read_rule": tr_later("The deny rule {rule} in {source} keeps every command from reading {path}."),
    "write_rule": tr_later("The deny rule {rule} in {source} keeps every command from writing {path}."),
    "any_rule": tr_later(
        "This matters only if the command needs {path}: the deny rule {rule} in {source} keeps every command "
        "from it."
    ),
    "beside_rule": tr_later(
        "Under this sandbox, the deny rule {rule} also keeps a command from reading what it has just made in a folder "
        "above {path}, as sed does when it edits in place. Read it in the next command, or make it in $TMPDIR."
    ),
    "mode": tr_later("The sandbox lets this command write only in $TMPDIR."),
    "socket": tr_later("The sandbox hides the socket {path}. To use it, call again with unsandboxed: true."),
    "tmp": tr_later(
        "/tmp is the sandbox's own, and goes with the conversation. The user finds it at {path}."
    ),
    "processes": tr_later(
        "The sandbox shows a command only its own processes. For the machine's, use process system."
    ),
    "ports": tr_later(
        "These are the sandbox's own ports and addresses. For the machine's ports, use process system."
    ),
    "gpu": tr_later(
        "This machine has a GPU, which the sandbox hides. To use it, call again with unsandboxed: true."
    ),
    "privileges": tr_later("sudo cannot work in the sandbox. To use it, call again with unsandboxed: true."),
    "credentials": tr_later(
        "The sandbox has none of the user's credentials. A push, a signed commit or gh gets them in a call with "
        "nothing but git or gh in it. For anything else, call again with unsandboxed: true."
    ),
}
REMEDIES = {
    "write": ("add_dirs", "{path}"),
    "too_wide": ("add_dirs", "{path}"),
    "read_rule": ("exempt", "{rule}"),
    "write_rule": ("exempt", "{rule}"),
    "mode": ("mode", "auto"),
    "socket": ("mode", "full"),
}
RULE_NOTICES = {
    "met": tr_later("The deny rule {rule} in {source} kept a command from {path}."),
    "suspected": tr_later(
        "The command may have failed because the deny rule {rule} in {source} keeps it from {path}."
    ),
}
MOST_NOTES = 5


class Finding(NamedTuple):
    """One thing that the sandbox did to a command. `kind` is a key of `NOTES`."""

    kind: str
    path: Path | None = None
    rule: str = ""
    source: str = ""
    """The file, variable or flag that gave the deny rule."""


def finding_notes(findings: Sequence[Finding]) -> list[str]:
    return [tr_both("[{note}]", note=_note(each)) for each in findings[:MOST_NOTES]]


def _note(finding: Finding) -> str:
    note = tr_both(NOTES[finding.kind], **finding._asdict())
    if finding.kind.endswith("_rule"):
        return join_both(" ", [note, tr_both(ONLY_THE_USER, rule=finding.rule)])
    return note


def finding_remedies(findings: Sequence[Finding]) -> tuple[Remedy, ...]:
    """What would lift the first refusal that anything can."""
    for finding in findings:
        if finding.kind in REMEDIES:
            setting, value = REMEDIES[finding.kind]
            return (Remedy(setting, encodable(value.format(**finding._asdict()))),)
    return ()


def rule_notice(finding: Finding) -> Advice:
    text = RULE_NOTICES["suspected" if finding.kind in ("any_rule", "beside_rule") else "met"]
    return exemption(tr(text, **finding._asdict()), finding.rule)


def set_aside_text(path: Path, rule: str, kept: Path) -> str:
    return tr_both(
        "{path} was made while a command ran, which the deny rule {rule} forbids. It was moved to {kept}.",
        path=encodable(str(path)),
        rule=rule,
        kept=encodable(str(kept)),
    )


def exemption(cause: str, rule: str) -> Advice:
    how = tr(
        "If builds, tests or git need that, let programs pass with /permissions exempt {rule}, or --exempt '{rule}'.",
        rule=rule,
    )
    return Advice(cause, how, (Remedy("exempt", rule),))


def pipeline_note(codes: Sequence[int]) -> str:
    return tr_both(
        "[A stage of a pipeline failed: the exit codes were {codes}.]", codes=" | ".join(map(str, codes))
    )


def reverted_text(path: Path, settings: Sequence[str]) -> str:
    """For a git hook or a settings file, or for these `settings` of a git config, that a command changed."""
    if settings:
        return tr_both(
            "A command changed {names} in {path}. That was undone: git settings can run programs.",
            names=", ".join(settings),
            path=path,
        )
    return tr_both(
        "A command changed {path}. That was undone: hooks and settings take effect outside the sandbox.",
        path=path,
    )


def bubblewrap_steps(obstacles: Sequence[Obstacle], bwrap: Path) -> list[str]:
    """The commands that let bubblewrap run, ready to paste."""
    return [tr(step).replace("BWRAP", str(bwrap)) for obstacle in obstacles for step in STEPS[obstacle]]
