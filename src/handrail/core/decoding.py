"""Bytes to text, for files as people really save them."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

DEFAULT_ENCODINGS = ("utf-8", "gbk")

logging.getLogger("bs4.dammit").disabled = True  # the library prints nothing


class Decoded(NamedTuple):
    """`text` has no BOM and may hold U+FFFD, so it is for showing, never for writing back."""

    text: str
    encoding: str


def decode(data: bytes, encodings: Sequence[str] = DEFAULT_ENCODINGS) -> Decoded:
    from bs4 import UnicodeDammit

    guess = UnicodeDammit(data, user_encodings=list(encodings))
    return Decoded(guess.unicode_markup or "", guess.original_encoding or encodings[0])
