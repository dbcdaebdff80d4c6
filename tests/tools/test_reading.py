import os

import pytest

from support.project import PNG


async def test_read_pages_and_says_how_to_go_on(project, call):
    project.write("n.txt", "".join(f"line {n}\n" for n in range(1, 11)))

    assert (await call("read", path="n.txt", offset=3, limit=2)).output == (
        "3\tline 3\n4\tline 4\n[Lines 3 to 4 of 10. For more, use offset=5.]"
    )
    assert (await call("read", path="n.txt", offset=-1)).output == "10\tline 10"
    assert "has 10 lines" in (await call("read", path="n.txt", offset=99)).output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
async def test_chinese_is_read_and_found_however_it_was_saved(project, call, encoding):
    project.write("a.py", "# 数据库迁移\r\nx = 1\r\n".encode(encoding))

    assert (await call("read", path="a.py")).output.startswith("1\t# 数据库迁移\n2\tx = 1")
    assert (await call("grep", pattern="迁移")).output == "a.py:1:# 数据库迁移"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32-le"])
async def test_a_wide_encoding_with_no_mark_is_read_once_it_is_named(project, call, encoding):
    project.write("a.txt", "café\n".encode(encoding))

    assert (await call("read", path="a.txt", encoding=encoding)).output.startswith("1\tcafé")


async def test_the_end_of_a_huge_log_is_read_without_the_rest(project, call):
    with project.write("huge.log", "start\n" * 2000).open("r+b") as file:
        file.seek(50 << 30)  # sparse, and far more than could be read in the test's time
        file.write(b"\nbefore last\nlast\n")

    assert (await call("read", path="huge.log", offset=-2)).output == "-2\tbefore last\n-1\tlast"


async def test_what_is_not_text_is_named_and_not_dumped(project, call):
    project.write("sub/a.bin", b"\0\1\2")
    project.write("min.js", "x" * 100_000)
    project.write("a.png", PNG)
    os.mkfifo(project.dir / "pipe")

    for path, told in {"sub/a.bin": "binary", "sub": "folder", "pipe": "pipe", "min.js": "clipped"}.items():
        output = (await call("read", path=path)).output
        assert told in output and len(output) < 3000
    assert (await call("read", path="a.png")).images[0].data == PNG


async def test_a_wrong_name_leads_to_the_right_one(project, call):
    project.write("src/utils.py", "")
    project.write("多agent文档.md", "内容")

    assert "Did you mean src/utils.py?" in (await call("read", path="util.py")).output
    assert (
        await call("read", path="多 agent 文档.md")
    ).output == "[The real name is 多agent文档.md.]\n1\t内容"


async def test_ignored_files_are_searched_only_when_named(project, call):
    project.write(".gitignore", "logs/\n")
    project.write("logs/app.log", "ERROR one\nfine\nERROR two\n")

    assert "Ignored files" in (await call("grep", pattern="ERROR")).output
    assert "logs/app.log:1:ERROR one" in (await call("grep", pattern="ERROR", glob="*.log")).output
    assert (await call("grep", pattern="ERROR", path="logs", last=1)).output.startswith("logs/app.log:3:")
    assert "logs/app.log" in (await call("glob", pattern="**/*.log")).output
    assert (await call("list_dir")).output == "logs/ (ignored)\n.gitignore"


async def test_results_that_were_cut_say_so(project, call):
    for number in range(400):
        project.write(f"f{number}.txt", "hit\n")

    assert "Showing 100 of 400 matches" in (await call("grep", pattern="hit")).output
    assert "Showing 300 of 400 files" in (await call("glob", pattern="*.txt")).output
    assert "Showing 300 of 400 entries" in (await call("list_dir")).output


async def test_a_pattern_is_never_an_option(project, call):
    project.write("a.txt", "before\n--files\n")

    assert (await call("grep", pattern="--files", context=1)).output == "a.txt-1-before\na.txt:2:--files"
    assert "regex" in (await call("grep", pattern="(")).output


async def test_no_listing_or_suggestion_names_a_file_that_a_rule_denies(project, tools_with):
    for name in ("secrets/prod.key", "prod.txt", "prod.pem"):
        project.write(name, "x\n")
    call = tools_with(deny=["read(secrets/**)", "read(*.pem)"])

    listing, miss = await call("list_dir"), await call("read", path="prod.ke")

    assert listing.output == "prod.txt\n[Entries that a rule protects are not listed.]"
    assert "does not exist" in miss.output and "prod.key" not in miss.output and "prod.pem" not in miss.output


async def test_a_link_that_leads_to_itself_does_not_spoil_the_listing(project, tools_with):
    project.write("a.txt", "")
    (project.dir / "loop").symlink_to("loop")

    assert (await tools_with()("list_dir")).output == "a.txt\nloop -> loop"


@pytest.mark.parametrize(
    ("encoding", "arguments"),
    [
        ("utf-8", {"pattern": r"(?i)PAY\(订单|nothing"}),
        ("utf-8", {"pattern": "pay(订单", "literal": True, "path": "dist/a.min.js"}),
        ("gbk", {"pattern": r"pay\(订单", "context": 2}),
    ],
)
async def test_grep_shows_the_match_in_a_long_line(project, call, encoding, arguments):
    line = "a=1; " * 5000 + "pay(订单" + " b=2;" * 5000 + "pay(订单"
    project.write("dist/a.min.js", f"{line}\r\n".encode(encoding))

    result = await call("grep", **arguments)

    assert result.output == f"dist/a.min.js:1:…{'a=1; ' * 12}pay(订单{' b=2;' * 12}…"


@pytest.mark.parametrize(("word", "encoding"), [("订单", "gbk"), ("合计", "gbk"), ("訂單", "big5")])
async def test_grep_finds_the_only_word_of_a_legacy_file(project, call, word, encoding):
    project.write("a.js", f"pay({word})\n".encode(encoding))

    assert (await call("grep", pattern=word)).output == f"a.js:1:pay({word})"


@pytest.mark.parametrize("distance", range(25, 70, 6))
async def test_the_cut_in_a_long_line_does_not_unmask_a_password(project, call, distance):
    url, padding = '"postgres://app:Zq8xT2vLp9Wm@db.example/"', " " * distance
    project.write("a.js", f"{'a=1;' * 500}{url}{padding}needle{padding}{url}{'a=1;' * 500}")

    output = (await call("grep", pattern="needle")).output

    assert "needle" in output and "Zq8" not in output and "9Wm" not in output
