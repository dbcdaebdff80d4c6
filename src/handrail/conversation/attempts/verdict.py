"""The first step of choosing: which attempts stay in, going by their own results."""

import os
from collections.abc import Sequence
from pathlib import Path

from handrail.core.events import AttemptInfo, AttemptState, CheckRun, Event, Status, ToolStarted, TurnResult
from handrail.core.messages import ToolCall
from handrail.core.reports import FileChange
from handrail.safety.places import within
from handrail.safety.shell import Part, parse

SURVIVING = ("passed", "old_failures", "finished")
FILE_TOOLS = ("write", "edit", "apply_patch")
SCRATCH = (Path("/tmp"), Path("$TMPDIR"), Path("/dev"))
CLOSEST_FIRST: tuple[Status, ...] = ("checks_failed", "unproven", "limit")


def state_of(
    result: TurnResult, changes: Sequence[FileChange], has_tried: bool, check_is_required: bool
) -> AttemptState:
    if result.status == "checks_failed" and not check_is_required:
        if not has_tried:  # an answer, checked for what an earlier turn left failing
            return "old_failures"
        if all(map(_broke_nothing, result.checks)):
            return "old_failures" if changes else "unchanged"
    if result.status != "done":
        return result.status
    if has_tried and not changes:
        return "unchanged"
    return "passed" if result.checks else "finished"


def status_without_winner(attempts: Sequence[AttemptInfo]) -> Status:
    states = {each.state for each in attempts}
    return next((status for status in CLOSEST_FIRST if status in states), "failed")


def tried_to_write(events: Sequence[Event], roots: Sequence[Path]) -> bool:
    """Whether a call plainly meant to change a file. Tests, scripts and scratch files may well serve a question.

    `roots` are the workspace's paths, which may themselves lie in /tmp.
    """
    calls = (event.call for event in events if isinstance(event, ToolStarted))
    paths = (Path(target) for call in calls for target in _targets(call))
    return any(within(path, roots) or not within(path, SCRATCH) for path in paths)


def _broke_nothing(check: CheckRun) -> bool:
    return not check.doubt and (check.passed or check.has_only_old_failures)


def _targets(call: ToolCall) -> list[str]:
    if call.name != "bash":
        return [str(call.arguments.get("path", ""))] if call.name in FILE_TOOLS else []
    script = parse(str(call.arguments.get("command", "")))
    named = (os.path.join(part.folder, name) for part in script.parts for name in _written_by(part))
    return [*script.writes, *named]


def _written_by(part: Part) -> list[str]:
    names = [word for word in part.words[1:] if not word.startswith("-")]
    is_in_place = part.program in ("sed", "perl") and any(
        word.startswith(("-i", "-pi", "--in-place")) for word in part.words
    )
    if is_in_place or part.program in ("cp", "ln"):
        return names[-1:]
    if part.program == "patch":
        return ["."]
    return names if part.program in ("mkdir", "mv", "rm", "tee", "touch") else []
