"""Having a plan approved, edited or sent back."""

from handrail.core.approval import Ask, Question
from handrail.core.language import tr
from handrail.core.messages import UserMessage
from handrail.core.text import encodable

CARRY_OUT = "The user approves the plan below. Carry it out."
EDITED = "The message below ends with the plan as the user has edited it, which replaces yours."


async def settle_plan(plan: str, mode: str, ask: Ask) -> tuple[bool, UserMessage | None]:
    """Return whether the user approves, and their reply. Our words go in notes, since its text is shown to them."""
    reason = tr("it ends planning, and the work goes on in the mode {mode}", mode=mode)
    current = plan = plan.strip()
    while True:
        answer = await ask(Question(tr("Carry out this plan?"), reason, current, "plan"))
        edited = encodable(answer.edited).strip()
        current = edited or current
        notes = () if current == plan else (EDITED,)
        if answer.allowed:
            return True, UserMessage(current, notes=(*notes, CARRY_OUT))
        if answer.advice:
            return False, UserMessage(
                f"{answer.advice}\n\n{current}" if notes else answer.advice, notes=notes
            )
        if not edited:
            return False, None
