"""A scripted model and a scripted user, for tests that need no wire."""

import itertools

from handrail.core.approval import Answer
from handrail.core.events import TextDelta, discard
from handrail.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage

_ids = itertools.count(1)


def says(text, **fields):
    return AssistantMessage(text, **fields)


def tool_call(tool, /, **arguments):
    return ToolCall(f"call_{next(_ids)}", tool, arguments)


def calls(tool, /, **arguments):
    return AssistantMessage(tool_calls=(tool_call(tool, **arguments),))


class ScriptedModel:
    """Plays its steps, then says "done". A step is a reply, an exception, or a function of the history."""

    def __init__(self, *steps, context_window=200_000):
        self.steps = iter(steps)
        self.context_window = context_window
        self.requests = []

    async def chat(self, messages, tools=(), *, system="", emit=discard):
        self.requests.append(list(messages))
        self.system, self.tools = system, tools
        step = next(self.steps, says("done"))
        step = step(messages) if callable(step) else step
        step = await step if hasattr(step, "__await__") else step
        if isinstance(step, Exception):
            raise step
        if step.text:
            emit(TextDelta(step.text))
        return step

    async def aclose(self):
        pass

    @property
    def results(self):
        """The tool results in the last request."""
        return [message for message in self.requests[-1] if isinstance(message, ToolResult)]

    @property
    def notes(self):
        """What the harness has told the model, as of the last request."""
        return [
            note
            for message in self.requests[-1]
            if isinstance(message, UserMessage)
            for note in message.notes
        ]


class ScriptedUser:
    """Gives its answers in order, then says no, and keeps the questions."""

    def __init__(self, *answers):
        self.answers = iter(answers)
        self.questions = []

    async def __call__(self, question):
        self.questions.append(question)
        answer = next(self.answers, False)
        return answer if isinstance(answer, Answer) else Answer(answer)


async def run_turn(agent, task="Do the task."):
    """All of a turn's events; the last is its result."""
    return [event async for event in agent.stream(task)]


async def submit(conversation, *lines):
    """All of a conversation's updates, from the first line until it is idle again."""
    unsubscribe = conversation.subscribe((updates := []).append)
    for line in lines:
        conversation.submit(line)
    await conversation.idle()
    unsubscribe()
    return updates


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]
