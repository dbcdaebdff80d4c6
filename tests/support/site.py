"""A small web site on loopback."""

from support.loopback import Loopback, QuietHandler


class Site(Loopback):
    """`pages` maps a path to its HTML, or to (status, headers, body)."""

    def __init__(self):
        super().__init__(_Handler)
        self.pages, self.visits = {}, []


class _Handler(QuietHandler):
    def do_GET(self):
        self.server.visits.append(self.path)
        page = self.server.pages.get(self.path, (404, {}, b"not here"))
        status, headers, body = (
            (200, {"content-type": "text/html"}, page.encode()) if isinstance(page, str) else page
        )
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
