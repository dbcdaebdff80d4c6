"""Masking, in what commands print, the lines that git holds of files that a deny rule names.

A sandbox cannot keep one blob from git, since a pack holds it among all the others.
"""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from handrail.core.redaction import mask
from handrail.safety.finder import stamp
from handrail.safety.places import is_secret, real
from handrail.safety.rules import Rules
from handrail.safety.user_repo import no_filters, user_repo
from handrail.settings.path_rules import binding_rules
from handrail.settings.table import Settings

MOST_COMMITS = 5000
MOST_BYTES = 20_000_000
BATCH_BYTES = 20_000_000
SHORTEST = 4
MASK = mask("denied-file").encode()
COLOUR = re.compile(rb"\x1b\[[\d;]*m")
BEFORE_A_LINE = re.compile(rb"^\s*|[-+:)@|\t]\s*")
"""How what git, grep and `cat -n` put before a file's line ends."""
PLAIN_WORD = re.compile(rb"""["']?([A-Za-z]{1,7}|\d{1,7})["',;:]*""")
"""Any program prints lines such as `true`, `PASS` and `8080`."""
CHANGE = re.compile(rb":\d+ \d+ (\w+) (\w+) \w+\0([^\0]*)\0")
STAGED = re.compile(rb"\d+ (\w+) \d\t([^\0]*)\0")
ALL_NAMES = ("-z", "--full-name", "--", ":/")


class CommittedLines:
    """The lines of denied files in the repository at `checkout`. Only what has changed is searched again."""

    def __init__(self, settings: Settings, checkout: Path) -> None:
        self._settings = settings
        self._checkout = checkout
        self._lock = threading.Lock()
        self._texts: list[str] = []
        self._rules = Rules((), settings)
        self._tips: list[bytes] = []
        self._blobs: set[bytes] = set()
        self._lines: set[bytes] = set()
        self._endings: set[bytes] = set()
        """How the lines end: a quick test that nearly all other lines fail."""
        self._longest = 0
        self._stamps: dict[bytes, int | None] = {}
        """Of the uncommitted files whose lines have been left out."""

    def refresh(self) -> None:
        """Learn of new commits, staged files and exemptions. It blocks."""
        with self._lock:
            if (texts := binding_rules(self._settings)) != self._texts:
                self._texts, self._rules = texts, Rules(texts, self._settings)
                self._tips, self._blobs, self._lines = [], set(), set()
            if not (specs := self._pathspecs()):
                return
            versions = [(blob, name) for blob, name in self._versions(specs) if blob not in self._blobs]
            denied = set(filter(self._is_denied, {name for _, name in versions}))
            blobs = {blob for blob, name in versions if name in denied}
            self._blobs |= blobs
            if lines := self._lines_of(blobs) - self._lines:
                self._lines = self._lines | self._without_readable(lines)
                self._endings = {line[-SHORTEST:] for line in self._lines}
                self._stamps = {}
            if self._lines:
                self._lines = self._lines.difference(self._uncommitted_lines())

    def masked(self, command: str, output: bytes) -> bytes:
        """The command's `output`, which must start at the start of a line."""
        if not self._lines:
            return output
        calls_git = bool(re.search(r"\bgit\b", command))
        return b"\n".join(self._masked_line(line, calls_git) for line in COLOUR.sub(b"", output).split(b"\n"))

    def _masked_line(self, line: bytes, calls_git: bool) -> bytes:
        text = line.rstrip()
        if text[-SHORTEST:] in self._endings:
            for before in BEFORE_A_LINE.finditer(text):
                is_held = len(text) - before.end() <= self._longest and text[before.end() :] in self._lines
                if is_held and (calls_git or not PLAIN_WORD.fullmatch(text, before.end())):
                    return text[: before.end()] + MASK
        return line

    def _pathspecs(self) -> list[str]:
        """For git, at least all that the rules name."""
        top, specs = f"{self._rules.in_project(self._checkout)}/", []
        for pattern in self._rules.path_patterns("read"):
            inner = pattern.removeprefix(top) if pattern.startswith(top) else f"**/{Path(pattern).name}"
            specs += [f":(top,glob){inner}", f":(top,glob){inner}/**"]
            if "[" in inner:  # rules also read brackets as themselves
                specs += [spec.replace("[", "[[]") for spec in specs[-2:]]
        return specs

    def _is_denied(self, name: bytes) -> bool:
        return bool(self._rules.match_path("read", self._checkout / os.fsdecode(name)))

    def _versions(self, specs: Sequence[str]) -> Iterator[tuple[bytes, bytes]]:
        """Each blob with its name: those in the index, and those that new commits added or replaced."""
        yield from STAGED.findall(self._git("ls-files", "--stage", "-z", "--full-name", "--", *specs))
        tips = self._git("rev-list", "--no-walk", "--all").split()
        if tips == self._tips:
            return
        known, self._tips = [b"^" + tip for tip in self._tips], tips
        newest = ("--ignore-missing", "--all", "--reflog", f"--max-count={MOST_COMMITS}", "--stdin")
        commits = self._git("rev-list", *newest, given=known).split()
        options = ("--stdin", "-r", "-m", "--root", "-z", "--no-commit-id")
        for old, new, name in CHANGE.findall(self._git("diff-tree", *options, "--", *specs, given=commits)):
            yield from ((old, name), (new, name))

    def _lines_of(self, blobs: set[bytes]) -> set[bytes]:
        """The smallest come first, so that a lock file cannot crowd out a key."""
        chosen, room = [], MOST_BYTES
        for size, blob in sorted(self._sizes(blobs)):
            if (room := room - size) >= 0:
                chosen.append(blob)
        lines = set(filter(_is_telling, self._read(chosen)))
        self._longest = max([self._longest, *map(len, lines)])
        return lines

    def _without_readable(self, lines: set[bytes]) -> set[bytes]:
        """Leave out what other tracked files hold too, such as `import os`."""
        staged = STAGED.findall(self._git("ls-files", "--stage", *ALL_NAMES))
        batch, room = [], BATCH_BYTES
        for size, blob in self._sizes({blob for blob, _ in staged} - self._blobs):
            if size < BATCH_BYTES:
                batch.append(blob)
                room -= size
            if room < 0:
                lines.difference_update(self._read(batch))
                batch, room = [], BATCH_BYTES
        return lines.difference(self._read(batch))

    def _uncommitted_lines(self) -> Iterator[bytes]:
        """Those of the new and changed files that may be read, but for a copy of a denied file."""
        listing = ("ls-files", "--modified", "--others", "--exclude-standard", *ALL_NAMES)
        room = MOST_BYTES
        for name in filter(None, self._git(*no_filters(self._settings), *listing).split(b"\0")):
            path = self._checkout / os.fsdecode(name)
            if (changed := stamp(path)) and changed == self._stamps.get(name):
                continue
            self._stamps[name] = changed
            if self._is_denied(name) or is_secret(path) or real(path) != path:
                continue
            with suppress(OSError):
                if path.is_file() and (size := path.stat().st_size) <= room:
                    room -= size
                    lines = set(filter(_is_telling, map(bytes.strip, path.read_bytes().split(b"\n"))))
                    if len(shared := lines & self._lines) <= len(lines) / 2:
                        yield from shared

    def _sizes(self, blobs: set[bytes]) -> list[tuple[int, bytes]]:
        if not blobs:
            return []
        listing = self._git("cat-file", "--batch-check", given=list(blobs))
        return [(int(size), blob) for blob, size in re.findall(rb"(\w+) blob (\d+)", listing)]

    def _read(self, blobs: Sequence[bytes]) -> Iterator[bytes]:
        content = self._git("cat-file", "--batch=", given=blobs) if blobs else b""
        return map(bytes.strip, content.split(b"\n"))

    def _git(self, *arguments: str, given: Sequence[bytes] = ()) -> bytes:
        return user_repo(self._settings, *arguments, given=b"".join(line + b"\n" for line in given))


def _is_telling(line: bytes) -> bool:
    return len(line) >= SHORTEST and bool(re.search(rb"[\w\x80-\xff]", line))
