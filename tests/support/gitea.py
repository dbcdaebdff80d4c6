"""A real Gitea on loopback, with an owner, a bot that can write, and an outsider."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx2

from support.project import NOBODY, free_port, listens, needs, wait_until

CONFIG = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


class Gitea:
    def __init__(self, port, tokens):
        self.url, self.tokens = f"http://127.0.0.1:{port}", tokens

    def call(self, user, method, path, **body):
        headers = {"authorization": f"token {self.tokens[user]}"}
        response = httpx2.request(
            method, f"{self.url}/api/v1{path}", json=body, headers=headers, trust_env=False, timeout=60
        )
        response.raise_for_status()
        return response.json() if response.content else None


@contextlib.contextmanager
def serving():
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        program = shutil.copy(needs("gitea"), folder)  # where it lies, nobody may be unable to run it
        (folder / "app.ini").write_text(CONFIG.format(port=port))
        how = {"cwd": folder, "env": {"PATH": os.defpath, "HOME": name, "USER": "nobody"}}
        if os.getuid() == 0:  # it refuses to run as root
            how |= {"user": NOBODY, "group": NOBODY}
            for path in (folder, folder / "app.ini"):
                os.chown(path, NOBODY, NOBODY)
        gitea = [program, "--work-path", name, "--config", folder / "app.ini"]

        def token_from(command):
            return (
                subprocess.check_output([*gitea, "admin", "user", *command.split()], **how)
                .split()[-1]
                .decode()
            )

        def add_user(user):
            options = "--random-password --must-change-password=false --access-token"
            return token_from(f"create --username {user} --email {user}@example.invalid {options}")

        subprocess.run([*gitea, "migrate"], check=True, stdout=subprocess.DEVNULL, **how)
        tokens = {user: add_user(user) for user in ("owner", "bot", "outsider")}
        tokens["narrow bot"] = token_from(
            "generate-access-token --username bot --token-name narrow --scopes write:issue,write:repository"
        )
        with subprocess.Popen([*gitea, "web"], stdout=subprocess.DEVNULL, **how) as process:
            try:
                wait_until(lambda: listens(port), 60)
                yield Gitea(port, tokens)
            finally:
                process.kill()
