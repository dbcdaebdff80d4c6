"""The one question that a conversation may have open."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from handrail.conversation.updates import Answered, Asked, Update
from handrail.core.approval import Answer, Approve, Question
from handrail.core.errors import HandrailError
from handrail.core.language import tr
from handrail.core.turn import new_id


class Questions:
    """A question is settled by `answer` or by `approve`, whichever comes first."""

    def __init__(self, approve: Approve | None, publish: Callable[[Update], None]) -> None:
        self.open: Asked | None = None
        self._approve = approve
        self._publish = publish
        self._answer: asyncio.Future[Answer | bool] | None = None

    async def ask(self, question: Question) -> Answer:
        question = replace(question, title=tr(question.title), reason=tr(question.reason))
        self.open = asked = Asked(new_id(), question)
        self._answer = asyncio.get_running_loop().create_future()
        ways: list[asyncio.Future[Answer | bool]] = [self._answer]
        answer = None
        try:
            self._publish(asked)
            if self._approve:
                ways.append(asyncio.ensure_future(self._approve(question)))
            settled, _ = await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
            given = settled.pop().result()
            answer = given if isinstance(given, Answer) else Answer(bool(given))
            return answer
        finally:
            for way in ways:
                way.cancel()
            self.open = self._answer = None
            self._publish(Answered(asked.id, answer))

    def pass_over_plan(self) -> None:
        """Take it as a no if a plan awaits approval, since the user has sent something else."""
        if self.open and self.open.question.kind == "plan" and self._answer and not self._answer.done():
            self._answer.set_result(Answer(False))

    def answer(self, id: str, answer: Answer) -> None:
        if not (self.open and self.open.id == id and self._answer and not self._answer.done()):
            raise HandrailError(tr("That question has been settled already."))
        self._answer.set_result(answer)
