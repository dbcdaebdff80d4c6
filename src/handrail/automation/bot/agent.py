"""The agent's part of a job. Nothing here has the forge or its token."""

import contextlib
from pathlib import Path

import msgspec

from handrail.automation.bot.forges import TOKEN_VARIABLES
from handrail.automation.unattended import Outcome, carry_out, conceal, prove_since
from handrail.conversation.conversation import Conversation
from handrail.core.errors import HandrailError, SettingsError
from handrail.core.events import TurnResult
from handrail.core.language import tr, tr_both, tr_later
from handrail.core.messages import UserMessage
from handrail.settings.load import Load
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder
from handrail.settings.trust import CLAUDE_FILES
from handrail.text.printing import print_progress, say
from handrail.workspace.worktrees.origin import Origin

DEFAULT, WORK = "default", "work"
"""The branches of the bare repository: the forge's default branch, and what the agent starts from."""
NO_SANDBOX = tr_later(
    "No sandbox works here, and without one the agent could reach the forge token. Install "
    "bubblewrap, or run `bot event --stage work` in a CI job that lacks the token."
)


class Brief(msgspec.Struct, frozen=True):
    """What the agent is given: its orders, and text from the public."""

    task: str
    material: str
    read_only: bool


def without_tokens(settings: Settings) -> Settings:
    """`settings` without any variable that holds a forge's token."""
    tokens = {settings.environ.get(name) for name in TOKEN_VARIABLES}
    return msgspec.structs.replace(
        settings, environ={name: value for name, value in settings.environ.items() if value not in tokens}
    )


async def work(load: Load, origin: Origin, brief: Brief, *, is_apart: bool = False) -> Outcome:
    """Run the agent in a fresh copy. `is_apart` says that this CI job has no token, so needs no sandbox."""
    with TemporaryFolder() as folder:
        origin.check_out(WORK, folder / WORK)
        settings = origin.enter(_settings(load, origin, folder, brief.read_only), folder / WORK)
        async with Conversation(without_tokens(settings)) as conversation:
            if conversation.started.sandbox == "none":
                if not is_apart or any(map(settings.environ.get, TOKEN_VARIABLES)):
                    raise SettingsError(tr_both(NO_SANDBOX))
                if not brief.read_only:
                    conversation.set_mode("full")
            say(tr("The journal is {journal_path}", journal_path=conversation.runtime.journal.path))
            message = UserMessage(brief.task, notes=(brief.material,))
            conceal(conversation, settings.environ)
            try:
                outcome = await carry_out(conversation, origin, message, print_progress)
            except HandrailError as error:
                return Outcome(TurnResult("failed", error=str(error)))
            with contextlib.suppress(HandrailError):  # the turn's own proof must then do
                if outcome.patch and (start := _start_of_branch(origin)):
                    branch = await prove_since(conversation, start, print_progress)
                    return msgspec.structs.replace(outcome, branch=branch)
            return outcome


def _start_of_branch(origin: Origin) -> str:
    """Where the branch left the default one. Empty if it has no commits of its own yet."""
    start = origin.git("merge-base", DEFAULT, WORK).decode().strip()
    return "" if start == origin.tip(WORK) else start[:12]


def _settings(load: Load, origin: Origin, folder: Path, read_only: bool) -> Settings:
    """The project's settings come from the default branch, never from the code under review."""
    (trusted := folder / DEFAULT).mkdir()
    if origin.git("ls-tree", DEFAULT, ".handrail.toml"):
        (trusted / ".handrail.toml").write_bytes(origin.git("show", f"{DEFAULT}:.handrail.toml"))
    settings = load(workdir=trusted, trust=True)
    if origin.git("ls-tree", DEFAULT, name := CLAUDE_FILES[0]):  # untrusted, so that it can only narrow
        (trusted / name).parent.mkdir()
        (trusted / name).write_bytes(origin.git("show", f"{DEFAULT}:{name}"))
    narrowed = load(workdir=trusted, trust=False)
    return msgspec.structs.replace(
        settings,
        deny=narrowed.deny,
        rule_origins={rule: file.removeprefix(f"{trusted}/") for rule, file in narrowed.rule_origins.items()},
        ask=narrowed.ask,
        mode="read-only" if read_only else "auto",
        check=settings.check or ("auto",),
        keep_jobs=False,
    )
