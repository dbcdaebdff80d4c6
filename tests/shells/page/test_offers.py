import re

from playwright.sync_api import expect

from support.fakes import calls, says
from support.model_server import Fails
from support.page import button, run_turn
from support.project import get, needs


def offers(page):
    return page.get_by_role("group", name="What you can do").get_by_role("button")


def expect_no_flag(page):
    expect(page.get_by_role("log")).not_to_contain_text(re.compile(r"(^|\W)--?[a-z]|`handrail "))


def test_a_blocked_check_is_let_through_by_a_button_and_run_again(project, server, site, visit):
    needs("bwrap")
    (outside := project.root / "my outputs").mkdir()
    server.play(calls("write", path="a", content="x"), says("Done."))
    page = visit("--check", f"touch '{outside}/made'", "--read-dir", str(outside))
    run_turn(page, "Write a.")
    expect(page.locator(".receipt")).to_contain_text("blocked by the sandbox")
    site.restart(page, "--check", f"touch '{outside}/made'")
    expect(offers(page)).to_have_text([f"Allow writing in {outside}"])
    expect_no_flag(page)

    offers(page).dblclick(delay=150)
    expect(offers(page)).to_have_text(["Run the check again"])
    expect(page.get_by_text("add_dirs is")).to_have_count(1)
    assert not (outside / "made").exists()
    asked = len(server.requests)
    offers(page).click()

    expect(page.locator(".check").last).to_contain_text("✓ touch")
    expect(offers(page)).to_have_count(0)
    assert (outside / "made").exists() and len(server.requests) == asked


def test_trust_a_limit_and_a_providers_fault_each_have_a_button(project, server, visit):
    project.write(".handrail.toml", 'max_cost = 1\nprice = "9000,9000"\n')
    server.play(calls("list_dir"), says("Went on."), Fails(404, "The model does not exist"))
    page = visit()
    button(page, "Trust the project's settings…").click()
    button(page.get_by_role("region", name="Approval"), "Yes").click()
    expect(page.get_by_text("Trusted, until they change: .handrail.toml")).to_be_visible()

    run_turn(page, "Look.")
    expect(offers(page)).to_have_text(["Allow $2 a turn", "Go on"])
    offers(page).first.click()
    expect(offers(page)).to_have_text(["Go on"])
    offers(page).click()
    expect(page.locator(".answer")).to_have_text("Went on.")
    expect(offers(page)).to_have_count(0)

    run_turn(page, "Again.")
    expect(page.locator(".receipt").last).to_contain_text("has no model")
    expect(offers(page)).to_have_text(["Change the model…", "Go on"])
    expect_no_flag(page)


def test_attempts_that_the_sandbox_blocked_offer_its_button_and_name_no_flag(project, server, visit):
    needs("bwrap")

    def step(request):
        return says("Done.") if b"tool_call_id" in request.data else calls("write", path="a", content="x")

    project.commit()
    server.play(*[step] * 10)
    page = visit("--attempts", "2", "--check", get(server.server_port))
    run_turn(page, "Write a.")

    expect(offers(page)).to_have_text(
        [f"Let commands reach port {server.server_port} of this machine", "Go on"]
    )
    expect(page.locator(".receipt")).not_to_contain_text("--host-port")
