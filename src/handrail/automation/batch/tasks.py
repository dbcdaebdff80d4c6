"""The task list: JSON Lines, in handrail's field names or SWE-bench's."""

import re
from pathlib import Path
from typing import Annotated

import msgspec

from handrail.core.decoding import decode_lines
from handrail.core.errors import SettingsError
from handrail.core.language import tr
from handrail.core.problems import worded
from handrail.settings.table import MOST_ATTEMPTS
from handrail.text.conversation import encoding_guessed
from handrail.text.printing import say

MAX_BYTES = 1_000_000_000
SWE_BENCH = {"instance_id": "id", "problem_statement": "task", "base_commit": "ref"}


class Task(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    id: str
    repo: str
    task: str
    ref: str = ""
    setup: str = ""
    check: str | list[str] = ""
    attempts: Annotated[int, msgspec.Meta(gt=0, le=MOST_ATTEMPTS)] | None = None
    grade: str = ""
    """Run afterwards and never shown to the model, where `check` sends failures back to it."""

    @property
    def is_local(self) -> bool:
        return self.repo.startswith("/")


def read_tasks(path: Path) -> list[Task]:
    """Read the list, or raise an error that names each malformed line."""
    if path.stat().st_size > MAX_BYTES:
        raise SettingsError(tr("{path} is over 1 GB. Split it.", path=path))
    text, encoding, is_guess = decode_lines(path.read_bytes())
    if is_guess:
        say(encoding_guessed(str(path), encoding))
    tasks: dict[str, Task] = {}
    problems = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.strip():
            continue
        try:
            task = _task(line.strip(), path.parent)
            if task.id.lower() in tasks:
                raise ValueError(tr("the id {id} is used twice", id=task.id))
            tasks[task.id.lower()] = task
        except (ValueError, OSError, msgspec.DecodeError) as error:
            problems.append(
                tr("{path}, line {number}: {error}", path=path, number=number, error=worded(error))
            )
    if problems or not tasks:
        raise SettingsError("\n".join(problems[:20]) or tr("{path} holds no tasks.", path=path))
    return list(tasks.values())


def _task(line: str, folder: Path) -> Task:
    given = {name.strip().lower(): value for name, value in msgspec.json.decode(line, type=dict).items()}
    fields = {SWE_BENCH.get(name, name): value for name, value in given.items() if value is not None}
    if "instance_id" in given:  # its other fields hold the answer
        fields = {name: value for name, value in fields.items() if name in Task.__struct_fields__}
    for name in fields.keys() & {"id", "repo", "ref"}:
        fields[name] = str(fields[name]).strip()
    task = msgspec.convert(fields, Task)
    if not re.fullmatch(r"\w[\w .+-]{0,79}", task.id):
        raise ValueError(
            tr("the id {id!r} must be up to 80 letters, digits, dots or dashes, to name files", id=task.id)
        )
    if not task.task.strip() or not task.repo:
        raise ValueError(tr("task and repo cannot be empty"))
    return msgspec.structs.replace(task, repo=_located(task.repo, folder, "instance_id" in given))


def _located(repo: str, folder: Path, is_swe_bench: bool) -> str:
    if re.match(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:", repo):
        return repo
    if (path := folder / Path(repo).expanduser()).is_dir():
        return str(path.resolve())
    if is_swe_bench and re.fullmatch(r"[\w.-]+/[\w.-]+", repo):
        return f"https://github.com/{repo}.git"
    raise ValueError(tr("the repo {repo} is neither a folder nor a git URL", repo=repo))
