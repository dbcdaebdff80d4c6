"""What stood in the way, kept apart from how to lift it, since a terminal names a flag and a page offers a button."""

from msgspec import Struct

from handrail.core.language import join_both


class Remedy(Struct, frozen=True):
    """A setting to change, or `trust`. With no `value`, the user has to choose one."""

    setting: str
    value: str = ""


class Advice(Struct, frozen=True):
    """`cause` names no flag. `how` says which flags to use, and `remedies` is the same as data.

    As a string it is both sentences, so it can be an error's message.
    """

    cause: str
    how: str = ""
    remedies: tuple[Remedy, ...] = ()

    def __str__(self) -> str:
        return join_both(" ", filter(None, [self.cause, self.how]))


def advice_in(error: BaseException | None) -> Advice | None:
    """The advice that the error was raised with, if any."""
    return next((each for each in error.args if isinstance(each, Advice)), None) if error else None
