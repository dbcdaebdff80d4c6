"""The first step of choosing: which attempts stay in, going by their own results."""

import os
from collections.abc import Sequence

from handrail.core.events import (
    AttemptInfo,
    AttemptState,
    CheckRun,
    Event,
    FileChange,
    Status,
    ToolStarted,
    TurnResult,
)
from handrail.core.messages import ToolCall
from handrail.safety.shell import Part, parse

SURVIVING = ("passed", "old_failures", "finished")
FILE_TOOLS = ("write", "edit", "apply_patch")
WRITING_PROGRAMS = ("cp", "ln", "mkdir", "mv", "patch", "rm", "touch")
CLOSEST_FIRST: tuple[Status, ...] = ("checks_failed", "unproven", "limit")


def state_of(
    result: TurnResult, changes: Sequence[FileChange], has_tried: bool, check_is_required: bool
) -> AttemptState:
    if result.status == "checks_failed" and not check_is_required and all(map(_broke_nothing, result.checks)):
        return "old_failures" if changes or not has_tried else "unchanged"
    if result.status != "done":
        return result.status
    if has_tried and not changes:
        return "unchanged"
    return "passed" if result.checks else "finished"


def status_without_winner(attempts: Sequence[AttemptInfo]) -> Status:
    states = {each.state for each in attempts}
    return next((status for status in CLOSEST_FIRST if status in states), "failed")


def tried_to_write(events: Sequence[Event]) -> bool:
    """Whether a call plainly meant to change a file. Running tests or a script may well serve a question."""
    return any(_writes(event.call) for event in events if isinstance(event, ToolStarted))


def _broke_nothing(check: CheckRun) -> bool:
    return not check.doubt and (check.passed or check.has_only_old_failures)


def _writes(call: ToolCall) -> bool:
    if call.name != "bash":
        return call.name in FILE_TOOLS
    script = parse(str(call.arguments.get("command", "")))
    return not all(map(os.path.isabs, script.writes)) or any(map(_part_writes, script.parts))


def _part_writes(part: Part) -> bool:
    is_in_place = part.program in ("sed", "perl") and any(
        word.startswith(("-i", "-pi", "--in-place")) for word in part.words
    )
    return is_in_place or part.program in WRITING_PROGRAMS
