"""Looking at processes: which belong to a command, and which ports they listen on."""

import contextlib
import os
import re
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from handrail.core.hosts import is_loopback
from handrail.core.redaction import mask
from handrail.core.secrets import secrets_in
from handrail.workspace.jobs.launcher import MARK

_GONE = (OSError, psutil.Error)
CPU_SECONDS = 0.3
MOST_WORDS = 30
SHORT_PASSWORD = re.compile(
    r"^(-[ap]|Bearer|Basic|--\w+pass) (?![\d:]+$|-)|^(-u|--user) \S+:| -p(?![\d:]+$)\S{4}"
)
"""Of a word and the one before it, as mysql, redis-cli, sshpass and curl take a password."""
LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def members(session: int, mark: str, keeper: int) -> list[int]:
    """The live processes that a command started, directly or not."""
    children, found = defaultdict(list), []
    for pid in psutil.pids():
        with contextlib.suppress(*_GONE):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                children[parent := process.ppid()].append(pid)
                if os.getsid(pid) == session or (parent == keeper and process.environ().get(MARK) == mark):
                    found.append(pid)
    for pid in found:
        found += [child for child in children.pop(pid, ()) if child not in found]
    return found


def are_under_way(pids: list[int]) -> bool:
    """Whether the processes all wait for something, or have had the processor for a while."""
    is_busy, seconds = False, 0.0
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            is_busy |= process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
            seconds += sum(process.cpu_times()[:4])
    return not is_busy or seconds > 0.3


def listening(pids: Sequence[int]) -> dict[int, str]:
    """Each TCP port that the processes listen on, with an address that reaches it."""
    ports: dict[int, str] = {}
    for pid in pids:
        with contextlib.suppress(*_GONE):
            for address, port in _listening(pid):
                ports.setdefault(port, LOOPBACK_OF.get(address, address))
    return ports


def _listening(pid: int) -> Iterator[tuple[str, int]]:
    if sys.platform != "linux":
        yield from (
            found.laddr for found in psutil.Process(pid).net_connections("tcp") if found.status == "LISTEN"
        )
        return
    # psutil would look in this process's network, not in the sandbox's.
    opened = {_link(entry) for entry in Path(f"/proc/{pid}/fd").iterdir()}
    yield from ((address, port) for address, port, inode in _listeners(pid) if f"socket:[{inode}]" in opened)


def _listeners(pid: int | str) -> Iterator[tuple[str, int, str]]:
    """The address, port and inode of each listening socket in the network of a Linux process."""
    for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        if not (path := Path(f"/proc/{pid}/net/{table}")).exists():  # IPv6 may be switched off
            continue
        for row in map(str.split, path.read_text().splitlines()[1:]):
            if row[3] == "0A":
                digits, port = row[1].split(":")
                words = (
                    int(digits[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(digits), 8)
                )
                yield socket.inet_ntop(family, b"".join(words)), int(port, 16), row[9]


def machine_ports() -> dict[int, str]:
    """Each TCP port that this machine's localhost listens on, with an address that reaches it."""
    ports: dict[int, str] = {}
    with contextlib.suppress(*_GONE):
        for address, port, _ in sorted(_listeners("self")):  # IPv4 sorts first
            if is_loopback(address):
                ports.setdefault(port, LOOPBACK_OF.get(address, address))
    return ports


def awaits_input(pids: Sequence[int], stdin: int) -> bool:
    """Whether one of the processes is blocked reading the pipe that `stdin` writes to."""
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):
            folder = Path(f"/proc/{pid}")
            is_ours = _link(folder / "fd/0") == f"pipe:[{os.fstat(stdin).st_ino}]"
            is_reading = is_ours and "pipe_read" in (folder / "wchan").read_text()
            if is_reading and (folder / "syscall").read_text().split()[1] == "0x0":
                return True
    return False


def _link(path: Path) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def machine_report(most: int = 15) -> str:
    """Listening ports, and the processes that listen, are busiest or are largest."""
    list(psutil.process_iter(["cpu_percent"]))  # the first reading only starts the clock
    time.sleep(CPU_SECONDS)
    wanted = ["name", "username", "memory_info", "cpu_percent", "cmdline"]
    found = {each.pid: each.info for each in psutil.process_iter(wanted) if each.info["memory_info"]}
    lines, shown = ["Listening (address, pid, name):"], []
    with contextlib.suppress(psutil.AccessDenied):
        for socket_ in psutil.net_connections("tcp"):
            if socket_.status == "LISTEN" and socket_.laddr:
                name = found.get(socket_.pid or 0, {}).get("name", "?")
                lines.append(f"{socket_.laddr.ip}:{socket_.laddr.port} {socket_.pid or '?'} {name}")
                shown.append(socket_.pid or 0)
    busiest = sorted(found, key=lambda pid: -(found[pid]["cpu_percent"] or 0))[:most]
    largest = sorted(found, key=lambda pid: -found[pid]["memory_info"].rss)[:most]
    lines.append(
        f"Of {len(found)} processes, the busiest, largest and listening (pid, user, CPU %, MiB, command):"
    )
    for pid in dict.fromkeys([*busiest, *largest, *shown]):
        if info := found.get(pid):
            use = f"{info['cpu_percent'] or 0:.0f} {info['memory_info'].rss >> 20}"
            lines.append(f"{pid} {info['username']} {use} {_masked(info['cmdline'] or [info['name']])}")
    lines.append(f"Load {os.getloadavg()[0]:.1f}; memory {psutil.virtual_memory().percent:.0f}% used.")
    return "\n".join(lines)


def _masked(arguments: Sequence[str]) -> str:
    """A command line without what its options name as secret, or what looks random."""
    words = " ".join(arguments).split()[:MOST_WORDS]
    shown = []
    for before, word in zip(["", *words], words, strict=False):
        name, _, value = word.partition("=") if re.match(r"[\w.-]+=", word) else (before, "", word)
        if SHORT_PASSWORD.search(f"{before} {word}"):
            word = mask("password")
        elif re.fullmatch(r"-[\w-]+|\S+:", name) or value != word:
            for secret in secrets_in(name.strip("-:'\""), value):
                word = word.replace(secret.value, mask(secret.name))
        for secret in secrets_in("argument", word, is_private=not word.startswith("/")):
            word = word.replace(secret.value, mask("argument"))
        shown.append(word[:200])
    return " ".join(shown)
