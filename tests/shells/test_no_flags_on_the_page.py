"""A page cannot take a flag, so no sentence that can reach it may name one."""

import ast
import re
from pathlib import Path

import pytest

import handrail
from handrail.conversation.commands import COMMANDS
from handrail.conversation.commands.settings import SETTABLE
from handrail.conversation.remedies import command_for
from handrail.core.advice import Remedy
from handrail.text.remedies import LABELS, OPEN_LABELS

SOURCE = Path(handrail.__file__).parent
FLAG = re.compile(r"(?<![\w-])(--[a-z][a-z-]+|-[a-z]\b)|\bexport [A-Z{]")
NEVER_ON_THE_PAGE = (
    *("automation/", "doctor.py", "settings/table.py", "shells/cli/", "shells/editor/", "shells/oneshot/"),
    *("shells/terminal/", "shells/tty/", "shells/web/server.py"),
)
EXCUSED = {
    # They end a run before there is a page.
    "{names} changed since you trusted it",
    "No model is set.",
    # They are part of a command's output, as the model read it.
    "Only the user can let programs pass it",
    "[Stopped after {seconds:g} s",
    # It is git's.
    "{reason}; a remote's address has changed",
    # Only a terminal shows them. The page has its own words.
    "not checked (",
    "The job that was still running",
    "The server at {urls} was stopped",
    "{why} `{command} --force`",
    "Add --chat",
    "For the worktrees of a deleted project",
    # They are about a slash command, which the page takes too.
    "/{direction} takes only --force",
    "/receipt takes only --since",
    "There are no worktrees. /worktree",
    # A key goes through no page and no journal, so nothing but its variable can be named.
    "No key was sent",
    "The provider {name} needs a key",
    "{name} needs a key",
}


def flagged(path):
    """The marked sentences that name a flag, other than as the `how` of an `Advice`."""
    tree, kept_apart = ast.parse(path.read_text()), set()
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("Advice"), [_, how, *_]) | ast.Assign([ast.Name("how")], how):
                kept_apart |= set(ast.walk(how))
            case ast.Call(ast.Name("tr" | "tr_both" | "tr_later" | "tr_n"), [ast.Constant(text), *_]):
                if FLAG.search(text) and node not in kept_apart:
                    yield text


def test_a_flag_is_named_only_in_the_part_of_an_advice_that_the_page_leaves_out():
    paths = (
        path
        for path in SOURCE.rglob("*.py")
        if not str(path.relative_to(SOURCE)).startswith(NEVER_ON_THE_PAGE)
    )
    texts = {text for path in paths for text in flagged(path)}

    assert {text for text in texts if not text.startswith(tuple(EXCUSED))} == set()
    assert {start for start in EXCUSED if not any(text.startswith(start) for text in texts)} == set()


def test_a_flag_in_a_cause_is_caught(tmp_path):
    (path := tmp_path / "a.py").write_text('Advice(tr("Too slow (--fast)."), tr("Use --fast."))')

    assert list(flagged(path)) == ["Too slow (--fast)."]


@pytest.mark.parametrize("setting", sorted({*LABELS, *OPEN_LABELS}))
def test_each_button_has_a_command_that_does_it(setting):
    name, *words = command_for(Remedy(setting)).split()

    assert name[1:] in [command.name for command in COMMANDS]
    assert name != "/set" or words[0] in SETTABLE


def test_each_remedy_has_a_button():
    named = {
        name for path in SOURCE.rglob("*.py") for name in re.findall(r'Remedy\("(\w+)"', path.read_text())
    }

    assert named and named <= {*LABELS, *OPEN_LABELS}
