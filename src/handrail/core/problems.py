"""What msgspec finds wrong with a value or a file, in the user's language."""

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
    r"(?P<problem>.+) \(at line (?P<line>\d+), column (?P<column>\d+)\)": tr_later(
        "{problem}, at line {line}, column {column}"
    ),
    r"(?P<problem>.+) \(at end of document\)": tr_later("{problem}, at the end of the file"),
    r"Invalid value": tr_later("a value is missing, or is text without quotes"),
    r"Invalid (statement|initial character for a key part)|Expected '=' .+": tr_later(
        "the line should look like name = value"
    ),
    r"Expected newline .+": tr_later("nothing may follow the value"),
    r"Unescaped '\\' .+|Invalid hex value|Escaped character .+": tr_later(
        "a backslash in double quotes must be doubled"
    ),
    r"Unterminated string|(Illegal|Found invalid) character '\\[nr]'|Expected \"'+\"": tr_later(
        "a quote is not closed"
    ),
    r"(Illegal|Found invalid) character (?P<character>.+)": tr_later(
        "the character {character} is not allowed"
    ),
    r"Unclosed .+|Expected ']]?' .+": tr_later("a bracket is not closed, or a comma is missing"),
    r"Cannot (overwrite|declare|redefine|mutate) .+|Duplicate .+": tr_later("a name is given twice"),
    r"Invalid date.*": tr_later("the date is not valid"),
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
