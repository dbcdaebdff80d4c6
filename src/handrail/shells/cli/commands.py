"""handrail's commands. Each imports its shell only when it runs."""

import asyncio
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from handrail.conversation.resuming import LATEST, find_journal
from handrail.core.errors import SettingsError, require_extra
from handrail.core.events import Event, Undone
from handrail.core.language import tr, tr_later
from handrail.core.text import printable
from handrail.project.journals import Journals
from handrail.settings.load import Load
from handrail.settings.table import Settings
from handrail.shells.cli.options import with_settings
from handrail.text import wording
from handrail.text.lines import joined
from handrail.text.printing import answer, print_progress, say

TASK = "_task"
IS_LITERAL = "handrail.is_literal"
FORCE = click.option("--force", is_flag=True, help="Also overwrite files that have changed since.")
SUBJECTS = {"issue": "N", "explain": "LOG"}
FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Handrail(click.Group):
    """Words that name no command are a task."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        task = self.commands[TASK]
        valued = {
            flag
            for each in task.params
            if isinstance(each, click.Option) and not each.is_flag
            for flag in each.opts
        }
        index = 0
        while index < len(args) and args[index].startswith("-") and args[index] != "--":
            index += 2 if args[index] in valued else 1
        ctx.meta[IS_LITERAL] = args[index : index + 1] == ["--"]
        if index < len(args) and args[index] in self.commands:
            return super().parse_args(ctx, [args[index], *args[:index], *args[index + 1 :]])
        return super().parse_args(ctx, args if args in (["--help"], ["-h"], ["--version"]) else [TASK, *args])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        return "" if name == TASK else name, command, rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.commands[TASK].format_options(ctx, formatter)
        self.format_commands(ctx, formatter)


@click.group(
    cls=Handrail,
    subcommand_metavar="[TASK... | COMMAND]",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="handrail")
def handrail() -> None:
    """A coding agent that is sandboxed, undoable and verified.

    With no TASK it starts a conversation. `handrail -- TASK` is always a task.
    """


@with_settings(handrail, hidden=False, name=TASK)
@click.argument("words", nargs=-1, metavar="TASK...")
@click.option("-p", "--print", "never_ask", is_flag=True, help="Never ask: what needs approval is denied.")
@click.option("-c", "--continue", "go_on", is_flag=True, help="Go on with this folder's last conversation.")
@click.option("--resume", metavar="ID", help="Go on with a conversation that `handrail log` lists.")
@click.option("--fork", is_flag=True, help="Go on in a copy, leaving that conversation as it is.")
@click.option("-o", "output", type=FILE, help="Write the answer to this file.")
@click.option("--json", "as_json", is_flag=True, help="Print events on stdout, one JSON object a line.")
@click.option("--image", "images", type=EXISTING_FILE, multiple=True, help="Attach a picture.")
def task(
    load: Load,
    words: tuple[str, ...],
    never_ask: bool,
    go_on: bool,
    resume: str | None,
    fork: bool,
    output: Path | None,
    as_json: bool,
    images: tuple[Path, ...],
) -> int:
    from handrail.conversation.attachments import load_images

    resume = resume or (LATEST if go_on else None)
    if fork and resume is None:
        raise SettingsError(tr("--fork goes with -c or --resume ID, which name the conversation to copy."))
    can_ask = not never_ask and os.isatty(0) and os.isatty(2)
    settings, pictures = _settle(load, can_ask), load_images(images)
    if can_ask and os.isatty(1) and not (words or as_json or output):
        from handrail.shells.terminal.chat import converse

        asyncio.run(converse(settings, resume, fork, pictures))
        return 0
    from handrail.llm.http import preload
    from handrail.shells.oneshot.main import Task, main

    gc.freeze()  # what was imported lives for good, and searching it for garbage would delay the first request
    preload()
    is_literal = click.get_current_context().meta[IS_LITERAL]
    settings = replace(settings, check_is_required=settings.origins.get("check") == "options")
    return main(settings, Task(" ".join(words), pictures, is_literal, resume, fork, can_ask, as_json, output))


def _settle(load: Load, can_ask: bool) -> Settings:
    """Load the settings, asking what a first run must ask, and get ready the embedded model and the worktree."""
    if can_ask:
        from handrail.shells.cli.setup import settle

        settings = settle(load)
    else:
        settings = load()
    if settings.model == "local":
        from handrail.llm import embedded

        embedded.download(settings)
    if settings.worktree:
        from handrail.conversation.worktrees import make_worktree

        make_worktree(settings, settings.worktree, say)
    return settings


def _in_worktree(load: Load) -> Settings:
    """The settings of the worktree that --worktree names, which must exist. With none, the workspace's."""
    from handrail.conversation.worktrees import enter_worktree

    return enter_worktree(load(), may_make=False)


handrail.commands[TASK].hidden = True


@with_settings(handrail)
@FORCE
def undo(load: Load, force: bool) -> int:
    """Take back what the last turn changed."""
    from handrail.conversation.records import undo_last

    return _report([undo_last(_in_worktree(load), "undo", force)])


@with_settings(handrail)
@FORCE
def redo(load: Load, force: bool) -> int:
    """Make the changes that undo took back."""
    from handrail.conversation.records import undo_last

    return _report([undo_last(_in_worktree(load), "redo", force)])


@with_settings(handrail)
@click.argument("turns", type=click.IntRange(1), default=1, metavar="[N]")
@click.option("--chat", is_flag=True, help="Take back only the words.")
@click.option("--files", is_flag=True, help="Take back only the files.")
@click.option("--resume", "id", metavar="ID", help="The conversation, if not this folder's last.")
@FORCE
def rewind(load: Load, turns: int, chat: bool, files: bool, id: str | None, force: bool) -> int:
    """Take back the last conversation's last N turns."""
    from handrail.conversation.rewind import Rewind, rewind_stored

    return _report(
        asyncio.run(
            rewind_stored(_in_worktree(load), id or LATEST, Rewind.from_flags(turns, chat, files, force))
        )
    )


def _show_diffs(diffs: Sequence[str]) -> None:
    """On a terminal, those that would not fit the screen go to the pager."""
    if os.isatty(0) and os.isatty(1):
        from handrail.shells.tty.programs import page
        from handrail.shells.tty.styles import is_long

        if is_long(diffs):
            page(diffs)
            return
    answer("".join(diffs).removesuffix("\n"))


def _report(events: Sequence[Event]) -> int:
    """Say what was taken back. It is a failure if a file had to be left alone."""
    for event in events:
        answer(joined(wording.remarks(event)))
    return int(any(isinstance(event, Undone) and event.left for event in events))


@with_settings(handrail)
@click.argument("what", required=False, default="", metavar="[TURN | all | REF]")
def diff(load: Load, what: str) -> None:
    """Show what the last turn changed, or one or all of the last conversation's turns, or all since a git ref."""
    from handrail.conversation.proof import folder_diffs
    from handrail.text.commands import NO_CHANGES

    if files := folder_diffs(_in_worktree(load), what):
        _show_diffs(list(files.values()))
    else:
        say(tr(NO_CHANGES))


@with_settings(handrail)
@click.option(
    "--since", default="", metavar="REF", help="The branch to compare with, if not the default one."
)
def receipt(load: Load, since: str) -> None:
    """Write the branch's changes and their proof, as Markdown for a pull request."""
    from handrail.conversation.proof import prove_branch
    from handrail.core.turn import Turn

    answer(asyncio.run(prove_branch(_in_worktree(load), since, Turn(emit=print_progress))).markdown)


@with_settings(handrail)
@click.argument("words", nargs=-1, metavar="list | show ID | restore ID [PATH...]")
def checkpoints(load: Load, words: tuple[str, ...]) -> int:
    """List checkpoints, or have files back from one."""
    from handrail.conversation.checkpoints import manage_checkpoints

    report = manage_checkpoints(_in_worktree(load), words)
    if report.lines:
        answer("\n".join(report.lines))
    if report.diffs:
        _show_diffs(report.diffs)
    return int(not report.ok)


@with_settings(handrail)
@click.argument("words", nargs=-1, metavar="list | diff NAME | apply NAME | remove NAME")
@click.option("--force", is_flag=True, help="Remove it even if it has work that was not applied.")
def worktree(load: Load, words: tuple[str, ...], force: bool) -> int:
    """List the copies that --worktree made, or show, apply or remove one."""
    from handrail.conversation.worktrees import manage_worktrees, unapplied_work

    settings = load()
    if (
        len(words) == 2
        and words[0] == "remove"
        and not force
        and (loss := unapplied_work(settings, words[1]))
    ):
        say(loss)
        if not (os.isatty(0) and click.confirm(tr("Remove it all the same?"), default=False, err=True)):
            say(tr("The worktree {name} was kept. --force removes it.", name=words[1]))
            return 1
    report = manage_worktrees(settings, words)
    answer("\n".join(["".join(report.diffs).removesuffix("\n"), *report.lines]).strip("\n"))
    return 0


@with_settings(handrail)
@click.argument("id", required=False)
@click.option("--atif", is_flag=True, help="Print it, or the last one, as an ATIF trajectory.")
def log(load: Load, id: str | None, atif: bool) -> None:
    """List this folder's conversations, or replay one."""
    from handrail.conversation.records import audit_trail
    from handrail.conversation.trajectory import trajectory

    settings = load()
    if atif:
        sys.stdout.buffer.write(trajectory(find_journal(settings, id or LATEST)))
        return
    if id:
        lines = list(audit_trail(settings, id))
    else:
        lines = [f"{listing.id}  {listing.title}" for listing in Journals(settings.project_dir).list()]
    answer(printable("\n".join(lines)) or tr("There are no conversations in this folder."))


@with_settings(handrail)
@click.argument("action", type=click.Choice(["add", "search", "list", "forget"]), default="list")
@click.argument("text", nargs=-1)
@click.option("--user", is_flag=True, help="Add the fact for all projects.")
def memory(load: Load, action: str, text: tuple[str, ...], user: bool) -> None:
    """Add, search, list or forget lasting facts."""
    from handrail.conversation.records import manage_memory

    answer(manage_memory(load(), action, " ".join(text), "user" if user else "project"))


@with_settings(handrail)
@click.argument("action", type=click.Choice(["list", "free"]), default="list")
@click.argument("kinds", type=click.Choice(["caches", "models", "checkpoints", "conversations"]), nargs=-1)
@click.option("--project", "projects", multiple=True, metavar="NAME", help="A project, if not this folder's.")
@click.option("--all", "everywhere", is_flag=True, help="Every project.")
@click.option(
    "--older-than", "days", type=click.FloatRange(0), default=0, metavar="DAYS", help="Keep what is newer."
)
@click.option("--yes", "is_sure", is_flag=True, help="Delete checkpoints or conversations without asking.")
def storage(load: Load, action: str, is_sure: bool, **which: Any) -> int:
    """Show what handrail has stored, or free some of it."""
    from handrail.conversation.storage import choose, free, show_storage
    from handrail.text.storage import freed, losses

    settings = load()
    if action == "list":
        answer("\n".join(show_storage(settings)))
        return 0
    chosen = choose(settings, **which)
    if (lost := "\n".join(losses(chosen))) and not is_sure:
        if not os.isatty(0):
            raise SettingsError("\n".join([lost, tr("To go ahead, add --yes.")]))
        say(lost)
        click.confirm(tr("Go ahead?"), abort=True, err=True)
    removed, in_use = free(settings, chosen)
    answer("\n".join(freed(removed, in_use)))
    return int(bool(in_use))


@with_settings(handrail)
@click.option("--revoke", is_flag=True, help="Ignore them again.")
def trust(load: Load, revoke: bool) -> None:
    """Accept this project's .handrail.toml, .env, .mcp.json and .claude folder."""
    from handrail.conversation.custom import trust_commands
    from handrail.settings.trust import trust as accept

    settings = load(trust=not revoke)  # a broken file is named now, and not accepted
    names = accept(settings.workdir, settings.project_dir, revoke=revoke)
    names += trust_commands(settings, revoke=revoke)
    answer(
        tr("Trusted, until they change: {names}", names=", ".join(names))
        if names
        else tr("No project settings are trusted here.")
    )


@with_settings(handrail)
def doctor(load: Load) -> int:
    """Show the settings, and check the model and the machine."""
    from handrail.doctor import examine, settings_in_force

    async def report() -> bool:
        healthy = True
        async for ok, text in examine(settings):
            answer(f"{'✓' if ok else '✗'} {text}")
            healthy &= ok
        return healthy

    settings = load()
    answer("\n".join(settings_in_force(settings)) + "\n")
    return int(not asyncio.run(report()))


@with_settings(handrail)
@click.option("--port", type=click.IntRange(0, 65535), default=8737, help="0 takes any free one.")
@click.option(
    "--host", default="127.0.0.1", help="Where to listen. Anything else sends the token unencrypted."
)
@click.option("--open/--no-open", "opens", default=True, help="Open the page in a browser.")
def web(load: Load, port: int, host: str, opens: bool) -> None:
    """Work in a browser."""
    require_extra("web", "starlette", "uvicorn", "websockets")
    from handrail.shells.web.server import serve

    serve(load(), host, port, opens)


@with_settings(handrail)
@click.option(
    "--login", is_flag=True, help=tr_later("Choose a model and give its key, as an editor's sign-in does.")
)
def acp(load: Load, login: bool) -> None:
    """Serve an editor over the Agent Client Protocol."""
    if login:
        from handrail.llm.endpoint import resolve
        from handrail.shells.cli.setup import sign_in

        sign_in(load)
        resolve(load())  # a flag or a variable may still name a model that has no key
        return
    require_extra("acp", "acp")
    from handrail.shells.editor.agent import serve

    asyncio.run(serve(load))


@with_settings(handrail)
@click.argument("job", type=click.Choice(["issue", "review", "explain", "event", "watch"]))
@click.argument("subject", required=False, metavar="[N | LOG]")
@click.option(
    "--forge", type=click.Choice(["github", "gitea", "gitlab", "cnb"]), help="Found from CI or the remote."
)
@click.option("--api", metavar="URL", help="The forge's API, if not where the remote implies.")
@click.option("--repo", metavar="OWNER/NAME", help="The repository, if not the remote's.")
@click.option("--every", type=click.FloatRange(0), default=60, help="Seconds between polls; 0 polls once.")
@click.option(
    "--stage", type=click.Choice(["prepare", "work", "publish"]), help="One step, for CI with no sandbox."
)
@click.option(
    "--handover", type=click.Path(path_type=Path), default="handover", help="The stages' shared folder."
)
def bot(load: Load, **given: Any) -> int:
    """Work on a repository's issues and pull requests."""
    from handrail.automation.bot.main import Order, run

    order = Order(**given)
    if order.job != "review" and (order.subject is not None) != (order.job in SUBJECTS):
        raise SettingsError(
            tr("Write: handrail bot {job} {other_job}", job=order.job, other_job=SUBJECTS.get(order.job, ""))
        )
    if order.stage and not (order.subject or order.job == "event"):
        raise SettingsError(tr("--stage goes with one job: event, issue N or review N."))
    return asyncio.run(run(load, order))


@with_settings(handrail)
@click.argument("tasks", type=EXISTING_FILE)
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="Where results go."
)
@click.option("--workers", type=click.IntRange(1, 256), default=4, help="Tasks at a time on this machine.")
@click.option("--scheduler", metavar="ADDRESS", help="A running Dask scheduler to use instead.")
@click.option("--total-cost", type=click.FloatRange(0, min_open=True), help="Dollars for the whole batch.")
def batch(
    load: Load, tasks: Path, out: Path, workers: int, scheduler: str | None, total_cost: float | None
) -> int:
    """Run many tasks, each in a fresh copy of its repository."""
    require_extra("cluster", "distributed")
    from handrail.automation.batch.main import run

    return run(load(), tasks, out, workers, scheduler, total_cost)
