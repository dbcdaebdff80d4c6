"""The other names that models, trained on other agents, give to tools and arguments."""

from collections.abc import Collection

from handrail.core.messages import Arguments

TOOL_NAMES = {
    "read": "read_file view view_file open_file cat file_read",
    "write": "write_file create_file write_to_file file_write",
    "edit": "edit_file str_replace replace replace_in_file search_replace file_edit",
    "list_dir": "ls list list_files list_directory",
    "glob": "find find_files file_search",
    "grep": "search rg grep_search search_files search_code search_file_content",
    "bash": "shell sh run exec terminal run_command execute_command run_shell_command run_terminal_cmd",
    "fetch": "web_fetch fetch_url",
    "plan": "update_plan todo_write",
}
ARGUMENT_NAMES = {
    "path": "file_path file filename target_file absolute_path dir dir_path directory folder",
    "command": "cmd script",
    "content": "contents text file_text",
    "old_string": "old old_str old_text search",
    "new_string": "new new_str new_text replace",
    "pattern": "query regex glob_pattern",
    "glob": "include file_pattern",
    "workdir": "cwd dir directory working_directory",
    "offset": "start_line line_offset",
    "limit": "max_lines n_lines lines",
    "id": "job job_id",
}
COMMENTARY = {"description", "explanation", "thought", "reason"}


def tool_name(given: str, offered: Collection[str]) -> str | None:
    """The offered tool that `given` stands for."""
    return _meant(given.removeprefix("functions."), offered, TOOL_NAMES)


def normalise_arguments(given: Arguments, accepted: Collection[str]) -> Arguments:
    """Rename arguments to the accepted names, and drop remarks that only describe the call."""
    normalised: Arguments = {}
    for name, value in given.items():
        meant = _meant(name, accepted, ARGUMENT_NAMES)
        if meant is not None and meant not in given:
            normalised[meant] = value
        elif meant is not None or name not in COMMENTARY:
            normalised[name] = value
    return normalised


def _meant(given: str, known: Collection[str], others: dict[str, str]) -> str | None:
    if given in known:
        return given
    wanted = _squeezed(given)
    return next(
        (name for name in known if wanted in _squeezed(f"{name} {others.get(name, '')}").split()), None
    )


def _squeezed(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").strip()
