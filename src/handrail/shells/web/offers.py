"""The buttons at the end of a conversation, which stand where a terminal would name a flag."""

import contextlib

from handrail.conversation.remedies import command_for, is_in_force, remedies_in
from handrail.conversation.updates import Shown, Update
from handrail.core.advice import Remedy
from handrail.core.errors import SettingsError
from handrail.core.events import CheckRun, Decision, TurnResult, TurnStarted
from handrail.core.language import tr, tr_both
from handrail.core.text import printable
from handrail.settings.table import Settings
from handrail.shells.web.items import View
from handrail.text.remedies import example, label


class Offers:
    """The remedies for what stood in the last turn's way. Each goes once it is in force."""

    def __init__(self) -> None:
        self._causes: dict[Remedy, type] = {}

    def apply(self, update: Update) -> None:
        if isinstance(update, TurnStarted):
            self._causes = {each: cause for each, cause in self._causes.items() if each.setting == "trust"}
        elif isinstance(update, Shown) and update.checks:
            self._causes = {each: cause for each, cause in self._causes.items() if cause is not CheckRun}
        cause = CheckRun if isinstance(update, Shown) else type(update)
        self._causes |= dict.fromkeys(remedies_in(update), cause)

    def view(self, settings: Settings, mode: str) -> list[View]:
        """Each has the `text` that it sends. One with an `example` first asks for a value."""
        lifted: set[Remedy] = set()
        with contextlib.suppress(SettingsError):  # the next turn reports a damaged file
            lifted = {each for each in self._causes if is_in_force(each, settings, mode)}
        offers: list[View] = [
            {"label": printable(label(each)), "text": command_for(each), "example": example(each)}
            for each in self._causes
            if each not in lifted
        ]
        causes = {self._causes[each] for each in lifted}
        if CheckRun in causes:
            offers.append({"label": tr("Run the check again"), "text": "/recheck", "is_next": True})
        if Decision in causes or TurnResult in self._causes.values():
            offers.append({"label": tr("Go on"), "text": tr_both("Go on."), "is_next": True})
        return offers
