"""Bring the Chinese catalog in line with the source, and list what is left to translate.

With --check it changes nothing. Either way it exits with 1 while anything is wrong.
"""

import ast
import functools
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from handrail.core.language import LOCALE, read_po

SOURCE = LOCALE.parent
CATALOG = LOCALE / "zh_CN"
HEADER = r"""msgid ""
msgstr ""
"Language: zh_CN\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=1; plural=0;\n"
"""
MARKERS = {"tr": 1, "tr_n": 2, "tr_both": 1, "tr_later": 1, "about": 1}
"""Each function that marks a message, and how many of its first arguments are the message."""
JS_STRING = r'"(?:[^"\\\n]|\\.)*"'
JS_CALL = re.compile(rf"\b(?:tr|tr_later)\(\s*({JS_STRING})|\btr_n\(\s*({JS_STRING}),\s*({JS_STRING})")
PLACEHOLDER = re.compile(r"\{\w*(?:![rsa])?(?::[^{}]*)?\}")

SHOWING = {
    *("Notice", "Question", "Concern", "Finding", "Line", "Menu", "Option", "Command", "Retrying"),
    *("say", "answer", "show", "print", "echo", "confirm", "prompt", "styled"),
}
"""The calls whose words a user reads, as they do an error's. In `text/`, all words are taken to be for the user."""
TELLING = {"ToolError", "Denied", "Output", "UserMessage", "Concern", "Decision", "TurnStopped", "ModelError"}
"""The calls whose words the model or a program reads."""
EXEMPT = "# untranslated"
PROSE = re.compile(r"(?<![-/\w])(?!bold |dim )[A-Za-z][a-z']*[,:]? [a-z]{2,}\b|^[A-Z][a-z]+[.?]$")


class Message(NamedTuple):
    path: Path
    text: str
    plural: str = ""

    @property
    def area(self) -> str:
        """The .po file that it is first put in: its package's, or its shell's."""
        parts = self.path.relative_to(SOURCE).with_suffix("").parts
        return parts[1] if parts[0] == "shells" else parts[0]


def name_of(node: ast.AST) -> str:
    """The function that the node calls, if it is a call."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return ""


@functools.cache
def errors() -> set[str]:
    """`HandrailError` and all its subclasses."""
    source = "".join(path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py"))
    bases, found = dict(re.findall(r"(?m)^class (\w+)\((\w+)\)", source)), {"HandrailError"}
    while more := {name for name, base in bases.items() if base in found} - found:
        found |= more
    return found


def is_failed_output(node: ast.Call) -> bool:
    return name_of(node) == "Output" and any(keyword.arg == "ok" for keyword in node.keywords)


def unmarked(node: ast.AST, lines: list[str], is_shown: bool) -> Iterator[ast.Constant]:
    """English that reaches a user with no mark. A statement with `EXEMPT` in its first line is passed over."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Expr(ast.Constant()):
            return
        case ast.stmt() if EXEMPT in lines[node.lineno - 1]:
            return
        case ast.Constant(str(text)) if is_shown and PROSE.search(text) and not text.startswith("["):
            yield node
        case ast.Call():
            name = name_of(node)
            is_shown = is_shown or name in SHOWING or name in errors() or is_failed_output(node)
            children = [each for each in children if each not in node.args[: MARKERS.get(name, 0)]]
        case ast.keyword("help"):
            return
    for child in children:
        yield from unmarked(child, lines, is_shown)


def unmarked_behind_names(tree: ast.Module, lines: list[str]) -> Iterator[ast.Constant]:
    """English that reaches an error through a variable or a constant of the same file."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    for function in functions:
        nodes = list(ast.walk(function))
        raised = [each for node in nodes if name_of(node) in errors() for each in ast.walk(node)]
        names = {node.id for node in raised if isinstance(node, ast.Name)}
        for node in [*tree.body, *nodes] if names else ():
            match node:
                case ast.Assign([ast.Name(name)]) if name in names:
                    yield from unmarked(node, lines, is_shown=True)


def python_messages(path: Path, faults: list[str]) -> Iterator[Message]:
    source = path.read_text(encoding="utf-8")
    tree, lines, is_cli = ast.parse(source), source.split("\n"), path.parent.name == "cli"
    shown = unmarked(tree, lines, is_shown=path.parent.name == "text")
    for node in dict.fromkeys([*shown, *unmarked_behind_names(tree, lines)]):
        faults.append(f"{path}:{node.lineno}: mark {node.value!r}, or add `{EXEMPT}` and why")
    if not (is_cli or "language" in source or "about(" in source):
        return
    for node in ast.walk(tree):
        if name_of(node) in TELLING and any(name_of(each) in ("tr", "tr_n") for each in ast.walk(node)):
            faults.append(f"{path}:{node.lineno}: the model or a program reads this, so use tr_both")
        if is_cli and (text := click_help(node)):
            yield Message(path, text)
        if not (count := MARKERS.get(name_of(node))):
            continue
        place, words = f"{path}:{node.lineno}", node.args[:count]
        if any(isinstance(word, ast.JoinedStr | ast.BinOp | ast.IfExp) for word in words):
            faults.append(f"{place}: a message must be one plain string, with {{names}} for its values")
        elif all(isinstance(word, ast.Constant) for word in words):
            yield Message(path, *(word.value for word in words))
            given = {keyword.arg for keyword in node.keywords} | ({"n"} if count == 2 else set())
            wanted = set(re.findall(r"(?<!\{)\{(\w+)", words[-1].value))
            if name_of(node) not in ("tr_later", "about") and None not in given and wanted - given:
                faults.append(f"{place}: no value is given for {', '.join(sorted(wanted - given))}")


def click_help(node: ast.AST) -> str | None:
    """An option's help or a command's docstring, which need no mark."""
    match node:
        case ast.keyword("help", ast.Constant(text)):
            return text
        case ast.FunctionDef() if re.search(
            r"with_settings|\.(group|command)\(", ast.unparse(node.decorator_list)
        ):
            return ast.get_docstring(node)
    return None


def page_messages(path: Path) -> Iterator[Message]:
    for found in JS_CALL.findall(path.read_text(encoding="utf-8")):
        yield Message(path, *(json.loads(word) for word in found if word))


def marked(faults: list[str]) -> dict[str, Message]:
    found = [each for path in sorted(SOURCE.rglob("*.py")) for each in python_messages(path, faults)]
    for path in sorted([*SOURCE.rglob("*.js"), *SOURCE.rglob("*.html")]):
        found += page_messages(path)
    return {message.text: message for message in reversed(found)}


def placeholders(text: str) -> set[str]:
    """A translation may leave a value out with `{name:.0}`."""
    return set(PLACEHOLDER.findall(text.replace(":.0}", "}")))


def entry(message: Message, translation: str) -> str:
    text, plural, chinese = (json.dumps(each, ensure_ascii=False) for each in (*message[1:], translation))
    if message.plural:
        return f"\nmsgid {text}\nmsgid_plural {plural}\nmsgstr[0] {chinese}\n"
    return f"\nmsgid {text}\nmsgstr {chinese}\n"


def survey() -> tuple[dict[Path, str], list[str]]:
    """What each .po file should hold, and all that is wrong."""
    faults: list[str] = []
    messages = marked(faults)
    files = dict.fromkeys(sorted(CATALOG.glob("*.po")), HEADER)
    known = {text: (path, chinese) for path in files for text, chinese in read_po(path).items()}
    for text, message in sorted(messages.items()):
        path, chinese = known.get(text, (CATALOG / f"{message.area}.po", ""))
        files[path] = files.get(path, HEADER) + entry(message, chinese)
        if not chinese:
            faults.append(f"{path}: no translation of {text!r}")
        elif placeholders(chinese) != placeholders(message.plural or text):
            faults.append(f"{path}: the placeholders differ in the translation of {text!r}")
    faults += [f"{path}: nothing uses {text!r}" for text, (path, _) in known.items() if text not in messages]
    return files, faults


def main() -> int:
    files, faults = survey()
    if "--check" not in sys.argv:
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
        _, faults = survey()
    for fault in faults:
        print(fault.removeprefix(f"{Path.cwd()}/"))
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
