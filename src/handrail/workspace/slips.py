"""Slips by which a model would damage a file while believing that it had only changed it."""

import itertools
import json
import re
import warnings
from pathlib import Path

from handrail.core.errors import ToolError
from handrail.core.language import tr_both
from handrail.workspace.textfile import LINE_END, STRAY_BYTE

MAX_PARSED_CHARACTERS = 2_000_000
TABLES = {"", ".tsv", ".tab", ".txt", ".csv", ".dat", ".data", ".log", ".sql", ".out", ".conll", ".conllu"}
"""Files whose lines may really start with a number and a tab."""
# Left uncompiled, since many runs change no file.
_NUMBERED = r"(?m)^ *(\d{1,9})(?:\t|→)(.*?)\r?$"
_MARK = (
    r"\[\.\.\. line clipped, \d+ more bytes\]|\[… [\d,]+ (?:characters|bytes) left out"
    r"|\[Lines -?\d+ to -?\d+(?: of \d+)?\. For more, use offset=|(?m:^\[(?:Encoding: [\w-]+[,.]|The real name is ))"
)
_REMARK = (
    r"""#|//|/\*|\*|<!--|--|;|%|\{/\*|[(\[（…]|\.\.\.[ (]|\"\"\"|'{3}|(\w+( \w+){2,}\.*|[^\0-\x7f]{6,})$"""
)
"""A comment or a line of prose, as opposed to code such as `...rest,`."""
_ELIDED = r"^(#|//|/\*|<!--|--|;|\{/\*)[ (\[（]*(\.\.\.|…|。。。)"
_CODE = (
    r"(code|file|class(es)?|functions?|methods?|implementation|contents?|logic|tests|imports|lines|parts?|sections?"
    r"|module|component|script|document|config(uration)?|settings|routes|handlers|styles|fields|properties|body)"
)
_REST = (
    rf"(keep |all |the |your )*((rest|remainder)( of( \w+){{1,3}})?|everything else( \w+)?"
    rf"|(remaining|other|existing|previous|original|unchanged)( \w+){{0,2}} {_CODE})"
)
_KEPT = (
    r"((is|are|remains?|stays?|goes|go|left|kept|exactly) )*(unchanged|(the )?same( as (before|above))?"
    r"|omitted|truncated|untouched|as (before|is|it was|they were))"
)
_CHINESE_CODE = "(代码|程式碼|方法|函数|函式|内容|內容|部分|逻辑|配置|字段|实现|测试|路由|导入|样式|属性|类)"
_CHINESE_KEPT = "(均|都|已|保持)*(不[变變动]|省?略|同上|原样|无需修改|[与和同].{1,4}(相同|一样|一致))"
_PLACEHOLDER = (
    rf"{_REST} ((goes )?here|remains?|{_KEPT}( \w+){{0,3}})|(?!(all )?other|original){_REST}"
    rf"|(({_CODE}|\w+ (to|through) \w+) )?{_KEPT}"
    rf"|(\w+ ){{0,4}}(omitted|truncated|skipped) for brevity|no (other )?changes (below|above|to the rest.*)"
    rf"|(其[余餘他它]|剩[余下]|原[有来]|现有|以[上下]|[前后]面|中间)的?((.{{0,12}}{_CHINESE_CODE} ?)?{_CHINESE_KEPT}|代码)"
    rf"|({_CHINESE_CODE}|\w+ 到 \w+ )?{_CHINESE_KEPT}|此处省略.*|省略[^号]*{_CHINESE_CODE}"
)
"""All the words of a line or a clause. A comment that only holds such words among others is about the program."""
_SURELY = r"(?i)\brest of|existing code|unchanged|其余|不变"
"""Enough even where the file has grown."""


def refuse_slips(path: Path, before: str, after: str, written: str) -> None:
    """Raise `ToolError` if `written`, the model's part of `after`, is not what it means the file to hold."""
    for mark in re.findall(_MARK, written):
        if mark not in before:
            raise ToolError(
                tr_both(
                    "Not changed: the new text holds `{mark}`, which is a tool's remark and not the file's "
                    "text. Use edit on just the part that changes.",
                    mark=mark,
                )
            )
    if "\ufffd" in written and STRAY_BYTE.search(before):
        raise ToolError(
            tr_both(
                "Not changed: {mark} only stands for a stray byte. Use edit on the text around it.",
                mark="\ufffd",
            )
        )
    if _has_line_numbers(path, before, written):
        raise ToolError(
            tr_both("Not changed: the new text holds the line numbers that read adds. Leave them out.")
        )
    if placeholder := _placeholder(before, after, written):
        raise ToolError(
            tr_both(
                "Not changed: `{placeholder}` would take the place of real code. Use edit on just the "
                "parts that change, or give the code in full. If the comment is meant, add it in an edit "
                "of its own.",
                placeholder=placeholder,
            )
        )


def escaped_line_ends(path: Path, text: str) -> bool:
    """Whether the text is one line that was meant to be many."""
    is_one_line = not LINE_END.search(text.rstrip("\r\n"))
    return is_one_line and text.count("\\n") >= 2 and not path.suffix.lower().startswith((".json", ".ndjson"))


def _has_line_numbers(path: Path, before: str, written: str) -> bool:
    numbered = [(int(number), rest) for number, rest in re.findall(_NUMBERED, written)]
    if not numbered:
        return False
    old = LINE_END.split(before)
    copied = sum(0 < number <= len(old) and old[number - 1] == rest != "" for number, rest in numbered)
    if 2 * copied >= len(numbered):
        return True
    if re.search(_NUMBERED, before) or 2 * len(numbered) <= written.count("\n"):
        return False
    may_be_table = path.suffix.lower() in TABLES
    if not any(first + 1 == second for (first, _), (second, _) in itertools.pairwise(numbered)):
        return not may_be_table and numbered[0][0] <= len(old) and bool(before)
    # A file that had several lines and no columns does not turn into a table.
    return not may_be_table or (len(old) > 2 and "\t" not in before)


def _placeholder(before: str, after: str, written: str) -> str:
    old, new, given = (
        [line.strip() for line in text.splitlines() if line.strip()] for text in (before, after, written)
    )
    lost = len(set(old) - set(new))
    for line in given if lost else ():
        is_loss = len(new) < len(old) or (lost > 1 and re.search(_SURELY, line))
        if is_loss and len(line) < 160 and _stands_for_code(line) and after.count(line) > before.count(line):
            return line
    return ""


def _stands_for_code(line: str) -> bool:
    line = re.sub(r"^(pass|\.\.\.|\})\s+(?=#|//|/\*)", "", line)
    if re.match(_ELIDED, line):
        return True
    if not re.match(_REMARK, line):
        return False
    clauses = (" ".join(re.findall(r"\w+", each.lower())) for each in re.split(r"[(（,，]| - ", line))
    return bool(re.fullmatch(_PLACEHOLDER, next(filter(None, clauses), "")))


def new_syntax_error(path: Path, before: str | None, after: str) -> str:
    error = _syntax_error(path, after) if len(after) <= MAX_PARSED_CHARACTERS else ""
    return error if error and (before is None or not _syntax_error(path, before)) else ""


def _syntax_error(path: Path, text: str) -> str:
    import ast
    import tomllib

    allows_comments = re.match(r"(ts|js)config|\.eslintrc|devcontainer", path.name) or ".vscode" in path.parts
    try:
        match path.suffix.lower():
            case ".py" | ".pyi":
                with warnings.catch_warnings(action="ignore"):
                    ast.parse(text)
            case ".json" if not allows_comments:
                json.loads(text)
            case ".toml":
                tomllib.loads(text)
    except SyntaxError as error:
        return tr_both("{error}, at line {line}", error=error.msg, line=error.lineno)
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return ""
