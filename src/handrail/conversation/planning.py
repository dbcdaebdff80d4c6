"""Having a plan approved, edited or sent back."""

from handrail.core.approval import Ask, Question
from handrail.core.language import tr
from handrail.core.text import encodable

CARRY_OUT = "Carry out this plan:"
CARRY_OUT_EDITED = "Carry out this plan, which I have edited:"
REVISE_EDITED = "I have edited the plan to this:"


async def settle_plan(plan: str, mode: str, ask: Ask) -> tuple[bool, str]:
    """Return whether the user approves, and what to tell the model, if anything."""
    reason = tr("it ends planning, and the work goes on in the mode {mode}", mode=mode)
    current = plan
    while True:
        answer = await ask(Question(tr("Carry out this plan?"), reason, current, "plan"))
        edited = encodable(answer.edited).strip()
        current = edited or current
        if answer.allowed:
            return True, f"{CARRY_OUT if current == plan else CARRY_OUT_EDITED}\n\n{current}"
        if answer.advice and current != plan:
            return False, f"{answer.advice}\n\n{REVISE_EDITED}\n\n{current}"
        if answer.advice or not edited:
            return False, answer.advice
