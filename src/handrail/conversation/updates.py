"""What a conversation tells its subscribers: the agent's events, and these, which are never stored."""

from msgspec import Struct

from handrail.core.advice import advice_in
from handrail.core.approval import Answer, Question
from handrail.core.errors import explained
from handrail.core.events import CheckRun, Event
from handrail.core.language import tr
from handrail.core.messages import Image
from handrail.core.reports import JobInfo
from handrail.text import wording
from handrail.text.lines import Line, advised


class Asked(Struct, frozen=True, tag="asked"):
    """A question is open, until `Conversation.answer` is given this `id`."""

    id: str
    question: Question


class Answered(Struct, frozen=True, tag="answered"):
    """The question is closed. `answer` is None if it was interrupted."""

    id: str
    answer: Answer | None


class Shown(Struct, frozen=True, tag="shown"):
    """What a slash command has to say. It has `diffs`, one a file, or `lines`, which tell of any `checks`."""

    lines: tuple[Line, ...] = ()
    diffs: tuple[str, ...] = ()
    checks: tuple[CheckRun, ...] = ()


class Failed(Struct, frozen=True, tag="failed"):
    """What was submitted could not be done. If it was a /command or a !command, `command` has the line."""

    error: Exception
    command: str = ""


class Option(Struct, frozen=True):
    """Picking it submits `command`, or first offers its own `options`."""

    label: str
    command: str
    options: tuple["Option", ...] = ()
    about: str = ""


class Menu(Struct, frozen=True, tag="menu"):
    """A choice of commands, which is out of date once anything else is submitted."""

    title: str
    options: tuple[Option, ...]
    hint: str = ""
    """For shells that list the commands, having nothing to pick with."""
    searchable: bool = False
    other: str = ""
    """The command that takes, as its argument, a search that matches nothing."""

    def matching(self, query: str) -> tuple[Option, ...]:
        """The options that hold every word of the query."""
        words = query.casefold().split()
        found = tuple(
            option
            for option in self.options
            if all(word in f"{option.label} {option.about}".casefold() for word in words)
        )
        if self.other and len(words) == 1 and not found:
            return (Option(query.strip(), f"{self.other} {query.strip()}"),)
        return found


class Draft(Struct, frozen=True, tag="draft"):
    """For the input box: the message that a rewind took back."""

    text: str
    images: tuple[Image, ...] = ()


class Copied(Struct, frozen=True, tag="copied"):
    """Text for the user's clipboard."""

    text: str


class Progress(Struct, frozen=True, tag="progress"):
    """Live output of the user's own command. `OwnCommand` follows with all of it."""

    text: str


class Switched(Struct, frozen=True, tag="switched"):
    """Another conversation has taken this one's place, so its history is to be drawn."""

    id: str


class Leave(Struct, frozen=True, tag="leave"):
    """The user asked to leave."""


Update = Event | Asked | Answered | Shown | Failed | Menu | Draft | Copied | Progress | Switched | Leave


class State(Struct, frozen=True):
    """How a conversation stands, for a status line or for a subscriber that comes late."""

    id: str
    model: str
    mode: str
    busy: bool = False
    question: Asked | None = None
    queued: tuple[str, ...] = ()
    jobs: tuple[JobInfo, ...] = ()
    cost_usd: float | None = 0.0
    context_used: float = 0.0
    attempts: int = 1
    """How many the next message gets."""
    effort: str = ""
    """Empty for the model's own default."""
    planning: bool = False
    """Nothing can be changed until a plan is approved, and `mode` counts from then on."""


def _option_line(option: Option) -> Line:
    label = "" if option.command.endswith(f" {option.label}") else option.label
    return Line("  ".join(filter(None, [option.command, label, option.about])))


def lines_of(update: Update) -> list[Line]:
    """The update in words, for a shell that has no better way to draw it."""
    match update:
        case Shown(lines):
            return list(lines)
        case Failed(error):
            return [advised(explained(error), "bad", advice_in(error))]
        case Menu(title, options, hint):
            listed = [Line(title), *(_option_line(option) for option in options)]
            return [*listed, Line(hint, "dim")] if hint else listed
        case Draft(text):
            return [Line(tr("The message was: {text}", text=text), "dim")]
        case Copied(text):
            return [Line(text)]
        case Leave():
            return [Line(tr("Close this window or tab to leave. The conversation is saved."), "dim")]
        case Asked() | Answered() | Progress() | Switched():
            return []
    return wording.remarks(update)
