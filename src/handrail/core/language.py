"""The user's language. Messages are written in English, and looked up in the gettext catalog in `locale/`."""

import contextlib
import functools
import os
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path

LOCALE = Path(__file__).parent.parent / "locale"
_ENTRY = r'(?m)^msgid (".+")\n(?:msgid_plural .+\n)?msgstr(?:\[0\])? (".+")$'
REMEMBERED = 4000

_language = ""
_is_for_model = ContextVar("is_for_model", default=False)
_twins: OrderedDict[str, str] = OrderedDict()
"""The translation of each line that `tr_both` has lately returned."""


def language() -> str:
    """`en` or `zh-CN`. Until the settings are read, the process's variables decide."""
    if _is_for_model.get():
        return "en"
    return _language or _meant(os.environ.get("HANDRAIL_LANGUAGE", ""), os.environ)


def set_language(name: str, environ: Mapping[str, str]) -> None:
    """Use this language from now on, in the whole process; `auto` follows the locale in `environ`."""
    global _language
    _language = _meant(name, environ)


@contextlib.contextmanager
def for_the_model() -> Iterator[None]:
    """Within it, words that are usually the user's, such as a diff's remarks, are English."""
    token = _is_for_model.set(True)
    try:
        yield
    finally:
        _is_for_model.reset(token)


def is_language_set() -> bool:
    return bool(_language)


def _meant(name: str, environ: Mapping[str, str]) -> str:
    name = name.strip().lower()
    if name in ("", "auto"):
        name = environ.get("LC_ALL") or environ.get("LC_MESSAGES") or environ.get("LANG") or "C"
        if name not in ("C", "POSIX"):  # as in gettext, where these two switch translation off
            name = environ.get("LANGUAGE") or name
    return "zh-CN" if name.lower().startswith("zh") else "en"


def tr(message: str, /, **values: object) -> str:
    """A message in the user's language, with its `{names}` filled in. It also takes what `tr_both` returned."""
    return _filled(translations().get(message) or tr_lines(message), values)


def tr_both(message: str, /, **values: object) -> str:
    """A message that the model or a program may read too. It stays English until it is passed to `tr`."""
    text = message.format_map(values) if values else message
    return paired(text, tr(message, **values))


def tr_lines(text: str) -> str:
    """Translate the lines that came from `tr_both`, and leave the rest, such as a command's output."""
    if language() == "en":
        return text
    return _twins.get(text) or "\n".join(_twins.get(line, line) for line in text.split("\n"))


def join_both(separator: str, texts: Iterable[str]) -> str:
    """Join what `tr_both` returned, so that `tr` still knows the whole."""
    parts = list(texts)
    return paired(separator.join(parts), tr(separator).join(map(tr, parts)).replace("。 ", "。"))


def tr_n(singular: str, plural: str, n: int, /, **values: object) -> str:
    """`tr` for a message that counts something. The count is `{n}`."""
    return _filled(translations().get(singular, singular if n == 1 else plural), {"n": n, **values})


def tr_later(message: str, /) -> str:
    """Mark a constant, which is made before the language is known. Pass it to `tr` where it is shown."""
    return message


def remember(twins: Mapping[str, str]) -> None:
    """Let `tr` know the translations of what `tr_both` returned in an earlier run."""
    for text, translation in twins.items():
        paired(text, translation)


def translations() -> Mapping[str, str]:
    """The catalog in force, by English message; for a plural, by its singular. It is empty in English."""
    return {} if language() == "en" else _catalog(language())


def read_po(path: Path) -> dict[str, str]:
    """The translated entries of a .po file. Reading it takes less time than importing a library that can."""
    import json

    text = path.read_text(encoding="utf-8-sig").replace('"\n"', "")
    strings = json.loads(f"[{','.join(map(','.join, re.findall(_ENTRY, text)))}]")
    return dict(zip(strings[::2], strings[1::2], strict=True))


@functools.cache
def _catalog(name: str) -> dict[str, str]:
    catalog: dict[str, str] = {}
    for path in sorted((LOCALE / name.replace("-", "_")).glob("*.po")):
        catalog |= read_po(path)
    return catalog


def paired(text: str, translation: str) -> str:
    """Return `text`, and have `tr` know it. It goes line by line, since lines get added, masked and clipped."""
    lines, translated = text.split("\n"), translation.split("\n")
    pairs = zip(lines, translated, strict=True) if len(lines) == len(translated) else [(text, translation)]
    for line, twin in pairs:
        if twin == line:
            continue
        _twins[line] = twin
        _twins.move_to_end(line)
        if len(_twins) > REMEMBERED:
            _twins.popitem(last=False)
    return text


def _filled(message: str, values: Mapping[str, object]) -> str:
    return message.format_map({name: _shown(value) for name, value in values.items()}) if values else message


def _shown(value: object) -> object:
    if not isinstance(value, str | Exception):
        return value
    return tr(text) if (text := str(value)) in SYSTEM_ERRORS else tr_lines(text)


SYSTEM_ERRORS = {
    tr_later("Permission denied"),
    tr_later("Operation not permitted"),
    tr_later("No such file or directory"),
    tr_later("File exists"),
    tr_later("Is a directory"),
    tr_later("Not a directory"),
    tr_later("File name too long"),
    tr_later("Read-only file system"),
    tr_later("No space left on device"),
    tr_later("Too many levels of symbolic links"),
}
"""The usual values of `OSError.strerror`, which Python gives in English under any locale."""
