"""Finding a project's obvious check."""

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from handrail.workspace.textfile import start_of

LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}


def find_check(root: Path) -> str:
    """The project's obvious check, if it has one."""

    def text(name: str) -> str:
        return start_of(root / name) or ""

    with contextlib.suppress(ValueError, AttributeError, TypeError):
        scripts = json.loads(text("package.json")).get("scripts", {})
        runner = next((name for lock, name in LOCK_FILES.items() if (root / lock).exists()), "npm")
        for name in ("test", "check", "typecheck", "build"):
            if name in scripts and "no test specified" not in scripts[name]:
                return f"{runner} run {name}"
    configured = any(
        "pytest" in text(name) for name in ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini")
    )
    if configured or any(
        any(root.glob(pattern)) for pattern in ("test_*.py", "test*/test_*.py", "test*/*/test_*.py")
    ):
        return "pytest -q"
    for name, command in (("Cargo.toml", "cargo test"), ("go.mod", "go test ./...")):
        if (root / name).exists():
            return command
    target = re.search(r"^(test|check)\s*:", text("Makefile") or text("makefile"), re.MULTILINE)
    return f"make {target[1]}" if target else ""


def named_checks(setting: Sequence[str], found: str) -> list[str]:
    """The commands of the setting `check`, with the `found` one in place of `auto`."""
    return list(dict.fromkeys(filter(None, (found if each == "auto" else each for each in setting))))
