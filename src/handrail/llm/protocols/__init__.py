"""One file for each wire protocol."""

from handrail.llm.endpoint import Endpoint
from handrail.llm.protocols.chat import Chat
from handrail.llm.protocols.wire import Wire


def wire_for(endpoint: Endpoint) -> Wire:
    """The endpoint's protocol. The others are not imported, since that would delay the first request."""
    match endpoint.protocol:
        case "openai":
            return Chat(endpoint)
        case "text":
            from handrail.llm.protocols.text import Text

            return Text(endpoint)
        case "anthropic":
            from handrail.llm.protocols.anthropic import Anthropic

            return Anthropic(endpoint)
        case "responses":
            from handrail.llm.protocols.responses import Responses

            return Responses(endpoint)
        case "ollama":
            from handrail.llm.protocols.ollama import Ollama

            return Ollama(endpoint)
