import json

import pytest

from handrail import SettingsError
from handrail.llm.endpoint import NoModel, resolve
from handrail.settings.trust import trust
from support.project import KEY


@pytest.fixture
def load(project):
    return lambda variables={}, **options: project.settings(environ=project.env | variables, **options)


def users_file(project, text):
    project.state.mkdir(exist_ok=True)
    (project.state / "config.toml").write_text(text)


def test_each_layer_overrides_the_one_below(project, load):
    assert load().max_steps == 100
    users_file(project, "max_steps = 1")
    assert load().max_steps == 1
    project.write(".handrail.toml", "max_steps = 2")
    assert load().max_steps == 1
    assert load(trust=True).max_steps == 2
    variables = {"HANDRAIL_MAX_STEPS": "3"}
    assert load(variables, trust=True).max_steps == 3
    config = project.write("more.toml", "max_steps = 4")
    assert load(variables, trust=True, config=config).max_steps == 4
    assert load(variables, trust=True, config=config, max_steps=5).max_steps == 5


def test_deny_rules_add_up(project, load):
    users_file(project, 'deny = ["bash(git push *)"]')

    assert load(deny=["read(a)"]).deny == ("bash(git push *)", "read(a)")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("address", ["/v1", "/v1/", "/v1/chat/completions"])
def test_a_scripts_json_file_works_as_people_save_it(project, load, encoding, address):
    values = {"api_base": f"http://127.0.0.1:9{address}", "api_key": f" {KEY} ", "Model": "模型"}
    text = json.dumps(values, indent=1, ensure_ascii=False).replace("\n", "\r\n")

    endpoint = resolve(load(config=project.write("config.json", text.encode(encoding))))

    assert (endpoint.url, endpoint.key, endpoint.model) == (
        "http://127.0.0.1:9/v1/chat/completions",
        KEY,
        "模型",
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('mode = "yolo"', "mode is wrong.*read-only, ask, auto, full"),
        ("max_step = 3", "no setting named max_step. Did you mean max_steps"),
        ("max_steps = 0", "max_steps is wrong"),
        ("model = “x”", "curly quotes"),
        ('deny = ["bash(rm"]', "deny is wrong"),
        ('encodings = ["klingon"]', "encodings is wrong"),
        ('add_dirs = ["nowhere"]', "not a folder"),
    ],
)
def test_a_wrong_setting_names_the_file_the_key_and_what_is_allowed(project, load, text, words):
    with pytest.raises(SettingsError, match=f"bad.toml.*{words}"):
        load(config=project.write("bad.toml", text))


def test_trust_lasts_until_the_file_changes(project, load):
    project.write(".env", "DATABASE_URL=x\nHANDRAIL_MODE=full\n")
    assert (load().mode, load().untrusted) == ("auto", {".env": "new"})

    trust(project.dir, load().project_dir)
    project.write(".env", "DATABASE_URL=y\nHANDRAIL_MODE=full\n")
    assert (load().mode, load().untrusted) == ("full", {})
    assert "DATABASE_URL" not in load().environ

    project.write(".env", "HANDRAIL_MODE=full\nHANDRAIL_NETWORK=1\n")
    assert (load().mode, load().network, load().untrusted) == ("full", False, {".env": "changed"})


def test_a_dotenv_without_our_variables_raises_no_question(project, load):
    project.write(".env", "DATABASE_URL=x\n")

    assert load().untrusted == {}


def test_the_default_mode_in_the_home_folder_is_ask(project):
    assert project.settings(workdir=project.home).mode == "ask"


@pytest.mark.parametrize(
    ("variables", "model", "url"),
    [
        ({"DEEPSEEK_API_KEY": KEY}, "", "https://api.deepseek.com/chat/completions"),
        ({"DEEPSEEK_API_KEY": KEY}, "deepseek-anthropic", "https://api.deepseek.com/anthropic/v1/messages"),
        ({"OPENAI_API_KEY": KEY}, "", "https://api.openai.com/v1/responses"),
        (
            {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": "http://gate/v1"},
            "m",
            "http://gate/v1/chat/completions",
        ),
        ({"ANTHROPIC_API_KEY": KEY}, "", "https://api.anthropic.com/v1/messages"),
        ({"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_BASE_URL": "http://gate"}, "", "http://gate/v1/messages"),
        ({"MOONSHOT_API_KEY": KEY}, "kimi-cn", "https://api.moonshot.cn/v1/chat/completions"),
    ],
)
def test_one_exported_key_is_enough(load, variables, model, url):
    endpoint = resolve(load(variables, model=model))

    assert (endpoint.url, endpoint.key) == (url, KEY)


def test_a_providers_key_never_goes_elsewhere(project, load):
    variables = {"OPENAI_API_KEY": KEY}
    assert resolve(load(variables, base_url="http://other/v1", model="m")).key == ""
    with pytest.raises(SettingsError, match="export DEEPSEEK_API_KEY"):
        resolve(load(variables, model="deepseek"))

    users_file(project, f'model = "deepseek/x"\napi_key = "{KEY}"')
    assert resolve(load()).key == KEY
    assert resolve(load(base_url="http://other/v1")).key == ""


def test_a_provider_of_the_users_own(project, load):
    users_file(
        project, '[providers.work]\nbase_url = "http://gate/v1"\nkey_variable = "WORK_KEY"\nmodel = "big"'
    )

    endpoint = resolve(load({"WORK_KEY": KEY}, model="work"))

    assert (endpoint.name, endpoint.host, endpoint.key) == ("work/big", "gate", KEY)


def test_with_nothing_set_the_message_offers_the_embedded_model(load):
    with pytest.raises(NoModel, match="-m local"):
        resolve(load())


@pytest.mark.parametrize("window", [128_000, 64_000])
def test_the_window_that_an_own_provider_names_wins_over_the_catalog(project, load, window):
    users_file(project, f'[providers.work]\nbase_url = "http://gate/v1"\ncontext_window = {window}')

    assert resolve(load(model="work/deepseek-v4")).window == window


def test_a_saved_key_stays_with_its_provider_in_any_letter_case(project, load):
    users_file(project, f'model = "DeepSeek/x"\napi_key = "{KEY}"')

    assert resolve(load(model="DEEPSEEK/y")).key == KEY
    assert resolve(load(base_url="http://other/v1")).key == ""
    with pytest.raises(SettingsError, match="export OPENAI_API_KEY"):
        resolve(load(model="openai/y"))
