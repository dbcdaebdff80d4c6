import runpy
from pathlib import Path

import pytest

from handrail.core.language import language, read_po, tr

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "translations.py"))


def test_every_message_is_translated_with_the_same_placeholders():
    assert SCRIPT["survey"]()[1] == []


def test_a_catalog_is_read_as_an_editor_saves_it(tmp_path):
    text = (
        '\ufeffmsgid ""\nmsgstr ""\n"Language: zh_CN\\n"\n\n# note\nmsgid ""\n"Say "\n"\\"hi\\""\nmsgstr "说\\n好"\n\n'
        'msgid "Open"\nmsgstr ""\n\nmsgid "{n} file"\nmsgid_plural "{n} files"\nmsgstr[0] "{n} 个文件"\n'
    )
    (path := tmp_path / "a.po").write_bytes(text.replace("\n", "\r\n").encode())
    assert read_po(path) == {'Say "hi"': "说\n好", "{n} file": "{n} 个文件"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "en"),
        ({"LANG": "zh_CN.GBK"}, "zh-CN"),
        ({"LANG": "zh_CN.UTF-8", "LC_ALL": "C", "LANGUAGE": "zh_CN"}, "en"),
        ({"LANG": "en_US.UTF-8", "LANGUAGE": "zh_CN:en"}, "zh-CN"),
        ({"LANG": "zh_CN.UTF-8", "HANDRAIL_LANGUAGE": "en"}, "en"),
        ({"HANDRAIL_LANGUAGE": "zh_cn"}, "zh-CN"),
        ({"HANDRAIL_LANGUAGE": "zh"}, "zh-CN"),
    ],
)
def test_the_setting_and_then_the_locale_choose_the_language(project, variables, expected):
    project.env = {name: value for name, value in project.env.items() if not name.startswith(("LANG", "LC_"))}
    project.env |= variables
    project.settings()
    assert language() == expected
    assert tr("The workspace {root} is not a folder.", root="{x}").isascii() == (expected == "en")


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ('emit(Notice(f"Saved in {path}."))', "mark 'Saved in '"),
        ('raise SettingsError(tr("Too big.") if big else "It is empty.")', "mark 'It is empty.'"),
        ('raise ToolError(f"{path} is a folder.")', "mark ' is a folder.'"),
        ('raise NoKey("There is no key.")', "mark 'There is no key.'"),
        ('Output("It did not finish.", ok=False)', "mark 'It did not finish.'"),
        (
            'def f():\n    why = "it is empty"\n    raise Denied(tr_both("No: {why}", why=why))',
            "mark 'it is empty'",
        ),
        ('WHY = "It is empty."\ndef f():\n    raise ToolError(WHY)', "mark 'It is empty.'"),
        ('raise Denied(tr("It is outside."))', "use tr_both"),
        ('say(tr(f"Saved in {path}."))', "one plain string"),
        ('say(tr("Saved in {path}.", name=path))', "no value is given for path"),
    ],
)
def test_a_message_that_would_reach_its_reader_in_the_wrong_language_is_caught(tmp_path, code, fault):
    (path := tmp_path / "module.py").write_text(f"from handrail.core.language import tr\n{code}\n")
    faults = []
    list(SCRIPT["python_messages"](path, faults))
    assert len(faults) == 1 and fault in faults[0]
