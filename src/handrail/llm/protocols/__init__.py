"""One file for each wire protocol."""

from handrail.llm.protocols.anthropic import Anthropic
from handrail.llm.protocols.chat import Chat
from handrail.llm.protocols.ollama import Ollama
from handrail.llm.protocols.responses import Responses
from handrail.llm.protocols.text import Text
from handrail.llm.protocols.wire import Wire
from handrail.settings.table import Protocol

WIRES: dict[Protocol, type[Wire]] = {
    "openai": Chat,
    "text": Text,
    "anthropic": Anthropic,
    "responses": Responses,
    "ollama": Ollama,
}
