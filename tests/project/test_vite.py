"""From an empty folder to a working React app and back, in auto mode, with real tools and a scripted model."""

import os
import re

import pytest

from support.fakes import calls
from support.project import needs

APP = """\
import { useEffect, useState } from 'react'

type Todo = { text: string; done: boolean }

export default function App() {
  const [todos, setTodos] = useState<Todo[]>(() => JSON.parse(localStorage.todos ?? '[]'))
  const [text, setText] = useState('')
  const [onlyActive, setOnlyActive] = useState(false)
  useEffect(() => { localStorage.todos = JSON.stringify(todos) }, [todos])
  const toggle = (todo: Todo) => setTodos(todos.map(t => (t === todo ? { ...t, done: !t.done } : t)))
  return (
    <form onSubmit={event => { event.preventDefault(); setTodos([...todos, { text, done: false }]) }}>
      <input placeholder="New todo" value={text} onChange={event => setText(event.target.value)} />
      <button>Add</button>
      <button type="button" onClick={() => setOnlyActive(!onlyActive)}>Active</button>
      {todos.filter(todo => !(onlyActive && todo.done)).map(todo => (
        <label key={todo.text}>
          <input type="checkbox" checked={todo.done} onChange={() => toggle(todo)} />{todo.text}
        </label>
      ))}
    </form>
  )
}
"""


def browser(action, target="", text=""):
    return calls("browser", action=action, target=target, text=text)


@pytest.mark.timeout(400)
def test_a_todo_app_is_made_served_tried_and_undone(project, server):
    for program in ("pnpm", "create-vite", "chromium"):
        needs(program)
    project.env |= {
        name: value for name, value in os.environ.items() if re.search("(?i)cert|proxy|^npm_", name)
    }

    def url(request):
        return re.search(r"job 1, at (\S+:\d+)", "".join(request.results))[1]

    steps = {
        "create": calls(
            "bash", command="create-vite todo --template react-ts --no-interactive", network=True
        ),
        "read": calls("read", path="todo/src/App.tsx"),
        "write": calls("write", path="todo/src/App.tsx", content=APP),
        "install": calls("bash", command="pnpm install", workdir="todo", network=True, timeout=200),
        "build": calls("bash", command="pnpm run build", workdir="todo", timeout=200),
        "serve": calls("bash", command="pnpm run dev", workdir="todo"),
        "fetch": lambda request: calls("fetch", url=url(request)),
        "open": lambda request: browser("open", url(request)),
        "type": browser("type", "New todo", "买牛奶"),
        "add": browser("click", "Add"),
        "complete": browser("click", "买牛奶"),
        "filter": browser("click", "Active"),
        "reload": browser("reload"),
        "plant": calls(
            "edit", path="todo/src/App.tsx", old_string="todos.filter(", new_string="todos.fitler("
        ),
        "catch": browser("reload"),
        "log": calls("process", action="logs", id=1),
        "stop": calls("process", action="stop", id=1),
    }
    server.play(*steps.values())
    rules = ["--allow", "network(create-vite *)", "--allow", "network(pnpm install)"]

    run = project.handrail("--json", *rules, "Make a todo app.", timeout=380)

    results = dict(zip(steps, run.events("tool_result"), strict=True))
    assert [result["output"] for result in results.values() if not result["ok"]] == []
    seen = {name: result["output"] for name, result in results.items()}
    assert run.events("start")[0]["sandbox"] != "none"
    assert 'checkbox "买牛奶"' in seen["add"] and "[checked]" not in seen["add"]
    assert "checkbox" not in seen["filter"]
    assert 'checkbox "买牛奶" [checked]' in seen["reload"]
    assert "fitler is not a function" in seen["catch"]
    assert "App.tsx" in seen["log"]

    undone = project.handrail("undo")
    assert "can make it again: todo/dist/, todo/node_modules/" in undone.stdout
    assert sorted(path.name for path in (project.dir / "todo").iterdir()) == ["dist", "node_modules"]
