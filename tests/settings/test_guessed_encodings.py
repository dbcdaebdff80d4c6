from handrail.automation.batch.tasks import read_tasks
from handrail.settings.load import guessed_encodings, load_settings


def test_a_guess_at_a_settings_file_is_named(project):
    for encoding, guesses in [("gbk", ["gbk"]), ("utf-8", [])]:
        file = project.write("c.toml", "# 最多运行的步数\nmax_steps = 3\n".encode(encoding))
        settings = load_settings(project.dir, file, environ=project.env)

        assert [guess for _, guess in guessed_encodings(settings)] == guesses


def test_a_guess_at_a_task_list_is_named(project, capsys):
    file = project.write("t.jsonl", '{"id": "a", "repo": ".", "task": "修复登录失败的问题"}\n'.encode("gbk"))

    assert read_tasks(file)[0].task == "修复登录失败的问题"
    assert "read as gbk" in capsys.readouterr().err
