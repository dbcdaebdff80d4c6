"""A shell command taken apart into the programs that it runs and the files that it redirects to."""

import functools
import os
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

UNKNOWN = "\0"
"""Stands in a word for what only running the command would tell."""
SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish"}
HARMLESS_TARGETS = {"/dev/null", "/dev/stdout", "/dev/stderr"}
MAX_DEPTH = 8

# Programs that run the rest of their words: the options that take a value, and operands of their own.
WRAPPERS = {
    "env": ("-u --unset -C --chdir", 0),
    "xargs": ("-I -n -P -L -d -E -s -a", 0),
    "sudo": ("-u -g -h -p", 0),
    "doas": ("-u", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "nice": ("-n", 0),
    "ionice": ("-c -n", 0),
    "stdbuf": ("-i -o -e", 0),
    "watch": ("-n", 0),
    "flock": ("-w", 1),
    **dict.fromkeys(("command", "builtin", "exec", "time", "nohup", "setsid", "busybox"), ("", 0)),
}


class Part(Struct, frozen=True):
    """One program with its words. A wrapper, such as `env`, is followed by a part for what it runs."""

    words: tuple[str, ...]
    folder: str = ""
    """Where the `cd`s before it lead."""
    variables: tuple[str, ...] = ()
    fed_by: frozenset[str] = frozenset()
    """The programs whose output it gets, by a pipe or a substitution."""
    wraps: bool = False

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0])

    @property
    def text(self) -> str:
        return " ".join([*self.variables, *self.words])


class Script(Struct):
    parts: list[Part] = []
    writes: list[str] = []
    reads: list[str] = []
    understood: bool = True
    sets_variables: bool = False


@functools.lru_cache(maxsize=16)
def parse(command: str) -> Script:
    reader = _Reader()
    try:
        reader.script_text(command, 0)
    except RecursionError:
        reader.script.understood = False
    return reader.script


@functools.cache
def _parser() -> "Parser":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def _text(node: "Node | None") -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


class _Reader:
    def __init__(self) -> None:
        self.script = Script()
        self._folder = ""
        self._left: list[str] = []
        """The folders that `cd` and `pushd` have left."""
        self._depth = 0
        self._known = {"HOME": "~", "PWD": ".", "TMPDIR": "/tmp"}

    def script_text(self, text: str, depth: int) -> None:
        root = _parser().parse(text.encode(errors="replace")).root_node
        # The parser takes an escaped line end for a space, where the shell joins the two words.
        if root.has_error or UNKNOWN in text or depth > MAX_DEPTH or re.search(r"\S\\\n\S", text):
            self.script.understood = False
        if depth <= MAX_DEPTH:
            outer, self._depth = (self._depth, self._folder), depth
            self._visit(root, frozenset())
            self._depth, self._folder = outer

    def _visit(self, node: "Node", fed_by: frozenset[str]) -> None:
        start, folder, moves = len(self.script.parts), self._folder, len(self._left)
        if node.type == "command":
            return self._command(node, fed_by)
        for child in node.named_children:
            self._visit(child, fed_by | self._programs_since(start) if node.type == "pipeline" else fed_by)
        if node.type in ("subshell", "command_substitution"):
            self._folder = folder
            del self._left[moves:]
        else:
            self._note(node)
        return None

    def _note(self, node: "Node") -> None:
        match node.type:
            case "file_redirect":
                self._redirect(node)
            case "variable_assignment":
                name, value = _text(node.child_by_field_name("name")), node.child_by_field_name("value")
                if _text(value).strip('"').startswith("$(mktemp"):
                    self._known[name] = "/tmp/made"
                else:
                    self._known[name] = self._word(value) if value else ""
                self.script.sets_variables |= not name.islower()
            case "for_statement":
                self.script.sets_variables |= not _text(node.child_by_field_name("variable")).islower()
            case "function_definition" | "declaration_command" | "unset_command" | "arithmetic_expansion":
                self.script.sets_variables = True
            case "heredoc_body" if "`" in _text(node) and node.parent:
                self.script.understood &= bool(re.match(r"""<<-?\s*['"\\]""", _text(node.parent)))
            case "expansion" if re.search(r"[`@=]|\$\(", _text(node)):
                self.script.understood = False

    def _redirect(self, node: "Node") -> None:
        operator = next((child.type for child in node.children if not child.is_named), "")
        targets = [self._word(child) for child in node.children_by_field_name("destination")]
        self.script.understood &= len(targets) <= 1  # the rest are really the command's words
        for target in targets[:1]:
            if target in HARMLESS_TARGETS or (operator in (">&", "<&") and re.fullmatch(r"\d+|-", target)):
                continue
            paths = self.script.writes if ">" in operator else self.script.reads
            paths.append(os.path.join(self._folder, target))

    def _command(self, node: "Node", fed_by: frozenset[str]) -> None:
        start = len(self.script.parts)
        variables = tuple(_text(child) for child in node.children if child.type == "variable_assignment")
        for child in node.named_children:
            for inner in child.named_children if child.type == "variable_assignment" else [child]:
                self._visit(inner, frozenset())
        named = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        if words := [self._word(child) for child in named]:
            self._add(words, variables, fed_by | self._programs_since(start))

    def _add(self, words: list[str], variables: tuple[str, ...], fed_by: frozenset[str]) -> None:
        program = os.path.basename(words[0])
        inner, more = _wrapped(program, words)
        source = _shell_source(program, words)
        wraps = bool(inner) or source is not None
        self.script.parts.append(Part(tuple(words), self._folder, variables, fed_by, wraps))
        self.script.understood &= UNKNOWN not in words[0]
        if inner:
            self._add(inner, variables + more, fed_by)
        elif source is not None:
            self.script_text(source, self._depth + 1)
        elif words in (["cd", "-"], ["popd"]):
            self._folder = self._left.pop() if len(self._left) == 1 else UNKNOWN
        elif program in ("cd", "pushd"):
            self._left.append(self._folder)
            self._folder = os.path.join(self._folder, words[-1] if len(words) > 1 else "~")
        elif program == "find":
            for executed in _executed_by_find(words):
                self._add(executed, variables, frozenset(["find"]))

    def _programs_since(self, start: int) -> frozenset[str]:
        return frozenset(part.program for part in self.script.parts[start:])

    def _word(self, node: "Node") -> str:
        text = _text(node)
        match node.type:
            case "word" | "number":
                return re.sub(r"\\(.)", r"\1", text)
            case "raw_string":
                return text[1:-1]
            case "string_content":
                return re.sub(r'\\([$`"\\])', r"\1", text)
            case "string":
                pieces = [self._word(child) for child in node.children[1:-1]]
                return ("\n" if "\n" in text else "").join(pieces)
            case "command_name" | "concatenation":
                has_braces = re.search(r"\{.*(,|\.\.).*\}", text)
                return UNKNOWN if has_braces else "".join(map(self._word, node.children))
            case "simple_expansion" | "expansion":
                value = self._known.get(text.strip("${}"), UNKNOWN)
                return UNKNOWN if re.search(r"\s", value) else value
        return text if not node.is_named else UNKNOWN


def _wrapped(program: str, words: list[str]) -> tuple[list[str], tuple[str, ...]]:
    """The words that a wrapper runs, and the variables that it sets."""
    if program not in WRAPPERS or (program == "command" and {"-v", "-V"} & set(words[1:2])):
        return [], ()
    valued, operands = WRAPPERS[program]
    rest, variables = words[1:], []
    while rest and (rest[0].startswith("-") or re.match(r"\w+=", rest[0])):
        option = rest.pop(0)
        if option in valued.split():
            del rest[:1]
        elif not option.startswith("-"):
            variables.append(option)
    rest = rest[operands:]
    if len(rest) == 1 and " " in rest[0]:  # as `watch` and `env -S` take it
        rest = ["sh", "-c", rest[0]]
    if program == "xargs" and rest:
        rest = [*rest, UNKNOWN]
    return rest, tuple(variables)


def _shell_source(program: str, words: list[str]) -> str | None:
    if program == "eval":
        return " ".join(words[1:])
    flags = (index for index, word in enumerate(words[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", word))
    return words[index + 1] if program in SHELLS and (index := next(flags, 0)) else None


def _executed_by_find(words: list[str]) -> Iterator[list[str]]:
    for start, word in enumerate(words):
        if word not in ("-exec", "-execdir", "-ok", "-okdir"):
            continue
        if executed := list(takewhile(lambda each: each not in (";", "+"), words[start + 1 :])):
            yield executed
