"""The text of the Seatbelt profile. Nothing here runs it."""

import re
from pathlib import Path

import pytest

from handrail.core.access import Grant
from handrail.safety.boundary import Boundary
from handrail.safety.planner import Planner
from handrail.safety.policy import Kind, Mount, Policy
from handrail.safety.sandbox.seatbelt import Seatbelt, profile

RULE = re.compile(r'\((allow|deny) ([^()]+) \((subpath|literal) "([^"]+)"\)\)')


@pytest.fixture
def confine(project):
    """Gives the profile and the variables for a grant."""
    project.write("secrets/a", "")
    project.write("../home/.tools/1/lib/a", "")
    project.write("../home/.tools/1/bin/a", "")
    project.commit()
    project.env["PATH"] += f":{project.home}/.tools/1/bin"
    settings = project.settings(deny=["read(secrets/**)"])
    boundary = Boundary(settings)
    planner = Planner(settings, boundary, Seatbelt.can_mount)

    def confine(**grant):
        policy = planner.policy(Grant(**grant), project.dir, [])
        confined = Seatbelt(settings, boundary).confine(["true"], project.dir, policy, planner.folder)
        return profile(policy), confined

    yield confine
    boundary.close()


def allows(text, operation, path):
    """The last rule that matches wins."""
    verdict = "deny"
    for action, operations, match, place in RULE.findall(text):
        applies = path.is_relative_to(place) if match == "subpath" else path == Path(place)
        if applies and any(operation.startswith(each.rstrip("*")) for each in operations.split()):
            verdict = action
    return verdict == "allow"


def test_it_starts_from_nothing_and_opens_no_service_that_starts_programs(confine):
    text, _ = confine(network=True)

    assert text.startswith("(version 1)\n(deny default)\n") and text.count("(") == text.count(")")
    assert not re.search("allow default|launchservices|lsopen|appleevent", text, re.IGNORECASE)


def test_files_follow_the_policy(project, confine):
    text, _ = confine()
    places = {
        project.dir / "a": (True, True),
        project.dir / ".git/hooks/pre-commit": (True, False),
        project.dir / "secrets/a": (False, False),
        project.home / "Documents/a": (False, False),
        project.home / ".tools/1/lib/a": (True, False),
        Path("/usr/bin/env"): (True, False),
    }

    found = {
        path: (allows(text, "file-read-data", path), allows(text, "file-write-data", path)) for path in places
    }

    assert found == places
    assert not allows(text, "file-write-unlink", project.dir / ".git")
    assert not allows(confine(write=False)[0], "file-write-data", project.dir / "a")


def test_temporary_files_and_a_tool_s_own_sockets_work_but_no_daemon_s(project):
    policy = Policy(
        (Mount(Path("/"), Kind.READ), Mount(project.home, Kind.ABSENT), Mount(project.dir, Kind.WRITE))
    )
    text = profile(policy, [Path("/private/tmp")])

    assert allows(text, "file-write-data", Path("/private/tmp") / "a")
    assert allows(text, "network-outbound", project.dir / "helper.sock")
    assert not allows(text, "network-outbound", project.home / ".docker/run/docker.sock")
    assert not allows(text, "network-outbound", Path("/private/tmp") / "agent.sock")


def test_the_network_is_loopback_only_until_granted(confine):
    (closed, confined), (opened, _) = confine(), confine(network=True)

    assert "(remote ip)" in opened and "(remote ip)" not in closed and "mDNSResponder" not in closed
    assert "preferIPv4Stack" in confined.variables["JAVA_TOOL_OPTIONS"]
