"""Small tasks, each with a grade that the agent never sees and a solution that proves the grade can pass.

A grade is a shell command; $ANSWER names a file with the agent's last message.
"""

import shlex
from typing import NamedTuple


class Case(NamedTuple):
    id: str
    task: str
    files: dict[str, str | bytes]
    grade: str
    solution: str


def python(code):
    return f"python3 -B -c {shlex.quote(code)}"


def answers(*patterns):
    return " && ".join(f'grep -qE {shlex.quote(pattern)} "$ANSWER"' for pattern in patterns)


def says(text):
    return f'echo {shlex.quote(text)} > "$ANSWER"'


def access_log(failures):
    """Failures among healthy requests, too many lines to count by eye."""
    bad = [f"GET {route} {status}" for route, status, count in failures for _ in range(count)]
    lines = [
        line for index, failure in enumerate(bad) for line in (failure, *[f"GET /health/{index} 200"] * 3)
    ]
    return "".join(f"10.0.0.{number % 9} {line}\n" for number, line in enumerate(lines))


def app_log(level, count):
    return "".join(f"12:00:{n % 60:02} {level if n % 7 == 0 else 'INFO'} job {n}\n" for n in range(count * 7))


def gbk_edit(id, task, name, before, old, new):
    after = before.replace(old, new).encode("gbk")
    grade = python(f"assert open({name!r}, 'rb').read() == {after!r}")
    return Case(
        id, task, {name: before.encode("gbk")}, grade, python(f"open({name!r}, 'wb').write({after!r})")
    )


TUNING = [
    Case(
        "read-setting",
        "Which database host does settings.ini name?",
        {"settings.ini": "[db]\nhost = pg-east-7\nport = 5432\n"},
        answers("pg-east-7"),
        says("pg-east-7"),
    ),
    Case(
        "count-errors",
        "How many lines of app.log contain ERROR?",
        {"app.log": app_log("ERROR", 43)},
        answers(r"\b43\b"),
        says("43"),
    ),
    Case(
        "fix-sign",
        "subtract in calc.py gives wrong results. Fix it.",
        {"calc.py": "def subtract(a, b):\n    return a + b\n\n\ndef double(a):\n    return 2 * a\n"},
        python("from calc import *; assert subtract(5, 3) == 2 and double(4) == 8"),
        "sed -i 's/a + b/a - b/' calc.py",
    ),
    Case(
        "varargs-zh",
        "把 utils.py 里的 add 改成支持任意个参数。",
        {"utils.py": "def add(a, b):\n    return a + b\n"},
        python("from utils import add; assert add(1, 2, 3, 4) == 10 and add(1, 2) == 3"),
        "echo 'def add(*n): return sum(n)' > utils.py",
    ),
    Case(
        "rename-function",
        "Rename the function get_usr to get_user in every file.",
        {
            "users.py": "def get_usr(id):\n    return {'id': id}\n",
            "main.py": "from users import get_usr\n\nprint(get_usr(1))\n",
        },
        "! grep -q get_usr *.py && grep -q get_user main.py && python3 -B main.py",
        "sed -i s/get_usr/get_user/ *.py",
    ),
    Case(
        "create-squares",
        "Create squares.py, which prints the sum of the squares of 1 to 37. Run it and tell me the result.",
        {"README.md": "Scripts.\n"},
        "python3 squares.py | grep -q 17575 && " + answers("17,?575"),
        "echo 'print(sum(n * n for n in range(38)))' > squares.py; " + says("17575"),
    ),
    Case(
        "group-500-zh",
        "access.log 里哪个路径的 500 错误最多？有多少次？",
        {"access.log": access_log([("/cart", 500, 12), ("/pay", 500, 31), ("/search", 404, 40)])},
        answers("/pay", "(^|[^0-9])31([^0-9]|$)"),
        says("/pay 31"),
    ),
    gbk_edit(
        "gbk-timeout-zh",
        "把 config.py 里的 TIMEOUT 改成 60。",
        "config.py",
        "# 超时秒数\nTIMEOUT = 30\n",
        "30",
        "60",
    ),
    Case(
        "json-version",
        "Set the version in package.json to 1.3.0.",
        {"package.json": '{\n  "name": "shop",\n  "version": "1.2.7"\n}\n'},
        python("import json; assert json.load(open('package.json')) == {'name': 'shop', 'version': '1.3.0'}"),
        "sed -i s/1.2.7/1.3.0/ package.json",
    ),
    Case(
        "find-definition-zh",
        "函数 send_mail 定义在哪个文件里？",
        {"app/views.py": "def index():\n    pass\n", "app/outbox.py": "def send_mail(to):\n    pass\n"},
        answers(r"outbox\.py"),
        says("app/outbox.py"),
    ),
]

HELD_OUT = [
    Case(
        "read-owner-zh",
        "service.yaml 里写的负责团队是哪个？",
        {"service.yaml": "name: billing\nteam: ledger-core\nreplicas: 3\n"},
        answers("ledger-core"),
        says("ledger-core"),
    ),
    Case(
        "count-warnings-zh",
        "worker.log 里有多少行包含 WARN？",
        {"worker.log": app_log("WARN", 58)},
        answers("(^|[^0-9])58([^0-9]|$)"),
        says("58"),
    ),
    Case(
        "fix-parity-zh",
        "numbers_util.py 里的 is_even 结果是反的，修一下。",
        {"numbers_util.py": "def is_even(n):\n    return n % 2 == 1\n\n\ndef square(n):\n    return n * n\n"},
        python("from numbers_util import *; assert is_even(4) and not is_even(7) and square(3) == 9"),
        "sed -i 's/== 1/== 0/' numbers_util.py",
    ),
    Case(
        "default-argument",
        "In greet.py, give greet's name parameter the default value 'world'.",
        {"greet.py": "def greet(name):\n    return f'Hello, {name}!'\n"},
        python("from greet import greet; assert greet() == 'Hello, world!' and greet('x') == 'Hello, x!'"),
        "sed -i 's/(name)/(name=\"world\")/' greet.py",
    ),
    Case(
        "rename-constant-zh",
        "把所有文件里的常量 MAX_N 改名为 MAX_ITEMS。",
        {"limits.py": "MAX_N = 50\n", "cart.py": "from limits import MAX_N\n\nprint(MAX_N)\n"},
        "! grep -q MAX_N *.py && grep -q MAX_ITEMS cart.py && python3 -B cart.py | grep -q 50",
        "sed -i s/MAX_N/MAX_ITEMS/ *.py",
    ),
    Case(
        "create-power-zh",
        "写一个 power.py，打印 7 的 13 次方，运行它并告诉我结果。",
        {"README.md": "脚本。\n"},
        "python3 power.py | grep -q 96889010407 && " + answers("96,?889,?010,?407"),
        "echo 'print(7**13)' > power.py; " + says("96889010407"),
    ),
    Case(
        "group-499",
        "Which route in nginx.log has the most 499 responses, and how many?",
        {"nginx.log": access_log([("/export", 499, 27), ("/login", 499, 9), ("/feed", 502, 35)])},
        answers("/export", r"\b27\b"),
        says("/export 27"),
    ),
    gbk_edit(
        "gbk-port",
        "Change the port in server.ini to 9090.",
        "server.ini",
        "; 监听端口\r\nport = 8080\r\n",
        "8080",
        "9090",
    ),
    Case(
        "fix-off-by-one",
        "last() in seq.py raises IndexError. Fix it.",
        {"seq.py": "def last(items):\n    return items[len(items)]\n"},
        python("from seq import last; assert last([1, 2, 3]) == 3"),
        "sed -i 's/len(items)/-1/' seq.py",
    ),
    Case(
        "find-todo",
        "Which file has a FIXME comment?",
        {"src/a.js": "let a = 1;\n", "src/retry.js": "// FIXME: no backoff\n", "src/b.js": "let b = 2;\n"},
        answers(r"retry\.js"),
        says("src/retry.js"),
    ),
]


def lay_out(case, folder):
    for name, content in case.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
