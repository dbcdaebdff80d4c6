import json

import pytest

from handrail import SettingsError, build_registry
from handrail.settings.trust import trust
from support.project import KEY

RULES = 'deny = ["read(secrets/**)"]\ncheck = ["make test"]\n'


def accept(project):
    trust(project.dir, project.settings(trust=True).project_dir)


def keep_only_fingerprints(project):
    """Make the stored choices what version 0.1 wrote."""
    path = project.settings().project_dir / "choices.json"
    trusted = json.loads(path.read_text())["trusted"]
    path.write_text(json.dumps({"format": 1, "trusted": trusted, "allow": [], "check": None}))


def test_only_the_deny_rules_of_untrusted_files_count(project):
    project.write(".handrail.toml", RULES + 'allow = ["bash"]\nno_such_setting = 1\n')
    project.write(".env", "HANDRAIL_DENY=bash(rm *)\nHANDRAIL_MODE=full\n")

    settings = project.settings()

    assert set(settings.deny) == {"read(secrets/**)", "bash(rm *)"}
    assert (settings.allow, settings.check, settings.mode) == ((), (), "auto")


@pytest.mark.parametrize("now", ['mode = "full"\n', "not toml", None])
def test_the_trusted_version_stays_in_force_until_the_user_decides(project, now):
    path = project.write(".handrail.toml", RULES)
    accept(project)
    path.unlink()
    if now:
        path.write_text(now)

    settings = project.settings()
    assert (settings.deny, settings.check, settings.mode) == (("read(secrets/**)",), ("make test",), "auto")
    assert settings.untrusted == {".handrail.toml": "changed"}

    trust(project.dir, settings.project_dir, revoke=True)
    assert project.settings().check == ()


def test_a_new_deny_rule_adds_to_the_trusted_version(project):
    project.write(".handrail.toml", RULES)
    accept(project)
    project.write(".handrail.toml", 'deny = ["bash(rm *)"]')

    assert project.settings().deny == ("read(secrets/**)", "bash(rm *)")


def test_an_unattended_run_stops_when_the_trusted_version_is_not_known(project, server):
    project.write(".handrail.toml", RULES)
    accept(project)
    keep_only_fingerprints(project)
    project.write(".handrail.toml", RULES + "# a comment\n")

    run = project.handrail("-p", "go")

    assert run.code == 2 and "handrail trust" in run.stderr and not server.requests
    with pytest.raises(SettingsError, match="not known"):
        build_registry(project.dir, environ=project.env)
    assert [project.handrail(*words).code for words in (["trust"], ["-p", "go"])] == [0, 0]


def test_a_file_trusted_with_version_0_1_is_learned_while_it_is_unchanged(project):
    project.write(".handrail.toml", RULES)
    accept(project)
    keep_only_fingerprints(project)
    assert project.settings().untrusted == {}

    project.write(".handrail.toml", "")

    assert project.settings().check == ("make test",)


@pytest.mark.parametrize(
    ("name", "text", "more"),
    [
        (".env", "HANDRAIL_API_KEY={}\n", "HANDRAIL_MODE=full\n"),
        (".handrail.toml", 'api_key = "{}"\n', 'mode = "full"\n'),
    ],
)
def test_a_trusted_file_s_key_is_not_stored(project, name, text, more):
    project.write(name, text.format(KEY))
    accept(project)
    assert KEY not in (project.settings().project_dir / "choices.json").read_text()

    project.write(name, text.format(KEY) + more)
    assert (project.settings().api_key, project.settings().mode) == (KEY, "auto")

    project.write(name, text.format("sk-another-0123456789"))
    assert (project.settings().api_key, project.settings().untrusted) == ("", {name: "unknown"})


@pytest.mark.parametrize("is_trusted", [False, True])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("deny = ['read(secrets\\**)']", r"read\(secrets.*write / between"),
        ('deny = ["read(*.{pem,key})"]', "one rule for each"),
        ('deny = ["read(a), read(b)"]', "its own quotes"),
        ('deny = ["read($HOME/a)"]', "home folder"),
        ('deny = ["fetch(domain:example.com)"]', "host alone"),
        ('deny = ["bash()"]', "empty"),
        ('deny = ["secrets/**"]', "secrets"),
        ('deny = ["read(a)"', "not valid TOML"),
        ('[mcp_servers.a]\ncommand = "a"\ndeny = ["read(a)"]', r"read\(a\).*under mcp_servers.a"),
        ('[extra_body]\ndeny = "read(a)"', "under extra_body"),
        ('[permissions]\ndeny = ["read(a)"]', "under permissions"),
    ],
)
def test_a_deny_rule_that_would_do_nothing_is_an_error(project, text, words, is_trusted):
    project.write(".handrail.toml", text)

    with pytest.raises(SettingsError, match=f"handrail.toml.*{words}"):
        project.settings(trust=is_trusted)


def test_ordinary_deny_rules_are_accepted(project):
    rules = (
        "read(app/\\[id\\]/**)",
        "read(~/logs)",
        "read(~$*.docx)",
        "bash(find * -exec rm {} +)",
        "mcp__a__*",
    )

    assert project.settings(deny=rules).deny == rules
