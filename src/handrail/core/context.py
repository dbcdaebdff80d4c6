from collections.abc import Sequence
from typing import NamedTuple

from handrail.core.messages import ToolSchema


class Prefix(NamedTuple):
    system: str = ""
    tools: Sequence[ToolSchema] = ()


class ContextManager: ...
