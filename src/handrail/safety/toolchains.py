"""Finding the programs that a command needs among folders that are otherwise private."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from handrail.safety.finder import DEPENDENCIES
from handrail.safety.places import named_by, names, real, within

PROGRAM_FOLDERS = names("bin sbin shims condabin")
LIBRARIES = names("lib lib64 libexec pkg/tool")
"""What shows that the folder above a `bin` belongs to its programs."""
PARTS = sorted(LIBRARIES | PROGRAM_FOLDERS | names("versions installs packages tools plugins"))
"""What programs need of a folder that holds other things too, such as their logins."""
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
SHARED = names(
    ". .local .local/share .local/state .config .cache Library Desktop Documents Downloads 桌面 文档 下载"
)
"""Folders of the home folder in which all sorts of things are kept."""


class Toolchains:
    """Finds the folders that programs need. They are not resolved, since the links on the way are needed too."""

    def __init__(self, home: Path, environ: Mapping[str, str], writable: Sequence[Path]) -> None:
        self._home = home
        self._environ = environ
        self._writable = writable
        self._shared = [real(home / name) for name in SHARED]
        self._too_wide = {each for folder in self._shared for each in (folder, *folder.parents)}

    def of_user(self) -> list[Path]:
        """What PATH, the variables and the version managers name."""
        found = [self._home / name for name in sorted(MANAGED)] + named_by(self._environ, sorted(VARIABLES))
        for folder in named_by(self._environ, ["PATH"]):
            if str(folder) not in DISTRIBUTION_FOLDERS and not self._is_commands(folder):
                found += [folder, *self._installation(folder)]
                for program in _programs_in(folder, links_only=real(folder) not in self._shared):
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
        """The folder that these programs were installed into, or only its parts if it holds more than that."""
        prefix = real(programs).parent
        if programs.name not in PROGRAM_FOLDERS or not self._narrow([prefix]):
            return
        is_tucked_away = any(name.startswith(".") for name in prefix.parts)
        if os.path.exists(prefix / ".git") and not is_tucked_away:
            return
        if any(os.path.isdir(prefix / name) for name in LIBRARIES) and not _holds_projects(prefix):
            yield prefix
        else:
            yield from (prefix / name for name in PARTS)
        yield from _base_python(prefix)

    def _is_commands(self, path: Path) -> bool:
        """Whether a command could make `path` lead anywhere."""
        return any(within(real(step), self._writable) for step in (path, *path.parents))

    def _narrow(self, paths: Iterable[Path]) -> list[Path]:
        existing = filter(os.path.exists, dict.fromkeys(paths))
        return [path for path in existing if real(path) not in self._too_wide]


def _base_python(environment: Path) -> Iterator[Path]:
    """The Python that a virtual environment was made from. A command can write the link, so it is checked."""
    python = environment / "bin/python"
    prefix = real(python).parent.parent
    if os.path.islink(python) and os.path.exists(python) and any(prefix.glob("lib*/p*[0-9]*/os.py")):
        yield from (python, prefix)


def _holds_projects(folder: Path) -> bool:
    with suppress(OSError):
        children = [child for child in folder.iterdir() if child.name not in PARTS]
        return any(os.path.exists(child / mark) for child in children for mark in (".git", ".env"))
    return False


def _programs_in(folder: Path, links_only: bool) -> list[Path]:
    """The programs in `folder`, or only those that are links to somewhere else."""
    with suppress(OSError), os.scandir(folder) as entries:
        files = [
            each for each in entries if not links_only or (each.is_symlink() and "/" in os.readlink(each))
        ]
        return [Path(file) for file in files if file.is_file() and os.access(file, os.X_OK)]
    return []
