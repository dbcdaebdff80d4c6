"""handrail in a real terminal: a tmux server of the test's own."""

import os
import shlex
import subprocess

from support.project import HANDRAIL, needs, wait_until


class Terminal:
    def __init__(self, project, *arguments, program=(str(HANDRAIL),), columns=100):
        self._project = project
        socket = os.urandom(2).hex()  # an earlier server may still be going down
        self._tmux = [needs("tmux"), "-u", "-f", "/dev/null", "-L", socket]
        variables = [f"{name}={value}" for name, value in project.env.items() if name in ("TERM", "NO_COLOR")]
        command = shlex.join(["env", *variables, *program, *arguments])
        script = f'was=$(stty -g); {command}; code=$?; [ "$was" = "$(stty -g)" ] && echo "restored, exit $code"; cat'
        self.tmux("new-session", "-d", "-x", str(columns), "-y", "30", "bash", "-c", f"trap : INT; {script}")

    def tmux(self, *arguments):
        env = self._project.env | {"TMUX_TMPDIR": str(self._project.root), "TERM": "xterm"}
        done = subprocess.run([*self._tmux, *arguments], cwd=self._project.dir, env=env, capture_output=True)
        assert not done.returncode, done.stderr
        return done.stdout.decode()

    def text(self, *options):
        """The scrollback and the screen."""
        return self.tmux("capture-pane", "-p", "-J", "-S", "-", *options).rstrip()

    def shows(self, text, times=1):
        try:
            wait_until(lambda: self.text().count(text) >= times)
        except AssertionError:
            raise AssertionError(f"{text!r} never showed:\n{self.text()}") from None

    def idle(self):
        wait_until(lambda: "Esc stops" not in self.text())

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, text):
        self.press("-l", text)
        self.press("Enter")

    def paste(self, text):
        self.tmux("set-buffer", text)
        self.tmux("paste-buffer", "-p")

    def close(self):
        self.tmux("kill-server")
