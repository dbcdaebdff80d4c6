"""Reading what was piped into a one-shot task."""

import os
import select
import sys
from collections.abc import Sequence

from handrail.core.decoding import decode
from handrail.core.errors import SettingsError
from handrail.text.printing import say

FIRST_BYTE_SECONDS = 2
MAX_PIPED_BYTES = 50_000_000


def read_piped(patient: bool, encodings: Sequence[str]) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    data = bytearray()
    while select.select([0], [], [], None if patient or data else FIRST_BYTE_SECONDS)[0]:
        if not (chunk := os.read(0, 1 << 20)):
            return decode(bytes(data), encodings).text if data else ""
        data += chunk
        if len(data) > MAX_PIPED_BYTES:
            raise SettingsError("Over 50 MB was piped in. Name the file in the task instead.")
    say(f"Nothing came on stdin in {FIRST_BYTE_SECONDS} s, so the task goes on without it.")
    return ""
