"""Random trees, destructive commands, hand edits, undo and redo. UNDO_SEEDS=2000 makes it a long run."""

import contextlib
import functools
import itertools
import os
import random
import shutil
import subprocess

import pytest

from handrail import HandrailError
from handrail.workspace.checkpoints.history import Checkpoints
from support.fakes import calls, run_turn, says
from support.project import needs
from support.trees import meanwhile, tree

NAMES = [
    *("a.txt", "b.py", "-dash", ".env", "中文 名.md", "app.db"),
    *("sub/c.txt", "sub/deep/d", "data/rows.csv", "data/out/e", "out/f", "env/g", "nested/h.txt"),
]
ENDINGS = [b"\n", b"\r\n", "中文".encode("gbk"), b"\0\1\2", b"$Id$\n", b"x" * 30_000]
GIT = "git -c user.name=t -c user.email=t@example.invalid"
COMMANDS = [
    *("echo {n} >> {a}", "echo {n} > {a}", ": > {a}", "rm -f {a}", "sed -i s/1/{n}/ {a}", "cp {a} {b}"),
    *("chmod 600 {a}", "chmod +x {a}", "chmod 700 {d}", "mv {a} {b}", "mv {d} moved{n}", "gzip {a}"),
    *("rm -rf {d}", "rm -rf {d}; echo {n} > {d}", "rm -f {a}; mkdir -p {a}; echo {n} > {a}/f", "rmdir empty"),
    *("ln -sf nowhere {a}", "rm -rf {d}; ln -s sub {d}", "mkdir -p new{n}/empty", "echo '*' > .gitignore"),
    *("touch {d}/pyvenv.cfg; rm -f {a}", "mv {d} x{n}; rm -rf x{n}", "seq {n} 9000 > {a}"),
    "find . -type f -size -2 -delete",
    "python3 -Sc \"import shutil; shutil.rmtree('.git', True); shutil.rmtree('data', True)\"",
    "sh -c 'rm -rf \"$0\"; git init -q' .git",
    f"{GIT} add -A && {GIT} commit -qm more",
    f"{GIT} clean -qfdx",
    f"{GIT} stash -qu",
    f"{GIT} stash clear",
    f"{GIT} branch -D spare; {GIT} reflog expire --expire=now --all; {GIT} gc -q --prune=now",
]


class Trial:
    """`owed` lists each state of a path that was overwritten or removed, with the checkpoint that must hold it."""

    def __init__(self, project, talk, seed):
        self.project, self.chance = project, random.Random(seed)
        self.numbers = itertools.count(1)
        self.options = {}
        if seed % 4 == 0 and needs("bwrap"):
            self.options = {"mode": "auto", "checkpoint_limit": self.chance.choice([60_000, 100_000])}
        self.checkpoints = Checkpoints(project.settings(**self.options))
        self.owed = []
        self.talk = functools.cache(lambda: talk(**self.options))

    def furnish(self):
        project, chance = self.project, self.chance
        for name in chance.sample(NAMES, chance.randint(5, len(NAMES))):
            project.write(name, self.content()).chmod(chance.choice([0o644, 0o600, 0o755]))
        (project.dir / "empty").mkdir()
        (project.dir / "link").symlink_to("a.txt")
        project.write(".gitignore", ".env\n*.db\ndata/\nout/\nenv/\n")
        project.write(".gitattributes", "*.txt text eol=lf ident\n")
        if chance.random() < 0.7:
            project.commit()
            project.git("branch", "spare")
            project.write(".gitattributes", "stashed")
            project.git("stash", "-q")
        if chance.random() < 0.3 and (project.dir / "nested").exists():
            project.commit(cwd=project.dir / "nested")

    def content(self):
        return b"1 version %d" % next(self.numbers) + self.chance.choice(ENDINGS)

    def call(self):
        pick = self.chance.choice
        if self.chance.random() < 0.15:
            return calls("edit", path=pick(NAMES), old_string="version", new_string="edition")
        if self.chance.random() < 0.1:
            return calls(
                "write", path=f"{pick(['sub', 'data', 'fresh'])}/{next(self.numbers)}", content="new"
            )
        names = {
            "a": f"'./{pick(NAMES)}'",
            "b": f"'./{pick(NAMES)}'",
            "d": pick(["sub", "data", "out", "nested"]),
        }
        return calls("bash", command=pick(COMMANDS).format(n=next(self.numbers), **names))

    def edit_by_hand(self):
        with contextlib.suppress(OSError):
            self.project.write(self.chance.choice(NAMES), self.content())

    def commits(self):
        """What the branches and stashes point to, if the repository is sound."""
        command = "git fsck --connectivity-only >&2 && git rev-parse --branches && git stash list --format=%H"
        env = self.project.env | {"GIT_DIR": ".git"}
        done = subprocess.run(
            command, shell=True, cwd=self.project.dir, env=env, capture_output=True, text=True
        )
        return done.stdout.split()

    def owe(self, before, checkpoint):
        after = tree(self.project.dir)
        files = {
            path: state for path, state in before.items() if isinstance(state, str) or state[1] is not None
        }
        self.owed += [(checkpoint, path, state) for path, state in files.items() if after.get(path) != state]

    async def turn(self):
        project, steps = self.project, [self.call() for _ in range(self.chance.randint(1, 4))]
        before, commits, mine = tree(project.dir), self.commits(), {}
        earlier = {each.id for each in self.checkpoints.all()}
        if self.chance.random() < 0.3:
            mine = {f"mine{next(self.numbers)}": self.content()}
            steps.append(meanwhile(lambda: project.write(*next(iter(mine.items()))), says("done")))
        self.talk().llm.steps = iter(steps)
        result = (await run_turn(self.talk()))[-1]
        new = [each.id for each in self.checkpoints.all() if each.id not in earlier]
        self.owe(before, new[0] if new else "none")
        if new and self.chance.random() < 0.6:
            after = tree(project.dir)
            undone = self.move("undo")
            assert not undone.left
            now = tree(project.dir)
            assert {path: now[path][1] for path in mine} == mine
            assert {path: now.get(path) for path in before} == before
            for commit in commits:
                project.git("--git-dir=.git", "cat-file", "-e", f"{commit}^{{tree}}")
            if not result.remainders:
                assert now.keys() == before.keys() | mine.keys()
                assert self.commits() == commits or not commits
            if self.chance.random() < 0.5:
                assert not self.move("redo").left
                assert tree(project.dir) == after

    def move(self, direction, force=False):
        before = tree(self.project.dir)
        event = getattr(self.checkpoints, direction)(force=force)
        self.owe(before, event.replaced)
        return event

    def collect(self):
        """Have back, by the user's own means, everything that is owed."""
        shutil.rmtree(self.project.dir / ".git", ignore_errors=True)
        for checkpoint, path, state in self.owed:
            subprocess.run(["rm", "-rf", "--", path.partition("/")[0]], cwd=self.project.dir, check=True)
            self.checkpoints.restore(checkpoint, [path])
            assert tree(self.project.dir)[path] == state


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNDO_SEEDS", 16))))
async def test_nothing_that_existed_is_ever_beyond_recovery(project, talk, seed):
    trial = Trial(project, talk, seed)
    trial.furnish()

    await trial.turn()
    for _ in range(5):
        action = trial.chance.choice(["turn", "turn", "hand", "hand", "undo", "undo", "redo"])
        if action == "turn":
            await trial.turn()
        elif action == "hand":
            trial.edit_by_hand()
        else:
            try:
                trial.move(action, force=trial.chance.random() < 0.4)
            except HandrailError as error:
                assert f"nothing to {action}" in str(error)

    trial.collect()
