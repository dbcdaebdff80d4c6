"""The process that starts a conversation's commands, relays their ports, and ends them all when handrail goes.

It is a script of the standard library alone, so that it starts fast. Orders come on stdin, a socket:
a length with any descriptors, then JSON. Reports go back as JSON Lines.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, LANDLOCK_RESTRICT_SELF = 36, 38, 446
PR_CAPBSET_READ, PR_CAPBSET_DROP = 23, 24
FILE_CAPABILITIES = {0, 1, 3, 4}  # CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID
GRACE_SECONDS = 1.0
Order = dict[str, Any]


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def children() -> Iterator[int]:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(pid)


class Relays:
    """Joins ports of the host's loopback and of the sandbox's."""

    def __init__(self) -> None:
        self.netns_socket: socket.socket | None = None
        self._lock = threading.Lock()
        self._listeners: dict[tuple[bool, int], socket.socket] = {}

    def open(self, inward: bool, port: int, address: str) -> int:
        """Offer `port` on the other side: the host's inside if `inward`. Returns the port that it got."""
        if (inward, port) in self._listeners:
            return int(self._listeners[inward, port].getsockname()[1])
        listener = self.make_socket(inward, socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind(("127.0.0.1", port))
        except OSError:
            listener.bind(("127.0.0.1", 0))
        listener.listen(128)
        self._listeners[inward, port] = listener
        in_background(self._accept, listener, not inward, address, port)
        return int(listener.getsockname()[1])

    def close(self, inward: bool, port: int) -> None:
        if listener := self._listeners.pop((inward, port), None):
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def make_socket(self, inside: bool, family: int) -> socket.socket:
        if not (inside and self.netns_socket):
            return socket.socket(family)
        with self._lock:
            self.netns_socket.send(bytes([family]))
            (descriptor,) = socket.recv_fds(self.netns_socket, 1, 1)[1]
            os.set_inheritable(descriptor, False)
        return socket.socket(fileno=descriptor)

    def _accept(self, listener: socket.socket, inside: bool, address: str, port: int) -> None:
        with contextlib.suppress(OSError):
            while True:
                in_background(self._join, listener.accept()[0], inside, address, port)

    def _join(self, client: socket.socket, inside: bool, address: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with contextlib.suppress(OSError), client, self.make_socket(inside, family) as server:
            server.connect((address, port))
            backward = in_background(self._copy, server, client)
            self._copy(client, server)
            backward.join()

    @staticmethod
    def _copy(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


class Keeper:
    def __init__(self, keep: bool) -> None:
        self._keep = keep
        self._socket = socket.socket(fileno=os.dup(0))
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._relays = Relays()
        self._sessions: set[int] = set()
        self._outputs: dict[int, int] = {}
        if sys.platform == "linux":  # whatever daemonises stays a child of this process
            self._libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def serve(self) -> None:
        woken, wake = socket.socketpair()
        wake.setblocking(False)
        signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
        # SIGINT and SIGQUIT may have come to us ignored. A handler, unlike that, is not passed on to commands.
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("it was sent SIGTERM"))
        try:
            with contextlib.suppress(ConnectionError, EOFError):
                while True:
                    if woken in select.select([self._socket, woken], [], [])[0]:
                        woken.recv(4096)
                        self._reap()
                    else:
                        self._handle_order()
            if self._keep:
                self._wait_for_kept_jobs()
        finally:
            self._end_all()

    def _handle_order(self) -> None:
        size, descriptors, _, _ = socket.recv_fds(self._socket, 8, 4)
        if not size:
            raise EOFError
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        order: Order = json.loads(self._socket.recv(int(size), socket.MSG_WAITALL))
        try:
            report: Order = {"answer": self._do(order, descriptors)}
        except Exception as error:  # one failed order must not end every job
            report = {"error": str(error) or repr(error)}
        if order.get("is_answered"):
            self._report(report)
        for descriptor in descriptors:
            os.close(descriptor)

    def _do(self, order: Order, descriptors: list[int]) -> int | None:
        match order["do"]:
            case "spawn":
                return self._spawn(order, *descriptors)
            case "forget":
                self._sessions.discard(order["pid"])
                os.close(self._outputs.pop(order["pid"]))
            case "netns":
                self._relays.netns_socket = socket.socket(fileno=os.dup(descriptors[0]))
            case "relay":
                return self._relays.open(order["inward"], order["port"], order["address"])
            case "socket":
                channel = socket.socket(fileno=os.dup(descriptors[0]))
                with channel, self._relays.make_socket(True, socket.AF_INET) as made:
                    socket.send_fds(channel, [b"."], [made.fileno()])
            case "unrelay":
                self._relays.close(order["inward"], order["port"])
        return None

    def _spawn(self, order: Order, stdin: int, output: int, reader: int, ruleset: int | None = None) -> int:
        outcome: list[int | Exception] = []

        def start() -> None:
            try:
                if ruleset is not None:
                    self._enter_landlock(ruleset)
                # Not posix_spawn, which cannot start a session on a Python built for an old glibc.
                process = subprocess.Popen(
                    order["argv"],
                    stdin=stdin,
                    stdout=output,
                    stderr=output,
                    cwd=order["cwd"],
                    env=order["env"],
                    start_new_session=True,
                )
                process.returncode = 0  # or Popen would reap it, and take the exit code from `_reap`
                outcome.append(process.pid)
            except Exception as error:
                outcome.append(error)

        if ruleset is None:
            start()
        else:
            in_background(start).join()  # Landlock binds only that thread
        if isinstance(pid := outcome[0], Exception):
            raise pid
        self._sessions.add(pid)
        self._outputs[pid] = os.dup(reader)
        return pid

    def _enter_landlock(self, ruleset: int) -> None:
        prctl = self._libc.prctl
        if os.geteuid() == 0:  # with its other capabilities, root could read any process's environment
            for capability in set(range(64)) - FILE_CAPABILITIES:
                if prctl(PR_CAPBSET_READ, capability) == 1 and prctl(PR_CAPBSET_DROP, capability):
                    raise OSError(ctypes.get_errno(), "Root's capabilities could not be dropped")
        if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or self._libc.syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0):
            raise OSError(ctypes.get_errno(), "Landlock refused the ruleset")

    def _reap(self) -> bool:
        """Report the commands that have ended and whether any child is left, and return the latter."""
        codes, is_idle = [], False
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._sessions:
                    codes.append((ended[0], os.waitstatus_to_exitcode(ended[1])))
        except ChildProcessError:
            is_idle = True
        self._report({"exited": codes, "idle": is_idle})
        return not is_idle

    def _report(self, message: Order) -> None:
        with contextlib.suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _wait_for_kept_jobs(self) -> None:
        """Wait until the kept jobs end, reading their output so that they do not block."""

        def drain(descriptor: int) -> None:
            while select.select([descriptor], [], []) and os.read(descriptor, 65536):
                pass

        readers = [in_background(drain, descriptor) for descriptor in self._outputs.values()]
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        if sys.platform != "linux":  # orphans are not our children there, and only their output shows them
            for reader in readers:
                reader.join()

    def _end_all(self) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        self._signal_all(signal.SIGTERM)
        while self._reap() and time.monotonic() < deadline + 5:
            time.sleep(0.01)
            if time.monotonic() > deadline:
                self._signal_all(signal.SIGKILL)

    def _signal_all(self, number: int) -> None:
        targets = [-session for session in self._sessions]
        if sys.platform == "linux":
            targets += children()
        for target in targets:
            with contextlib.suppress(OSError):
                os.kill(target, number)


if __name__ == "__main__":
    Keeper(keep=sys.argv[1] == "keep").serve()
