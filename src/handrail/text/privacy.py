"""What users read about masked secrets, and project files that they have not trusted."""

from collections.abc import Iterable, Mapping

from handrail.core.advice import Advice, Remedy
from handrail.core.language import tr, tr_both, tr_later

MESSAGE_MASKED = tr_later(
    "A secret in your message is masked. To have it used, name the variable or file that holds it."
)
STANDINGS = {
    "new": tr_later("Ignored {names}, but for any deny rules"),
    "changed": tr_later("{names} changed, and the version that you trusted stays in force"),
    "weakened": tr_later("A command took rules out of {names}, and they stay in force"),
    "unknown": tr_later(
        "{names} changed, and the version that you trusted is not known, so only deny rules count"
    ),
}


def withheld_changes(names: Iterable[str]) -> str:
    return tr_both(
        "The changes were discarded, since they would publish a secret: {names}.",
        names=", ".join(sorted(names)),
    )


def standings(untrusted: Mapping[str, str]) -> list[str]:
    """Say what counts of each file, with no full stop."""
    return [
        tr(sentence, names=", ".join(names))
        for standing, sentence in STANDINGS.items()
        if (names := [name for name in untrusted if untrusted[name] == standing])
    ]


def trust_warnings(untrusted: Mapping[str, str]) -> list[Advice]:
    how = tr("To change that, run `handrail trust` or /trust, or pass --trust.")
    return [
        Advice(tr("{sentence}.", sentence=each), how, (Remedy("trust"),)) for each in standings(untrusted)
    ]


def trust_question(untrusted: Mapping[str, str]) -> str:
    """What the user should know before deciding."""
    lines = [
        tr(
            "This project has {names}, which can choose the model, run programs and lift the sandbox.",
            names=", ".join(untrusted),
        )
    ]
    changed = {name: standing for name, standing in untrusted.items() if standing != "new"}
    return "\n".join([*lines, *(tr("{sentence}.", sentence=sentence) for sentence in standings(changed))])
