"""What the user has decided about one project. It is stored in the home folder, out of the project's reach."""

import hashlib
from pathlib import Path

import msgspec

from handrail.core.errors import SettingsError
from handrail.settings.files import read_dotenv
from handrail.settings.storage import write_private

FORMAT = 1


class Choices(msgspec.Struct):
    format: int = FORMAT
    trusted: dict[str, str] = {}
    """The fingerprint of each settings file, as it was when the user accepted it."""
    allow: list[str] = []
    check: str | None = None
    """The check that the user took; empty if they declined the offer."""

    @staticmethod
    def load(folder: Path) -> "Choices":
        path = folder / "choices.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=Choices)
        except (FileNotFoundError, NotADirectoryError):
            return Choices()
        except (OSError, msgspec.DecodeError) as error:
            raise SettingsError(f"{path} cannot be read ({error}). Mend it or delete it.") from None

    def save(self, folder: Path) -> None:
        write_private(folder / "choices.json", msgspec.json.format(msgspec.json.encode(self)))


def fingerprints(workdir: Path) -> dict[str, str]:
    """The project's files that would change how handrail runs."""
    found = {}
    for name in (".handrail.toml", ".mcp.json"):
        if (workdir / name).is_file():
            with (workdir / name).open("rb") as file:
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    if (workdir / ".env").is_file() and (variables := read_dotenv(workdir / ".env")):
        found[".env"] = hashlib.sha256(msgspec.json.encode(variables, order="sorted")).hexdigest()
    return found


def trust(workdir: Path, folder: Path, *, revoke: bool = False) -> list[str]:
    """Accept the project's settings files as they are now, and name them."""
    choices = Choices.load(folder)
    choices.trusted = {} if revoke else fingerprints(workdir)
    choices.save(folder)
    return list(choices.trusted)
