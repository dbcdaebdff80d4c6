"""What a conversation and its shells say of themselves: on opening, of mentions, and of their input and jobs."""

from collections.abc import Sequence

from handrail.core.approval import Question

GO_ON = Question("Go on?", "the step limit was reached")
REPLY_DISCARDED = "That reply was discarded."
WAITING_FOR_PIPE = "Waiting for the piped input to end. To run without it, add < /dev/null."
LISTED_MENTIONS = 5


def rule_dropped(rule: str) -> str:
    return f"Dropped the stored rule `{rule}`, since it opened every host. You will be asked about each."


def encoding_guessed(path: str, encoding: str) -> str:
    return f"{path} was read as {encoding}, by a guess. If that is wrong, save it as UTF-8."


def no_sandbox(reason: str) -> str:
    return f"There is no sandbox ({reason}), so commands that may write need approval."


def partial_sandbox(name: str, gaps: Sequence[str]) -> str:
    return f"The {name} sandbox is partial: {'; '.join(gaps)}."


def model_not_resumed(model: str, error: Exception) -> str:
    return f"This conversation's model, {model}, is not in use. {error}"


def still_queued(text: str) -> str:
    return f"Still queued, and sent with your next message: {text}"


def too_many_mentions(most: int) -> str:
    return f"Only the first {most} mentions were attached."


def not_attached(name: str, reason: str) -> str:
    return f"@{name} was not attached. {reason}"


def unmatched_mentions(names: Sequence[str]) -> str:
    listed = ", ".join(f"@{name[:80]}" for name in names[:LISTED_MENTIONS])
    return f"No file matches {listed}, so nothing was attached for that."


def pipe_went_quiet(seconds: float, has_data: bool) -> str:
    if has_data:
        return f"Nothing more came on stdin in {seconds} s, so the task goes on with what came."
    return f"Nothing came on stdin in {seconds} s, so the task goes on without it."


def working(seconds: float) -> str:
    return f"working {seconds:.0f}s, Esc stops"


def job_count(count: int) -> str:
    return "1 job" if count == 1 else f"{count} jobs"


def more_diff_lines(count: int) -> str:
    return f"… {count} more lines (/diff)"


def left_running(urls: str, count: int) -> str:
    return f"Left running: {urls or f'{count} job(s)'}."


def serving(urls: str) -> str:
    return f"Serving at {urls}. Ctrl+C stops it."


def job_stopped(urls: str) -> str:
    what = f"server at {urls}" if urls else "job that was still running"
    return f"The {what} was stopped; --keep-jobs keeps it."
