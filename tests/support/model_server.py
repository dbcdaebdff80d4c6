"""A scripted model over HTTP, in every protocol, as strict about histories as a hosted API.

A step is a reply (`says`, `calls`), one of the faults below, or a function of the `Request`.
A reply with no usage of its own is charged a token for every four bytes of the request.
"""

import contextlib
import json
import ssl
import threading
import time
from dataclasses import dataclass, field

from handrail.core.messages import AssistantMessage, Usage
from support.loopback import Loopback, QuietHandler
from support.model_rules import Request
from support.model_streams import STREAMS

PROTOCOLS = tuple(STREAMS)
SUMMARY = "Summary: earlier work was done."
ROUTES = {
    "/chat/completions": "openai",
    "/v1/messages": "anthropic",
    "/responses": "responses",
    "/api/chat": "ollama",
}
HALF_SAID = AssistantMessage("This reply never ends")


@dataclass
class Fails:
    """An HTTP error in the usual JSON."""

    status: int
    message: str = "Something went wrong."
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """A body sent as it is; anything but bytes goes as JSON."""

    body: object
    status: int = 200
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)


@dataclass
class Torn:
    """The stream ends after `events` of its events; by default only the last is missing."""

    reply: AssistantMessage = HALF_SAID
    events: int = -1


class Stalls(Torn):
    """The stream falls silent there instead, until the server is closed."""


@dataclass
class BreaksOff(Torn):
    """An error arrives there, inside the stream."""

    message: str = "Overloaded"
    code: str = "overloaded_error"


@dataclass
class Endless:
    """`frame` again and again, `pause` seconds apart, until the client hangs up."""

    frame: bytes
    pause: float = 0


def stream(*events):
    """These objects as server-sent events."""
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Raw(body.encode(), content_type="text/event-stream")


class HangsUp:
    """The connection closes with no response."""


class ModelServer(Loopback):
    """Plays its steps, then says "done". A history that breaks a rule gets 400, and fails the test.

    With `window` set, longer requests overflow, and those that offer no tools are answered with
    `SUMMARY` and kept in `summaries`, without using up a step.
    """

    request_queue_size = 128

    def __init__(self, window=None):
        super().__init__(_Handler)
        self.window = window
        self.violations = []
        self.connections = 0
        self.handshake_seconds = 0
        self.idle_seconds = None
        """How long a new connection is kept waiting, as a distant server's is."""
        self.models = None
        """What it lists as its models, if anything. `listings` has the headers of each request for them."""
        self.listings = []
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self.play()

    def __exit__(self, error, *_):
        self.closing.set()
        super().__exit__()
        assert error or not self.violations, self.violations

    def url(self, protocol="openai"):
        """The base URL as that protocol's SDK takes it."""
        return self.address + ("" if protocol in ("anthropic", "ollama") else "/v1")

    def play(self, *steps):
        """Start a new script, and forget the requests so far."""
        self._steps = iter(steps)
        self.requests, self.summaries = [], []

    def step_for(self, request):
        if violation := request.violation():
            self.violations.append(violation)
            return Fails(400, violation)
        if self.window and len(request.data) // 4 > self.window:
            return Fails(400, f"prompt is too long: {len(request.data) // 4} tokens > {self.window} maximum")
        with self._lock:
            if self.window and not request.tools:
                self.summaries.append(request)
                return AssistantMessage(SUMMARY)
            self.requests.append(request)
            step = next(self._steps, AssistantMessage("done"))
        return step(request) if callable(step) else step


class _Handler(QuietHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        self.connection.settimeout(self.server.idle_seconds)
        time.sleep(self.server.handshake_seconds)
        with contextlib.suppress(ConnectionError, ssl.SSLError):  # an interrupted client hangs up
            super().handle()

    def do_GET(self):
        self.server.listings.append(dict(self.headers))
        path, models = self.path.partition("?")[0], self.server.models
        if models and path == "/api/tags":
            self._send(Raw({"models": [{"name": name} for name in models]}))
        elif models and path == "/v1/models":
            self._send(Raw({"data": [{"id": name} for name in models]}))
        else:
            self._send(Raw({"error": {"message": "No such route."}}, 404))

    def do_POST(self):
        size = int(self.headers["content-length"])
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionError
        path = self.path.partition("?")[0]
        protocol = next((name for route, name in ROUTES.items() if path.endswith(route)), None)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(protocol, self.path, headers, data, time.monotonic())
        match step := self.server.step_for(request) if protocol else Fails(404, "No such route."):
            case HangsUp():
                self.close_connection = True
            case Endless():
                self._send(Raw(b"", content_type="text/event-stream"), promised=10**12)
                while not self.server.closing.wait(step.pause):
                    self.wfile.write(step.frame)
            case Fails():
                error = {"error": {"message": step.message, "code": step.code}}
                self._send(Raw(error, step.status, headers=step.headers))
            case Raw():
                self._send(step)
            case _:
                self._stream(request, step)

    def _send(self, raw, promised=0):
        body = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
        self.send_response(raw.status)
        fixed = {"content-type": raw.content_type, "content-length": len(body) + promised}
        for name, value in (fixed | raw.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, request, step):
        reply = step.reply if isinstance(step, Torn) else step
        usage = reply.usage if reply.usage != Usage() else Usage(len(request.data) // 4, 0, 10)
        events = STREAMS[request.protocol](reply, usage)
        if isinstance(step, Torn):
            events = events[: min(step.events, len(events) - 1)]
        if isinstance(step, BreaksOff):
            events.append({"type": "error", "error": {"type": step.code, "message": step.message}})
        native = request.protocol == "ollama"
        frame, kind = ("{}\n", "application/x-ndjson") if native else ("data: {}\n\n", "text/event-stream")
        body = "".join(frame.format(json.dumps(event)) for event in events)
        self._send(Raw(body.encode(), content_type=kind), promised=isinstance(step, Stalls))
        if isinstance(step, Stalls):
            self.server.closing.wait()
