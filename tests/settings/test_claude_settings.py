import json

import pytest

from handrail.core.errors import SettingsError
from handrail.settings.foreign.permissions import listed, translate
from handrail.settings.trust import trust
from support.fakes import ScriptedUser
from support.project import needs

SHARED, LOCAL = ".claude/settings.json", ".claude/settings.local.json"
USERS = f"../home/{SHARED}"
HOOKS = {"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}]}


def put(project, name=SHARED, hooks=None, **permissions):
    return project.write(name, json.dumps({"permissions": permissions, "hooks": hooks or {}}))


@pytest.mark.parametrize(
    ("theirs", "denied", "allowed"),
    [
        ("Bash(npm run test:*)", ["bash(npm run test:*)"], ["bash(npm run test:*)"]),
        ("Bash（git\xa0push:*）", ["bash(git push:*)"], ["bash(git push:*)"]),
        ("Bash(*)", ["bash"], ["bash"]),
        ("Edit", ["write"], ["write(./**)"]),
        ("Read", ["read"], []),
        ("MultiEdit(/src/**)", ["write(/src/**)"], ["write(./src/**)"]),
        ("Read(//etc/hosts)", ["read(/etc/hosts)"], ["read(/etc/hosts)"]),
        ("Read(*.{pem,key})", ["read(*.pem)", "read(*.key)"], ["read(*.pem)", "read(*.key)"]),
        ("WebFetch(domain:example.test)", ["fetch(example.test)"], ["fetch(example.test)"]),
        ("mcp__db", ["mcp__db__*"], ["mcp__db__*"]),
        ("mcp__db__drop", ["mcp__db__drop"], ["mcp__db__drop"]),
        ("Agent(reviewer)", ["task(reviewer)"], ["task(reviewer)"]),
        ("NotebookEdit", ["write(**/*.ipynb)"], ["write(**/*.ipynb)"]),
        ("WebSearch", [], []),
    ],
)
def test_a_rule_keeps_its_meaning(theirs, denied, allowed):
    assert (translate(theirs, allows=False), translate(theirs, allows=True)) == (denied, allowed)


def test_a_line_of_rules_is_parted_at_commas_and_spaces():
    assert listed("Read, Bash(git add:*) Bash(echo $(date))") == [
        "Read",
        "Bash(git add:*)",
        "Bash(echo $(date))",
    ]


@pytest.mark.parametrize("name", [SHARED, LOCAL, USERS])
async def test_deny_rules_hold_with_no_trust_and_no_question(project, tools_with, name):
    put(project, name, deny=["Read(./secrets/**)", "Bash(touch:*)"])
    project.write("secrets/prod.txt", "hunter2")
    call = tools_with(mode="full")

    assert (await call("read", path="secrets/prod.txt")).denied
    assert (await call("bash", command="true && touch a")).denied
    assert project.settings().untrusted == {}


async def test_an_ask_rule_asks_in_every_mode(project, tools_with):
    put(project, ask=["Bash(touch:*)"])
    call = tools_with(user := ScriptedUser(False, True), mode="full")

    results = [await call("bash", command=command) for command in ("touch a", "touch b", "echo c")]

    assert [result.ok for result in results] == [False, True, True]
    assert [question.detail for question in user.questions] == ["touch a", "touch b"]


def test_allow_rules_and_hooks_count_once_trusted_and_until_they_change(project):
    def in_force():
        settings = project.settings()
        return settings.allow, [hook.command for hook in settings.hook_commands], settings.untrusted

    file = put(project, hooks=HOOKS, allow=["Bash(make)"], deny=["Bash(rm:*)"])
    assert in_force() == ((), [], {SHARED: "new"})

    trust(project.dir, project.settings().project_dir)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"model": "opus"}))
    assert in_force() == (("bash(make)",), ["make lint"], {})

    put(project, allow=["Bash"], deny=["Bash(curl:*)"])
    assert in_force() == (("bash(make)",), ["make lint"], {SHARED: "changed"})
    assert project.settings().deny == ("bash(rm:*)", "bash(curl:*)")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_file_is_read_as_people_save_it(project, encoding):
    text = (
        '{\r\n// 不要读\r\n"Permissions": {"Deny": ["Read(./机密/**)", "WebFetch(http://a.test/*)",],},\r\n}'
    )
    project.write(SHARED, text.encode(encoding))

    assert project.settings().deny == ("read(./机密/**)", "fetch(http://a.test/*)")


@pytest.mark.parametrize("name", [SHARED, USERS])
def test_a_broken_file_that_may_hold_a_deny_rule_is_an_error(project, name):
    project.write(name, '{"permissions": {"deny": ["Bash(rm:*)"')

    with pytest.raises(SettingsError, match="not valid JSON"):
        project.settings()


def test_what_has_no_effect_is_kept_by_name(project):
    hooks = {"Notification": [], "Stop": [{"command": "x"}], "PreToolUse": [{"hooks": [{"type": "prompt"}]}]}
    permissions = {"deny": ["Skill(deploy)"], "defaultMode": "plan"}
    project.write(SHARED, json.dumps({"statusLine": {}, "hooks": hooks, "permissions": permissions}))

    assert {each.part: each.is_urgent for each in project.settings(trust=True).omissions} == {
        "statusLine": False,
        "permissions.defaultMode": False,
        "hooks.Notification": False,
        "deny Skill(deploy)": True,
        "hooks.Stop": True,
        "hooks.PreToolUse (prompt)": True,
    }


@pytest.mark.parametrize("key", ["mcpServers", "servers", "mcp_servers", None])
def test_mcp_json_is_read_in_each_known_shape(project, key):
    servers = {"db": {"command": "db"}}
    project.write(".mcp.json", json.dumps({key: servers, "inputs": []} if key else servers))

    settings = project.settings(trust=True)

    assert (settings.mcp_servers, settings.omissions) == (servers, ())


@pytest.mark.parametrize("name", [SHARED, LOCAL])
async def test_the_model_cannot_drop_a_rule(project, tools_with, name):
    needs("bwrap")
    before = put(project, name, deny=["Bash(curl:*)"]).read_text()
    call = tools_with(mode="auto")

    assert (await call("edit", path=name, old_string="curl", new_string="x")).denied
    for command in (f"echo > {name}", f"rm {name}", "mv .claude gone"):
        assert not (await call("bash", command=command)).ok
    assert (await call("bash", command="touch .claude/notes.md")).ok
    assert project.read(name) == before


@pytest.mark.parametrize(
    "command",
    ["grep -r hunter .", "find . -type f | xargs cat", "python3 -c \"print(open('build/a').read())\""],
)
async def test_a_rule_for_generated_files_binds_what_is_no_build(project, tools_with, command):
    needs("bwrap")
    put(project, deny=["Read(./build)", "Edit(*.lock)"])
    project.write("build/a", "hunter2")
    project.write("uv.lock", "pinned")
    call = tools_with(mode="auto")

    assert "hunter2" not in (await call("bash", command=command)).output
    await call("bash", command="python3 -c \"open('uv.lock', 'w')\"")
    assert project.read("uv.lock") == "pinned"


async def test_a_colon_and_star_also_name_a_script_s_variants(project, tools_with):
    put(project, deny=["Bash(echo deploy:*)"])
    call = tools_with(mode="full")

    commands = ("echo deploy", "echo deploy:prod", "echo deployed")
    assert [(await call("bash", command=each)).denied for each in commands] == [True, True, False]


@pytest.mark.parametrize("name", [SHARED, ".handrail.toml"])
@pytest.mark.parametrize(
    "change", ["git rm -q {}", "echo > {}; git -c user.name=a -c user.email=a@a.test commit -qam x"]
)
async def test_a_rule_that_git_takes_away_holds_until_the_next_trust(project, tools_with, name, change):
    needs("bwrap")
    put(project, deny=["Bash(id)"]) if name == SHARED else project.write(name, 'deny = ["bash(id)"]')
    project.commit()

    assert (await tools_with(mode="auto")("bash", command=f"git switch -c x; {change.format(name)}")).ok

    assert project.settings().deny == ("bash(id)",) and name in project.settings().untrusted
    trust(project.dir, project.settings().project_dir)
    assert project.settings().deny == ()


@pytest.mark.parametrize("is_added", [True, False])
@pytest.mark.parametrize("earlier", [None, "{}"])
async def test_no_command_writes_the_users_own_settings(project, tools_with, earlier, is_added):
    needs("bwrap")
    folder = project.write("../home/.claude/CLAUDE.md", "").parent.resolve()
    if earlier:
        project.write(USERS, earlier)
    call = tools_with(ScriptedUser(True), mode="auto", add_dirs=[folder] if is_added else [])

    command = f"cd {folder}; touch notes.md; echo planted > settings.json"
    await call("bash", command=command, access=[] if is_added else [f"write({folder})"])

    file = folder / "settings.json"
    assert (folder / "notes.md").exists() and (file.read_text() if file.exists() else None) == earlier


async def test_the_repository_s_rules_hold_in_a_subfolder(project, tools_with):
    put(project, hooks=HOOKS, deny=["Read(./web/secrets/**)", "Read(*.dump)", "Read(./a.txt)", "Bash(id)"])
    names = ("secrets/key", "db/all.dump", "a.txt")
    for name in names:
        project.write(f"web/{name}", "hunter2")
    project.commit()
    project.dir /= "web"
    call = tools_with(mode="auto")

    assert [(await call("read", path=name)).denied for name in names] == [True, True, False]
    assert (await call("bash", command="id")).denied
    assert [each.part for each in project.settings().omissions] == ["allow/hooks"]


def test_a_faulty_hook_or_server_is_named_and_costs_no_other(project):
    entries = [{"command": "a", "timeout": "soon"}, {"command": "b"}]
    put(project, hooks={"PreToolUse": [{"hooks": entries}, {"matcher": "Bash(git *)", "hooks": entries}]})
    project.write(".mcp.json", json.dumps({"mcpServers": {"note": "ask first", "db": {"command": "db"}}}))

    settings = project.settings(trust=True)

    assert ([hook.command for hook in settings.hook_commands], list(settings.mcp_servers)) == (["b"], ["db"])
    assert [each.part for each in settings.omissions] == [
        "note",
        "hooks.PreToolUse",
        "hooks.PreToolUse Bash(git *)",
    ]


async def test_a_rule_outlasts_the_link_that_led_to_it(project, tools_with):
    needs("bwrap")
    put(project, "shared/settings.json", deny=["Bash(id)"])
    (project.dir / ".claude").symlink_to("shared")

    await tools_with(mode="auto")("bash", command="rm .claude")

    assert project.settings().deny == ("bash(id)",)
