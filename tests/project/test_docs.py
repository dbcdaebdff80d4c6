import json
import re
import sys
import tomllib

import pytest
import yaml

import handrail
from handrail.conversation.commands import COMMANDS
from handrail.settings.providers import PROVIDERS
from handrail.settings.values import table
from support.fakes import calls, says
from support.project import CHECKOUT, HANDRAIL

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
NEEDS_MORE = re.compile(r"git clone|uv tool|scripts/|benchmarks/|evals")
"""Installing has tests of its own, and measuring takes minutes."""


def page(name):
    return (CHECKOUT / "docs" / f"{name}.md").read_text()


def examples(*languages):
    return [
        pytest.param(language, code, id=f"{path.name}-{number}")
        for path in PAGES
        for number, (language, code) in enumerate(re.findall(r"(?ms)^```(\w+)\n(.*?)^```", path.read_text()))
        if language in languages and not NEEDS_MORE.search(code)
    ]


@pytest.mark.parametrize(("language", "code"), examples("sh", "python"))
def test_the_example_runs(project, server, language, code):
    def step(request):
        return says("done") if request.results else calls("write", path="NEWS", content="News.\n")

    project.commit()
    project.env["PATH"] = f"{HANDRAIL.parent}:{project.env['PATH']}"
    server.play(*[step] * 20)

    run = project.finish(
        project.start(
            "-ec" if language == "sh" else "-c", code, program="bash" if language == "sh" else sys.executable
        )
    )

    assert (run.code, bool(run.stdout)) == (0, True), run.stderr


@pytest.mark.parametrize(("language", "code"), examples("toml", "json"))
def test_the_settings_example_is_accepted(project, language, code):
    given = (tomllib if language == "toml" else json).loads(code)
    if editor := given.get("agent_servers"):
        assert project.handrail(*editor["handrail"]["args"], "--help").code == 0
    else:
        assert len(project.settings(config=project.write(f"example.{language}", code)).origins) == len(given)


def test_the_settings_page_is_the_settings_table():
    def row(setting):
        default = json.dumps(setting.default, separators=(",", ":"))
        default = "" if default in ('""', "null", "[]", "{}") else f"`{default}`"
        choices = f" One of {', '.join(setting.choices)}." if setting.choices else ""
        flags = ", ".join(f"`{flag}`" for flag in setting.flags)
        return f"| `{setting.name}` | {flags} | {default} | {setting.help}{choices} |".replace("*", r"\*")

    assert re.findall(r"(?m)^\| `\w+` .*", page("settings")) == list(map(row, table().values()))


def test_every_provider_command_and_exported_name_is_documented():
    for name, words in {
        "models": PROVIDERS,
        "usage": [f"/{name}" for name in (command.name for command in COMMANDS)],
        "python": handrail.__all__,
    }.items():
        assert [word for word in words if not re.search(rf"{word}\b", page(name))] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    links = re.findall(r"\]\((?!http)([^)#]+)", path.read_text())

    assert [link for link in links if not (path.parent / link).exists()] == []


def test_the_architecture_names_only_files_that_exist():
    paths = [f"{path}/" if path.is_dir() else str(path) for path in CHECKOUT.glob("src/handrail/**/*")]
    names = re.findall(r"`([\w/]+(?:\.py|\.bash|/))`", page("architecture").split("## Stored formats")[0])

    assert names and [name for name in names if not any(path.endswith(f"/{name}") for path in paths)] == []


def test_the_changelog_begins_with_this_version():
    assert re.search(r"(?m)^## (.*)", (CHECKOUT / "CHANGELOG.md").read_text())[1] == handrail.__version__


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("pipelines/*.yml")), ids=lambda path: path.name)
def test_a_pipeline_parses_and_puts_no_event_text_in_a_shell_line(path):
    lines = re.findall(
        r'"(?:run|script)": (\[.*?\]|"(?:\\.|[^"])*")', json.dumps(yaml.safe_load(path.read_text()))
    )

    assert any("handrail bot" in line for line in lines)
    assert not any("${{" in line for line in lines)
