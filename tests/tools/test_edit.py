import codecs
import random
import resource
import subprocess

import pytest

from support.fakes import calls

ENCODINGS = [
    ("utf-8", b""),
    ("utf-8", codecs.BOM_UTF8),
    ("gbk", b""),
    ("utf-16-le", codecs.BOM_UTF16_LE),
    ("utf-16-be", codecs.BOM_UTF16_BE),
]
WORDS = ["x = 1", "\tindented", "# 测试文件", "return value  ", "", "名字 = '数据库'", "    pass"]


@pytest.mark.parametrize("seed", range(4))
async def test_bytes_outside_the_match_never_change(project, call, seed):
    chance = random.Random(seed)
    for _ in range(50):
        encoding, bom = chance.choice(ENCODINGS)
        endings = chance.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
        before, after = (
            "".join(chance.choice(WORDS) + chance.choice(endings) for _ in range(chance.randrange(6)))
            for _ in range(2)
        )
        ending = chance.choice(endings)
        head = bom + f"# 中文注释{ending}{before}".encode(encoding)
        tail = f"{ending}{after}{chance.choice(['', 'no final newline'])}".encode(encoding)
        file = project.write("f.txt", head + f"first OLD{ending}second".encode(encoding) + tail)
        await call("read", path="f.txt")

        result = await call(
            "edit", path="f.txt", old_string="first OLD\nsecond", new_string="新的\nlines\nhere"
        )

        assert result.ok, result.output
        assert file.read_bytes() == head + f"新的{ending}lines{ending}here".encode(encoding) + tail


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"\xef\xbb\xbfa = 1\n", "a = 1", "a = 2", b"\xef\xbb\xbfa = 2\n"),
        (b"a = 1  \nb = 2\n", "a = 1\nb = 2", "a = 1\nb = 3", b"a = 1  \nb = 3\n"),
        (b"if a:\n\tb()\n", "if a:\n    b()", "if a:\n    b()\n    c()", b"if a:\n\tb()\n\tc()\n"),
        (b"    a\n    b\n", "a\nb", "a\nc\n  d", b"    a\n    c\n      d\n"),
        (b"\xff broken\nx = 1\n", "x = 1", "x = 2", b"\xff broken\nx = 2\n"),
    ],
)
async def test_whitespace_is_forgiven_and_the_rest_is_kept(project, call, before, old, new, after):
    file = project.write("f.txt", before)

    assert (await call("edit", path="f.txt", old_string=old, new_string=new)).ok
    assert file.read_bytes() == after


@pytest.mark.parametrize(
    ("content", "old", "new", "told"),
    [
        (b"x = 1\ny\nx = 1\n", "x = 1", "x = 2", "at lines 1, 3"),
        (b"total = price * count\n", "total = price * amount", "t", "total = price * count"),
        ("# 测试\nx\n".encode("gbk"), "测试", "😀", "gbk"),
        (b"caf\xe9 x\n", "x", "é", 'encoding="'),
        (b"\0\1x", "x", "y", "binary"),
        (b"x", "", "y", "empty"),
    ],
)
async def test_an_edit_that_would_be_a_guess_is_refused(project, call, content, old, new, told):
    file = project.write("f.txt", content)

    result = await call("edit", path="f.txt", old_string=old, new_string=new)

    assert (result.ok, file.read_bytes()) == (False, content)
    assert told in result.output


async def test_replace_all_changes_every_place(project, call):
    project.write("f.txt", "a b a\r\na\n")

    await call("edit", path="f.txt", old_string="a", new_string="c", replace_all=True)

    assert project.read("f.txt") == "c b c\r\nc\n"


async def test_a_link_and_its_target_s_mode_survive(project, call):
    (target := project.write("run.sh", "echo a\n")).chmod(0o755)
    (project.dir / "link.sh").symlink_to("run.sh")

    await call("edit", path="link.sh", old_string="echo a", new_string="echo b")

    assert (project.dir / "link.sh").is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("echo b\n", 0o755)


@pytest.mark.parametrize(("name", "text"), [("a.py", "x = 1"), ("a.json", '{"x": 1}'), ("a.toml", "x = 1")])
async def test_a_new_syntax_error_is_reported(project, call, name, text):
    project.write(name, text)

    assert "syntax error" in (await call("edit", path=name, old_string="1", new_string="(")).output


async def test_write_replaces_only_a_file_that_was_read_as_it_is(project, call):
    file = project.write("a.txt", "旧的内容\r\n".encode("gbk"))
    assert "have not read it" in (await call("write", path="a.txt", content="x")).output
    await call("read", path="a.txt")
    file.write_bytes("用户的内容\r\n".encode("gbk"))
    assert "changed since" in (await call("write", path="a.txt", content="x")).output
    await call("read", path="a.txt")

    assert (await call("write", path="a.txt", content="新的\n内容\n")).ok
    assert file.read_bytes() == "新的\r\n内容\r\n".encode("gbk")


async def test_write_makes_parent_folders(project, call):
    await call("write", path="a/b/c.txt", content="hello")

    assert project.read("a/b/c.txt") == "hello"


def test_a_write_that_runs_out_of_room_leaves_the_old_file_whole(project, server):
    project.write("big.txt", content := "head\n" + "filler\n" * 100_000)
    server.play(calls("edit", path="big.txt", old_string="head", new_string="top"))
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    process = project.start("--mode", "full", "--no-checkpoints", stdin=subprocess.PIPE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))

    project.finish(process, "Edit it.")

    assert "too large" in server.requests[-1].results[0]
    assert project.read("big.txt") == content
    assert [path.name for path in project.dir.iterdir()] == ["big.txt"]


async def test_a_project_can_name_its_own_encodings(project, tools_with):
    file = project.write("de.ini", "titel=Größe\n".encode("cp1252"))

    await tools_with(encodings=["utf-8", "cp1252"])(
        "edit", path="de.ini", old_string="Größe", new_string="Menü"
    )

    assert file.read_bytes() == "titel=Menü\n".encode("cp1252")


async def test_the_result_shows_a_change_in_the_middle_of_a_long_line(project, call):
    project.write("data.txt", f"{'a' * 5000} NEEDLE {'z' * 5000}\n")

    result = await call("edit", path="data.txt", old_string="NEEDLE", new_string="PIN")

    removed, added = result.output.splitlines()[-2:]
    assert "a NEEDLE z" in removed and "a PIN z" in added and len(result.output) < 500


async def test_replace_all_splits_one_long_line_and_refuses_past_its_limit(project, call):
    project.write("few.js", "a;" * 100_000 + "\r\n")
    project.write("many.js", "a;" * 200_001)

    await call("edit", path="few.js", old_string=";", new_string=";\n", replace_all=True)
    refused = await call("edit", path="many.js", old_string=";", new_string=";\n", replace_all=True)

    assert project.read("few.js") == "a;\r\n" * 100_000 + "\r\n"
    assert "over 200,000 places" in refused.output and project.read("many.js") == "a;" * 200_001
