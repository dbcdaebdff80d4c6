"""Terminals whose encoding, such as GBK, lacks the marks that handrail draws."""

import codecs

NAME = "legacy_terminal"
PLAIN_MARKS = dict(zip("✓✗⚠▸›⏺✻ℹ☐◐☑•⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏", "vx!>>**i-~v*|/-\\|/-\\|/", strict=True))
"""Each stand-in is as wide as its mark, so that what redraws stays in place."""


def with_plain_marks(encoding: str) -> str:
    """Name a codec that is `encoding`, but writes a stand-in where a mark would become `?`.

    An error handler would not do, since prompt_toolkit encodes with one of its own choosing.
    """
    base = codecs.lookup(encoding)
    table = {ord(mark): plain for mark, plain in PLAIN_MARKS.items() if not mark.encode(encoding, "ignore")}

    def encode(text: str, errors: str = "strict") -> tuple[bytes, int]:
        return text.translate(table).encode(encoding, errors), len(text)

    class Encoder(codecs.IncrementalEncoder):
        def encode(self, input: str, final: bool = False) -> bytes:
            return encode(input, self.errors)[0]

    codec = codecs.CodecInfo(
        encode, base.decode, incrementalencoder=Encoder, incrementaldecoder=base.incrementaldecoder, name=NAME
    )
    codecs.register({NAME: codec}.get)
    return NAME
