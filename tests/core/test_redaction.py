import json
from urllib.parse import quote

import pytest

from handrail.core.redaction import Redactor, mask
from handrail.core.secrets import looks_secret, secrets_in_table

VALUE = "sk_live_51Hq8vT2mZp7Lw4Xc9Rb"


def knowing(**variables):
    return Redactor(secrets_in_table(variables, is_private=True))


@pytest.mark.parametrize(
    "name",
    [
        "AWS_SECRET_ACCESS_KEY",
        "HF_TOKEN",
        "PGPASSWORD",
        "MYSQL_PWD",
        "DB_PASS",
        "SSHPASS",
        "npm_config__authToken",
        "SECRET_KEY_BASE",
        "GH_PAT",
        "OPENAI_APIKEY",
        "x-api-key",
        "TF_TOKEN_app_terraform_io",
    ],
)
def test_these_names_look_secret(name):
    assert looks_secret(name, "hunter2")


@pytest.mark.parametrize(
    "variable",
    [
        "PWD=/a/b",
        "OLDPWD=x",
        "SSH_AUTH_SOCK=s",
        "XAUTHORITY=x",
        "GIT_AUTHOR_NAME=A",
        "TOKENIZERS_PARALLELISM=2",
        "MAX_TOKENS=4096",
        "GIT_CONFIG_KEY_0=user.name",
        "KEYBOARD=us",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/sa.json",
        "TOKEN_TTL=60",
        "USE_TOKEN=true",
        "NEXT_PUBLIC_MAP_KEY=abc",
        "TOKEN_URL=https://example.com/token",
        "HANDRAIL_PASS_ENV=A",
        "GITHUB_SHA=3f786850e387550fdab836ed7e6dc881de23001b",
    ],
)
def test_these_variables_do_not(variable):
    assert not looks_secret(*variable.split("="))


@pytest.mark.parametrize("spell", [str, repr, json.dumps, quote, lambda value: json.dumps(json.dumps(value))])
def test_a_value_is_masked_however_it_is_escaped(spell):
    value = 'q7"Lk\\9 密码&Zx41'

    assert knowing(DB_PASSWORD=value)(f"<{spell(value)}>").strip("<>'\"\\") == mask("DB_PASSWORD")


def test_each_line_of_a_long_key_is_masked_but_not_its_armour():
    lines = ["-----BEGIN PRIVATE KEY-----", "MIIEvQIBADANBgkq7hkiG9w0BAQEF", "AASCBKcwggSj4gEAAoIBAQC7"]
    numbered = "\n".join(f"{number}\t{line}" for number, line in enumerate(lines))

    masked = knowing(SIGNING_KEY="\n".join(lines))(numbered)

    assert lines[1] not in masked and lines[2] not in masked


@pytest.mark.parametrize("cut", range(1, len(VALUE)))
def test_a_cut_through_a_secret_leaves_no_telling_part(cut):
    masked = knowing(KEY=VALUE)(f"key={VALUE[:cut]}\n[… 9 bytes left out …]\n{VALUE[cut:]};")

    assert not any(VALUE[start : start + 3] in masked for start in range(len(VALUE) - 2))


@pytest.mark.parametrize(
    "text",
    [
        "DB_PASSWORD={}",
        'export DB_PASSWORD="{}"',
        '{{"DB_PASSWORD": "{}"}}',
        "DB_PASSWORD: {}",
        "db_password='{}'",
    ],
)
def test_a_plain_word_is_masked_beside_its_name(text):
    assert knowing(DB_PASSWORD="postgres")(text.format("postgres")) == text.format(mask("DB_PASSWORD"))


@pytest.mark.parametrize(
    "text",
    [
        "image: postgres:16\nuser = 'postgres'",
        "Start lm-studio first.",
        "connect(password=password)",
        'key.startswith("sk_live_")',
        'f"mysql://{user}:{password}@{host}/db"',
        "amqp://guest:${RABBIT_PASSWORD}@mq redis://:%s@cache https://me:$TOKEN@host",
        "postgres://user:<password>@host or mysql://user:pass@host",
        '["http://localhost:3000","me@example.com"] http://localhost:3000/@vite/client ssh://git@host:22/a',
        r"re.match(r'mysql://([^:]+):([^@]+)@', url)",
        "echo ${DB_PASS} and use https:// links from https://auth.example.com",
        "claude-sonnet-4-5-20250929 on http://localhost:8080",
    ],
)
def test_ordinary_text_is_left_alone(text):
    redact = knowing(
        DB_PASSWORD="postgres",
        PASSWORD="password",
        OPENAI_API_KEY="lm-studio",
        STRIPE=VALUE,
        DATABASE_URL="mysql://app:${DB_PASS}@db",
        WEBHOOK="https://hooks.example.com/T0a1b2c3d4e5f6g7h8",
        TOKEN_ISSUER="https://auth.example.com",
        MODEL="claude-sonnet-4-5-20250929",
        APP_URL="http://localhost:8080",
    )

    assert redact(text) == text


@pytest.mark.parametrize(
    "url", ["https://me:{}@host/a", "redis://:{}@host", "jdbc:mysql://host/db?user=a&password={}&ssl=1"]
)
@pytest.mark.parametrize("password", ["hunter2", "p@ss:w0rd"])
def test_a_password_in_any_url_is_masked_once(url, password):
    redact = Redactor()

    assert redact(redact(url.format(password))) == url.format(mask("password"))


@pytest.mark.parametrize("password", ["postgres", "a(b1", "Xy7/k#q9Lm2", "p@ss#q9Lm2"])
def test_any_password_of_a_known_url_is_masked(password):
    url = f"postgres://postgres:{password}@db/app"

    assert password not in knowing(DATABASE_URL=url)(url).removeprefix("postgres://postgres")


def test_a_token_that_is_a_urls_user_is_masked_once():
    redact = Redactor()

    assert redact(redact(f"https://{VALUE}@host")) == f"https://{mask('password')}@host"


@pytest.mark.parametrize(
    "variable",
    [
        "MAVEN_OPTS=-Xmx1g -Dhttp.proxyPassword={}",
        "OTEL_EXPORTER_OTLP_HEADERS=a=b,Authorization=Bearer {}",
        "CONNECTION=Server=db;User Id=sa;Password={};",
        "DSN=root:{}@tcp(db:3306)/app",
        'SERVICES={{"db": {{"password": "{}"}}}}',
        "BUNDLE_GEMS__EXAMPLE__COM=me:{}",
    ],
)
def test_a_secret_within_a_value_is_masked(variable):
    text = variable.format("Summer2024!")
    name, _, value = text.partition("=")

    assert "Summer" not in Redactor(secrets_in_table({name: value}))(text)
