"""Finding the programs that a command needs among folders that are otherwise private."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from handrail.safety.places import named_by, names, real, within
from handrail.safety.repositories import DEPENDENCIES

PROGRAM_FOLDERS = names("bin sbin shims condabin")
INSTALLED_PARTS = names("lib lib64 libexec versions installs packages tools pkg/tool")
"""What shows that the folder above a `bin` belongs to its programs."""
DISTRIBUTION_FOLDERS = names("/usr/bin /usr/sbin /bin /sbin")
MANAGED = names("""
    .rustup .pyenv .nvm .sdkman .jdks .conda/envs .virtualenvs .local/lib .local/share/uv/python
    .local/share/virtualenvs .local/share/mise .config/mise/config.toml .tool-versions
    .local/share/pnpm/global .bun/install/global .config/yarn/global
""")
"""Where version managers keep what their launchers run, which no PATH names."""
VARIABLES = names("""
    RUSTUP_HOME PYENV_ROOT NVM_DIR SDKMAN_DIR UV_PYTHON_INSTALL_DIR MISE_DATA_DIR JAVA_HOME GOROOT DOTNET_ROOT
    ANDROID_HOME ANDROID_SDK_ROOT FLUTTER_ROOT CUDA_HOME GEM_HOME CONDA_PREFIX VIRTUAL_ENV NODE_PATH
    LD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH PLAYWRIGHT_BROWSERS_PATH
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO
""")
SHARED = names(". .local .local/share .local/state .config .cache Library")
"""Folders of the home folder in which every program keeps things."""


class Toolchains:
    """The paths that it gives are not resolved, since the links on the way are needed too."""

    def __init__(self, home: Path, environ: Mapping[str, str], writable: Sequence[Path]) -> None:
        self._home = home
        self._environ = environ
        self._writable = writable
        self._shared = [real(home / name) for name in SHARED]

    def of_user(self) -> list[Path]:
        """What PATH, the variables and the version managers name."""
        found = [self._home / name for name in sorted(MANAGED)] + named_by(self._environ, sorted(VARIABLES))
        for folder in named_by(self._environ, ["PATH"]):
            if str(folder) not in DISTRIBUTION_FOLDERS and not self._is_commands(folder):
                found += [folder, *self._installation(folder)]
                for program in _links_in(folder):
                    found += [program, *self._installation(real(program).parent)]
        return self._narrow(path for path in found if not self._is_commands(path))

    def of_project(self, root: Path, cwd: Path) -> list[Path]:
        """The Pythons behind the project's virtual environments."""
        folders = [str(folder) for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)]
        with suppress(OSError), os.scandir(root) as entries:
            children = [entry for entry in entries if entry.is_dir()]
            folders += [child.path for child in children if child.name not in DEPENDENCIES]
        candidates = [f"{folder}{name}" for folder in folders for name in ("", "/.venv", "/venv")]
        environments = [Path(name) for name in candidates if os.path.isfile(f"{name}/pyvenv.cfg")]
        return self._narrow(path for each in environments for path in (each, *_base_python(each)))

    def _installation(self, programs: Path) -> Iterator[Path]:
        """The folder that these programs were installed into, unless it is the user's own or a project."""
        prefix = real(programs).parent
        if programs.name not in PROGRAM_FOLDERS or not self._narrow([prefix]):
            return
        is_tucked_away = any(name.startswith(".") for name in prefix.parts)
        if os.path.exists(prefix / ".git") and not is_tucked_away:
            return
        if any(os.path.isdir(prefix / name) for name in INSTALLED_PARTS):
            yield prefix
            yield from _base_python(prefix)

    def _is_commands(self, path: Path) -> bool:
        """Whether a command could make `path` lead anywhere."""
        return any(within(real(step), self._writable) for step in (path, *path.parents))

    def _narrow(self, paths: Iterable[Path]) -> list[Path]:
        existing = filter(os.path.exists, dict.fromkeys(paths))
        return [path for path in existing if not any(within(each, [real(path)]) for each in self._shared)]


def _base_python(environment: Path) -> Iterator[Path]:
    """The Python that a virtual environment was made from. A command can write the link, so it is checked."""
    python = environment / "bin/python"
    prefix = real(python).parent.parent
    if os.path.islink(python) and any(prefix.glob("lib*/p*[0-9]*/os.py")):
        yield from (python, prefix)


def _links_in(folder: Path) -> list[Path]:
    """The programs in `folder` that are links to somewhere else."""
    with suppress(OSError), os.scandir(folder) as entries:
        links = [entry.path for entry in entries if entry.is_symlink() and entry.is_file()]
        return [Path(link) for link in links if "/" in os.readlink(link) and os.access(link, os.X_OK)]
    return []
