"""A flag for each row of the settings table."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.settings.load import Load
from handrail.settings.values import Setting, table


def _option(setting: Setting, hidden: bool) -> click.Option:
    shared: dict[str, Any] = {"help": setting.help, "hidden": hidden, "default": None}
    if setting.plain_type is bool:
        return click.Option([f"{setting.flags[0]}/--no-{setting.flags[0][2:]}", setting.name], **shared)
    metavar = setting.metavar or "|".join(setting.choices) or setting.name.split("_")[-1].upper()
    return click.Option([*setting.flags, setting.name], multiple=setting.is_list, metavar=metavar, **shared)


@functools.cache
def setting_options(hidden: bool) -> list[click.Parameter]:
    folder, file = click.Path(file_okay=False, path_type=Path), click.Path(dir_okay=False, path_type=Path)
    return [
        click.Option(
            ["-C", "workdir"], type=folder, metavar="DIR", help="The workspace, if not this folder."
        ),
        click.Option(["--config"], type=file, help="A TOML or JSON file of settings.", hidden=hidden),
        click.Option(
            ["--trust"], is_flag=True, help="Accept the project's own settings this once.", hidden=hidden
        ),
        *(_option(setting, hidden) for setting in table().values() if setting.flags),
    ]


def with_settings(
    group: click.Group, *, shows_flags: bool = False, **attributes: Any
) -> Callable[[Callable[..., int | None]], None]:
    """Make a command of a function that takes a `Load` first, and returns its exit code."""

    def register(function: Callable[..., int | None]) -> None:
        options = setting_options(hidden=not shows_flags)

        @functools.wraps(function)
        def callback(**given: Any) -> None:
            if given["worktree"] == "":  # as from an unset variable, and the project itself is not meant
                raise SettingsError(tr("--worktree needs a name."))
            load = Load({str(option.name): given.pop(str(option.name)) for option in options})
            try:
                raise click.exceptions.Exit(function(load, **given) or 0)
            except KeyboardInterrupt:
                raise click.exceptions.Exit(130) from None

        group.command(**attributes)(callback).params.extend(options)

    return register
