"""Real clients in the sandbox, downloading over TLS on loopback: directly, and through the proxy."""

import asyncio
import shutil
import time
from unittest.mock import patch

from rig import scratch

from handrail.build import build_registry
from handrail.safety.proxy import routes
from support.hosts import Internet, with_tls
from support.registry import CLIENTS, Registry, trusting

MEGABYTES = 50
ROUNDS = 5
SECONDS = 15
"""A quick client gets more rounds, since noise weighs more in its time."""


def measure(installed):
    """It runs the checkout, not `installed`, so that a name can lead to loopback."""
    internet = Internet()
    with scratch() as (project, _), patch.multiple(routes, resolve=internet.resolve, dial=internet.dial):
        registry = Registry(project, MEGABYTES * 10**6)
        project.env |= trusting(with_tls(registry, project.dir, "registry.test", "localhost"))
        project.env |= {
            "PIP_CONFIG_FILE": "/dev/null",
            "npm_config_globalconfig": "/dev/null",
            "UV_NO_CONFIG": "1",
        }
        internet.serve("registry.test", registry)
        with registry:
            for client in CLIENTS:
                direct, proxied = asyncio.run(_best_times(project, CLIENTS[client], registry.server_port))
                figure = f"{direct / proxied:.0%} of its direct speed ({proxied:.2f} s against {direct:.2f})"
                yield f"`{client}` gets {MEGABYTES} MB through the proxy", figure, "80%"


async def _best_times(project, command, port):
    ways = [
        (build_registry(project.dir, environ=project.env, network=True), f"https://localhost:{port}", []),
        (
            build_registry(project.dir, environ=project.env, allow=["host(registry.test)"]),
            "https://registry.test",
            [],
        ),
    ]
    deadline, rounds = time.monotonic() + SECONDS, 0
    while rounds < ROUNDS or time.monotonic() < deadline:
        rounds += 1
        for tools, url, times in ways:
            (folder := project.dir / "download").mkdir()
            started = time.monotonic()
            result = await tools.invoke("bash", {"command": command.format(url=url), "workdir": "download"})
            times.append(time.monotonic() - started)
            assert result.exit_code == 0, result.output
            shutil.rmtree(folder)
    for hook in (hook for tools, _, _ in ways for hook in tools.hooks):
        await hook.aclose()
    return [min(times) for _, _, times in ways]
