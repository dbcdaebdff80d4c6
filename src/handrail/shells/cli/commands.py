"""The `handrail` command, and its task. Each command imports its shell only when it runs."""

import asyncio
import gc
import importlib
import os
from pathlib import Path

import click
from msgspec.structs import replace

from handrail.conversation.resuming import LATEST
from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.settings.load import Load
from handrail.settings.table import Settings
from handrail.shells.cli.options import with_settings
from handrail.text.printing import say

TASK = "_task"
IS_LITERAL = "handrail.is_literal"
SUBCOMMANDS = ("changes", "state", "services")
"""Modules that add commands to `handrail` when they are imported. A task in quotes needs none of them."""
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
        word = args[index] if index < len(args) else ""
        is_help = args in (["--help"], ["-h"])
        if is_help or word.isalpha():
            for module in SUBCOMMANDS:
                importlib.import_module(f"handrail.shells.cli.{module}")
        if word in self.commands:
            return super().parse_args(ctx, [word, *args[:index], *args[index + 1 :]])
        return super().parse_args(ctx, args if is_help else [TASK, *args])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.commands[TASK].format_options(ctx, formatter)
        self.format_commands(ctx, formatter)


class TaskContext(click.Context):
    """A task is typed with no command's name before it."""

    @property
    def command_path(self) -> str:
        return self.find_root().command_path


class TaskCommand(click.Command):
    context_class = TaskContext


@click.group(
    cls=Handrail,
    subcommand_metavar="[TASK... | COMMAND]",
    context_settings={"help_option_names": ["-h", "--help"]},
)
def handrail() -> None:
    """A coding agent that is sandboxed, undoable and verified.

    With no TASK it starts a conversation. `handrail -- TASK` is always a task.
    """


@with_settings(handrail, shows_flags=True, name=TASK, cls=TaskCommand, hidden=True)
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
    resume = resume or (LATEST if go_on else None)
    if fork and resume is None:
        raise SettingsError(tr("--fork goes with -c or --resume ID, which name the conversation to copy."))
    can_ask = not never_ask and os.isatty(0) and os.isatty(2)
    settings, pictures = _settle(load, can_ask), []
    if images:
        from handrail.conversation.attachments import load_images

        pictures = load_images(images)
    if can_ask and os.isatty(1) and not (words or as_json or output):
        gc.disable()  # what is imported lives for good, and searching it for garbage would delay the prompt
        from handrail.shells.terminal.chat import converse

        gc.freeze()
        gc.enable()
        asyncio.run(converse(settings, resume, fork, pictures))
        return 0
    from handrail.shells.oneshot.main import Task, main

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
