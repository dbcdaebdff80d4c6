"""Help and click's own words in the user's language.

Click looks its words up in a compiled catalog that the locale picks, and measures them by their length. It has no hook
for either, so those functions are replaced.
"""

import contextlib
import functools
import inspect
import os
import sys

import click

from handrail.core.errors import HandrailError
from handrail.core.language import is_language_set, language, set_language, tr, tr_later
from handrail.settings.load import load_settings
from handrail.text.columns import columns, wrapped

OWN_HELP = tr_later("Show this message and exit.")
"""Click asks for this on every run, so it is translated only with the rest of the help."""
WORDS = {
    tr_later("Usage:"),
    tr_later("Options"),
    tr_later("Commands"),
    tr_later("required"),
    tr_later("Aborted!"),
    tr_later("Error: {message}"),
    tr_later("Error: invalid input"),
    tr_later("Try '{command} {option}' for help."),
    tr_later("No such command {name!r}."),
    tr_later("No such option {name!r}."),
    tr_later("Did you mean {possibility}?"),
    tr_later("(Did you mean one of: {possibilities}?)"),
    tr_later("Missing argument"),
    tr_later("Missing command."),
    tr_later("Missing option"),
    tr_later("Choose from:\n\t{choices}"),
    tr_later("Got unexpected extra argument ({args})"),
    tr_later("Got unexpected extra arguments ({args})"),
    tr_later("Option {name!r} does not take a value."),
    tr_later("Option {name!r} requires an argument."),
    tr_later("Invalid value: {message}"),
    tr_later("Invalid value for {param_hint}: {message}"),
    tr_later("{name} {filename!r} does not exist."),
    tr_later("{name} {filename!r} is a directory."),
    tr_later("{name} {filename!r} is a file."),
    tr_later("{name} {filename!r} is not readable."),
    tr_later("{value!r} is not a valid {number_type}."),
    tr_later("{value!r} is not one of {choices}."),
    tr_later("{value!r} is not {choice}."),
    tr_later("{value} is not in the range {range}."),
}


def translate_click(root: click.Group) -> None:
    """Have click speak the user's language, which is read when it first says one of `WORDS`, as help does."""
    prepare = functools.cache(lambda: _prepare(root))

    def gettext(message: str) -> str:
        if message not in WORDS:
            return message
        prepare()
        return tr(message)

    def ngettext(singular: str, plural: str, n: int) -> str:
        return gettext(singular if n == 1 else plural)

    for name in ("core", "exceptions", "formatting", "parser", "termui", "types"):
        vars(sys.modules[f"click.{name}"]).update(_=gettext, ngettext=ngettext)


def _prepare(root: click.Group) -> None:
    if not is_language_set():
        _read_language()
    if language() != "en":
        _translate_help(root)
        vars(click.formatting).update(term_len=columns, wrap_text=_wrap)


def _read_language() -> None:
    """Set the language from the settings, unless they are broken, and from a flag that is not yet parsed."""
    with contextlib.suppress(HandrailError, OSError):
        load_settings()
    words = [part for word in sys.argv for part in word.split("=", 1)]
    if "--language" in words[:-1]:
        set_language(words[words.index("--language") + 1], os.environ)


def _translate_help(command: click.Command) -> None:
    command.help = tr(inspect.cleandoc(command.help or ""))
    command.short_help = command.help.partition("\n")[0]
    for option in command.get_params(click.Context(command, help_option_names=["-h", "--help"])):
        if isinstance(option, click.Option) and option.help:
            option.help = tr(option.help)
    for each in getattr(command, "commands", {}).values():
        _translate_help(each)


def _wrap(text: str, width: int, initial_indent: str = "", subsequent_indent: str = "", **_: object) -> str:
    room = width - columns(initial_indent)
    paragraphs = (f"\n{subsequent_indent}".join(wrapped(each, room)) for each in text.split("\n\n"))
    return "\n\n".join(initial_indent + each for each in paragraphs)
