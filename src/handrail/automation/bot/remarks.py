"""Finding the paragraphs of a review that belong on a line of the diff."""

import os
import re
from collections.abc import Iterator

from handrail.automation.bot.forges.base import Remark
from handrail.text.diffs import parse_diff
from handrail.workspace.worktrees.origin import Origin

MAX_REMARKS = 30
CITATION = re.compile(
    r"(?:[-*+] |\d+[.)] |#+ )?[ *`]*(?:\./)?(?P<path>[^\s*`:：][^*`:：]*)[*`]*[:：]L?(?P<line>\d{1,9})(?:[-–:]\d+)?"
    r"[*`]*(?:[:：]| [-–—]+)?(?:[*`]+(?=\s|$))?\s*"
)
"""`path:line: `, also as a list item or a heading, in bold or as code."""


def find_remarks(review: str, origin: Origin, changes: str) -> list[Remark]:
    """The findings whose line the diff of the range `changes` shows. Forges refuse any other line."""
    old_paths = _changed_files(origin, changes)
    remarks = []
    for path, line, body in list(_findings(review))[:MAX_REMARKS]:
        if path in old_paths and body:
            shown = _shown_lines(origin, changes, old_paths[path], path)
            if line in shown:
                remarks.append(Remark(path, line, old_paths[path], shown[line], body))
    return remarks


def _findings(review: str) -> Iterator[tuple[str, int, str]]:
    """Each paragraph that starts with a citation, with the code and indented text that follow it."""
    findings: list[tuple[re.Match[str], list[str]]] = []
    lines: list[str] = []
    in_fence = after_gap = False
    for line in review.splitlines():
        is_fence = line.lstrip().startswith("```")
        if not in_fence and (citation := CITATION.match(line)):
            lines = [line[citation.end() :]]
            findings.append((citation, lines))
        elif after_gap and line[:1].strip() and not (in_fence or is_fence) and any(lines):
            lines = []  # a new paragraph, which belongs to no finding
        else:
            lines.append(line)
        in_fence ^= is_fence
        after_gap = not line.strip()
    for citation, lines in findings:
        yield citation["path"], int(citation["line"]), "\n".join(lines).strip()


def _changed_files(origin: Origin, changes: str) -> dict[str, str]:
    """Each changed file's path, with the path that it had before."""
    fields = iter(os.fsdecode(origin.git("diff", "--name-status", "-M", "-z", changes)).split("\0")[:-1])
    old_paths = {}
    for status in fields:
        old = next(fields)
        old_paths[next(fields) if status.startswith("R") else old] = old
    return old_paths


def _shown_lines(origin: Origin, changes: str, *paths: str) -> dict[int, int | None]:
    """The new file's lines that its diff shows, each with its old number, or None if it was added."""
    literal = [f":(literal){path}" for path in paths]
    diff = origin.git("diff", "--no-ext-diff", "--no-color", "-M", "-U3", changes, "--", *literal)
    hunks = parse_diff(diff.decode(errors="replace")).hunks
    return {line.new: line.old for hunk in hunks for line in hunk.lines if line.new}
