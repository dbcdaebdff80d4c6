"""The mode, the model and the effort, as an editor's pickers show and change them."""

from collections.abc import Sequence
from typing import Any

from handrail.conversation.commands.choices import PLAN, choose_mode, offered_modes
from handrail.conversation.conversation import Conversation
from handrail.conversation.models import efforts
from handrail.conversation.switching import set_model
from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.settings.table import DEFAULT_EFFORT

Json = dict[str, Any]


def current_mode(conversation: Conversation) -> str:
    return PLAN if conversation.started.planning else conversation.started.mode


def modes(conversation: Conversation) -> Json:
    available = [{"id": mode, "name": mode, "description": about} for mode, about in offered_modes().items()]
    return {"currentModeId": current_mode(conversation), "availableModes": available}


def config_options(conversation: Conversation, models: Sequence[str]) -> list[Json]:
    """The mode is among them, since an editor that knows these options shows no other picker."""
    state = conversation.state
    names = dict.fromkeys(models if state.model in models else [state.model, *models])
    effort = state.effort or DEFAULT_EFFORT
    return [
        _select("mode", tr("Mode"), "mode", current_mode(conversation), offered_modes()),
        _select("model", tr("Model"), "model", state.model, names),
        _select("effort", tr("Effort"), "thought_level", effort, dict.fromkeys(efforts(conversation))),
    ]


async def choose(conversation: Conversation, id: str, value: str) -> None:
    if id == "mode":
        choose_mode(conversation, value)
    elif id == "model" and conversation.is_busy:
        conversation.submit(f"/model {value}")  # it waits for the turn's end
    elif id == "model":
        await set_model(conversation, value)
    elif id == "effort" and value in efforts(conversation):
        conversation.set_effort(value)
    else:
        raise HandrailError(tr("There is no choice {value} for {name}.", value=value, name=id))


def _select(id: str, name: str, category: str, current: str, values: Json) -> Json:
    options = [{"value": value, "name": value, "description": about} for value, about in values.items()]
    return {
        "type": "select",
        "id": id,
        "name": name,
        "category": category,
        "currentValue": current,
        "options": options,
    }
