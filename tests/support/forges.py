"""Stand-ins for GitHub, GitLab and CNB, written from their API references, each with one issue.

`add_pull` adds pull request 2, with one comment on a line.
Lists come two to a page, and the first request is throttled.
"""

import json
from dataclasses import dataclass
from urllib.parse import parse_qsl

from support.loopback import Loopback, QuietHandler

TOKEN = "forge-token-6c1d0b7e"


class StandIn(Loopback):
    def __init__(self, clone_url):
        super().__init__(_Handler)
        self.clone_url = clone_url
        self.comments, self.pulls, self.is_throttling = [], [], True
        self.login = "bot"
        self.changed = {}
        """Routes that are added or replaced."""
        self.received = {}
        """The last body that each route was sent."""

    def add_comment(self, author, body):
        self.comments.append({"id": len(self.comments) + 1, "body": body, **self.by(author)})
        return self.comments[-1]

    def routes(self, body):
        """What each request gives. The user "broken" has no route, so looking them up fails."""

        def rewrite(comment):
            return lambda: comment.update(body) or comment

        return {
            **{f"GET {path}": found for path, found in self.readable().items()},
            f"POST {self.comments_path}": lambda: self.add_comment(self.login, body["body"]),
            f"POST {self.pulls_path}": lambda: self.pulls.append(body | self.as_pull(body)),
            **{self.rewriting.format(each["id"]): rewrite(each) for each in self.comments},
            f"GET {self.comments_path}": self.comments,
            f"GET {self.pulls_path}": self.pulls,
            **self.changed,
        }


@dataclass
class Status:
    """A reply other than 200."""

    code: int
    location: str = ""
    is_throttled: bool = False


class GitHub(StandIn):
    root = "/repos/team/app"
    comments_path, pulls_path = f"{root}/issues/1/comments", f"{root}/pulls"
    rewriting = f"PATCH {root}/issues/comments/{{}}"

    def by(self, author):
        return {"user": {"login": author}}

    def as_pull(self, body):
        head = {"ref": body["head"], "repo": {"full_name": "team/app"}}
        return {
            "number": 2,
            "head": head,
            "base": {"ref": body["base"]},
            "html_url": f"{self.address}/pull/2",
        }

    def add_pull(self, remark):
        self.pulls.append(self.as_pull({"head": "topic", "base": "main"}))
        self.comments_path = f"{self.root}/issues/2/comments"
        opening = {
            "number": 2,
            "title": "A change",
            "body": "",
            "updated_at": "",
            "pull_request": {"url": "-"},
        }
        on_line = {
            "id": 8,
            "in_reply_to_id": 7,
            "body": remark,
            "path": "new.txt",
            "line": 2,
            "side": "RIGHT",
        }
        self.changed |= {
            f"GET {self.root}/issues": [opening],
            f"GET {self.root}/issues/2": opening | self.by("outsider"),
            f"GET {self.root}/issues/2/events": [],
            f"GET {self.root}/pulls/2/reviews": [],
            f"GET {self.root}/pulls/2/comments": [on_line | self.by("writer")],
            f"POST {self.root}/pulls/2/reviews": {},
            f"POST {self.root}/pulls/2/comments/7/replies": {},
        }

    def readable(self):
        issue = {"number": 1, "title": "A bug", "body": None, "updated_at": "", **self.by("outsider")}
        return {
            "/user": {"login": "bot"},
            self.root: {"default_branch": "main", "clone_url": self.clone_url},
            f"{self.root}/issues": [issue],
            f"{self.root}/issues/1": issue,
            f"{self.root}/issues/1/events": [],
            f"{self.root}/collaborators/writer/permission": {"permission": "write"},
            f"{self.root}/collaborators/outsider/permission": {"permission": "read"},
        }


class GitLab(StandIn):
    root = "/projects/team%2Fapp"
    comments_path, pulls_path = f"{root}/issues/1/notes", f"{root}/merge_requests"
    rewriting = f"PUT {comments_path}/{{}}"

    def by(self, author):
        return {"author": {"username": author}}

    def as_pull(self, body):
        return {
            "iid": 2,
            "source_project_id": 7,
            "target_project_id": 7,
            "web_url": self.address,
            "updated_at": "",
        }

    def add_pull(self, remark):
        pull = self.as_pull({}) | {"source_branch": "topic", "target_branch": "main", **self.by("outsider")}
        self.pulls.append(pull)
        path = f"{self.root}/merge_requests/2"
        self.comments_path, self.rewriting = f"{path}/notes", f"PUT {path}/notes/{{}}"
        note = self.add_comment("writer", remark)
        note["position"] = {"new_path": "new.txt", "new_line": 2}
        self.changed |= {
            f"GET {self.root}/issues": [],
            f"GET {path}": pull
            | {"title": "A change", "description": "", "diff_refs": {"base_sha": "b", "start_sha": "s"}},
            f"GET {path}/resource_label_events": [],
            f"GET {path}/discussions": [{"id": "a7", "notes": [note]}],
            f"POST {path}/discussions": {},
            f"POST {path}/discussions/a7/notes": {},
        }

    def readable(self):
        issue = {"iid": 1, "title": "A bug", "description": None, "updated_at": "", **self.by("outsider")}
        return {
            "/user": {"username": "bot"},
            self.root: {"default_branch": "main", "http_url_to_repo": self.clone_url},
            f"{self.root}/issues": [issue],
            f"{self.root}/issues/1": issue,
            f"{self.root}/issues/1/resource_label_events": [],
            "/users?writer": [{"id": 11}],
            "/users?outsider": [{"id": 12}],
            f"{self.root}/members/all/11": {"access_level": 30},
            f"{self.root}/members/all/12": {"access_level": 20},
        }


class Cnb(StandIn):
    root = "/team/app/-"
    comments_path, pulls_path = f"{root}/issues/1/comments", f"{root}/pulls"
    rewriting = f"PATCH {comments_path}/{{}}"
    by = GitLab.by

    def as_pull(self, body):
        head = {"ref": f"refs/heads/{body['head']}", "repo": {"path": "team/app"}}
        return {"number": "2", "head": head, "base": {"ref": f"refs/heads/{body['base']}"}}

    def add_pull(self, remark):
        self.pulls.append(self.as_pull({"head": "topic", "base": "main"}))
        path = f"{self.root}/pulls/2"
        self.comments_path, self.rewriting = f"{path}/comments", f"PATCH {path}/comments/{{}}"
        on_line = {"id": "8", "body": remark, "path": "new.txt", "end_line": 2, "end_side": "right"}
        self.changed |= {
            f"GET {self.root}/issues": [],
            f"GET {path}": {"title": "A change", **self.by("outsider")},
            f"GET {path}/reviews": [{"id": "7", "state": "commented", "body": "", **self.by("writer")}],
            f"GET {path}/reviews/7/comments": [on_line | self.by("writer")],
            f"POST {path}/reviews": {},
            f"POST {path}/reviews/7/replies": {},
        }

    def readable(self):
        issue = {"number": "1", "title": "A bug", "body": "", **self.by("outsider")}
        return {
            "/user": {"username": "bot"},
            "/team/app": {"web_url": self.clone_url},
            f"{self.root}/git/head": {"name": "main"},
            f"{self.root}/issues": [issue],
            f"{self.root}/issues/1": issue,
            f"{self.root}/members/writer/access-level": [{"path": "team", "access_level": "Developer"}],
            f"{self.root}/members/outsider/access-level": [{"path": "team", "access_level": "Guest"}],
        }


class _Handler(QuietHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        query = dict(parse_qsl(query))
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        route = f"{self.command} {path}" + (f"?{query['username']}" if "username" in query else "")
        routes, status, found, location = self.server.routes(body), 200, None, ""
        if self.server.is_throttling:
            self.server.is_throttling, status = False, 429
        elif self.headers["authorization"] != f"Bearer {TOKEN}" and not path.endswith("/info/refs"):
            status = 401
        elif route not in routes:
            status = 404
        elif isinstance(routes[route], Status):
            status, location = routes[route].code, routes[route].location
        else:
            self.server.received[route] = body
            found = routes[route]() if callable(routes[route]) else routes[route]
        if "page" in query and found:
            found = found[(int(query["page"]) - 1) * 2 :][:2]
        self.send_response(status)
        if status == 429:
            self.send_header("retry-after", "0")
        if getattr(routes.get(route), "is_throttled", False):
            self.send_header("retry-after", "3600")
        if location:
            self.send_header("location", location)
        self.end_headers()
        self.wfile.write(json.dumps(found).encode())

    do_POST = do_PUT = do_PATCH = do_GET
