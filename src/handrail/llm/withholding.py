"""Going on after a refusal, by withholding from the provider the few items that it objects to.

The history is left whole, so another provider is sent everything. A refusal seldom names its cause,
so the cause is found by sending the request again with items withheld.
"""

import hashlib
import itertools
from collections.abc import Collection, Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from handrail.core.events import Charged, Emit, Notice, Retrying, discard
from handrail.core.language import tr
from handrail.core.messages import AssistantMessage, Image, Message, ToolCall, ToolResult, UserMessage
from handrail.llm.faults import Fault
from handrail.llm.request import Request
from handrail.llm.sender import Sender
from handrail.text.wording import one_line

FIRST_GUESSES = 4
"""The newest items are tried one by one, since a refused request is free and an accepted one is not."""
MAX_PROBES = 60
WITHHELD = "[Withheld: the provider's content filter refuses this {}. Go on without it, and tell the user.]"
PICTURE_WITHHELD = "[A picture was withheld here: the provider refuses that one.]"
REPLY_BLOCKED = (
    "The provider's content filter blocked your last reply. Go on, leaving out what it objects to."
)


class Item(Struct, frozen=True):
    """A part of the history that can be withheld. `key` is a digest of its content."""

    key: str
    label: str
    is_picture: bool = False


class Withholding:
    """Sends requests without what the provider has refused. Each reply records that, for a resume."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._keys: set[str] = set()

    async def send(self, request: Request, emit: Emit) -> AssistantMessage:
        history = request.messages
        if last := self._last_reply(history):
            self._keys.update((last.replay or {}).get("withheld", ()))
        outcome = await self._try(request, (), emit)
        if isinstance(outcome, Fault) and _blocks_reply(outcome):
            host = self._sender.endpoint.host
            text = tr("The content filter of {host} blocked a reply; asking for another.", host=host)
            emit(Notice(text, "warning"))
            request = request.followed_by(UserMessage(notes=(REPLY_BLOCKED,)))
            outcome = await self._try(request, (), emit)
        if isinstance(outcome, Fault):
            outcome = await self._search(request, history, outcome, emit)
        if self._keys:
            return replace(outcome, replay={**(outcome.replay or {}), "withheld": sorted(self._keys)})
        return outcome

    async def _search(
        self, request: Request, history: Sequence[Message], refusal: Fault, emit: Emit
    ) -> AssistantMessage:
        """The reply with as little as possible withheld. Raises the refusal if withholding is no cure."""
        # An unknown error may pass by itself. Once it bars a second turn, anything may be its cause.
        is_unexplained = refusal.kind == "rejected" and _follows_a_failed_turn(history)
        suspects = self._suspects(history, refusal, is_unexplained or refusal.kind == "filtered")
        guesses = [] if is_unexplained else suspects[:FIRST_GUESSES]
        for suspect in guesses:
            outcome = await self._try(request, [suspect], emit)
            if not isinstance(outcome, Fault):
                self._withhold([suspect], refusal, emit)
                return outcome
            if outcome.kind == "filtered" and refusal.kind != "filtered":  # a picture was not all
                return await self._search(request, history, outcome, emit)
        if len(suspects) < 2 or not (culprits := await self._narrow(request, suspects, refusal, emit)):
            raise refusal
        if is_unexplained and await self._accepts(request, set(suspects) - set(culprits), refusal, emit):
            raise Fault("overflow", str(refusal))  # every item passes, but not all of them together
        outcome = await self._try(request, culprits, emit)
        if isinstance(outcome, Fault):
            raise outcome
        self._withhold(culprits, refusal, emit)
        return outcome

    async def _narrow(self, request: Request, suspects: list[Item], refusal: Fault, emit: Emit) -> list[Item]:
        """Withhold every suspect, then put back each half that the provider accepts."""
        if not await self._accepts(request, suspects, refusal, emit):
            return []
        withheld, groups = set(suspects), _halves(suspects)
        for _ in range(MAX_PROBES):
            if not groups:
                break
            group = groups.pop(0)
            if (rest := withheld - set(group)) and await self._accepts(request, rest, refusal, emit):
                withheld = rest
            elif len(group) > 1:
                groups[:0] = _halves(group)
        return [suspect for suspect in suspects if suspect in withheld]

    async def _accepts(
        self, request: Request, withheld: Collection[Item], refusal: Fault, emit: Emit
    ) -> bool:
        outcome = await self._try(request, withheld, discard, is_probe=not _blocks_reply(refusal))
        if isinstance(outcome, Fault):
            return False
        emit(Charged("refusal", outcome.usage, outcome.cost_usd))
        return True

    async def _try(
        self, request: Request, also: Collection[Item], emit: Emit, *, is_probe: bool = False
    ) -> AssistantMessage | Fault:
        """The reply or the refusal, with `also` withheld on top of what is already."""
        last = self._last_reply(request.messages)
        if keys := self._keys | {item.key for item in also}:
            request = replace(request, messages=[_without(keys, message) for message in request.messages])
        try:
            reply = await self._sender.send(request, emit, is_probe=is_probe)
            # Claude's classifier, unlike a model that declines, goes on refusing until the cause is gone.
            refused_twice = last and last.stop == reply.stop == "refused"
            if refused_twice and self._sender.endpoint.protocol == "anthropic":
                emit(Charged("refusal", reply.usage, reply.cost_usd))
                repeated = Fault("filtered", reply.text[-200:])
                repeated.after_output = True
                raise repeated
        except Fault as fault:
            if fault.status == 500 and fault.may_pass and _may_choke_on_a_picture(request):
                fault.kind = "rejected"
            if not fault.is_refusal:
                raise
            if fault.after_output:
                emit(Retrying(str(fault), 1, 0))
            return fault
        return reply

    def _suspects(self, history: Sequence[Message], refusal: Fault, may_be_text: bool) -> list[Item]:
        """What may have caused the refusal, the newest first. Of too many pictures, the oldest go first."""
        spared = set(self._keys)
        if _blocks_reply(refusal):  # with the question withheld, any reply would pass and none would help
            questions = [each.text for each in history if isinstance(each, UserMessage) and each.text]
            spared.update(map(_key, questions[-1:]))
        titles = {
            call.id: call.title
            for message in history
            if isinstance(message, AssistantMessage)
            for call in message.tool_calls
        }
        suspects: dict[str, Item] = {}
        for item in (item for message in reversed(history) for item in _items(message, titles)):
            is_possible = self._sender.wire.sees_images if item.is_picture else may_be_text
            if is_possible and item.key not in spared:
                suspects.setdefault(item.key, item)
        if refusal.kind == "pictures":
            return list(reversed(suspects.values()))
        return list(suspects.values())

    def _withhold(self, items: Sequence[Item], refusal: Fault, emit: Emit) -> None:
        self._keys.update(item.key for item in items)
        host, said = self._sender.endpoint.host, str(refusal).rstrip(".")
        for item in items:
            text = tr(
                "{host} refused {label}, so it is withheld from the model: {said}.",
                host=host,
                label=item.label,
                said=said,
            )
            emit(Notice(text, "warning"))

    def _last_reply(self, history: Sequence[Message]) -> AssistantMessage | None:
        name = self._sender.endpoint.name
        replies = (message for message in reversed(history) if isinstance(message, AssistantMessage))
        return next((reply for reply in replies if reply.model == name), None)


def _blocks_reply(fault: Fault) -> bool:
    """Whether a filter objected to what the model wrote, not to what it was sent."""
    return fault.kind == "filtered" and (fault.after_output or str(fault).lower().startswith("output"))


def _follows_a_failed_turn(history: Sequence[Message]) -> bool:
    """Whether the user has spoken again after something that the model never answered."""
    unanswered = itertools.takewhile(lambda each: not isinstance(each, AssistantMessage), reversed(history))
    said = [each for each in unanswered if isinstance(each, ToolResult) or each.text]
    return any(isinstance(each, UserMessage) for each in said[:-1])


def _may_choke_on_a_picture(request: Request) -> bool:
    """Whether a bare 500, turn after turn, may be the answer to a picture that the server cannot decode."""
    return request.has_recent_images and _follows_a_failed_turn(request.messages)


def _halves(items: list[Item]) -> list[list[Item]]:
    return [items[len(items) // 2 :], items[: len(items) // 2]]


def _key(content: str | Image | ToolCall) -> str:
    if isinstance(content, Image):
        data = content.data
    elif isinstance(content, ToolCall):
        data = msgspec.json.encode(content.arguments)
    else:
        data = content.encode(errors="replace")
    return hashlib.sha256(data).hexdigest()[:16]


def _items(message: Message, titles: dict[str, str]) -> Iterator[Item]:
    """The parts of a message. Of several of a kind, the last comes first."""
    if isinstance(message, AssistantMessage):
        if words := message.reasoning + message.text:
            yield Item(_key(words), tr("the model's own words {text}", text=_opening(message.text or words)))
        for call in message.tool_calls:
            if call.arguments:
                yield Item(_key(call), tr("the call {title}", title=call.title))
    elif isinstance(message, ToolResult):
        title = titles.get(message.id, message.name)
        for image in reversed(message.images):
            yield Item(_key(image), tr("a picture from {title}", title=title), is_picture=True)
        yield Item(_key(message.output), tr("the result of {title}", title=title))
    else:
        opening = _opening(message.text)
        for number, image in reversed(list(enumerate(message.images, 1))):
            label = tr("picture {number} of your message {text}", number=number, text=opening)
            yield Item(_key(image), label, is_picture=True)
        if message.text:
            yield Item(_key(message.text), tr("your message {text}", text=opening))
        for note in reversed(message.notes):
            yield Item(_key(note), tr("the attached text {note}", note=_opening(note)))


def _opening(text: str) -> str:
    return f'"{one_line(text, 50)}"'


def _without(keys: Collection[str], message: Message) -> Message:
    """`message` with a placeholder for each item in `keys`."""

    def shown(text: str, what: str) -> str:
        return WITHHELD.format(what) if _key(text) in keys else text

    if isinstance(message, AssistantMessage):
        if _key(message.reasoning + message.text) in keys:
            message = replace(message, text=WITHHELD.format("reply"), reasoning="", model="", replay=None)
        calls = tuple(
            replace(call, arguments={"withheld": WITHHELD.format("call")}) if _key(call) in keys else call
            for call in message.tool_calls
        )
        return replace(message, tool_calls=calls)
    images = tuple(image for image in message.images if _key(image) not in keys)
    remarks = [] if len(images) == len(message.images) else [PICTURE_WITHHELD]
    if isinstance(message, ToolResult):
        return replace(message, output="\n".join([shown(message.output, "result"), *remarks]), images=images)
    notes = (*(shown(note, "text") for note in message.notes), *remarks)
    return replace(message, text=message.text and shown(message.text, "message"), images=images, notes=notes)
