"""What msgspec finds wrong with a value, in the user's language."""

import re

from handrail.core.language import tr, tr_later

WORDING = {
    r"(?P<problem>.+) - at `\$\.?(?P<place>.+)`": tr_later("{problem}, at {place}"),
    r"Invalid enum value (?P<value>.+)": tr_later("{value} is not known"),
    r"Expected `int\b[^`]*`, got .+": tr_later("it must be a whole number"),
    r"Expected `float\b[^`]*`, got .+": tr_later("it must be a number"),
    r"could not convert string to float: .*": tr_later("it must be a number"),
    r"Expected `bool\b[^`]*`, got .+": tr_later("it must be true or false"),
    r"Expected `str\b[^`]*`, got .+": tr_later("it must be text in quotes"),
    r"Expected `array\b[^`]*`, got .+": tr_later("it must be a list"),
    r"Expected `object\b[^`]*`, got .+": tr_later("it must be a table of names and values"),
    r"Expected `\w+` (?P<bound>[<>].+)": tr_later("it must be {bound}"),
    r"Object contains unknown field `(?P<name>.+)`": tr_later("there is no field named {name}"),
    r"Object missing required field `(?P<name>.+)`": tr_later("the field {name} is missing"),
    r"Input data was truncated": tr_later("the JSON is incomplete"),
    r"JSON is malformed: .+ \(byte (?P<byte>\d+)\)": tr_later("the JSON is malformed at byte {byte}"),
}


def worded(problem: object) -> str:
    """A complaint that is not in the table stays as it was said."""
    for pattern, sentence in WORDING.items():
        if found := re.fullmatch(pattern, str(problem)):
            values = found.groupdict()
            if "problem" in values:
                values["problem"] = worded(values["problem"])
            return tr(sentence, **values)
    return tr(str(problem))
