"""What a conversation and its shells say of themselves: on opening, of mentions, and of their input and jobs."""

from collections.abc import Sequence

from handrail.core.advice import Advice, advice_in
from handrail.core.approval import Question
from handrail.core.language import tr, tr_later, tr_n

PLANNING = tr_later("Planning: nothing is changed until you approve a plan. /plan ends that.")
GO_ON = Question(tr_later("Go on?"), tr_later("the step limit was reached"))
LISTED_MENTIONS = 5


def rule_dropped(rule: str) -> str:
    return tr(
        "Dropped the stored rule `{rule}`, since it opened every host. You will be asked about each.",
        rule=rule,
    )


def encoding_guessed(path: str, encoding: str) -> str:
    return tr(
        "{path} was read as {encoding}, by a guess. If that is wrong, save it as UTF-8.",
        path=path,
        encoding=encoding,
    )


def no_sandbox(reason: str) -> str:
    return tr("There is no sandbox ({reason}), so commands that may write need approval.", reason=reason)


def partial_sandbox(name: str, gaps: Sequence[str]) -> str:
    return tr("The {name} sandbox is partial: {names}.", name=name, names="; ".join(map(tr, gaps)))


def model_not_resumed(model: str, error: Exception) -> Advice:
    why = advice_in(error) or Advice(str(error))
    cause = tr("This conversation's model, {model}, is not in use. {error}", model=model, error=why.cause)
    return Advice(cause, tr(why.how), why.remedies)


def still_queued(text: str) -> str:
    return tr("Still queued, and sent with your next message: {text}", text=text)


def not_attached(name: str, reason: str) -> str:
    return tr("@{name} was not attached. {reason}", name=name, reason=reason)


def unmatched_mentions(names: Sequence[str]) -> str:
    listed = ", ".join(f"@{name[:80]}" for name in names[:LISTED_MENTIONS])
    return tr("No file matches {listed}, so nothing was attached for that.", listed=listed)


def pipe_went_quiet(seconds: float, has_data: bool) -> str:
    if has_data:
        return tr(
            "Nothing more came on stdin in {seconds} s, so the task goes on with what came.", seconds=seconds
        )
    return tr("Nothing came on stdin in {seconds} s, so the task goes on without it.", seconds=seconds)


def job_count(count: int) -> str:
    return tr_n("{n} job", "{n} jobs", count)


def left_running(urls: str, count: int) -> str:
    return tr("Left running: {urls}.", urls=urls or job_count(count))


def job_stopped(urls: str) -> str:
    if urls:
        return tr("The server at {urls} was stopped; --keep-jobs keeps it.", urls=urls)
    return tr("The job that was still running was stopped; --keep-jobs keeps it.")
