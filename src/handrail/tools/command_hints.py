"""Remarks on a command that did not do what the model will think it did."""

import asyncio
import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from handrail.core.access import Bash
from handrail.core.hooks import Hook
from handrail.core.language import tr_both, tr_later
from handrail.core.messages import ToolResult
from handrail.core.tools import Invocation
from handrail.workspace.paths import Paths, squeezed

SHELL_STATE = r"\s*(cd|pushd|export|source|\.|unset|alias|(conda|mamba) activate|nvm use)(\s[^|<>]*)?"
WILL_NOT_LAST = tr_later(
    "[That will not last: each command starts in a fresh shell. Give workdir, or put it before the command that "
    "needs it, with &&.]"
)
MAX_FOLDERS = 10
MAX_NAMES = 5000


class CommandHints(Hook):
    def __init__(self, paths: Paths, hides_name: Callable[[Path], bool]) -> None:
        self._paths = paths
        self._hides_name = hides_name

    async def after_call(self, invocation: Invocation, result: ToolResult) -> ToolResult:
        bash = next((access for access in invocation.access if isinstance(access, Bash)), None)
        if bash is None or result.exit_code is None:
            return result
        hints = []
        statements = [each for each in re.split(r"&&|[;\n]", bash.command) if each.strip()]
        if statements and all(re.fullmatch(SHELL_STATE, each) for each in statements):
            hints.append(tr_both(WILL_NOT_LAST))
        if result.exit_code or "No such file" in result.output:
            files = await asyncio.to_thread(lambda: list(self._misspelled(bash)))
            hints += [
                tr_both("[The real name is {name}.]", name=_spelled_out(self._paths.shown(file)))
                for file in files[:3]
            ]
        return replace(result, output="\n".join([result.output, *hints]))

    def _misspelled(self, bash: Bash) -> Iterator[Path]:
        """The files that the command names but for their spaces or quotes."""
        from handrail.safety.shell import parse

        words = [word for part in parse(bash.command).parts for word in part.words if "\0" not in word]
        folders = dict.fromkeys([bash.cwd, *((bash.cwd / word).parent for word in words)])
        text, exact = squeezed(bash.command.replace("\\", "")), "\n".join([bash.command, *words])
        for folder in list(folders)[:MAX_FOLDERS]:
            with contextlib.suppress(OSError):
                if not folder.resolve().is_relative_to(self._paths.root):
                    continue
                for name in os.listdir(folder)[:MAX_NAMES]:
                    is_odd = not name.isascii() or " " in name
                    is_meant = (
                        is_odd and name not in exact and len(squeezed(name)) > 1 and squeezed(name) in text
                    )
                    if is_meant and not self._hides_name(folder.resolve() / name):
                        yield folder / name


def _spelled_out(name: str) -> str:
    """The name, with a shell pattern for it if it holds a space that a model cannot tell from a plain one."""
    if name.isprintable():
        return name
    pattern = "".join(each if each.isprintable() else "*" for each in name)
    return tr_both("{name}, which a shell finds as {pattern}", name=name, pattern=pattern)
