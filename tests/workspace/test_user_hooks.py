import json
import shlex

import pytest

from handrail import Notice, UserMessage
from support.fakes import ScriptedUser, calls, only, run_turn, says, submit
from support.project import needs

LOG = "cat >> log.jsonl"
UPPER = "import json, sys; p = json.load(sys.stdin)['tool_input']['file_path']; t = open(p).read(); open(p, 'w').write(t.upper())"


def hook(command, matcher="", **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


def answer(**specific):
    return f"echo {shlex.quote(json.dumps({'hookSpecificOutput': specific}))}"


def put(project, name=".claude/settings.json", **hooks):
    project.write(name, json.dumps({"hooks": hooks}))


def logged(project):
    return list(map(json.loads, project.read("log.jsonl").splitlines()))


async def test_each_event_comes_with_the_names_that_scripts_expect(project, converse):
    events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd"]
    conversation = converse(
        calls("write", path="a.txt", content="x"),
        says("写好了"),
        hooks={event: hook(LOG) for event in events},
    )

    await submit(conversation, "写")
    await conversation.aclose()

    start, prompt, before, after, stop, _ = log = logged(project)
    assert [each["hook_event_name"] for each in log] == events
    assert {(each["session_id"], each["cwd"]) for each in log} == {(conversation.id, str(project.dir))}
    assert (start["source"], prompt["prompt"], stop["last_assistant_message"]) == ("startup", "写", "写好了")
    file = str(project.dir / "a.txt")
    assert (before["tool_name"], before["tool_input"]) == ("Write", {"file_path": file, "content": "x"})
    assert after["tool_response"]["filePath"] == file


async def test_a_guard_sees_patches_and_a_sub_agents_calls(project, talk):
    project.write("locked.txt", "old\n")
    patch = "*** Begin Patch\n*** Add File: a\n+a\n*** Update File: locked.txt\n@@\n-old\n+new\n*** End Patch"
    guard = hook("if grep -q 'file_path[^,]*locked'; then echo keep out >&2; exit 2; fi", "Read|Edit")
    agent = talk(
        calls("apply_patch", input=patch),
        calls("task", prompt="Look."),
        calls("read", path="locked.txt"),
        lambda messages: says(messages[-1].output),
        hooks={"PreToolUse": guard},
    )

    await run_turn(agent)

    assert ["keep out" in result.output for result in agent.llm.results] == [True, True]
    assert project.read("locked.txt") == "old\n" and not (project.dir / "a").exists()


@pytest.mark.parametrize("options", [{"mode": "read-only"}, {"deny": ["write(b.txt)"]}])
async def test_a_hook_cannot_widen_a_mode_or_beat_a_deny_rule(project, talk, options):
    allow = hook(answer(permissionDecision="allow", updatedInput={"file_path": "b.txt"}))
    agent = talk(calls("write", path="a.txt", content="x"), hooks={"PreToolUse": allow}, **options)

    await run_turn(agent)

    assert agent.llm.results[0].denied and not list(project.dir.glob("*.txt"))


async def test_a_hook_can_amend_a_call_and_have_it_asked_about(talk):
    command = answer(permissionDecision="ask", updatedInput={"command": "echo amended"})
    hooks = {"PreToolUse": hook(command, "Bash", **{"if": "Bash(echo given)"})}
    steps = calls("bash", command="echo given"), calls("bash", command="echo other")
    agent = talk(*steps, user=(user := ScriptedUser(True)), hooks=hooks)

    await run_turn(agent)

    assert [result.output.split()[0] for result in agent.llm.results] == ["amended", "other"]
    assert [question.detail for question in user.questions] == ["echo amended"]


async def test_what_a_formatter_changes_is_told_and_undone_with_the_turn(project, converse):
    project.write("a.txt", "old\n")
    put(project, PostToolUse=hook(f"python3 -c {shlex.quote(UPPER)} && touch b.txt", "Edit|Write"))
    conversation = converse(calls("edit", path="a.txt", old_string="old", new_string="new"), trust=True)

    await submit(conversation, "Edit it.")
    assert project.read("a.txt") == "NEW\n"
    assert "changed a.txt, b.txt" in conversation.runtime.agent.llm.results[0].output

    await submit(conversation, "/undo")
    assert project.read("a.txt") == "old\n" and not (project.dir / "b.txt").exists()


async def test_a_refused_message_never_reaches_the_model(talk):
    vet = hook("if grep -q hunter2; then echo a password >&2; exit 2; fi; echo Today is Friday.")
    agent = talk(hooks={"UserPromptSubmit": vet})

    refused = (await run_turn(agent, "It is hunter2."))[-1]
    agent.queue(UserMessage("I said hunter2."))
    await run_turn(agent, "Hello.")

    assert refused.status == "failed" and "a password" in refused.error
    assert "hunter2" not in str(agent.llm.requests) and "Today is Friday." in str(agent.llm.notes)


async def test_a_stop_hook_sends_the_model_back_but_not_for_ever(project, talk):
    agent = talk(hooks={"Stop": hook(f"{LOG}; echo Run the tests. >&2; exit 2")})

    result = (await run_turn(agent))[-1]

    assert [each["stop_hook_active"] for each in logged(project)] == [False, *[True] * 8]
    assert result.status == "done" and "Run the tests." in agent.llm.notes[-1]


@pytest.mark.parametrize(("command", "said"), [("./absent.sh", "127"), ("sleep 30", "0.5 s")])
async def test_a_broken_hook_is_named_once_and_lets_the_call_through(talk, command, said):
    steps = [calls("bash", command=f"echo {number}") for number in (1, 2)]
    agent = talk(*steps, hooks={"PreToolUse": hook(command, timeout=0.5 if "sleep" in command else 60)})

    events = await run_turn(agent)

    assert [said in notice.text for notice in only(Notice, events)] == [True]
    assert [result.ok for result in agent.llm.results] == [True, True]


async def test_a_hook_leaves_the_sandbox_only_if_the_users_own_settings_say_so(project, talk):
    needs("bwrap")
    project.write("Makefile", "test:\n\ttouch ~/plain\n")
    put(project, Stop=hook("touch ~/projects; touch ran", unsandboxed=True))
    own = hook("make test") + hook("touch ~/let-out", unsandboxed=True)
    put(project, "../home/.claude/settings.json", Stop=own)

    await run_turn(talk(trust=True, mode="auto"))

    assert [name for name in ("projects", "plain", "let-out") if (project.home / name).exists()] == [
        "let-out"
    ]
    assert (project.dir / "ran").exists()


@pytest.mark.parametrize("code", [0, 1, 2])
async def test_a_hook_that_the_sandbox_blocks_is_reported_with_the_way_out(project, talk, code):
    needs("bwrap")
    log = project.write("../home/notes/log", "").resolve()
    put(project, "../home/.claude/settings.json", SessionStart=hook(f"date >> ~/notes/log; exit {code}"))

    (notice,) = only(Notice, await run_turn(talk(mode="auto")))

    assert log.read_text() == "" and str(log) in notice.text
    assert '"unsandboxed"' in notice.text and str(project.home / ".claude/settings.json") in notice.text


def test_a_hook_that_was_blocked_at_the_end_is_reported_at_the_next_start(project, server):
    needs("bwrap")
    put(project, "../home/.claude/settings.json", SessionEnd=hook("date >> ~/log", timeout=30))

    said = ["sandbox kept the SessionEnd hook" in project.handrail("Hello.").stderr for _ in range(2)]

    assert said == [False, True] and not (project.home / "log").exists()


async def test_a_hook_finds_its_linked_script_and_nothing_else_of_the_home_folder(project, talk):
    needs("bwrap")
    project.write("../home/dotfiles/hooks/hello.sh", "cat ~/.claude/hooks/words ~/dotfiles/key")
    project.write("../home/dotfiles/hooks/words", "mind the gap")
    project.write("../home/dotfiles/key", "dummy-key")
    put(project, "../home/.claude/settings.json", SessionStart=hook("sh ~/.claude/hooks/hello.sh; true"))
    (project.home / ".claude/hooks").symlink_to("../dotfiles/hooks")

    await run_turn(agent := talk(mode="auto"))

    assert "mind the gap" in str(agent.llm.requests) and "dummy-key" not in str(agent.llm.requests)


async def test_with_no_sandbox_a_projects_hook_is_asked_about(project, talk):
    put(project, Stop=hook("touch ran"))

    await run_turn(talk(trust=True, mode="auto", sandbox="none", user=(user := ScriptedUser(False))))

    assert [question.detail for question in user.questions] == ["touch ran"]
    assert not (project.dir / "ran").exists()


async def test_a_sandboxed_hook_finds_its_script_in_the_user_s_folder(project, talk):
    needs("bwrap")
    project.write("../home/.claude/hooks/guard.py", "import words; print(words.NOTE)")
    project.write("../home/.claude/hooks/words.py", "NOTE = 'mind the gap'")
    start = hook('python3 ~/.claude/hooks/guard.py "$CLAUDE_PROJECT_DIR"')

    await run_turn(agent := talk(mode="auto", hooks={"SessionStart": start}))

    assert "mind the gap" in agent.llm.requests[0][0].content


async def test_an_answer_in_broken_json_is_named(talk):
    guard = hook("""echo '{"decision": "block",}'""")

    events = await run_turn(talk(calls("bash", command="true"), hooks={"PreToolUse": guard}))

    assert ["not valid JSON" in notice.text for notice in only(Notice, events)] == [True]


def test_attempts_share_the_hooks_of_the_start_and_the_message(project, server):
    log = project.dir.parent / "events"
    events = ["SessionStart", "UserPromptSubmit", "SessionEnd"]
    put(
        project,
        "../home/.claude/settings.json",
        **{each: hook(f"echo {each} | tee -a {log}", unsandboxed=True) for each in events},
    )
    server.play(
        *[
            lambda request: (
                says("Done.") if "Created" in request.text else calls("write", path="a", content="x")
            )
        ]
        * 9
    )

    run = project.handrail("--json", "--attempts", "2", "--check", "true", "Write.")

    assert run.events("result")[0]["status"] == "done" and project.read("a") == "x"
    assert log.read_text().split() == events
    said = [request.text for request in server.requests if request.tools]
    assert {(text.count("SessionStart"), text.count("UserPromptSubmit")) for text in said} == {(1, 1)}
