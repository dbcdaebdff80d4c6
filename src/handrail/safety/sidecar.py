"""A small Python process that works beside handrail, and is spoken to over a socket on its stdin."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence

from handrail.core.errors import ToolError
from handrail.core.language import tr_both

LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
"""All of the environment that it gets. Some Pythons do not find their own libraries without them."""


class Sidecar:
    def __init__(
        self, arguments: Sequence[str], *, wrapper: Sequence[str] = (), pass_fds: Sequence[int] = ()
    ) -> None:
        """Start Python with `arguments`, through the command `wrapper` if there is one."""
        self.socket, their_socket = socket.socketpair()
        self._errors, their_errors = os.pipe()
        for descriptor in (self._errors, their_errors):
            os.set_blocking(descriptor, False)  # it is read only after a failure, so it may fill up
        try:
            self.process = subprocess.Popen(
                [*wrapper, sys.executable, "-IS", "-X", "utf8", *arguments],
                stdin=their_socket.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=their_errors,
                pass_fds=pass_fds,
                env={name: os.environ[name] for name in LOADER_VARIABLES if name in os.environ},
                cwd="/",
                start_new_session=True,
            )
        except OSError as error:
            self.close()
            raise ToolError(
                tr_both("handrail could not start its own Python: {error}.", error=error)
            ) from None
        finally:
            their_socket.close()
            os.close(their_errors)

    def cause_of_death(self) -> str:
        """Say why it ended, once its socket has closed."""
        try:
            code = self.process.wait(2)
        except subprocess.TimeoutExpired:
            return tr_both("it stopped answering")
        if code < 0:
            return tr_both(
                "it was ended by signal {number}, {name}", number=-code, name=signal.strsignal(-code)
            )
        try:
            errors = os.read(self._errors, 1 << 16).decode(errors="replace")
        except BlockingIOError:
            errors = ""
        return errors.strip().rpartition("\n")[2] or tr_both("it exited with code {code}", code=code)

    def close(self) -> None:
        """Close the socket, which tells it to end."""
        self.socket.close()
        os.close(self._errors)

    def detach(self) -> None:
        """Let it live on, with nobody waiting for it."""
        self.process.returncode = 0
