"""The CI's own event. It only points at a thread: who asked for what is read from the forge."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from handrail.automation.bot.forges.base import Thread
from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.settings.files import read_table


class Pointer(NamedTuple):
    """A thread to look at."""

    thread: Thread
    body: str | None = None
    """The thread's text at that moment. Its author may have changed it since."""


def read_event(environ: Mapping[str, str]) -> Pointer | None:
    """The thread that the CI's event is about, if any."""
    for variable, is_pull in (("CNB_ISSUE_IID", False), ("CNB_PULL_REQUEST_IID", True)):
        if environ.get(variable, "").isdecimal():
            return Pointer(Thread(int(environ[variable]), is_pull))
    if not (path := environ.get("GITHUB_EVENT_PATH") or environ.get("TRIGGER_PAYLOAD")):
        raise SettingsError(
            tr("`bot event` runs in CI, and there is no event here. Try `bot issue N` or `bot watch`.")
        )
    event: dict[str, Any] = read_table(Path(path))
    if kind := event.get("object_kind"):  # GitLab's payload is whatever the caller of its trigger sent
        if kind == "note":
            kind = "issue" if event.get("issue") else "merge_request"
        number = (event.get(kind) or event.get("object_attributes") or {}).get("iid")
        return Pointer(Thread(number, kind == "merge_request")) if isinstance(number, int) else None
    if subject := event.get("issue") or event.get("pull_request"):
        is_pull = bool(subject.get("pull_request")) or not event.get("issue")
        return Pointer(Thread(int(subject["number"]), is_pull), subject.get("body"))
    return None
