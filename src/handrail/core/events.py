"""Everything the agent reports. Messages are events too, so the history is a fold of the stream."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from handrail.core.advice import Advice, Remedy
from handrail.core.messages import Message, ToolCall, Usage, UserMessage
from handrail.core.reports import Doubt, FileChange, Gap, JobInfo, Outcomes, Remainder


class Started(Struct, frozen=True, tag="start"):
    """The conversation was opened, or its mode or model changed."""

    conversation: str
    model: str
    workspace: str
    mode: str
    sandbox: str
    picked_model: str = ""
    """The model that the user chose inside the conversation, if any."""
    root: str = ""
    """Tells the workspace from the project's other worktrees, also after a rename."""
    picked_effort: str = ""
    """The effort that the user chose inside the conversation, if any."""
    planning: bool = False
    """Nothing can be changed until a plan is approved, and `mode` counts from then on."""
    worktree: str = ""


class TurnStarted(Struct, frozen=True, tag="turn"):
    id: str


class TextDelta(Struct, frozen=True, tag="text_delta"):
    text: str


class ReasoningDelta(Struct, frozen=True, tag="reasoning_delta"):
    text: str


class Retrying(Struct, frozen=True, tag="retry"):
    """The request failed and will be sent again. Whatever had streamed is void."""

    reason: str
    attempt: int
    delay: float


class ToolStarted(Struct, frozen=True, tag="tool_start"):
    call: ToolCall


class ToolOutput(Struct, frozen=True, tag="tool_output"):
    """Live output of the running call `id`. A carriage return at the start of `text` draws the last line anew."""

    id: str
    text: str


class Decision(Struct, frozen=True, tag="decision"):
    """Who allowed or denied the call `id`. `remedies` would allow it, and `remedy` has them as flags."""

    id: str
    action: str
    allowed: bool
    by: Literal["mode", "rule", "user", "nobody"]
    reason: str = ""
    remedy: str = ""
    remedies: tuple[Remedy, ...] = ()


class Notice(Struct, frozen=True, tag="notice"):
    """Something the harness tells the user."""

    text: str
    level: Literal["info", "warning"] = "info"
    advice: Advice | None = None
    """The parts of `text`, if it names a flag."""

    @classmethod
    def advising(cls, advice: Advice, level: Literal["info", "warning"] = "warning") -> "Notice":
        return cls(str(advice), level, advice)


class Loaded(Struct, frozen=True, tag="loaded"):
    """The model was given a folder's rules or a skill. `text` is what it keeps through compaction."""

    kind: Literal["rules", "skill"]
    name: str
    text: str = ""


class Charged(Struct, frozen=True, tag="charge"):
    """Tokens spent outside the turn's own steps: on a summary, or by a sub-agent."""

    purpose: str
    usage: Usage
    cost_usd: float | None


class Compacted(Struct, frozen=True, tag="compacted"):
    """The history was replaced by `messages`."""

    messages: tuple[Message, ...]
    tokens_before: int
    tokens_after: int


class PlanItem(Struct, frozen=True):
    text: str
    status: Literal["todo", "doing", "done"] = "todo"


class Planned(Struct, frozen=True, tag="plan"):
    items: tuple[PlanItem, ...]


class CheckRun(Struct, frozen=True, tag="check"):
    """`remedies` would let through a check that was stopped. If the sandbox did that, `blocked` has them as flags."""

    command: str
    passed: bool
    output: str = ""
    blocked: str = ""
    tests: Outcomes | None = None
    """None for an unknown runner."""
    doubt: Doubt | None = None
    look_at: tuple[str, ...] = ()
    """The changed files behind the doubt."""
    gap: Gap | None = None
    voided: bool = False
    """It passed, but a job changed files after it began."""
    refused: bool = False
    """With no sandbox it needed approval, and did not get it."""
    is_new: bool = False
    """The change itself wrote the script that the command names."""
    failed_before: bool | None = None
    fails_without_change: bool | None = None
    needs_new_tests: bool = False
    """With the two before it, what the comparisons show of the check as a whole."""
    log: str = ""
    """Names the whole output and the list of all tests, which are kept for a while."""
    remedies: tuple[Remedy, ...] = ()

    @property
    def is_failure(self) -> bool:
        """Whether it failed. A runner that exits with an error since it found no test only raises a doubt."""
        ran_nothing = self.doubt and self.tests and not (self.tests.passed or self.tests.failed)
        return not (self.passed or ran_nothing)

    @property
    def has_only_old_failures(self) -> bool:
        return bool(self.tests and self.tests.already_failing and not self.tests.broken)


Direction = Literal["undo", "redo"]


class Undone(Struct, frozen=True, tag="undo"):
    """A turn's changes to files were taken back, or made again. `turn` is its `Turn.id`."""

    direction: Direction
    turn: str
    title: str
    restored: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    left: tuple[str, ...] = ()
    """Paths that have changed since, which only `force` overwrites."""
    remainders: tuple[Remainder, ...] = ()
    lost: tuple[str, ...] = ()
    """Uncovered paths that are gone. They may only have been renamed, so the turn's new files are left."""
    git_moved: tuple[str, str] | None = None
    """The branch and commit when the turn began, and now, if they differ."""
    replaced: str = ""
    """The checkpoint that holds the files which this overwrote or removed."""
    worktree: str = ""
    """The worktree that has that checkpoint."""


class TakenBack(Struct, frozen=True, tag="taken_back"):
    """The user took back one file or hunk. Undo counts that as a turn, with the id `turn`."""

    turn: str
    title: str
    changes: tuple[FileChange, ...]


class Queued(Struct, frozen=True, tag="queued"):
    """A message waits for the model. It comes again as a `UserMessage` with the same id, or is withdrawn."""

    message: UserMessage


class Withdrawn(Struct, frozen=True, tag="withdrawn"):
    """What waited was given back to the user, unread."""

    messages: tuple[UserMessage, ...]


class OwnCommand(Struct, frozen=True, tag="own_command"):
    """The user ran a command. With no `exit_code` it goes on as the job numbered `job`."""

    command: str
    output: str
    exit_code: int | None
    job: int = 0


class Rewound(Struct, frozen=True, tag="rewound"):
    """The history was cut back to before the turn `turn`. The paths in `staying` keep the later turns' changes."""

    turn: str
    text: str
    staying: tuple[str, ...] = ()


AttemptState = Literal[
    "waiting",
    "running",
    "skipped",
    "passed",
    "old_failures",
    "finished",
    "unchanged",
    "checks_failed",
    "unproven",
    "limit",
    "failed",
    "interrupted",
]
"""With `old_failures`, only tests that failed before still fail. With `finished`, no check ran."""


class AttemptInfo(Struct, frozen=True):
    """One of several attempts at a task. `activity` is what it is doing, and `id` names what is kept of it."""

    number: int
    model: str
    state: AttemptState = "waiting"
    activity: str = ""
    answer: str = ""
    error: str | None = None
    changes: tuple[FileChange, ...] = ()
    checks: tuple[CheckRun, ...] = ()
    cross_passed: int = 0
    cross_total: int = 0
    """The other attempts' new tests that were run on this one's code."""
    usage: Usage = Usage()
    cost_usd: float | None = 0.0
    steps: int = 0
    id: str = ""
    advice: Advice | None = None


class AttemptChanged(Struct, frozen=True, tag="attempt"):
    """How an attempt of the running turn stands now."""

    attempt: AttemptInfo


class Briefed(Struct, frozen=True, tag="briefed"):
    """The user's message gains the notes that an attempt was given with it, so the history is that attempt's."""

    notes: tuple[str, ...]


ChosenBy = Literal["only", "first", "tests", "same", "judge", "size", "user"]


class Choice(Struct, frozen=True):
    """The attempt that was applied, and what decided. `reason` is in the judging model's words."""

    winner: int
    by: ChosenBy
    reason: str = ""


Status = Literal["done", "failed", "limit", "checks_failed", "unproven", "interrupted"]
EXIT_CODES = {"done": 0, "failed": 1, "limit": 3, "checks_failed": 4, "unproven": 5, "interrupted": 130}


class TurnResult(Struct, frozen=True, tag="result"):
    """How a turn ended: always its last event. `cost_usd` is None when the price is unknown."""

    status: Status
    answer: str = ""
    error: str | None = None
    changed_files: tuple[str, ...] = ()
    checks: tuple[CheckRun, ...] = ()
    denied: tuple[Decision, ...] = ()
    usage: Usage = Usage()
    cost_usd: float | None = None
    steps: int = 0
    changes: tuple[FileChange, ...] = ()
    jobs: tuple[JobInfo, ...] = ()
    suggested_check: str = ""
    changed_nothing: bool = False
    """The turn tried to write, and every file is as it was."""
    remainders: tuple[Remainder, ...] = ()
    attempts: tuple[AttemptInfo, ...] = ()
    choice: Choice | None = None
    """None unless one of several attempts was applied."""
    advice: Advice | None = None
    """The parts of `error`, if it names a flag."""


Transient = TextDelta | ReasoningDelta | ToolOutput
"""Previews of a message that follows whole, so never stored."""

Event = (
    Message
    | Transient
    | Started
    | TurnStarted
    | Retrying
    | ToolStarted
    | Decision
    | Notice
    | Loaded
    | Charged
    | Compacted
    | Planned
    | CheckRun
    | Undone
    | TakenBack
    | Queued
    | Withdrawn
    | OwnCommand
    | Rewound
    | AttemptChanged
    | Briefed
    | TurnResult
)
Emit = Callable[[Event], None]


def discard(event: Event) -> None:
    """The `Emit` for when nobody listens."""
