"""What a conversation and its shells say of themselves: of planning, encodings, their input and their jobs."""

from handrail.core.language import tr, tr_later, tr_n

PLANNING = tr_later("Planning: nothing is changed until you approve a plan. /plan ends that.")


def encoding_guessed(path: str, encoding: str) -> str:
    return tr(
        "{path} was read as {encoding}, by a guess. If that is wrong, save it as UTF-8.",
        path=path,
        encoding=encoding,
    )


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
