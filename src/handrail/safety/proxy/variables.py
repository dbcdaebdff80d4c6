"""The variables that send a command's programs to the proxy."""

import json
from collections.abc import Mapping

from handrail.safety.environment import SHIMS

DIRECT = "localhost,127.0.0.1,::1,0.0.0.0,.localhost"
USUAL = ("http_proxy", "https_proxy", "all_proxy")
OVERRIDING = (
    "npm_config_proxy",
    "npm_config_https_proxy",
    "pnpm_config_proxy",
    "pnpm_config_https_proxy",
    "PIP_PROXY",
    "CARGO_HTTP_PROXY",
)
"""A proxy in these tools' own files would beat the usual variables, and cannot be reached from the sandbox."""


def with_proxy(environ: Mapping[str, str], port: int) -> dict[str, str]:
    """`environ`, with the proxy on `port` in place of the user's own."""
    url = f"http://127.0.0.1:{port}"
    ours = dict.fromkeys([*USUAL, *map(str.upper, USUAL), *OVERRIDING], url)
    ours |= dict.fromkeys(("no_proxy", "NO_PROXY", "npm_config_noproxy", "pnpm_config_noproxy"), DIRECT)
    ours["NODE_USE_ENV_PROXY"] = "1"
    java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
    appended = {
        "NODE_OPTIONS": f"--require {json.dumps(str(SHIMS / 'fetch-proxy.cjs'), ensure_ascii=False)}",
        "JAVA_TOOL_OPTIONS": " ".join([*java, "-Daether.connector.http.useSystemProperties=true"]),
        "GIT_CONFIG_PARAMETERS": f"'http.proxy={url}'",
    }
    ours |= {name: f"{environ.get(name, '')} {value}".strip() for name, value in appended.items()}
    replaced = set(map(str.lower, ours))
    return {name: value for name, value in environ.items() if name.lower() not in replaced} | ours
