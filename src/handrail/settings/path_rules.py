"""The deny rules on paths. They bind every program that a command starts, unless the user exempts programs."""

from handrail.settings.env_names import is_env_name
from handrail.settings.project import Choices
from handrail.settings.rules import parse_rule
from handrail.settings.table import Settings


def path_rules(settings: Settings) -> list[str]:
    rules = map(parse_rule, settings.deny)
    return [rule.text for rule in rules if rule.kind in ("read", "write") and rule.pattern]


def same_rules(settings: Settings, text: str) -> list[str]:
    """The path rules that `text` names. `Edit(a)` names `write(a)`."""
    meaning = parse_rule(text)[:2]
    return [rule for rule in path_rules(settings) if parse_rule(rule)[:2] == meaning]


def binding_rules(settings: Settings) -> list[str]:
    """The path rules from which programs are not exempt, by a setting or by /permissions."""
    if not (rules := path_rules(settings)):
        return []
    given = [*settings.exempt, *Choices.load(settings.project_dir).exempt]
    exempt = {rule for text in given for rule in same_rules(settings, text)}
    return [rule for rule in rules if rule not in exempt]


def is_for_env_files(text: str) -> bool:
    """Whether the rule denies reading a `.env`. Programs may still read that, and its values are masked."""
    rule = parse_rule(text)
    return rule.kind == "read" and is_env_name((rule.pattern or "").rpartition("/")[2].rstrip("*."))


def source_of(settings: Settings, kind: str, rule: str) -> str:
    """The file, variable or flag that gave a rule of the list `kind`."""
    origin = settings.rule_origins.get(f"{kind} {rule}", "options")
    project = settings.copy.originals[0] if settings.copy else settings.workdir
    return f"--{kind}" if origin == "options" else origin.removeprefix(f"{project}/")
