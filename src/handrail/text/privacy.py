"""What users read about masked secrets, and project files that they have not trusted."""

from collections.abc import Iterable, Mapping

MESSAGE_MASKED = (
    "A secret in your message is masked. To have it used, name the variable or file that holds it."
)
STANDINGS = {
    "new": "Ignored {}, but for any deny rules",
    "changed": "{} changed, and the version that you trusted stays in force",
    "unknown": "{} changed, and the version that you trusted is not known, so only deny rules count",
}


def withheld_changes(names: Iterable[str]) -> str:
    return f"The changes were discarded, since they would publish a secret: {', '.join(sorted(names))}."


def standings(untrusted: Mapping[str, str]) -> list[str]:
    """Say what counts of each file, with no full stop."""
    return [
        sentence.format(", ".join(names))
        for standing, sentence in STANDINGS.items()
        if (names := [name for name in untrusted if untrusted[name] == standing])
    ]


def trust_warnings(untrusted: Mapping[str, str]) -> list[str]:
    return [f"{sentence}: run `handrail trust`, or pass --trust." for sentence in standings(untrusted)]


def trust_question(untrusted: Mapping[str, str]) -> str:
    """What the user should know before deciding."""
    lines = [
        f"This project has {', '.join(untrusted)}, which can choose the model, run programs and lift the sandbox."
    ]
    changed = {name: standing for name, standing in untrusted.items() if standing != "new"}
    return "\n".join([*lines, *(f"{sentence}." for sentence in standings(changed))])
