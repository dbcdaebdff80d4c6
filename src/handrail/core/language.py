"""The user's language. Messages are written in English, and looked up in the gettext catalog in `locale/`."""

import functools
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

LOCALE = Path(__file__).parent.parent / "locale"
_ENTRY = r'(?m)^msgid (".+")\n(?:msgid_plural .+\n)?msgstr(?:\[0\])? (".+")$'

_language = ""


def language() -> str:
    """`en` or `zh-CN`. Until the settings are read, the process's variables decide."""
    if not _language:
        set_language(os.environ.get("HANDRAIL_LANGUAGE", ""), os.environ)
    return _language


def set_language(name: str, environ: Mapping[str, str]) -> None:
    """Use this language from now on, in the whole process; `auto` follows the locale in `environ`."""
    global _language
    name = name.strip().lower()
    if name in ("", "auto"):
        name = environ.get("LC_ALL") or environ.get("LC_MESSAGES") or environ.get("LANG") or "C"
        if name not in ("C", "POSIX"):  # as in gettext, where these two switch translation off
            name = environ.get("LANGUAGE") or name
    _language = "zh-CN" if name.lower().startswith("zh") else "en"


def tr(message: str, /, **values: object) -> str:
    """A message for the user alone, in their language, with its `{names}` filled in."""
    return _filled(translations().get(message, message), values)


def tr_n(singular: str, plural: str, n: int, /, **values: object) -> str:
    """`tr` for a message that counts something. The count is `{n}`."""
    return _filled(translations().get(singular, singular if n == 1 else plural), {"n": n, **values})


def tr_later(message: str, /) -> str:
    """Mark a constant, which is made before the language is known. Pass it to `tr` where it is shown."""
    return message


def translations() -> Mapping[str, str]:
    """The catalog in force, by English message; for a plural, by its singular. It is empty in English."""
    return {} if language() == "en" else _catalog(language())


def read_po(path: Path) -> dict[str, str]:
    """The translated entries of a .po file. Reading it takes less time than importing a library that can."""
    text = re.sub(r'"\n"', "", path.read_text(encoding="utf-8-sig"))
    strings = json.loads(f"[{','.join(map(','.join, re.findall(_ENTRY, text)))}]", strict=False)
    return dict(zip(strings[::2], strings[1::2], strict=True))


@functools.cache
def _catalog(name: str) -> dict[str, str]:
    catalog: dict[str, str] = {}
    for path in sorted((LOCALE / name.replace("-", "_")).glob("*.po")):
        catalog |= read_po(path)
    return catalog


def _filled(message: str, values: Mapping[str, object]) -> str:
    return message.format_map(values) if values else message
