import pytest

from handrail import Notice, UserMessage
from support.fakes import only, submit


@pytest.fixture
def mention(project, converse):
    """Sends a message, and returns what the model got with it and what the user was warned of."""
    project.write("notes.md", "quince\n")
    project.write("a.py", "".join(f"line {number}\n" for number in range(1, 31)))
    project.write("src/说明 文档.md", "medlar\n")
    project.write("@types/a.ts", "sloe\n")
    project.write("secrets/prod.txt", "hunter2")
    project.write(".env", "PASSWORD=hunter2")
    (project.dir / "link").symlink_to("secrets/prod.txt")
    project.write("../outside.txt", "hunter2")

    async def send(text):
        updates = await submit(converse(mode="auto", deny=["read(secrets/**)"]), text)
        warnings = [notice.text for notice in only(Notice, updates) if "@" in notice.text]
        return "\n".join(only(UserMessage, updates)[0].notes), " ".join(warnings)

    return send


@pytest.mark.parametrize(
    ("text", "attached"),
    [
        ("看一下@notes.md里写了什么", "quince"),
        ("比较@a.py和@notes.md。", "quince"),
        ("See (@notes.md).", "quince"),
        ('See @"src/说明 文档.md"', "medlar"),
        ("看＠notes.md", "quince"),
        ("看@“src/说明 文档.md”:1", "medlar"),
        ("See @src/说明\\ 文档.md", "medlar"),
        ("See @@types/a.ts", "sloe"),
        ("@src/里有什么", "The folder src/ holds"),
        ("@notes.md和别的.md", "quince"),
        ("What is in @./", "a.py"),
        ("@a.py:10~11", "Lines 10 to 11"),
        ("What is in @src/?", "The folder src/ holds:\n说明 文档.md"),
        ("@a.py:10-11 is wrong", "Lines 10 to 11 of the file a.py:\nline 10\nline 11"),
        ("@a.py:30是什么", "Lines 30 to 30 of the file a.py:\nline 30"),
    ],
)
async def test_a_mention_attaches(mention, text, attached):
    notes, warnings = await mention(text)

    assert attached in notes and not warnings


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("notes.md.bak", "No file matches @notes.md.bak"),
        ("src/gone.py", "No file matches @src/gone.py"),
        ("src/不存在.md", "No file matches @src/不存在.md"),
        ("src/没有/a.py", "No file matches @src/没有/a.py"),
        ("a.py:40-50", "30 lines"),
        ("a.py:9-3", "not a range"),
        ("secrets/prod.txt", "A rule forbids"),
        ("link", "A rule forbids"),
        (".env", "may hold secrets"),
        ("../outside.txt", "outside the workspace"),
    ],
)
async def test_a_mention_that_attaches_nothing_says_why(mention, name, why):
    notes, warnings = await mention(f"Look at @{name}")

    assert why in warnings
    assert not any(words in notes for words in ("hunter2", "quince", "line 1", "The folder"))


async def test_addresses_and_code_are_not_mentions(mention):
    assert (await mention("Mail a@example.invalid\n```python\n@property\ndef a(): ...\n```"))[1] == ""


async def test_a_file_is_attached_once_and_a_stray_quote_hides_no_mention(mention):
    notes, _ = await mention('Split at "@" in @notes.md, "as" @./notes.md says')

    assert notes.count("quince") == 1


async def test_too_many_mentions_are_not_dropped_in_silence(project, converse):
    for number in range(101):
        project.write(f"f{number}", "")

    updates = await submit(converse(), " ".join(f"@f{number}" for number in range(101)))

    assert any("first 100 mentions" in notice.text for notice in only(Notice, updates))
