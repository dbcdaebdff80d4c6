import gzip
import json
import os

import docx
import openpyxl
import pytest

from handrail.core.decoding import decode, decode_lines
from handrail.core.events import Compacted
from handrail.core.text import clip_middle
from handrail.workspace.jobs.output import Ends
from support.fakes import calls, run_turn

CODE = "".join(f"def f{number}():\n    return {number}\n" for number in range(5))


async def test_write_needs_every_page_to_have_been_read(project, call):
    project.write("a.py", CODE)
    await call("read", path="a.py", limit=4)
    assert "only part" in (await call("write", path="a.py", content="")).output
    await call("read", path="a.py", offset=5)
    assert (await call("write", path="a.py", content="")).ok


@pytest.mark.parametrize(
    "forget", [lambda agent: agent.restore([]), lambda agent: agent.record(Compacted((), 2, 1))]
)
async def test_what_left_the_history_is_no_longer_seen(project, talk, forget):
    project.write("a.py", CODE)
    agent = talk(calls("read", path="a.py"))
    await run_turn(agent)

    forget(agent)

    assert not (await agent.tools.invoke("write", {"path": "a.py", "content": ""})).ok


async def test_a_result_that_was_clipped_to_fit_was_not_seen_whole(project, talk):
    project.write("a.py", CODE * 100)
    agent = talk(calls("read", path="a.py"), calls("write", path="a.py", content=""))
    agent.context._window = 10_000

    await run_turn(agent)

    assert project.read("a.py") == CODE * 100


@pytest.mark.parametrize(
    "content",
    [
        "def f0():\n    return 9\n# ... rest of the code unchanged ...\n",
        "def f0():\n    return 9\n# 其余代码保持不变\n",
        "1\tdef f0():\n2\t    return 9\n",
        CODE + "x = 'a [... line clipped, 5 more bytes]\n",
    ],
)
async def test_what_only_stands_for_code_is_not_written(project, call, content):
    project.write("a.py", CODE)
    await call("read", path="a.py")

    assert not (await call("write", path="a.py", content=content)).ok


async def test_a_numbered_table_is_written_and_escaped_line_ends_are_named(call):
    assert (await call("write", path="a.tsv", content="1\ta\n2\tb\n")).ok
    assert "Warning" in (await call("write", path="a.md", content=r"a\nb\nc")).output


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\r\nb\r\na\nb\n", "a\nb", "c", None),
        ("if a:\n        b()\n", "    b()", "    b()\n    c()", None),
        ("if a:\n        b()\n", "b()", "b()\n\n    c()", None),
        ("if a:\n    b()\n    c()\n", "b()\n", "", "if a:\n    c()\n"),
        ("调用API失败\n", "调用 API 失败", "调用 API 超时", "调用API超时\n"),
    ],
)
async def test_a_loose_quote_is_followed_or_refused(project, call, before, old, new, after):
    project.write("a.txt", before)

    await call("edit", path="a.txt", old_string=old, new_string=new)

    assert project.read("a.txt") == (after or before)


async def test_an_invisible_character_is_named(project, call):
    project.write("a.txt", "total\u200b = 1\n")

    assert "U+200B" in (await call("edit", path="a.txt", old_string="total = 1", new_string="x")).output


@pytest.mark.parametrize(("name", "shared"), [("b.txt", "new"), ("node_modules/b.txt", "old")])
async def test_hard_links_are_kept_except_in_dependencies(project, call, name, shared):
    os.link(project.write(name, "old"), project.dir / "twin")

    await call("edit", path=name, old_string="old", new_string="new")

    assert (project.read(name), project.read("twin")) == ("new", shared)


async def test_a_small_edit_of_a_long_line_has_a_small_diff(project, call):
    project.write("a.js", "x" * 500_000 + "old" + "y" * 500_000)

    diff = (await call("edit", path="a.js", old_string="old", new_string="new")).diff

    assert len(diff) < 5000 and "xnewy" in diff


@pytest.mark.parametrize(
    ("encoding", "old", "new"),
    [
        ("cp1252", "Größe ändern", "Café"),
        ("shift_jis", "名前を入力してください", "確認"),
        ("big5", "請選擇", "關閉"),
    ],
)
async def test_a_legacy_file_takes_new_text_once_it_was_seen(project, call, encoding, old, new):
    file = project.write("a.ini", f"{old}\nTODO\n".encode(encoding))

    assert not (await call("edit", path="a.ini", old_string="TODO", new_string=new)).ok
    assert old in (await call("read", path="a.ini", encoding=encoding)).output
    await call("edit", path="a.ini", old_string="TODO", new_string=new)
    assert file.read_bytes() == f"{old}\n{new}\n".encode(encoding)


async def test_an_ascii_file_is_edited_in_the_encoding_that_it_declares(project, call):
    file = project.write("a.py", "# coding: gbk\nx = 'TODO'\n")

    await call("edit", path="a.py", old_string="TODO", new_string="你好")

    assert file.read_bytes() == "# coding: gbk\nx = '你好'\n".encode("gbk")


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_a_stray_byte_or_line_garbles_nothing_else(encoding):
    assert "用户登录失败" in decode("# 用户登录失败\n".encode(encoding) + b"Jos\xe9 \n").text
    assert (
        decode_lines("编译完成\n".encode() + "找不到符号\n".encode(encoding)).text == "编译完成\n找不到符号\n"
    )


async def test_grep_searches_what_it_can_and_names_the_rest(project, call):
    project.write("gbk.txt", "用户登录失败\n".encode("gbk"))
    project.write("mac.txt", "one\rtwo\r")
    project.write("a.log.gz", gzip.compress(b"packed\n"))
    project.write("app/[id]/cafe\u0301\u202fa.tsx", "")
    (project.dir / "kit").symlink_to("app")

    assert (await call("grep", pattern="登[录陆]")).output == "gbk.txt:1:用户登录失败"
    assert (await call("grep", pattern="two")).output == "mac.txt:2:two"
    assert (await call("grep", pattern="packed")).output == "a.log.gz:1:packed"
    assert "app/[id]/" in (await call("glob", pattern="**/[id]/café a.*")).output
    for tool, arguments in [("grep", {}), ("grep", {"glob": "*.py"}), ("glob", {})]:
        assert "kit (links)" in (await call(tool, pattern="absent", **arguments)).output


def test_error_lines_are_kept_from_the_middle():
    text = "fine\n" * 9000 + "a.c:1: error: broken\n" + "fine\n" * 9000
    ends = Ends()
    for start in range(0, len(text), 4099):
        ends.add(text[start : start + 4099].encode())

    assert "a.c:1: error: broken" in ends.text((), "")
    assert "a.c:1: error: broken" in clip_middle(text, 2000)


async def test_a_notebook_is_edited_as_cells(project, call):
    plot = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "A" * 9000}}
    cell = {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": [plot], "source": ["x = 1"]}
    project.write(
        "a.ipynb", json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    )
    header = "--- cell 1: code ---\n"

    assert len((await call("read", path="a.ipynb")).output) < 300
    new = f'--- cell: markdown ---\n# Title\n{header}x = "a"\ny = 2'
    await call("edit", path="a.ipynb", old_string=f"{header}x = 1", new_string=new)

    assert json.loads(project.read("a.ipynb"))["cells"] == [
        {"cell_type": "markdown", "metadata": {}, "source": ["# Title"]},
        cell | {"source": ['x = "a"\n', "y = 2"]},
    ]


async def test_documents_are_read_as_text_and_never_written(project, call):
    (word := docx.Document()).add_paragraph("需求说明")
    word.save(project.dir / "a.docx")
    (book := openpyxl.Workbook()).active.append(["price", 3, "=B1*2"])
    book.save(project.dir / "a.xlsx")
    project.write("a.pdf", "not a PDF")

    assert (await call("read", path="a.docx")).output == "1\t需求说明"
    assert (await call("grep", pattern="price", path="a.xlsx")).output == "a.xlsx:2:price\t3\t=B1*2"
    assert "damaged" in (await call("read", path="a.pdf")).output
    assert not (await call("write", path="a.docx", content="x")).ok


@pytest.mark.parametrize(
    ("line", "is_refused"),
    [
        ("# ... more functions ...", True),
        ("pass  # rest of the code unchanged", True),
        ("// [code omitted]", True),
        ("# 其餘程式碼保持不變", True),
        ("# 其余部分略", True),
        ("# Other errors are handled here", False),
        ("# Other settings", False),
        ("x = 1  # unchanged", False),
        ("...rest,", False),
        ("# 其他情况返回相同的结果", False),
    ],
)
async def test_a_placeholder_is_told_from_a_comment(project, call, line, is_refused):
    project.write("a.txt", CODE)

    result = await call("edit", path="a.txt", old_string=CODE, new_string=f"{line}\n")

    assert result.ok != is_refused


@pytest.mark.parametrize(
    ("before", "content", "encoding"),
    [
        ("# coding: gbk\nx = '中文'\n", "# coding: utf-8\nx = '中文'\n", "utf-8"),
        ("# coding: gbk\n", "x = '中文'\n", "utf-8"),
        ("", "page = '<meta charset=\"gbk\">中文'\n", "utf-8"),
        ("", '<html>\n<meta charset="gb2312">中文\n', "gbk"),
        ("# coding: gbk\nx = '模式'\n", "# coding: gbk\nx = '中文'\n", "gbk"),
        ("a\nb\n", "a\r\nb\r\n", "utf-8"),
    ],
)
async def test_a_file_is_written_as_its_text_declares(project, call, before, content, encoding):
    file = project.write("a.txt", before.encode("gbk"))
    await call("read", path="a.txt")

    await call("write", path="a.txt", content=content)

    assert file.read_bytes() == content.encode(encoding)


async def test_an_edit_cannot_make_a_declaration_false(project, call):
    project.write("a.py", "# coding: gbk\nx = '中文'\n".encode("gbk"))

    assert "iconv" in (await call("edit", path="a.py", old_string="gbk", new_string="utf-8")).output


async def test_grep_decodes_a_packed_log_and_says_when_no_name_matched(project, call):
    project.write("a.log.gz", gzip.compress("用户登录失败\n".encode("gbk")))

    assert (await call("grep", pattern="登录")).output == "a.log.gz:1:用户登录失败"
    assert "nothing was searched" in (await call("grep", pattern="登录", glob="*.txt")).output


async def test_a_notebook_that_jupyter_would_refuse_is_not_written(call):
    content = json.dumps({"cells": [{"cell_type": "code", "source": "x"}]})

    assert "a cell's outputs" in (await call("write", path="a.ipynb", content=content)).output


@pytest.mark.parametrize("line_end", ["", "\n", "\r\n"])
async def test_an_edit_of_a_notebook_keeps_every_other_byte(project, call, line_end):
    output = '{"output_type":"display_data","data":{"application/json":[0.00001,1e-7,1.50,NaN,"a\\/b"]}}'
    cell = '{"cell_type":"code","metadata":{"w":2.0e1},"execution_count":1,"outputs":[%s],"source":["x\\u0031\\n","%s"]}'
    lines = ["{", ' "cells": [', f"  {cell % (output, 'foo')},", f"  {cell % (output, 'y')}", " ],"]
    text = line_end.join([*lines, ' "metadata": {"a": [1,  2]}, "nbformat": 4, "nbformat_minor": 4', "}", ""])
    path = project.write("a.ipynb", text.encode())

    assert (await call("edit", path="a.ipynb", old_string="foo", new_string="bar")).ok

    assert path.read_bytes() == text.replace("foo", "bar").encode()
