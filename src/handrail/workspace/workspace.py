"""One root folder, with what guards it and what runs in it."""

from handrail.safety.boundary import Boundary
from handrail.safety.gate import Gate
from handrail.safety.sandbox import choose_sandbox
from handrail.settings.table import Settings
from handrail.workspace.jobs.table import Jobs
from handrail.workspace.paths import Paths


class Workspace:
    def __init__(self, settings: Settings) -> None:
        self.boundary = Boundary(settings)
        self.sandbox = choose_sandbox(settings, self.boundary)
        self.gate = Gate(settings, self.boundary, self.sandbox)
        self.jobs = Jobs(settings, self.boundary, self.sandbox, self.gate.hosts)
        self.gate.is_open_to_commands = self.jobs.can_read
        self.paths = Paths(settings, self.boundary, self.gate.hides_name, self.sandbox.can_mount)
