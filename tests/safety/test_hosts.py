"""Commands, checks, `fetch` and the browser at the proxy. Every name ends at a server of the test's own."""

import asyncio

import pytest

from handrail import Answer
from handrail.core.errors import SettingsError
from handrail.core.events import CheckRun
from handrail.core.messages import AssistantMessage, ToolResult
from support.fakes import ScriptedUser, calls, only, run_turn, tool_call
from support.project import free_port, get, needs
from support.site import Site

CURL = "curl -sS http://one.test/"


@pytest.fixture(params=["bubblewrap", "landlock"])
def sandbox(request):
    return request.param


@pytest.fixture
def site(internet):
    with Site() as site:
        site.pages["/"] = "the page"
        for name in ("one.test", "two.test", "a.wild.test"):
            internet.serve(name, site)
        yield site


@pytest.fixture
def agent_with(talk):
    def make(*steps, sandbox="bubblewrap", **options):
        try:
            return talk(*steps, **{"mode": "auto", "sandbox": sandbox} | options)
        except SettingsError as error:
            if "does not work here" in str(error):
                pytest.skip(str(error))
            raise

    return make


@pytest.fixture
def run(agent_with):
    """Plays the steps, each a reply or a command. Returns what the model was told, and the turn's result."""

    async def play(*steps, **options):
        replies = [calls("bash", command=step) if isinstance(step, str) else step for step in steps]
        events = await run_turn(agent_with(*replies, **options))
        return [result.output for result in only(ToolResult, events)], events[-1]

    return play


def slowly(user, seconds):
    async def answer(question):
        await asyncio.sleep(seconds)
        return await user(question)

    return answer


async def test_unattended_a_host_needs_a_rule_and_a_refusal_is_named(run, site, sandbox):
    quiet = "for i in 1 2; do curl -s https://two.test/ >/dev/null; done; true"
    told, result = await run(
        CURL, "curl -sS a.wild.test", quiet, allow=["host(one.test)", "host(*.wild.test)"], sandbox=sandbox
    )

    assert told[:2] == ["the page\n[exit code 0]"] * 2 and len(site.visits) == 2
    assert told[2].count("--allow 'host(two.test)'") == 1
    assert [(each.by, each.remedy) for each in result.denied] == [("nobody", "--allow 'host(two.test)'")]


async def test_the_command_waits_for_one_question_and_its_time_does_not_run(run, site, sandbox):
    user = ScriptedUser(True)
    many = calls("bash", command=f"{CURL} & {CURL} & curl -sS one.test:81; wait; sleep 0.5", timeout=2)

    told, result = await run(many, CURL, user=slowly(user, 2.2), sandbox=sandbox)

    assert told == ["the page" * 3 + "\n[exit code 0]", "the page\n[exit code 0]"] and not result.denied
    assert [(each.always, each.everywhere) for each in user.questions] == [("host(one.test)", True)]


async def test_a_no_is_asked_once_and_its_advice_reaches_the_model(run, site):
    user = ScriptedUser(Answer(False, advice="Use the mirror."))

    told, _ = await run(f"{CURL} & {CURL}; wait", CURL, user=user)

    assert len(user.questions) == 1 and site.visits == [] and all("Use the mirror." in each for each in told)


async def test_an_answer_that_comes_after_the_command_gave_up_is_not_lost(run, site):
    told, _ = await run(f"{CURL} -m 0.2", CURL, user=slowly(ScriptedUser(True), 1.5))

    assert "Run it again" in told[0] and "the page" in told[1]


@pytest.mark.parametrize(
    ("answer", "later"),
    [
        (Answer(True), [False, False]),
        (Answer(True, always=True), [True, False]),
        (Answer(True, always=True, everywhere=True), [True, True]),
    ],
)
async def test_a_yes_lasts_as_long_as_the_user_said(run, project, site, answer, later):
    (other := project.root / "other").mkdir()
    await run(CURL, user=ScriptedUser(answer))

    assert ["the page" in (await run(CURL, workdir=each))[0][0] for each in (project.dir, other)] == later


async def test_a_job_that_connects_between_turns_is_refused_and_reported(agent_with, project, site):
    script = f"until [ -e go ]; do sleep 0.05; done; {CURL} -o page; touch ended"
    agent = agent_with(calls("bash", command=script, timeout=0.2), user=(user := ScriptedUser(True)))
    await run_turn(agent)
    project.write("go", "")
    while not (project.dir / "ended").exists():
        await asyncio.sleep(0.02)

    result = (await run_turn(agent))[-1]

    assert user.questions == site.visits == [] and "one.test" in result.denied[0].action
    assert any("one.test" in note and "between turns" in note for note in agent.llm.notes)


async def test_an_interrupt_withdraws_the_question(agent_with, site):
    asked, withdrawn = asyncio.Event(), asyncio.Event()

    async def user(question):
        asked.set()
        try:
            await asyncio.Event().wait()
        finally:
            withdrawn.set()

    agent = agent_with(calls("bash", command=CURL), user=user)
    turn = asyncio.create_task(run_turn(agent))
    await asked.wait()
    agent.interrupt()

    assert (await turn)[-1].status == "interrupted" and withdrawn.is_set() and site.visits == []


async def test_a_check_is_asked_for_too_or_names_its_host(agent_with, site):
    write = calls("write", path="a.txt", content="a")
    refused = await run_turn(agent_with(write, check=[f"{CURL} -f"]))
    write = calls("write", path="b.txt", content="b")
    user = slowly(ScriptedUser(True), 2.2)
    allowed = await run_turn(agent_with(write, check=[f"{CURL} -f"], check_timeout=2, user=user))

    assert only(CheckRun, refused)[0].blocked == refused[-1].denied[0].remedy == "--allow 'host(one.test)'"
    assert allowed[-1].status == "done" and allowed[-1].checks[0].passed


@pytest.mark.parametrize("options", [{"allow": ["host"]}, {"network": True}, {"mode": "full"}])
async def test_a_deny_rule_wins(run, site, options):
    steps = (CURL, "curl -sS two.test", calls("fetch", url="http://one.test/"))

    told, result = await run(*steps, deny=["host(ONE.test)"], **options)

    assert "the page" in told[1] and site.visits == ["/"]
    assert [each.by for each in result.denied] == ["rule", "rule"]


async def test_read_only_opens_no_host_even_by_a_rule(run, site):
    told, _ = await run(CURL, mode="read-only", allow=["host(one.test)"], user=ScriptedUser(True))

    assert "read-only" in told[0] and site.visits == []


@pytest.mark.parametrize("mode", ["auto", "read-only"])
async def test_a_port_of_this_machine_is_approved_for_one_call(run, site, sandbox, mode):
    port, user = site.server_port, ScriptedUser(True)
    asking = calls("bash", command=get(port), access=[f"host(localhost:{port})"])

    told, _ = await run(get(port), asking, get(port), asking, user=user, mode=mode, sandbox=sandbox)

    assert ["the page" in each for each in told] == [False, True, False, False] and len(user.questions) == 2
    assert f'access: ["host(localhost:{port})"]' in told[0]


async def test_a_rule_opens_a_port_but_a_wildcard_does_not(run, site, sandbox):
    direct, proxied = get(site.server_port), f"curl -sS --noproxy '' {site.address}"

    ruled, _ = await run(direct, proxied, allow=[f"host(localhost:{site.server_port})"], sandbox=sandbox)
    await run(direct, proxied, allow=["host(*)"], sandbox=sandbox)

    assert all("the page" in each for each in ruled) and len(site.visits) == 2


async def test_commands_that_run_together_are_told_only_of_their_own_hosts(run, site):
    both = tuple(tool_call("bash", command=f"curl -s {name}.test >/dev/null") for name in ("one", "two"))

    told, _ = await run(AssistantMessage(tool_calls=both), mode="read-only")

    assert [("one.test" in each, "two.test" in each) for each in told] == [(True, False), (False, True)]


async def test_the_sandbox_is_blamed_only_for_what_it_did(run, site):
    # As a look-up does where the machine's resolver is on localhost, which the sandbox does not share.
    unrouted = f"echo query > /dev/udp/127.0.0.1/{free_port()} | tail -1"
    words = f"echo could not resolve host, could not connect to {site.address}; false"

    told, result = await run(
        unrouted, words, get(free_port()), "curl -sS gone.test", allow=["host(gone.test)"]
    )

    assert "network: true" in told[0] and "call again" not in "".join(told[1:]) and not result.denied
    assert "gone.test:80 is allowed, but could not be reached" in told[3]


async def test_a_name_that_leads_to_loopback_is_refused_to_every_tool(run, internet, site):
    needs("chromium")
    internet.names["inward.test"] = ["127.0.0.1"]
    url = f"http://inward.test:{site.server_port}/"
    steps = (f"curl -sS {url}", calls("fetch", url=url), calls("browser", action="open", target=url))

    told, _ = await run(*steps, allow=["host(inward.test)"])

    assert all("it leads to 127.0.0.1" in each for each in told) and internet.dialled == []


async def test_fetch_and_the_browser_obey_host_rules_and_a_fetch_rule_opens_no_command(run, site):
    needs("chromium")
    site.pages["/shop"] = "<h1>Shop</h1><img src='http://a.wild.test/pixel'><img src='http://no.test/pixel'>"
    steps = (
        calls("fetch", url="http://one.test/"),
        calls("browser", action="open", target="http://one.test/shop"),
        "curl -sS two.test",
    )

    told, _ = await run(*steps, allow=["host(one.test)", "host(*.wild.test)", "fetch(two.test)"])

    assert "the page" in told[0] and "no.test/pixel (blocked" in told[1] and site.visits.count("/pixel") == 1
    assert "--allow 'host(two.test)'" in told[2]


@pytest.mark.parametrize("rule", ["host(https://example.com/)", "host(a.com, b.com)", "host(a.com:99999)"])
def test_a_host_rule_that_could_match_nothing_is_refused(project, rule):
    with pytest.raises(SettingsError, match=r"example\.com"):
        project.settings(allow=[rule])
