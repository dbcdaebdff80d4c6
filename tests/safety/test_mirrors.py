"""Package managers' files as users write them: the mirror stays, and the token goes."""

import random
import string

import pytest

from handrail.safety.mirrors import is_clean, package_settings

FEEDS = "".join(
    f'[[index]]\nurl = "https://{feed}/simple"\n'
    for feed in (
        "m.invalid/3F2504E0-4F89-11D3-9A0C-0305E82C3301/_packaging/own",
        "packages.aliyun.com/5f4a1b2c3d4e5f60718293a4",
        "m.invalid/20240501T000000Z",
    )
)
FILES = {
    ".npmrc": (
        "\ufeff@auth0:registry=https://m.invalid/\r\n//m.invalid/:_authToken=HUSH\r\n; old: HUSH\r\n_auth = HUSH\r\n",
        "@auth0:registry=https://m.invalid/\n",
    ),
    ".config/pip/pip.conf": (
        "[global]\nextra-index-url =\n    https://me:HU/SH@m.invalid/a\n    https://m.invalid/b?sig=HUSH\nproxy = me:HUSH@p:1\n",
        "[global]\nextra-index-url =\n    https://m.invalid/a\n    https://m.invalid/b\nproxy = p:1\n",
    ),
    ".cargo/config.toml": (
        '[registries.own]\ntoken = "HUSH"\nindex = "sparse+https://m.invalid/"\n[env]\nA = "HUSH"\n'
        '[build]\nrustflags = [\n  "-Cdebuginfo=0",\n]\n',
        '[registries.own]\nindex = "sparse+https://m.invalid/"\n[build]\nrustflags = [\n  "-Cdebuginfo=0",\n]\n',
    ),
    ".config/pypoetry/config.toml": (
        '[virtualenvs]\nin-project = true\n[pypi-token]\npypi = "HUSH"\n',
        "[virtualenvs]\nin-project = true\n",
    ),
    ".condarc": (
        "channels:\n  - https://m.invalid/t/HUSH-0123456789abcdef/own\n  - defaults\n",
        "channels:\n  - https://m.invalid/own\n  - defaults\n",
    ),
    ".config/uv/uv.toml": (
        f'[[index]]\nurl = "https://dl.cloudsmith.io/q7Hv2mZp7Lw4XkTe/own/simple"\n{FEEDS}',
        f'[[index]]\nurl = "https://dl.cloudsmith.io/own/simple"\n{FEEDS}',
    ),
    ".config/pdm/config.toml": (
        '[pypi]\nurl = "https://m.invalid/q7Hv2mZp7Lw4XkTe/simple"\n'
        '[pypi.b]\nurl = "https://m.invalid/F/own/auth/3f2b8c1e-7a4d-4e9b-b6c2-91d0e5a7f3c8/python/"\n'
        '[pypi.c]\nurl = "https://m.invalid/artifactory/api/pypi/python311-releases-2026/simple"\n',
        '[pypi]\nurl = "https://m.invalid/simple"\n'
        '[pypi.b]\nurl = "https://m.invalid/F/own/auth/python/"\n'
        '[pypi.c]\nurl = "https://m.invalid/artifactory/api/pypi/python311-releases-2026/simple"\n',
    ),
    ".pip/pip.conf": (
        "[global]\nextra-index-url =\n  https://m.invalid/a?token=HUSH\n  https://m.invalid/b\n",
        "[global]\nextra-index-url =\n  https://m.invalid/a\n  https://m.invalid/b\n",
    ),
    ".yarnrc.yml": (
        "npmScopes:\n  own:\n    npmAuthToken: >\n      HUSH\n    npmRegistryServer: https://m.invalid\n",
        "npmScopes:\n  own:\n    npmRegistryServer: https://m.invalid\n",
    ),
    ".yarnrc": (
        'registry "https://m.invalid"\n"//m.invalid/:_authToken" "HUSH"\n',
        'registry "https://m.invalid"\n',
    ),
    ".gemrc": (
        ":sources:\n- https://m.invalid/\n:rubygems_api_key: HUSH\n",
        ":sources:\n- https://m.invalid/\n",
    ),
    ".config/go/env": ("GOPROXY=https://me:HUSH@m.invalid,direct\n", "GOPROXY=https://m.invalid,direct\n"),
    ".gradle/gradle.properties": (
        "nexus=HUSH\nsystemProp.https.proxyHost=p\nsystemProp.https.proxyPassword=HUSH\n",
        "systemProp.https.proxyHost=p\n",
    ),
    ".gradle/init.d/own.gradle": ("maven { credentials { password 'HUSH' } }", ""),
    ".m2/settings.xml": (
        '<?xml version="1.0" encoding="UTF-8"?><settings xmlns="urn:m"><!-- HUSH --><servers><server><id>HUSH</id></server>'
        "</servers><mirrors><mirror><url>https://m.invalid</url></mirror></mirrors></settings>",
        "<settings><mirrors><mirror><url>https://m.invalid</url></mirror></mirrors></settings>",
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_the_mirror_stays_and_the_token_goes(project, name):
    written, expected = FILES[name]
    project.write(f"../home/{name}", written)

    assert dict(package_settings(project.settings(), [])) == {project.home / name: expected}


def test_a_broken_file_is_left_out(project):
    project.write("../home/.m2/settings.xml", "<settings><password>HUSH")

    assert not list(package_settings(project.settings(), []))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('# user guide\n[source.m]\nregistry = "ssh://git@m.invalid/index"\n[env]\nCC = "clang"\n', True),
        ('[registry]\nglobal-credential-providers = ["cargo:token"]\n', True),
        ('[registry]\ntoken = "HUSH"\n', False),
        ('[registries]\nown = { index = "https://m.invalid", token = "HUSH" }\n', False),
        ('[http]\nproxy = "me:HUSH@p:1"\n', False),
    ],
)
def test_only_a_login_keeps_cargos_own_file_closed(project, text, expected):
    assert is_clean(project.write("config.toml", text)) == expected


@pytest.mark.parametrize(("extra", "size"), [("", 20), ("", 32), ("-_", 22), ("-_", 43)])
def test_nearly_every_random_token_leaves_a_mirror_s_path(project, extra, size):
    chance, alphabet = random.Random(1), string.ascii_letters + string.digits + extra
    tokens = ["".join(chance.choices(alphabet, k=size)) for _ in range(500)]
    project.write(
        "../home/.pip/pip.conf", "".join(f"url = https://m.invalid/{each}/simple\n" for each in tokens)
    )

    ((_, text),) = package_settings(project.settings(), [])

    assert sum(token in text for token in tokens) <= 10
