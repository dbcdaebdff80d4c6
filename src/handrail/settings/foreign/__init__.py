"""Settings that were written for other agents. None of this is imported unless the user has some."""

from typing import NamedTuple


class Omission(NamedTuple):
    """A part of the user's set-up that has no effect here. `reason` is yet to be translated."""

    source: str
    part: str
    reason: str
    is_urgent: bool = False
    """The user may be relying on it, so it is named at every start."""
