"""The dialects in which models, trained on other agents, call tools. They are accepted and never advertised."""

import json
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from typing import Any

from msgspec import Struct

from handrail.core.messages import Arguments

Convert = Callable[[Any, Arguments], Arguments]
"""From a value, and the call's other arguments, to what they mean here."""


class Dialects(Struct, frozen=True):
    """How others call one tool. Names are parted by spaces; letter case, `_` and `-` do not count."""

    names: str = ""
    arguments: Mapping[str, str] = {}
    converted: Mapping[str, Convert] = {}
    ignored: str = ""


def _line_range(value: Any, _: Arguments) -> Arguments:
    first, last = map(int, re.findall(r"-?\d+", re.sub(r"(?<=\d)-", " ", str(value))))
    return {"offset": first} | _last_line(last, {"offset": first})


def _last_line(value: Any, others: Arguments) -> Arguments:
    return {"limit": int(value) - int(others.get("offset") or 1) + 1} if int(value) > 0 else {}


def _content(value: Any, others: Arguments) -> Arguments:
    """A file's text, from an object that a server parsed it into, or from a list of lines."""
    is_json = str(others.get("path")).lower().endswith((".json", ".ipynb"))
    if isinstance(value, list) and not is_json and all(isinstance(line, str) for line in value):
        return {"content": "".join(line.removesuffix("\n") + "\n" for line in value)}
    if isinstance(value, dict | list):
        return {"content": json.dumps(value, indent=2, ensure_ascii=False) + "\n"}
    return {"content": value}


def _command(value: Any, _: Arguments) -> Arguments:
    if isinstance(value, str) and re.match(r'\[\s*"[\w/.-]+"\s*,', value):
        value = json.loads(value)
    match value:
        case [str(shell), "-c" | "-lc", str(script)] if re.fullmatch(r"(.*/)?(ba|z)?sh", shell):
            return {"command": script}
        case [str(script)]:
            return {"command": script}
        case list():
            return {"command": shlex.join(map(str, value))}
    return {"command": value}


def _timeout(value: Any, _: Arguments) -> Arguments:
    """Seconds. Over an hour, or a round thousand, is taken for milliseconds."""
    number = float(value)
    return {"timeout": number / 1000 if number > 3600 or number % 1000 == 0 else number}


def _if_set(**meant: Any) -> Convert:
    return lambda value, _: meant if value in (True, "true", "True", "require_escalated") else {}


def _edits(value: Any, _: Arguments) -> Arguments:
    edits = json.loads(value) if isinstance(value, str) else value
    accepted = ("old_string", "new_string", "replace_all")
    edits = [edits] if isinstance(edits, dict) else edits
    return {"edits": [normalise_arguments(edit, accepted, "edit") for edit in edits]}


def _plan_items(value: Any, _: Arguments) -> Arguments:
    items = []
    for item in json.loads(value) if isinstance(value, str) else value:
        given = {"text": item} if isinstance(item, str) else item
        text = next(filter(None, map(given.get, ("text", "content", "step", "title", "description"))), "")
        status = str(given.get("status", "todo"))
        items.append({"text": text, "status": _key_for(status, PLAN_STATUSES)})
    return {"items": items}


def _file_type(value: Any, others: Arguments) -> Arguments:
    return {} if others.get("glob") else {"glob": f"*.{{{_key_for(value, FILE_TYPES)}}}"}


def _globs(value: Any, _: Arguments) -> Arguments:
    """One glob, from several that come as a list or parted by commas or spaces."""
    parts = re.split(r"[, ]+", value.strip()) if isinstance(value, str) else value
    if isinstance(value, str) and ("{" in value or not all("*" in part for part in parts)):
        return {"glob": value}
    if len(parts) < 2:
        return {"glob": "".join(parts)}
    sign = "!" if all(part.startswith("!") for part in parts) else ""
    names = [part.removeprefix(sign) for part in parts]
    if any(name.startswith("!") for name in names):
        return {"glob": value}
    if "/" in "".join(names):  # one slash would tie them all to the top folder
        names = [name if "/" in name else f"**/{name}" for name in names]
    return {"glob": f"{sign}{{{','.join(names)}}}"}


def _context(value: Any, others: Arguments) -> Arguments:
    return {"context": max(int(value), int(others.get("context") or 0))}


PLAN_STATUSES = {
    "todo": "pending not_started open blocked",
    "doing": "in_progress active started",
    "done": "completed complete finished cancelled",
}
FILE_TYPES = {
    "py,pyi": "py python",
    "js,jsx,mjs,cjs,vue": "js javascript",
    "ts,tsx,mts,cts": "ts typescript",
    "c,h": "c",
    "cpp,cc,cxx,hpp,hh,hxx,h": "cpp",
    "cs": "csharp",
    "rs": "rust",
    "rb": "ruby",
    "kt,kts": "kotlin",
    "sh,bash,zsh": "sh shell",
    "md,mdx,markdown": "md markdown",
    "html,htm": "html",
    "css,scss": "css",
    "yaml,yml": "yaml",
}
GREP_OUTPUTS = {"lines": "content", "files": "files_with_matches", "count": "count_matches"}
EVERY_TOOL = Dialects(
    arguments={
        "path": "file_path file filename target_file absolute_path notebook_path dir dir_path directory folder "
        "target_directory",
        "command": "cmd script",
        "content": "contents text file_text",
        "old_string": "old old_str old_text search",
        "new_string": "new new_str new_text replace insert_text",
        "pattern": "query regex glob_pattern",
        "glob": "include file_pattern include_pattern",
        "workdir": "cwd dir dir_path directory working_directory",
        "offset": "start_line line_offset",
        "limit": "max_lines n_lines lines head_limit max_results",
        "id": "job job_id session_id shell_id bash_id task_id",
    },
    ignored="description explanation thought reason",
)
DIALECTS = {
    "read": Dialects(
        "read_file view view_file open_file cat file_read notebook_read",
        converted={"view_range line_range range": _line_range, "end_line": _last_line},
        ignored="pages",
    ),
    "write": Dialects("write_file create_file write_to_file file_write", converted={"content": _content}),
    "edit": Dialects(
        "edit_file multi_edit str_replace str_replace_file replace replace_in_file search_replace file_edit",
        {"edits": "edit replacements", "replace_all": "allow_multiple"},
        {"edits": _edits, "expected_replacements": lambda value, _: {"replace_all": int(value) > 1}},
        "instruction instructions",
    ),
    "apply_patch": Dialects("patch", {"input": "patch patch_text diff content command"}),
    "list_dir": Dialects("ls list list_files list_directory", ignored="ignore depth recursive limit"),
    "glob": Dialects("find find_files file_search", ignored="limit case_sensitive respect_git_ignore"),
    "grep": Dialects(
        "search rg grep_search grep_files search_files search_code search_file_content",
        {"ignore_case": "i case_insensitive", "multiline": "u", "literal": "fixed_strings"},
        {
            "output output_mode": lambda value, _: {"output": _key_for(value, GREP_OUTPUTS)},
            "a b c after_context before_context context_lines": _context,
            "case_sensitive": lambda value, _: {"ignore_case": value in (False, "false")},
            "files_with_matches names_only l": _if_set(output="files"),
            "count": _if_set(output="count"),
            "glob": _globs,
            "type": _file_type,
        },
        "n o line_number line_numbers",
    ),
    "bash": Dialects(
        "shell sh run exec terminal run_command execute_command run_shell_command run_terminal_cmd exec_command "
        "shell_command local_shell execute_bash",
        converted={
            "command": _command,
            "timeout": _timeout,
            "timeout_ms yield_time_ms": lambda value, _: {"timeout": float(value) / 1000},
            "run_in_background is_background background": _if_set(timeout=1),
            "with_escalated_permissions sandbox_permissions dangerously_disable_sandbox": _if_set(
                unsandboxed=True
            ),
        },
        ignored="justification prefix_rule max_output_tokens login shell tty requires_approval security_risk",
    ),
    "process": Dialects(
        arguments={"input": "chars"}, ignored="yield_time_ms max_output_tokens block timeout"
    ),
    "fetch": Dialects("web_fetch fetch_url", ignored="prompt format"),
    "plan": Dialects(
        "update_plan todo_write write_todos set_todo_list",
        {"items": "todos plan steps tasks"},
        {"items": _plan_items},
        "merge",
    ),
    "task": Dialects("agent", {"agent": "subagent_type agent_type"}),
}
EDITOR_COMMANDS = {"view": "read", "create": "write", "str_replace": "edit", "insert": "edit"}
JOB_ACTIONS = {
    "logs": "bash_output",
    "wait": "task_output",
    "stop": "kill_shell kill_bash",
    "send": "write_stdin",
}
_PATCH_COMMAND = (
    r"""(?s)\s*(?:set -[eux]+(?:o pipefail)?[;\n]\s*)?"""
    r"""(?:cd\s+(?P<folder>[\w./~-]+|'[^']*'|"[^"$`]*")\s*(?:&&|[;\n])\s*)?(?:"""
    r"""(?:apply_?patch\s*<<|cat\s*<<(?=[^\n]*\|\s*apply_?patch[ \t]*\n))-?\s*['"\\]?(?P<mark>\w[\w-]*)['"]?"""
    r"""[ \t]*(?:\|\s*apply_?patch[ \t]*)?\r?\n(?P<body>(?:(?!\n(?P=mark)\s*\n).)*)\n(?P=mark)"""
    r"""|apply_?patch\s+(?P<quoted>['"]\s*\*\*\* Begin Patch.*\*\*\* End Patch\s*['"]))\s*"""
)


def tool_name(given: str, offered: Collection[str]) -> str | None:
    """Return the offered tool that `given` stands for."""
    names = {name: dialects.names for name, dialects in DIALECTS.items()}
    return _meant(given.removeprefix("functions."), offered, names)


def split_by_action(name: str, arguments: Arguments) -> tuple[str, Arguments]:
    """Translate a call to a tool whose actions are divided among tools differently than here."""
    if _squeezed(name) in _squeezed("str_replace_editor str_replace_based_edit_tool text_editor").split():
        rest = {key: value for key, value in arguments.items() if key != "command"}
        if arguments.get("command") == "str_replace" and rest.get("new_str") is None:
            rest["new_str"] = ""
        return EDITOR_COMMANDS.get(str(arguments.get("command")), name), rest
    if (action := _key_for(name, JOB_ACTIONS)) != name:
        is_polling = action == "send" and not arguments.get("chars")
        return "process", {**arguments, "action": "wait" if is_polling else action}
    return name, arguments


def patch_in_command(arguments: Arguments) -> Arguments | None:
    """Return `apply_patch`'s arguments, if those of `bash` do nothing but run it."""
    command = arguments.get("command")
    if not isinstance(command, str) or "*** Begin Patch" not in command:
        return None
    if not (found := re.fullmatch(_PATCH_COMMAND, command)):
        return None
    try:
        (patch,) = shlex.split(found["quoted"]) if found["quoted"] else [found["body"]]
    except ValueError:
        return None
    workdir, folder = str(arguments.get("workdir") or "."), (found["folder"] or ".").strip("'\"")
    return {"input": patch, "workdir": folder if folder.startswith(("/", "~")) else f"{workdir}/{folder}"}


def normalise_arguments(given: Arguments, accepted: Collection[str], tool: str = "") -> Arguments:
    """Rename and convert arguments to the accepted ones, and drop those that make no difference here."""
    dialects = DIALECTS.get(tool, Dialects())
    ignored = _squeezed(f"{EVERY_TOOL.ignored} {dialects.ignored}").split()
    normalised: Arguments = {}
    for name, value in given.items():
        meant = _meant(name, accepted, dialects.arguments) or _meant(name, accepted, EVERY_TOOL.arguments)
        if meant is not None:
            normalised[name if meant in given else meant] = value
        elif _squeezed(name) not in ignored and not (tool and value is None):
            normalised[name] = value
    for names, convert in dialects.converted.items():
        for name in [name for name in normalised if _squeezed(name) in _squeezed(names).split()]:
            try:
                converted = convert(normalised[name], normalised)
            except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
                continue  # the tool's signature says what is wrong with it
            del normalised[name]
            normalised |= converted
    return normalised


def _meant(given: str, known: Collection[str], others: Mapping[str, str]) -> str | None:
    if given in known:
        return given
    wanted = _squeezed(given)
    return next(
        (name for name in known if wanted in _squeezed(f"{name} {others.get(name, '')}").split()), None
    )


def _key_for(given: str, table: Mapping[str, str]) -> str:
    """The key of `table` that `given` is another name for, or else `given`."""
    return _meant(given, table, table) or given


def _squeezed(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").strip()
