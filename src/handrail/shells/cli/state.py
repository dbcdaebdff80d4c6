"""The commands about what handrail has stored, and how it is set up."""

import asyncio
import os
import sys
from typing import Any

import click

from handrail.conversation.resuming import LATEST, find_journal
from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.core.text import printable
from handrail.project.journals import Journals
from handrail.settings.load import Load
from handrail.shells.cli.commands import handrail
from handrail.shells.cli.options import with_settings
from handrail.text.printing import answer, say


@with_settings(handrail)
@click.argument("id", required=False)
@click.option("--atif", is_flag=True, help="Print it, or the last one, as an ATIF trajectory.")
def log(load: Load, id: str | None, atif: bool) -> None:
    """List this folder's conversations, or replay one."""
    from handrail.conversation.records import audit_trail
    from handrail.conversation.trajectory import trajectory

    settings = load()
    if atif:
        sys.stdout.buffer.write(trajectory(settings, find_journal(settings, id or LATEST)))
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
@click.argument(
    "kinds", type=click.Choice(["caches", "models", "checkpoints", "conversations", "worktrees"]), nargs=-1
)
@click.option("--project", "projects", multiple=True, metavar="NAME", help="A project, if not this folder's.")
@click.option("--all", "everywhere", is_flag=True, help="Every project.")
@click.option(
    "--older-than", "days", type=click.FloatRange(0), default=0, metavar="DAYS", help="Keep what is newer."
)
@click.option("--yes", "is_sure", is_flag=True, help="Delete without asking what cannot be fetched again.")
def storage(load: Load, action: str, is_sure: bool, **which: Any) -> int:
    """Show what handrail has stored, or free some of it."""
    from handrail.conversation.storage import choose, free, show_storage
    from handrail.text.storage import freed, losses

    settings = load()
    if action == "list":
        if any(which.values()):
            raise SettingsError(
                tr("Kinds, --project, --all and --older-than go with `handrail storage free`.")
            )
        answer("\n".join(show_storage(settings)))
        return 0
    chosen = choose(settings, **which)
    if (lost := "\n".join(losses(chosen))) and not is_sure:
        if not os.isatty(0):
            raise SettingsError("\n".join([lost, tr("To go ahead, add --yes.")]))
        say(lost)
        click.confirm(tr("Go ahead?"), abort=True, err=True)
    removed, in_use = free(chosen)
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
    if names:
        answer(tr("Trusted, until they change: {names}", names=", ".join(names)))
    else:
        answer(tr("No project settings are trusted here."))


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
