import subprocess
import sys

import pytest

from handrail import HandrailError, Memory, Notice
from support.fakes import calls, only, run_turn

FACTS = ["数据库迁移用 alembic", "Deployments go through the staging cluster", "The dog's name is Rex"]


@pytest.fixture
def memory(project):
    memory = Memory(settings=project.settings())
    memory.add_all(FACTS)
    return memory


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("迁移", FACTS[:1]),
        ("怎么做数据库的迁移？", FACTS[:1]),
        ("how is the DEPLOYMENT done", FACTS[1:2]),
        ('staging" OR * NEAR(', FACTS[1:2]),
        ("what is the weather", []),
    ],
)
def test_keywords_find_chinese_and_english(memory, query, found):
    assert [text for _, text in memory.search(query, 5)] == found


def test_a_project_sees_its_own_facts_and_the_user_s(project, memory):
    memory.add("Answer in Chinese", "user")

    assert [fact.text for fact in Memory(settings=project.settings(workdir=project.root)).list()] == [
        "Answer in Chinese"
    ]


@pytest.mark.parametrize("text", [" \n", "x" * 3000])
def test_an_empty_or_huge_fact_is_refused(memory, text):
    with pytest.raises(HandrailError):
        memory.add(text)


async def test_a_remembered_fact_is_recalled_visibly_in_a_later_conversation(talk):
    await run_turn(talk(calls("remember", text=FACTS[0])))
    agent = talk()

    events = await run_turn(agent, "写一个迁移")

    assert any(FACTS[0] in note for note in agent.llm.notes)
    assert any(FACTS[0] in notice.text for notice in only(Notice, events))


def test_the_command_adds_searches_lists_and_forgets(project):
    project.handrail("memory", "add", FACTS[0])

    assert project.handrail("memory", "search", "迁移").stdout == f"{FACTS[0]}\n"
    assert project.handrail("memory", "list").stdout == f"1  [project] {FACTS[0]}\n"
    assert [project.handrail("memory", "forget", "1").code for _ in range(2)] == [0, 1]


def test_an_empty_memory_loads_and_stores_nothing(project):
    code = "import sys, handrail; handrail.Memory().search('x'); assert 'sqlite3' not in sys.modules"

    subprocess.run([sys.executable, "-c", code], env=project.env, cwd=project.dir, check=True)

    assert not project.state.exists()


def test_without_its_model_search_goes_on_by_keyword(project, memory):
    project.env["HANDRAIL_SEMANTIC_MEMORY"] = "true"

    found = project.handrail("memory", "search", "staging").stdout

    assert found.startswith(FACTS[1]) and "keyword" in found


@pytest.mark.embedded
def test_real_embeddings_find_a_fact_that_shares_no_word(project, memory):
    assert not memory.search("which pet do we have")
    memory = Memory(
        settings=project.settings(semantic_memory=True, embedding_model="Xenova/all-MiniLM-L6-v2")
    )
    memory.wait_for_model()

    assert memory.search("which pet do we have", 1)[0][1] == FACTS[2]


async def test_a_secret_that_the_model_remembers_is_masked(project, talk):
    project.write(".env", "API_TOKEN=q7Hv2mZp7Lw4XkTe\n")

    await run_turn(talk(calls("remember", text="The token is q7Hv2mZp7Lw4XkTe")))

    assert "The token is [masked:API_TOKEN]" in project.handrail("memory", "list").stdout
