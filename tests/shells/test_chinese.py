import json
import re
import subprocess
import sys
import time

import pytest
from markdown_it import MarkdownIt

from handrail.core.errors import SettingsError
from handrail.shells.cli.legacy import PLAIN_MARKS
from handrail.shells.terminal.markdown import MarkdownStream
from handrail.shells.tty.approval import PAUSE_SECONDS
from handrail.text.columns import columns
from handrail.text.markdown import cjk_emphasis
from support import gbk_terminal
from support.fakes import calls, says
from support.model_server import Fails
from support.project import CHECKOUT, HANDRAIL, needs
from support.terminal import Terminal

ENGLISH = re.compile(r"\b[A-Za-z]+ [a-z]{2,} [a-z]{2,}\b")


def eventful_turn(project, server, language):
    project.write("a.txt", "old\n")
    server.play(
        calls("bash", command="git push"),
        calls("read", path=str(project.home / "elsewhere")),
        calls("bash", command="rm a.txt"),
        calls("write", path="b.txt", content="new\n"),
        says("好了。"),
        says("还是不行。"),
        says("还是不行。"),
        says("还是不行。"),
    )
    before = len(server.requests)
    flags = ["--language", language, "--deny", "bash(rm *)", "--check", "false", "--no-compare"]
    run = project.handrail("--json", *flags, "做吧")
    project.handrail("undo")
    return run, [request.messages[2:] for request in server.requests[before:]]


def test_the_model_and_programs_read_the_same_in_either_language(project, server):
    project.commit()
    english, english_requests = eventful_turn(project, server, "en")
    chinese, chinese_requests = eventful_turn(project, server, "zh-CN")

    def without_ids(value):
        return re.sub(r'"(\w*id)": "[^"]*"', r"\1", json.dumps(value))

    assert without_ids(chinese_requests) == without_ids(english_requests)
    assert "it pushes to a remote" in json.dumps(chinese_requests)
    for field in ("status", "error", "denied", "changes"):
        assert without_ids(chinese.result[field]) == without_ids(english.result[field])
    assert "已拒绝 bash(rm a.txt)：规则 bash(rm *) 禁止这样做。" in chinese.stderr
    assert "检查 `false` 未通过。" in chinese.stderr
    assert not ENGLISH.search(chinese.stderr)


def test_failed_calls_are_shown_in_chinese_and_sent_in_english(project, server):
    project.write("a.txt", "the first line\n")
    server.play(
        calls("read", path="missing.txt"),
        calls("edit", path="a.txt", old_string="the first lime", new_string="x"),
        calls("nothing"),
        calls("read", path="a.txt", offset="x"),
        calls("write", path="a.txt/b", content=""),
        calls("bash", command="echo done; exit 3"),
        says("好了。"),
    )
    run = project.handrail("--json", "--language", "zh-CN", "做吧")
    conversation = json.loads(run.stdout.partition("\n")[0])["conversation"]
    log = project.handrail("log", conversation, "--language", "zh-CN").stdout

    assert "missing.txt 不存在。" in log and "没有名为 'nothing' 的工具。" in log
    assert re.search(
        r"a.txt：找不到 old_string，所以没有修改。最接近的原文从第 1 行开始：\n +the first line", log
    )
    assert "参数有误：offset 处：必须是整数。" in log and "a.txt/b：文件已存在" in log
    assert re.search(r"\n +done\n +\[退出码 3", log) and "结束：已完成。" in log
    for read_in_english in (run.stdout, json.dumps(server.requests[-1].messages)):
        assert "a.txt: old_string was not found, so nothing was changed. The nearest" in read_in_english


def test_a_providers_fault_is_explained_in_chinese(project, server):
    server.play(Fails(401, "无效的密钥"))
    run = project.handrail("--language", "zh-CN", "做吧")
    assert "不接受这个密钥：无效的密钥（HTTP 401）。请检查 HANDRAIL_API_KEY 中的密钥。" in run.stderr


def test_a_stored_denial_and_error_are_shown_in_chinese_again(project, server):
    server.play(calls("bash", command="rm {a}"), Fails(401, "无效的密钥"))
    first = project.handrail("--json", "--language", "zh-CN", "--deny", "bash(rm *)", "做吧")
    conversation = json.loads(first.stdout.partition("\n")[0])["conversation"]

    chinese, english = (
        project.handrail("log", conversation, "--language", each).stdout for each in ("zh", "en")
    )

    assert "规则 bash(rm *) 禁止这样做" in chinese and "不接受这个密钥" in chinese
    assert "refused the key" in english and "禁止" not in english


@pytest.mark.parametrize(
    ("line", "flag", "said"),
    [
        ("", "--mode=自动{0}", "选项：mode 的值有误（无法识别 '自动{0}'）"),
        ('max_steps = "十"', "-p", "（必须是整数）"),
        ("", "--price=一", "（必须是数字）"),
        ("host_ports = [0]", "-p", "（[0] 处：必须 >= 1）"),
    ],
)
def test_a_wrong_setting_is_explained_in_chinese(project, server, line, flag, said):
    project.state.mkdir()
    (project.state / "config.toml").write_text(f'{line}\nlanguage = "zh-CN"\n')
    assert said in project.handrail(flag, "做吧").stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\n\nmodel = qwen\n", "第 3 行第 9 列，缺少值，或者文本没有加引号"),
        ('model: "a"\n', "第 1 行第 6 列，这一行应写成"),
        ('model = "a\nmode = "ask"', "第 1 行第 11 列，引号没有闭合"),
        ('model = "C:\\Users"\nmode = "ask"', "反斜杠要写两个"),
        ("a = 1\na = 2\nb = 3", "第 2 行第 6 列，同一个名称出现了两次"),
        ('deny = ["a"', "在文件末尾，括号没有闭合"),
    ],
)
def test_a_slip_in_toml_is_explained_in_chinese_with_its_place(project, text, said):
    project.settings(language="zh-CN")
    project.state.mkdir(exist_ok=True)
    (project.state / "config.toml").write_text(text)
    with pytest.raises(SettingsError, match=f"config.toml.*{said}"):
        project.settings()


@pytest.mark.parametrize("arguments", [["--help"], ["bot", "-h"], ["rewind", "x"], ["undo"], ["-p", "/help"]])
def test_the_language_in_the_users_file_holds_for_help_and_errors(project, server, arguments):
    project.state.mkdir()
    (project.state / "config.toml").write_text('language = "zh-CN"\n')
    run = project.handrail(*arguments)
    text = (run.stdout + run.stderr).replace("Agent Client Protocol", "")
    assert re.search("[一-鿿]", text) and not ENGLISH.search(text), text
    if arguments[-1] in ("--help", "-h"):
        assert max(map(columns, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("source", "html"),
    [
        ("**注意：**这是", "<strong>注意：</strong>这是"),
        ("**注意：**Python 很慢", "<strong>注意：</strong>Python 很慢"),
        ("这是**“重点”**内容", "这是<strong>“重点”</strong>内容"),
        (
            "用**`ls`**查看，**（甲）**和**乙。**完",
            "用<strong><code>ls</code></strong>查看，<strong>（甲）</strong>和<strong>乙。</strong>完",
        ),
        ("*斜体。*和***都有：***呢", "<em>斜体。</em>和<em><strong>都有：</strong></em>呢"),
        ("甲 * 乙 * 丙，`**注意：**这`", "甲 * 乙 * 丙，<code>**注意：**这</code>"),
        ("~~删除。~~吧，等~~~一下", "<s>删除。</s>吧，等~~~一下"),
        ("**Note:**this", "**Note:**this"),
    ],
)
def test_emphasis_needs_no_space_beside_chinese(source, html):
    assert MarkdownIt().enable("strikethrough").use(cjk_emphasis).renderInline(source) == html


def test_the_terminal_draws_that_in_bold_and_lines_up_a_table(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    stream = MarkdownStream()
    text = "\n".join(
        [*stream.feed("**注意：**这是\n\n|名称|n|\n|-|-|\n|中文名字|1|\n|abc|2|\n"), *stream.finish()]
    )
    assert "\x1b[1m注意：\x1b[0m这是" in text
    rows = re.findall(r"(?m)^(.*) [12]\s*$", re.sub(r"\x1b\[[\d;]*m", "", text))
    assert len(rows) == 2 and columns(rows[0]) == columns(rows[1])


def test_an_approval_and_a_rewind_under_a_gbk_locale(project, server):
    locale = project.root / "zh_CN.GBK"
    subprocess.run([needs("localedef"), "-f", "GBK", "-i", "zh_CN", locale], check=True)
    server.play(calls("write", path="说明.txt", content="你好\n"), says("**完成：**写好了"))
    variables = [f"LOCPATH={project.root}", "LC_ALL=zh_CN.GBK"]
    under_gbk = [sys.executable, "-P", gbk_terminal.__file__, "env", *variables, str(HANDRAIL)]
    terminal = Terminal(project, "--mode", "ask", program=under_gbk)
    try:
        terminal.shows("上下文")
        terminal.enter("写一个说明")
        terminal.shows("原因：当前是 ask 模式")
        time.sleep(PAUSE_SECONDS * 2)
        terminal.press("ｙ")
        terminal.shows("新增 说明.txt +1 -0")
        assert "* write(说明.txt)" in terminal.text() and project.read("说明.txt") == "你好\n"
        terminal.enter("/rewind 1")
        terminal.shows("已回退到这条消息之前：写一个说明")
        assert not (project.dir / "说明.txt").exists()
    finally:
        terminal.close()


def test_every_mark_in_the_source_can_be_drawn_in_gbk():
    paths = [
        path for path in (CHECKOUT / "src").rglob("*.p[yo]") if "web" not in (path.stem, path.parent.name)
    ]
    characters = set("".join(path.read_text() for path in paths))
    assert {each for each in characters if not each.encode("gbk", "ignore")} - set(PLAIN_MARKS) == set()
