"""Making worktrees from one snapshot of the workspace."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from handrail.core.errors import HandrailError, SettingsError
from handrail.core.language import tr
from handrail.safety.boundary import Boundary
from handrail.safety.caches import CacheFolder
from handrail.safety.sandbox import choose_sandbox
from handrail.settings.copied import Copied
from handrail.settings.storage import private_dir
from handrail.settings.table import Settings
from handrail.settings.temporary import TemporaryFolder, remove_tree
from handrail.workspace.checkpoints.capture import Cache
from handrail.workspace.checkpoints.records import Record
from handrail.workspace.checkpoints.snapshot import LINK, Trees, enclosing
from handrail.workspace.checkpoints.store import Store
from handrail.workspace.copy import State
from handrail.workspace.copying import Heartbeat, copy_folder, make_room, write_files
from handrail.workspace.worktrees.dependencies import relocate
from handrail.workspace.worktrees.include import narrowed
from handrail.workspace.worktrees.places import Place, place_of
from handrail.workspace.worktrees.repository import Repository, copy_git_folders, link_objects
from handrail.workspace.worktrees.worktree import Base, Worktree


class Source:
    """The workspace as it is now, uncommitted and ignored files included. Its methods block."""

    def __init__(self, settings: Settings, heartbeat: Heartbeat = lambda: None) -> None:
        if settings.user_home.is_relative_to(settings.workdir):
            raise SettingsError(tr("The home folder cannot be copied. Start in a project's folder."))
        self.settings = settings
        store = Store(settings)
        with _explained():
            self._snapshot = store.snapshot(lambda done, total: heartbeat())
            self.state = narrowed(settings, store.objects.git, State.of(store.objects, self._snapshot))

    def temporary(self, count: int, heartbeat: Heartbeat = lambda: None) -> list[Worktree]:
        """Make copies that end with this process. Where the sandbox can, their dependencies are not copied."""
        with _explained(), contextlib.ExitStack() as unfinished:
            folders = [TemporaryFolder(self._temporaries) for _ in range(count)]
            for folder in folders:
                unfinished.callback(folder.discard)
            made = self._make([folder.path for folder in folders], heartbeat, is_lasting=False)
            unfinished.pop_all()
        return [Worktree(*each, folder) for each, folder in zip(made, folders, strict=True)]

    def lasting(self, name: str, heartbeat: Heartbeat = lambda: None) -> Worktree:
        """Make the worktree of this name, unless it exists. It stays whole whatever happens to the project."""
        folder = place_of(self.settings, name)
        with _explained(), Place.making(folder), contextlib.ExitStack() as unfinished:
            if not Place.exists(folder):
                remove_tree(folder)  # a killed run may have left half of one
                unfinished.callback(remove_tree, folder)
                [(copy, base)] = self._make([private_dir(folder)], heartbeat, is_lasting=True)
                branch = ""
                if repository := Repository.around(copy.settings()):
                    link = private_dir(folder / "borrowed") / "project"
                    link.symlink_to(Boundary(self.settings).git_dirs[-1])
                    copy = replace(copy, borrowed=(*copy.borrowed, link))
                    branch = repository.start_branch(f"worktree-{name}", link)
                base.save(folder)
                Place.of(name, copy, branch).save(folder)
                unfinished.pop_all()
        return Worktree.named(self.settings, name)

    def keep_strays(self, title: str) -> Record | None:
        """Make a checkpoint of the workspace's files that have changed since, if any have. Undo passes it over."""
        store, git_folders = Store(self.settings), self._snapshot.repositories
        with _explained(), store.locked() as timeline:
            changes = Trees(store.objects).compare(self._snapshot, store.snapshot())
            strays = [each for each in changes if not (each.is_folder or enclosing(each.path, git_folders))]
            if not strays:
                return None
            store.save(record := Record(title, kind="attempts", before=self._snapshot, changes=strays))
            timeline.kept.append(record.id)
            store.save_timeline(timeline)
        return record

    @property
    def repositories(self) -> list[str]:
        return [path for path in self._snapshot.repositories if os.path.basename(path) == ".git"]

    @cached_property
    def git_files(self) -> list[str]:
        """The `.git` entries that are no git folder, as a submodule's."""
        return [path for path in self.state.files if f"/{path}".endswith("/.git")]

    def _make(self, folders: list[Path], heartbeat: Heartbeat, is_lasting: bool) -> list[tuple[Copied, Base]]:
        can_layer = not is_lasting and self._can_layer  # first: ending its trial flushes the disk
        makers = [_Maker(self, folder, heartbeat, is_lasting) for folder in folders]
        tops, root = [maker.path for maker in makers], self.settings.workdir
        objects, checkout = Store(self.settings).objects, Boundary(self.settings).checkout
        caches = write_files(objects, self.state.files, root, tops, heartbeat, checkout)
        return [maker.finish(cache, can_layer) for maker, cache in zip(makers, caches, strict=True)]

    @property
    def _temporaries(self) -> Path:
        """Not the system's temporary folder, which may be held in memory."""
        return private_dir(self.settings.home / "copies")

    @cached_property
    def _can_layer(self) -> bool:
        settings = self.settings
        if settings.mode == "full" or not set(self.state.dependencies) - set(self.repositories):
            return False
        with contextlib.ExitStack() as stack:
            place = stack.enter_context(TemporaryFolder(self._temporaries))
            boundary = stack.enter_context(contextlib.closing(Boundary(settings)))
            caches = CacheFolder(place, "trial", settings.cache_limit)
            stack.callback(caches.release)
            sandbox = choose_sandbox(replace(settings, keep_jobs=False), boundary)
            return stack.enter_context(contextlib.closing(sandbox)).can_layer(place, caches)


class _Maker:
    """One copy being written to `folder`."""

    def __init__(self, source: Source, folder: Path, heartbeat: Heartbeat, is_lasting: bool) -> None:
        self._source = source
        self._settings = settings = source.settings
        self._folder = folder
        self._heartbeat = heartbeat
        self._is_lasting = is_lasting
        self._boundary = Boundary(settings)
        self._top = folder / "files" / self._boundary.checkout.name
        self.path = self._top / settings.workdir.relative_to(self._boundary.checkout)
        self._borrowed = list(settings.copy.borrowed if settings.copy else ())

    def finish(self, written: Cache, can_layer: bool) -> tuple[Copied, Base]:
        """Add dependencies, repositories and a checkpoint store to the files that were `written`."""
        settings, state = self._settings, self._source.state
        objects = Store(settings).objects
        packages = [path for path in state.dependencies if path not in self._source.repositories]
        packages = [path for path in packages if self._has_room(path)]
        links = [self._link(path) for path in state.large if self._has_room(path)]
        self._copy_repositories()
        links += self._link_rest_of_checkout()
        layered = tuple(packages) if can_layer else ()
        copy = Copied(settings, self._folder, self.path, layered, tuple(self._borrowed), not self._is_lasting)
        for path in packages:
            self._bring(copy, path)
        moved = copy.settings()
        if repository := Repository.around(moved):
            repository.settle(self.path, links)
        store, kept = Store(moved), Base.objects(moved)
        if self._is_lasting:
            kept.link_from(objects, (version.blob for version in state.files.values()))
        else:
            kept.git.borrow_from(objects.git)
        store.objects.git.borrow_from(kept.git)
        written.save(store.objects)
        disk, changed = store.disk(), [path for path, each in state.files.items() if each.mode == LINK]
        changed += [*state.large, *self._source.git_files]
        given = {path: disk.version(path) for path in changed}
        return copy, Base(
            state.files, given, list(state.dependencies), repository.head() if repository else ""
        )

    def _has_room(self, path: str) -> bool:
        return os.path.lexists(self._settings.workdir / path) and make_room(self.path / path)

    def _bring(self, copy: Copied, path: str) -> None:
        source, target = self._settings.workdir / path, self.path / path
        if path not in copy.layered:
            copy_folder(source, target, self._heartbeat, self._settings.workdir)
            relocate(copy, source, target)
            return
        target.mkdir()
        for name in os.listdir(source):  # the layer hides these from commands; they are for handrail to see
            os.symlink(f"{source}/{name}", f"{target}/{name}")
        relocate(copy, source, copy.layer(path) / "upper")

    def _link(self, path: str) -> Path:
        (link := self.path / path).symlink_to(self._borrow(self._settings.workdir / path))
        return link

    def _borrow(self, source: Path) -> Path:
        """A path that leads to `source` also in the sandbox, where the copy takes the original's place."""
        entry = self._new_entry()
        entry.symlink_to(source)
        return entry

    def _borrow_objects(self, source: Path) -> Path:
        return link_objects(source, self._new_entry()) if self._is_lasting else self._borrow(source)

    def _new_entry(self) -> Path:
        self._borrowed.append(private_dir(self._folder / "borrowed") / str(len(self._borrowed)))
        return self._borrowed[-1]

    def _copy_repositories(self) -> None:
        root, state = self._settings.workdir, self._source.state
        for file in (self.path / path for path in self._source.git_files):
            # A linked worktree's names the project's git folder. A submodule's is relative, and stays inside.
            if file.is_symlink() or file.is_file():
                named = file.parent / os.fsdecode(file.read_bytes() if file.is_file() else b"")[8:].strip()
                if (
                    file.is_symlink()
                    or file.parent == self._top
                    or not named.resolve().is_relative_to(self._top)
                ):
                    file.unlink()
        if self._boundary.git_dirs:
            copy_git_folders(self._boundary.git_dirs, self._top / ".git", self._borrow_objects)
        for path in self._source.repositories:
            if path in state.dependencies and self._has_room(path):
                copy_git_folders([root / path], self.path / path, self._borrow_objects)

    def _link_rest_of_checkout(self) -> list[Path]:
        """In a folder of a larger repository, commands can read the rest, as they can in the original."""
        root, checkout, links = self._settings.workdir, self._boundary.checkout, []
        for folder in (folder for folder in root.parents if folder.is_relative_to(checkout)):
            for source in folder.iterdir():
                if os.path.lexists(target := self._top / source.relative_to(checkout)):
                    continue
                if source.name in (".gitignore", ".gitattributes"):  # git follows no link to these
                    shutil.copy2(source, target)
                else:
                    target.symlink_to(source)
                    links.append(target)
        if links:
            self._borrowed.append(checkout)
        return links


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HandrailError(
            tr("The workspace could not be copied: {error}", error=str(error)[:300])
        ) from None
