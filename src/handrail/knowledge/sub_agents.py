"""Named sub-agents, from `.claude/agents`. Whatever tools a file lists, they only read."""

from pathlib import Path
from typing import NamedTuple

from handrail.core.language import tr
from handrail.core.text import encodable
from handrail.knowledge.documents import Documents, title
from handrail.settings.foreign.permissions import READING, TOOLS, listed

MAX_DESCRIPTION = 300


class SubAgent(NamedTuple):
    name: str
    description: str
    path: Path
    prompt: str
    fields: dict[str, str]

    @property
    def tools(self) -> set[str]:
        """The tools that its file leaves it. Commands could list and search, so `Bash` stands for those."""
        given, taken = (_reading_tools(self.fields.get(key, "")) for key in ("tools", "disallowedtools"))
        names = listed(self.fields.get("tools", "").lower())
        if not names or "*" in names or any(name.startswith("bash") for name in names):
            given = set(READING)
        return given - taken

    @property
    def max_steps(self) -> int | None:
        turns = self.fields.get("maxturns", "")
        return int(turns) if turns.isdecimal() else None


def find_sub_agents(documents: Documents, places: list[tuple[Path, Path | None]]) -> dict[str, SubAgent]:
    """By folded name. The first place wins a clash."""
    agents: dict[str, SubAgent] = {}
    for place, project in places:
        for path in documents.markdown_under(place, project):
            if (title(path) or "").lower() == "readme" or not (parsed := documents.parse(path, project)):
                continue
            fields, body = parsed
            if not (description := fields.get("description", "")[:MAX_DESCRIPTION]):
                documents.skip(path, tr("it needs a description between two --- lines at its top"))
                continue
            name = "-".join(encodable(fields.get("name") or title(path) or "").split())
            agents.setdefault(name.casefold(), SubAgent(name, encodable(description), path, body, fields))
    return agents


def _reading_tools(text: str) -> set[str]:
    return {TOOLS.get(name, name) for name in listed(text.lower())} & set(READING)
