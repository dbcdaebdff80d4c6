"""Hosts in words: the question about one, and why a connection was not made."""

from collections.abc import Sequence
from typing import Literal

from handrail.core.advice import Remedy
from handrail.core.approval import Question
from handrail.core.events import Decision
from handrail.core.hosts import Address, Cause, Obstacle
from handrail.core.language import join_both, tr_both, tr_later
from handrail.text.remedies import flags

LISTED = 10
REASONS: dict[Cause, str] = {
    "unattended": tr_later("no rule allows that host, and nobody is here to approve it"),
    "between_turns": tr_later("a job connected between turns, when nobody can be asked"),
    "declined": tr_later("the user declined"),
    "rule": tr_later("the rule {detail} forbids it"),
    "read_only": tr_later("the mode is read-only"),
    "address": tr_later("it leads to {detail}, a loopback, link-local or reserved address"),
}
DECIDERS: dict[Cause, Literal["mode", "rule", "user", "nobody"]] = {
    "unattended": "nobody",
    "between_turns": "nobody",
    "declined": "user",
    "rule": "rule",
}
NOTES: dict[Cause, str] = {
    "unreachable": tr_later("{address} is allowed, but could not be reached: {detail}."),
    "late": tr_later(
        "The user allowed {address} only after the command had ended. Run it again if it needed that host."
    ),
    "closed_port": tr_later(
        "This machine listens on {address}, but the sandbox keeps commands from it. "
        'To reach it, call again with access: ["host({address})"].'
    ),
    "own_localhost": tr_later(
        "A connection to localhost was refused. The sandbox has a localhost of its own: if the server runs "
        'outside it, call again with access: ["host(localhost:PORT)"].'
    ),
    "no_proxy": tr_later(
        "A program tried the network without the proxy in $HTTPS_PROXY, which is the sandbox's only way out. "
        "If it needs that, call again with network: true."
    ),
}


def title(address: Address | None) -> str:
    return tr_both("connect to {address}", address=address)


def question(address: Address, command: str, call_id: str, *, is_waiting: bool) -> Question:
    """`is_waiting` says that the command has connected already, and has not just asked for access."""
    if is_waiting:
        reason = tr_both(
            "the command is waiting to reach {address}; a yes holds for this conversation", address=address
        )
    elif address.is_local:
        reason = tr_both("it asks for a port of this machine")
    else:
        reason = tr_both("it asks for that host")
    return Question(title(address), reason, command, "command", address.rule, call_id, everywhere=True)


def remedies(obstacles: Sequence[Obstacle]) -> tuple[Remedy, ...]:
    """What would let those connections through that anything would."""
    return tuple(dict.fromkeys(filter(None, map(_remedy, obstacles[:LISTED]))))


def _remedy(obstacle: Obstacle) -> Remedy | None:
    cause, address = obstacle.cause, obstacle.address
    if address and cause in ("unattended", "between_turns", "declined"):
        return Remedy("allow", address.rule)
    if address and cause == "closed_port":
        return Remedy("host_ports", str(address.port))
    return Remedy("network", "true") if cause in ("read_only", "address", "no_proxy") else None


def denial(obstacle: Obstacle, call_id: str) -> Decision | None:
    """The record of a refusal. None if nothing was refused, as when the host is down."""
    if obstacle.cause not in REASONS:
        return None
    by, ways = DECIDERS.get(obstacle.cause, "mode"), remedies([obstacle])
    return Decision(call_id, title(obstacle.address), False, by, _reason(obstacle), flags(ways), ways)


def explain(obstacle: Obstacle) -> str:
    """What a call's result says of it."""
    if obstacle.cause in NOTES:
        return tr_both(NOTES[obstacle.cause], address=obstacle.address, detail=obstacle.detail)
    refused = tr_both(
        "The sandbox refused the connection to {address}: {reason}.",
        address=obstacle.address,
        reason=_reason(obstacle),
    )
    if obstacle.cause == "declined":
        return join_both(" ", [refused, obstacle.detail or tr_both("Do not try it another way.")])
    if flag := flags(remedies([obstacle])):
        return tr_both("{refused} The user can allow it with {flag}.", refused=refused, flag=flag)
    return refused


def notes(obstacles: Sequence[Obstacle]) -> list[str]:
    """The lines that follow a command's output."""
    lines = [tr_both("[{note}]", note=explain(obstacle)) for obstacle in obstacles[:LISTED]]
    if len(obstacles) > LISTED:
        lines.append(tr_both("[And {count} more hosts.]", count=len(obstacles) - LISTED))
    return lines


def _reason(obstacle: Obstacle) -> str:
    return tr_both(REASONS[obstacle.cause], detail=obstacle.detail)
