"""A Harbor environment with no Docker: a scratch root under bubblewrap, with this machine's programs in it.

Harbor's own Python imports this. `programs` names more folders to show, joined by colons.
"""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult

SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64")
INSTALLER_VARIABLES = ("UV_", "SSL_CERT_")


class Bubblewrap(BaseEnvironment):
    def __init__(self, *arguments, programs="", **options):
        super().__init__(*arguments, **options)
        self._programs = programs.split(":")

    @staticmethod
    def type():
        return "bubblewrap"

    def _validate_definition(self):
        """The task's environment folder is its workspace, so any will do."""

    async def start(self, force_build):
        self._root = Path(tempfile.mkdtemp())
        for folder in ("root", "tmp", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self._root / folder).mkdir(parents=True)
        await self.upload_dir(self.environment_dir, "/app")

    async def stop(self, delete):
        shutil.rmtree(self._root)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._outside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._outside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        shown = [word for path in (*SYSTEM, *self._programs) for word in ("--ro-bind-try", path, path)]
        variables = {
            name: value for name, value in os.environ.items() if name.startswith(INSTALLER_VARIABLES)
        }
        variables |= {"HOME": "/root", "PATH": ":".join([*self._programs, "/usr/bin", "/bin"])}
        process = await asyncio.create_subprocess_exec(
            *(shutil.which("bwrap"), "--bind", self._root, "/", *shown, "--dev", "/dev", "--proc", "/proc"),
            *("--unshare-pid", "--die-with-parent", "--chdir", cwd or "/app", "bash", "-c", command),
            env=variables | (self._merge_env(env) or {}),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        finally:
            if process.returncode is None:
                process.kill()
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)

    def _outside(self, path):
        return self._root / path.lstrip("/")
