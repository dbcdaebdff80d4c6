"""The command line."""

import gc
import io
import os
import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit(
            "handrail needs Linux or macOS. On Windows, run it in WSL: https://learn.microsoft.com/windows/wsl"
        )
    gc.set_threshold(50_000)  # at the default of 700, collecting takes a tenth of the start-up
    from handrail.core.errors import HandrailError, SettingsError
    from handrail.shells.cli.commands import handrail
    from handrail.text.printing import say

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        handrail(prog_name="handrail")
    except (HandrailError, OSError) as error:
        say(f"handrail: {error}")
        sys.exit(2 if isinstance(error, SettingsError) else 1)
    finally:
        try:
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
