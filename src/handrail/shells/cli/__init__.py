"""The command line."""

import gc
import io
import locale
import os
import sys

from handrail import __version__
from handrail.core.language import tr


def main() -> None:
    if sys.platform == "win32":
        sys.exit(
            tr(
                "handrail needs Linux or macOS. On Windows, run it in WSL: https://learn.microsoft.com/windows/wsl"
            )
        )
    if sys.argv[1:] == ["--version"]:  # before the imports, which are most of a launch
        print(f"handrail, version {__version__}")  # untranslated: programs read it
        return
    if sys.getfilesystemencoding() != "utf-8":
        _restart_in_utf8_mode()
    try:
        _run()
    except KeyboardInterrupt:  # while it was still importing
        sys.exit(130)


def _run() -> None:
    gc.set_threshold(50_000)  # at the default of 700, collecting takes a tenth of the start-up
    from handrail.core.errors import HandrailError, SettingsError
    from handrail.shells.cli.commands import handrail
    from handrail.shells.cli.help import translate_click
    from handrail.text.printing import say

    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=_terminal_encoding(stream), errors="replace")
    translate_click(handrail)
    try:
        handrail(prog_name="handrail")
    except (HandrailError, OSError) as error:
        say(f"handrail: {tr(str(error))}")
        sys.exit(2 if isinstance(error, SettingsError) else 1)
    finally:
        try:
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _restart_in_utf8_mode() -> None:
    """Start again with -X utf8. Under a locale such as GBK, Python cannot name UTF-8 files or pass on an emoji."""
    arguments = [
        os.fsencode(word) if os.path.lexists(word) else word.encode(errors="surrogateescape")
        for word in sys.orig_argv[1:]
    ]
    os.execv(sys.executable, [os.fsencode(sys.executable), b"-X", b"utf8", *arguments])


def _terminal_encoding(stream: io.TextIOWrapper) -> str:
    """The stream's encoding: on a terminal the locale's, whatever mode Python is in."""
    if not stream.isatty() or locale.getencoding().upper() in ("UTF-8", "ANSI_X3.4-1968", "US-ASCII"):
        return stream.encoding
    from handrail.shells.cli.legacy import with_plain_marks

    return with_plain_marks(locale.getencoding())
