"""`browser`: a real page, for checking that a web app works."""

import contextlib
import importlib.util
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from handrail.core.access import Access, Host, Use
from handrail.core.errors import ToolError
from handrail.core.hooks import Hook
from handrail.core.hosts import Address, Obstacle
from handrail.core.language import tr_both
from handrail.core.messages import Image
from handrail.core.text import clip_middle
from handrail.core.tools import Effect, Invocation, Output, Tool, tool_from
from handrail.safety.environment import command_environment, own_program
from handrail.safety.gate import Gate
from handrail.settings.table import Settings
from handrail.text.hosts import explain
from handrail.tools.fetch import own_server, web_address
from handrail.workspace.jobs.table import Jobs

if TYPE_CHECKING:
    from playwright.async_api import Dialog, Locator, Page

    from handrail.safety.proxy.routes import Router

PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge")
ROLES = ("button", "link", "textbox", "checkbox", "radio", "tab", "combobox", "menuitem", "option")


def find_chromium(settings: Settings) -> str | None:
    """The Chromium to use, or None when the tool cannot run."""
    if not importlib.util.find_spec("playwright"):
        return None
    return settings.chromium or next(
        (str(found) for name in PROGRAMS if (found := own_program(name, settings))), None
    )


class BrowserTool(Hook):
    def __init__(self, settings: Settings, chromium: str, jobs: Jobs, gate: Gate) -> None:
        self._settings = settings
        self._chromium = chromium
        self._jobs = jobs
        self._gate = gate
        self._approved: set[str] = set()
        self._obstacles: dict[Address | None, Obstacle] = {}
        self._router: Router | None = None
        self._problems: list[str] = []
        self._page: Page | None = None
        self._closing = contextlib.AsyncExitStack()

    def tools(self) -> list[Tool]:
        # Its calls share one page and may make the app write, so they run in turn.
        return [tool_from(self.browser, Effect.WRITE, self._access)]

    async def browser(
        self,
        invocation: Invocation,
        action: Literal["open", "click", "type", "press", "reload", "look", "screenshot"],
        target: str = "",
        text: str = "",
    ) -> Output:
        """Use a real browser; returns the page's text and errors. target is a URL for open, else an element's
        name or a CSS selector. text is what to type or select, or a key such as Enter."""
        from playwright.async_api import Error

        if action == "open":
            target = web_address(target)
            self._approved.add(_site(Address.of_url(target)))
        if self._router:
            self._router.is_guarded = not self._gate.is_network_open
        try:
            page = self._page or await self._launch()
            await self._act(page, action, target, text)
            await page.wait_for_timeout(300)
            outline = clip_middle(await page.locator("body").aria_snapshot(), 10_000)
            shots = (Image("image/png", await page.screenshot()),) if action == "screenshot" else ()
            report, ok = f"{await page.title()} ({page.url})\n{outline or '(The page is blank.)'}", True
        except Error as error:
            report, ok, shots = error.message[:600], False, ()
        problems = sorted(dict.fromkeys(self._problems), key=_is_chatter)[:20]
        self._problems.clear()
        return Output("\n".join([report, *problems]), ok, shots)

    async def aclose(self) -> None:
        await self._closing.aclose()
        self._page = None

    def _access(self, action: str, target: str, **_: object) -> list[Access]:
        if action == "open":
            url = web_address(target)
            return [Host(url, is_known=self._is_known(url))]
        if self._page is None:
            raise ToolError(tr_both("No page is open. Use open first."))
        site = urlsplit(self._page.url).netloc or self._page.url
        return [Use("browser", writes=action in ("click", "type", "press"), target=site)]

    async def _act(self, page: "Page", action: str, target: str, text: str) -> None:
        match action:
            case "open":
                await page.goto(own_server(target, self._jobs) or target, timeout=30_000)
            case "reload":
                await page.reload(timeout=30_000)
            case "click":
                await _click(await _element(page, target))
            case "type":
                await _enter(await _element(page, target), text)
            case "press":
                await ((await _element(page, target)).press(text) if target else page.keyboard.press(text))

    def _is_known(self, url: str) -> bool:
        return bool(own_server(url, self._jobs)) or _site(Address.of_url(url)) in self._approved

    async def _admit(self, address: Address) -> Address | Obstacle:
        url = f"{'https' if address.port == 443 else 'http'}://{_site(address)}"
        if rule := self._gate.forbids("browser", url):
            return Obstacle("rule", address, rule)
        if not (self._gate.may_reach("browser", url) or self._is_known(url)):
            return Obstacle("unattended", address)
        self._obstacles.pop(address, None)
        self._obstacles.pop(address.whole, None)
        return address

    def _report(self, obstacle: Obstacle) -> None:
        """Keep it for the request that fails. Chromium's own errands are refused too, and are of no interest."""
        self._obstacles[obstacle.address] = obstacle

    async def _launch(self) -> "Page":
        from playwright.async_api import async_playwright

        from handrail.safety.proxy.routes import Router
        from handrail.safety.proxy.server import Proxy

        # Redirects, sockets and workers all have to pass it.
        self._router = Router(self._settings.environ, not self._gate.is_network_open)
        proxy = self._closing.enter_context(Proxy(self._admit, self._report, self._router, explains=False))
        playwright = await self._closing.enter_async_context(async_playwright())
        browser = await playwright.chromium.launch(
            executable_path=self._chromium,
            env=dict(command_environment(self._settings)),
            proxy={"server": proxy.url, "bypass": "<-loopback>"},
            args=["--force-webrtc-ip-handling-policy=disable_non_proxied_udp"],
            chromium_sandbox=os.getuid() != 0,  # Chromium's own sandbox refuses root
            handle_sigint=False,
        )
        self._closing.push_async_callback(browser.close)
        self._page = page = await browser.new_page(accept_downloads=False)
        page.set_default_timeout(5000)
        page.on("console", lambda said: self._note(f"console {said.type}: {said.text}"))
        page.on("dialog", self._accept)
        page.on("pageerror", lambda error: self._note(f"uncaught error: {error.stack or error.message}"))
        page.on("requestfailed", lambda request: self._note_failure(request.url, request.failure))
        page.on(
            "response",
            lambda got: self._note_failure(got.url, f"HTTP {got.status}") if got.status >= 400 else None,
        )
        return page

    async def _accept(self, dialog: "Dialog") -> None:
        self._note(f"{dialog.type} dialog, answered OK: {dialog.message}")
        await dialog.accept(dialog.default_value)

    def _note_failure(self, url: str, reason: str | None) -> None:
        with contextlib.suppress(ValueError):  # such as a data: address
            address = Address.of_url(url)
            obstacle = self._obstacles.get(address) or self._obstacles.get(address.whole)
            if obstacle and obstacle.cause == "unattended":
                reason = "blocked: open its host to ask for approval"
            elif obstacle:
                reason = explain(obstacle)
        self._note(f"request failed: {url} ({reason})")

    def _note(self, problem: str) -> None:
        is_noise = "Failed to load resource" in problem or "/favicon.ico" in problem
        if len(self._problems) < 200 and not is_noise:
            self._problems.append(problem[:500])


def _site(address: Address) -> str:
    """The address as a URL has it, so that approving a site covers both http and https."""
    return str(address).removesuffix(":80").removesuffix(":443")


def _is_chatter(note: str) -> bool:
    return note.startswith("console") and not note.startswith("console error")


async def _enter(element: "Locator", text: str) -> None:
    if await element.evaluate("element => element.tagName") == "SELECT":
        await element.select_option(text)
    else:
        await element.fill(text)


async def _click(element: "Locator") -> None:
    """Click the element, or select it if it is an option of a closed <select>, which cannot be clicked."""
    if await element.evaluate("element => element.matches('select option')"):
        index = await element.evaluate("option => option.index")
        await element.locator("xpath=ancestor::select").select_option(index=index)
    else:
        await element.click()


async def _element(page: "Page", target: str) -> "Locator":
    """The one element that `target` names. With " #2" at its end, it is the second of its name."""
    from playwright.async_api import Error

    name, number = found.groups() if (found := re.fullmatch(r"(.+) #([1-9]\d*)", target)) else (target, "")
    for matches in _readings(page, name):
        with contextlib.suppress(Error):  # a name is seldom a valid selector
            if (count := await matches.count()) > 1 and not number:
                raise ToolError(
                    tr_both(
                        '{count} elements match. Say which, as in "{name} #{count}".', count=count, name=name
                    )
                )
            if count >= int(number or 1):
                return matches.nth(int(number or 1) - 1)
    raise ToolError(
        tr_both('Nothing on the page matches "{target}". Use look to see what is there.', target=target)
    )


def _readings(page: "Page", name: str) -> Iterator["Locator"]:
    printed = re.fullmatch(r'(?:- )?([a-z]+)(?: "(.*)")?(?: \[[^]]*\])*(?::.*)?', name.strip())
    if printed and (printed[2] is not None or printed[1] in ROLES):
        label = printed[2] and re.sub(r"\\(.)", r"\1", printed[2])
        yield page.get_by_role(printed[1], name=label, exact=True)  # type: ignore[arg-type]
    for exact in (True, False):
        yield from (page.get_by_role(role, name=name, exact=exact) for role in ROLES)  # type: ignore[arg-type]
        yield page.get_by_placeholder(name, exact=exact)
        yield page.get_by_text(name, exact=exact)
        if exact:
            yield page.locator(name)
