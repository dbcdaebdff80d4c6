"""Putting an outcome on the forge: the push, the pull request, remarks on lines and the report."""

import base64
import gzip
import hashlib
from collections.abc import Callable
from pathlib import Path

from handrail.automation.bot.agent import DEFAULT, WORK
from handrail.automation.bot.assignments import REVIEWED_CHANGES, Assignment
from handrail.automation.bot.forges.api import ForgeError
from handrail.automation.bot.forges.base import Pull
from handrail.automation.bot.remarks import find_remarks
from handrail.automation.bot.threads import inert, visible
from handrail.automation.unattended import Outcome
from handrail.conversation.proof import Branch
from handrail.core.errors import HandrailError
from handrail.core.events import TurnResult
from handrail.core.language import tr
from handrail.text import wording
from handrail.text.lines import joined
from handrail.text.printing import answer, say
from handrail.text.receipt import receipt

COMMENT_LIMIT = 60_000
"""GitHub takes 65,536 characters, and the marker needs some."""


def summary(result: TurnResult) -> str:
    """The receipt, and why the turn ended early if it did."""
    return joined([*receipt(result), *wording.ending(result)])


async def publish(assignment: Assignment, outcome: Outcome, patch_folder: Path) -> None:
    """Publish the answer and the patch. If the forge refuses a step, report both all the same, and raise."""
    result, postable = outcome.result, assignment.forge.postable
    words = postable(result.answer)  # before `inert`, which an escape code could get around
    text = f"{inert(words)}\n\n{wording.fenced(summary(result))}"
    unpushed, refusal = outcome.patch, None
    if not assignment.reviewed and result.status != "failed":
        try:
            if outcome.patch:
                assignment.push(outcome.patch)
                unpushed = b""
            if assignment.origin.git("diff", "--name-only", f"{DEFAULT}...{WORK}"):
                url = await _propose(assignment, outcome, inert(words))
                text = f"{tr('Pull request: {url}', url=url)}\n\n{text}"
        except HandrailError as error:
            refusal = error
            step = (
                tr("The changes could not be pushed:")
                if unpushed
                else tr("`{branch}` is pushed, but its pull request was refused:", branch=assignment.branch)
            )
            text += f"\n\n{step}\n\n{wording.fenced(tr(str(error)))}"
    if unpushed:
        saved = _save(unpushed, patch_folder, assignment.discussion.thread.number)
        text += f"\n\n{_patch_as_text(unpushed, saved, COMMENT_LIMIT - len(text), postable)}"
    answered = [post.id for post in assignment.requests]  # a watcher must not try a failure for ever
    if not refusal and result.status != "failed":  # but the command line may try it again
        answered.append(assignment.fingerprint)
    try:
        await assignment.discussion.report(text, answered)
    except ForgeError:
        answer(words)
        raise
    await _write_on_lines(assignment, words)
    if refusal:
        raise refusal


async def _propose(assignment: Assignment, outcome: Outcome, words: str) -> str:
    """Open the branch's pull request or bring it up to date, and return its address."""
    forge, branch = assignment.forge, assignment.branch

    async def own_pull() -> Pull | None:
        return next((pull for pull in await forge.pulls() if pull.branch == branch), None)

    pull = await own_pull()
    if pull is None or outcome.patch:
        title = visible(assignment.discussion.opening.title)
        result = outcome.result
        proof = outcome.branch or Branch("", list(result.changes), list(result.checks))
        parts = [words, proof.markdown]
        if result.status in ("limit", "interrupted"):
            parts.append(wording.fenced(joined(wording.ending(result))))
        body = "\n\n".join([*parts, f"Closes #{assignment.discussion.thread.number}"])
        is_proven = not any(check.is_failure or check.doubt for check in proof.checks)
        is_draft = result.status != "done" or not is_proven or not outcome.patch  # no patch, so no check ran
        number = pull.number if pull else None
        await forge.propose(branch, forge.repository.default_branch, title, body, is_draft, number)
    pull = pull or await own_pull()
    return pull.url if pull else branch


async def _write_on_lines(assignment: Assignment, words: str) -> None:
    """Reply where a line was asked about, or else put a review's findings on their lines."""
    forge, number = assignment.forge, assignment.asked_in.thread.number
    questions = {post.place: post for post in assignment.requests if post.place}
    try:
        if words:
            for post in questions.values():
                await forge.reply(number, post, inert(words))
        if assignment.reviewed and not questions:
            made = {
                (post.place.path, post.body.strip()) for post in assignment.asked_in.comments if post.place
            }
            found = find_remarks(words, assignment.origin, REVIEWED_CHANGES)
            remarks = [remark._replace(body=inert(remark.body)) for remark in found]
            if new := [remark for remark in remarks if (remark.path, remark.body) not in made]:
                await forge.review(number, assignment.start, new)
    except ForgeError as error:
        say(tr("The answer is in the bot's comment, but could not be put on the diff: {error}", error=error))


def _save(patch: bytes, folder: Path, number: int) -> str:
    """Write a patch to a file of its own, and return a sentence on where it is."""
    path = folder / f"issue-{number}-{hashlib.sha256(patch).hexdigest()[:8]}.patch"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(patch)
    except OSError as error:
        return tr("It could not be saved: {reason}.", reason=error.strerror)
    say(tr("The patch is saved as {path}", path=path))
    return tr("It is saved as `{path}` where the bot ran.", path=f"{folder.name}/{path.name}")


def _patch_as_text(patch: bytes, saved: str, room: int, postable: Callable[[str], str]) -> str:
    """A patch for a comment: as a diff where that survives copying and fits `room`, else compressed."""
    forms = []
    text = patch.decode(errors="replace")
    if postable(text).encode() == patch and b"\nGIT binary patch\n" not in patch:
        forms.append(tr("The patch, for `git apply`:\n\n{text}", text=wording.fenced(text, "diff")))
    packed = base64.encodebytes(gzip.compress(patch)).decode()
    forms.append(
        tr("The patch, for `base64 -d | gunzip | git apply`:\n\n{packed}", packed=wording.fenced(packed))
    )
    return next(
        (form for form in forms if len(form) <= room),
        tr("The patch is too long for a comment. {saved}", saved=saved),
    )
