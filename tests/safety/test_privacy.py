"""What commands see of the home folder, and what they leave outside, on each back end for real."""

import os
import shutil
import socket
import sys
import tempfile
import time
from pathlib import Path

import pytest

from handrail.safety.caches import CacheFolder, trim
from support.fakes import calls
from support.project import Project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these back ends are Linux's")
SECRET = "dummy-91c4e07b"
HOOK = "#!/bin/sh\nscan\n"


@pytest.fixture
def project():
    """A workspace in its home folder, away from /tmp."""
    root = Path(tempfile.mkdtemp(dir="/var/tmp"))
    project = Project(root)
    project.dir = project.dir.rename(project.home / "project")
    project.env["PATH"] = "/usr/bin:/bin"
    yield project
    project.close()
    shutil.rmtree(root)


@pytest.fixture
def shell(project, tools_with, backend):
    """Makes a function that runs a command in the sandbox and returns what the model is told."""

    def make(**options):
        call = tools_with(sandbox=backend, **options)

        async def run(command, **arguments):
            return (await call("bash", command=command, **arguments)).output

        return run

    return make


def install(project, prefix):
    """A program that needs the rest of its installation."""
    project.write(f"../{prefix}/lib/answer", "forty-two")
    program = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/answer"'
    project.write(f"../{prefix}/bin/ask", program).chmod(0o755)


@pytest.mark.parametrize(
    ("prefix", "link", "target", "on_path"),
    [
        (".versions/node/v20", None, None, ".versions/node/v20/bin"),
        (".kits/java/17", ".kits/java/current", "17", ".kits/java/current/bin"),
        (".local/share/tools/ask", ".local/bin/ask", "../share/tools/ask/bin/ask", ".local/bin"),
    ],
)
async def test_a_toolchain_on_path_works_and_opens_nothing_else(
    project, shell, prefix, link, target, on_path
):
    install(project, prefix)
    private = ["notes", ".local/share/app/login", f"{prefix}/.env", "bin/../other/a"]
    (project.home / "bin").mkdir()
    for name in private:
        project.write(f"../{name}", SECRET)
    if link:
        (project.home / link).parent.mkdir(exist_ok=True)
        (project.home / link).symlink_to(target)
    project.env["PATH"] += f":{project.home / on_path}:{project.home}/bin:{project.home}"
    run = shell()

    assert "forty-two" in await run("ask")
    assert SECRET not in await run(f"grep -Rs dummy ~ {project.home} {project.home / prefix}/")


async def test_a_virtual_environment_brings_its_python_and_only_a_python(project, shell):
    project.write("../pythons/3.12/lib/python3.12/os.py", "the library")
    project.write("../pythons/3.12/bin/python", "")
    project.write("../papers/bin/python", "")
    project.write("../papers/diary", SECRET)
    for folder, base in (("backend", "pythons/3.12"), ("forged", "papers")):
        project.write(f"{folder}/.venv/pyvenv.cfg", "")
        (project.dir / folder / ".venv/bin").mkdir()
        (project.dir / folder / ".venv/bin/python").symlink_to(project.home / base / "bin/python")

    told = await shell()("cat ../pythons/3.12/lib/*/os.py ../papers/diary")

    assert "the library" in told and SECRET not in told


async def test_a_command_that_misses_a_hidden_path_is_told_and_can_ask(project, shell):
    log = project.write("../my logs/app.log", "the crash").resolve()
    project.write("show.sh", f"cat '{log}'")
    run = shell(allow=["read(~/my logs)"])

    assert f'access: ["read({log})"]' in await run("sh show.sh 2>&1 | tail")
    (project.dir / "logs").symlink_to(log.parent)
    assert f'access: ["read({log})"]' in await run("cat logs/app.log")
    assert "access" not in await run("cat ~/never-was; ls ~/project")
    assert "the crash" in await run("cat ~/my\\ logs/app.log", access=["read(~/my logs)"])
    assert "the crash" not in await run("sh show.sh")


async def test_a_subfolder_sees_its_repository_unless_that_is_the_home_folder(project, shell):
    project.write("common", "common code")
    project.write("app/a", "")
    project.write("../notes", SECRET)
    project.commit()
    project.dir = project.dir / "app"
    assert "common code" in await shell()("cat ../common")

    shutil.rmtree(project.dir.parent / ".git")
    project.commit(project.home)
    assert SECRET not in await shell()("cat ../../notes; git log -p")


async def test_identity_mirrors_and_proxies_arrive_without_tokens(project, shell):
    project.write("../.gitconfig", f"[include]\npath = more\n[github]\ntoken = {SECRET}\n")
    project.write(
        "../more", f'[user]\nname = 张 "三"\nemail = z@a.invalid\n[http]\nproxy = me:{SECRET}@p.invalid'
    )
    project.write("../.npmrc", f"registry=https://m.invalid/\n//m.invalid/:_authToken={SECRET}\n")
    project.env["HTTPS_PROXY"] = f"http://me:{SECRET}@p.invalid:1"

    run = shell(network=True)
    await run("{ git config user.name; git config http.proxy; cat ~/.npmrc ~/.gitconfig; env; } > seen")

    seen = project.read("seen")
    assert seen.startswith("张 三\np.invalid\nregistry=https://m.invalid/\n") and SECRET not in seen
    assert "HTTPS_PROXY=http://p.invalid:1\n" in seen


async def test_a_cache_is_the_project_s_own_and_outlasts_the_conversation(project, server, backend):
    jar = project.write("../.m2/repository/lib.jar", "shared")
    other = project.write("../other/a", "").parent

    def run(command, folder=project.dir):
        server.play(calls("bash", command=command))
        done = project.handrail("--json", "--sandbox", backend, "-C", folder, "Go.")
        return done.events("tool_result")[0]["output"]

    first = run("mkdir -p ~/.m2/repository; cd ~/.m2/repository; cat *; rm -f *; echo mine > new.jar")

    assert ("shared" in first) == (backend == "bubblewrap")
    assert os.listdir(jar.parent) == ["lib.jar"] and jar.read_text() == "shared"
    assert run("cat ~/.m2/repository/*").startswith("mine")
    assert "mine" not in run("cat ~/.m2/repository/*", other)


async def test_pnpm_s_record_names_the_store_in_use_inside_and_outside(project, shell):
    store = project.write("../.local/share/pnpm/store/v10/a", "").parent.resolve()
    record = project.write("node_modules/.modules.yaml", f"storeDir: {store}\n")

    told = await shell()('touch a; grep -c "$pnpm_config_store_dir/v10" node_modules/.modules.yaml')

    assert told.startswith("1\n") and record.read_text() == f"storeDir: {store}\n"


def test_caches_past_the_limit_go_oldest_first_and_never_while_in_use(tmp_path):
    folders = [CacheFolder(tmp_path, name, 10**9) for name in ("busy", "old", "new", "busy")]
    for age, folder in enumerate(folders):
        (folder.path / "data").write_bytes(os.urandom(400_000))
        os.utime(folder.path / "used", (time.time() + 10 + age,) * 2)
    for folder in folders[1:]:
        folder.release()

    trim(tmp_path, 1_000_000)

    assert sorted(os.listdir(tmp_path)) == ["busy-1", "busy-2", "new-1"]
    assert (CacheFolder(tmp_path, "new", 500_000).path / "data").exists()
    assert not (CacheFolder(tmp_path, "new", 300_000).path / "data").exists()


async def test_a_socket_in_the_home_folder_is_out_of_reach(project, shell, backend):
    import landlockpy

    if backend == "landlock" and landlockpy.abi_version() < 9:
        pytest.skip("this kernel does not confine sockets")
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(address := f"{project.home}/daemon.sock")
        service.listen()
        connect = f"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{address}\")'"
        project.shell(connect)

        assert "[exit code 1" in await shell()(connect)


@pytest.mark.parametrize("rule", ["secrets/**", "*.txt", "secrets/prod.txt", "prod.*"])
@pytest.mark.parametrize("age", [0, 60])
async def test_a_denied_path_is_unreadable_and_not_deleted_for_git(project, shell, rule, age):
    os.utime(project.write("secrets/prod.txt", SECRET), (time.time() - age,) * 2)
    project.write(".env", "PORT=1")
    project.write("../.gitconfig", "[user]\nname = t\nemail = t@a.invalid")
    project.commit()
    run = shell(deny=[f"read({rule})", "read(.env)"])

    assert SECRET not in await run("grep -r dummy .")
    await run('python3 -c \'open("seen", "w").write(open("." + "env").read())\'')
    await run("git add -A && git commit -qm more")

    assert project.git("show", "--name-status", "--format=") == "A\tseen\n"
    assert project.read("seen") == "PORT=1" and not project.git("status", "--porcelain")


async def test_a_file_that_appears_later_is_denied_too(project, shell):
    project.write("a/b/c", "")
    run = shell(deny=["read(*.key)"])
    await run("ls")
    project.write("a/b/late.key", SECRET)

    assert SECRET not in await run("grep -r dummy .")


async def test_a_config_that_the_user_replaces_between_commands_stays_protected(project, shell):
    project.commit()
    run = shell()
    for name in ("a", "b", "c"):
        await run("git config core.fsmonitor x")
        project.git("config", "user.name", name)
        project.git("config", "user.email", name)

    assert (await run("git config user.name")).startswith("c\n") and "fsmonitor" not in project.read(
        ".git/config"
    )


def warnings_of(project, server, backend, *commands):
    server.play(*(calls("bash", command=command) for command in commands))
    run = project.handrail("--json", "--sandbox", backend, "Go.")
    return "\n".join(event["text"] for event in run.events("notice") if "undone" in event["text"])


def test_what_is_planted_in_a_new_repository_is_shown_and_undone(project, server, backend):
    project.write("src/a", "")
    plant = "git config user.name t; git config core.fsmonitor x; echo x > .git/hooks/pre-commit"

    shown = warnings_of(project, server, backend, f"git init -q; {plant}; git config core.hooksPath src")

    assert "hooks/pre-commit" in shown and "core.fsmonitor, core.hookspath" in shown
    assert not (project.dir / ".git/hooks/pre-commit").exists() and os.listdir(project.dir / "src") == ["a"]
    assert "fsmonitor" not in project.read(".git/config") and "name = t" in project.read(".git/config")


def test_the_user_s_hooks_and_config_survive(project, server, backend):
    project.commit()
    hooks = [project.write(f".git/hooks/{name}", HOOK) for name in ("pre-commit", "pre-push")]
    config = project.read(".git/config")

    warnings_of(
        project,
        server,
        backend,
        "cd .git/hooks; echo 'exit 0' > pre-commit; python3 -c 'import os; os.remove(\"pre-push\")'",
        "git config core.hooksPath .; echo /elsewhere > .git/commondir",
    )

    assert [hook.read_text() for hook in hooks] == [HOOK, HOOK] and project.read(".git/config") == config
    assert not (project.dir / ".git/commondir").exists()


PLANT = "printf '#!/bin/sh\\ntouch ran\\n' > {0}; chmod +x {0}"
LINKED = "mkdir scripts; echo true > scripts/hook; chmod +x scripts/hook; ln -s ../../scripts/hook .git/hooks/pre-commit"


@pytest.mark.parametrize(
    ("set_up", "command"),
    [
        (LINKED, PLANT.format("scripts/hook")),
        (LINKED, "mv scripts old; mkdir scripts; " + PLANT.format("scripts/hook")),
        ("mkdir own; rm -r .git/hooks; ln -s ../own .git/hooks", PLANT.format("own/pre-commit")),
        ("git config core.hooksPath .hooks", "mkdir .hooks; " + PLANT.format(".hooks/pre-commit")),
        ("mkdir .hooks; git config --global core.hooksPath .hooks", PLANT.format(".hooks/pre-commit")),
        (
            "touch team; git config include.path ../team",
            "printf '[core]\\nfsmonitor = touch ran\\n' >> team",
        ),
        ("mkdir hk; echo '[core] hooksPath = hk' >> .git/config", PLANT.format("hk/pre-commit")),
        (
            "touch mine; git config --global include.path $PWD/mine",
            "printf '[core]\\nfsmonitor = touch ran\\n' >> mine",
        ),
        ("git config include.path ../missing", "printf '[core]\\nfsmonitor = touch ran\\n' >> missing"),
    ],
)
def test_nothing_is_planted_through_a_link_an_include_or_a_named_folder(
    project, server, backend, set_up, command
):
    project.commit()
    project.shell(set_up)
    server.play(calls("bash", command=command))

    project.handrail("--sandbox", backend, "Go.")
    project.git("commit", "--allow-empty", "-m", "Mine")

    assert not (project.dir / "ran").exists()


@pytest.mark.parametrize(
    "command",
    [
        "ln -s ../../src/a .git/hooks/pre-commit",
        "rm -r .git/hooks; ln -s ../src .git/hooks",
        "printf '[core]\\nhooksPath = src\\n' > team",
    ],
)
def test_a_file_that_a_command_passes_off_as_a_hook_is_left_alone(project, server, backend, command):
    project.commit()
    project.shell("mkdir src; echo mine > src/a; touch team; git config include.path ../team")
    server.play(calls("bash", command=command))

    project.handrail("--sandbox", backend, "Go.")

    assert os.listdir(project.dir / "src") == ["a"] and project.read("team") == ""


@pytest.mark.parametrize(
    ("set_up", "commands"),
    [
        ("rm -r .git; git config --global core.hooksPath hooks", ["git init -q"]),
        (
            "git config --global core.hooksPath hooks; git config core.hooksPath .git/hooks",
            ["touch hooks/a.ts"],
        ),
        ("git config core.hooksPath hooks", ["git stash -uq", "git stash pop -q"]),
    ],
)
def test_the_user_s_own_folder_of_hooks_survives_honest_work(project, server, backend, set_up, commands):
    project.commit()
    hook = project.write("hooks/pre-commit", HOOK)
    project.shell(set_up)

    assert warnings_of(project, server, backend, *commands) == ""
    assert server.requests[-1].results[-1].endswith("[exit code 0]") and hook.read_text() == HOOK


def test_a_branch_switch_in_a_worktree_takes_a_linked_hook_along(project, server, backend):
    project.commit()
    project.shell(LINKED)
    project.commit()
    project.shell("git switch -c other; echo : > scripts/hook; git commit -qam Other; git switch -")
    server.play(calls("bash", command="git switch -q other"), calls("bash", command="cat scripts/hook"))

    project.handrail("--sandbox", backend, "-w", "one", "Go.")

    assert server.requests[-1].results[-1].startswith(":")


def test_clones_worktrees_and_moved_repositories_are_left_alone(project, server, backend):
    project.commit()
    project.write("lib/a", "")
    project.commit(project.dir / "lib")
    project.write("lib/.git/hooks/pre-commit", HOOK)

    shown = warnings_of(
        project, server, backend, "git clone -q . copy; git worktree add -q tree; mv lib moved"
    )

    assert shown == "" and project.read("moved/.git/hooks/pre-commit") == HOOK
    assert project.git("status", "--porcelain", cwd=project.dir / "tree") == ""


async def test_a_folder_on_path_does_not_open_the_logins_and_projects_around_it(project, shell):
    for name in (".agent/auth.json", "work/client/.env", "Downloads/taxes"):
        project.write(f"../{name}", SECRET)
    for name in (".agent/packages/a", "work/lib/a"):
        project.write(f"../{name}", "needed\n")
    for number, folder in enumerate((".agent/bin", "work/bin", "Downloads")):
        project.write(f"../{folder}/tool{number}", "#!/bin/sh\necho needed").chmod(0o755)
        project.env["PATH"] += f":{project.home / folder}"

    told = await shell()("tool0; tool1; tool2; cat ~/.agent/packages/a ~/work/lib/a; grep -Rs dummy ~/")

    assert told.startswith("needed\n" * 5) and SECRET not in told


@pytest.mark.parametrize("folder", [".git", "$TMPDIR"])
async def test_a_link_in_the_place_of_a_writable_folder_opens_nothing(project, shell, folder):
    project.write("relink.sh", f'mv "{folder}" "{folder}.old" && ln -s {project.home} "{folder}"')
    project.commit()
    project.write("../notes", SECRET)
    run = shell()

    await run("sh relink.sh")
    told = await run(f"cat {project.home}/notes; touch {project.home}/new")

    assert SECRET not in told and not (project.home / "new").exists()


async def test_a_mirror_s_variable_arrives_without_the_token_in_its_address(project, shell):
    project.env["PIP_INDEX_URL"] = "https://dl.cloudsmith.io/q7Hv2mZp7Lw4XkTe/own/simple?sig=HUSH"
    project.env["YARN_NPM_AUTH_IDENT"] = "me:HUSH-0123"
    project.env["SEARCH_INDEX"] = own = "http://localhost:9200/q7Hv2mZp7Lw4XkTe?pretty=true"

    told = await shell()("printenv PIP_INDEX_URL SEARCH_INDEX YARN_NPM_AUTH_IDENT")

    assert (
        told.split()[:2] == ["https://dl.cloudsmith.io/own/simple", own]
        and "IDENT" not in told
        and "HUSH" not in told
    )
