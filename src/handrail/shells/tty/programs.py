"""What is handed to the user's own programs: the pager, the editor and the clipboard."""

import base64
import os
import sys
from collections.abc import Sequence

import click

from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.shells.tty.styles import whole_diff


def page(diffs: Sequence[str]) -> None:
    """Show the diffs in `$PAGER`, or else in less."""
    if sys.stdout.encoding == "utf-8":  # under a locale that is not installed, less shows Chinese as bytes
        os.environ.setdefault("LESSCHARSET", "utf-8")
    click.echo_via_pager(f"{whole_diff(diff)}\n" for diff in diffs)


def edit(text: str) -> str:
    """The text as `$VISUAL` or `$EDITOR` leaves it."""
    try:
        return click.edit(text, extension=".md", require_save=False) or ""
    except click.ClickException:
        raise HandrailError(
            tr("The editor that $VISUAL or $EDITOR names failed, so the text is as it was.")
        ) from None
    except UnicodeDecodeError:
        raise HandrailError(tr("The editor did not save the text as UTF-8, so it is as it was.")) from None


def copy(text: str) -> bool:
    """Put the text on this machine's clipboard, if it has one."""
    import pyperclip

    try:
        pyperclip.copy(text)
    except (pyperclip.PyperclipException, OSError):
        return False
    return True


def copy_sequence(text: str) -> str:
    """Asks the terminal to copy the text, which also works over SSH."""
    return f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\x1b\\"
