"""The commands that start the web page, an editor's server, the bot or a batch."""

import asyncio
from pathlib import Path
from typing import Any

import click

from handrail.core.errors import SettingsError, require_extra
from handrail.core.language import tr
from handrail.settings.load import Load
from handrail.shells.cli.commands import EXISTING_FILE, handrail
from handrail.shells.cli.options import with_settings

SUBJECTS = {"issue": "N", "explain": "LOG"}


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
@click.option("--login", is_flag=True, help="Choose a model and give its key, as an editor's sign-in does.")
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
