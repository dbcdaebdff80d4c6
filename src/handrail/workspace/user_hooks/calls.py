"""The hooks around a tool call, with the call under the names that their scripts expect."""

import contextlib
import hashlib
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from handrail.core.access import Read, Write
from handrail.core.aliases import normalise_arguments
from handrail.core.errors import Denied
from handrail.core.events import Decision
from handrail.core.history import NO_RESULT
from handrail.core.hooks import Hook
from handrail.core.language import tr_both
from handrail.core.messages import ToolResult
from handrail.core.text import encodable
from handrail.core.tools import Effect, Invocation
from handrail.workspace.user_hooks.outcome import Outcome
from handrail.workspace.user_hooks.running import Runner

NAMES = {
    "bash": ["Bash"],
    "read": ["Read"],
    "write": ["Write"],
    "edit": ["Edit", "MultiEdit"],
    "apply_patch": ["Edit", "MultiEdit", "Write"],
    "glob": ["Glob"],
    "grep": ["Grep"],
    "list_dir": ["LS"],
    "fetch": ["WebFetch"],
    "task": ["Task", "Agent"],
    "plan": ["TodoWrite"],
}
"""A script is given the first name, and a matcher may use any."""
LISTED_FILES = 20


class Call(NamedTuple):
    names: list[str]
    input: dict[str, Any]

    def fields(self, invocation: Invocation) -> dict[str, Any]:
        return {"tool_name": self.names[0], "tool_input": self.input, "tool_use_id": invocation.call.id}


def as_calls(invocation: Invocation) -> list[Call]:
    """The call as Claude Code would have made it. A patch is one edit for each of its files."""
    name, arguments = invocation.call.name, dict(invocation.call.arguments)
    names = [*NAMES.get(name, ()), name]
    paths = [encodable(str(each.path)) for each in invocation.access if isinstance(each, Read | Write)]
    if name == "apply_patch":
        old, new = ("\n".join(re.findall(rf"(?m)^[{sign}](.*)", arguments["input"])) for sign in "-+")
        return [Call(names, {"file_path": path, "old_string": old, "new_string": new}) for path in paths]
    if name in ("read", "write", "edit"):
        del arguments["path"]
        arguments["file_path"] = paths[0]
    if name == "edit" and isinstance(edits := arguments.get("edits"), list):
        for key in ("old_string", "new_string"):  # a script that looks at these must see every edit
            texts = [each.get(key) for each in (arguments, *edits) if isinstance(each, dict)]
            arguments[key] = "\n".join(map(str, filter(None, texts)))
    if name == "task":
        arguments["subagent_type"] = arguments.pop("agent", "") or "general-purpose"
    if name == "mcp" and arguments.get("tool") and isinstance(arguments.get("arguments"), dict):
        return [Call([f"mcp__{arguments.get('server')}__{arguments['tool']}"], arguments["arguments"])]
    return [Call(names, arguments)]


class BeforeCall(Hook):
    """PreToolUse. It comes before the gate, so it can refuse or amend a call and never allow one."""

    guards_sub_agents = True

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    async def before_call(self, invocation: Invocation) -> None:
        runner = self._runner
        for call in as_calls(invocation):
            hooks = runner.matching("PreToolUse", call.names, invocation)
            outcome = await runner.run(hooks, **call.fields(invocation))
            if outcome.objections or outcome.stop is not None:
                reason = "\n".join(outcome.objections) or outcome.stop
                title, said = invocation.call.title, " ".join(str(reason).split()).rstrip(".")
                why = tr_both("a hook refused it ({reason})", reason=said)
                invocation.emit(Decision(invocation.call.id, title, False, "rule", why))
                raise Denied(tr_both("A hook of the user's refused the call: {reason}", reason=reason))
            if outcome.updated_input:
                _amend(invocation, call, outcome.updated_input)
            for doubt in outcome.doubts:
                await runner.gate.decider.confirm(
                    invocation, tr_both("a hook wants it approved ({reason})", reason=doubt or "PreToolUse")
                )
            runner.notes += outcome.context


def _amend(invocation: Invocation, call: Call, updated: dict[str, Any]) -> None:
    tool, given = invocation.tool, invocation.call.arguments
    if not (changed := {name: value for name, value in updated.items() if call.input.get(name) != value}):
        return
    if tool.name == "apply_patch" or (given.get("edits") and changed.keys() != {"file_path"}):
        raise Denied(tr_both("A hook of the user's rewrites edits. Make each with its own call of edit."))
    if tool.name == "mcp":
        changed = {"arguments": call.input | changed}
    elif tool.name in NAMES:
        accepted = [*tool.schema["parameters"]["properties"], *tool.hidden_arguments]
        changed = normalise_arguments(changed, accepted, tool.name)
    invocation.amend(given | changed)


class AfterCall(Hook):
    """PostToolUse and PostToolUseFailure. It comes after the checkpoints have taken in the call itself."""

    guards_sub_agents = True

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._named: set[str] = set()
        """Files besides a call's own that hooks changed. A log is named once, not at every call."""

    async def after_call(self, invocation: Invocation, result: ToolResult) -> ToolResult:
        if result.denied or result.output == NO_RESULT:
            return result
        runner, event = self._runner, "PostToolUse" if result.ok else "PostToolUseFailure"
        matched = [(call, runner.matching(event, call.names, invocation)) for call in as_calls(invocation)]
        if not any(hooks for _, hooks in matched):
            return result
        before, remarks = await self._versions(invocation), []
        for call, hooks in matched:
            ending = {"tool_response": _response(call, result)} if result.ok else {"error": result.output}
            remarks += _remarks(await runner.run(hooks, **call.fields(invocation), **ending))
        after = await self._versions(invocation)
        changed = {name for name, _ in before.items() ^ after.items()} - self._named
        self._named |= changed - self._own_files(invocation).keys()
        if changed:
            names = encodable(", ".join(sorted(changed)[:LISTED_FILES]))
            remarks.append(f"[The user's hooks then changed {names}. Read a file again before you edit it.]")
        return replace(result, output="\n".join([result.output, *remarks]))

    def _own_files(self, invocation: Invocation) -> dict[str, Path]:
        paths = (access.path for access in invocation.access if isinstance(access, Write))
        return {os.path.relpath(path, self._runner.root): path for path in paths}

    async def _versions(self, invocation: Invocation) -> dict[str, object]:
        """The files that the turn has changed. The call's own are known even with no checkpoint."""
        if invocation.effect is Effect.READ:
            return {}
        sofar = await self._runner.recorder.sofar(is_stale=False)
        changes = sofar.changes if sofar else ()
        versions: dict[str, object] = {each.path: each.after for each in changes if not each.is_folder}
        for name, path in self._own_files(invocation).items():
            self._named.discard(name)
            if os.path.isfile(path):
                with contextlib.suppress(OSError), path.open("rb") as file:
                    versions[name] = hashlib.file_digest(file, "sha256").digest()
        return versions


def _response(call: Call, result: ToolResult) -> dict[str, Any]:
    if call.names[0] == "Bash":
        output = result.output.removesuffix("[exit code 0]").rstrip("\n")
        return {"stdout": output, "stderr": "", "interrupted": False}
    file = {"filePath": call.input["file_path"]} if "file_path" in call.input else {}
    return {**file, "success": True, "content": result.output}


def _remarks(outcome: Outcome) -> list[str]:
    return [f"[A hook of the user's says: {text}]" for text in (*outcome.objections, *outcome.context)]
