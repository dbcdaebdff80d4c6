"""The web page in a real browser, as its user meets it."""

import base64

from playwright.sync_api import expect

PASTE = """([picture, text]) => {
    const clipboardData = new DataTransfer();
    const bytes = Uint8Array.from(atob(picture), (character) => character.charCodeAt(0));
    clipboardData.items.add(new File([bytes], "a.png", {type: "image/png"}));
    clipboardData.setData("text/plain", text);
    const event = new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true});
    if (document.activeElement.dispatchEvent(event)) document.execCommand("insertText", false, text);
}"""


class Site:
    """`handrail web` in a project. A restart keeps the port, as it does for users, and changes the token."""

    def __init__(self, project):
        self._project = project
        self._port = "0"

    def start(self, *flags):
        self.process = self._project.start("web", "--port", self._port, "--no-open", *flags)
        self.url = self.process.stdout.readline().strip()
        self._port = self.url.split("/")[2].rpartition(":")[2]
        return self.url

    def restart(self, page, *flags, kill=False):
        id = page.url.rpartition("#")[2]
        self.process.kill() if kill else self.process.terminate()
        self.process.wait()
        page.goto(f"{self.start(*flags)}#{id}")


def box(page):
    return page.locator("#message")


def say(page, text):
    box(page).fill(text)
    page.keyboard.press("Enter")


def run_turn(page, text):
    """Send a message, and wait for its receipt."""
    count = page.locator(".receipt").count()
    say(page, text)
    page.wait_for_function("count => document.querySelectorAll('.receipt').length > count", arg=count)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def paste(page, picture, text=""):
    box(page).focus()
    page.evaluate(PASTE, [base64.b64encode(picture).decode(), text])


def start_another(page):
    url = page.url
    button(page, "New conversation").click()
    expect(page).not_to_have_url(url)
    expect(page.get_by_text("What should we work on?")).to_be_visible()
