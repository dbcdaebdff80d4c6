"""handrail's public API, which docs/python.md describes.

It loads at first use, so that the command can first refuse Windows and tune the collector.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from handrail._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        return getattr(importlib.import_module("handrail._api"), name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")
