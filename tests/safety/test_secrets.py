import pytest

from handrail import Agent, Notice, build_registry
from handrail.automation.batch.dispatch import servers_with_secrets
from handrail.conversation.conversation import Conversation
from handrail.core.events import ToolOutput
from handrail.core.redaction import Redactor, mask
from handrail.safety.secrets import redactor_for
from support.fakes import ScriptedModel, calls, only, run_turn, says, submit

SECRET, OTHER = "dummy-5c1f8e2a7b9d4036", "dummy-e04b7a19c6f3d258"


def stored(project):
    return b"".join(path.read_bytes() for path in project.state.rglob("*.jsonl")).decode()


def assert_unseen(project, model, *secrets):
    seen = repr(model.requests) + model.system + stored(project)
    assert [secret for secret in secrets if secret[6:14] in seen or secret[-8:] in seen] == []


async def test_secret_variables_are_removed_unless_passed_and_masked_either_way(project, talk):
    project.env |= {"NPM_TOKEN": SECRET, "DB_PASSWORD": OTHER, "DATABASE_URL": "mysql://me:hunter2@db/app"}
    agent = talk(calls("bash", command="env | tee seen"), pass_env=["DB_PASSWORD"])

    await run_turn(agent)

    assert SECRET not in project.read("seen") and OTHER in project.read("seen")
    assert f"mysql://me:{mask('password')}@db/app" in agent.llm.results[0].output
    assert_unseen(project, agent.llm, SECRET, OTHER)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", f"STRIPE_KEY={SECRET}\n".encode()),
        ("apps/api/.env.local", f'\ufeffexport MAIL="{SECRET}" # 邮件\r\n'.encode()),
        ("deploy/prod.env", f"# 旧的\n# TOKEN={SECRET}\nTOKEN=\n".encode("gbk")),
    ],
)
async def test_a_program_reads_an_env_file_and_the_model_does_not(project, talk, name, content):
    project.write(name, content)
    agent = talk(calls("bash", command=f"cat {name}; cp {name} copy; sleep 1"), calls("read", path="copy"))

    events = await run_turn(agent)

    assert (project.dir / "copy").read_bytes() == content
    assert all("[masked:" in result.output for result in agent.llm.results)
    assert only(ToolOutput, events) and SECRET not in repr(events)
    assert_unseen(project, agent.llm, SECRET)


async def test_a_secret_that_comes_or_goes_during_the_turn_is_masked(project, talk):
    project.write(".env", f"A_TOKEN={SECRET}\n")
    project.write("rotate.sh", f"mv .env old; mkdir new; echo A_TOKEN={OTHER} > new/.env; cat old new/.env")
    agent = talk(calls("bash", command="sh rotate.sh"))

    await run_turn(agent)

    assert agent.llm.results[0].output.count(mask("A_TOKEN")) == 2


async def test_output_that_is_cut_through_a_secret_shows_none_of_it(project, talk):
    project.env["A_TOKEN"] = SECRET
    project.write("long", "x" * 1985 + SECRET + "\n")
    project.write("flood", "x" * 7985 + SECRET + "x" * 9000 + SECRET + "x" * 7985)
    agent = talk(calls("read", path="long"), calls("bash", command="cat flood"))

    await run_turn(agent)

    assert [result.output.count(mask("A_TOKEN")) for result in agent.llm.results] == [1, 2]
    assert_unseen(project, agent.llm, SECRET)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("redis://:Zq8xT2 [... line clipped, 9 more bytes]", "redis://:{} [... line clipped, 9 more bytes]"),
        (
            "a:1:pg://app:Zq8x [... omitted end of long line]",
            "a:1:pg://app:{} [... omitted end of long line]",
        ),
        ("left out …]\n/app:Zq8xT2@db/x", "left out …]\n/app:{}@db/x"),
        ("left out …]\nxT2@db/x", "left out …]\n{}@db/x"),
        ("Serving at http://localhost:3000…", "Serving at http://localhost:3000…"),
    ],
)
def test_a_password_is_masked_in_a_url_that_was_cut(text, masked):
    assert Redactor()(text) == masked.format(mask("password"))


async def test_checks_instructions_diffs_and_sub_agents_are_masked(project, talk):
    project.env["A_TOKEN"] = SECRET
    project.write("AGENTS.md", f"Deploy with {SECRET}.")
    project.write("conf.py", f"token = '{SECRET}'\nport = 1\n")
    agent = talk(
        calls("task", prompt="Look"),
        calls("read", path="conf.py"),
        says("Seen."),
        calls("edit", path="conf.py", old_string="port = 1", new_string="port = 2"),
        check="cat conf.py; false",
    )

    events = await run_turn(agent)

    assert project.read("conf.py") == f"token = '{SECRET}'\nport = 2\n"
    assert mask("A_TOKEN") in events[-1].checks[0].output and SECRET not in repr(events)
    assert_unseen(project, agent.llm, SECRET)


async def test_what_the_user_types_runs_or_mentions_is_masked(project):
    project.write(".env", f"A_TOKEN={SECRET}\n")
    project.write("notes.txt", SECRET)
    async with Conversation(project.settings(), llm=(model := ScriptedModel())) as conversation:
        updates = await submit(conversation, "!cat .env", f"Is {SECRET} in @notes.txt?")

    assert model.requests[0][0].content.count(mask("A_TOKEN")) == 3
    assert any("is masked" in notice.text for notice in only(Notice, updates))
    assert_unseen(project, model, SECRET)


async def test_a_stored_conversation_is_masked_with_what_is_secret_now(project, talk):
    await run_turn(first := talk(), f"Use {SECRET}")
    await first.aclose()
    project.write(".env", f"A_TOKEN={SECRET}\n")

    await run_turn(agent := talk(resume=""))

    assert agent.llm.requests[0][0].text == f"Use {mask('A_TOKEN')}"


async def test_the_model_s_own_words_run_as_they_came_and_lose_their_signature_in_the_journal(project, talk):
    url = "mysql://app:n3w-pass@db"
    writing = says("", tool_calls=calls("write", path="a", content=url).tool_calls, replay={"blocks": []})

    await run_turn(talk(writing))

    assert (
        project.read("a") == url and "n3w-pass" not in stored(project) and '"stale":true' in stored(project)
    )


async def test_the_library_s_tools_mask_too(project):
    project.write(".env", f"A_TOKEN={SECRET}\n")
    tools = build_registry(project.dir, environ=project.env)
    tools.register(lambda: {"token": SECRET}, "Get it.", name="own")
    async with Agent(model := ScriptedModel(calls("own")), tools) as agent:
        await run_turn(agent)

    assert mask("A_TOKEN") in model.results[0].output


async def test_a_mask_is_never_written(project, call):
    project.write("conf", original := "url = mysql://me:hunter2@db\n")
    line = (await call("read", path="conf")).output.partition("\t")[2]

    results = [
        await call("write", path="conf", content=line),
        await call("edit", path="conf", old_string="url", new_string=f"{line}\nurl"),
        await call("bash", command=f"echo '{line}' > conf"),
    ]

    assert all("stands for a secret" in result.output for result in results)
    assert project.read("conf") == original


async def test_a_denied_env_file_starts_the_app_with_every_value_masked(project, tools_with):
    project.write(".env", f"A_TOKEN={SECRET}\nREGION=north\n")
    call = tools_with(deny=["read(.env)"])

    started = await call("bash", command="set -a; . ./.env; echo ${#A_TOKEN} north; env")

    assert started.output.startswith(f"{len(SECRET)} north") and f"REGION={mask('REGION')}" in started.output
    assert SECRET not in started.output
    assert (await call("read", path=".env")).denied and (await call("bash", command="cat .env")).denied


async def test_a_file_deep_in_a_large_tree_is_found_and_followed(project, call):
    for number in range(600):
        (project.dir / f"package{number}").mkdir()
    for secret in (SECRET, OTHER):
        project.write("package0/deep/.env", f"A_TOKEN={secret}\n")

        assert mask("A_TOKEN") in (await call("bash", command="cat package0/deep/.env")).output


@pytest.mark.parametrize(
    ("name", "line"),
    [
        (".env", "A_TOKEN: {}"),
        (".env", 'A_TOKEN="{}'),
        (".env", "set A_TOKEN={}"),
        (".dev.vars", "A={}"),
        ("web/.npmrc", "//m.invalid/:_authToken={}"),
        (".git/config", "[http]\n\textraheader = AUTHORIZATION: basic {}"),
    ],
)
def test_a_secret_is_found_in_mistyped_lines_and_in_other_files(project, name, line):
    value = "Zq8x8Kv3LmT9wRb7Yc2Hd"
    project.commit()
    project.write(name, line.format(value))
    redact = redactor_for(project.settings())
    redact.refresh()

    assert value not in redact(value)


async def test_an_edit_may_quote_a_mask_in_lines_that_it_leaves_alone(project, call):
    project.write(".env", f"A_TOKEN={SECRET}\n")
    project.write("conf", original := f"a = {SECRET}\nport = 1\n{'x' * 192}{SECRET}\n")
    quoted = original.replace(SECRET, mask("A_TOKEN"))

    edited = await call("edit", path="conf", old_string=quoted, new_string=quoted.replace("= 1", "= 2"))
    moved = await call("edit", path="conf", old_string=quoted, new_string=quoted.replace("a =", "b ="))

    assert project.read("conf") == original.replace("= 1", "= 2")
    assert SECRET[:3] not in edited.output and "stands for a secret" in moved.output


@pytest.mark.parametrize(
    ("command", "deny"), [("grep -r dummy .", ["read(private/)"]), ("grep -R dummy .", [])]
)
async def test_with_no_sandbox_a_search_that_may_stray_is_asked_about(project, tools_with, command, deny):
    project.write("notes", "dummy")
    call = tools_with(sandbox="none", deny=deny)

    assert (await call("bash", command=command)).denied
    assert (await call("bash", command="grep dummy notes")).ok


async def test_starting_in_the_home_folder_does_not_open_its_dotfiles(project, tools_with):
    project.dir = project.home
    project.write(".zsh_history", SECRET)
    project.write("notes", "dummy notes")
    call = tools_with()

    assert (await call("read", path=".zsh_history")).denied
    assert (await call("bash", command="grep -r dummy .")).denied
    found = (await call("grep", pattern="dummy")).output
    assert "dummy notes" in found and SECRET not in found
    assert (await tools_with(read_dirs=[str(project.home)])("read", path=".zsh_history")).ok


def test_an_mcp_server_with_a_token_is_kept_from_a_cluster(project):
    servers = {
        "plain": {"command": "npx", "args": ["-y", "docs"]},
        "own": {"command": "db", "env": {"DB_TOKEN": "${DB_TOKEN}", "AUTH": "Bearer ${DB_TOKEN}"}},
        "keyed": {"url": "https://m.invalid", "headers": {"Authorization": "Bearer dummy"}},
    }

    assert servers_with_secrets(project.settings(mcp_servers=servers)) == ["keyed"]
